"""Noise, blur, stripes and compression: the power spectrum of small tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import (
    INTERIOR,
    Edit,
    Groups,
    Property,
    Scan,
    cells_of,
    in_range,
    inner,
    interior,
)
from heatproof.analyses.shortcuts.cues.cure import Cure, Random
from heatproof.shapes import Size
from heatproof.spatial import crop, gaussian

_MOST_TILES = {2: 12, 3: 5}
# The power of rounding to 8 bits.
_FLOOR = 1 / 255**2 / 12
_MOST_GAIN = 4.0
_LEVELLING_BLUR = 1.5
_TEXTURE_SHARE = 0.95
# JPEG's, so that its grid survives when blocks are moved.
_BLOCK = 8
_QUIET_SHARE = 0.75
_PLAIN_DIFFERENCE = 0.15


@dataclass(frozen=True)
class Refilter:
    """Multiplies each frequency by `gain`, and adds noise of power `grain`; both as a tile's."""

    gain: np.ndarray
    grain: np.ndarray
    seed: int

    def __call__(self, image: Tensor) -> Tensor:
        size, axes, reach = image.shape[1:], tuple(range(1, image.ndim)), self.gain.shape
        # Mirrored first, or one edge would bleed into the other.
        padded = torch.from_numpy(
            np.pad(image.numpy(), [(0, 0), *zip(reach, reach, strict=True)], "symmetric")
        )
        grid = padded.shape[1:]
        spectrum = torch.fft.fftn(padded, dim=axes) * _spread(self.gain, grid)
        if self.grain.any():
            noise = torch.randn(1, *grid, generator=torch.Generator().manual_seed(self.seed))
            spectrum += torch.fft.fftn(noise, dim=axes) * _spread(self.grain, grid).sqrt()
        return in_range(crop(torch.fft.ifftn(spectrum, dim=axes).real, reach, size), image)


@dataclass(frozen=True)
class _Blur:
    def __call__(self, image: Tensor) -> Tensor:
        return gaussian(image, _LEVELLING_BLUR, image.ndim - 1)


@dataclass(frozen=True)
class Redetail:
    """The image's finest detail, as far as it is no stronger than `most`, gives way to another."""

    detail: np.ndarray
    most: float

    def __call__(self, image: Tensor) -> Tensor:
        change = torch.from_numpy(self.detail) - _finest(image).clamp(-self.most, self.most)
        return in_range(image + change, image)


def _tile_of(size: Size) -> Size:
    return cells_of([span.stop - span.start for span in inner(size, INTERIOR)], 16, 8)


def _finest(image: Tensor) -> Tensor:
    return image - gaussian(image, 1.0, image.ndim - 1)


def _spread(bins: np.ndarray, grid: Size) -> Tensor:
    """A tile's spectrum at the frequencies of a larger grid."""
    for axis, side in enumerate(grid):
        count = bins.shape[axis]
        places = np.arange(side) * count / side
        below, share = places.astype(int), (places % 1).reshape(-1, *[1] * (bins.ndim - 1 - axis))
        bins = bins.take(below, axis) * (1 - share) + bins.take((below + 1) % count, axis) * share
    return torch.from_numpy(bins).float()


@cache
def _radii(tile: Size) -> np.ndarray:
    """Each bin's distance from the zero frequency, in bins."""
    axes = np.meshgrid(*(np.fft.fftfreq(side) * max(tile) for side in tile), indexing="ij")
    return np.sqrt(sum(axis**2 for axis in axes))


class TextureCure(Cure):
    words = "Every image was blurred, and got the fine detail of a random other one."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        rank, donor, sigma = image.ndim - 1, self._donor(random).load(), random.uniform(1.1, 2.0)
        detail = (donor - gaussian(donor, sigma, rank)) * random.uniform(0, 1.3)
        noise = random.standard_normal(image.shape[1:], np.float32) * random.uniform(0, 0.03)
        return in_range(gaussian(image, sigma, rank) + detail + torch.from_numpy(noise), image)


@register("Texture")
class Texture(Property):
    """More fine detail comes from sharpening the image's own."""

    kind = "texture"
    order = 40
    check_features = ("size", "format")
    cure = TextureCure
    pools = True

    def __init__(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> None:
        self._tile = _tile_of(targets[0].size)
        self._coarse = _radii(self._tile) < 1.5
        super().__init__(targets, sources)

    @staticmethod
    def measure(image: Tensor) -> np.ndarray:
        """The log of the median power in the quieter half of the image's quarters.

        A texture is everywhere, while a lesion or a mark stirs up only its own part.
        """
        tiles, rank, tile = interior(image).mean(0), image.ndim - 1, _tile_of(image.shape[1:])
        for axis, side in enumerate(tile):
            step = max(side // 4, -(-(tiles.shape[axis] - side) // _MOST_TILES[rank]), 1)
            tiles = tiles.unfold(axis, side, step)
        axes = tuple(range(rank, 2 * rank))
        window = reduce(np.multiply.outer, (np.hanning(side + 2)[1:-1] for side in tile))
        weighted = (tiles - tiles.mean(axes, keepdim=True)) * torch.from_numpy(window).float()
        parts = [torch.fft.fftn(weighted, dim=axes).abs().square() / (window**2).sum()]
        for axis in range(rank):
            parts = [half for part in parts for half in part.chunk(2, axis)]
        medians = [part.flatten(0, rank - 1).flatten(1).median(0).values for part in parts]
        # The median of an exponential distribution is ln 2 of its mean.
        logs = np.log(torch.stack(medians).double().numpy() / np.log(2) + _FLOOR)
        return logs[np.argsort(logs.mean(1))[: max(1, len(logs) // 2)]].mean(0)

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        gain = self._gain(home, self.traits(donors).mean(0))
        return Refilter(gain.clip(0, _MOST_GAIN), np.zeros(self._tile), seed)

    def levelling(self, scan: Scan) -> Edit:
        # Detail cannot be given back, and noise not be told from it: all of it goes.
        return _Blur()

    def in_words(self, groups: Groups) -> str:
        theirs, ours = (self.traits(scans).mean(0) for scans in (groups.carriers, groups.receivers))
        change = np.log(self._gain(ours, theirs)).mean()
        if abs(change) < _PLAIN_DIFFERENCE:
            return "a fine pattern, as from compression or a scanner's filter"
        if change > 0:
            return "more fine detail, as from noise or sharpening"
        return "less fine detail, as from blur or compression"

    def _gain(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Beyond that of the coarsest detail, which is contrast and so a matter of tone."""
        change = ndimage.gaussian_filter((new - old).reshape(self._tile), 0.5, mode="wrap")
        return np.exp(np.where(self._coarse, 0, change - change[self._coarse].mean()) / 2)


@register("Grain")
class Grain(Texture):
    """More fine detail comes from added noise, with the spectrum that the donors have in excess."""

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        gain = self._gain(home, self.traits(donors).mean(0))
        excess = np.exp(home.reshape(self._tile)) * (gain**2 - 1).clip(0)
        return Refilter(gain.clip(0, 1), excess, seed)


@register("Detail")
class Detail(Texture):
    """The finest detail of one donor, for a pattern that no spectrum gives, such as blocks."""

    pools = False

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        detail = _finest(donors[0].load())
        most = float(np.quantile(interior(detail).abs().numpy(), _TEXTURE_SHARE))
        return Redetail(_shuffled(detail, seed).clamp(-most, most).half().numpy(), most)


def _shuffled(detail: Tensor, seed: int) -> Tensor:
    """Quiet blocks of the interior in a random order: the texture, with no lesion or mark in it."""
    size, rank = detail.shape[1:], detail.ndim - 1
    counts = tuple(-(-side // _BLOCK) for side in size)
    padded = tuple(count * _BLOCK for count in counts)
    blocks = crop(detail, [0] * rank, padded)
    for axis in range(rank):
        blocks = blocks.unfold(axis + 1, _BLOCK, _BLOCK)
    pool = blocks[(slice(None), *inner(counts, INTERIOR))].flatten(1, rank)
    by_power = pool.square().sum(0).flatten(1).sum(1).argsort().numpy()
    quiet = by_power[: math.ceil(len(by_power) * _QUIET_SHARE)]
    blocks = pool[:, torch.from_numpy(np.random.default_rng(seed).choice(quiet, counts))]
    # From (C, *counts, *block), with each count before its own side of the block.
    order = np.arange(1, 2 * rank + 1).reshape(2, rank).T.ravel().tolist()
    return crop(blocks.permute(0, *order).reshape(len(detail), *padded), [0] * rank, size)
