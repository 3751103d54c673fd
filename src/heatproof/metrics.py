"""Predictions against labels, both as class indices; and a map against a mask."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

# Balanced accuracy less than this share of the way from chance to 1 is "near chance".
_NEAR_CHANCE = 0.15
_ORDER_GAIN = 0.2
_FEWEST_PER_CLASS = 3


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """The cells of the confusion matrix that are not 0."""
    cells = pd.DataFrame({"label": truth, "predicted": predicted}).value_counts().sort_index()
    table = cells.rename("images").reset_index()
    names = np.array(classes, dtype=object)
    return table.assign(label=names[table["label"]], predicted=names[table["predicted"]])


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """Precision, recall and F1 of each class that has images."""
    present = np.unique(truth)
    images, called, right = (
        pd.Series(np.bincount(values, minlength=len(classes))[present])
        for values in (truth, predicted, truth[truth == predicted])
    )
    table = pd.DataFrame({"class": [classes[index] for index in present], "images": images})
    return table.assign(
        precision=right / called, recall=right / images, f1=2 * right / (images + called)
    )


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(pd.Series(truth == predicted).groupby(truth).mean().mean())


def chance(truth: np.ndarray, class_count: int) -> float:
    """The balanced accuracy of guessing among the data's classes; the model's if it has one."""
    present = len(np.unique(truth))
    return 1 / (present if present > 1 else class_count)


def commonest_share(truth: np.ndarray) -> float:
    """The accuracy of always naming the commonest class."""
    return float(np.bincount(truth).max() / len(truth))


def near_chance(truth: np.ndarray, predicted: np.ndarray, class_count: int) -> bool:
    guess = chance(truth, class_count)
    return balanced_accuracy(truth, predicted) < guess + _NEAR_CHANCE * (1 - guess)


def fitting_order(
    truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]
) -> tuple[list[str], float] | None:
    """Another order of the class names that fits far better, and the accuracy that it gives."""
    from scipy.optimize import linear_sum_assignment

    present, rows, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    if len(present) < 2 or sizes.min() < _FEWEST_PER_CLASS:
        return None
    recall = np.zeros((len(present), len(classes)))
    np.add.at(recall, (rows, predicted), 1 / sizes[rows])
    _, outputs = linear_sum_assignment(recall, maximize=True)
    fitted = float(recall[np.arange(len(present)), outputs].mean())
    if fitted < max(0.6, balanced_accuracy(truth, predicted) + _ORDER_GAIN):
        return None
    placed = dict(zip(outputs.tolist(), present.tolist(), strict=True))
    # A name with no images stays where it is, unless its place was taken.
    spare = iter(sorted(set(placed) - set(placed.values())))
    order = [
        placed.get(output, output) if output in placed or output not in present else next(spare)
        for output in range(len(classes))
    ]
    return [classes[index] for index in order], float((outputs[rows] == predicted).mean())


def share_inside(heatmap: np.ndarray, mask: np.ndarray) -> float:
    """The share of positive relevance inside the mask; NaN if there is none anywhere."""
    positive = heatmap.clip(0).astype(np.float64)
    return float(positive[mask].sum() / positive.sum()) if positive.any() else math.nan
