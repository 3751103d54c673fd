"""Boxes in a network's input: where a map peaks, and cutting and pasting there."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from heatproof.shapes import Size

# A patch's side as a share of the input's. It covers a seventh of an image, an eighth of a volume.
_PATCH_SHARE = {2: 3 / 8, 3: 1 / 2}
_COLUMNS = {2: "top left height width", 3: "front top left depth height width"}


@dataclass(frozen=True, slots=True)
class Box:
    start: tuple[int, ...]
    size: Size

    @classmethod
    def around(cls, region: Tensor) -> "Box":
        cells = region.nonzero()
        start = cells.amin(0)
        return cls(tuple(start.tolist()), tuple((cells.amax(0) + 1 - start).tolist()))

    def cut(self, x: Tensor) -> Tensor:
        for axis in range(-len(self.size), 0):
            x = x.narrow(axis, self.start[axis], self.size[axis])
        return x

    def paste(self, patch: Tensor, x: Tensor) -> Tensor:
        """A copy of `x` with `patch` in this box."""
        pasted = x.clone()
        self.cut(pasted).copy_(patch)
        return pasted

    def region(self, size: Size) -> Tensor:
        return self.paste(torch.tensor(True), torch.zeros(size, dtype=torch.bool))

    def moved(self, start: np.ndarray, size: Size) -> "Box":
        """As near to `start` as it can lie in an input of `size`."""
        return replace(self, start=tuple(start.clip(0, np.subtract(size, self.size)).tolist()))


def box_columns(rank: int) -> list[str]:
    """The names of a box's start and size in a table."""
    return _COLUMNS[rank].split()


def random_box(patch: Size, size: Size, random: np.random.Generator) -> Box:
    sides = zip(size, patch, strict=True)
    return Box(tuple(int(random.integers(whole - part + 1)) for whole, part in sides), patch)


def peak_box(heatmap: Tensor) -> Box | None:
    """The patch of a map with the most positive relevance; None if there is none."""
    size = tuple(max(1, round(side * _PATCH_SHARE[heatmap.ndim])) for side in heatmap.shape)
    relevance = heatmap.clamp_min(0).double()
    if not relevance.any():
        return None
    # Two rounds of half the side weigh the middle most, so a small peak ends up centred.
    for axis, side in enumerate(size):
        for window in (side + 1) // 2, side // 2 + 1:
            # Added in turn, so that equal windows tie exactly.
            relevance = sum(relevance.unfold(axis, window, 1).unbind(-1), torch.zeros(())) / window
    return Box(tuple(map(int, np.unravel_index(int(relevance.argmax()), relevance.shape))), size)


def boxes_around(box: Box, size: Size) -> list[Box]:
    """`box` first, then its neighbours a third of a side away: a coarse map's peak is inexact."""
    steps = np.array(list(product((0, -1, 1), repeat=len(size))))
    if len(size) == 3:  # six in place of 26
        steps = steps[np.abs(steps).sum(1) <= 1]
    starts = box.start + steps * (np.array(box.size) // 3)
    return list(dict.fromkeys(box.moved(start, size) for start in starts))
