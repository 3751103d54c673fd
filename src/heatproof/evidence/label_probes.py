"""Each class's probability for an image, from the embeddings and labels of other units."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from heatproof.stats import folds_by_unit

NEIGHBOURS = 10
_FOLDS = 5


def probe_labels(
    embeddings: np.ndarray, given: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (images, classes), and the rows of each image's nearest neighbours."""
    points = normalize(scale(embeddings.astype(float))).astype(np.float32)
    folds = folds_by_unit(owners, given, _FOLDS)
    probabilities = np.zeros((len(given), given.max() + 1))
    for fold in np.unique(folds):
        probe = LogisticRegression().fit(points[folds != fold], given[folds != fold])
        found = probe.predict_proba(points[folds == fold])
        probabilities[np.ix_(folds == fold, probe.classes_)] = found
    nearest = np.full((len(given), NEIGHBOURS), -1)
    for start in range(0, len(given), 512):
        rows = slice(start, start + 512)
        similarity = points[rows] @ points.T
        similarity[owners[rows, None] == owners] = -np.inf
        values, found = torch.from_numpy(similarity).topk(min(NEIGHBOURS, len(given)))
        nearest[rows, : found.shape[1]] = torch.where(values.isfinite(), found, -1)
    return probabilities, nearest
