"""How well a trial fits: the labels, by their likelihood, and what the batch norms remember.

Both are natural logarithms of odds, so a lead of 3 is about 20 to 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, log_softmax, softmax

CLEAR = 3.0

# The share of labels that may be wrong, so that no one image decides.
_NOISE = 0.02
# A model may be surer or less sure than is right, so its logits may be scaled, at a cost.
# On its training images it is seldom too sure.
_SCALES = np.array([1, 2, 4, 0.5, 0.25, 0.125])
_COSTS, _TRAINING_COSTS = np.array([0, 1.5, 3, 1.5, 3, 4.5]), np.array([0, 1.5, 3, 5, 7, 9])
# A mismatch under the floor is noise. Above the ceiling, the norms never saw such images.
_FLOOR, _CEILING = 0.01, 0.2
_NORM_WEIGHT = 4.0
_CENTRES = (1 / 8, 3 / 8, 5 / 8, 7 / 8)


@dataclass(frozen=True)
class Labels:
    """Each of `readings` gives every case an output, under one of the usual `orders` of the names.

    `log_shares` (readings, K) has each output's share of the data, against an even share.
    """

    orders: Sequence[list[str]]
    readings: Sequence[np.ndarray]
    log_shares: np.ndarray
    of_training: bool
    # Set for a number, which is tested as the class of the label's nearest centre.
    centres: np.ndarray | None = None

    @classmethod
    def of_numbers(cls, every: np.ndarray, sampled: np.ndarray, of_training: bool) -> "Labels":
        centres = np.quantile(np.unique(every), _CENTRES)
        nearest = np.abs(sampled[:, None] - centres).argmin(1)
        return cls([[]], [nearest], np.zeros((1, len(centres))), of_training, centres)

    def fit(self, logits: np.ndarray, reading: int, any_order: bool = False) -> float:
        """The log-likelihood of the first cases' labels, less that of guessing."""
        truth, count = self.readings[reading][: len(logits)], logits.shape[1]
        # The sample is even over the classes. Training may have been so too, or not.
        shifted = np.stack([logits, logits - self.log_shares[reading]])
        scaled = log_softmax(_SCALES[:, None, None, None] * shifted, -1)
        gains = np.log((1 - _NOISE) * np.exp(scaled) * count + _NOISE)
        present = np.unique(truth)
        by_label = (truth == present[:, None]) @ gains
        fits = by_label[..., np.arange(len(present)), present].sum(-1)
        if any_order:
            orders = math.lgamma(count + 1) - math.lgamma(count - len(present) + 1)
            for at in np.ndindex(fits.shape):
                best = by_label[at][linear_sum_assignment(by_label[at], maximize=True)].sum()
                fits[at] = max(fits[at], best - orders - 1)
        return float((fits.max(1) - (_TRAINING_COSTS if self.of_training else _COSTS)).max())

    def perfect_fit(self, logits: np.ndarray) -> float:
        return len(logits) * math.log((1 - _NOISE) * logits.shape[1] + _NOISE)

    def best_fit(self, logits: np.ndarray) -> float:
        """Under the order that fits best, so that a wrong one cannot hide the preprocessing."""
        return max(
            self.fit(logits, at, any_order=not at and self.centres is None)
            for at in range(len(self.readings))
        )


def nearness(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Logits (N, centres) of predicted numbers (N, 1), whose errors are about a centre's gap."""
    gap = np.ptp(centres) / (len(centres) - 1)
    return -(((values - centres) / (gap or 1)) ** 2)


def information(logits: np.ndarray) -> float:
    """How much a prediction says of its image. If it is right, the labels' fit gains so much."""
    shares = softmax(logits, 1)
    return float(entr(shares.mean(0)).sum() - entr(shares).sum(1).mean())


def mismatch(moments: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> float:
    """Of cases (N, 2, C): the squared gap in mean and in log deviation, less its sampling noise.

    `shares` weigh the cases, and `weights` the channels.
    """
    mean, square = np.tensordot(shares, moments, 1)
    variance = (square - mean**2).clip(1e-6)
    gap = mean**2 + np.log(variance) ** 2 / 4
    spread = moments[:, 0].var(0) / variance.clip(1) + (moments[:, 1] / square).var(0) / 4
    noise = spread * (shares**2).sum()
    return float(np.expm1(weights @ np.log1p((gap - noise).clip(-0.5))))


def norm_fit(mismatch: float) -> float:
    """Near the floor it outweighs any prior, but not a dozen telling labels.

    From the ceiling to 1 it says nothing, since a frozen backbone lies there whatever it is fed.
    """
    gap = max(mismatch, 0) + _FLOOR
    near = _NORM_WEIGHT * math.log((gap + _CEILING) / (2 * gap))
    return max(near, 0) - math.log(max(gap, 1))
