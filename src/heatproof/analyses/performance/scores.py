"""Labels and probabilities side by side: all that the figures of performance are made from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from heatproof.analyses.performance.measures import METRICS, Cases, Mean, Measure, Metric, share

_PREFIXES = ("label:", "probability:", "called:")


@dataclass(frozen=True)
class Scores:
    """`rows` has id, split, group, unit, leak and the user's columns.

    The arrays are (images, classes), and `truth` is NaN where a finding has no label. `exclusive`
    says that an image has one class, not any number of findings; its `classes` may leave out
    those that no image has. `thresholds` is NaN where the most probable class is called.
    """

    rows: pd.DataFrame
    classes: list[str]
    truth: np.ndarray
    probability: np.ndarray
    called: np.ndarray
    exclusive: bool
    thresholds: np.ndarray
    # By name, each training's scores and their ensemble's.
    trainings: dict[str, "Scores"] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, wanted: np.ndarray | pd.Series) -> "Scores":
        rows = np.asarray(wanted)
        return replace(
            self,
            rows=self.rows.iloc[rows].reset_index(drop=True),
            truth=self.truth[rows],
            probability=self.probability[rows],
            called=self.called[rows],
            trainings={name: scores.take(rows) for name, scores in self.trainings.items()},
        )

    def units(self) -> np.ndarray:
        return pd.factorize(self.rows["unit"])[0]

    def measure(self, place: int, metric: Metric, unit: np.ndarray) -> Measure:
        return next(self._measures(place, [metric], unit))

    def _measures(self, place: int, metrics: list[Metric], unit: np.ndarray) -> Iterator[Measure]:
        known = ~np.isnan(self.truth[:, place])
        columns = self.truth[known, place] == 1, self.probability[known, place].astype(float)
        cases = Cases(*columns, self.called[known, place], unit[known])
        for metric in metrics:
            measure = metric.of(cases) if known.any() else Measure(np.nan, reason="it has no label")
            if measure.influence is not None:
                influence = np.zeros(len(known))
                influence[known] = measure.influence
                measure = replace(measure, influence=influence)
            yield measure

    def measures(self, unit: np.ndarray) -> Iterator[tuple[int | None, Metric, Measure]]:
        """Each class's, and then with None those over all classes."""
        totals = {metric.name: Mean() for metric in METRICS}
        for place in range(len(self.classes)):
            present = bool((self.truth[:, place] == 1).any())
            for metric, measure in zip(
                METRICS, self._measures(place, [*METRICS], unit), strict=True
            ):
                yield place, metric, measure
                if present and measure.influence is not None:
                    totals[metric.name].add(measure)
        means = {name: total.measure() for name, total in totals.items()}
        if self.exclusive:
            right, everyone = (self.called & (self.truth == 1)).any(1), np.ones(len(self), bool)
            means["accuracy"] = share(Cases(right, right, right, unit), right, everyone, "")
            means["balanced_accuracy"] = means["sensitivity"]
        for metric in METRICS:
            mean = means[metric.name]
            yield None, metric, replace(mean, units=min(mean.units, int(unit.max()) + 1))

    def by_patient(self) -> "Scores | None":
        """A finding takes a patient's highest probability, and is there if any image has it. A
        class takes the mean, and a patient whose images have several classes is left out."""
        named = self.take(self.rows["group"].notna())
        # Without every class's probability, a patient's most probable one is not known.
        partial = self.exclusive and np.abs(self.probability.sum(1) - 1).max() > 0.11
        if not len(named) or partial:
            return None
        patients = pd.factorize(named.rows["group"])[0]
        truth, probability, called = (
            pd.DataFrame(values).groupby(patients)
            for values in (named.truth, named.probability, named.called)
        )
        rows = named.rows.drop_duplicates("group").reset_index(drop=True)
        if not self.exclusive:
            arrays = (grouped.max().to_numpy() for grouped in (truth, probability, called))
            return Scores(rows, self.classes, *arrays, False, self.thresholds)  # type: ignore[call-arg]
        mean, labels = probability.mean().to_numpy(), truth.max().to_numpy()
        called_ = calls(mean, self.thresholds)
        scores = Scores(rows, self.classes, labels, mean, called_, True, self.thresholds)
        return scores.take(labels.sum(1) == 1) if (labels.sum(1) == 1).any() else None

    def at(self, thresholds: np.ndarray) -> "Scores":
        trainings = {name: scores.at(thresholds) for name, scores in self.trainings.items()}
        called = calls(self.probability, thresholds)
        return replace(self, called=called, thresholds=thresholds, trainings=trainings)

    def table(self) -> pd.DataFrame:
        arrays = self.truth.astype(np.float32), self.probability, self.called
        sides = [
            pd.DataFrame(values, columns=self.classes).add_prefix(prefix)
            for prefix, values in zip(_PREFIXES, arrays, strict=True)
        ]
        return pd.concat([self.rows[["id", "split", "group", "unit", "leak"]], *sides], axis=1)

    @classmethod
    def of_table(
        cls, table: pd.DataFrame, classes: list[str], exclusive: bool, thresholds: np.ndarray
    ) -> "Scores":
        truth, probability, called = (
            table[[prefix + name for name in classes]].to_numpy() for prefix in _PREFIXES
        )
        rows = table[["id", "split", "group", "unit", "leak"]].reset_index(drop=True)
        return cls(rows, classes, truth, probability, called, exclusive, thresholds)


def calls(probability: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Of two classes, one with a threshold decides for both."""
    lacking = np.isnan(thresholds)
    if lacking.all():
        return probability.argmax(1)[:, None] == np.arange(probability.shape[1])
    called = probability >= thresholds
    if lacking.any():
        called[:, lacking] = ~called.any(1, keepdims=True)
    return called
