"""The training images by class and group, and how a cure is rated on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from heatproof.evidence.attributes.measures import Comparison
from heatproof.repairing.results import TriedCure

_MOST_VALUES = 50
# A cell is weighed as if it had so many more cases, and is judged from twice as many.
_SMALL_CELL = 3
_PULL_LEFT = 0.1
# The AUROC within groups. Answers at random have no pull either.
_LEAST_SKILL = 0.55


@dataclass(frozen=True)
class Cells:
    """For each image: its class's place among those `present`, and its group of each attribute,
    or -1 where that is not known."""

    present: np.ndarray
    truth: np.ndarray
    attributes: list[np.ndarray]

    @staticmethod
    def of(truth: np.ndarray, attributes: Sequence[np.ndarray]) -> "Cells":
        present, places = np.unique(truth, return_inverse=True)
        return Cells(present, places, [_commonest(np.asarray(codes, int)) for codes in attributes])

    @cached_property
    def classes(self) -> np.ndarray:
        """(images, classes): 1 for its own."""
        return np.eye(len(self.present))[self.truth]

    @cached_property
    def group(self) -> np.ndarray:
        """Of all attributes at once."""
        codes = np.array([np.zeros_like(self.truth), *self.attributes])
        return np.unique(codes, axis=1, return_inverse=True)[1].ravel()

    @cached_property
    def cell(self) -> np.ndarray:
        return self.truth * (self.group.max() + 1) + self.group

    def weights(self, even_groups: bool = True) -> np.ndarray:
        """Under these the classes count alike, and so do the groups in each."""
        cell = self.cell if even_groups else self.truth
        weight = 1 / (np.bincount(cell)[cell] + _SMALL_CELL)
        weight /= np.bincount(self.truth, weight)[self.truth]
        return weight / weight.mean()

    def offsets(self, class_count: int) -> np.ndarray:
        """(images, classes): what its group adds to each class's log probability."""
        counts = np.zeros((self.group.max() + 1, class_count))
        np.add.at(counts, (self.group, self.present[self.truth]), 1)
        overall = (counts.sum(0) + 1) / (counts.sum() + class_count)
        shares = (counts + overall) / (counts.sum(1, keepdims=True) + 1)
        return np.log(shares / overall)[self.group]

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Inside the classes: whether an image's value goes with a class, for each attribute.

        Values that lean alike are one side, since a few crossed cases each would give only noise.
        """
        sides = [
            np.append(leans, np.nan)[codes]
            for codes in self.attributes
            for leans in _divisions(codes, self.classes)
        ]
        contrasts = self.inside_classes(np.reshape(sides, (len(sides), len(self.truth))).T)
        return contrasts[:, contrasts.any(0)]

    def auroc_within(self, scores: np.ndarray, unit: np.ndarray) -> float:
        """Between images of one group, as the mean over the classes."""
        areas = [
            Comparison.of(self.truth == place, self.group, unit).auroc(own).mean
            for place, own in enumerate(scores.T)
        ]
        return float(pd.Series(areas).mean())

    def inside_classes(self, values: np.ndarray) -> np.ndarray:
        """Less the mean of each image's class, and 0 where not known."""
        frame = pd.DataFrame(values)
        return (frame - frame.groupby(self.truth).transform("mean")).fillna(0).to_numpy()


def rate(
    name: str,
    words: str,
    log_odds: np.ndarray,
    truth: np.ndarray,
    unit: np.ndarray,
    attributes: Sequence[np.ndarray],
) -> TriedCure:
    """It passes if no attribute pulls, and the classes are still told apart within the groups."""
    cells, unit = Cells.of(truth, attributes), pd.factorize(unit)[0]
    own = log_odds[:, cells.present]
    pulls = [_pull(own, codes, cells, unit) for codes in cells.attributes]
    pull = max(filter(np.isfinite, pulls), key=lambda one: abs(one - 0.5), default=np.nan)
    right = pd.Series(log_odds.argmax(1) == truth).groupby(cells.cell)
    worst = right.mean()[right.size() >= min(2 * _SMALL_CELL, right.size().max())].min()
    skill = cells.auroc_within(own, unit)
    passed = bool(abs(pull - 0.5) <= _PULL_LEFT and skill >= _LEAST_SKILL)
    return TriedCure(name=name, words=words, worst_group=float(worst), pull=pull, passed=passed)


def _commonest(codes: np.ndarray) -> np.ndarray:
    """Numbered from 0. The rarer values of many are taken as one."""
    common = pd.Series(codes[codes >= 0]).value_counts().index[:_MOST_VALUES]
    places = common.sort_values().get_indexer(codes)
    return np.where((places < 0) & (codes >= 0), len(common), places)


def _excess(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(classes, values): how many more images have both than if they had no link."""
    counts = classes.T @ (codes[:, None] == np.arange(codes.max() + 1))
    return counts - np.outer(counts.sum(1), counts.sum(0)) / max(counts.sum(), 1)


def _divisions(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each class, which values go with it. A division and its opposite are one."""
    if codes.max() < 2:
        return np.array([[False, True]])
    leans = _excess(codes, classes) > 0
    return np.unique(leans ^ leans[:, :1], axis=0)


def _pull(log_odds: np.ndarray, codes: np.ndarray, cells: Cells, unit: np.ndarray) -> float:
    """For the class that the attribute tells best."""
    excess = _excess(codes, cells.classes)
    place = np.abs(excess).sum(1).argmax()
    has = np.append(excess[place] > 0, False)[codes]
    comparison = Comparison.of(has, np.where(codes >= 0, cells.truth, -1), unit)
    return comparison.auroc(log_odds[:, place]).mean
