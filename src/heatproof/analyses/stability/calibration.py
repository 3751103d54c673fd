"""From a run's labelled images to a threshold: which of them count, and for how much."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.stability.thresholds import (
    Threshold,
    calibrate,
    doubt,
    errors_found,
    worth,
)
from heatproof.seeds import derive_seed

# With score="auto", one in this many units chooses the score and takes no part in the threshold.
_CHOOSING_EVERY = 3


@dataclass(frozen=True)
class Calibration:
    """`images` are those that set the threshold, and are `worth` so many unrelated ones."""

    score: str
    threshold: Threshold | None
    images: pd.DataFrame
    worth: float
    left_out: dict[str, int]


def calibrate_on(
    labelled: pd.DataFrame, score: str, max_error: float, confidence: float
) -> Calibration:
    """`labelled` is a random sample, with the columns of the table `predictions` and the scores.
    Only the rows with a `record` have other scores than confidence."""
    images, left_out = _unmet(labelled)
    left_out["chose_score"] = 0
    if score == "auto":
        choosing = np.array([derive_seed(u) % _CHOOSING_EVERY == 0 for u in images["unit"]], bool)
        ranking = errors_found(images[choosing & images["record"].notna()])
        score = ranking[0]["score"] if ranking else "confidence"
        images, left_out["chose_score"] = images[~choosing], int(choosing.sum())
    if score != "confidence":
        images = images.dropna(subset="record")
    wrong = ((images["label"] != images["predicted"]) | images["leak"].notna()).to_numpy(bool)
    units, weights = pd.factorize(images["unit"])[0], images["weight"].to_numpy(float)
    threshold = calibrate(doubt(images, score), wrong, max_error, confidence, units, weights)
    return Calibration(score, threshold, images, worth(units, weights, max_error), left_out)


def was_met(images: pd.DataFrame) -> pd.Series:
    """In training, or in choosing the epoch."""
    return images["seen"].notna() | (images["split"] == "train")


def _unmet(labelled: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """The distinct images that the model has not met, each with a `weight` by which its class
    keeps the share that it had with the leaked ones."""
    held_out = labelled[~was_met(labelled)]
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
