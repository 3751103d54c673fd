"""Intervals from influences. Related images count as one draw, and no interval has zero width."""

import math

import numpy as np
from scipy import special

from heatproof.analyses.performance.measures import Measure, Metric
from heatproof.stats import Estimate, influence_variance, paired_change, t_quantile, wilson

_LEVEL = 0.05


def _worth(measure: Measure, variance: float) -> float:
    """The number of independent images whose plain share would vary as much."""
    spread = measure.value * (1 - measure.value)
    return spread / variance if min(spread, variance) > 1e-20 else measure.units


def interval(metric: Metric, measure: Measure, unit: np.ndarray) -> Estimate:
    if measure.influence is None:
        return Estimate(math.nan)
    if measure.units < 2:
        # However many its images, one patient says nothing of how patients differ.
        return wilson(measure.value, 1) if metric.bounded else Estimate(measure.value)
    variance, linked = influence_variance(measure.influence, unit, measure.units)
    exact = metric.share and not linked and not (measure.related and variance)
    quantile = float(special.ndtri(1 - _LEVEL / 2)) if exact else t_quantile(measure.units)
    if metric.bounded:
        return wilson(measure.value, _worth(measure, variance + measure.slack), quantile)
    reach = quantile * math.sqrt(variance)
    return Estimate(measure.value, measure.value - reach, measure.value + reach)


def change(metric: Metric, first: Measure, second: Measure, unit: np.ndarray) -> Estimate:
    """The second less the first, on the same images."""
    if first.influence is None or second.influence is None:
        return Estimate(math.nan)
    units, difference = min(first.units, second.units), second.value - first.value
    estimate = paired_change(
        difference, second.influence - first.influence, unit, units, metric.share
    )
    return estimate.within(-1, 1) if metric.bounded else estimate


def gap(sides: list[tuple[Measure, np.ndarray]], tests: int) -> Estimate:
    """A subgroup's bounded measure less the rest's, each with its images' units.

    The level is shared among `tests`. So far out, a normal curve is too hopeful for a share near
    1, so each side gets Clopper and Pearson's bounds, and they are joined as Newcombe does.
    """
    level, reaches, sums = _LEVEL / tests, [], []
    length = 1 + max(int(unit.max()) for _, unit in sides)
    for measure, unit in sides:
        assert measure.influence is not None
        variance, _ = influence_variance(measure.influence, unit, measure.units)
        count = _worth(measure, variance)
        count *= (special.ndtri(1 - level / 2) / t_quantile(measure.units, level)) ** 2
        hits, misses = measure.value * count, (1 - measure.value) * count
        low = special.betaincinv(hits, misses + 1, level / 2) if hits > 0 else 0
        high = special.betaincinv(hits + 1, misses, 1 - level / 2) if misses > 0 else 1
        reaches.append((measure.value - low, high - measure.value))
        sums.append(np.bincount(unit, measure.influence, length))
    # A patient may have images on both sides.
    scale = math.sqrt((sums[0] ** 2).sum() * (sums[1] ** 2).sum())
    tie = float((sums[0] * sums[1]).sum() / scale) if scale else 0
    down, up = (
        math.sqrt(max(a**2 + b**2 - 2 * tie * a * b, 0))
        for a, b in zip(reaches[0], reaches[1][::-1], strict=True)
    )
    difference = sides[0][0].value - sides[1][0].value
    return Estimate(difference, difference - down, difference + up)
