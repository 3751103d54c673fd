"""Each metric of one class against the rest, with every image's influence on it.

The functions of `truth` and `predicted` take class indices.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from heatproof.stats import Measure, Scale, share, share_among

T = TypeVar("T")

# Probabilities of 0 and 1 have no logit.
_EDGE = 1e-7
_MOST_STEPS = 100
# Fewer patients than this do not show how patients differ.
_FEW_UNITS = 5
# Balanced accuracy less than this share of the way from chance to 1 is "near chance".
_NEAR_CHANCE = 0.15
_ORDER_GAIN = 0.2
_FEWEST_PER_CLASS = 3

_NO_POSITIVE, _NO_NEGATIVE = "no image is of the class", "every image is of the class"
NO_LABEL = "it has no label"
_OF_THE_LABELS = (_NO_POSITIVE, _NO_NEGATIVE, NO_LABEL)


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
class Metric(Generic[T]):
    name: str
    title: str
    of: Callable[[T], Measure]
    scale: Scale = "bounded"
    lower_is_better: bool = False

    @property
    def at_decision(self) -> bool:
        return self.scale == "share"


def _share(cases: Cases, hits: np.ndarray, among: np.ndarray, lack: str) -> Measure:
    return share_among(hits, among, cases.unit) if among.any() else undefined(lack)


class Mean:
    """It keeps the measures' sum, since all their influences might not fit.

    A class for which the model's own answers leave a measure undefined leaves the mean so too:
    never calling a hard class would otherwise raise the mean PPV.
    """

    def __init__(self, measures: Iterable[Measure] = ()) -> None:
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
    return share((cases.probability - cases.truth) ** 2, cases.unit)


def _calibration(cases: Cases, slope: bool) -> Measure:
    """Logistic regression of the truth on the logit: its slope, or its intercept at slope 1."""
    logits, truth = cases.logits, cases.truth
    inside, outside = logits[truth], logits[~truth]
    if slope and (inside.min() >= outside.max() or inside.max() <= outside.min()):
        return undefined("the probabilities part the classes wholly, or not at all")
    design = np.stack([np.ones_like(logits), logits] if slope else [np.ones_like(logits)])
    offset, weights = 0 if slope else logits, np.zeros(len(design))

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
    return _share(cases, cases.called, cases.truth, _NO_POSITIVE)


def _specificity(cases: Cases) -> Measure:
    return _share(cases, ~cases.called, ~cases.truth, _NO_NEGATIVE)


def _f1(cases: Cases) -> Measure:
    either, both = cases.truth | cases.called, cases.truth & cases.called
    overlap = _share(cases, both, either, "no image is of the class, or was called so")
    if overlap.influence is None:
        return overlap
    scale = 1 + overlap.value
    return replace(
        overlap, value=2 * overlap.value / scale, influence=2 * overlap.influence / scale**2
    )


def _balanced_accuracy(cases: Cases) -> Measure:
    both = Mean([_sensitivity(cases), _specificity(cases)])
    return replace(both.measure(), units=2 * cases.rarer)


_decided = partial(Metric, scale="share")
METRICS: tuple[Metric[Cases], ...] = (
    Metric("auroc", "AUROC", _needing_both(_auroc)),
    Metric("average_precision", "Average precision", _needing_both(_average_precision)),
    Metric("brier", "Brier score", _brier, lower_is_better=True),
    Metric(
        "calibration_slope",
        "Calibration slope",
        _needing_both(partial(_calibration, slope=True)),
        "unbounded",
    ),
    Metric(
        "calibration_intercept",
        "Calibration intercept",
        _needing_both(partial(_calibration, slope=False)),
        "unbounded",
    ),
    _decided("sensitivity", "Sensitivity", _sensitivity),
    _decided("specificity", "Specificity", _specificity),
    _decided("ppv", "PPV", lambda c: _share(c, c.truth, c.called, "no image was called the class")),
    _decided("npv", "NPV", lambda c: _share(c, ~c.truth, ~c.called, "every image was called so")),
    _decided("f1", "F1", _f1),
    _decided("accuracy", "Accuracy", lambda c: share(c.truth == c.called, c.unit)),
    _decided("balanced_accuracy", "Balanced accuracy", _needing_both(_balanced_accuracy)),
)
BY_NAME = {metric.name: metric for metric in METRICS}


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """The cells of the confusion matrix that are not 0."""
    cells = pd.DataFrame({"label": truth, "predicted": predicted}).value_counts().sort_index()
    table = cells.rename("images").reset_index()
    names = np.array(classes, dtype=object)
    return table.assign(label=names[table["label"]], predicted=names[table["predicted"]])


def _each_class(truth: np.ndarray, predicted: np.ndarray) -> Iterator[Cases]:
    """For each class that has images, those that are of it or called so: the others move neither
    its precision nor its recall."""
    for index in np.unique(truth):
        rows = np.flatnonzero((truth == index) | (predicted == index))
        called = predicted[rows] == index
        yield Cases(truth[rows] == index, called, called, np.arange(len(rows)))


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    names = {"precision": "ppv", "recall": "sensitivity", "f1": "f1"}
    return pd.DataFrame(
        [
            {"class": classes[index], "images": cases.truth.sum()}
            | {column: BY_NAME[name].of(cases).value for column, name in names.items()}
            for index, cases in zip(np.unique(truth), _each_class(truth, predicted), strict=True)
        ],
        columns=["class", "images", *names],
    )


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean([_sensitivity(cases).value for cases in _each_class(truth, predicted)]))


def chance(truth: np.ndarray, class_count: int) -> float:
    """The balanced accuracy of guessing among the data's classes; the model's if it has one."""
    present = len(np.unique(truth))
    return 1 / (present if present > 1 else class_count)


def commonest_share(truth: np.ndarray) -> float:
    """The accuracy of always naming the commonest class."""
    return float(np.bincount(truth).max() / len(truth))


def near_chance(truth: np.ndarray, predicted: np.ndarray, class_count: int) -> bool:
    guess = chance(truth, class_count)
    return balanced_accuracy(truth, predicted) < guess + _NEAR_CHANCE * (1 - guess)


def fitting_order(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]
) -> tuple[list[str], float] | None:
    """Another order of the class names that fits far better, and the accuracy that it gives."""
    from scipy.optimize import linear_sum_assignment

    present, rows, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    if len(present) < 2 or sizes.min() < _FEWEST_PER_CLASS:
        return None
    recall = np.zeros((len(present), len(classes)))
    np.add.at(recall, (rows, predicted), 1 / sizes[rows])
    _, outputs = linear_sum_assignment(recall, maximize=True)
    fitted = float(recall[np.arange(len(present)), outputs].mean())
    if fitted < max(0.6, balanced_accuracy(truth, predicted) + _ORDER_GAIN):
        return None
    placed = dict(zip(outputs.tolist(), present.tolist(), strict=True))
    # A name with no images stays where it is, unless its place was taken.
    spare = iter(sorted(set(placed) - set(placed.values())))
    order = [
        placed.get(output, output) if output in placed or output not in present else next(spare)
        for output in range(len(classes))
    ]
    return [classes[index] for index in order], float((outputs[rows] == predicted).mean())


def share_inside(heatmap: np.ndarray, mask: np.ndarray) -> float:
    """The share of positive relevance inside the mask; NaN if there is none anywhere."""
    positive = heatmap.clip(0).astype(np.float64)
    return float(positive[mask].sum() / positive.sum()) if positive.any() else math.nan
