"""Finding linear layers that are written as convolutions, as in a fully convolutional VGG."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torch import nn

# AlexNet's head has a kernel of 6, and VGG's of 7. Smaller ones are usual among features.
_SMALLEST_HEAD_KERNEL = 6


@dataclass(frozen=True)
class ConvolutionCall:
    name: str
    layer: nn.Conv2d | nn.Conv3d
    cells: int  # of its output

    @property
    def is_pointwise(self) -> bool:
        return math.prod(self.layer.kernel_size) == 1

    @property
    def is_padded(self) -> bool:
        return self.layer.padding != "valid" and any(self.layer.padding)

    @property
    def slides(self) -> bool:
        """As a head does on a large input: each cell has then seen an image of the usual size."""
        is_wide = min(self.layer.kernel_size) >= _SMALLEST_HEAD_KERNEL
        is_dense = self.layer.groups == max(self.layer.stride) == 1
        return is_wide and is_dense and not self.is_padded


def head_among(
    calls: Sequence[ConvolutionCall], scoring: Collection[str]
) -> Sequence[ConvolutionCall]:
    """The last calls, from one that takes in the whole grid; or else a `scoring` one.

    Only 1 x 1 convolutions may follow, and the first convolution is never part of a head.
    """
    head: Sequence[ConvolutionCall] = []
    for start in range(len(calls) - 1, 0, -1):
        call, later = calls[start], calls[start + 1 :]
        if any(one.cells > call.cells for one in later):
            break
        is_whole = call.cells == 1 and not call.is_padded
        if is_whole or (call.slides and later) or (call.name in scoring and call.is_pointwise):
            head = calls[start:]
        if not call.is_pointwise:
            break
    return head
