"""The points of each class's curves, thinned to what a figure can show, with intervals."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

from heatproof.analyses.performance.scores import Scores
from heatproof.stats import interval, share

_POINTS = 100
# Intervals are computed at so many of those, and their widths interpolated between.
_ANCHORS = 26
_BINS = 10
_THRESHOLDS = np.arange(1, 100) / 100
_COLUMNS = ["split", "class", "curve", "x", "y", "low", "high"]

# The images that count, among which others.
Share = tuple[np.ndarray, np.ndarray]


def curves_table(every: Scores) -> pd.DataFrame:
    """Without leaked images, wherever any others are left."""
    splits = {
        name: every.take(every.rows["split"] == name) for name in every.rows["split"].unique()
    }
    unseen = {name: scores.take(scores.rows["leak"].isna()) for name, scores in splits.items()}
    splits = splits | {name: scores for name, scores in unseen.items() if len(scores)}
    tables = []
    for split, scores in splits.items():
        unit = scores.units()
        for name, truth, shares, odds in zip(
            scores.classes, scores.truth.T, scores.probability.T, scores.log_odds.T, strict=True
        ):
            if (truth == 1).any() and (truth == 0).any():
                labelled = (own[~np.isnan(truth)] for own in (truth == 1, shares, odds, unit))
                tables += [
                    pd.DataFrame(dict(zip(_COLUMNS, (split, name, *curve), strict=True)))
                    for curve in class_curves(*labelled)
                ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)


def class_curves(
    truth: np.ndarray, shares: np.ndarray, log_odds: np.ndarray, unit: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray, ArrayLike, ArrayLike]]:
    """Each curve's name, its x and y, and the ends of y's interval."""
    levels, rank = np.unique(-log_odds, return_inverse=True)
    hits, alarms = (np.append(0, np.bincount(rank, side).cumsum()) for side in (truth, ~truth))
    way = hits / hits[-1] + alarms / alarms[-1]
    kept = np.unique(np.searchsorted(way, np.linspace(0, way[-1], _POINTS + 1)))
    anchors = np.unique(np.linspace(1, len(kept) - 1, _ANCHORS).round().astype(int))

    def bounded(values: np.ndarray, of: Callable[[np.ndarray], Share]) -> np.ndarray:
        ends = np.array([_ends(*of(rank < kept[at]), unit) for at in anchors]).T - values[anchors]
        reaches = [np.interp(np.arange(len(kept)), anchors, end) for end in ends]
        return np.array([values, values + reaches[0], values + reaches[1]]).clip(0, 1)

    recall = bounded(hits[kept] / hits[-1], lambda called: (called, truth))
    false = bounded(alarms[kept] / alarms[-1], lambda called: (called, ~truth))
    precision = bounded(hits[kept] / (hits + alarms)[kept].clip(1), lambda called: (truth, called))
    yield "roc", *_band(false, recall)
    yield "precision_recall", *_band(recall[:, 1:], precision[:, 1:])
    # Bins of equal counts, since most probabilities of a rare finding are small.
    count = min(_BINS, max(2, len(truth) // 10))
    bins = np.searchsorted(np.unique(np.quantile(shares, np.arange(1, count) / count)), shares)
    inside = (bins == one for one in np.unique(bins))
    points = [(shares[at].mean(), truth[at].mean(), *_ends(truth, at, unit)) for at in inside]
    mean, found, low, high = np.array(points).T
    yield "calibration", mean, found, low, high
    counts, edges = np.histogram(shares, 2 * _BINS, (0, 1))
    yield "probabilities", (edges[1:] + edges[:-1]) / 2, counts / len(truth), np.nan, np.nan
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    called = np.searchsorted(levels, -logit(_THRESHOLDS), "right")
    for name, at in ("net_benefit", called), ("treat_all", -1):
        yield name, _THRESHOLDS, (hits[at] - odds * alarms[at]) / len(truth), np.nan, np.nan


def _ends(hits: np.ndarray, among: np.ndarray, unit: np.ndarray) -> tuple[float, float]:
    found = interval(share(hits[among], unit[among]), unit[among], "share")
    return found.low, found.high


def _band(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """From the values, low ends and high ends of both shares at each threshold.

    The threshold that truly gives an x is uncertain too. So y's own reach is joined, as Newcombe
    joins two, with how far the curve moves over x's interval.
    """
    first, last = np.searchsorted(x[0], x[1], "left"), np.searchsorted(x[0], x[2], "right") - 1
    moves = np.array([y[0][first], y[0][last]]) - y[0]
    low = y[0] - np.hypot(y[0] - y[1], moves.min(0).clip(max=0))
    high = y[0] + np.hypot(y[2] - y[0], moves.max(0).clip(0))
    return x[0], y[0], low.clip(0), high.clip(max=1)
