"""Which labels the embeddings speak against, without training the network again."""

from dataclasses import dataclass

import numpy as np

from heatproof.evidence.label_probes import NEIGHBOURS, assumed_noise, probe_labels
from heatproof.limits import LEAST_UNITS
from heatproof.metrics import balanced_accuracy, near_chance

# A mean of equal numbers can come out above them.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class LabelDoubts:
    """A row for each image. One that is not `judged` keeps its label, and scores 0."""

    suggested: np.ndarray
    score: np.ndarray
    """The probability that the given label is wrong."""
    doubted: np.ndarray
    neighbours: np.ndarray
    """Rows of other units, the nearest first, and -1 where there are no more."""
    judged: np.ndarray
    """False without a finite embedding, or in a class of fewer than `LEAST_UNITS` units."""
    balanced_accuracy: float | None
    """Of the probes, against the given labels. None if nothing was judged."""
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
    suggested[rows] = classes[probabilities.argmax(1)]
    score[rows] = probability_wrong(probabilities, given, assumed_noise(given))
    neighbours[rows] = np.where(nearest < 0, -1, rows[nearest])
    # Or probes that rank a rare class well, but seldom name it, would seem to guess.
    if_balanced = (probabilities / np.bincount(given)).argmax(1)
    accuracy = balanced_accuracy(given, if_balanced)
    can_tell = not near_chance(given, if_balanced, len(classes))
    if can_tell:
        worst = np.argsort(-score, kind="stable")[: estimated_wrong(probabilities, given)]
        # Confident learning alone takes the hard cases of overlapping classes for errors.
        doubted[worst] = (score[worst] > 0.5) & (suggested[worst] != labels[worst])
    return LabelDoubts(suggested, score, doubted, neighbours, judged, accuracy, can_tell)


def _can_be_judged(embeddings: np.ndarray, labels: np.ndarray, owners: np.ndarray) -> np.ndarray:
    known = np.isfinite(embeddings).all(1)
    label_of_pair = np.unique(np.column_stack([labels, owners])[known], axis=0)[:, 0]
    classes, unit_counts = np.unique(label_of_pair, return_counts=True)
    return known & np.isin(labels, classes[unit_counts >= LEAST_UNITS])


def probability_wrong(
    probabilities: np.ndarray, given: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Bayes' rule: the label came from the noise, and the image is of another class."""
    own = probabilities[np.arange(len(given)), given]
    return noise[given] * (1 - own) / (noise[given] + (1 - noise.sum()) * own)


def estimated_wrong(probabilities: np.ndarray, given: np.ndarray) -> int:
    """Confident learning (Northcutt, Jiang and Chuang, 2021).

    An image counts for the likeliest class that reaches the mean probability of its own images.
    Among a label's images that count, the share for other classes is taken to hold for them all.
    """
    sizes = np.bincount(given)
    typical = np.bincount(given, probabilities[np.arange(len(given)), given]) / sizes
    reached = probabilities >= typical - _ROUNDING
    counts = reached.any(1)
    is_other = counts & (np.where(reached, probabilities, 0).argmax(1) != given)
    return round(float(sizes @ (np.bincount(given, is_other) / np.bincount(given, counts))))
