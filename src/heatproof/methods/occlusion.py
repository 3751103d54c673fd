"""Occlusion, through Captum. It needs no layer and no gradient."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from heatproof.methods.protocol import Attribution, Method, option, predict_one, with_batch_size
from heatproof.models.network import Network

# By the number of axes: how many default windows lie side by side along each.
_WINDOWS = {2: 7, 3: 3}


@dataclass(frozen=True)
class Occlusion(Method):
    """The fall of the logit when a window is set to 0 in all channels (Zeiler and Fergus, 2014),
    averaged over the windows that cover a pixel. By default they overlap by half."""

    window: int | None = option(None, 1, 10_000)
    stride: int | None = option(None, 1, 10_000)

    forwards = (2 * _WINDOWS[2] - 1) ** 2

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        from captum.attr import Occlusion as CaptumOcclusion

        logits, target = predict_one(network, x, targets)
        channels, *size = x.shape[1:]
        window = [min(self.window or math.ceil(side / _WINDOWS[len(size)]), side) for side in size]
        strides = [min(self.stride or math.ceil(side / 2), side) for side in window]
        steps = zip(size, window, strides, strict=True)
        count = math.prod(1 + math.ceil((side - own) / stride) for side, own, stride in steps)
        method, image = CaptumOcclusion(network.explaining(target)), x.to(network.device)
        with torch.no_grad():
            falls = with_batch_size(
                network,
                lambda rows: method.attribute(
                    image, (channels, *window), (channels, *strides), 0, target, None, rows
                ),
                count,
                x.shape[1:],
            )
        return Attribution(falls[:, 0], logits)
