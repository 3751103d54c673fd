"""What `check` puts in the summary."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Leaks:
    """Held-out images by their tie to training; None where that could not be checked."""

    exact: int | None
    near: int | None
    group: int | None


@dataclass(frozen=True)
class Chain:
    """A split whose patients are joined by copies into few units, or mostly into one."""

    split: str | None
    groups: int
    units: int


@dataclass(frozen=True)
class Feature:
    """How well one property of the files tells all classes, and the class that it tells best."""

    feature: str
    balanced_accuracy: float
    chance: float
    class_: str
    class_balanced_accuracy: float
    level: str | None


@dataclass(frozen=True)
class Spread:
    """Of one split's labels, where those are a number."""

    split: str | None
    images: int
    least: float
    median: float
    most: float


@dataclass(frozen=True)
class Problem:
    """`level` is `serious` or `note`."""

    kind: str
    level: str
    text: str
    advice: str


@dataclass(frozen=True, kw_only=True)
class Check:
    listed: int
    images: int
    distinct: int
    exact_copies: int
    near_copies: int
    blank: int
    leaked: Leaks
    leaked_images: int | None
    shared_held_out: int
    conflicts: int
    chains: list[Chain] = field(default_factory=list)
    splits: dict[str, int]
    classes: dict[str, int]
    classes_not_in_training: list[str]
    classes_lost_to_copies: list[str] = field(default_factory=list)
    spreads: list[Spread] = field(default_factory=list)
    metadata: list[Feature]
    findings: list[Problem] = field(default_factory=list)

    @property
    def has_labels(self) -> bool:
        return bool(self.classes or self.spreads)


@dataclass(frozen=True)
class Figures:
    images: int
    accuracy: float | None
    balanced_accuracy: float | None


@dataclass(frozen=True)
class HeldOut:
    """The model on one split: against all labels, and without those that are doubted."""

    split: str | None
    given: Figures
    undoubted: Figures


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Of the `labelled` images, so many `images` were sampled, and of those so many `judged`."""

    labelled: int
    images: int
    judged: int
    doubted: int
    doubted_in_training: int
    # Of the suggestions, against the given labels.
    balanced_accuracy: float | None
    can_tell: bool
    # As a `Problem`'s; None where the labels make no finding.
    level: str | None
    held_out: list[HeldOut]


@dataclass(frozen=True)
class CheckResults:
    check: Check | None
    labels: Labels | None
