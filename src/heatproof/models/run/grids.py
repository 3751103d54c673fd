"""Recognising a spatial grid in a layer's output, whatever its layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from operator import floordiv, mod

from torch import Tensor

from heatproof.shapes import Size

_MOST_PREFIX_TOKENS = 16

Seen = Sequence[tuple[int, ...]]  # the (C, *size) of the input, then of each convolution so far


@dataclass(frozen=True)
class Grid:
    """`layout` is NCHW or NHWC, of any rank, or tokens (NTC, TNC) of which the first `prefix` are
    not patches.

    A model may stack `copies` of each image, such as crops, as (outer, images, copies / outer).
    A flat grid in a model of volumes has `slices` rows for each, which make its third axis.
    """

    layout: str
    size: Size
    prefix: int = 0
    copies: int = 1
    outer: int = 1
    slices: int = 0

    @property
    def cells(self) -> Size:
        return (self.slices, *self.size) if self.slices else self.size

    def as_maps(self, output: Tensor) -> Tensor:
        """A view of `output` as (rows, C, *cells)."""
        if self.layout == "TNC":
            output = output.transpose(0, 1)
        if self.layout in ("NTC", "TNC"):
            output = output[:, self.prefix :].unflatten(1, self.size)
        maps = output if self.layout == "NCHW" else output.movedim(-1, 1)
        if not self.slices:
            return maps
        if self.outer > 1:
            return maps.unflatten(0, (self.slices, -1)).movedim(0, 2)
        return maps.unflatten(0, (-1, self.slices)).movedim(1, 2)

    def of_copy(self, maps: Tensor, copy: int) -> Tensor:
        """A view of one row of `maps` for each image."""
        if self.copies == 1:
            return maps
        inner = self.copies // self.outer
        return maps.unflatten(0, (self.outer, -1, inner))[copy // inner, :, copy % inner]


def find_grid(shape: Sequence[int], rows: int, seen: Seen) -> Grid | None:
    """The grid in an output of `shape`, if it has one of several cells.

    A grid must be one of those `seen` or a reduction of one, which rules out attention matrices.
    """
    grid, shape = None, tuple(shape)
    channels, *size = seen[-1]
    if len(shape) > 3 and shape[0] == rows:
        alike = [one for one in seen if len(one) == len(shape) - 1]
        grid = _image_grid(shape, alike) if alike and len(shape) >= len(size) + 2 else None
    elif len(shape) == 3 and shape[0] == rows:
        channels_first = shape[1] == channels != shape[2] == math.prod(size)
        grid = None if channels_first else _token_grid("NTC", shape[1], seen)
    elif len(shape) == 3 and shape[1] == rows:
        grid = _token_grid("TNC", shape[0], seen)
    return grid if grid and math.prod(grid.size) > 1 else None


def _image_grid(shape: tuple[int, ...], seen: Seen) -> Grid | None:
    readings = (Grid("NCHW", shape[2:]), Grid("NHWC", shape[1:-1]))
    last = seen[-1][1:]
    for grid in readings:
        if grid.size == last:
            return grid
    if math.prod(shape[2:]) == 1:
        return None

    def distortion(grid: Grid) -> float:
        if grid.size in [one[1:] for one in seen]:
            return 0
        sides = list(zip(grid.size, last, strict=True))
        if any(now > before for now, before in sides):
            return math.inf
        # In cells: pooling rounds each side by up to one. It may spare one axis of a volume.
        return min(abs(a * d - c * b) / max(b, d) for (a, b), (c, d) in combinations(sides, 2))

    best = min(readings, key=distortion)
    pooled = best.layout == "NCHW" and shape[1] == seen[-1][0] and distortion(best) < math.inf
    return best if pooled or distortion(best) < 1.5 else None


def _token_grid(layout: str, tokens: int, seen: Seen) -> Grid | None:
    found = []
    if len(seen) == 1:  # patches cut without a convolution
        for cells in _patch_grids(seen[0][1:]):
            found += _fitting(layout, tokens, cells, _MOST_PREFIX_TOKENS)
    for one in reversed(seen[1:]):
        found += _fitting(layout, tokens, one[1:], _MOST_PREFIX_TOKENS)
    for stride in (2, 4, 8, 16, 32):  # patches merged since the last convolution
        merged = tuple(math.ceil(side / stride) for side in seen[-1][1:])
        found += _fitting(layout, tokens, merged, 1)
    return min(found, key=lambda grid: grid.prefix, default=None)


def _patch_grids(size: Size) -> list[Size]:
    """The grids that patches could cut `size` into: squares or cubes first, then flatter ones."""
    patches = [(side,) * len(size) for side in range(1, min(size[-2:]))]
    if len(size) == 3:
        patches += [(a, b, b) for a, b in product(range(1, size[0] + 1), range(2, min(size[1:])))]
    return [
        tuple(map(floordiv, size, patch)) for patch in patches if not any(map(mod, size, patch))
    ]


def _fitting(layout: str, tokens: int, size: Size, most_prefix: int) -> list[Grid]:
    prefix = tokens - math.prod(size)
    return (
        [Grid(layout, size, prefix)] if 0 <= prefix <= most_prefix and prefix < tokens - 1 else []
    )
