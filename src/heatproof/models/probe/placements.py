"""Where a layer's grid lies on the input, and laying its maps there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import permutations

import torch
from torch import Tensor
from torch.nn import functional

from heatproof.shapes import Size, Turn
from heatproof.spatial import axes_from, crop, pooled, resize

# Strides and uneven padding shift any network's cells by up to half of one; no CAM corrects that.
_CELLS_OFF, _LEAST_OFF = 0.55, 0.03
# Convolutions without padding draw the grid in from the edges. By more cells, that is corrected.
_CELLS_INSET = 1.0
_WIDEST_GAP = 7
_POOLS = {
    2: (functional.max_pool2d, functional.avg_pool2d),
    3: (functional.max_pool3d, functional.avg_pool3d),
}
_LEAST_FILLED = 0.4  # of its window; a square on its corner fills half
_MOST_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Placement:
    """A `grid` that takes a `turn`, and is stretched over a window of an input of `size`.

    Any other arrangement has a `field` (1 + rank, *window): whether each pixel is seen, and by
    which place along each of the grid's axes, from -1 to 1. Along the axes that are `inset` it
    goes beyond those, over a rim that the model sees and that no cell is centred on.
    """

    grid: Size
    size: Size
    start: Size
    window: Size
    turn: Turn | None = None
    field: Tensor | None = None
    inset: tuple[int, ...] = ()

    @classmethod
    def plain(cls, grid: Size, size: Size) -> "Placement":
        return cls(grid, size, (0,) * len(size), size)

    @property
    def fills(self) -> bool:
        return self.field is None and self.window == self.size

    @property
    def is_plain(self) -> bool:
        return self.fills and self.turn is None

    @property
    def turned_grid(self) -> Size:
        return tuple(self.grid[axis] for axis in self.turn.order) if self.turn else self.grid

    @property
    def cells(self) -> int:
        return math.prod(self.grid)

    @property
    def pixels_per_cell(self) -> float:
        if self.field is None:
            return math.prod(self.window) / self.cells
        places = self.field[1:, self.field[0] > 0]
        spans = (places.amax(1) - places.amin(1)) / 2 + 1 / max(self.window)
        spans = spans if self.inset else spans.clamp_max(1)
        used = spans[torch.tensor(self.grid) > 1].prod()
        return places.shape[1] / (self.cells * float(used))

    def lay(self, maps: Tensor, canvas: Size) -> Tensor:
        """Maps (N, C, *grid) on a `canvas` that spans the input; 0 where the grid is not."""
        scales = [want / have for want, have in zip(canvas, self.size, strict=True)]
        sides = list(zip(self.start, self.window, scales, strict=True))
        start = [round(first * scale) for first, _, scale in sides]
        window = tuple(max(1, round(side * scale)) for _, side, scale in sides)
        if self.field is None:
            maps = resize(self.turn.apply(maps) if self.turn else maps, window)
        else:
            field = functional.interpolate(self.field[None], window, mode="nearest-exact")[0]
            places = [
                plane if axis in self.inset else plane.clamp(1 / side - 1, 1 - 1 / side)
                for axis, (plane, side) in enumerate(zip(field[1:], self.grid, strict=True))
            ]
            at = torch.stack(places[::-1], -1).to(maps).expand(len(maps), *window, -1)
            # The rim gets each map's least value, so that a constant one stays constant.
            least = maps.amin(axes_from(2, maps), keepdim=True) if self.inset else 0
            maps = functional.grid_sample(maps - least, at, align_corners=False) + least
            maps = maps * field[0].to(maps)
        return maps if window == canvas else crop(maps, [-first for first in start], canvas)

    def agrees_with(self, other: "Placement") -> bool:
        ours, theirs = (one.lay(coordinates(one.grid)[None], one.size) for one in (self, other))
        return bool((ours - theirs).abs().mean() < 1e-3)


def coordinates(grid: Size) -> Tensor:
    """(1 + rank, *grid): ones, then each cell's centre along each axis, from -1 to 1."""
    axes = [(2 * torch.arange(side) + 1) / side - 1 for side in grid]
    return torch.stack([torch.ones(grid), *torch.meshgrid(axes, indexing="ij")])


def placement_from(field: Tensor, grid: Size) -> Placement | None:
    """The simplest placement that fits a `field` on the input, unless that is scattered."""
    size, seen = tuple(field.shape[1:]), field[0].nonzero()
    start = tuple(seen.amin(0).tolist())
    window = tuple((seen.amax(0) - seen.amin(0) + 1).tolist())
    field = _without_gaps(crop(field, start, window))
    if field[0].mean() < _LEAST_FILLED:
        return None
    edge, inset = 1 - 1 / max(window), []
    for axis, plane in enumerate(field[1:]):
        low, high = (float(end) for end in plane[field[0] > 0].aminmax())
        if high <= low:
            continue
        # A CAM stretches the grid over all that it sees, which moves the outermost cells most.
        first, last = -edge if low < -1 else low, edge if high > 1 else high
        scale, outermost = (last - first) / (high - low), 1 - 1 / grid[axis]
        moved = max(abs(low + (cell - first) / scale - cell) for cell in (-outermost, outermost))
        if moved * grid[axis] / 2 > _CELLS_INSET:
            inset.append(axis)
        else:
            plane.sub_(low).mul_(scale).add_(first)
    simple = Placement(grid, size, start, window, inset=tuple(inset))
    if field[0].all() and not inset:
        for order in permutations(range(len(grid))):
            if turn := _turn_in_order(field[1:], grid, order):
                return simple if turn == Turn(tuple(sorted(order))) else replace(simple, turn=turn)
    return replace(simple, field=field)


def _turn_in_order(places: Tensor, grid: Size, order: tuple[int, ...]) -> Turn | None:
    """With the flips that make the grid's axes, in that `order`, run as `places` say."""
    # By cell, since patches that are cut without a convolution give a staircase.
    cells = tuple(grid[axis] for axis in order)
    found, expected = pooled(places, cells), pooled(coordinates(places.shape[1:])[1:], cells)
    flipped = []
    for place, axis in enumerate(order):
        allowed = max(2 * _CELLS_OFF / grid[axis], _LEAST_OFF)
        if (found[axis] - expected[place]).abs().max() > allowed:
            if (found[axis] + expected[place]).abs().max() > allowed:
                return None
            flipped.append(place)
    return Turn(order, tuple(flipped))


def shared_canvas(placements: Sequence[Placement], channels: int = 1) -> Size:
    """The grid that they all share, or else the input's own, coarser for many `channels`."""
    grids = {one.turned_grid for one in placements}
    if len(grids) == 1 and all(one.fills for one in placements):
        return grids.pop()
    size = placements[0].size
    finest = min(one.pixels_per_cell for one in placements)
    shrink = 1 if channels == 1 else min(math.prod(size) * channels / _MOST_VALUES, finest)
    return tuple(math.ceil(side / max(shrink, 1) ** (1 / len(size))) for side in size)


def seen_share(placements: Sequence[Placement]) -> float:
    """How much of the input lies under any of them."""
    seen = (one.lay(torch.ones(1, 1, *one.grid), one.size) for one in placements)
    return float((reduce(torch.maximum, seen) > 0.5).float().mean())


def _without_gaps(field: Tensor) -> Tensor:
    """A rotation or a lookup may skip pixels, which lie under a cell even so."""
    if field[0].all():
        return field.clone()
    largest, average = _POOLS[field.ndim - 1]
    reach = [(min(_WIDEST_GAP, side) - 1) // 2 for side in field.shape[1:]]
    around = [2 * far + 1 for far in reach], 1, reach
    inside = -largest(-largest(field[:1], *around), *around)
    near = average(field, *around)
    return torch.where(field[0] > 0, field, inside * near / near[0].clamp_min(1e-6))
