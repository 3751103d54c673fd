"""Black and white stripes that spell each pixel's place, and reading that place back.

They are a Gray code, as in structured-light scanning. Having two levels only, they survive
grey conversion, equalisation, thresholds and JPEG, which a ramp of coordinates would not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from heatproof.shapes import Size

_FEWEST_EDGES = 3
_MOST_STRAYS = 0.005
_JPEG_BLOCK = 8


@dataclass(frozen=True)
class Stripes:
    """Cuts each side of a `grid` into as many as 2 ** `bits` bands."""

    grid: Size
    bits: int

    def patterns(self) -> Iterator[np.ndarray]:
        """True where white: those for x, those for y, and the first one's negative."""
        lines = []
        for side, shape in zip(self.grid[::-1], ((1, -1), (-1, 1)), strict=True):
            bits = self._bits_for(side)
            band = np.repeat(np.arange(2**bits), np.diff(_edges(side, 2**bits)))
            code = (band ^ band >> 1).reshape(shape)
            lines += [code >> bit & 1 == 1 for bit in reversed(range(bits))]
        return (np.broadcast_to(line, self.grid) for line in [*lines, ~lines[0]])

    def read(self, shown: Sequence[Tensor]) -> tuple[Tensor, Tensor] | None:
        """From what became of each pattern (C, H, W): a `Warp`'s `matrix` and `seen`.

        None unless one affine map accounts for all of them.
        """
        levels = np.stack([one.nan_to_num(0, 0, 0).mean(0).numpy() for one in shown])
        low, high = levels.min(0), levels.max(0)
        seen = high - low > 0.4 * (high - low).max()
        y, x = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in seen.shape), indexing="ij")
        places = np.stack([x, y, np.ones_like(x)], -1)
        height, width = self.grid
        for sign in (1, -1):  # White may have become the lower value.
            across, down = np.split(
                sign * (levels[:-1] - (low + high) / 2), [self._bits_for(width)]
            )
            first, second = _fit(across, width, places, seen), _fit(down, height, places, seen)
            if first is not None and second is not None:
                matrix = np.stack([first, second, [0, 0, 1]])
                inside = (np.abs(places @ matrix[:2].T) <= 1).all(-1)
                return torch.from_numpy(matrix).float(), torch.from_numpy(seen & inside)
        return None

    def _bits_for(self, side: int) -> int:
        return max(1, min(self.bits, side.bit_length() - 1))


def _edges(side: int, count: int) -> np.ndarray:
    """Between JPEG's blocks if they fit, since an equalisation would magnify its ripples."""
    step = _JPEG_BLOCK if side >= count * _JPEG_BLOCK else 1
    return np.append(np.arange(count) * (side // step) // count * step, side)


def _fit(
    whiteness: np.ndarray, side: int, places: np.ndarray, seen: np.ndarray
) -> np.ndarray | None:
    """One coordinate of the image as a linear function of `places`, fitted to the bands' edges."""
    count, white = 2 ** len(whiteness), whiteness > 0
    edges = _edges(side, count) * 2 / side - 1
    digits = np.logical_xor.accumulate(white)
    band = np.tensordot(2 ** np.arange(len(white))[::-1], digits, 1)
    points, crossed = [], []
    for down, right in ((1, 0), (0, 1)):
        here = np.s_[: len(seen) - down, : seen.shape[1] - right]
        there = np.s_[down:, right:]
        rows, columns = np.nonzero(seen[here] & seen[there] & (abs(band[here] - band[there]) == 1))
        one, other = (rows, columns), (rows + down, columns + right)
        bit = (white[:, *one] != white[:, *other]).argmax(0)
        share = whiteness[bit, *one] / (whiteness[bit, *one] - whiteness[bit, *other])
        points.append(places[one] + share[:, None] * (places[other] - places[one]))
        crossed.append(np.maximum(band[one], band[other]))
    found = np.concatenate(crossed)
    if len(np.unique(found)) < _FEWEST_EDGES:
        return None
    line, _, rank, _ = np.linalg.lstsq(np.concatenate(points), edges[found])
    if rank < 3:
        return None
    # Nearly a pixel of the tensor, and half a pixel of the image.
    slack = 1.5 * np.hypot(line[0] / seen.shape[1], line[1] / len(seen)) + 1 / side
    fitted, band = (places[seen] @ line).clip(-1, 1), band[seen]
    strays = (fitted < edges[band] - slack) | (fitted > edges[band + 1] + slack)
    return line if strays.mean() <= _MOST_STRAYS else None
