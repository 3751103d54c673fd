"""Choosing each class's threshold on the validation split."""

import math
from dataclasses import dataclass

import numpy as np

from heatproof.analyses.performance.scores import Scores
from heatproof.data.splits import is_validation
from heatproof.errors import UsageError
from heatproof.task import Task

YOUDEN = "youden"
NO_THRESHOLD = "a number has no threshold. Leave --operating-point out."


@dataclass(frozen=True)
class OperatingPoint:
    """Each class's threshold, as a probability and as log odds; and the findings that keep the
    one that they had, since the validation split lacks them."""

    thresholds: np.ndarray
    cuts: np.ndarray
    unchosen: list[str]


def places_to_choose(task: Task) -> list[int]:
    """Of two classes, the positive one's threshold serves both."""
    if not task.has_classes:
        raise UsageError(NO_THRESHOLD)
    if task.exclusive:
        return [task.require_positive("--operating-point")]
    return list(range(len(task.classes)))


def choose_thresholds(scores: Scores, rule: str | float) -> OperatingPoint:
    """`rule` is `YOUDEN` or a sensitivity."""
    places, unchosen = places_to_choose(scores.task), []
    validation = scores.take(scores.rows["split"].map(is_validation).astype(bool))
    thresholds, cuts = np.array(scores.task.thresholds()), scores.cuts.copy()
    # A model is surer of an image that it was trained on, which would set the threshold too high.
    unseen = validation.take(validation.rows["leak"].isna())
    for place in places:
        usable = (own for own in (unseen, validation) if {0, 1} <= set(own.truth[:, place]))
        if (own := next(usable, None)) is None:
            unchosen.append(scores.classes[place])
            continue
        truth, odds = own.truth[:, place], own.log_odds[:, place]
        cuts[place] = _threshold(np.sort(odds[truth == 1]), np.sort(odds[truth == 0]), rule)
        thresholds[place] = own.probability[odds == cuts[place], place].min()
    if len(unchosen) == len(places):
        raise UsageError(
            "--operating-point chooses on the validation split, which must have images with and "
            "without the class. Give the data a split named val, or give --threshold."
        )
    return OperatingPoint(thresholds, cuts, unchosen)


def _threshold(ill: np.ndarray, well: np.ndarray, rule: str | float) -> float:
    """From sorted log odds. Among equals it is the highest."""
    if not isinstance(rule, str):
        return float(ill[-math.ceil(round(rule * len(ill), 9))])
    # Whole numbers, so that equals are equal.
    gains = np.searchsorted(well, ill) * len(ill) - np.searchsorted(ill, ill) * len(well)
    return float(ill[np.flatnonzero(gains == gains.max())[-1]])
