"""Two ways to score the looks of images for an attribute that nobody has labelled."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace

import numpy as np
from scipy.special import expit, logit

# A statistic counts up to so many deviations from its mean, so that one odd image decides nothing.
_FURTHEST = 3
_FLAT = 1e-5
# Added to the variances, since many statistics say nearly the same.
_PROBE_RIDGE, _GROUPS_RIDGE = 0.3, 0.1
_COMPONENTS, _ROUNDS = 12, 40
_RAREST = 0.02
_FOLDS = 5


@dataclass(frozen=True)
class Scorer:
    """A weighted sum of one view's statistics. An image that scores above 0 has the attribute."""

    view: str
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    offset: float = 0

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
        view, centre, scale, weights, offset = (arrays[one.name] for one in fields(Scorer))
        return Scorer(str(view), centre, scale, weights, float(offset))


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
    owners = np.unique(unit, return_inverse=True)[1]
    # The units that show the target are dealt first, so that every fold has its share of them.
    shows = np.bincount(owners, truth == target) / np.bincount(owners)
    folds = np.argsort(np.argsort(-shows, kind="stable"))[owners] % _FOLDS
    scores = np.zeros(len(truth))
    for fold in range(_FOLDS):
        out = folds == fold
        scores[out] = fit(view, looks[~out], truth[~out], target).scores(looks[out])
    return scores
