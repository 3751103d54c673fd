"""How images are scored for an attribute that nobody has labelled, and two ways to fit that."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from heatproof.stats import folds_by_unit

# A statistic counts up to so many deviations from its mean, so that one odd image decides nothing.
_FURTHEST = 3
_FLAT = 1e-5
# Added to the variances, since many statistics say nearly the same.
_PROBE_RIDGE, _GROUPS_RIDGE = 0.3, 0.1
_COMPONENTS, _ROUNDS = 12, 40
_RAREST = 0.02
_FOLDS = 5
# Groups are clear if their means lie so many deviations apart. One bell curve, cut in two, has 2.7.
_CLEAR = 4
# Fewer images than this share go against their class by wrong labels alone.
_FEWEST_CROSSED = 0.07
# Hard cases lie between their classes, and so show less than this share of the groups' distance.
_WHOLE_WAY = 0.75


@dataclass(frozen=True)
class Scorer:
    """A weighted sum of one view's statistics. An image that scores above 0 has the attribute."""

    view: str
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    offset: float = 0
    # Of a view that a model gives: its name, if it can be loaded by one, and which weights it had.
    model: str = ""
    fingerprint: str = ""
    # The images that were scored with that model, and their scores.
    pixel_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, str))
    known: np.ndarray = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def standardising(view: str, looks: np.ndarray) -> "Scorer":
        looks = np.nan_to_num(looks).astype(float)
        scale = np.where(looks.std(0) > _FLAT, looks.std(0), np.inf)
        return Scorer(view, looks.mean(0), scale, np.zeros(len(scale)))

    def standard(self, looks: np.ndarray) -> np.ndarray:
        """A statistic that an image lacks counts as usual."""
        return np.nan_to_num((looks - self.centre) / self.scale).clip(-_FURTHEST, _FURTHEST)

    def scores(self, looks: np.ndarray) -> np.ndarray:
        return self.standard(looks) @ self.weights + self.offset

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in asdict(self).items()}

    @staticmethod
    def restored(arrays: Mapping[str, np.ndarray]) -> "Scorer":
        # Indexing by () gives an array itself, and the value of one that has no axis.
        names = [one.name for one in fields(Scorer) if one.name in arrays]
        values: dict[str, Any] = {name: arrays[name][()] for name in names}
        return Scorer(**values)


def natural_cut(scores: np.ndarray) -> float:
    """Otsu's: the one that leaves the least variance on its two sides."""
    ordered, sizes = np.sort(scores), np.arange(1, len(scores))
    if not len(sizes):
        return 0
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * sizes[::-1])
    return float(ordered[between.argmax() :][:2].mean())


def splits_classes(scores: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the scores fall into two clear groups, inside the classes as much as overall. A mark
    or a device does that. How severe a disease is does not."""
    rows = pd.DataFrame({"score": scores, "high": scores > natural_cut(scores), "truth": truth})
    cells = rows.groupby(["truth", "high"])["score"]
    smaller = cells.size().unstack(fill_value=0).min(axis=1)
    if rows["high"].nunique() < 2 or smaller.sum() < _FEWEST_CROSSED * len(rows):
        return False
    means = cells.mean().unstack()
    inside = ((means[True] - means[False]) * smaller).sum() / smaller.sum()
    overall = scores[rows["high"]].mean() - scores[~rows["high"]].mean()
    spread = (rows["score"] - cells.transform("mean")).std()
    return bool(inside >= max(_CLEAR * spread, _WHOLE_WAY * overall))


# From a view's name, its looks, each image's class and the target.
Fit = Callable[[str, np.ndarray, np.ndarray, int], Scorer]


def probe(view: str, looks: np.ndarray, truth: np.ndarray, target: int) -> Scorer:
    """Fisher's discriminant of the target against the other classes."""
    scorer = Scorer.standardising(view, looks)
    weights, offset = _discriminant(scorer.standard(looks), truth == target)
    return replace(scorer, weights=weights, offset=offset)


def _discriminant(values: np.ndarray, marked: np.ndarray) -> tuple[np.ndarray, float]:
    ours, theirs = values[marked].mean(0), values[~marked].mean(0)
    residuals = values - np.where(marked[:, None], ours, theirs)
    spread = residuals.T @ residuals / len(values) + _PROBE_RIDGE * np.eye(len(ours))
    weights = np.linalg.solve(spread, ours - theirs)
    return weights, float(-(ours + theirs) @ weights / 2)


def two_groups(view: str, looks: np.ndarray, truth: np.ndarray, target: int) -> Scorer:
    """The two groups that best explain the looks, beside the classes.

    In this mixture of Gaussians, an image's looks are its class's mean, plus one step if it is in
    the group, plus noise. So what a disease does to all its cases forms no group, and neither
    does a continuum of severity. It starts from the probe. The score knows no label: it is the
    log odds of the group at the mean of the classes, were both groups equally common.
    """
    scorer = Scorer.standardising(view, looks)
    _, place, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    values = scorer.standard(looks)
    axes = np.linalg.eigh(values.T @ values)[1][:, -_COMPONENTS:]
    values = values @ axes
    means = np.transpose([np.bincount(place, column) / sizes for column in values.T])
    residuals = values - means[place]
    spread = residuals.T @ residuals / len(values) + _GROUPS_RIDGE * np.eye(axes.shape[1])
    weights, offset = _discriminant(values, truth == target)
    member = expit(values @ weights + offset)
    for _ in range(_ROUNDS):
        shares = np.bincount(place, member) / sizes
        variance = np.average(shares * (1 - shares), weights=sizes) + _FLAT
        step = member @ residuals / len(values) / variance
        weights = np.linalg.solve(spread - variance * np.outer(step, step), step)
        # In each class, the groups meet halfway between their means.
        offsets = -(means + np.outer(0.5 - shares, step)) @ weights
        priors = logit(shares.clip(_RAREST, 1 - _RAREST))
        member = expit(values @ weights + (offsets + priors)[place])
    return replace(scorer, weights=axes @ weights, offset=float(offsets.mean()))


def out_of_fold(
    fit: Fit, view: str, looks: np.ndarray, truth: np.ndarray, target: int, unit: np.ndarray
) -> np.ndarray:
    """Each image's score from a fit to the others, less those of its `unit`."""
    folds = folds_by_unit(unit, truth != target, _FOLDS)
    scores = np.zeros(len(truth))
    for fold in range(_FOLDS):
        out = folds == fold
        scores[out] = fit(view, looks[~out], truth[~out], target).scores(looks[out])
    return scores
