"""The scores that say how doubtful a prediction is, and how well each finds the errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.stats import auroc

# Each score, and the sign that makes a larger value more doubtful.
DOUBT = {
    "confidence": -1,
    "vote_share": -1,
    "entropy": 1,
    "mutual_information": 1,
    "map_correlation": -1,
    "spread": 1,
}
SCORES = {
    "confidence": "confidence",
    "vote_share": "vote share",
    "entropy": "predictive entropy",
    "mutual_information": "mutual information",
    "map_correlation": "map correlation",
    "spread": "map spread",
}
_COVERAGES = np.linspace(0.02, 1, 50)


@dataclass(frozen=True)
class ScoreAuroc:
    """How well a score tells the wrong predictions from the right ones, among so many `images`."""

    score: str
    images: int | None
    auroc: float
    low: float | None
    high: float | None


def doubt(images: pd.DataFrame, score: str) -> np.ndarray:
    """Larger is more doubtful, and a missing score is the most doubtful of all."""
    # Probabilities round to 1 where log odds still differ.
    column = "log_odds" if score == "confidence" else score
    values = DOUBT[score] * images[column].to_numpy(float)
    return np.where(np.isnan(values), np.inf, values)


def errors_found(images: pd.DataFrame) -> list[ScoreAuroc]:
    """Each score's AUROC for telling the errors among labelled images, best first."""
    wrong = (images["label"] != images["predicted"]).to_numpy(bool)
    if wrong.all() or not wrong.any():
        return []
    found = []
    for score in DOUBT:
        finite = doubt(images, score).clip(max=np.finfo(float).max)
        area = auroc(finite, wrong, images["unit"])
        found.append(ScoreAuroc(score, len(images), area.mean, area.low, area.high))
    return sorted(found, key=lambda entry: -entry.auroc)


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


def by_need(images: pd.DataFrame, wrong: pd.Series) -> pd.DataFrame:
    """The errors, in which the labels take turns with their surest, and then the rest, least sure
    first. Of the errors that share a `copy_set`, all but the surest come last."""
    errors = least_sure(images[wrong])[::-1]
    rows = errors.assign(repeated=repeats(errors))
    turns = rows.groupby(["repeated", "label"]).cumcount()
    return pd.concat(
        [errors.iloc[np.lexsort((turns, rows["repeated"]))], least_sure(images[~wrong])]
    )


def least_sure(images: pd.DataFrame) -> pd.DataFrame:
    """In the order of a review's queue."""
    return images.iloc[np.argsort(-doubt(images, "confidence"), kind="stable")]


def repeats(images: pd.DataFrame) -> pd.Series:
    """The rows that are a copy of an earlier one. Old runs do not say."""
    sets = images.reindex(columns=["copy_set"])["copy_set"]
    return sets.duplicated() & sets.notna()
