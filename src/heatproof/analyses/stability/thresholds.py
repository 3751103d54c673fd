"""Using a score to find errors: how well it does, and a threshold that bounds the error rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc

from heatproof.analyses.stability.scores import DOUBT
from heatproof.stats import auroc

_COVERAGES = np.linspace(0.02, 1, 50)


def doubt(images: pd.DataFrame, score: str) -> np.ndarray:
    """Larger is more doubtful, and a missing score is the most doubtful of all."""
    # Probabilities round to 1 where log odds still differ. Earlier releases kept no log odds.
    column = "log_odds" if score == "confidence" and "log_odds" in images else score
    values = DOUBT[score] * images[column].to_numpy(float)
    return np.where(np.isnan(values), np.inf, values)


def errors_found(images: pd.DataFrame) -> list[dict[str, Any]]:
    """Each score's AUROC for telling the errors among labelled images, best first."""
    wrong = (images["label"] != images["predicted"]).to_numpy(bool)
    if wrong.all() or not wrong.any():
        return []
    found = []
    for score in DOUBT:
        finite = doubt(images, score).clip(max=np.finfo(float).max)
        area = auroc(finite, wrong, images["unit"])
        found.append({"score": score, "images": len(images), **area.fields("auroc")})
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


def worth(units: np.ndarray, weights: np.ndarray, max_error: float) -> float:
    """How many unrelated images tell as much of an error rate as these, at the worst: if each
    patient is wholly right or wrong, and the tolerated errors all fall on the largest patients."""
    sizes = np.sort(np.bincount(units, weights))[::-1]
    if not (total := sizes.sum()):
        return 0.0
    tolerated = max_error * total
    borne = np.diff(np.minimum(sizes.cumsum(), tolerated), prepend=0)
    return round(float(total * tolerated / (borne @ sizes)), 6)


def calibrate(
    doubts: np.ndarray,
    wrong: np.ndarray,
    max_error: float,
    confidence: float,
    units: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Threshold | None:
    """The loosest threshold at which the accepted images' error rate is at most `max_error`.

    Thresholds are tested from strict to loose with binomial tests, stopping at the first that
    fails, which keeps the whole sequence at the stated confidence. The sequence is laid out
    without a look at the errors. Images that share one of `units` (numbers from 0) count for
    their `worth`. The tests are exact for unrelated images of equal weight.
    """
    order = np.argsort(doubts, kind="stable")[: np.isfinite(doubts).sum()]
    units = order if units is None else units[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    ranked, wrong = doubts[order], wrong[order]
    fewest, whole = fewest_images(max_error, confidence), worth(units, weights, max_error)
    if whole < fewest:
        return None
    # Starting at the fewest would let a single early error end the search.
    first = math.ceil(max(fewest, min(3 * fewest, whole // 2)) / whole * len(order) - 1e-6)
    passed = None
    for place in np.unique(np.linspace(first, len(order), 20).astype(int)):
        accepted = int(np.searchsorted(ranked, ranked[place - 1], side="right"))
        count = worth(units[:accepted], weights[:accepted], max_error)
        if count < fewest:
            continue
        errors = count * np.average(wrong[:accepted], weights=weights[:accepted])
        # The binomial's chance of at most so many errors, for counts that need not be whole.
        if not betainc(count - errors, errors + 1, 1 - max_error) <= 1 - confidence:
            break
        passed = Threshold(float(ranked[place - 1]), accepted, int(wrong[:accepted].sum()))
    return passed
