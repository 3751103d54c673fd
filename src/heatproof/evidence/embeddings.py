"""The embeddings that a finished run keeps, so that they can be read without the model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from heatproof.store.folder import RunFolder, npz
from heatproof.store.writer import Files

_HOME = "embeddings"
_PER_FILE = 4096
# Well inside the range of float16, and far above its least steps.
_LARGEST = 2**14


def embedding_files(ids: Sequence[str], embedding: Callable[[int], np.ndarray]) -> Files:
    """`embedding` is asked for each place in `ids` as its file is written."""

    def bundle(start: int) -> bytes | None:
        names = np.array(ids[start : start + _PER_FILE], str)
        values = np.stack([embedding(start + at) for at in range(len(names))])
        known = np.isfinite(values).all(1)
        if not known.any():
            return None
        # Half precision alone would overflow, or lose a feature that varies little about its mean.
        centre = np.median(values[known], axis=0)
        spread = np.abs(values[known] - centre).max(0)
        scale = np.maximum(spread / _LARGEST, np.finfo(np.float32).tiny)
        offsets = ((values[known] - centre) / scale).astype(np.float16)
        return npz({"id": names[known], "centre": centre, "scale": scale, "offsets": offsets})

    starts = range(0, len(ids), _PER_FILE)
    return {f"{_HOME}/{start // _PER_FILE}.npz": partial(bundle, start) for start in starts}


def stored_embeddings(folder: RunFolder, ids: Sequence[str] | pd.Series) -> np.ndarray | None:
    """Float32 (ids, features), NaN for an image that has none; None for a run that kept none."""
    results = folder.manifest.get("results", {}).values()
    files = [file for one in results for file in one["files"] if file.startswith(f"{_HOME}/")]
    found = None
    for file in files:
        kept = folder.arrays(file.removesuffix(".npz"))
        if found is None:
            found = np.full((len(ids), len(kept["centre"])), np.nan, np.float32)
        rows = pd.Index(kept["id"]).get_indexer(ids)
        found[rows >= 0] = kept["centre"] + kept["scale"] * kept["offsets"][rows[rows >= 0]]
    return found
