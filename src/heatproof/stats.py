"""Intervals and tests. Every interval is 95%; NaN stands for a number that does not exist.

A row's influence is how far a figure moves with that row's weight. Summed by patient, the
influences give the variance that resampling patients would, in one pass. Means over classes,
paired differences and gaps between subgroups are then sums of influences too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

Z95 = 1.96
# Of the mean spread. A feature that is nearly dead in training may wake in other images.
_LEAST_SPREAD = 0.1
_PAIRS_AT_ONCE = 20_000_000
_ROUNDING = 1e-9

# A figure is a plain share of some rows, or else lies between two bounds, or neither.
Scale = Literal["share", "bounded", "unbounded"]


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float = math.nan
    high: float = math.nan

    def fields(self, name: str = "mean") -> dict[str, float]:
        return {name: self.mean, "low": self.low, "high": self.high}

    def widened(self, factor: float) -> "Estimate":
        low, high = (self.mean + factor * (end - self.mean) for end in (self.low, self.high))
        return Estimate(self.mean, low, high)

    def rescaled(self, factor: float, offset: float = 0) -> "Estimate":
        return Estimate(*(offset + factor * one for one in (self.mean, self.low, self.high)))

    def within(self, least: float, most: float) -> "Estimate":
        low, high = np.clip([self.low, self.high], least, most)
        return Estimate(self.mean, float(low), float(high))


@dataclass(frozen=True)
class Measure:
    """`units` counts the unrelated images or patients in the smallest group that it rests on, and
    `related` says that this group has more images than that."""

    value: float
    influence: np.ndarray | None = None
    units: int = 0
    # Why it is undefined.
    reason: str | None = None
    # Variance that the influences do not show.
    slack: float = 0
    related: bool = False
    # Whether the labels alone leave it undefined, as they would for any model.
    unasked: bool = False
    # The least and the most that it can be, unless its scale says it all. Either may be infinite.
    bounds: tuple[float, float] | None = None

    def as_share(self) -> tuple["Measure", float, float]:
        """A bounded measure as a share of the way between its bounds; their distance; the lower."""
        assert self.influence is not None
        least, most = self.bounds or (0, 1)
        width = most - least
        value, influence = (self.value - least) / width, self.influence / width
        return replace(self, value=value, influence=influence, bounds=None), width, least


def linked_variance(residuals: np.ndarray, units: np.ndarray) -> float:
    """Variance of the sum of residuals, where rows that share a unit may move together.

    `units` is (rows, units per row): the images or patients behind each row. The result is the
    sum of products over ordered pairs of linked rows, and never less than for independent rows.
    """
    count = len(residuals)
    codes, _ = pd.factorize(units.ravel())
    rows = np.repeat(np.arange(count), units.size // count)
    uses = sparse.csr_array((np.ones(len(codes), dtype=bool), (rows, codes)))
    if units.size == count:
        linked = float(((uses.T @ residuals) ** 2).sum())
    else:
        users = uses.T.tocsr()
        step = max(1, _PAIRS_AT_ONCE // (units.size // count * int(np.bincount(codes).max())))
        linked = sum(
            float(residuals[at : at + step] @ ((uses[at : at + step] @ users) @ residuals))
            for at in range(0, count, step)
        )
    return max(linked, float(residuals @ residuals))


def mean_interval(values: ArrayLike, units: ArrayLike | None = None) -> Estimate:
    """The mean of the finite values. Rows of one unit (a patient, say) count as one cluster."""
    numbers = np.asarray(values, dtype=float)
    kept = np.isfinite(numbers)
    if not kept.any():
        return Estimate(math.nan)
    owners = (np.arange(len(numbers)) if units is None else np.asarray(units))[kept]
    mean = float(numbers[kept].mean())
    clusters = len(pd.unique(owners))
    if clusters < 2:
        return Estimate(mean)
    variance = linked_variance(numbers[kept] - mean, owners) * clusters / (clusters - 1)
    reach = float(special.stdtrit(clusters - 1, 0.975)) * math.sqrt(variance) / int(kept.sum())
    return Estimate(mean, mean - reach, mean + reach)


def share_among(hits: np.ndarray, among: np.ndarray, unit: np.ndarray) -> Measure:
    """The mean of `hits` over the rows `among`. Related rows have the same number in `unit`."""
    value, count = float(hits[among].mean()), int(among.sum())
    units = int(np.count_nonzero(np.bincount(unit[among])))
    return Measure(value, np.where(among, hits - value, 0) / count, units, related=units < count)


def share(hits: ArrayLike, unit: np.ndarray) -> Measure:
    return share_among(np.asarray(hits, dtype=float), np.ones(len(unit), bool), unit)


def share_interval(hits: ArrayLike, units: ArrayLike | None = None) -> Estimate:
    if not (count := np.size(hits)):
        return Estimate(math.nan)
    unit = np.arange(count) if units is None else pd.factorize(np.asarray(units))[0]
    return interval(share(hits, unit), unit, "share")


def interval(measure: Measure, unit: np.ndarray, scale: Scale) -> Estimate:
    """Between two bounds it is Wilson's, which never has zero width."""
    value = measure.value
    if measure.influence is None:
        return Estimate(math.nan)
    if measure.bounds and scale != "unbounded":
        own, width, least = measure.as_share()
        return replace(interval(own, unit, scale).rescaled(width, least), mean=value)
    if measure.units < 2:
        # However many its images, one patient says nothing of how patients differ.
        return Estimate(value) if scale == "unbounded" else wilson(value, 1)
    variance, linked = _influence_variance(measure.influence, unit, measure.units)
    exact = scale == "share" and not linked and not (measure.related and variance)
    quantile = float(special.ndtri(0.975)) if exact else t_quantile(measure.units)
    if scale != "unbounded":
        return wilson(value, _effective_count(measure, variance + measure.slack), quantile)
    return _around(measure, quantile * math.sqrt(variance))


def _around(measure: Measure, reach: float) -> Estimate:
    """Beside a bound, such as an error's 0, it is even in the logarithm of the distance from it.
    Where nothing varies there is no interval, since one of zero width would claim too much."""
    value, ends = measure.value, [end for end in measure.bounds or () if math.isfinite(end)]
    distance = value - (ends[0] if ends else 0)
    if reach <= _ROUNDING * abs(distance) or (ends and not distance):
        return Estimate(value)
    if not ends:
        return Estimate(value, value - reach, value + reach)
    with np.errstate(over="ignore"):
        low, high = sorted(ends[0] + distance * np.exp(np.array([-reach, reach]) / distance))
    return Estimate(value, float(low), float(high))


def _effective_count(measure: Measure, variance: float) -> float:
    """The number of independent images whose plain share would vary as much."""
    spread = measure.value * (1 - measure.value)
    return spread / variance if min(spread, variance) > 1e-20 else measure.units


def wilson(share: float, count: float, quantile: float = Z95) -> Estimate:
    """The score interval of a share of `count` independent rows."""
    pull = quantile**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = quantile * math.sqrt(max(share * (1 - share), 0) / count + pull / (4 * count))
    reach /= 1 + pull
    return Estimate(share, min(centre - reach, share), max(centre + reach, share)).within(0, 1)


def _influence_variance(influence: np.ndarray, unit: np.ndarray, units: int) -> tuple[float, bool]:
    """Never less than for unrelated images; and whether related ones raised it."""
    apart, together = float((influence**2).sum()), float((np.bincount(unit, influence) ** 2).sum())
    linked = together > apart * (1 + 1e-9)
    return (together * units / max(units - 1, 1), True) if linked else (apart, False)


def t_quantile(units: int, level: float = 0.05) -> float:
    return float(special.stdtrit(max(units - 1, 1), 1 - level / 2))


def paired_change(first: Measure, second: Measure, unit: np.ndarray, scale: Scale) -> Estimate:
    """The second less the first, on the same rows."""
    if first.influence is None or second.influence is None:
        return Estimate(math.nan)
    if first.bounds and scale != "unbounded":
        (before, width, _), (after, _, _) = first.as_share(), second.as_share()
        return paired_change(before, after, unit, scale).rescaled(width)
    units, difference = min(first.units, second.units), second.value - first.value
    variance, _ = _influence_variance(second.influence - first.influence, unit, units)
    # As if one more row had changed each way (Bonett and Price): few changes prove little.
    if variance < 1e-20 or units < 2:
        variance = max(variance, 2 / (units + 2) ** 2)
    elif scale == "share":
        variance += 2 / (units * len(unit) / (unit.max() + 1) + 2) ** 2
    reach = t_quantile(units) * math.sqrt(variance)
    estimate = Estimate(difference, difference - reach, difference + reach)
    return estimate if scale == "unbounded" else estimate.within(-1, 1)


def _reaches(measure: Measure, unit: np.ndarray, scale: Scale, level: float) -> tuple[float, float]:
    """How far down and up a measure may truly lie. So far out, a normal curve is too hopeful for a
    share near 1, so a bounded one gets Clopper and Pearson's bounds."""
    assert measure.influence is not None
    variance, _ = _influence_variance(measure.influence, unit, measure.units)
    quantile = t_quantile(measure.units, level)
    if scale == "unbounded":
        found = _around(measure, quantile * math.sqrt(variance))
        down, up = np.nan_to_num([found.mean - found.low, found.high - found.mean])
        return down, up
    own, width, _ = measure.as_share()
    count = _effective_count(own, variance / width**2)
    count *= (special.ndtri(1 - level / 2) / quantile) ** 2
    hits, misses = own.value * count, (1 - own.value) * count
    low = special.betaincinv(hits, misses + 1, level / 2) if hits > 0 else 0
    high = special.betaincinv(hits + 1, misses, 1 - level / 2) if misses > 0 else 1
    return width * (own.value - low), width * (high - own.value)


def subgroup_gap(
    sides: list[tuple[Measure, np.ndarray]], tests: int, scale: Scale = "bounded"
) -> Estimate:
    """A subgroup's measure less the rest's, each with its images' units.

    The level is shared among `tests`, and the sides' own bounds are joined as Newcombe does.
    """
    length = 1 + max(int(unit.max()) for _, unit in sides)
    reaches = [_reaches(measure, unit, scale, 0.05 / tests) for measure, unit in sides]
    sums = [np.bincount(unit, measure.influence, length) for measure, unit in sides]
    # A patient may have images on both sides.
    size = math.sqrt((sums[0] ** 2).sum() * (sums[1] ** 2).sum())
    tie = float((sums[0] * sums[1]).sum() / size) if size else 0
    down, up = (
        math.sqrt(max(a**2 + b**2 - 2 * tie * a * b, 0))
        for a, b in zip(reaches[0], reaches[1][::-1], strict=True)
    )
    difference = sides[0][0].value - sides[1][0].value
    return Estimate(difference, difference - down, difference + up)


def auroc(scores: ArrayLike, positive: ArrayLike, units: ArrayLike | None = None) -> Estimate:
    """How often a positive row outscores a negative one, with DeLong's interval."""
    values, hits = np.asarray(scores, dtype=float), np.asarray(positive, dtype=bool)
    kept = np.isfinite(values)
    owners = (np.arange(len(values)) if units is None else np.asarray(units))[kept]
    values, hits = values[kept], hits[kept]
    positives, negatives = int(hits.sum()), int((~hits).sum())
    if not positives or not negatives:
        return Estimate(math.nan)
    everyone = ranks(values)
    beats = (everyone[hits] - ranks(values[hits])) / negatives
    beaten = 1 - (everyone[~hits] - ranks(values[~hits])) / positives
    area = float(beats.mean())
    if min(len(pd.unique(owners[side])) for side in (hits, ~hits)) < 2 or area in (0, 1):
        return Estimate(area)
    influence = np.empty(len(values))
    influence[hits] = (beats - area) / math.sqrt(positives * (positives - 1))
    influence[~hits] = (beaten - area) / math.sqrt(negatives * (negatives - 1))
    reach = Z95 * math.sqrt(linked_variance(influence, owners))
    return Estimate(area, area - reach, area + reach).within(0, 1)


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1, ties sharing their mean."""
    return pd.Series(values.ravel()).rank().to_numpy()


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's correlation; 0 where either side is constant."""
    if not np.ptp(first) or not np.ptp(second):
        return 0.0
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def binomial_at_most(hits: int, count: int, rate: float) -> float:
    return float(special.bdtr(hits, count, rate))


def votes(lead: pd.Series, units: pd.Series) -> tuple[int, int]:
    """For a sign test: how many units are ahead on most of their rows, and how many behind."""
    net = ((lead > 0).astype(int) - (lead < 0)).groupby(units).sum()
    return int((net > 0).sum()), int((net < 0).sum())


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value that wins and losses are equally likely."""
    if not wins + losses:
        return 1.0
    return min(1.0, 2 * binomial_at_most(min(wins, losses), wins + losses, 0.5))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's correction, in the order given."""
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw, kind="stable")
    corrected = np.empty_like(raw)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(corrected, 1)


def folds_by_unit(unit: np.ndarray, stratum: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold. A unit stays in one, and the units are dealt in the order of their mean
    `stratum`, so that every fold has its share of each."""
    owner = np.unique(unit, return_inverse=True)[1]
    order = np.argsort(np.bincount(owner, stratum) / np.bincount(owner), kind="stable")
    return np.argsort(order)[owner] % count


def feature_scales(embeddings: np.ndarray) -> np.ndarray:
    """What each feature is divided by, so that one penalty suits them all."""
    spread = embeddings.std(0, dtype=float)
    return np.maximum(spread, _LEAST_SPREAD * spread.mean() or 1)
