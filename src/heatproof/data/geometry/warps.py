"""A geometry that was measured, and the test of it against a real image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heatproof.shapes import Size
from heatproof.spatial import resample

# The share of a tensor's variance that the image's brightness must account for.
_LEAST_EXPLAINED = 0.5
_CLEARLY_EXPLAINED = 0.95
# A rival geometry wins if it leaves this much less unexplained, as a share and outright.
_RIVAL_SHARE, _RIVAL_MARGIN = 0.97, 5e-4
_MOST_BINS = 32


@dataclass(frozen=True, eq=False)
class Warp:
    """Where each pixel of a tensor lies in its image.

    `matrix` takes the tensor's (x, y, 1), or (x, y, z, 1), to the image's, both from -1 to 1
    between the edges. `seen` is False on padding.
    """

    source: Size
    matrix: Tensor
    seen: Tensor

    @classmethod
    def between(cls, source: Size, size: Size, to_source: np.ndarray) -> "Warp":
        """From the affine matrix that takes an index of the tensor to one of the image."""
        matrix = torch.tensor(_to_unit(source) @ to_source @ np.linalg.inv(_to_unit(size))).float()
        inside = _sample(torch.ones(1, *[1] * len(size)), matrix, size, "nearest", "zeros")
        return cls(source, matrix, inside[0] > 0)

    @property
    def size(self) -> Size:
        return tuple(self.seen.shape)

    @property
    def to_source(self) -> np.ndarray:
        return np.linalg.solve(_to_unit(self.source), self.matrix.numpy() @ _to_unit(self.size))

    def apply(self, image: Tensor) -> Tensor:
        """An image (C, *source) as (C, *size), with 0 on the padding."""
        return self._smoothly(image) * self.seen

    def undo(self, values: Tensor) -> Tensor:
        """A map of `size` on the grid `source`, with 0 where the tensor shows none of it."""
        back, seen = self.matrix.inverse(), self.seen.float()
        moved, weight = _sample(torch.stack([values * seen, seen]), back, self.source)
        shown = _sample(seen[None], back, self.source, "nearest", "zeros")[0] > 0
        return torch.where(shown, moved / weight, 0)

    def explains(self, image: Tensor, x: Tensor) -> bool:
        """Whether `x` shows `image` here, and no better a little aside, zoomed or mirrored.

        Any curve of brightness may lie between the two, such as an equalisation or a threshold.
        """
        shown = [plane[self.seen].numpy() for plane in _planes(x.nan_to_num(0, 0, 0))]
        shown = [values for values in shown if np.ptp(values) > 1e-5 * np.abs(values).max()]
        if not shown:
            return True  # A blank tensor has nothing to hold against the probes.
        best, pair = -math.inf, (image[0], shown[0])
        for plane in self._candidates(image):
            for values in shown:
                if (share := _explained(plane[self.seen].numpy(), values)) > best:
                    best, pair = share, (plane, values)
            if best > _CLEARLY_EXPLAINED:
                break
        if best < _LEAST_EXPLAINED:
            return False
        plane, values = pair
        moved = (_sample(plane[None], rival, self.size, "nearest")[0] for rival in self._rivals())
        rival = max(_explained(one[self.seen].numpy(), values) for one in moved)
        return 1 - rival > _RIVAL_SHARE * (1 - best) - _RIVAL_MARGIN

    def _smoothly(self, image: Tensor) -> Tensor:
        # Shrunk first to the tensor's scale, since sampling alone would skip pixels.
        steps = (self.matrix[:-1, :-1] / torch.tensor(self.size[::-1])).norm(dim=1).tolist()[::-1]
        sides = zip(self.source, steps, strict=True)
        size = tuple(max(1, min(side, round(1 / step))) for side, step in sides)
        return _sample(resample(image, size), self.matrix, self.size)

    def _candidates(self, image: Tensor) -> Iterator[Tensor]:
        """The image as each usual way of resizing would show it."""
        yield from _planes(self._smoothly(image))
        for mode in ("bilinear", "nearest"):
            yield from _planes(_sample(image, self.matrix, self.size, mode))

    def _rivals(self) -> Iterator[Tensor]:
        rank = len(self.size)
        for axis, side in enumerate(self.size[::-1]):
            step = 2 * max(2, round(side / 100)) / side
            for column, change in (
                (-1, step),
                (-1, -step),
                (axis, step),
                (axis, -step),
                (axis, -2),
            ):
                rival = torch.eye(rank + 1)
                rival[axis, column] += change
                yield rival
        for pair in map(list, combinations(range(rank), 2)):
            rival = torch.eye(rank + 1)
            rival[pair] *= -1
            yield rival
            for signs in product((1.0, -1.0), repeat=2):
                rival = torch.eye(rank + 1)
                rival[pair] = rival[pair[::-1]] * torch.tensor(signs)[:, None]
                yield rival


def _to_unit(size: Size) -> np.ndarray:
    """The affine matrix from an index to (x, y, ...) between -1 and 1."""
    sides = np.array(size, float)
    matrix = np.diag([*(2 / sides), 1])
    matrix[:-1, -1] = 1 / sides - 1
    return matrix[[*reversed(range(len(size))), len(size)]]


def _sample(
    image: Tensor, matrix: Tensor, size: Size, mode: str = "bilinear", outside: str = "border"
) -> Tensor:
    grid = functional.affine_grid(matrix[None, :-1], [1, 1, *size], align_corners=False)
    return functional.grid_sample(image[None].float(), grid, mode, outside, False)[0]


def _planes(image: Tensor) -> list[Tensor]:
    return [image[0]] if len(image) == 1 else [image.mean(0), *image]


def _explained(cause: np.ndarray, effect: np.ndarray) -> float:
    """The share of `effect`'s variance that some function of `cause` accounts for."""
    steps = np.linspace(0, 1, min(_MOST_BINS, 2 + len(cause) // 50) + 1)[1:-1]
    # Even steps find a small bright object, and quantiles the detail in a narrow range.
    edges = np.union1d(cause.min() + steps * np.ptp(cause), np.quantile(cause[::7], steps))
    bins, centred = np.searchsorted(edges, cause), effect - effect.mean(dtype=np.float64)
    between = np.bincount(bins, centred) ** 2 / np.maximum(np.bincount(bins), 1)
    return float(between.sum() / np.square(centred, dtype=np.float64).sum())
