"""Resizing, cropping, tiling and blurring, in two or three dimensions.

The spatial axes come last, and a `size` says by its length how many there are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter
from torch import Tensor
from torch.nn import functional

from heatproof.shapes import Size, Turn

INTERPOLATIONS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "nearest-exact": Image.Resampling.NEAREST,
}
_LINEAR = {2: "bilinear", 3: "trilinear"}
_AVERAGE: dict[int, Callable[..., Tensor]] = {
    2: functional.adaptive_avg_pool2d,
    3: functional.adaptive_avg_pool3d,
}


def axes_from(first: int, values: Tensor) -> tuple[int, ...]:
    """The axes of `values` from `first` on: from 2, the spatial ones of (N, C, ...)."""
    return tuple(range(first, values.ndim))


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Maps (..., *grid) at `size`, linearly between the centres of their cells."""
    size, rank = tuple(size), len(size)
    if maps.shape[-rank:] == size:
        return maps
    flat = maps.reshape(-1, 1, *maps.shape[-rank:])
    resized = functional.interpolate(flat, size, mode=_LINEAR[rank], align_corners=False)
    return resized.reshape(*maps.shape[:-rank], *size)


def resample(image: Tensor, size: Size, interpolation: str = "bilinear") -> Tensor:
    """An image (C, *grid) at `size`, antialiased. Bytes go through Pillow and round as there."""
    if image.shape[1:] == size:
        return image
    if len(size) == 3:
        # Both libraries antialias planes only; the filters are separable, so depth can follow.
        planes = resample(image.flatten(0, 1), size[1:], interpolation)
        columns = planes.reshape(*image.shape[:2], -1)
        return resample(columns, (size[0], columns.shape[2]), interpolation).reshape(-1, *size)
    height, width = size
    if image.dtype == torch.uint8:
        pictures = (Image.fromarray(plane) for plane in image.numpy())
        resized = (one.resize((width, height), INTERPOLATIONS[interpolation]) for one in pictures)
        return torch.from_numpy(np.stack([np.asarray(one) for one in resized]))
    smooth = interpolation != "nearest-exact"
    return functional.interpolate(image[None], size, mode=interpolation, antialias=smooth)[0]


def crop(values: Tensor, start: Sequence[int], size: Size) -> Tensor:
    """The window of `size` that begins at `start`, with 0 where it reaches outside."""
    sides = zip(values.shape[-len(size) :], start, size, strict=True)
    margins = [(-first, first + want - have) for have, first, want in sides]
    return functional.pad(values, [margin for pair in reversed(margins) for margin in pair])


def centred(grid: Size, size: Size, floor_margin: bool = False) -> tuple[int, ...]:
    """Where a window of `size` starts if it shares the centre of `grid`.

    A crop rounds half an odd margin to even, as torchvision does, unless `floor_margin`.
    """
    spare = (have - want for have, want in zip(grid, size, strict=True))
    return tuple(int(side / 2) if floor_margin or side < 0 else round(side / 2) for side in spare)


def tile(tiles: Sequence[Tensor]) -> Tensor:
    """Four images, row by row, as one of 2 x 2 in the last two axes."""
    return torch.cat([torch.cat(list(tiles[:2]), -1), torch.cat(list(tiles[2:]), -1)], -2)


def blur(image: Tensor, cells: Size) -> Tensor:
    """An image, or a batch, with no more detail than the means of a grid of `cells`."""
    # MPS pools only to a size that divides the input.
    means = pooled(image.cpu() if image.is_mps else image, cells)
    return resize(means.to(image.device), image.shape[-len(cells) :])


@dataclass(frozen=True)
class Geometry:
    """The turn, resizes and crops that take an image from the grid `source` to another."""

    source: Size
    # Each step's size, and for a crop its start.
    steps: tuple[tuple[Size, tuple[int, ...] | None], ...] = ()
    turn: Turn | None = None

    @property
    def size(self) -> Size:
        return self._grids[-1]

    @property
    def to_source(self) -> np.ndarray:
        """The affine matrix from an index of the result to one of `source`."""
        rank, grids = len(self.source), self._grids
        matrix = self.turn.to_source(self.source) if self.turn else np.eye(rank + 1)
        for grid, (size, start) in zip(grids, self.steps, strict=False):
            scale = np.ones(rank) if start else np.divide(grid, size)
            step = np.diag([*scale, 1])
            step[:rank, rank] = start or (scale - 1) / 2
            matrix = matrix @ step
        return matrix

    @property
    def _grids(self) -> list[Size]:
        first = self.turn.size(self.source) if self.turn else self.source
        return [first, *(size for size, _ in self.steps)]

    def resized(self, size: Sequence[int]) -> "Geometry":
        return replace(self, steps=(*self.steps, (tuple(size), None)))

    def cropped(self, start: Sequence[int], size: Sequence[int]) -> "Geometry":
        return replace(self, steps=(*self.steps, (tuple(size), tuple(start))))

    def centred(self, size: Size, floor_margin: bool = False) -> "Geometry":
        return self.cropped(centred(self.size, size, floor_margin), size)

    def apply(self, image: Tensor, interpolation: str = "bilinear") -> Tensor:
        """An image (C, *source) as (C, *size)."""
        image = self.turn.apply(image) if self.turn else image
        for size, start in self.steps:
            image = crop(image, start, size) if start else resample(image, size, interpolation)
        return image

    def undo(self, values: Tensor) -> Tensor:
        """A map of `size` on the grid `source`, with 0 where a crop left that out."""
        # Ones take the same way, so that a resize does not fade the map into the zeros around it.
        both = torch.stack([values, torch.ones_like(values)])
        back = self._reversed()
        moved, weight = back.apply(both)
        moved = torch.where(back.apply(both[1:], "nearest-exact")[0] > 0, moved / weight, 0)
        return self.turn.undo(moved) if self.turn else moved

    def _reversed(self) -> "Geometry":
        back, grids = Geometry(self.size), self._grids
        for grid, (_, start) in zip(grids[-2::-1], self.steps[::-1], strict=True):
            back = back.cropped([-first for first in start], grid) if start else back.resized(grid)
        return back


def gaussian(values: Tensor, sigma: float, rank: int) -> Tensor:
    """Smoothed along the last `rank` axes, as if their edges went on."""
    axes = tuple(range(values.ndim - rank, values.ndim))
    return torch.from_numpy(gaussian_filter(values.numpy(), sigma, mode="nearest", axes=axes))


def pooled(image: Tensor, cells: Size) -> Tensor:
    """The means of an image, or of a batch, over a grid of `cells`."""
    return _AVERAGE[len(cells)](image, cells)


def grown(region: Tensor, reach: int) -> Tensor:
    """A mask with all that lies within `reach` cells of it."""
    return torch.from_numpy(maximum_filter(region.numpy(), 2 * reach + 1, mode="constant"))


def warp(images: Tensor, scales: Tensor, shifts: Tensor, fill: Tensor | float | None = 0) -> Tensor:
    """Images (N, C, *grid), each enlarged about its centre and then moved; both (N, rank).

    A shift of 1 is half the side. With no `fill`, the edge goes on where the image ends.
    """
    inverse = torch.cat(
        [torch.diag_embed(1 / scales.flip(1)), -(shifts / scales).flip(1)[..., None]], 2
    )
    grid = functional.affine_grid(inverse.to(images), list(images.shape), align_corners=False)
    mode = "bicubic" if scales.shape[1] == 2 else "bilinear"
    moved = functional.grid_sample(images, grid, mode, "border", align_corners=False)
    return moved if fill is None else torch.where((grid.abs() <= 1).all(-1)[:, None], moved, fill)
