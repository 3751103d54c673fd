"""Dropout masks that depend on (seed, image content, pass, site) and nothing else.

A pass lays its sites end to end and scatters a Poisson process of unit rate over them.
Giving each element a length of -log(1 - rate) makes it hit, and so dropped, with exactly
that probability and independently of the others. Only the hits are drawn, from one
generator a pass. The host draws them: a GPU's generators give other numbers than a CPU's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from heatproof.errors import UsageError
from heatproof.models.run.hardware import sent
from heatproof.models.run.interception import CHANNEL_DROPOUT, CONVOLUTION, LINEAR, Call
from heatproof.seeds import derive_seed


@dataclass(frozen=True)
class Dropout:
    """`rate` after every layer with weights; None for the model's own sites and rates."""

    rate: float | None
    seed: int

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 <= self.rate < 1:
            raise UsageError(f"the dropout rate {self.rate} is outside [0, 1); try 0.001.")


@dataclass(frozen=True)
class Site:
    """A call whose output, flattened, is laid out as (outer, images, inner)."""

    call: Call
    outer: int
    inner: int


def sites_in_use(sites: Sequence[Site], dropout: Dropout) -> list[tuple[Site, float]]:
    """The sites that `dropout` acts on, each with its rate."""
    if dropout.rate is not None:
        weighted = [site for site in sites if site.call.kind in (CONVOLUTION, LINEAR)]
        return [(site, dropout.rate) for site in weighted if dropout.rate > 0]
    own = [(site, site.call.rate) for site in sites if 0 < site.call.rate < 1]
    if not own:
        raise UsageError("the model has no dropout of its own; give a rate, such as 0.001.")
    return own


class PassMasks:
    """The dropped elements of one batch, in which row i gets `passes[i]`."""

    def __init__(
        self,
        sites: Sequence[Site],
        dropout: Dropout,
        passes: Sequence[tuple[str, int]],
        device: torch.device,
    ) -> None:
        used = sites_in_use(sites, dropout)
        hits = _draw_hits(used, dropout.seed, passes) if used else []
        rates = sorted({rate for _, rate in used})
        scales = [[1 / (1 - rate) if number else 1 for _, number in passes] for rate in rates]
        # One copy to the device for the indices of all sites, and one for the scales.
        indices = sent(torch.from_numpy(np.concatenate(hits or [np.empty(0)])), device)
        by_rate = sent(torch.tensor(scales, dtype=torch.float32), device)
        self._rows = len(passes)
        self._sites = {
            site.call.index: (site, index, by_rate[rates.index(rate), :, None])
            for (site, rate), index in zip(
                used, indices.split([len(part) for part in hits]), strict=True
            )
        }

    def apply(self, call: Call, output: Tensor) -> Tensor:
        if call.index not in self._sites:
            return output
        site, index, scales = self._sites[call.index]
        # Hidden from other function modes: to LRP this is a linear step, served by autograd.
        with torch._C.DisableTorchFunction():
            masked = first_of_each_channel(output) if _by_channel(call) else output
            if call != site.call or masked.numel() != site.outer * self._rows * site.inner:
                raise UsageError(
                    "the model runs other layers from one batch to the next, so a dropout "
                    "pass has no fixed sites; make its forward the same for every image."
                )
            if _by_channel(call):
                keep = scales.expand(site.outer, -1, site.inner).clone()
                keep.view(-1).index_fill_(0, index, 0)
                return output * keep.view(*masked.shape, *[1] * (output.ndim - 2)).to(output.dtype)
            if output.requires_grad or call.rate:  # others may hold this tensor
                output = output.clone()
            output, memory, index = _in_memory_order(call, output, index)
            memory.view(site.outer, self._rows, site.inner).mul_(scales)
            memory.view(-1).index_fill_(0, index, 0)
            return output


def first_of_each_channel(output: Tensor) -> Tensor:
    return output.reshape(*output.shape[:2], -1)[..., 0]


def _by_channel(call: Call) -> bool:
    return call.kind == CHANNEL_DROPOUT


def _in_memory_order(call: Call, output: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The output, a contiguous view of it, and `index` as positions in that view.

    A convolution's elements are numbered channels last, whatever its memory format.
    """
    if call.kind == CONVOLUTION and output.movedim(1, -1).is_contiguous():
        return output, output.movedim(1, -1), index
    output = output.contiguous()
    if call.kind == CONVOLUTION:
        channels, area = output.shape[1], math.prod(output.shape[2:])
        # From (image, place, channel) to (image, channel, place), in few kernels.
        index = (
            (index // channels)
            .add_(index % channels, alpha=area)
            .add_(index // (channels * area), alpha=(channels - 1) * area)
        )
    return output, output, index


def _draw_hits(
    used: Sequence[tuple[Site, float]], seed: int, passes: Sequence[tuple[str, int]]
) -> list[np.ndarray]:
    """For each site, the dropped positions in the whole batch's flattened output."""
    lengths = [-math.log1p(-rate) for _, rate in used]
    spans = [site.outer * site.inner * each for (site, _), each in zip(used, lengths, strict=True)]
    edges = np.cumsum([0.0, *spans])
    drawn = {}
    for content, number in set(passes):
        seed_of_pass = derive_seed("dropout", seed, content, number)
        points = _poisson_points(seed_of_pass, edges[-1]) if number else np.empty(0)
        drawn[content, number] = (points, np.searchsorted(points, edges).tolist())
    rows = [drawn[content, number] for content, number in passes]

    hits = []
    for place, (site, _) in enumerate(used):
        parts = [points[cuts[place] : cuts[place + 1]] for points, cuts in rows]
        index = ((np.concatenate(parts) - edges[place]) / lengths[place]).astype(np.int64)
        np.minimum(index, site.outer * site.inner - 1, out=index)
        if site.outer > 1:
            index += index // site.inner * (len(rows) - 1) * site.inner
        index += np.repeat(np.arange(len(rows)) * site.inner, [len(part) for part in parts])
        hits.append(index)
    return hits


def _poisson_points(seed: int, end: float) -> np.ndarray:
    """A unit-rate Poisson process, in order, from 0 to beyond `end`."""
    count = int(end + 10 * math.sqrt(end)) + 60  # falls short less than once in 1e20 draws
    return np.random.default_rng(seed).standard_exponential(count).cumsum()
