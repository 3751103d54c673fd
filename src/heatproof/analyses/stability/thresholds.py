"""Using a score to find errors: how well it does, and a threshold that bounds the error rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.stability.scores import DOUBT
from heatproof.stats import auroc, binomial_at_most

_COVERAGES = np.linspace(0.02, 1, 50)


def doubt(images: pd.DataFrame, score: str) -> np.ndarray:
    """Larger is more doubtful, and a missing score is the most doubtful of all."""
    values = DOUBT[score] * images[score].to_numpy(float)
    return np.where(np.isnan(values), np.inf, values)


def errors_found(images: pd.DataFrame) -> list[dict[str, Any]]:
    """Each score's AUROC for telling the errors among labelled images, best first."""
    wrong = (images["label"] != images["predicted"]).to_numpy(bool)
    if wrong.all() or not wrong.any():
        return []
    found = []
    for score in DOUBT:
        finite = doubt(images, score).clip(max=np.finfo(float).max)
        found.append({"score": score, **auroc(finite, wrong, images["unit"]).fields("auroc")})
    return sorted(found, key=lambda entry: -entry["auroc"])


def risk_coverage(images: pd.DataFrame) -> pd.DataFrame:
    """The error rate (risk) among the least doubtful share (coverage) of the images, by score."""
    wrong = (images["label"] != images["predicted"]).astype(float)
    counts = np.unique(np.ceil(_COVERAGES * len(images)).astype(int))
    curves = []
    for score in DOUBT:
        values = doubt(images, score)
        # Tied images share their errors, so that the order of the files does not matter.
        risk = np.cumsum(wrong.groupby(values).transform("mean").to_numpy()[np.argsort(values)])
        curve = {"coverage": counts / len(images), "risk": risk[counts - 1] / counts}
        curves.append(pd.DataFrame({"score": score, **curve}))
    return pd.concat(curves, ignore_index=True)


@dataclass(frozen=True)
class Threshold:
    """Images whose doubt is at most `doubt` are accepted."""

    doubt: float
    accepted: int
    errors: int


def fewest_images(max_error: float, confidence: float) -> int:
    """How many accepted images, none of them wrong, the promise needs."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - max_error))


def calibrate(
    doubts: np.ndarray, wrong: np.ndarray, max_error: float, confidence: float
) -> Threshold | None:
    """The loosest threshold at which the accepted images' error rate is at most `max_error`.

    Thresholds are tested from strict to loose with exact binomial tests, stopping at the first
    that fails, which keeps the whole sequence at the stated confidence. The sequence is laid
    out from the scores alone, never from the errors.
    """
    order = np.argsort(doubts, kind="stable")
    ranked, errors = doubts[order], np.cumsum(wrong[order])
    fewest, usable = fewest_images(max_error, confidence), int(np.isfinite(ranked).sum())
    if usable < fewest:
        return None
    # Starting at the fewest would let a single early error end the search.
    first = max(fewest, min(3 * fewest, usable // 2))
    passed = None
    for count in np.unique(np.linspace(first, usable, 20).astype(int)):
        accepted = int(np.searchsorted(ranked, ranked[count - 1], side="right"))
        if binomial_at_most(errors[accepted - 1], accepted, max_error) > 1 - confidence:
            break
        passed = Threshold(float(ranked[count - 1]), accepted, int(errors[accepted - 1]))
    return passed
