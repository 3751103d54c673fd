"""Thin marks that lie anywhere and never look the same twice, such as calipers or writing.

Fine signs of a disease are thin too. So this is not among the kinds that are searched for, and
serves only an attribute that the user has named.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import Edit, Groups, Property, Scan, in_range
from heatproof.spatial import grown

# An image's marks are this share of its cells, those that stand out most, with their neighbours.
_SHARE = 0.005
_WIDTH = 3


def _strokes(image: Tensor, light: bool) -> np.ndarray:
    """What is thinner than `_WIDTH` cells, as its difference from the ground."""
    without = ndimage.grey_opening if light else ndimage.grey_closing
    return image.numpy() - without(image.numpy(), (1, *[_WIDTH] * (image.ndim - 1)))


@dataclass(frozen=True)
class _Overlay:
    """`values` (C, count) are added `where` it is true."""

    where: np.ndarray
    values: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        marked = image.clone()
        marked[:, torch.from_numpy(self.where)] += torch.from_numpy(self.values)
        return in_range(marked, image)


class ThinMarks(Property):
    """They are light or dark, by which tells the two sides apart more."""

    kind = "mark"
    order = 45
    outlined = False

    @staticmethod
    def measure(image: Tensor) -> np.ndarray:
        strengths = (np.abs(_strokes(image, light)).mean(0) for light in (True, False))
        return np.array([own[own >= np.quantile(own, 1 - _SHARE)].mean() for own in strengths])

    def _overlay(self, image: Tensor, sign: int) -> _Overlay:
        strokes = _strokes(image, light=self.direction[0] >= self.direction[1])
        strength = np.abs(strokes).mean(0)
        where = grown(torch.from_numpy(strength > np.quantile(strength, 1 - _SHARE)), 1).numpy()
        return _Overlay(where, sign * strokes[:, where])

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        return self._overlay(donors[0].load(), 1)

    def levelling(self, scan: Scan) -> Edit:
        return self._overlay(scan.load(), -1)

    def in_words(self, groups: Groups) -> str:
        return "thin marks"
