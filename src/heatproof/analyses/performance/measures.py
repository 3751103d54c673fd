"""Each metric of one class against the rest, with every image's influence on it.

An image's influence is how far the metric moves with that image's weight. Summed by patient, the
influences give the variance that resampling patients would, in one pass. Means over classes,
paired differences and gaps between subgroups are then sums of influences too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, logit

# Probabilities of 0 and 1 have no logit.
_EDGE = 1e-7
_MOST_STEPS = 100
# Fewer patients than this do not show how patients differ.
_FEW_UNITS = 5

_NO_POSITIVE, _NO_NEGATIVE = "no image is of the class", "every image is of the class"
NO_LABEL = "it has no label"
_OF_THE_LABELS = (_NO_POSITIVE, _NO_NEGATIVE, NO_LABEL)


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


def undefined(reason: str) -> Measure:
    return Measure(math.nan, reason=reason, unasked=reason in _OF_THE_LABELS)


@dataclass(frozen=True)
class Cases:
    """For each image: whether it is of the class, its probability, whether it was called so, and
    a number that it shares with related images. `log_odds` are the probabilities', unrounded."""

    truth: np.ndarray
    probability: np.ndarray
    called: np.ndarray
    unit: np.ndarray
    log_odds: np.ndarray | None = None

    def units(self, among: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.unit[among])))

    @cached_property
    def rarer(self) -> int:
        return min(self.units(self.truth), self.units(~self.truth))

    def of_both(self, value: float, influence: np.ndarray) -> Measure:
        """A measure that rests on the images with the class, and on those without."""
        related = self.rarer < min(self.truth.sum(), (~self.truth).sum())
        return Measure(value, influence, self.rarer, related=bool(related))

    @cached_property
    def logits(self) -> np.ndarray:
        """Finite, and in the order of the probabilities."""
        odds = logit(self.probability) if self.log_odds is None else self.log_odds
        edge = np.abs(odds[np.isfinite(odds)]).max(initial=-logit(_EDGE))
        return odds.clip(-edge, edge)

    @cached_property
    def ties(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each image's rank among the distinct probabilities, highest first; and the positive and
        the negative images at each rank."""
        scores = self.probability if self.log_odds is None else self.log_odds
        _, rank = np.unique(-scores, return_inverse=True)
        return rank, np.bincount(rank, self.truth), np.bincount(rank, ~self.truth)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    of: Callable[[Cases], Measure]
    # Whether it lies between 0 and 1, and whether it is a plain share of some images.
    bounded: bool = True
    share: bool = False
    at_decision: bool = False


def share(cases: Cases, hits: np.ndarray, among: np.ndarray, lack: str) -> Measure:
    if not among.any():
        return undefined(lack)
    value = float(hits[among].mean())
    count, units = int(among.sum()), cases.units(among)
    return Measure(value, np.where(among, hits - value, 0) / count, units, related=units < count)


class Mean:
    """It keeps the measures' sum, since all their influences might not fit.

    A class for which the model's own answers leave a measure undefined leaves the mean so too:
    never calling a hard class would otherwise raise the mean PPV.
    """

    def __init__(self, *measures: Measure) -> None:
        self._count, self._total = 0, Measure(0, np.zeros(()))
        self._lacking: str | None = None
        for measure in measures:
            self.add(measure)

    def add(self, measure: Measure) -> None:
        total, slack = self._total, measure.slack
        assert total.influence is not None
        if measure.influence is None:
            self._lacking = self._lacking if measure.unasked else measure.reason
            return
        if measure.value in (0, 1) or (measure.related and measure.units < _FEW_UNITS):
            # Two of two right varies by nothing, and proves little: add two of each outcome.
            slack += 2 * (measure.units + 2) / (measure.units + 4) ** 3
        sums = total.influence + measure.influence, total.units + measure.units
        self._total = Measure(total.value + measure.value, *sums, slack=total.slack + slack)
        self._count += 1

    def measure(self) -> Measure:
        total, count = self._total, self._count
        if self._lacking:
            return undefined(f"for one of the classes, {self._lacking}")
        if not count or total.influence is None:
            return undefined("it is defined for no class")
        influence, slack = total.influence / count, total.slack / count**2
        return Measure(total.value / count, influence, total.units, slack=slack)


def _needing_both(metric: Callable[[Cases], Measure]) -> Callable[[Cases], Measure]:
    def checked(cases: Cases) -> Measure:
        if cases.truth.all() or not cases.truth.any():
            return undefined(_NO_NEGATIVE if cases.truth.any() else _NO_POSITIVE)
        return metric(cases)

    return checked


def _auroc(cases: Cases) -> Measure:
    rank, positive, negative = cases.ties
    beats = 1 - (negative.cumsum() - negative / 2) / negative.sum()
    beaten = (positive.cumsum() - positive / 2) / positive.sum()
    value = float((positive * beats).sum() / positive.sum())
    pulls = (beats - value) / positive.sum(), (beaten - value) / negative.sum()
    return cases.of_both(value, np.where(cases.truth, pulls[0][rank], pulls[1][rank]))


def _average_precision(cases: Cases) -> Measure:
    rank, positive, negative = cases.ties
    called = (positive + negative).cumsum()
    precision = positive.cumsum() / called
    value = float((positive * precision).sum() / positive.sum())

    def at_or_below(terms: np.ndarray) -> np.ndarray:
        return terms[::-1].cumsum()[::-1][rank]

    # An image also moves the precision at every threshold that lets it in.
    own = cases.truth * (precision[rank] - value + at_or_below(positive / called))
    influence = (own - at_or_below(positive * precision / called)) / positive.sum()
    return cases.of_both(value, influence)


def _brier(cases: Cases) -> Measure:
    return share(cases, (cases.probability - cases.truth) ** 2, np.ones_like(cases.truth), "")


def _calibration(cases: Cases, slope: bool) -> Measure:
    """Logistic regression of the truth on the logit: its slope, or its intercept at slope 1."""
    logits, truth = cases.logits, cases.truth
    inside, outside = logits[truth], logits[~truth]
    if slope and (inside.min() >= outside.max() or inside.max() <= outside.min()):
        return undefined("the probabilities part the classes wholly, or not at all")
    design = np.stack([np.ones_like(logits), logits] if slope else [np.ones_like(logits)])
    offset, weights = logits * (not slope), np.zeros(len(design))

    def linear(weights: np.ndarray) -> np.ndarray:
        return offset + np.einsum("k,kn->n", weights, design)

    def loss(z: np.ndarray) -> float:
        return float((np.logaddexp(0, z) - truth * z).sum())

    z = linear(weights)
    least = loss(z)
    for _ in range(_MOST_STEPS):
        fitted = expit(z)
        curvature = np.einsum("kn,ln->kl", design * (fitted * (1 - fitted)), design)
        pulls = np.einsum("kl,ln->kn", np.linalg.pinv(curvature), design * (truth - fitted))
        step = pulls.sum(1)
        if np.abs(step).max() < 1e-9:
            return cases.of_both(float(weights[-1]), pulls[-1])
        # Newton's whole step overshoots where the model is very sure.
        while (lower := loss(z := linear(weights + step))) > least + 1e-9 * (1 + least):
            step /= 2
        weights, least = weights + step, lower
    return undefined("the fit did not converge")


def _sensitivity(cases: Cases) -> Measure:
    return share(cases, cases.called, cases.truth, _NO_POSITIVE)


def _specificity(cases: Cases) -> Measure:
    return share(cases, ~cases.called, ~cases.truth, _NO_NEGATIVE)


def _f1(cases: Cases) -> Measure:
    either, both = cases.truth | cases.called, cases.truth & cases.called
    overlap = share(cases, both, either, "no image is of the class, or was called so")
    if overlap.influence is None:
        return overlap
    scale = 1 + overlap.value
    return replace(
        overlap, value=2 * overlap.value / scale, influence=2 * overlap.influence / scale**2
    )


def _balanced_accuracy(cases: Cases) -> Measure:
    return replace(Mean(_sensitivity(cases), _specificity(cases)).measure(), units=2 * cases.rarer)


_decided = partial(Metric, at_decision=True, share=True)
METRICS = (
    Metric("auroc", "AUROC", _needing_both(_auroc)),
    Metric("average_precision", "Average precision", _needing_both(_average_precision)),
    Metric("brier", "Brier score", _brier),
    Metric(
        "calibration_slope",
        "Calibration slope",
        _needing_both(partial(_calibration, slope=True)),
        bounded=False,
    ),
    Metric(
        "calibration_intercept",
        "Calibration intercept",
        _needing_both(partial(_calibration, slope=False)),
        bounded=False,
    ),
    _decided("sensitivity", "Sensitivity", _sensitivity),
    _decided("specificity", "Specificity", _specificity),
    _decided("ppv", "PPV", lambda c: share(c, c.truth, c.called, "no image was called the class")),
    _decided("npv", "NPV", lambda c: share(c, ~c.truth, ~c.called, "every image was called so")),
    _decided("f1", "F1", _f1),
    _decided(
        "accuracy", "Accuracy", lambda c: share(c, c.truth == c.called, np.ones_like(c.truth), "")
    ),
    _decided("balanced_accuracy", "Balanced accuracy", _needing_both(_balanced_accuracy)),
)
BY_NAME = {metric.name: metric for metric in METRICS}
