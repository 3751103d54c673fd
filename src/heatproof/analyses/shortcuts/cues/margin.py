"""Borders, padding and background: the image's outer band."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import (
    INTERIOR,
    Edit,
    Graft,
    Groups,
    Property,
    Scan,
    Side,
    cells_of,
    inner,
    pile,
)
from heatproof.analyses.shortcuts.cues.cure import Cure, Random, any_of
from heatproof.shapes import Size
from heatproof.spatial import grown, pooled

BAND = 0.1
_WIDEST = 0.25
_MOST_COMPARED = 48
_PLAIN_DIFFERENCE = 0.04


def band(size: Size, share: float = BAND) -> Tensor:
    region = torch.ones(size, dtype=torch.bool)
    region[inner(size, share)] = False
    return region


def border_of(groups: Groups) -> Tensor:
    """The pixels near the edge at which the carriers plainly differ from the receivers."""
    count = pile(groups.carriers[0].load().shape, _MOST_COMPARED)
    ours, theirs = (
        torch.stack([scan.load() for scan in scans[:count]])
        for scans in (groups.carriers, groups.receivers)
    )
    # Against the carriers' own middle value: a black border is black in every one.
    middle = ours.median(0).values
    near, far = (images.sub_(middle).abs_().amax(1).median(0).values for images in (ours, theirs))
    return (far > 3 * near + 0.02) & band(middle.shape[1:], _WIDEST)


def mirrored(region: Tensor) -> Tensor:
    """For each pixel, the flat index of its mirror image outside `region`; its own, if it is."""
    where = region.numpy()
    nearest = ndimage.distance_transform_edt(where, None, False, True)
    mirror = np.ravel_multi_index(2 * nearest - np.indices(where.shape), where.shape, mode="clip")
    edge = np.ravel_multi_index(nearest, where.shape)
    return torch.from_numpy(np.where(where.ravel()[mirror], edge, mirror))


class MarginCure(Cure):
    """A borrowed margin has a seam. If every image had one, none would look like a real one."""

    words = "Every margin was mirrored from within, and some images then got that of another."
    wipes_all = True

    def __init__(self, cue: "Margin", donors: Side) -> None:
        super().__init__(cue, donors)
        self._border = border_of(self.groups)
        size = self._border.shape
        self._region = grown(self._border, 1) & band(size, _WIDEST + BAND) | band(size)
        self._mirror = mirrored(self._region)

    def wipe(self, name: str, image: Tensor, random: Random) -> Tensor:
        return image.flatten(1)[:, self._mirror]

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        way = random.integers(3)
        if way == 0:
            return image
        if way == 1:
            return torch.where(self._border, any_of(self.groups.carriers, random).load(), image)
        return torch.where(self._region, self._donor(random).load(), image)


@register("Margin")
class Margin(Property):
    kind = "margin"
    order = 50
    check_features = ("border", "size", "shape")
    cure = MarginCure

    def __init__(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> None:
        super().__init__(targets, sources)
        self._plain = sources[int(np.argsort(self.scores(sources))[len(sources) // 2])]

    @cached_property
    def _levelling(self) -> Edit:
        # A border may be wider than the band that suffices to show it.
        return Graft.of(self._plain.load(), band(self._plain.size, INTERIOR))

    @staticmethod
    def measure(image: Tensor) -> np.ndarray:
        size = image.shape[1:]
        cells = cells_of(size, 20, 10)
        coarse = pooled(image, cells)[:, band(cells)]
        # A thin frame hardly shows in a cell's mean.
        rims = [image.select(axis + 1, end).mean() for axis in range(len(size)) for end in (0, -1)]
        return torch.cat([coarse.flatten(), torch.stack(rims).repeat(8)]).double().numpy()

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        donor = donors[0].load()
        return Graft.of(donor, band(donor.shape[1:]))

    def levelling(self, scan: Scan) -> Edit:
        return self._levelling

    def in_words(self, groups: Groups) -> str:
        change = self.traits(groups.carriers).mean() - self.traits(groups.receivers).mean()
        shade = "brighter" if change > 0 else "darker"
        return f"a {shade} edge" if abs(change) > _PLAIN_DIFFERENCE else "what lies along the edge"
