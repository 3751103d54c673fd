"""Exact and near copies among the rows of an index, in time and memory linear in its length."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from heatproof.data.items import split_frame
from heatproof.data.signatures import DETAIL_LENGTH

# (least correlation of the edges, most grey levels between the thumbnails anywhere).
# Slices of one scan have one size, so images of one size must agree more closely.
SAME_SIZE = (0.99, 8)
RESIZED = (0.95, 16)
# Scanners' formats hold the thinnest slices, and are seldom saved again with loss.
SAME_SIZE_SCANS = (0.999, 2)

_ORDERS = 32
_NEIGHBOURS = 4
_CHUNK = 4096
# At a correlation of 0.95, 52 +- 7 of 512 random signs differ.
_SCREEN_KEYS, _SCREEN_BITS = 8, 80


def _graph(count: int, pairs: np.ndarray) -> csr_array:
    return coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count)).tocsr()


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, shared by those that a chain of `pairs` joins."""
    return connected_components(_graph(count, pairs), directed=False)[1].astype(np.int64)


def is_blank(index: pd.DataFrame) -> np.ndarray:
    return (index["detail"] == bytes(DETAIL_LENGTH)).to_numpy(bool)


def _matrix(column: pd.Series, dtype: type) -> np.ndarray:
    return np.frombuffer(b"".join(column), dtype).reshape(len(column), -1)


def _keys(details: np.ndarray) -> np.ndarray:
    """Each bit says on which side of a random plane a detail lies, so like details share most."""
    # Sums of small whole numbers are exact in float32: every machine gets the same keys.
    planes = np.random.RandomState(0).choice([-1, 1], (DETAIL_LENGTH, 64 * _ORDERS))
    planes = planes.astype(np.float32)
    sides = [
        np.packbits(details[start : start + _CHUNK].astype(np.float32) @ planes > 0, axis=1)
        for start in range(0, len(details), _CHUNK)
    ]
    return np.concatenate(sides).view(">u8").astype(np.uint64)


def _candidates(details: np.ndarray) -> Iterator[np.ndarray]:
    """Neighbours in the order of each key. Unlike buckets, this cannot grow to all pairs."""
    keys = _keys(details)
    for key in keys.T:
        order = np.argsort(key, kind="stable")
        screen = keys[order, :_SCREEN_KEYS]
        for step in range(1, _NEIGHBOURS + 1):
            close = np.bitwise_count(screen[step:] ^ screen[:-step]).sum(axis=1) <= _SCREEN_BITS
            yield np.column_stack([order[:-step][close], order[step:][close]])


def _near_pairs(distinct: pd.DataFrame) -> np.ndarray:
    near = np.empty((0, 2), np.int64)
    if len(distinct) < 2:
        return near
    details = _matrix(distinct["detail"], np.int8)
    thumbnails = _matrix(distinct["thumbnail"], np.uint8)
    sizes = distinct[["width", "height"]].to_numpy()
    scans = distinct["format"].isin(["DICOM", "NIfTI"]).to_numpy()
    files = pd.factorize(distinct["id"].map(lambda name: split_frame(name)[0]))[0]

    def verified(pairs: np.ndarray) -> np.ndarray:
        same_size = (sizes[pairs[:, 0]] == sizes[pairs[:, 1]]).all(axis=1)
        strict = np.where(scans[pairs].all(axis=1)[:, None], SAME_SIZE_SCANS, SAME_SIZE)
        least, most = np.where(same_size[:, None], strict, RESIZED).T
        gaps = np.abs(thumbnails[pairs[:, 0]].astype(np.int16) - thumbnails[pairs[:, 1]])
        close = gaps.max(axis=1) <= most
        first, second = details[pairs[close].T].astype(np.float32)
        lengths = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
        return pairs[close][np.vecdot(first, second) >= least[close] * lengths]

    sets = np.arange(len(distinct))
    for pairs in _candidates(details):
        first, second = pairs.T
        new = pairs[(sets[first] != sets[second]) & (files[first] != files[second])]
        found = [verified(new[start : start + _CHUNK]) for start in range(0, len(new), _CHUNK)]
        if any(map(len, found)):
            near = np.concatenate([near, *found])
            sets = joined(len(distinct), near)
    return near


def find_copies(index: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a number that its exact and near copies share, and a row that it is like.

    That row is -1 for exact copies of an earlier row, and for one row of each set. The others
    were compared with it and found alike. A blank image is nobody's copy.
    """
    # Numbered by hash, so that the order of the rows changes nothing.
    blank = is_blank(index)
    names = index["pixel_hash"].mask(blank, index["pixel_hash"] + index["id"])
    exact, hashes = pd.factorize(names, sort=True)
    first_rows = np.unique(exact, return_index=True)[1]
    compared = first_rows[~blank[first_rows]]
    near = exact[compared[_near_pairs(index.iloc[compared])]]
    sets = joined(len(hashes), near)
    # One search from a root that is tied to the head of each set gives every image a parent.
    root, heads = len(hashes), np.unique(sets, return_index=True)[1]
    ties = np.concatenate([near, np.column_stack([np.full(len(heads), root), heads])])
    parents = breadth_first_order(_graph(root + 1, ties), root, directed=False)[1][:root]
    like = np.full(len(index), -1)
    like[first_rows] = np.append(first_rows, -1)[parents]
    return sets[exact], like


def copy_sets(index: pd.DataFrame) -> np.ndarray:
    """One number per row, equal for exact and near copies."""
    return find_copies(index)[0]
