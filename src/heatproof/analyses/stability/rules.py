"""The four consensus rules: ReP, OtP, ReP-A and OtP-A.

A consensus map is a weighted sum of the samples, so each correlation that a rule asks for follows
from one covariance matrix, and the full-size maps are read once for each rule.
"""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from heatproof.analyses.stability import check_rule
from heatproof.analyses.stability.regions import GROUPS, Moments, find_regions, moments
from heatproof.arrays import as_numbers
from heatproof.errors import UsageError

_CONSTANT = 1e-6
# Correlations closer than this differ by rounding alone.
_TIE = 1e-11
# Pixels that are widened to float64 at a time, so that they stay in the cache.
_BLOCK = 16_384


@dataclass(frozen=True)
class Consensus:
    """One image's samples combined by one rule.

    heatmap: (H, W) or (D, H, W), not rescaled.
    probabilities: (K,).
    order: the samples as they were taken in; the last one weighs 1/2.
    reference: the label, or without one the top class of the mean probabilities.
    margin: the reference class's probability less that of its strongest rival.
    flag: 1 if some pass differs from the baseline in whether it predicts the reference.
    flipped: whether some pass's top class is not the baseline's.
    regions, areas: boolean masks and their pixel counts by name, without those that are missing.
    """

    heatmap: torch.Tensor
    probabilities: torch.Tensor
    order: list[int]
    reference: int
    margin: float
    flag: int
    flipped: bool
    regions: dict[str, torch.Tensor]
    areas: dict[str, int]


@dataclass(frozen=True)
class Blend:
    """A rule's result short of any pixel: each sample's weight in the consensus."""

    weights: np.ndarray
    order: list[int]


def margin(probabilities: np.ndarray, reference: int) -> float:
    return float(probabilities[reference] - np.delete(probabilities, reference).max())


class SampleSet:
    """One image's samples, baseline first, with the work that every rule shares."""

    def __init__(self, heatmaps: Any, probabilities: Any) -> None:
        maps = as_numbers(heatmaps, keep_float32=True)
        self.probabilities = as_numbers(probabilities)
        shapes = maps.shape, self.probabilities.shape
        if (
            tuple(map(len, shapes)) not in ((3, 2), (4, 2))
            or shapes[0][0] != shapes[1][0]
            or not maps.size
        ):
            raise UsageError(
                "give one image's heatmaps as (samples, H, W) or (samples, D, H, W), and its "
                f"probabilities as (samples, classes); these are {shapes[0]} and {shapes[1]}."
            )
        if shapes[1][1] < 2:
            raise UsageError("probabilities need two classes or more; for one output give 1-p, p.")
        self.shape = maps.shape[1:]
        self.maps = maps.reshape(len(maps), -1)
        self.classes = self.probabilities.argmax(1)
        highest, lowest = self.maps.max(1), self.maps.min(1)
        if not all(np.isfinite(part).all() for part in (highest, lowest, self.probabilities)):
            raise UsageError("the heatmaps or probabilities hold NaN or infinity; remove those.")
        self.empty = highest - lowest <= _CONSTANT * np.abs(highest)
        # float32 is twice as fast, but only up to 1 is its rounding too small to draw a region.
        if max(highest.max(), -lowest.min()) > 1:
            self.maps = as_numbers(self.maps)
        self._moments: dict[bytes, Moments] = {}

    @cached_property
    def covariance(self) -> np.ndarray:
        count, pixels = self.maps.shape
        sums = torch.zeros(count, dtype=torch.float64)
        products = torch.zeros(count, count, dtype=torch.float64)
        for block in torch.from_numpy(self.maps).split(_BLOCK, 1):
            wide = block.double()
            sums += wide.sum(1)
            products.addmm_(wide, wide.T)
        covariance = (products / pixels - torch.outer(sums, sums) / pixels**2).numpy()
        return covariance * np.outer(~self.empty, ~self.empty)

    def correlations(self, weights: np.ndarray) -> np.ndarray:
        """Of every sample with the weighted sum of the samples; 0 for a constant map."""
        variances = self.covariance.diagonal()
        blend_variance = weights @ self.covariance @ weights
        if blend_variance <= _CONSTANT**2 * (weights @ variances):
            return np.zeros(len(weights))
        scales = np.sqrt(variances.clip(0) * blend_variance)
        products = self.covariance @ weights
        return np.divide(products, scales, out=np.zeros(len(weights)), where=scales > 0)

    def reference(self, label: int | None) -> int:
        if label is None:
            return int(self.probabilities.mean(0).argmax())
        count = self.probabilities.shape[1]
        if not hasattr(label, "__index__") or not 0 <= operator.index(label) < count:
            raise UsageError(f"label {label!r} is not a class index from 0 to {count - 1}.")
        return int(label)

    def moments(self, members: np.ndarray) -> Moments:
        if members.tobytes() not in self._moments:
            self._moments[members.tobytes()] = moments(self.maps, members)
        return self._moments[members.tobytes()]

    def groups(self, reference: int) -> dict[str, Moments]:
        agrees = self.classes == reference
        members = zip(GROUPS, (agrees, ~agrees), strict=True)
        return {name: self.moments(mask) for name, mask in members if mask.any()}

    def blend(self, label: int | None, rule: str, discard_dissent: bool = False) -> Blend | None:
        agrees = self.classes == self.reference(label)
        used = agrees.copy() if discard_dissent else np.ones_like(agrees)
        from_baseline = rule.endswith("-a")
        if not used.any() or (from_baseline and not agrees[0]):
            return None
        start = used / used.sum()
        if from_baseline:
            start = np.eye(len(used))[0]
            used[0] = False
        direction = 1 if agrees[0] else -1
        weights, order = start, []
        for group in (used & ~agrees, used & agrees):
            left = np.flatnonzero(group).tolist()
            while left:
                against = weights if rule.startswith("rep") else start
                scores = direction * self.correlations(against)[left]
                order.append(left.pop(int(np.argmax(scores <= scores.min() + _TIE))))
                weights = weights / 2
                weights[order[-1]] += 0.5
        return Blend(weights, order)

    def combine(self, blend: Blend) -> np.ndarray:
        return _weighted_sum(blend.weights, self.maps)

    def consensus(
        self, label: int | None, rule: str, discard_dissent: bool = False
    ) -> Consensus | None:
        blend = self.blend(label, rule, discard_dissent)
        if blend is None:
            return None
        reference = self.reference(label)
        agrees = self.classes == reference
        heatmap = self.combine(blend)
        probabilities = blend.weights @ self.probabilities
        regions = find_regions(self.groups(reference), heatmap)
        return Consensus(
            heatmap=torch.from_numpy(heatmap.astype(np.float32, copy=False).reshape(self.shape)),
            probabilities=torch.from_numpy(probabilities.astype(np.float32)),
            order=blend.order,
            reference=reference,
            margin=margin(probabilities, reference),
            flag=int((agrees != agrees[0]).any()),
            flipped=bool((self.classes != self.classes[0]).any()),
            regions={n: torch.from_numpy(mask.reshape(self.shape)) for n, mask in regions.items()},
            areas={name: int(np.count_nonzero(mask)) for name, mask in regions.items()},
        )


def consensus(
    heatmaps: Any,
    probabilities: Any,
    label: int | None = None,
    rule: str = "rep",
    *,
    discard_dissent: bool = False,
) -> Consensus | None:
    """Combine one image's heatmaps (S, H, W) and probabilities (S, K); sample 0 is the baseline.

    The rules are those of Quattrocchio's thesis (2023-24). Each sample h in turn is taken into a
    running map, c = (c + h) / 2, and the probabilities alike. Samples that do not predict the
    reference class go first. Within a group, the least correlated goes first, or the most
    correlated if the baseline dissents. The maps are taken as they are, unscaled.

    Args:
        label: The reference class; by default the top class of the mean probabilities. With a
            label the order uses the answer, so the result is no prediction.
        rule: "rep" correlates with the running c, and "otp" with its start. Both start from the
            mean of the samples; "rep-a" and "otp-a" start from the baseline.
        discard_dissent: Leave out the samples that do not predict the reference class.

    Returns:
        None for an "-a" rule whose baseline dissents, or if nothing is left to combine.

    Example:
        >>> heatmaps = [[[1.0, 0.0]], [[0.0, 1.0]]]
        >>> result = hp.consensus(heatmaps, [[0.9, 0.1], [0.7, 0.3]], rule="rep-a")
        >>> result.heatmap, round(result.margin, 2)
        (tensor([[0.5000, 0.5000]]), 0.6)
    """
    return SampleSet(heatmaps, probabilities).consensus(label, check_rule(rule), discard_dissent)


def _weighted_sum(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # Through torch: NumPy's own BLAS threads would spin against the model's.
    return (torch.from_numpy(weights.astype(rows.dtype)) @ torch.from_numpy(rows)).numpy()
