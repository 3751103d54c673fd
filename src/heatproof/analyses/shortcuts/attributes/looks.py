"""How an image looks, in a few plain statistics of its file's pixels.

No model has a part in them, so they cost no forward and mean the same in every run.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import inner
from heatproof.data.masks.sources import Masks
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.runner.stage import Stage
from heatproof.shapes import Size
from heatproof.spatial import grown, resample
from heatproof.store.parts import Record

# The least and the most cells along a side, by the number of axes. The statistics are taken of
# every second cell.
_SIDES = {2: (16, 192), 3: (8, 48)}
_BAND, _RIM = 1 / 8, 1 / 40
# Brightness, red against green, and yellow against blue.
_OPPONENTS = np.array([[1 / 3] * 3, [1, -1, 0], [0.5, 0.5, -1]], np.float32)
# Contrasts are compared as ratios, down to these levels.
_FAINTEST_GRAIN, _FAINTEST_MARK = 0.001, 0.02
# The filters carry a finding's outline this many cells beyond its mask.
_REACH = 4

# By view: a vector for one image, or a row for each of several.
Looks = dict[str, np.ndarray]


def looks(pixels: Tensor, hidden: Tensor | None = None) -> Looks:
    """Of an image (C, *grid), from all of it that is not `hidden`."""
    least, most = _SIDES[pixels.ndim - 1]
    size = tuple(min(max(side - side % 2, least), most) for side in pixels.shape[1:])
    channels = resample(pixels[:3].float(), size).numpy()
    planes = np.tensordot(_OPPONENTS, channels[np.arange(3) % len(channels)], 1)
    colour, grain, marks = _thinned(planes), _grain(planes), _marks(planes[0])
    grid = colour.shape[1:]
    seen = np.ones(grid, bool)
    if hidden is not None:
        seen = ~grown(resample(hidden[None].float(), grid)[0] > 0, _REACH).numpy()
    band, rim = (seen & _outer(grid, share) for share in (_BAND, _RIM))

    def overall(region: np.ndarray) -> list[np.ndarray]:
        detail = _quantiles(grain, region, (0.25, 0.5, 0.9, 0.99))
        tone = _quantiles(colour, region, (0.05, 0.25, 0.5, 0.75, 0.95))
        return [tone, np.log(detail + _FAINTEST_GRAIN)]

    def sharpest(region: np.ndarray) -> np.ndarray:
        return np.log(_quantiles(marks, region, (0.98, 0.998, 1)) + _FAINTEST_MARK)

    outline = [_quantiles(colour[:1], part, (0.1, 0.5, 0.9)) for part in (rim, *_sides(band))]
    views = {
        "edge": [*overall(band), sharpest(band), *outline],
        "fine-marks": [sharpest(seen)],
        "look": overall(seen),
    }
    return {name: np.concatenate(parts).astype(np.float32) for name, parts in views.items()}


def _thinned(planes: np.ndarray) -> np.ndarray:
    return planes[(slice(None), *[slice(None, None, 2)] * (planes.ndim - 1))]


def _neighbours(plane: np.ndarray, axis: int, step: int = 1) -> list[np.ndarray]:
    """The values `step` cells before and after each cell, as if the edges went on."""
    places = np.arange(plane.shape[axis])
    return [plane.take(places + shift, axis, mode="clip") for shift in (-step, step)]


def _grain(planes: np.ndarray) -> np.ndarray:
    """The strength of the finest detail along each axis, of that in colour, and of coarser."""

    def detail(plane: np.ndarray, axis: int) -> np.ndarray:
        return plane / 2 - sum(_neighbours(plane, axis)) / 4

    grey, *hues = planes
    finest = [detail(grey, axis) for axis in range(grey.ndim)] + [detail(hue, 0) for hue in hues]
    small = _thinned(planes)[0]
    blurs = [small, *(ndimage.uniform_filter(small, width) for width in (3, 9))]
    return np.abs([*_thinned(np.stack(finest)), *np.diff(blurs, axis=0)])


def _marks(grey: np.ndarray) -> np.ndarray:
    """How far a thin line stands out, light or dark: across each axis, and across all of them."""
    light, dark = [], []
    for axis in range(grey.ndim):
        around = _neighbours(grey, axis, 2)
        light.append(grey - np.maximum(*around))
        dark.append(np.minimum(*around) - grey)
    planes = np.stack([*light, *dark, np.min(light, 0), np.min(dark, 0)])
    # Thinning would miss a line of one cell, so each pair of cells keeps its stronger.
    for axis in range(1, planes.ndim):
        pairs = np.moveaxis(planes, axis, 0)
        planes = np.moveaxis(np.maximum(pairs[::2], pairs[1::2]), 0, axis)
    return np.maximum(planes, 0)


def _outer(grid: Size, share: float) -> np.ndarray:
    region = np.ones(grid, bool)
    region[inner(grid, share)] = False
    return region


def _sides(band: np.ndarray) -> list[np.ndarray]:
    """The band at either end of each axis, and in the corners, where such ends meet."""
    places, middle = np.ix_(*map(np.arange, band.shape)), inner(band.shape, _BAND)
    ends = [(at < kept.start, at >= kept.stop) for at, kept in zip(places, middle, strict=True)]
    corners = sum((first | last).astype(int) for first, last in ends) > 1
    return [band & part for part in (*(end for pair in ends for end in pair), corners)]


def _quantiles(planes: np.ndarray, region: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """Of each plane; NaN for an empty region. Sorting is several times quicker than np.quantile."""
    ordered = np.sort(planes.reshape(len(planes), -1).compress(region.ravel(), 1))
    if not ordered.size:
        return np.full(len(planes) * len(shares), np.nan)
    return ordered[:, np.rint(np.multiply(shares, ordered.shape[1] - 1)).astype(int)].ravel()


@dataclass(frozen=True)
class _LookStage(Stage):
    loader: Loader

    name = "looks"
    forwards = 0

    def load(self, subject: Indexed) -> Record:
        pixels = self.loader.pixels(subject)
        hidden = subject.mask.read(subject.item, pixels.shape[1:]) if subject.mask else None
        return looks(pixels, hidden)

    def compute(self, network: Any, subjects: list[Indexed], loaded: list[Record]) -> list[Record]:
        return loaded


def looks_of(bench: Bench, ids: pd.Series, masks: Masks | None = None) -> tuple[pd.Index, Looks]:
    """The images that could be read, in their order, and their looks off the `masks`."""
    images = bench.indexed(ids)
    if masks is not None:
        images = [replace(image, mask=masks.of(image.name)) for image in images]
    records = dict(bench.run(_LookStage(bench.loader), images, "Looking at edges and grain"))
    places = sorted(records)
    views = records[places[0]] if places else ()
    found = {view: np.stack([records[place][view] for place in places]) for view in views}
    return pd.Index(ids).take(places), found
