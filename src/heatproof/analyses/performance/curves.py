"""The points of each class's curves, thinned to what a figure can show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit

from heatproof.analyses.performance.scores import Scores

_POINTS = 100
_BINS = 10
_THRESHOLDS = np.arange(1, 100) / 100


def curves_table(every: Scores) -> pd.DataFrame:
    """Without leaked images, wherever any others are left."""
    splits = {
        name: every.take(every.rows["split"] == name) for name in every.rows["split"].unique()
    }
    unseen = {name: scores.take(scores.rows["leak"].isna()) for name, scores in splits.items()}
    splits = splits | {name: scores for name, scores in unseen.items() if len(scores)}
    tables = [
        pd.DataFrame({"split": split, "class": name, "curve": curve, "x": x, "y": y})
        for split, scores in splits.items()
        for name, truth, shares, odds in zip(
            scores.classes, scores.truth.T, scores.probability.T, scores.log_odds.T, strict=True
        )
        if (truth == 1).any() and (truth == 0).any()
        for curve, x, y in _curves(*(own[~np.isnan(truth)] for own in (truth == 1, shares, odds)))
    ]
    empty = pd.DataFrame(columns=["split", "class", "curve", "x", "y"])
    return pd.concat(tables, ignore_index=True) if tables else empty


def _curves(
    truth: np.ndarray, shares: np.ndarray, log_odds: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    levels, rank = np.unique(-log_odds, return_inverse=True)
    hits, alarms = (np.append(0, np.bincount(rank, side).cumsum()) for side in (truth, ~truth))
    way = hits / hits[-1] + alarms / alarms[-1]
    kept = np.unique(np.searchsorted(way, np.linspace(0, way[-1], _POINTS + 1)))
    yield "roc", alarms[kept] / alarms[-1], hits[kept] / hits[-1]
    kept = kept[1:]
    yield "precision_recall", hits[kept] / hits[-1], hits[kept] / (hits + alarms)[kept]
    # Bins of equal counts, since most probabilities of a rare finding are small.
    bins = min(_BINS, max(2, len(truth) // 10))
    edges = np.unique(np.quantile(shares, np.arange(1, bins) / bins))
    means = pd.DataFrame({"x": shares, "y": truth}).groupby(np.searchsorted(edges, shares)).mean()
    yield "calibration", means["x"].to_numpy(), means["y"].to_numpy()
    counts, edges = np.histogram(shares, 2 * _BINS, (0, 1))
    yield "probabilities", (edges[1:] + edges[:-1]) / 2, counts / len(truth)
    odds, called = (
        _THRESHOLDS / (1 - _THRESHOLDS),
        np.searchsorted(levels, -logit(_THRESHOLDS), "right"),
    )
    yield "net_benefit", _THRESHOLDS, (hits[called] - odds * alarms[called]) / len(truth)
    yield "treat_all", _THRESHOLDS, (hits[-1] - odds * alarms[-1]) / len(truth)
