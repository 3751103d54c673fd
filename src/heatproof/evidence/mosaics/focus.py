"""Focus (Arias-Duart et al., 2022), and its interval when mosaics share images."""

import math
from typing import Any

import numpy as np
import pandas as pd

from heatproof.arrays import as_numbers
from heatproof.errors import UsageError
from heatproof.stats import Z95, Estimate, linked_variance

CHANCE = 0.5
FEWEST_IMAGES = 40
TILES = [f"tile_{place}" for place in range(4)]
UNITS = [f"unit_{place}" for place in range(4)]


def focus_score(heatmap: Any, is_target: Any) -> float:
    """Positive relevance on the target tiles / positive relevance on all four.

    `heatmap` is the raw map, (H, W) or (D, H, W), of a mosaic of 2 x 2 in its last two axes.
    `is_target` marks its tiles row by row.
    With two target tiles chance is 0.5; with no positive relevance the score is NaN. From
    Arias-Duart et al., "Focus! Rating XAI Methods and Finding Biases" (2022, arXiv:2109.15035).

    Example:
        >>> hp.focus_score([[2.0, 1.0], [-5.0, 1.0]], is_target=[True, False, False, True])
        0.75
    """
    relevance, marks = as_numbers(heatmap), as_numbers(is_target).ravel()
    if relevance.ndim not in (2, 3) or min(relevance.shape[-2:]) < 2:
        raise UsageError(
            f"give one mosaic's heatmap as (H, W) or (D, H, W); this is {relevance.shape}."
        )
    if len(marks) != 4 or not np.isin(marks, (0, 1)).all():
        raise UsageError("is_target takes four booleans, one for each tile, row by row.")
    if not np.isfinite(relevance).all():
        raise UsageError("the heatmap holds NaN or infinity; replace those values.")
    relevance = through_depth(relevance)
    rows, columns = (_halves(side) for side in relevance.shape)
    tiles = np.einsum("aw,bw->ab", np.einsum("ah,hw->aw", rows, relevance), columns).ravel()
    return float(tiles @ marks / tiles.sum()) if tiles.any() else math.nan


def through_depth(heatmap: np.ndarray) -> np.ndarray:
    """The positive relevance in the last two axes, in which the tiles lie."""
    positive = heatmap.clip(0)
    return positive.sum(0) if heatmap.ndim == 3 else positive


def _halves(side: int) -> np.ndarray:
    """Each pixel's share in the two halves; the middle one of an odd side lies in both."""
    first = np.clip(side / 2 - np.arange(side), 0, 1)
    return np.stack([first, 1 - first])


def mosaic_mean(mosaics: pd.DataFrame, values: str | pd.Series = "focus") -> Estimate:
    """The mean of a number for each mosaic, leaving out the undefined ones.

    Mosaics that share an image or a patient (the `UNITS` columns) are not independent. With fewer
    than `FEWEST_IMAGES` distinct images there is no interval.
    """
    scores = (mosaics[values] if isinstance(values, str) else values).dropna()
    if scores.empty:
        return Estimate(math.nan)
    mean, defined = float(scores.mean()), mosaics.loc[scores.index]
    if len(pd.unique(defined[TILES].to_numpy().ravel())) < FEWEST_IMAGES:
        return Estimate(mean)
    variance = linked_variance(scores.to_numpy(float) - mean, defined[UNITS].to_numpy())
    reach = Z95 * math.sqrt(variance) / len(scores)
    return Estimate(mean, mean - reach, mean + reach)
