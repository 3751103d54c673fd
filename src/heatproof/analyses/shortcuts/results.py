"""What the test for shortcuts puts in a run's summary. docs/shortcuts.md explains each field."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from heatproof.evidence.attributes.results import Prevalence
from heatproof.limits import LEAST_SHORTCUT
from heatproof.report.words import direction, estimate
from heatproof.stats import Estimate

# Of the attributes that are inferred from the images' looks.
DESCRIPTIONS = {
    "edge": "the look of the image's edge",
    "fine-marks": "the amount of fine marks (such as calipers, text or hairs)",
    "look": "the image's overall colour and grain",
}

_MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Effect:
    """What a cue adds to the target's probability, beyond what its control does."""

    effect: float
    low: float = nan
    high: float = nan

    @staticmethod
    def of(interval: Estimate) -> "Effect":
        return Effect(effect=interval.mean, low=interval.low, high=interval.high)

    @property
    def holds(self) -> bool:
        return direction(vars(self), LEAST_SHORTCUT) > 0

    @property
    def is_gone(self) -> bool:
        return direction(vars(self), LEAST_SHORTCUT) < 0

    @property
    def is_unsettled(self) -> bool:
        """Surely there, and large enough for a shortcut, though not surely so."""
        return not self.holds and self.effect >= LEAST_SHORTCUT and direction(vars(self)) > 0

    @property
    def in_words(self) -> str:
        return estimate(vars(self), "effect", style="signed")


@dataclass(frozen=True, kw_only=True)
class CandidateResult(Effect):
    """Of one candidate, whoever proposed it. `source` is None for all other classes."""

    target: str
    source: str | None
    images: int
    picture: str | None = None


@dataclass(frozen=True, kw_only=True)
class Shortcut(CandidateResult):
    finding: int = 0
    kind: str
    description: str
    confirmed: bool
    expected: bool
    prevalence: Prevalence
    accuracy_cost: float = nan
    with_cue: float = nan
    control: float = nan
    origin: str
    placement: str | None = None
    shared_with: list[str] | None = None
    cue: str | None = None
    check_feature: str | None = None
    # Attributes that say no more than this cue, and so have no rows. `attribute` is the first.
    attribute: str | None = None
    restated_by: list[str] = field(default_factory=list)
    # Those of that first attribute, if some images go against its link.
    auroc: float = nan
    auroc_within: float = nan
    # A name for it from the built-in vocabulary.
    guess: str | None = None


@dataclass(frozen=True, kw_only=True)
class ShortcutSearch:
    kinds: list[str]
    classes: list[str]
    classes_left_out: int
    screened: int
    left_out: int
    smallest_effect: float
    forwards: int = 0
    # Patches that move the prediction and do not repeat: the finding itself, or an artefact.
    unsettled: list[CandidateResult] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ContentEffect(Effect):
    """Here `confirmed` is no verdict on shortcuts: it says that the patches have an effect."""

    p: float = nan
    confirmed: bool


@dataclass(frozen=True, kw_only=True)
class OnOtherModel(ContentEffect):
    model: str


@dataclass(frozen=True, kw_only=True)
class Merged(ContentEffect):
    source: str | None


@dataclass(frozen=True, kw_only=True)
class Content(CandidateResult, ContentEffect):
    finding: int = 0
    patches: int
    before: float = nan
    after: float = nan
    control: float = nan
    alone: float = nan
    control_alone: float = nan
    own: bool
    shared_with: list[str] | None = None
    other_models: list[OnOtherModel] = field(default_factory=list)
    merged: list[Merged] = field(default_factory=list)
    guess: str | None = None

    @property
    def is_worth_naming(self) -> bool:
        """Each takes up to 32 more images through the model of images and text."""
        return self.confirmed and not self.own and self.finding <= _MOST_NAMED


@dataclass(frozen=True)
class ClassPair:
    target: str
    source: str


@dataclass(frozen=True, kw_only=True)
class ContentSearch:
    method: str
    pairs: list[ClassPair]
    candidates: int
    search_images: int
    test_images: int
    models: list[str]
    warning: str | None


@dataclass(frozen=True, kw_only=True)
class WithoutFinding:
    """One class against the others, on the same images as they are and painted over."""

    target: str
    images: int
    # The images that are left out, since the box would not hide their finding.
    too_large: int
    painted_share: float
    auroc: Estimate
    auroc_painted: Estimate
    verdict: Literal["needed", "not needed", "unclear"]
    # Classes without masks, whose own findings may be what the model still tells.
    unmasked: list[str] = field(default_factory=list)
    picture: str | None = None


@dataclass(frozen=True)
class ShortcutResults:
    shortcuts: list[Shortcut] | None
    shortcut_search: ShortcutSearch | None
    bias: list[Content] | None
    bias_search: ContentSearch | None
    without_finding: list[WithoutFinding] | None
