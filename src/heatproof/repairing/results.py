"""What a repair puts in its run's summary. docs/repair.md explains each field."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from heatproof.analyses.shortcuts.results import Effect, Shortcut
from heatproof.evidence.attributes.results import AttributeShortcut

LOWEST_PULL, HIGHEST_PULL = 0.38, 0.62

# The name of the cure that tunes every weight. Any other is a new head.
NETWORK = "network"

Failure = Literal[
    "pull",  # The model clearly still follows the attribute.
    "turned",  # It clearly follows it the other way.
    "auroc",  # The AUROC within groups has clearly fallen.
    "chance",  # The AUROC within groups is not clearly above chance, with cases enough to tell.
]
Doubt = Literal[
    "untrained",  # Too few training images break the link, so nothing was done about it.
    "few",  # The held-out cases are too few to tell.
    "near",  # They are many, and the pull's interval still reaches past a limit.
    "unseen",  # The held-out cases did not show the pull in the model as it was.
    "proxy",  # The attribute is inferred, and its score stands only loosely for the real thing.
]


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Reliance(Effect):
    """One model's, on one cue. `wrong_class` is with the cue on the wrong class."""

    wrong_class: Accuracy


@dataclass(frozen=True)
class Evidence:
    """What the cue adds to the target's probability, for the model before and after."""

    name: str
    before: Effect
    after: Effect


@dataclass(frozen=True)
class Counterexamples:
    """How many held-out images break the link between the cue and its class."""

    source_with: int
    target_without: int
    needed: int
    # If they cannot be told from images that only resemble them.
    doubtful: bool = False


@dataclass(frozen=True, kw_only=True)
class NamedCue:
    """As the run of --cues has it."""

    finding: int
    kind: str
    target: str
    source: str | None
    description: str


@dataclass(frozen=True, kw_only=True)
class LeftAlone(NamedCue):
    reason: str
    # Of an attribute: its test on the model as it is, or else its row in the run of --cues.
    row: AttributeShortcut | None = None


@dataclass(frozen=True, kw_only=True)
class CuredCue(NamedCue):
    cure: str
    picture: str
    repaired: bool | None
    failed: list[Literal["effect", "evidence", "accuracy"]]
    before: Reliance
    after: Reliance
    evidence: list[Evidence]
    counterexamples: Counterexamples


@dataclass(frozen=True)
class Figure:
    value: float = nan
    low: float = nan
    high: float = nan


@dataclass(frozen=True, kw_only=True)
class ToCollect:
    """Unrelated cases of one class that have the attribute's `value`, or that lack it. To repair
    takes training cases, and to prove takes held-out ones."""

    to: Literal["repair", "prove"]
    class_: str
    with_value: bool
    have: int
    more: int


@dataclass(frozen=True, kw_only=True)
class CuredAttribute(NamedCue):
    """`before` and `after` are the audit's own test, on the same held-out cases and groups. Their
    cells' `link_images` are training images. Without new weights there is no `after`."""

    repaired: bool | None
    failed: list[Failure]
    # Why `repaired` is None.
    doubt: Doubt | None
    before: AttributeShortcut
    after: AttributeShortcut | None
    auroc_within_change: Figure | None
    collect: list[ToCollect]


@dataclass(frozen=True, kw_only=True)
class TriedCure:
    """Its figures are of training images that it was not fitted to, and of the worst attribute."""

    name: str
    words: str
    worst_group: float = nan
    pull: float = nan
    passed: bool | None = None


@dataclass(frozen=True)
class AccuracyChange:
    images: int
    before: Accuracy
    after: Accuracy


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """A new head takes no epochs."""

    epochs: int
    best_epoch: int
    # A digest of the images and labels.
    data: str | None
    images: int
    learning_rate: float | None


@dataclass(frozen=True, kw_only=True)
class Repair:
    repaired: bool | None
    cues: list[CuredCue]
    attributes: list[CuredAttribute] = field(default_factory=list)
    left_alone: list[LeftAlone]
    # The name of the one among `tried` that gave the weights. None if there are no new weights.
    cure: str | None = NETWORK
    tried: list[TriedCure] = field(default_factory=list)
    # The model as it was, on the same training images.
    untreated: TriedCure | None = None
    # Whether it has learnt them so well that they hide its shortcut, and so judge no head.
    memorised: bool = False
    # None without a new search: no cue was repaired, or the images were too few.
    fresh: list[Shortcut] | None
    accuracy: AccuracyChange
    training: FineTuning
    # Both are empty without new weights.
    audit_command: str
    weights: str = ""
    # Of the cues' heatmaps.
    method: str | None = None
