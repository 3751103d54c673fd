"""Recognising a spatial grid in a layer's output, whatever its layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

_MOST_PREFIX_TOKENS = 16


@dataclass(frozen=True)
class Grid:
    """`layout` is NCHW, NHWC, or tokens (NTC, TNC) of which the first `prefix` are not patches.

    A model may stack `copies` of each image, such as crops, as (outer, images, copies / outer).
    """

    layout: str
    height: int
    width: int
    prefix: int = 0
    copies: int = 1
    outer: int = 1

    def as_maps(self, output: Tensor) -> Tensor:
        """A view of `output` as (rows, C, height, width)."""
        if self.layout == "NCHW":
            return output
        if self.layout == "TNC":
            output = output.transpose(0, 1)
        if self.layout != "NHWC":
            output = output[:, self.prefix :].unflatten(1, (self.height, self.width))
        return output.permute(0, 3, 1, 2)

    def of_copy(self, maps: Tensor, copy: int) -> Tensor:
        """A view of one row of `maps` for each image."""
        if self.copies == 1:
            return maps
        inner = self.copies // self.outer
        return maps.unflatten(0, (self.outer, -1, inner))[copy // inner, :, copy % inner]


def find_grid(shape: Sequence[int], rows: int, seen: Sequence[tuple[int, int, int]]) -> Grid | None:
    """The grid in an output of `shape`, if it has one larger than 1 x 1.

    `seen` is the (C, H, W) of the input, then of each convolution so far. A grid must be
    one of theirs or a reduction of one, which rules out attention matrices.
    """
    grid = None
    if len(shape) == 4 and shape[0] == rows:
        grid = _image_grid(shape, seen)
    elif len(shape) == 3 and shape[0] == rows:
        channels, height, width = seen[-1]
        channels_first = shape[1] == channels != shape[2] == height * width
        grid = None if channels_first else _token_grid("NTC", shape[1], seen)
    elif len(shape) == 3 and shape[1] == rows:
        grid = _token_grid("TNC", shape[0], seen)
    return grid if grid and grid.height * grid.width > 1 else None


def _image_grid(shape: Sequence[int], seen: Sequence[tuple[int, int, int]]) -> Grid | None:
    readings = (Grid("NCHW", shape[2], shape[3]), Grid("NHWC", shape[1], shape[2]))
    _, height, width = seen[-1]
    for grid in readings:
        if (grid.height, grid.width) == (height, width):
            return grid
    if shape[2] == shape[3] == 1:
        return None

    def distortion(grid: Grid) -> float:
        if (grid.height, grid.width) in [size[1:] for size in seen]:
            return 0
        if grid.height > height or grid.width > width:
            return math.inf
        # In cells: pooling rounds each side by up to one.
        return abs(grid.height * width - grid.width * height) / max(height, width)

    best = min(readings, key=distortion)
    pooled = best.layout == "NCHW" and shape[1] == seen[-1][0] and distortion(best) < math.inf
    return best if pooled or distortion(best) < 1.5 else None


def _token_grid(layout: str, tokens: int, seen: Sequence[tuple[int, int, int]]) -> Grid | None:
    def fit(height: int, width: int, most_prefix: int) -> list[Grid]:
        prefix = tokens - height * width
        fits = 0 <= prefix <= most_prefix and height * width > 1
        return [Grid(layout, height, width, prefix)] if fits else []

    _, height, width = seen[-1]
    found = []
    if len(seen) == 1:  # patches cut without a convolution
        for patch in range(1, min(height, width)):
            if height % patch == width % patch == 0:
                found += fit(height // patch, width // patch, _MOST_PREFIX_TOKENS)
    for _, rows, columns in reversed(seen[1:]):
        found += fit(rows, columns, _MOST_PREFIX_TOKENS)
    for stride in (2, 4, 8, 16, 32):  # patches merged since the last convolution
        found += fit(math.ceil(height / stride), math.ceil(width / stride), 1)
    return min(found, key=lambda grid: grid.prefix, default=None)
