"""What `explain` puts in the summary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exports:
    """`unseen` is the mean share of a file that lies outside the model's input."""

    images: int
    unseen: float
    most_unseen: float


@dataclass(frozen=True)
class Drawn:
    method: str
    images: int
    empty: int
    exports: Exports | None


@dataclass(frozen=True)
class ExplainResults:
    explain: list[Drawn] | None
