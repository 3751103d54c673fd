"""Single images that lie far from every image of a reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import euclidean_distances

from heatproof.evidence.shift.results import FEWEST
from heatproof.evidence.shift.sides import Side

# Far is well beyond the distance that most of the reference's images keep, and beyond nearly all.
_MOST, _MARGIN, _NEARLY_ALL = 0.95, 1.25, 0.99
# Of the features' mean spread, this share is added to each one's own.
_LEAST_SPREAD = 0.1
_AT_ONCE = 2_000


def strange_images(reference: Side, new: Side) -> np.ndarray | None:
    """For each new image, whether it is further from the reference's images than those are from
    their nearest one of another patient. None without embeddings, or with too few patients."""
    own = reference.sample()
    unit = pd.factorize(own.rows["unit"])[0]
    if own.embeddings is None or new.embeddings is None or len(set(unit)) < FEWEST:
        return None
    usual = [
        np.where(unit[part, None] == unit, np.inf, distances).min(1)
        for part, distances in _distances(own.embeddings, own.embeddings)
    ]
    most, nearly_all = np.quantile(np.concatenate(usual), [_MOST, _NEARLY_ALL])
    limit = max(_MARGIN * most, nearly_all)
    strange = np.zeros(len(new.rows), bool)
    for part, distances in _distances(new.embeddings, own.embeddings):
        strange[part] = distances.min(1) > limit
    return strange & np.isfinite(new.embeddings).all(1) & ~new.is_in(reference)


def _distances(images: np.ndarray, others: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """In units of each feature's spread among the `others`, so that one which they hardly ever
    show counts for much."""
    others = _direction_and_length(others)
    centre, spread = others.mean(0), others.std(0)
    spread += _LEAST_SPREAD * spread.mean() + np.finfo(np.float32).eps
    others = (others - centre) / spread
    for start in range(0, len(images), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        own = (_direction_and_length(np.nan_to_num(images[part])) - centre) / spread
        yield part, euclidean_distances(own, others)


def _direction_and_length(embeddings: np.ndarray) -> np.ndarray:
    """Apart, since the length alone varies much between images of one kind."""
    length = np.linalg.norm(embeddings.astype(float), axis=1, keepdims=True)
    length += np.finfo(np.float32).tiny
    return np.hstack([embeddings / length, np.log(length)])
