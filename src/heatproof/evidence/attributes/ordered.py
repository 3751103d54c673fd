"""Cases whose labels have an order: grades, or a number in its quartiles.

Each cut of the scale, such as `moderate or higher`, stands where a class does. So an attribute is
linked if it tells the labels above some cut from those below.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from heatproof.data.labels.bins import ranges_of
from heatproof.evidence.attributes.attribute import Cases, Labelled, learnt_from

# So few patients that an attribute which is a mere range of the label has nobody to compare.
_UNITS_IN_STRATUM = 8
_UNITS_FOR_A_BEND, _MOST_BENDS = 25, 12


@dataclass(frozen=True)
class OrderedCases(Cases):
    """`classes` name the cuts, of which the first lies below every label, and `levels` the grades
    or ranges. `answers`, like the one column of `log_odds`, are the model's numbers or its expected
    grades."""

    levels: tuple[str, ...]

    @property
    def answers(self) -> np.ndarray:
        return self.log_odds[:, 0]

    @cached_property
    def targets(self) -> list[int]:
        """Cuts with no label between them are one."""
        return np.unique(self.true_classes(0))[1:].tolist()

    def true_classes(self, target: int, rows: Labelled | None = None) -> np.ndarray:
        return (rows or self.held_out).truth.sum(1).astype(int) - 1

    def class_names(self, target: int) -> tuple[str, ...]:
        return self.levels

    def targets_named(self, name: str) -> list[int]:
        """A number's quartiles end elsewhere in other data."""
        return super().targets_named(name) or self.targets[len(self.targets) // 2 :][:1]

    def scores(self, target: int) -> np.ndarray:
        return self.answers

    def outputs(self, target: int) -> np.ndarray:
        return self.pulled(target)


@dataclass(frozen=True)
class GradedCases(OrderedCases):
    scale = "grades"

    @staticmethod
    def of(
        rows: pd.DataFrame,
        listed: pd.DataFrame,
        grades: Sequence[str],
        expected: ArrayLike,
        called: ArrayLike,
    ) -> "GradedCases":
        """`truth` in `rows` and `listed` is a place among the `grades`, as `called` is."""
        places = np.arange(len(grades))
        return GradedCases(
            Labelled.of(rows, rows[["truth"]].to_numpy() >= places),
            np.asarray(expected, float)[:, None],
            np.asarray(called)[:, None] >= places,
            tuple(f"{name} or higher" for name in grades),
            True,
            None,
            *learnt_from(listed, listed[["truth"]].to_numpy() >= places),
            tuple(grades),
        )


@dataclass(frozen=True)
class NumberCases(OrderedCases):
    """An answer is set against what the model usually answers for that label. Its plain error
    would not do: a sound model errs towards the mean, and so with all that goes with the label."""

    values: np.ndarray
    scale = "number"

    @staticmethod
    def of(rows: pd.DataFrame, listed: pd.DataFrame, answers: ArrayLike) -> "NumberCases":
        """`truth` in `rows` and `listed` is the number."""
        ranges = ranges_of(listed.set_index("id")["truth"].astype(float)).cat
        places = np.arange(len(ranges.categories))
        own, every = (
            ranges.codes[part["id"]].to_numpy()[:, None] >= places for part in (rows, listed)
        )
        return NumberCases(
            Labelled.of(rows, own),
            np.asarray(answers, float)[:, None],
            own,
            tuple(f"{name.partition(' to ')[0]} or more" for name in ranges.categories),
            True,
            None,
            *learnt_from(listed, every),
            tuple(ranges.categories),
            rows["truth"].to_numpy(float),
        )

    @cached_property
    def _units(self) -> int:
        return len(np.unique(self.held_out.unit))

    @cached_property
    def _residuals(self) -> np.ndarray:
        """From a line that bends at quantiles of the label, since models flatten at the ends."""
        bends = min(self._units // _UNITS_FOR_A_BEND, _MOST_BENDS)
        knots = np.unique(np.quantile(self.values, np.linspace(0, 1, bends + 2)))
        if len(knots) < 2:
            return self.answers - self.answers.mean()
        knots = np.pad(knots, 1, "edge")
        basis = scipy.interpolate.BSpline.design_matrix(self.values, knots, 1).toarray()
        residuals = self.answers - basis @ np.linalg.lstsq(basis, self.answers, rcond=None)[0]
        # Or the rounding errors of a model that is exactly a line would be ranked.
        return np.where(np.abs(residuals) > 1e-6 * np.abs(self.answers).max(), residuals, 0)

    def strata(self, target: int) -> np.ndarray:
        """Neighbours on the scale, since the errors' spread and skew change along it."""
        count = max(self._units // _UNITS_IN_STRATUM, 1)
        return (
            (pd.Series(self.values).rank().to_numpy() - 1).astype(int) * count // len(self.values)
        )

    def pulled(self, target: int) -> np.ndarray:
        return self._residuals

    def merits(self, target: int) -> tuple[str, np.ndarray]:
        return "error", np.abs(self.answers - self.values)
