"""What a repair puts in its run's summary. docs/repair.md explains each field."""

from dataclasses import dataclass
from typing import Literal

from heatproof.analyses.shortcuts.results import Effect, Shortcut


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
class AccuracyChange:
    images: int
    before: Accuracy
    after: Accuracy


@dataclass(frozen=True, kw_only=True)
class FineTuning:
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
    left_alone: list[LeftAlone]
    # None if there were too few images for a new search.
    fresh: list[Shortcut] | None
    accuracy: AccuracyChange
    training: FineTuning
    audit_command: str
