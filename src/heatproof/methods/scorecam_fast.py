"""Score-CAM from a few forwards: score some channels, and predict the scores of the rest.

Masks that look alike score alike, so a Gaussian process from mask to score fills in the
unscored channels. Softmax gives nearly all the weight to a few of them, and the forwards go
to those that might be among the few.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from heatproof.methods.protocol import Attribution, Method, join, option
from heatproof.methods.scorecam import (
    ScoreCam,
    score_masks,
    unit_range,
    varying_channels,
    weighted_map,
)
from heatproof.models.network import Network

_SPANNING = 24  # forwards spent before any score is known
_ROUND = 8
_LEAST = 56
_LEAST_IN_A_PASS = 24
_OPTIMISM = 2.0  # standard deviations added to a predicted score when choosing
_WIDTH = 1.0  # of the kernel, in median distances between masks
_POWER = 0.5  # a faint part of a mask still shows the network much of the image
_NOISE = 1e-3
_SHARED_WITH_A_PASS = 0.98  # correlation of one mask's scores in the baseline and in a pass


@dataclass(frozen=True)
class ChannelScores:
    """A score for every channel, the channels that were really scored, and the map's error."""

    channels: Tensor
    scores: Tensor
    scored: list[int]
    error: float


@dataclass(frozen=True)
class FastScoreCam(Method):
    """heatproof's approximation of Score-CAM (Wang et al., 2020), by the same formula.

    It scores channels until its estimate of 1 - correlation with the exact map is in `tolerance`.
    """

    tolerance: float = option(0.002, 0, 1)

    coarse = True
    error_name = "estimate"
    forwards = 64
    unfit = ScoreCam.unfit

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        return self.run_passes([network], x, targets, seed)

    def run_passes(
        self, networks: Sequence[Network], x: Tensor, targets: Tensor | None, seed: int
    ) -> Attribution:
        # The first sample to explain a class tells later ones where to look. They score those
        # channels again: its scores as they are would hide the variation being measured.
        guides: dict[int, ChannelScores] = {}
        parts = []
        for network in networks:
            logits, channels = varying_channels(network, x)
            target = int(network.chosen_classes(logits, targets))
            channels = channels.cpu()  # the process is in float64, which MPS lacks
            score = partial(score_masks, network, x, target=target)
            estimate = estimate_scores(channels, score, self.tolerance, guides.get(target))
            guides.setdefault(target, estimate)
            maps = weighted_map(estimate.scores, channels)
            parts.append(Attribution(maps, logits, torch.tensor([estimate.error])).on_cpu())
        return join(parts)


def estimate_scores(
    channels: Tensor,
    score: Callable[[Tensor], Tensor],
    tolerance: float,
    guide: ChannelScores | None = None,
) -> ChannelScores:
    """Scores for `channels` (M, h, w), of which `score` is asked about as few as will do."""
    count = len(channels)
    if count <= _LEAST:
        return ChannelScores(channels, score(channels), list(range(count)), 0)
    known = channels[:0] if guide is None else guide.channels[guide.scored]
    process = _Process(_covariance(channels, known))
    strength = channels.flatten(1).std(1).double().log()
    scored: list[int] = []

    def choose(wanted: int, appeal: Callable[[Tensor], Tensor]) -> list[int]:
        for _ in range(min(wanted, count - len(scored))):
            worth = appeal(process.deviations()[:count])
            worth[scored] = -torch.inf
            scored.append(int(worth.argmax()))
            process.include(scored[-1])
        return process.points[len(process.values) :]

    if guide is None:
        first = choose(_SPANNING, lambda deviations: deviations.log() + strength / 2)
        process.observe(score(channels[first]))
    else:
        for point in range(count, count + len(known)):
            process.include(point)
        process.observe(guide.scores[guide.scored])

    def promise(expected: Tensor, scale: Tensor, deviations: Tensor) -> Tensor:
        return expected + _OPTIMISM * scale * deviations + strength

    least = _LEAST if guide is None else _LEAST_IN_A_PASS
    errors = [torch.inf, torch.inf]
    scores, scale = process.predict()
    while len(scored) < count and (len(scored) < least or max(errors[-2:]) > tolerance):
        if not scores.isfinite().all():
            break
        fresh = choose(_ROUND, partial(promise, scores[:count], scale))
        found = score(channels[fresh])
        # These scores played no part in the prediction, so they test it.
        corrected = scores.index_put((torch.tensor(fresh),), found.double())
        errors.append(_disagreement(torch.stack([scores, corrected])[:, :count], channels))
        process.observe(found)
        scores, scale = process.predict()
    error = 0 if len(scored) == count else max(errors[-2:])
    return ChannelScores(channels, scores[:count], scored, error)


class _Process:
    """A Gaussian process over fixed points, by a Cholesky factor that grows a row at a time.

    A point can be included before its value is known, which spreads the choices of a round.
    """

    def __init__(self, covariance: Tensor) -> None:
        self._covariance = covariance
        self._variances = covariance.diagonal().clone()
        self._factor = torch.empty_like(covariance)
        self.points: list[int] = []
        self.values = covariance.new_empty(0)

    def deviations(self) -> Tensor:
        return self._variances.clamp_min(_NOISE).sqrt()

    def include(self, point: int) -> None:
        factor = self._factor[: len(self.points)]
        row = self._covariance[point] - factor[:, point] @ factor
        row /= row[point].sqrt()
        self._factor[len(self.points)] = row
        self._variances -= row**2
        self.points.append(point)

    def observe(self, values: Tensor) -> None:
        self.values = torch.cat([self.values, values.double()])

    def predict(self) -> tuple[Tensor, Tensor]:
        """The expected value at every point, and the unit of `deviations`."""
        factor, mean = self._factor[: len(self.points)], self.values.mean()
        surprises = torch.linalg.solve_triangular(
            factor[:, self.points].T, (self.values - mean)[:, None], upper=False
        )[:, 0]
        return mean + surprises @ factor, surprises.square().mean().sqrt()


def _covariance(channels: Tensor, known: Tensor) -> Tensor:
    """Between the scores of `channels`, then those of `known`, which another network gave."""
    masks = unit_range(torch.cat([channels, known])).flatten(1).double() ** _POWER
    distances = torch.cdist(masks, masks)
    typical = distances[:: len(masks) // 32].median().clamp_min(1e-6)
    reach = distances.mul_(3**0.5 / (_WIDTH * typical))
    covariance = (1 + reach) * torch.exp(-reach) + 1  # Matern 3/2, and an unknown mean
    covariance[: len(channels), len(channels) :] *= _SHARED_WITH_A_PASS
    covariance[len(channels) :, : len(channels)] *= _SHARED_WITH_A_PASS
    covariance.diagonal().add_(_NOISE)
    return covariance


def _disagreement(scores: Tensor, channels: Tensor) -> float:
    """1 - the correlation of the maps that two sets of scores (2, M) give."""
    maps = weighted_map(scores, channels).flatten(1).double()
    shapes = torch.nn.functional.normalize(maps - maps.mean(1, keepdim=True), eps=1e-300)
    return float((shapes[0] - shapes[1]).square().sum() / 2)
