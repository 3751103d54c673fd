"""From a run's labelled images to a threshold that bounds the error rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.review.binomial import effective_size, fewest_images, is_surely_within
from heatproof.analyses.review.missed import ClassBound, bound_class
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
    """`images` are those of the `unseen` that set the threshold. Each bound is tested at
    `confidence`, so that all of them hold together at the confidence that was asked for."""

    score: str
    max_error: float
    confidence: float
    bounds: list[ClassBound]
    unseen: pd.DataFrame
    images: pd.DataFrame
    left_out: dict[str, int]
    threshold: Threshold | None = None

    def with_threshold(self, mixes: Sequence[pd.Series] = ()) -> "Calibration":
        """It holds at the images' own shares of the classes, and at each of `mixes`."""
        if any(bound.worth < bound.needed for bound in self.bounds):
            return self
        labels, own = self.images["label"], self.images["weight"]
        weights = [own, *(own * labels.map(mix / self.mix).fillna(1) for mix in mixes)]
        threshold = calibrate(
            self._doubts(self.images),
            is_wrong(self.images),
            self.max_error,
            self.confidence,
            pd.factorize(self.images["unit"])[0],
            np.array(weights, float),
        )
        return replace(self, threshold=threshold)

    def accepts(self, images: pd.DataFrame) -> np.ndarray:
        return self._doubts(images) <= (self.threshold.doubt if self.threshold else math.nan)

    def _doubts(self, images: pd.DataFrame) -> np.ndarray:
        doubts = doubt(images, self.score)
        for bound in self.bounds:
            doubts[bound.holds_back(images)] = np.inf
        return doubts

    @property
    def worth(self) -> float:
        """In unrelated images."""
        units, weights = pd.factorize(self.images["unit"])[0], self.images["weight"]
        return effective_size(units, weights.to_numpy(float), self.max_error)

    @property
    def mix(self) -> pd.Series:
        return self.images.groupby("label")["weight"].sum() / self.images["weight"].sum()

    @property
    def harm(self) -> pd.Series:
        """For a case of each class, the errors that it adds beyond those that it may."""
        excess = np.where(self.accepts(self.images), is_wrong(self.images) - self.max_error, 0)
        return pd.Series(excess).groupby(self.images["label"].to_numpy()).mean()

    def errors_by_threshold(self) -> pd.DataFrame:
        """How many of the images each threshold accepts, and how many of those are wrong."""
        wrong = pd.Series(is_wrong(self.images)).groupby(self._doubts(self.images))
        counts = pd.DataFrame({"accepted": wrong.size(), "errors": wrong.sum()})
        return counts.cumsum().reset_index(drop=True)

    @property
    def last_accepted(self) -> dict[Any, Any]:
        """The row of an image that lies on the threshold, or nothing."""
        if self.threshold is None:
            return {}
        return self.images[doubt(self.images, self.score) == self.threshold.doubt].iloc[0].to_dict()


def calibrate_on(
    labelled: pd.DataFrame,
    score: str,
    max_error: float,
    confidence: float,
    max_missed: Mapping[str, float] | None = None,
) -> Calibration:
    """`labelled` is a random sample, with the columns of the table `predictions` and the scores.
    Only the rows with a `record` have other scores than confidence."""
    unseen, left_out = _unseen(labelled)
    images, left_out["chose_score"] = unseen, 0
    # Too few images have the other scores for a threshold on one of them to pass.
    if score == "auto" and images["record"].count() < fewest_images(max_error, confidence):
        score = "confidence"
    if score == "auto":
        choosing = np.array([derive_seed(u) % _CHOOSING_EVERY == 0 for u in images["unit"]], bool)
        ranking = errors_found(images[choosing & images["record"].notna()])
        score = ranking[0].score if ranking else "confidence"
        images, left_out["chose_score"] = images[~choosing], int(choosing.sum())
    if score != "confidence":
        images = images.dropna(subset="record")
    asked = max_missed or {}
    each = 1 - (1 - confidence) / (1 + len(asked))
    bounds = [bound_class(unseen, name, share, each) for name, share in asked.items()]
    return Calibration(score, max_error, each, bounds, unseen, images, left_out).with_threshold()


def is_wrong(images: pd.DataFrame) -> np.ndarray:
    return ((images["label"] != images["predicted"]) | images["leak"].notna()).to_numpy(bool)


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
    With several rows of `weights`, a threshold must pass under each.
    """
    order = np.argsort(doubts, kind="stable")[: np.isfinite(doubts).sum()]
    units = order if units is None else units[order]
    weights = np.atleast_2d(np.ones(len(doubts)) if weights is None else weights)[:, order]
    ranked, wrong, fewest = doubts[order], wrong[order], fewest_images(max_error, confidence)
    whole = min(effective_size(units, row, max_error) for row in weights)
    if whole < fewest:
        return None
    # Starting at the fewest would let a single early error end the search.
    first = math.ceil(max(fewest, min(3 * fewest, whole // 2)) / whole * len(order) - 1e-6)
    passed = None
    for place in np.unique(np.linspace(first, len(order), 20).astype(int)):
        accepted = int(np.searchsorted(ranked, ranked[place - 1], side="right"))
        rows = weights[:, :accepted]
        counts = np.array([effective_size(units[:accepted], row, max_error) for row in rows])
        if counts.min() < fewest:
            continue
        shares = rows @ wrong[:accepted] / rows.sum(1)
        if not is_surely_within(shares, counts, max_error, confidence).all():
            break
        passed = Threshold(float(ranked[place - 1]), accepted, int(wrong[:accepted].sum()))
    return passed
