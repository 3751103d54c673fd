"""The part of a summary that belongs to no analysis: `typed(Overview, summary)`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class DataOverview:
    name: str | None
    split: str | None
    # Counts of images: in the data, in the split, and used.
    listed: int
    in_split: int
    images: int


@dataclass(frozen=True)
class ModelOverview:
    name: str | None
    classes: list[str]
    layer: str | list[str] | None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str
    # Set if it stands for several rows of a table.
    rows: int | None = None


@dataclass(frozen=True)
class NotRun:
    analysis: str
    reason: str


@dataclass(frozen=True)
class Overview:
    """A comparison and a review have no `data` and no `model`."""

    kind: str
    data: DataOverview | None = None
    model: ModelOverview | None = None
    # The name of the file of predictions that stood in for a model.
    predictions: str | None = None
    # The fields of the `Task`.
    task: dict[str, Any] | None = None
    # Of a model of several findings, the summary of each one's own run.
    outputs: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)
    # Seconds, for each analysis that a command into the folder asked for.
    timing: dict[str, float] = field(default_factory=dict)
    # The analyses whose results another version made.
    outdated: list[str] = field(default_factory=list)
