"""Single images that lie far from every image of a reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import euclidean_distances

from heatproof.evidence.shift.sides import Side

_FEWEST_UNITS = 20
# Far is this many times the distance within which most of the reference's own images stay.
_MOST, _MARGIN = 0.99, 1.1
_AT_ONCE = 2_000


def strange_images(reference: Side, new: Side) -> np.ndarray | None:
    """For each new image, whether it is further from the reference's images than those are from
    their nearest one of another patient. None without embeddings, or with too few patients."""
    own = reference.sample()
    unit = pd.factorize(own.rows["unit"])[0]
    if own.embeddings is None or new.embeddings is None or len(set(unit)) < _FEWEST_UNITS:
        return None
    usual = [
        np.where(unit[part, None] == unit, np.inf, distances).min(1)
        for part, distances in _distances(own.embeddings, own.embeddings)
    ]
    limit = _MARGIN * np.quantile(np.concatenate(usual), _MOST, method="higher")
    strange = np.zeros(len(new.rows), bool)
    for part, distances in _distances(new.embeddings, own.embeddings):
        strange[part] = distances.min(1) > limit
    return strange & ~new.is_in(reference)


def _distances(images: np.ndarray, others: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, len(images), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        yield part, euclidean_distances(np.nan_to_num(images[part]), others)
