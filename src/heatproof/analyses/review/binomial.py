"""The test behind every bound of a review, and what related images are worth in it."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc


def fewest_images(max_error: float, confidence: float) -> int:
    """How many accepted images, none of them wrong, the promise needs."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - max_error))


def effective_size(units: np.ndarray, weights: np.ndarray, max_error: float) -> float:
    """How many unrelated images tell as much of an error rate as these, at the worst: if each
    patient is wholly right or wrong, and the tolerated errors all fall on the largest patients."""
    sizes = np.sort(np.bincount(units, weights))[::-1]
    if not (total := sizes.sum()):
        return 0.0
    tolerated = max_error * total
    borne = np.diff(np.minimum(sizes.cumsum(), tolerated), prepend=0)
    return round(float(total * tolerated / (borne @ sizes)), 6)


def is_surely_within(
    share: ArrayLike, count: ArrayLike, bound: float, confidence: float
) -> np.ndarray:
    """Whether a `share` of errors, seen among `count` images, rules out a rate above `bound`."""
    errors = np.multiply(count, share)
    # The binomial's chance of at most so many errors, for counts that need not be whole.
    return betainc(count - errors, errors + 1, 1 - bound) <= 1 - confidence
