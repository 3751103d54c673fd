"""What the rating of methods puts in the summary. A missing number is NaN, or None once stored."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# The first three ask whether a map shows what the model uses; the last, whether the finding.
TESTS = ("focus", "weights", "faithfulness", "localisation")

# For each test that ran: whether it was passed, or None if there was too little to tell.
Outcomes = dict[str, bool | None]


@dataclass(frozen=True)
class Lag:
    """A class with little `lead` over the control, where the `others` have much."""

    class_: str
    lead: float
    low: float
    high: float
    others: float
    fails: bool


@dataclass(frozen=True)
class MeanFocus:
    mosaics: int
    undefined: int
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Layout(MeanFocus):
    layout: str


@dataclass(frozen=True)
class Randomised(MeanFocus):
    """With random weights; the correlation is with the trained model's maps."""

    rank_correlation: float
    rank_low: float = math.nan
    rank_high: float = math.nan


@dataclass(frozen=True, kw_only=True)
class RandomisedDownTo(Randomised):
    block: str


@dataclass(frozen=True)
class Rating(MeanFocus):
    method: str
    no_interval: str | None
    seconds_per_mosaic: float
    error_name: str | None
    error: float
    layouts: list[Layout]
    randomised: Randomised
    layers: list[RandomisedDownTo]
    forwards: float = math.nan
    stopped_early: bool = False
    lagging: Sequence[Lag] = ()


@dataclass(frozen=True)
class PairedLead:
    """A method's mean and the control's on the same images. The interval is the lead's."""

    mean: float
    control: float
    lead: float
    low: float
    high: float


@dataclass(frozen=True)
class Faithfulness:
    """`gap` is the insertion area less the deletion area."""

    method: str
    control: bool
    images: int
    deletion: float
    insertion: float
    gap: PairedLead
    deletion_curve: list[float]
    insertion_curve: list[float]
    removal: str = "blur"
    lagging: Sequence[Lag] = ()


@dataclass(frozen=True)
class OnMasks:
    mask_share: float
    inside: PairedLead
    pointing: PairedLead
    auprc: PairedLead


@dataclass(frozen=True)
class MaskLag(OnMasks, Lag):
    pass


@dataclass(frozen=True)
class LeadBySize(PairedLead):
    size: str
    images: int
    mask_share: float


@dataclass(frozen=True)
class Localisation(OnMasks):
    method: str
    control: bool
    images: int
    sizes: Sequence[LeadBySize] = ()
    lagging: Sequence[MaskLag] = ()


@dataclass(frozen=True)
class FocusDifference:
    """In Focus, `first` less `second`."""

    first: str
    second: str
    mosaics: int
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class ShownMosaic:
    number: int
    end: str
    picture: str


@dataclass(frozen=True)
class JudgedLag:
    """A class is `excused` if it cannot fairly take the test."""

    test: str
    class_: str
    fails: bool
    excused: bool


@dataclass(frozen=True)
class Judgement:
    method: str
    status: str
    text: str
    tests: Outcomes = field(default_factory=lambda: {"focus": None})
    lagging: Sequence[JudgedLag] = ()

    def passed(self, *tests: str) -> bool:
        """Each of `tests` that it took, and at least one."""
        taken = [self.tests[test] for test in tests if test in self.tests]
        return bool(taken) and all(taken)


@dataclass(frozen=True)
class Verdict:
    """The mosaics give the fields down to `shown_among`. `trusted` is None until the other tests
    have been judged too."""

    weak_model: bool
    differences: list[FocusDifference]
    tile_accuracy: float
    images: int
    shrunk: bool
    shown: list[ShownMosaic]
    shown_among: int | None
    trusted: list[str] | None = None
    advised: str | None = None
    winner: str | None = None
    leaders: Sequence[str] = ()
    looks_elsewhere: bool = False
    looks_elsewhere_for: Sequence[str] = ()
    methods: Sequence[Judgement] = ()
    text: str = ""

    @property
    def focus_counts(self) -> bool:
        return any("focus" in judged.tests for judged in self.methods)

    def failing_classes(self, *tests: str) -> list[str]:
        return failing_classes((lag for one in self.methods for lag in one.lagging), *tests)


@dataclass(frozen=True)
class FocusResults:
    """Of faithfulness and of localisation, the first entry is the control's."""

    focus: list[Rating] | None
    verdict: Verdict | None
    faithfulness: list[Faithfulness] | None
    localisation: list[Localisation] | None

    @property
    def ranked(self) -> list[Rating]:
        """The highest Focus first."""
        order = [judged.method for judged in self.verdict.methods] if self.verdict else []
        return sorted(self.focus or (), key=lambda rating: order.index(rating.method))

    def lags(self, test: str, method: str) -> Sequence[Lag]:
        entries = getattr(self, test) or ()
        return [lag for entry in entries if entry.method == method for lag in entry.lagging]


def failing_classes(lags: Iterable[JudgedLag], *tests: str) -> list[str]:
    """The classes that fail any of `tests`, or any at all."""
    failed = (lag.class_ for lag in lags if lag.fails and lag.test in (tests or TESTS))
    return list(dict.fromkeys(failed))
