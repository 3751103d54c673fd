"""How near predicted numbers or grades come to their labels, with every image's influence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from heatproof.metrics import Metric, undefined
from heatproof.stats import Z95, Measure

_SAME_LABEL = "every image has the same label"
_SAME_PREDICTION = "every image has the same prediction"
_FROM_ZERO, _UP_TO_ONE, _SIGNED = (0, math.inf), (-math.inf, 1), (-1, 1)
# Predictions whose range is a smaller share of their size differ by float32's rounding alone.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Pairs:
    """For each image: its label, its prediction, and a number that it shares with related images.
    Grades are counted from 0, and `grades` says how many there are."""

    truth: np.ndarray
    predicted: np.ndarray
    unit: np.ndarray
    grades: int = 0

    @cached_property
    def errors(self) -> np.ndarray:
        return self.predicted - self.truth

    def measure(
        self, value: float, pulls: np.ndarray, bounds: tuple[float, float] = (-math.inf, math.inf)
    ) -> Measure:
        """`pulls` are the influences times the number of images, up to a constant."""
        units, count = int(np.count_nonzero(np.bincount(self.unit))), len(self.unit)
        influence = _centred(pulls) / count
        return Measure(float(value), influence, units, related=units < count, bounds=bounds)


def is_constant(predicted: np.ndarray) -> bool:
    return bool(np.ptp(predicted) <= _ROUNDING * np.abs(predicted).max())


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean()


def _mae(pairs: Pairs) -> Measure:
    sizes = np.abs(pairs.errors)
    return pairs.measure(sizes.mean(), sizes, _FROM_ZERO)


def _rmse(pairs: Pairs) -> Measure:
    squares = pairs.errors**2
    value = math.sqrt(squares.mean())
    return pairs.measure(value, squares / (2 * value) if value else squares, _FROM_ZERO)


def _mae_of_mean(pairs: Pairs) -> Measure:
    apart = _centred(pairs.truth)
    # An image also moves the mean that the others are measured from.
    pulls = np.abs(apart) - np.sign(apart).mean() * apart
    return pairs.measure(np.abs(apart).mean(), pulls, _FROM_ZERO)


def _rmse_of_mean(pairs: Pairs) -> Measure:
    return _rmse(replace(pairs, predicted=np.full(len(pairs.truth), pairs.truth.mean())))


def _bias(pairs: Pairs) -> Measure:
    return pairs.measure(pairs.errors.mean(), pairs.errors)


def _limit(pairs: Pairs, deviations: float) -> Measure:
    """Bland and Altman's: the bias, and so many standard deviations of the errors."""
    if len(errors := pairs.errors) < 2:
        return undefined("there is only one image")
    deviation = errors.std(ddof=1)
    pulls = errors + deviations * _centred(errors) ** 2 / (2 * deviation) if deviation else errors
    return pairs.measure(errors.mean() + deviations * deviation, pulls)


def _needing_spread(
    metric: Callable[[Pairs], Measure], of_both: bool
) -> Callable[[Pairs], Measure]:
    def checked(pairs: Pairs) -> Measure:
        if not np.ptp(pairs.truth):
            return undefined(_SAME_LABEL)
        if of_both and is_constant(pairs.predicted):
            return undefined(_SAME_PREDICTION)
        return metric(pairs)

    return checked


def _r2(pairs: Pairs) -> Measure:
    squares, spread = pairs.errors**2, _centred(pairs.truth) ** 2
    ratio = squares.mean() / spread.mean()
    return pairs.measure(1 - ratio, (ratio * spread - squares) / spread.mean(), _UP_TO_ONE)


def _slope(pairs: Pairs) -> Measure:
    """Of the label on the prediction, by least squares."""
    across, up = _centred(pairs.predicted), _centred(pairs.truth)
    slope = (across * up).sum() / (across**2).sum()
    return pairs.measure(slope, across * (up - slope * across) / across.var())


def _correlation(pairs: Pairs) -> Measure:
    first, second = (_centred(side) / side.std() for side in (pairs.predicted, pairs.truth))
    value = float(np.clip((first * second).mean(), -1, 1))
    return pairs.measure(value, first * second - value * (first**2 + second**2) / 2, _SIGNED)


def _kappa(pairs: Pairs) -> Measure:
    """Cohen's, with quadratic weights. A grade that no image has still lies between the others."""
    truth, predicted, squares = pairs.truth, pairs.predicted, pairs.errors**2
    by_chance = truth.var() + predicted.var() + pairs.errors.mean() ** 2
    ratio = squares.mean() / by_chance
    chance_pulls = (truth - predicted.mean()) ** 2 + (predicted - truth.mean()) ** 2
    return pairs.measure(1 - ratio, (ratio * chance_pulls - squares) / by_chance, _SIGNED)


def _grade_error(pairs: Pairs) -> Measure:
    return replace(_mae(pairs), bounds=(0, pairs.grades - 1))


_unbounded = partial(Metric, scale="unbounded")
_error = partial(_unbounded, lower_is_better=True)
OF_NUMBERS: tuple[Metric[Pairs], ...] = (
    _error("mae", "Mean absolute error", _mae),
    _error("rmse", "RMSE", _rmse),
    _unbounded("r2", "R\N{SUPERSCRIPT TWO}", _needing_spread(_r2, of_both=False)),
    _unbounded("bias", "Bias", _bias),
    _unbounded("lower_limit", "Lower limit of agreement", partial(_limit, deviations=-Z95)),
    _unbounded("upper_limit", "Upper limit of agreement", partial(_limit, deviations=Z95)),
    _unbounded("slope", "Slope", _needing_spread(_slope, of_both=True)),
    Metric("correlation", "Correlation", _needing_spread(_correlation, of_both=True)),
    _error("mae_of_mean", "Mean absolute error of the mean", _mae_of_mean),
    _error("rmse_of_mean", "RMSE of the mean", _rmse_of_mean),
)
OF_GRADES: tuple[Metric[Pairs], ...] = (
    Metric("kappa", "Quadratic kappa", _needing_spread(_kappa, of_both=False)),
    Metric("grade_error", "Mean error in grades", _grade_error, lower_is_better=True),
)
BY_NAME = {metric.name: metric for metric in (*OF_NUMBERS, *OF_GRADES)}
