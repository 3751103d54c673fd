"""Labels and predictions of a number side by side. It answers to what `Scores` does."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from heatproof.agreement import OF_NUMBERS, Pairs
from heatproof.analyses.performance.scores import ROW_COLUMNS, Evaluated
from heatproof.metrics import Metric
from heatproof.stats import Measure
from heatproof.task import Task


@dataclass(frozen=True)
class Values(Evaluated):
    """`truth` and `predicted` are (images,), in the label's units."""

    predicted: np.ndarray
    # By name, each training's values and their ensemble's.
    trainings: dict[str, "Values"] = field(default_factory=dict)

    def take(self, wanted: np.ndarray | pd.Series) -> "Values":
        rows = np.asarray(wanted)
        return replace(
            self,
            rows=self.rows.iloc[rows].reset_index(drop=True),
            truth=self.truth[rows],
            predicted=self.predicted[rows],
            trainings={name: values.take(rows) for name, values in self.trainings.items()},
        )

    def pairs(self, unit: np.ndarray) -> Pairs:
        return Pairs(self.truth, self.predicted, unit)

    def measures(self, unit: np.ndarray) -> Iterator[tuple[int | None, Metric, Measure]]:
        pairs = self.pairs(unit)
        return ((None, metric, metric.of(pairs)) for metric in OF_NUMBERS)

    def table(self) -> pd.DataFrame:
        return self.rows[ROW_COLUMNS].assign(label=self.truth, predicted=self.predicted)

    @classmethod
    def of(cls, rows: pd.DataFrame, task: Task, truth: ArrayLike, predicted: ArrayLike) -> "Values":
        sides = np.asarray(truth, float), np.asarray(predicted, float)
        return cls(rows.reset_index(drop=True), task, *sides)
