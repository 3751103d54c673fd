"""How common each class may be among new images, which have no labels to count."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.decomposition import PCA

from heatproof.evidence.shift.sides import Side

_MOST_PREDICTED, _COMPONENTS, _ROUNDS = 30, 16, 5


def worst_mix(reference: Side, new: Side, harm: pd.Series, confidence: float) -> pd.Series:
    """Of the shares of the classes that fit the `new` images, those that do the most `harm`.

    The new images' mean features are the classes' means in `reference`, weighted by the shares.
    That is solved by least squares, as in Lipton, Wang and Smola's black box shift estimation.
    Where the features tell little, a share's standard deviation is the share itself.
    """
    labels, classes = pd.factorize(reference.rows["label"])
    own, theirs = np.split(_features(reference, new), [len(labels)])
    means = pd.DataFrame(own).groupby(labels).mean().to_numpy()
    sizes = np.bincount(labels)
    before = mix = sizes / len(labels)
    new_noise = _variance((theirs - theirs.mean(0)) / len(theirs), new.rows["unit"])
    # A feature that never varied is still known no better than to one image.
    new_noise += np.eye(own.shape[1]) / len(theirs) ** 2
    for _ in range(_ROUNDS):
        residuals = (own - means[labels]) * (mix / sizes)[labels, None]
        noise = new_noise + _variance(residuals, reference.rows["unit"])
        # Widened by the change so far, so that a large rise is not drawn back to the old share.
        spread = np.maximum(before, mix) ** 2
        prior = np.diag(spread) - np.outer(spread, spread) / spread.sum()
        gain = np.linalg.solve(means.T @ prior @ means + noise, means.T @ prior).T
        mix = np.clip(before + gain @ (theirs.mean(0) - before @ means), 0, 1)
    costs = harm.reindex(classes, fill_value=0).to_numpy(float)
    direction = (prior - gain @ means.T @ prior) @ costs
    if (variance := costs @ direction) > 0:
        mix = mix + ndtri(confidence) * direction / np.sqrt(variance)
    mix = np.maximum(mix, before / 100)
    return pd.Series(mix / mix.sum(), classes)


def _features(reference: Side, new: Side) -> np.ndarray:
    """What may tell the classes apart: the prediction, how sure it is, and the embedding."""
    rows = pd.concat([reference.rows, new.rows], ignore_index=True)
    if rows["label"].notna().all():
        return pd.get_dummies(rows["label"]).to_numpy(float)
    commonest = rows["predicted"].value_counts().index[:_MOST_PREDICTED]
    predicted = rows["predicted"].to_numpy()[:, None] == commonest.to_numpy()
    sureness = rows["log_odds"].rank(pct=True).to_numpy()[:, None]
    features = [predicted.astype(float), np.where(predicted, sureness, 0)]
    if reference.embeddings is not None and new.embeddings is not None:
        both = np.concatenate([reference.embeddings, new.embeddings])
        if (scale := both.std(0).max()) > 0:
            components = PCA(min(_COMPONENTS, *both.shape), random_state=0)
            features.append(components.fit_transform(both / scale))
    return np.hstack(features)


def _variance(terms: np.ndarray, units: pd.Series) -> np.ndarray:
    """Of the sum of `terms`, where those of one unit go together."""
    sums = pd.DataFrame(terms).groupby(units.to_numpy()).sum().to_numpy()
    return sums.T @ sums
