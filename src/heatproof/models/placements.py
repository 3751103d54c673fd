"""Where a layer's grid lies on the input, and laying its maps there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from heatproof.spatial import Size, crop, resize

# Strides and uneven padding shift any network's cells by up to half of one; no CAM corrects that.
_CELLS_OFF, _LEAST_OFF = 0.55, 0.03
_WIDEST_GAP = 7
_LEAST_FILLED = 0.4  # of its window; a square on its corner fills half
_MOST_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Placement:
    """A `grid` that is transposed, flipped, and stretched over a window of an input of `size`.

    Any other arrangement has a `field` (3, *window): whether each pixel is seen, and by which
    row and column, from -1 to 1.
    """

    grid: Size
    size: Size
    start: Size
    window: Size
    transposed: bool = False
    flips: tuple[int, ...] = ()
    field: Tensor | None = None

    @classmethod
    def plain(cls, grid: Size, size: Size) -> "Placement":
        return cls(grid, size, (0,) * len(size), size)

    @property
    def fills(self) -> bool:
        return self.field is None and self.window == self.size

    @property
    def is_plain(self) -> bool:
        return self.fills and not self.transposed and not self.flips

    @property
    def cells(self) -> int:
        return math.prod(self.grid)

    @property
    def pixels_per_cell(self) -> float:
        if self.field is None:
            return math.prod(self.window) / self.cells
        places = self.field[1:, self.field[0] > 0]
        used = ((places.amax(1) - places.amin(1)) / 2 + 1 / max(self.window)).clamp_max(1).prod()
        return places.shape[1] / (self.cells * float(used))

    def lay(self, maps: Tensor, canvas: Size) -> Tensor:
        """Maps (N, C, *grid) on a `canvas` that spans the input; 0 where the grid is not."""
        scales = [want / have for want, have in zip(canvas, self.size, strict=True)]
        sides = list(zip(self.start, self.window, scales, strict=True))
        start = [round(first * scale) for first, _, scale in sides]
        window = tuple(max(1, round(side * scale)) for _, side, scale in sides)
        if self.field is None:
            maps = maps.transpose(-1, -2) if self.transposed else maps
            maps = resize(maps.flip(self.flips) if self.flips else maps, window)
        else:
            field = functional.interpolate(self.field[None], window, mode="nearest-exact")[0]
            rows, columns = (
                plane.clamp(1 / side - 1, 1 - 1 / side)
                for plane, side in zip(field[1:], self.grid, strict=True)
            )
            at = torch.stack([columns, rows], -1).to(maps).expand(len(maps), -1, -1, -1)
            maps = functional.grid_sample(maps, at, align_corners=False) * field[0].to(maps)
        return maps if window == canvas else crop(maps, [-first for first in start], canvas)

    def agrees_with(self, other: "Placement") -> bool:
        ours, theirs = (one.lay(coordinates(one.grid)[None], one.size) for one in (self, other))
        return bool((ours - theirs).abs().mean() < 1e-3)


def coordinates(grid: Size) -> Tensor:
    """(3, *grid): ones, then the row and the column of each cell's centre, from -1 to 1."""
    axes = [(2 * torch.arange(side) + 1) / side - 1 for side in grid]
    return torch.stack([torch.ones(grid), *torch.meshgrid(axes, indexing="ij")])


def placement_from(field: Tensor, grid: Size) -> Placement | None:
    """The simplest placement that fits a `field` (3, H, W) on the input, unless it is scattered."""
    size, seen = tuple(field.shape[1:]), field[0].nonzero()
    start = tuple(seen.amin(0).tolist())
    window = tuple((seen.amax(0) - seen.amin(0) + 1).tolist())
    field = _without_gaps(crop(field, start, window))
    if field[0].mean() < _LEAST_FILLED:
        return None
    # What lies beyond the outermost cells is spread over them, as every CAM does.
    edge = 1 - 1 / max(window)
    for plane in field[1:]:
        low, high = (float(end) for end in plane[field[0] > 0].aminmax())
        if high > low:
            first, last = -edge if low < -1 else low, edge if high > 1 else high
            plane.sub_(low).mul_((last - first) / (high - low)).add_(first)
    simple = Placement(grid, size, start, window)
    if field[0].all():
        allowed = torch.tensor([max(2 * _CELLS_OFF / side, _LEAST_OFF) for side in grid])
        for transposed, flips in product((False, True), ((), (-1,), (-2,), (-2, -1))):
            expected = coordinates(window[::-1] if transposed else window)[1:]
            expected = (expected.transpose(-1, -2) if transposed else expected).flip(flips)
            # By cell, since patches that are cut without a convolution give a staircase.
            down, across = grid[::-1] if transposed else grid
            gaps = functional.adaptive_avg_pool2d(field[1:] - expected, (down, across))
            if (gaps.abs().amax((1, 2)) <= allowed).all():
                return replace(simple, transposed=transposed, flips=flips)
    return replace(simple, field=field)


def shared_canvas(placements: Sequence[Placement], channels: int = 1) -> Size:
    """The grid that they all share, or else the input's own, coarser for many `channels`."""
    grids = {one.grid[::-1] if one.transposed else one.grid for one in placements}
    if len(grids) == 1 and all(one.fills for one in placements):
        return grids.pop()
    size = placements[0].size
    finest = min(one.pixels_per_cell for one in placements)
    shrink = 1 if channels == 1 else min(math.prod(size) * channels / _MOST_VALUES, finest)
    return tuple(math.ceil(side / max(shrink, 1) ** 0.5) for side in size)


def seen_share(placements: Sequence[Placement]) -> float:
    """How much of the input lies under any of them."""
    seen = (one.lay(torch.ones(1, 1, *one.grid), one.size) for one in placements)
    return float((torch.stack(list(seen)).amax(0) > 0.5).float().mean())


def _without_gaps(field: Tensor) -> Tensor:
    """A rotation or a lookup may skip pixels, which lie under a cell even so."""
    if field[0].all():
        return field.clone()
    around = _WIDEST_GAP, 1, _WIDEST_GAP // 2
    inside = -functional.max_pool2d(-functional.max_pool2d(field[:1], *around), *around)
    near = functional.avg_pool2d(field, *around)
    return torch.where(field[0] > 0, field, inside * near / near[0].clamp_min(1e-6))
