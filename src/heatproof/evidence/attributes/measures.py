"""Link, pull and cost, from arrays. Related rows have the same number in `unit`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from heatproof.stats import Estimate, linked_variance, wilson


def quantile(tests: float) -> float:
    """Of the normal curve, for intervals that all hold together 95 times in 100."""
    return float(-ndtri(0.025 / tests))


def effective_count(unit: np.ndarray) -> float:
    """Kish's: so many unrelated rows say as much, if a patient's rows are all alike."""
    return len(unit) ** 2 / float((np.bincount(unit) ** 2).sum()) if len(unit) else 0


def link(shares: tuple[float, float], counts: tuple[float, float], tests: float) -> Estimate:
    """The AUROC of having a value, from its `shares` in the class and outside it, which rest on
    so many unrelated rows. Their Wilson intervals are joined as Newcombe does."""
    ours, theirs = (wilson(*side, quantile(tests)) for side in zip(shares, counts, strict=True))
    value = (1 + ours.mean - theirs.mean) / 2
    down = math.hypot(ours.mean - ours.low, theirs.high - theirs.mean) / 2
    up = math.hypot(ours.high - ours.mean, theirs.mean - theirs.low) / 2
    return Estimate(value, value - down, value + up)


@dataclass(frozen=True)
class Comparison:
    """The rows that are `marked` against the others, only ever within a stratum.

    It keeps the strata that have both sides, numbered from 0. `sizes` is (strata, 2): the rows
    that are not marked, and those that are.
    """

    kept: np.ndarray
    marked: np.ndarray
    stratum: np.ndarray
    unit: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of(marked: np.ndarray, stratum: np.ndarray, unit: np.ndarray) -> "Comparison":
        """A row whose `stratum` is negative is left out."""
        known = stratum >= 0
        kept = np.isin(stratum, np.intersect1d(stratum[known & marked], stratum[known & ~marked]))
        strata, place = np.unique(stratum[kept], return_inverse=True)
        sizes = np.bincount(2 * place + marked[kept], minlength=2 * len(strata)).reshape(-1, 2)
        return Comparison(kept, marked[kept], place, unit[kept], sizes)

    @property
    def crossed(self) -> int:
        """The unrelated images or patients on the smaller side of each stratum."""
        return int(np.bincount(self._members[0]).reshape(-1, 2).min(1).sum())

    @cached_property
    def _cell(self) -> np.ndarray:
        return 2 * self.stratum + self.marked

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """For each unit in each cell: the cell, and how many rows the unit has there."""
        cells = max(self.sizes.size, 1)
        pairs, rows = np.unique(self.unit * cells + self._cell, return_counts=True)
        return pairs % cells, rows

    @cached_property
    def _counts(self) -> np.ndarray:
        """Each cell's `effective_count`."""
        cell, rows = self._members
        return self.sizes**2 / np.bincount(cell, rows**2).reshape(-1, 2)

    @property
    def _weights(self) -> np.ndarray:
        return self.sizes.min(1) / self.sizes.min(1).sum()

    def auroc(self, scores: np.ndarray, tests: float = 1) -> Estimate:
        """The mean of the strata's AUROCs, each weighed by the count of its smaller side."""
        if not len(self.sizes):
            return Estimate(math.nan)
        (area, influence), weights = self._area(scores), self._weights
        # DeLong's variance vanishes for a few cases that all agree, so Mann and Whitney's for no
        # difference is its floor.
        counts = self._counts
        count = 0.25 / float(weights**2 @ ((counts.sum(1) + 1) / (12 * counts.prod(1))))
        if (variance := linked_variance(influence, self.unit)) > 1e-20:
            count = min(count, area * (1 - area) / variance)
        return wilson(area, count, quantile(tests))

    def auroc_change(self, before: np.ndarray, after: np.ndarray) -> Estimate:
        """From one model's scores of the rows to another's."""
        if not len(self.sizes):
            return Estimate(math.nan)
        first, second = self._area(before), self._area(after)
        reach = quantile(1) * math.sqrt(linked_variance(second[1] - first[1], self.unit))
        change = second[0] - first[0]
        return Estimate(change, change - reach, change + reach).within(-1, 1)

    def _area(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """And each row's influence on it."""
        values, cell = pd.Series(scores[self.kept]), self._cell
        below = (values.groupby(self.stratum).rank() - values.groupby(cell).rank()).to_numpy()
        beats = below / self.sizes.ravel()[cell ^ 1]
        areas, influence = self._means(np.where(self.marked, beats, 1 - beats))
        return float(np.clip(self._weights @ areas[:, 1], 0, 1)), influence

    def means(self, values: np.ndarray, tests: float = 1) -> tuple[float, float, Estimate]:
        """Of the marked rows and of the others, weighed as in `auroc`; and their difference."""
        if not len(self.sizes):
            return math.nan, math.nan, Estimate(math.nan)
        means, influence = self._means(values[self.kept])
        others, ours = map(float, self._weights @ means)
        variance = linked_variance(np.where(self.marked, influence, -influence), self.unit)
        # A row that is alone on its side shows no spread, so it is given that of the others.
        off = values[self.kept] - means.ravel()[self._cell]
        spread = off @ off / max(len(off) - self.sizes.size, 1)
        variance += spread * float(self._weights**2 @ (self.sizes == 1).sum(1))
        gap, reach = ours - others, quantile(tests) * math.sqrt(variance)
        return ours, others, Estimate(gap, gap - reach, gap + reach)

    def _means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each side of each stratum, and each row's influence on their weighted sum."""
        cell, sizes = self._cell, self.sizes.ravel()
        means, counts = np.bincount(cell, values) / sizes, self._counts.ravel().clip(2)
        # Rows lie nearer their own mean than the true one, the more so the fewer they are.
        scale = self._weights.repeat(2) / sizes * np.sqrt(counts / (counts - 1))
        return means.reshape(-1, 2), (values - means[cell]) * scale[cell]
