"""Score-CAM: each channel is weighted by the target's logit on the input that it masks."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from heatproof.methods.protocol import CONSTANT_RANGE, Attribution, Method
from heatproof.models.network import Network, side_by_side
from heatproof.models.run.tracing import channels_last_format
from heatproof.spatial import axes_from, resize
from heatproof.task import Kind


class ScoreCam(Method):
    """Score-CAM (Wang et al., 2020): ReLU(sum_k w_k A_k), with w = softmax_k logit(x M_k).

    M_k is the channel A_k, enlarged and scaled to [0, 1]. Each non-constant one costs a forward.
    """

    coarse = True
    # As many as the layer has channels; this is ResNet-18's count.
    forwards = 512
    unfit: ClassVar[Mapping[Kind, str]] = {"number": "would depend on the number's units"}

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        logits, channels = varying_channels(network, x)
        target = int(network.chosen_classes(logits, targets))
        return Attribution(
            weighted_map(score_masks(network, x, channels, target), channels), logits
        )


def varying_channels(network: Network, x: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of one image, and the channels (M, h, w) of all branches that make a mask."""
    logits, branches = network.branches(x)
    # Judged before they are laid: a constant channel of a crop has an edge afterwards.
    kept = torch.cat([_varying(branch.activations[0]) for branch in branches])
    return logits, side_by_side(branches)[0, kept]


def _varying(channels: Tensor) -> Tensor:
    """Which of the channels (C, h, w) are not constant, and so make a mask."""
    places = axes_from(1, channels)
    span = channels.amax(places) - channels.amin(places)
    return span > CONSTANT_RANGE * channels.abs().amax(places)


def unit_range(channels: Tensor) -> Tensor:
    """Each channel scaled to [0, 1] by its own minimum and maximum."""
    places = axes_from(1, channels)
    low, high = channels.amin(places, keepdim=True), channels.amax(places, keepdim=True)
    return (channels - low).div_((high - low).clamp_min(torch.finfo(channels.dtype).tiny))


def score_masks(network: Network, x: Tensor, channels: Tensor, target: int) -> Tensor:
    """The target's logit on `x` (1, C, H, W) masked by each of `channels` (M, h, w)."""
    network = network.explaining(target)
    image = x.to(network.device).contiguous(memory_format=channels_last_format(x))

    def score(rows: slice) -> Tensor:
        masks = unit_range(resize(channels[rows].to(image.device), x.shape[2:]))
        return network(image * masks[:, None])[:, target].clone()

    with torch.no_grad():
        scores = network.in_batches(score, len(channels), x.shape[1:])
    return torch.cat(scores).to(channels.device) if scores else channels.new_empty(0)


def weighted_map(scores: Tensor, channels: Tensor) -> Tensor:
    """Maps (B, h, w) from scores (B, M) or (M,); zeros when there is no channel."""
    weights = torch.atleast_2d(scores).softmax(1).to(channels.dtype)
    return torch.tensordot(weights, channels, dims=1).relu()
