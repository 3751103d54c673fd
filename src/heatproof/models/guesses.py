"""`summary["model"]["guesses"]`: how a model's preprocessing and class order were tested.

Importing this loads no heavy library.
"""

from dataclasses import dataclass, field
from typing import Any

TRAINING, HELD_OUT = "training", "held-out"


@dataclass(frozen=True)
class BetterFit:
    """A preprocessing that the user ruled out. With labels, the balanced accuracy of both."""

    flags: str
    images: int
    accuracy: float | None = None
    accuracy_as_run: float | None = None

    @property
    def gains_accuracy(self) -> bool:
        return (self.accuracy or 0) > (self.accuracy_as_run or 0)


@dataclass(frozen=True)
class ReadBothWays:
    """The files with an EXIF rotation or an alpha channel; how many predictions that changed."""

    files: int
    tried: int
    changed: int


@dataclass(frozen=True)
class Guesses:
    """docs/models.md explains the keys."""

    options: dict[str, Any] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)
    flags: str | None = None
    labels: str | None = None  # TRAINING or HELD_OUT
    batch_norm: bool = False
    fits: bool = False
    images: int = 0
    forwards: int = 0
    tied: str | None = None
    better: BetterFit | None = None
    random_weights: bool = False
    softmax: bool = False
    published: str | None = None
    as_stored: ReadBothWays | None = None
    # By these a later command knows the model again: a digest, and its scores for a probe.
    basis: str | None = None
    response: list[float] | None = None

    def __bool__(self) -> bool:
        return self != Guesses()
