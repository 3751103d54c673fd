"""How well a heatmap lies on a mask."""

import numpy as np

from heatproof.metrics import share_inside

MEASURES = ("inside", "pointing", "auprc")


def localisation(heatmap: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Each of `MEASURES`. Tied pixels count together, so a flat map scores the mask's share."""
    order = np.argsort(-heatmap.ravel())
    values, hits = heatmap.ravel()[order], np.cumsum(mask.ravel()[order])
    ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
    precision = hits[ends] / (ends + 1)
    gains = np.diff(hits[ends], prepend=0) / hits[-1]
    return {
        "inside": share_inside(heatmap, mask),
        "pointing": float(precision[0]),
        "auprc": float((precision * gains).sum()),
    }
