"""From a run's labelled images to a threshold that bounds the error rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc

from heatproof.evidence.doubt import doubt, errors_found
from heatproof.seeds import derive_seed

# With score="auto", one in this many units chooses the score and takes no part in the threshold.
_CHOOSING_EVERY = 3


@dataclass(frozen=True)
class Threshold:
    """Images whose doubt is at most `doubt` are accepted."""

    doubt: float
    accepted: int
    errors: int


@dataclass(frozen=True)
class Calibration:
    """`images` are those that set the threshold, and are `worth` so many unrelated ones."""

    score: str
    threshold: Threshold | None
    images: pd.DataFrame
    worth: float
    left_out: dict[str, int]

    def accepts(self, images: pd.DataFrame) -> np.ndarray:
        return doubt(images, self.score) <= (self.threshold.doubt if self.threshold else math.nan)

    @property
    def last_accepted(self) -> dict[Any, Any]:
        """The row of an image that lies on the threshold, or nothing."""
        if self.threshold is None:
            return {}
        return self.images[doubt(self.images, self.score) == self.threshold.doubt].iloc[0].to_dict()


def calibrate_on(
    labelled: pd.DataFrame, score: str, max_error: float, confidence: float
) -> Calibration:
    """`labelled` is a random sample, with the columns of the table `predictions` and the scores.
    Only the rows with a `record` have other scores than confidence."""
    images, left_out = _unseen(labelled)
    left_out["chose_score"] = 0
    if score == "auto":
        choosing = np.array([derive_seed(u) % _CHOOSING_EVERY == 0 for u in images["unit"]], bool)
        ranking = errors_found(images[choosing & images["record"].notna()])
        score = ranking[0].score if ranking else "confidence"
        images, left_out["chose_score"] = images[~choosing], int(choosing.sum())
    if score != "confidence":
        images = images.dropna(subset="record")
    wrong = ((images["label"] != images["predicted"]) | images["leak"].notna()).to_numpy(bool)
    units, weights = pd.factorize(images["unit"])[0], images["weight"].to_numpy(float)
    threshold = calibrate(doubt(images, score), wrong, max_error, confidence, units, weights)
    return Calibration(
        score, threshold, images, effective_size(units, weights, max_error), left_out
    )


def was_seen(images: pd.DataFrame) -> pd.Series:
    """In training, or in choosing the epoch."""
    return images["seen"].notna() | (images["split"] == "train")


def _unseen(labelled: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """The distinct images that the model has not met, each with a `weight` by which its class
    keeps the share that it had with the leaked ones."""
    held_out = labelled[~was_seen(labelled)]
    leaked = held_out["leak"].notna()
    fresh = held_out[~leaked].drop_duplicates("pixel_hash")
    kept_share = (~leaked).groupby(held_out["label"]).mean()
    images = fresh.assign(weight=1 / fresh["label"].map(kept_share).astype(float))
    # Nothing is known of a class that leaked whole, so its images stay, and count as wrong.
    unknown = held_out[held_out["label"].map(kept_share).eq(0) & (not fresh.empty)]
    left_out = {
        "seen": len(labelled) - len(held_out),
        "leaked": int(leaked.sum()) - len(unknown),
        "repeats": int((~leaked).sum()) - len(fresh),
    }
    return pd.concat([images, unknown.assign(weight=1.0)]), left_out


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
    their `effective_size`. The tests are exact for unrelated images of equal weight.
    """
    order = np.argsort(doubts, kind="stable")[: np.isfinite(doubts).sum()]
    units = order if units is None else units[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    ranked, wrong = doubts[order], wrong[order]
    fewest, whole = fewest_images(max_error, confidence), effective_size(units, weights, max_error)
    if whole < fewest:
        return None
    # Starting at the fewest would let a single early error end the search.
    first = math.ceil(max(fewest, min(3 * fewest, whole // 2)) / whole * len(order) - 1e-6)
    passed = None
    for place in np.unique(np.linspace(first, len(order), 20).astype(int)):
        accepted = int(np.searchsorted(ranked, ranked[place - 1], side="right"))
        count = effective_size(units[:accepted], weights[:accepted], max_error)
        if count < fewest:
            continue
        errors = count * np.average(wrong[:accepted], weights=weights[:accepted])
        # The binomial's chance of at most so many errors, for counts that need not be whole.
        if not betainc(count - errors, errors + 1, 1 - max_error) <= 1 - confidence:
            break
        passed = Threshold(float(ranked[place - 1]), accepted, int(wrong[:accepted].sum()))
    return passed
