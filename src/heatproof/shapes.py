"""Sizes and orders of axes, which a header can give with no pixel read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from heatproof.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

Size = tuple[int, ...]


@dataclass(frozen=True)
class Turn:
    """The spatial axes in another `order`, and then those in `flipped` reversed."""

    order: tuple[int, ...]
    flipped: tuple[int, ...] = ()

    def size(self, source: Size) -> Size:
        return tuple(source[axis] for axis in self.order)

    def to_source(self, source: Size) -> np.ndarray:
        """The affine matrix from an index of the result to one of the grid `source`."""
        rank = len(source)
        matrix = np.eye(rank + 1)[:, [*self.order, rank]]
        for axis in self.flipped:
            matrix[:, rank] += matrix[:, axis] * (self.size(source)[axis] - 1)
            matrix[:, axis] *= -1
        return matrix

    def apply(self, values: "Tensor") -> "Tensor":
        first = values.ndim - len(self.order)
        turned = values.permute(*range(first), *(first + axis for axis in self.order))
        return turned.flip([first + axis for axis in self.flipped]).contiguous()

    def undo(self, values: "Tensor") -> "Tensor":
        back = tuple(np.argsort(self.order).tolist())
        return Turn(back, tuple(self.order[axis] for axis in self.flipped)).apply(values)


def sides(size: Sequence[float]) -> str:
    return " x ".join(f"{side:.10g}" for side in size)


def read_size(size: int | str | Sequence[int]) -> Size:
    """(height, width) from 224, (224, 320) or "224x320"; three numbers mean volumes."""
    parts = size.lower().replace(",", "x").split("x") if isinstance(size, str) else size
    try:
        sides = [int(side) for side in np.atleast_1d(parts)]
    except (TypeError, ValueError):
        sides = []
    if len(sides) not in (1, 2, 3) or min(sides) < 1:
        raise UsageError(
            f"{size!r} is not a size; give one like 224, height x width like 224x320, "
            "or for volumes 32x64x64."
        )
    return tuple(sides * 2 if len(sides) == 1 else sides)
