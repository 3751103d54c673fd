"""What `compare` puts in the summary. Every difference is the second figure less the first."""

from dataclasses import dataclass, field
from typing import Any

from heatproof.store.differences import Difference


@dataclass(frozen=True)
class Change:
    first: float
    second: float
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class AccuracyChange(Change):
    images: int
    class_: str | None = None


@dataclass(frozen=True)
class FocusChange(Change):
    """Of one class; or of all, with the classes for which it is clearly `worse`."""

    method: str
    mosaics: int
    class_: str | None = None
    worse: list["FocusChange"] = field(default_factory=list)


@dataclass(frozen=True)
class MapLikeness:
    """On the `images` that have both maps, among the `agreeing`. `explained` is what every map is
    for, if not each image's predicted class."""

    method: str
    images: int
    correlation: float
    low: float
    high: float
    agreeing: int | None = None
    explained: str | int | None = None


@dataclass(frozen=True)
class Models:
    images: int
    changed: int
    # The images that only the first run has, and only the second.
    unpaired: list[int] = field(default_factory=lambda: [0, 0])
    accuracy: AccuracyChange | None = None
    newly_wrong: int | None = None
    newly_right: int | None = None
    # Of the sign test on those two.
    p: float | None = None
    worse: list[AccuracyChange] = field(default_factory=list)
    focus: list[FocusChange] | None = None
    maps: MapLikeness | None = None


@dataclass(frozen=True)
class ShortcutChange:
    """`status` is `stays`, `gone`, `unclear` or `new`; or `not found`, where the second run only
    searched, which says nothing of a cue that its images lack. Each side is an `effect` with its
    interval, or an attribute's `pull`."""

    kind: str
    target: str
    description: str
    status: str
    first: dict[str, float] | None
    second: dict[str, float] | None
    # For --fail-if: whether the second run confirms it; and whether only that run does.
    confirmed: bool = False
    new: bool = False
    attribute: str | None = None


@dataclass(frozen=True)
class SettingDifference(Difference):
    run: int
    changes_predictions: bool


@dataclass(frozen=True)
class ComparedRun:
    name: str | None
    model: str | None
    # The `topic`, `status`, `text` and `advice` of each.
    warnings: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class CompareResults:
    runs: list[ComparedRun]
    models: Models | None
    shortcut_changes: list[ShortcutChange] | None
    differences: list[SettingDifference] = field(default_factory=list)
