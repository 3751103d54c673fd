"""3 x 3 convolutions with a quarter of the multiplications, for a CPU, where torch has none such.

Winograd's F(4 x 4, 3 x 3), after Lavin and Gray (2016): a tile of 6 x 6 inputs and the kernel are
each turned into 36 values, whose 36 products give 4 x 4 outputs. It is exact but for rounding.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_SIDE = 4
_SPAN = _SIDE + 2
# Where the polynomials are evaluated, besides infinity. These round less than whole numbers do.
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)
# With fewer channels or tiles, or more of the tiles off the grid, the turning costs what it saves.
_FEWEST_CHANNELS = 64
_FEWEST_TILES = 16
_LEAST_FILL = 0.75
# So many tiles at a time stay in the processor's cache.
_TILES_AT_ONCE = 512
# These two bound the memory: of the lists of sums, and of kernels that grow to four times the size.
_MOST_TILES_AN_IMAGE = 3_200
_MOST_WEIGHTS = 16_000_000

# The rows that are summed, where each sum starts among those, their factors, and the rows in all.
Sums = tuple[Tensor, Tensor, Tensor, int]


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_KERNEL = _evaluation(3)
_OF_INPUT = np.linalg.inv(_evaluation(_SPAN)).T.round(12)
_TO_OUTPUT = _evaluation(_SIDE).T


class Winograd:
    """`conv2d` for the frozen, channels-last `weights`, and torch's own for all that it is not
    faster at. A kernel is turned when it is first used."""

    def __init__(self, weights: Iterable[nn.Parameter]) -> None:
        self._turned: dict[Tensor, tuple[int, Tensor] | None] = {}
        room = _MOST_WEIGHTS
        for weight in weights:
            if weight.shape[2:] == (3, 3) and min(weight.shape[:2]) >= _FEWEST_CHANNELS:
                room -= weight.numel()
                if room >= 0:
                    self._turned[weight] = None

    def conv2d(self, *arguments: object, gradients: bool = False) -> Tensor:
        """The arguments are those that `nn.Conv2d` passes. Unless it is to give `gradients` too,
        autograd's graph stays torch's own."""
        match arguments:
            case (Tensor() as x, Tensor() as weight, bias, (1, 1), (1, 1), (1, 1), 1) if (
                weight in self._turned
                and not weight.requires_grad
                and (gradients or not x.requires_grad)
                and _gains(x)
            ):
                output = _Convolution.apply(x, self._kernel(weight))
                return output.add_(bias[:, None, None]) if isinstance(bias, Tensor) else output
        return functional.conv2d(*arguments)  # type: ignore[call-overload]

    def _kernel(self, weight: Tensor) -> Tensor:
        """(36, inputs, outputs)."""
        known = self._turned[weight]
        if known is None or known[0] != weight._version:
            turn = torch.from_numpy(np.kron(_OF_KERNEL, _OF_KERNEL)).float()
            turned = turn @ weight.permute(2, 3, 1, 0).reshape(9, -1)
            known = weight._version, turned.view(_SPAN**2, weight.shape[1], -1)
            self._turned[weight] = known
        return known[1]


def _tiles(height: int, width: int) -> int:
    return -(-height // _SIDE) * -(-width // _SIDE)


def _gains(x: Tensor) -> bool:
    if x.ndim != 4 or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return False
    count, _, height, width = x.shape
    tiles = _tiles(height, width)
    filled = height * width >= _LEAST_FILL * tiles * _SIDE**2
    return filled and count * tiles >= _FEWEST_TILES and tiles <= _MOST_TILES_AN_IMAGE


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor) -> Tensor:
        context.kernel = kernel
        return _convolve(x, kernel, False)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _convolve(gradient, context.kernel.mT, True), None


def _convolve(x: Tensor, kernel: Tensor, transposed: bool) -> Tensor:
    count, channels, height, width = x.shape
    outputs = []
    for part in x.permute(0, 2, 3, 1).split(max(1, _TILES_AT_ONCE // _tiles(height, width))):
        of_input, to_output = _sums(len(part), height, width, transposed)
        turned = _summed(part, of_input).view(_SPAN**2, -1, channels)
        outputs.append(_summed(torch.bmm(turned, kernel), to_output))
    joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    # Detached, it is no view, which the next operation could not always change in place.
    return joined.view(count, height, width, -1).permute(0, 3, 1, 2).detach()


def _summed(values: Tensor, steps: Sequence[Sums]) -> Tensor:
    for terms, starts, factors, rows in steps:
        # A sparse matrix times a dense one, by torch's quickest way to that.
        values = functional.embedding_bag(
            terms, values.reshape(rows, -1), starts, mode="sum", per_sample_weights=factors
        )
    return values


@lru_cache(maxsize=32)
def _sums(count: int, height: int, width: int, transposed: bool) -> tuple[list[Sums], list[Sums]]:
    """From pixels (image, row, column) to turned tiles (value, image, tile), and back.

    Each way takes one axis and then the other, which halves the terms."""
    from scipy import sparse

    def along(side: int, times: int) -> list[Any]:
        tiles = -(-side // _SIDE)
        forth = np.zeros((tiles, _SPAN, _SIDE * tiles + 2))
        for tile in range(tiles):
            forth[tile, :, _SIDE * tile :][:, :_SPAN] = _OF_INPUT
        unpadded = forth[..., 1 : side + 1].reshape(-1, side)
        both = unpadded, np.kron(np.eye(tiles), _TO_OUTPUT)[:side]
        return [sparse.kron(sparse.eye(times), sparse.csr_array(one), "csr") for one in both]

    down, up = along(height, count)
    across, back = along(width, down.shape[0])
    by_tile = np.arange(across.shape[0]).reshape(count, -1, _SPAN, -(-width // _SIDE), _SPAN)
    order = by_tile.transpose(2, 4, 0, 1, 3).ravel()
    steps = [down, across[order], back[:, order], up]
    if transposed:
        steps = [step.T.tocsr() for step in reversed(steps)]
    sums = [
        (
            torch.tensor(one.indices),
            torch.tensor(one.indptr[:-1]),
            torch.tensor(one.data).float(),
            one.shape[1],
        )
        for one in steps
    ]
    return sums[:2], sums[2:]
