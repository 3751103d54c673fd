"""What `evaluate` and `classification` put in the summary."""

from dataclasses import dataclass, field
from math import nan
from typing import Any

from heatproof.evidence.attributes.results import AttributeSearch, AttributeShortcut
from heatproof.evidence.figures import (
    BY_COLUMN,
    BY_NAME,
    LEAKAGE,
    TRAINING,
    sample_of,
    without_leaks,
)
from heatproof.evidence.shift.results import Shift
from heatproof.report.words import Entry
from heatproof.stats import Estimate
from heatproof.task import Kind

# How the warning about a constant output begins.
CONSTANT = "The model's output is constant"

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class Split:
    split: str
    images: int
    leaked: int
    training_images: int
    patients: int
    # How many images its sample was drawn from; 0 if it has all.
    sampled_from: int = 0
    # The patients whose images differ in class.
    mixed_patients: int = 0
    # For each class, how many of the quoted images have it.
    positives: list[int] = field(default_factory=list)

    @property
    def partly_leaked(self) -> bool:
        return 0 < self.leaked < self.images

    @property
    def quoted_images(self) -> int:
        """The figures to quote leave leaked images out, unless all have leaked."""
        return self.images - self.leaked or self.images

    @property
    def quoted_sample(self) -> str:
        return sample_of(self.quoted_images, self.split, self.partly_leaked)


@dataclass(frozen=True)
class Concern:
    """A class that is `absent`, `missed`, poor in `calibration`, or whose threshold is `unchosen`;
    or so many `images` that are `tied` at 0 or 1. Of a missed class, `images` counts those that
    have it, and `absence` says that it is no disease."""

    kind: str
    class_: str | None = None
    metric: str | None = None
    estimate: float = nan
    low: float = nan
    high: float = nan
    split_number: int = 0
    images: int = 0
    absence: bool = False


@dataclass(frozen=True)
class Subgroup:
    """One class in the part of a split that has a column's `number`th value, counted from 1.
    The size of the errors is of no class."""

    split: str
    column: str
    number: int
    class_: str | None


@dataclass(frozen=True)
class Gap(Subgroup):
    """`other` is the value that the `rest` has, if the column has only two."""

    metric: str
    value: str
    other: str | None
    estimate: float
    rest: float
    gap: float
    low: float
    high: float
    rest_low: float = nan
    rest_high: float = nan

    @property
    def is_worse(self) -> bool:
        """Whether the group does worse than the rest, and not better."""
        return (self.gap > 0) == BY_NAME[self.metric].lower_is_better


@dataclass(frozen=True)
class GroupSizes:
    """How many images of a split have each of a column's values."""

    split: str
    column: str
    images: list[int]


@dataclass(frozen=True)
class ColumnRemarks:
    """Each entry names a `column`: with too many values, `cells` that fit no range, or `images`
    with no value."""

    too_varied: list[Entry] = field(default_factory=list)
    odd: list[Entry] = field(default_factory=list)
    blank: list[Entry] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The classes that have figures, or a number's name; and the metric that leads."""

    classes: list[str]
    # None in a run from before grades and numbers.
    kind: Kind | None = None
    has_probabilities: bool = True
    exclusive: bool = False
    positive: int | None = None
    lead: str
    # By cause, the rows that some or all figures leave out.
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def positive_class(self) -> str | None:
        """The one class that says it all, if there is one."""
        if len(self.classes) != (2 if self.exclusive else 1) or self.positive is None:
            return None
        if self.kind in ("grades", "number"):
            return None
        return self.classes[self.positive]


@dataclass(frozen=True)
class SplitShift:
    """How the second of two held-out `splits` differs from the first, which is the internal one."""

    splits: list[str]
    shift: Shift


@dataclass(frozen=True, kw_only=True)
class Evaluation(Scored):
    thresholds: list[float]
    threshold_log_odds: list[float]
    operating_point: str | float | None
    # What a model with no skill gets in the leading metric, on the first of the splits.
    no_skill: float
    splits: list[Split]
    concerns: list[Concern]
    columns: ColumnRemarks = field(default_factory=ColumnRemarks)
    gaps: list[Gap]
    gap_tests: int
    too_few: list[Subgroup]
    group_sizes: list[GroupSizes] = field(default_factory=list)
    # By split, the least and the most that a single training gets.
    ranges: dict[str, list[float]]
    # Each `fold`, with the `training` that held it out.
    folds: list[dict[str, str]]
    # The summary's keys of these names show them, unless `bias` has searched further.
    shortcuts: list[AttributeShortcut] = field(default_factory=list)
    attribute_search: AttributeSearch | None = None
    shifts: list[SplitShift] = field(default_factory=list)


@dataclass(frozen=True)
class EvaluateResults:
    evaluate: Evaluation
    # A tree whose keys are the user's names; `tabulating.nested` makes it.
    performance: dict[str, Any]

    def quoted(self, place: int = 0) -> Entry:
        """A split's figures without leaked images; by default the leading split's."""
        figures: Entry = self.performance[self.evaluate.splits[place].split]
        return without_leaks(figures) or figures


@dataclass(frozen=True, kw_only=True)
class Pairing(Scored):
    splits: list[str]
    images: int | None = None


def own_columns(split: Entry) -> dict[str, Entry]:
    columns = split.get(BY_COLUMN, {})
    return {name: parts for name, parts in columns.items() if name not in (LEAKAGE, TRAINING)}


@dataclass(frozen=True)
class Accuracy:
    images: int
    # None for a number, and where the images have no labels.
    accuracy: float | None
    low: float = nan
    high: float = nan


@dataclass(frozen=True, kw_only=True)
class Slice(Accuracy):
    split: str | None
    by: str
    value: str


@dataclass(frozen=True)
class Classification(Accuracy):
    # Whether a limit drew the images at random, which keeps their prevalence.
    at_random: bool = False
    left_out: dict[str, int] = field(default_factory=dict)
    balanced_accuracy: float = nan
    chance: float = nan
    commonest_share: float = nan
    training_images: int = 0
    near_chance: bool = False
    # Whether that is the model's own fault, and not that of its preprocessing.
    weak: bool = False
    warning: str | None = None
    fitting_order: list[str] | None = None
    slices: list[Slice] = field(default_factory=list)
    missed: list[Concern] = field(default_factory=list)
    # Of a number.
    mae: Estimate | None = None
    mae_of_mean: float = nan


@dataclass(frozen=True)
class Shuffled:
    """How far the probability moves when one of two inputs is another case's."""

    change: float
    low: float
    high: float
    accuracy: float | None


@dataclass(frozen=True)
class Reliance:
    images: int
    accuracy: float | None
    inputs: Shuffled
    image: Shuffled


@dataclass(frozen=True)
class ClassificationResults:
    classification: Classification | None
    reliance: Reliance | None
