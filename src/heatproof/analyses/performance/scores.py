"""Labels and probabilities side by side: all that the figures of performance are made from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from heatproof.agreement import OF_GRADES, Pairs
from heatproof.metrics import METRICS, NO_LABEL, Cases, Mean, Metric, undefined
from heatproof.stats import Measure, share
from heatproof.task import Task

ROW_COLUMNS = ["id", "split", "group", "unit", "leak"]
_PREFIXES = ("label:", "probability:", "called:", "log_odds:")
_MIRRORED = ("auroc", "brier", "calibration_slope")


@dataclass(frozen=True)
class Evaluated:
    """Labelled images. `rows` has the `ROW_COLUMNS` and the user's columns."""

    rows: pd.DataFrame
    task: Task
    truth: np.ndarray

    @property
    def classes(self) -> list[str]:
        return list(self.task.classes) if self.task.has_classes else []

    def __len__(self) -> int:
        return len(self.rows)

    def units(self) -> np.ndarray:
        return pd.factorize(self.rows["unit"])[0]


@dataclass(frozen=True)
class Scores(Evaluated):
    """The arrays are (images, classes), and `truth` is NaN where a finding has no label.

    Images are ranked and called by their `log_odds`, which differ where probabilities round to 0
    or 1. The `task` may leave out classes that no image has. `cuts` are the log odds from which
    each class is called, or NaN where the most probable one is.
    """

    probability: np.ndarray
    called: np.ndarray
    log_odds: np.ndarray
    cuts: np.ndarray
    # By name, each training's scores and their ensemble's.
    trainings: dict[str, "Scores"] = field(default_factory=dict)
    # A file may hold predicted grades alone. They then stand here as certainties.
    has_probabilities: bool = True

    def take(self, wanted: np.ndarray | pd.Series) -> "Scores":
        rows = np.asarray(wanted)
        return replace(
            self,
            rows=self.rows.iloc[rows].reset_index(drop=True),
            truth=self.truth[rows],
            probability=self.probability[rows],
            called=self.called[rows],
            log_odds=self.log_odds[rows],
            trainings={name: scores.take(rows) for name, scores in self.trainings.items()},
        )

    def pairs(self, unit: np.ndarray) -> Pairs:
        """Of grades."""
        truth, called = (side.argmax(1).astype(float) for side in (self.truth, self.called))
        return Pairs(truth, called, unit, len(self.classes))

    def measure(self, place: int, metric: Metric, unit: np.ndarray) -> Measure:
        return next(self._measures(place, [metric], unit))

    def _measures(self, place: int, metrics: list[Metric], unit: np.ndarray) -> Iterator[Measure]:
        known = ~np.isnan(self.truth[:, place])
        columns = self.truth[known, place] == 1, self.probability[known, place].astype(float)
        cases = Cases(
            *columns,
            self.called[known, place],
            unit[known],
            self.log_odds[known, place].astype(float),
        )
        for metric in metrics:
            measure = metric.of(cases) if known.any() else undefined(NO_LABEL)
            if measure.influence is not None:
                influence = np.zeros(len(known))
                influence[known] = measure.influence
                measure = replace(measure, influence=influence)
            yield measure

    def measures(self, unit: np.ndarray) -> Iterator[tuple[int | None, Metric, Measure]]:
        """Each class's, and then with None those over all classes."""
        if self.task.kind == "grades":
            pairs = self.pairs(unit)
            yield from ((None, metric, metric.of(pairs)) for metric in OF_GRADES)
        metrics = [metric for metric in METRICS if metric.at_decision or self.has_probabilities]
        totals = {metric.name: Mean() for metric in metrics}
        for place in range(len(self.classes)):
            present = bool((self.truth[:, place] == 1).any())
            for metric, measure in zip(metrics, self._measures(place, metrics, unit), strict=True):
                yield place, metric, measure
                if present:
                    totals[metric.name].add(measure)
        means = {name: total.measure() for name, total in totals.items()}
        if self.task.exclusive:
            means["accuracy"] = share((self.called == (self.truth == 1)).all(1), unit)
            means["balanced_accuracy"] = means["sensitivity"]
            means["calibration_intercept"] = undefined("the classes' intercepts offset each other")
        if self.task.exclusive and len(self.classes) == 2 and self.has_probabilities:
            # Either class has the same, so their mean must not get another interval.
            mirrored = [metric for metric in metrics if metric.name in _MIRRORED]
            found = self._measures(self.task.positive or 0, mirrored, unit)
            means |= {metric.name: own for metric, own in zip(mirrored, found, strict=True)}
        for metric in metrics:
            mean = means[metric.name]
            yield None, metric, replace(mean, units=min(mean.units, int(unit.max()) + 1))

    def at(self, cuts: np.ndarray) -> "Scores":
        trainings = {name: scores.at(cuts) for name, scores in self.trainings.items()}
        return replace(self, called=calls(self.log_odds, cuts), cuts=cuts, trainings=trainings)

    def table(self) -> pd.DataFrame:
        arrays = self.truth.astype(np.float32), self.probability, self.called, self.log_odds
        sides = [
            pd.DataFrame(values, columns=self.classes).add_prefix(prefix)
            for prefix, values in zip(_PREFIXES, arrays, strict=True)
        ]
        return pd.concat([self.rows[ROW_COLUMNS], *sides], axis=1)

    @classmethod
    def of_table(cls, table: pd.DataFrame, task: Task, cuts: np.ndarray) -> "Scores":
        truth, probability, called, log_odds = (
            table[[prefix + name for name in task.classes]].to_numpy() for prefix in _PREFIXES
        )
        rows = table[ROW_COLUMNS].reset_index(drop=True)
        return cls(rows, task, truth, probability, called, log_odds, cuts)


def log_odds_of_mean(chances_for: np.ndarray, chances_against: np.ndarray) -> np.ndarray:
    """From the means of `both_chances`."""
    with np.errstate(divide="ignore"):
        return np.log(chances_for) - np.log(chances_against)


def both_chances(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities for and against. Where one rounds to 1, the other is still exact."""
    return expit(log_odds.astype(float)), expit(-log_odds.astype(float))


def calls(log_odds: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Of two classes, one with a cut decides for both."""
    lacking = np.isnan(cuts)
    if lacking.all():
        return log_odds.argmax(1)[:, None] == np.arange(log_odds.shape[1])
    called = log_odds >= cuts
    if lacking.any():
        called[:, lacking] = ~called.any(1, keepdims=True)
    return called
