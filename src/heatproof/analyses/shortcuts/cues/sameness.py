"""Is this piece of one image also in another? By how well the directions of their edges agree.

Directions, not strengths: a mark's contrast depends on what it lies on, and clutter around it
must not count against it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heatproof.analyses.shortcuts.cues.cue import Scan, is_picture
from heatproof.shapes import Size
from heatproof.spatial import resample

# A slope of this much for each cell is half an edge.
_FAINT = 0.03
# Nature has few edges of colour, so one that is there says much.
_COLOUR_WEIGHT = 2.0
_OPPONENTS = torch.tensor([[1 / 3] * 3, [0.5, -0.5, 0], [-0.25, -0.25, 0.5]])
# A mark that nearly fits where it lay has not moved; a straight line fits anywhere along itself.
_STAYING_BONUS = 0.04
# So few stay in the processor's cache.
_VALUES_AT_ONCE = 2**17
_MOST_VOXELS = 64**3


def working_grid(size: Size) -> Size:
    longest = max(size)
    if len(size) == 3:
        # Only the longest sides shrink: a stack of few slices keeps them all.
        while prod(min(side, longest) for side in size) > _MOST_VOXELS:
            longest -= 1
        return tuple(max(2, min(side, longest)) for side in size)
    wanted = min(longest, int(np.clip(longest / 2, 128, 192)))
    return tuple(max(2, round(side * wanted / longest)) for side in size)


def edges_of(image: Tensor, grid: Size) -> Tensor:
    """(E, *grid): the slopes of brightness along each axis, then those of colour if it has any.

    At each cell they make a vector, whose length nears 1 on a clear edge. Of channels that are no
    colours the steepest counts there, since a mark may be in one alone.
    """
    small = resample(image, grid)
    pictured = is_picture(small.shape)
    if pictured and float((small - small[:1]).abs().max()) > 0.01:
        small = torch.einsum("oc,c...->o...", _OPPONENTS, small)
        small[1:] *= _COLOUR_WEIGHT
    elif pictured:
        small = small.mean(0, keepdim=True)
    slopes = torch.stack(torch.gradient(small, dim=tuple(range(1, small.ndim))), 1)
    if not pictured and len(slopes) > 1:
        steepest = slopes.square().sum(1, keepdim=True).max(0, keepdim=True).indices
        slopes = slopes.take_along_dim(steepest, 0)
    slopes = slopes.flatten(0, 1)
    return slopes / (slopes.square().sum(0) + _FAINT**2).sqrt()


def kept_edges(scan: Scan, grid: Size) -> Tensor:
    return scan.measured(("edges", grid), lambda image: edges_of(image, grid).half())


def edges(scans: Sequence[Scan], grid: Size) -> Tensor:
    found = [kept_edges(scan, grid) for scan in scans]
    count = max(map(len, found))
    padded = (functional.pad(one, [0, 0] * len(grid) + [0, count - len(one)]) for one in found)
    return torch.stack(list(padded)).float()


@dataclass(frozen=True)
class Matches:
    """For each pattern and image: the best agreement, up to 1, and the shift that gives it."""

    sameness: Tensor
    shifts: Tensor


def spectra(scans: Sequence[Scan], grid: Size) -> Iterator[Tensor]:
    """Of their edges, a few scans at a time."""
    step = max(1, _VALUES_AT_ONCE // prod(grid))
    for at in range(0, len(scans), step):
        yield torch.fft.rfftn(edges(scans[at : at + step], grid), grid)


def match(patterns: Tensor, images: Iterable[Tensor]) -> Matches:
    """Patterns (P, E, *grid), 0 where they have no edge, at every shift in images' `spectra`.

    Shifts wrap around.
    """
    grid = patterns.shape[2:]
    totals = patterns.square().sum(1).sqrt().flatten(1).sum(1).clamp_min(1e-9)
    ours = torch.fft.rfftn(patterns, grid, norm="forward").conj().resolve_conj()
    found = [np.stack([_best_fits(one, theirs, grid) for one in ours], 1) for theirs in images]
    top, unmoved, place = np.concatenate(found, 2)
    top, unmoved = (fits.astype(np.float32) / totals[:, None].numpy() for fits in (top, unmoved))
    place = np.where(unmoved >= top - _STAYING_BONUS, 0, place).astype(int)
    shifts = np.stack(np.unravel_index(place, grid), -1)
    return Matches(torch.from_numpy(top), torch.from_numpy(shifts))


def _best_fits(pattern: Tensor, images: Tensor, grid: Size) -> np.ndarray:
    """(3, N), from spectra: each image's best fit, its unmoved one, and where the best lies."""
    product = pattern[0] * images[:, 0]
    for channel in range(1, min(len(pattern), images.shape[1])):
        product.addcmul_(pattern[channel], images[:, channel])
    fits = torch.fft.irfftn(product, grid, norm="forward").flatten(1).numpy()
    place = fits.argmax(1)
    return np.stack([fits[np.arange(len(fits)), place], fits[:, 0], place])


def match_in(patterns: Tensor, scans: Sequence[Scan]) -> Matches:
    return match(patterns, spectra(scans, tuple(patterns.shape[2:])))


def rolled(values: Tensor, shift: Tensor) -> Tensor:
    return values.roll(shift.tolist(), tuple(range(-len(shift), 0)))


def chance_level(sameness: np.ndarray) -> float:
    """What few images without the mark pass, even if a third of these have it."""
    low, middle = np.quantile(sameness, [0.15, 0.5])
    return float(middle + 2 * (middle - low))


def lengths(vectors: Tensor) -> Tensor:
    """Along the first axis."""
    return vectors.square().sum(0).sqrt()
