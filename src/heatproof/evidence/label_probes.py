"""Each class's probability for an image, from the embeddings and labels of other units.

Three probes vote: a linear one, one with a Gaussian kernel, and the nearest neighbours. Each sees
a bounded number of components or reference images, so the time grows in proportion to the images.
"""

import numpy as np
import pandas as pd
import torch
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from heatproof.stats import feature_scales, folds_by_unit

NEIGHBOURS = 10
_FOLDS = 10
_COMPONENTS = 384
_LIFT = 0.3
_LANDMARKS = 1024
_REFERENCES = 10_000
_BATCH = 1024
_PENALTIES = (0.1, 1.0, 10.0)
_GAMMA = 1.0
# On the cosine: a neighbour that is this much further counts e times less.
_NEIGHBOUR_REACH = 0.1
_BLEND_PENALTY = 0.01
_MOST_STEPS = 200
_NOISE = 0.07
# Or a rare class that is hard to recognise would be explained away as noise.
_MOST_NOISE_IN_CLASS = 0.15


def probe_labels(
    embeddings: np.ndarray, given: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (images, classes), and the rows of each image's nearest neighbours.

    `given` numbers the classes from 0 with no gap, and `owners` the units.
    """
    references = _references(given)
    points = _directions(embeddings, references)
    folds = folds_by_unit(owners, given, _FOLDS)
    nearest, votes = _neighbours(points, given, owners, references)
    scores = [votes, _ridge(points, given, folds), _ridge(_kernel_features(points), given, folds)]
    return _blend(scores, given, references), nearest


def _references(given: np.ndarray) -> np.ndarray:
    """Rows drawn at random, with some of every class however rare."""
    rows = np.random.default_rng(0).permutation(len(given))
    is_reserved = pd.Series(rows).groupby(given[rows]).cumcount().to_numpy() < NEIGHBOURS
    return np.append(rows[is_reserved], rows[~is_reserved])[: max(_REFERENCES, is_reserved.sum())]


def _directions(embeddings: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The leading components of the standardised embeddings, at length 1."""
    sample = embeddings[references].astype(float)
    centre, scale = sample.mean(0), feature_scales(sample)
    standard = ((sample - centre) / scale).astype(np.float32)
    axes = randomized_svd(standard, min(_COMPONENTS, *sample.shape), n_iter=1, random_state=0)[2]
    # A constant last component keeps apart classes that differ only in how far they lie out.
    lift = _LIFT * np.sqrt(np.square(standard).sum(1).mean())
    points = np.full((len(embeddings), len(axes) + 1), lift, np.float32)
    for rows in gen_batches(len(points), _BATCH):
        points[rows, :-1] = ((embeddings[rows] - centre) / scale).astype(np.float32) @ axes.T
    return normalize(points, copy=False)


def _kernel_features(points: np.ndarray) -> np.ndarray:
    """Features whose products approximate a Gaussian kernel."""
    count = min(_LANDMARKS, len(points))
    kernel = Nystroem(gamma=_GAMMA, n_components=count, random_state=0).fit(points)
    features = np.empty((len(points), count), np.float32)
    for rows in gen_batches(len(points), _BATCH):
        features[rows] = kernel.transform(points[rows])
    return features


def _ridge(features: np.ndarray, given: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each class's score from the other folds, under the penalty that errs least."""
    targets = np.eye(given.max() + 1, dtype=np.float32)[given]
    targets -= targets.mean(0)
    features = features - features.mean(0)
    gram, moments = features.T @ features, features.T @ targets
    scores = np.empty((len(_PENALTIES), *targets.shape), np.float32)
    for fold in np.unique(folds):
        rows = folds == fold
        own = features[rows]
        others = gram - own.T @ own, moments - own.T @ targets[rows]
        for found, penalty in zip(scores, _PENALTIES, strict=True):
            ridge = penalty * np.eye(len(gram), dtype=np.float32)
            found[rows] = own @ solve(others[0] + ridge, others[1], assume_a="pos")
    return min(scores, key=lambda found: np.square(found - targets).sum())


def _neighbours(
    points: np.ndarray, given: np.ndarray, owners: np.ndarray, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's nearest references of other units, and each class's share of their votes."""
    nearest = np.full((len(points), NEIGHBOURS), -1)
    votes = np.zeros((len(points), given.max() + 1), np.float32)
    known, count = points[references], min(NEIGHBOURS, len(references))
    for rows in gen_batches(len(points), _BATCH):
        cosines = points[rows] @ known.T
        cosines[owners[rows, None] == owners[references]] = -np.inf
        cosines, places = (part.numpy() for part in torch.from_numpy(cosines).topk(count))
        found = references[places]
        nearest[rows, :count] = np.where(np.isfinite(cosines), found, -1)
        weights = normalize(np.exp(cosines / _NEIGHBOUR_REACH), "l1")
        np.add.at(votes[rows], (np.arange(len(found))[:, None], given[found]), weights)
    return nearest, votes


def assumed_noise(given: np.ndarray) -> np.ndarray:
    """For each class, the probability of getting its label whatever the image shows.

    It is assumed, since overlapping classes and noise explain the same labels about equally well.
    """
    shares = np.bincount(given) / len(given)
    return np.minimum(_NOISE / len(shares), _MOST_NOISE_IN_CLASS * shares)


def _blend(scores: list[np.ndarray], given: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The softmax of a weighted sum of the `scores` and an offset for each class.

    A label's likelihood is (1 - all noise) * its probability + its class's noise, so that wrong
    labels do not make the probes timid about all the others.
    """
    sample = np.stack([score[references] for score in scores], -1).astype(float)
    labels, noise, count = given[references], assumed_noise(given), len(scores)
    labelled, prior = (np.arange(len(labels)), labels), np.log(np.bincount(labels))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        found = softmax(sample @ parameters[:count] + parameters[count:] + prior, 1)
        from_image = (1 - noise.sum()) * found[labelled]
        likelihood = from_image + noise[labels]
        found[labelled] -= 1
        slope = found * (from_image / likelihood)[:, None]
        gradient = np.append(np.tensordot(slope, sample), slope.sum(0))
        penalty = _BLEND_PENALTY * parameters @ parameters / 2
        return penalty - np.log(likelihood).sum(), gradient + _BLEND_PENALTY * parameters

    # A probe that does worse than chance out of fold has learnt nothing, so no weight is negative.
    bounds = [(0, np.inf)] * count + [(-np.inf, np.inf)] * len(prior)
    start = np.append(np.ones(count), np.zeros(len(prior)))
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": _MOST_STEPS}).x
    logits = sum(weight * score for weight, score in zip(best[:count], scores, strict=True))
    return softmax(logits + best[count:] + prior, 1)
