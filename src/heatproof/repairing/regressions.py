"""Ridge regressions on embeddings, each fitted to all images and once more without each fold."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from heatproof.stats import feature_scales, folds_by_unit

_FOLDS = 10
_COMPONENTS = 256
# Keeps a system solvable whose covariates repeat each other.
_JITTER = 1e-6


@dataclass(frozen=True)
class Scores:
    """Linear scores of an embedding: `weights` (features, scores) and `bias` from all images, and
    `unseen` (images, scores) from the fits that each image had no part in."""

    weights: np.ndarray
    bias: np.ndarray
    unseen: np.ndarray

    def mixed(self, matrix: np.ndarray, shift: np.ndarray | float = 0) -> "Scores":
        return Scores(
            self.weights @ matrix, self.bias @ matrix + shift, self.unseen @ matrix + shift
        )

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores(
            self.weights - other.weights, self.bias - other.bias, self.unseen - other.unseen
        )


class Regressions:
    """They see the leading principal components of the standardised embeddings.

    Images count by their `weight`. A `unit` stays in one fold, and the `cell`s are spread evenly.
    """

    def __init__(
        self, embeddings: np.ndarray, weight: np.ndarray, unit: np.ndarray, cell: np.ndarray
    ) -> None:
        self._centre = embeddings.mean(0, dtype=float)
        self.scale = feature_scales(embeddings)
        standard = ((embeddings - self._centre) / self.scale).astype(np.float32)
        axes = randomized_svd(standard, min(_COMPONENTS, *standard.shape), n_iter=2, random_state=0)
        self._axes = axes[2].T / self.scale[:, None]
        self._components = (standard @ axes[2].T).astype(float)
        self._weight = weight / weight.mean()
        self._fold = folds_by_unit(unit, cell, _FOLDS)

    def fit(self, targets: np.ndarray, covariates: np.ndarray, *penalties: float) -> list[Scores]:
        """One for each penalty, which is counted for each feature of the embedding.

        The `covariates` are further inputs while it is fitted, and are then dropped.
        """
        inputs = np.column_stack([self._components, covariates, np.ones(len(targets))])
        count, width = self._components.shape[1], inputs.shape[1]
        both = np.column_stack([inputs, targets])
        folds = [self._fold == fold for fold in np.unique(self._fold)]
        sums = [(inputs[rows].T * self._weight[rows]) @ both[rows] for rows in folds]
        total, fitted = np.sum(sums, 0), []
        for penalty in penalties:
            ridge = np.diag(np.where(np.arange(width) < count, penalty * len(self.scale), _JITTER))
            whole, *parts = (
                np.linalg.solve(kept[:, :width] + ridge, kept[:, width:])[:count]
                for kept in (total, *(total - own for own in sums))
            )
            unseen = np.empty(targets.shape)
            for rows, part in zip(folds, parts, strict=True):
                unseen[rows] = self._components[rows] @ part
            weights = self._axes @ whole
            fitted.append(Scores(weights, -self._centre @ weights, unseen))
        return fitted
