"""Which labels the embeddings speak against, without training the network again."""

from dataclasses import dataclass

import numpy as np

from heatproof.evidence.label_probes import NEIGHBOURS, probe_labels
from heatproof.metrics import balanced_accuracy, near_chance

# With fewer, no probe learns a class from the others.
LEAST_UNITS = 5
# Of the mean probability that its class's labels get. Above it, a case is merely hard.
_MOST_DOUBTED_SHARE = 0.1


@dataclass(frozen=True)
class LabelDoubts:
    """A row for each image. One that is not `judged` keeps its label, and scores 0."""

    suggested: np.ndarray
    score: np.ndarray
    """One minus the given label's probability."""
    doubted: np.ndarray
    neighbours: np.ndarray
    """Rows of other units, the nearest first, and -1 where there are no more."""
    judged: np.ndarray
    """False without a finite embedding, or in a class of fewer than `LEAST_UNITS` units."""
    balanced_accuracy: float | None
    """Of the suggestions, against the given labels. None if nothing was judged."""
    can_tell: bool
    """False where that is near chance. Then nothing is doubted."""


def doubt_labels(embeddings: np.ndarray, labels: np.ndarray, units: np.ndarray) -> LabelDoubts:
    """Judge each of the `labels` (class numbers) by the images of other `units`.

    A unit is a patient together with all copies of their images.
    """
    owners = np.unique(units, return_inverse=True)[1]
    judged = _can_be_judged(embeddings, labels, owners)
    suggested, score = labels.copy(), np.zeros(len(labels))
    doubted, neighbours = np.zeros(len(labels), bool), np.full((len(labels), NEIGHBOURS), -1)
    classes, given = np.unique(labels[judged], return_inverse=True)
    if len(classes) < 2:
        return LabelDoubts(suggested, score, doubted, neighbours, doubted.copy(), None, False)
    rows = np.flatnonzero(judged)
    probabilities, nearest = probe_labels(embeddings[rows], given, owners[rows])
    likeliest = probabilities.argmax(1)
    can_tell = not near_chance(given, likeliest, len(classes))
    suggested[rows] = classes[likeliest]
    score[rows] = 1 - probabilities[np.arange(len(rows)), given]
    neighbours[rows] = np.where(nearest < 0, -1, rows[nearest])
    if can_tell:
        doubted[rows] = confidently_wrong(probabilities, given)
    accuracy = balanced_accuracy(given, likeliest)
    return LabelDoubts(suggested, score, doubted, neighbours, judged, accuracy, can_tell)


def _can_be_judged(embeddings: np.ndarray, labels: np.ndarray, owners: np.ndarray) -> np.ndarray:
    known = np.isfinite(embeddings).all(1)
    label_of_pair = np.unique(np.column_stack([labels, owners])[known], axis=0)[:, 0]
    classes, unit_counts = np.unique(label_of_pair, return_counts=True)
    return known & np.isin(labels, classes[unit_counts >= LEAST_UNITS])


def confidently_wrong(probabilities: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Confident learning (Northcutt, Jiang and Chuang, 2021): another class reaches the mean
    probability of its own images. Here the given class must also fall far below its mean."""
    own = probabilities[np.arange(len(given)), given]
    typical = np.bincount(given, own) / np.bincount(given)
    likeliest = probabilities.argmax(1)
    is_confident = probabilities.max(1) >= typical[likeliest]
    return (likeliest != given) & is_confident & (own < _MOST_DOUBTED_SHARE * typical[given])
