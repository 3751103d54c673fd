"""Choosing each class's threshold on the validation split."""

import math

import numpy as np

from heatproof.analyses.performance.scores import Scores
from heatproof.data.labels.classes import yes_class
from heatproof.errors import UsageError

YOUDEN = "youden"


def positive_place(classes: list[str]) -> int:
    """Of two classes, the one whose name says yes, or else the second."""
    yes = yes_class(classes) if len(classes) == 2 else None
    return len(classes) - 1 if yes is None else yes


def choose_thresholds(scores: Scores, rule: str | float) -> np.ndarray:
    """`rule` is `YOUDEN` or a sensitivity. Of two classes, the positive one's serves both."""
    count = len(scores.classes)
    if scores.exclusive and count != 2:
        raise UsageError("--operating-point needs two classes, or findings named by --output.")
    validation = scores.take(scores.rows["split"] == "val")
    places = [positive_place(scores.classes)] if scores.exclusive else range(count)
    thresholds = np.full(count, np.nan) if scores.exclusive else scores.thresholds.copy()
    chosen = 0
    for place in places:
        truth, shares = validation.truth[:, place], validation.probability[:, place]
        ill, well = np.sort(shares[truth == 1]), np.sort(shares[truth == 0])
        # A finding that the validation split lacks keeps its threshold.
        if len(ill) and len(well):
            thresholds[place], chosen = _threshold(ill, well, rule), chosen + 1
    if not chosen:
        raise UsageError(
            "--operating-point chooses on the validation split, which must have images with and "
            "without the class. Give the data a split named val, or give --threshold."
        )
    return thresholds


def _threshold(ill: np.ndarray, well: np.ndarray, rule: str | float) -> float:
    """From sorted probabilities. Among equals it is the highest."""
    if not isinstance(rule, str):
        return float(ill[-math.ceil(round(rule * len(ill), 9))])
    # Whole numbers, so that equals are equal.
    gains = np.searchsorted(well, ill) * len(ill) - np.searchsorted(ill, ill) * len(well)
    return float(ill[np.flatnonzero(gains == gains.max())[-1]])
