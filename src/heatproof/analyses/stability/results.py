"""What stability and the study put in the summary."""

from dataclasses import dataclass, field

from heatproof.evidence.doubt import ScoreAuroc
from heatproof.files import typed
from heatproof.report.words import Entry

# Maps that correlate at least this well are called stable.
STABLE_CORRELATION = 0.9
REGION_NAMES = {
    "variability_agree": "Variability, agreeing",
    "variability_dissent": "Variability, dissenting",
    "uncertainty_agree": "Uncertainty, agreeing",
    "uncertainty_dissent": "Uncertainty, dissenting",
    "variability_overlap": "Variability overlap",
    "uncertainty_overlap": "Uncertainty overlap",
    "total_overlap": "Total overlap",
}


@dataclass(frozen=True)
class MovingClass:
    """A predicted class in which too many maps move, by its `place` among the model's."""

    place: int
    images: int
    holding: int


@dataclass(frozen=True, kw_only=True)
class Stability:
    """One method's maps under one source of variation."""

    method: str
    source: str
    dropout: float | str | None
    images: int
    samples: int
    map_correlation: float | None
    low: float | None
    high: float | None
    control: float | None
    holding: int
    unmeasured: int
    # None for a number.
    flipped: int | None
    # Of a number or an expected grade: the mean over the images of its samples' deviation.
    value_spread: float | None = None
    moving_classes: list[MovingClass] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Its `variation` in the table `case_stability`."""
        if self.source != "dropout":
            return self.source
        return self.dropout if isinstance(self.dropout, str) else f"{self.dropout:g}"

    @property
    def label(self) -> str:
        """For a row of a table or chart."""
        others = {"input": "slight shift", "weights": f"{self.samples} trainings"}
        return others.get(self.source, f"noise (dropout {self.name})")

    @property
    def variation(self) -> str:
        """What the samples differ in, for after a verb."""
        if self.source == "input":
            return "when the image is shifted a little"
        if self.source == "weights":
            return f"between {self.samples} trainings"
        own = self.dropout == "own"
        return "under the model's own dropout" if own else f"under dropout at rate {self.dropout}"


@dataclass(frozen=True)
class OnMasks:
    """The shares of heat inside the masks, and what the consensus gains on the baseline."""

    images: int
    baseline: float
    consensus: float
    difference: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Configuration(Stability):
    """An entry of `stability`, with what one rule makes of its samples.

    `maps` counts the images by their map (stable, unstable, unmeasured) and class (kept, flipped).
    """

    rule: str
    configuration: str
    shown: bool = False
    at_random: bool = True
    passes: int
    spread: float | None
    empty: int
    warning: str | None
    # These need classes.
    maps: dict[str, dict[str, int]] = field(default_factory=dict)
    area_shares: dict[str, float | None] = field(default_factory=dict)
    rule_errors: int | None = None
    errors_found: list[ScoreAuroc] = field(default_factory=list)
    on_masks: OnMasks | None = None


@dataclass(frozen=True)
class SecondLook:
    """The `unsure` are the least confident of all the audited `images`. They hold `found` of the
    `errors`, a share with this interval."""

    images: int
    labelled: int
    unsure: int
    errors: int
    found: int
    low: float | None
    high: float | None


@dataclass(frozen=True)
class StabilityResults:
    """`uncertainty` has only the first source, so that a condition on it ignores further ones."""

    stability: list[Stability]
    uncertainty: list[Configuration]
    second_look: SecondLook | None = None

    @classmethod
    def of(cls, summary: Entry) -> "StabilityResults | None":
        return typed(cls, summary) if summary.get("uncertainty") else None

    @property
    def shown(self) -> Configuration:
        """The one that a page shows first: the advised method's, if that was sampled."""
        return next((entry for entry in self.uncertainty if entry.shown), self.uncertainty[0])

    @property
    def errors_found(self) -> list[ScoreAuroc]:
        """Of the configuration that `review` takes."""
        return self.uncertainty[0].errors_found


@dataclass(frozen=True)
class StudyChoice:
    """Between two configurations. It is `decided` if the corrected tests support it."""

    question: str
    first: str
    second: str
    chosen: str
    decided: bool
    text: str


@dataclass(frozen=True)
class Study:
    chosen: str | None
    text: str
    choices: list[StudyChoice]
