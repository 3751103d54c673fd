"""Exact and near copies among the rows of an index, in time and memory linear in its length."""

from collections.abc import Iterator
from functools import cache
from itertools import permutations, product
from math import isqrt

import numpy as np
import pandas as pd
from scipy import sparse

from heatproof.data.copies.crops import MIRRORS, are_crops, guesses
from heatproof.data.copies.signatures import DETAIL_LENGTH, VOLUME_SIDE, mirror_signs
from heatproof.data.items import split_frame

# (least correlation of the edges, most grey levels between the thumbnails anywhere).
# Slices of one scan have one size, so images of one size must agree more closely.
SAME_SIZE = (0.99, 8)
RESIZED = (0.95, 16)
# Scanners' formats hold the thinnest slices, and are seldom saved again with loss.
SAME_SIZE_SCANS = (0.999, 2)
# A volume's thumbnail is stretched to all 255 levels, which magnifies what resampling does.
RESAMPLED = (0.98, 40)

# Thumbnails are compared at this side, where the noise of saving has averaged out.
_COARSE = 16
_ORDERS = 32
_NEIGHBOURS = 4
_CHUNK = 4096
# At a correlation of 0.95, 52 +- 7 of 512 random signs differ.
_SCREEN_KEYS, _SCREEN_BITS = 8, 80


def _graph(count: int, pairs: np.ndarray) -> sparse.csr_array:
    return sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count)).tocsr()


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, shared by those that a chain of `pairs` joins."""
    _, sets = sparse.csgraph.connected_components(_graph(count, pairs), directed=False)
    return sets.astype(np.int64)


def is_blank(index: pd.DataFrame) -> np.ndarray:
    return (index["detail"] == bytes(DETAIL_LENGTH)).to_numpy(bool)


def _matrix(column: pd.Series, dtype: type) -> np.ndarray:
    return np.frombuffer(b"".join(column), dtype).reshape(len(column), -1)


@cache
def _planes() -> np.ndarray:
    # Sums of small whole numbers are exact in float32: every machine gets the same keys.
    planes = np.random.RandomState(0).choice([-1, 1], (DETAIL_LENGTH, 64 * _ORDERS))
    return planes.astype(np.float32)


def _keys(details: np.ndarray) -> np.ndarray:
    """Each bit says on which side of a random plane a detail lies, so like details share most."""
    sides = [
        np.packbits(details[start : start + _CHUNK].astype(np.float32) @ _planes() > 0, axis=1)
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
            if close.any():
                yield np.column_stack([order[:-step][close], order[step:][close]])


class _Images:
    """The signatures of distinct images, and the rules by which two are copies."""

    def __init__(self, distinct: pd.DataFrame) -> None:
        self.details = _matrix(distinct["detail"], np.int8)
        thumbnails = _matrix(distinct["thumbnail"], np.uint8)
        self.thumbnails = thumbnails.reshape(len(distinct), isqrt(thumbnails.shape[1]), -1)
        self.sizes = distinct[["width", "height"]].to_numpy()
        self.scans = distinct["format"].isin(["DICOM", "NIfTI"]).to_numpy()
        self.files = pd.factorize(distinct["id"].map(lambda name: split_frame(name)[0]))[0]

    def _same_size(self, pairs: np.ndarray) -> np.ndarray:
        return (self.sizes[pairs[:, 0]] == self.sizes[pairs[:, 1]]).all(axis=1)

    def apart(self, pairs: np.ndarray) -> np.ndarray:
        """Slices of one file are never near copies."""
        return self.files[pairs[:, 0]] != self.files[pairs[:, 1]]

    def alike(self, pairs: np.ndarray, axes: tuple[int, ...] = ()) -> np.ndarray:
        """Whether the second of each pair, turned over along `axes`, is all of the first."""
        strict = np.where(self.scans[pairs].all(axis=1)[:, None], SAME_SIZE_SCANS, SAME_SIZE)
        least, most = np.where(self._same_size(pairs)[:, None], strict, RESIZED).T
        first, second = self.details[pairs.T].astype(np.float32)
        lengths = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
        close = np.vecdot(first, second * mirror_signs(axes)) >= least * lengths
        first, second = self.thumbnails[pairs[close].T].astype(np.float32)
        block = first.shape[1] // _COARSE
        gaps = (first - np.flip(second, axes)).reshape(-1, _COARSE, block, _COARSE, block)
        close[close] = np.rint(np.abs(gaps.mean(axis=(2, 4)))).max(axis=(1, 2)) <= most[close]
        return close

    def cropped(self, pairs: np.ndarray, axes: tuple[int, ...], cuts: np.ndarray) -> np.ndarray:
        """Whether the second of each pair, turned over along `axes`, is most of the first."""
        wholes, parts = self.thumbnails[pairs.T]
        # Towards the top of a head, each slice is much like the last one, only smaller.
        slices = self.scans[pairs].all(axis=1) & self._same_size(pairs)
        return are_crops(wholes, np.flip(parts, axes), cuts) & ~slices


class _Volumes:
    """The same for volumes, whose axes may run in any order and whose scale is their own."""

    def __init__(self, distinct: pd.DataFrame) -> None:
        self.details = _matrix(distinct["detail"], np.int8)
        self.cubes = _matrix(distinct["thumbnail"], np.uint8).reshape(-1, *(VOLUME_SIDE,) * 3)
        self.sizes = np.sort(distinct[["depth", "height", "width"]].to_numpy(), axis=1)
        self._compared: dict[tuple[int, ...], bool] = {}

    def apart(self, pairs: np.ndarray) -> np.ndarray:
        return np.ones(len(pairs), bool)

    def alike(self, pairs: np.ndarray) -> np.ndarray:
        first, second = self.details[pairs.T].astype(np.float32)
        lengths = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
        close = np.vecdot(first, second) >= RESIZED[0] * lengths
        for place in np.flatnonzero(close):
            pair = tuple(sorted(pairs[place].tolist()))
            if pair not in self._compared:
                self._compared[pair] = self._agree(*pair)
            close[place] = self._compared[pair]
        return close

    def _agree(self, one: int, other: int) -> bool:
        least, most = SAME_SIZE if (self.sizes[one] == self.sizes[other]).all() else RESAMPLED
        first, second = (cube - cube.mean() for cube in self.cubes[[one, other]].astype("f4"))
        second = _turned_to_fit(second, first)
        second = second * (first.std() / second.std())
        if np.abs(first - second).max() > most:
            return False
        edges = [
            np.concatenate([np.diff(c, axis=a).ravel() for a in range(3)]) for c in (first, second)
        ]
        return bool(np.corrcoef(edges)[0, 1] >= least)


def _turned_to_fit(cube: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The best of its 48 turns. Mirroring the target in its place takes 14 copies, not 48."""
    mirrors = list(product((slice(None), slice(None, None, -1)), repeat=3))
    ordered = np.array([cube.transpose(order) for order in permutations(range(3))])
    mirrored = np.array([target[mirror] for mirror in mirrors])
    fits = ordered.reshape(len(ordered), -1) @ mirrored.reshape(len(mirrored), -1).T
    order, mirror = np.unravel_index(fits.argmax(), fits.shape)
    return ordered[order][mirrors[mirror]]


def _near_pairs(distinct: pd.DataFrame) -> np.ndarray:
    """Pairs of rows that were compared and found alike: enough to join each set."""
    near = np.empty((0, 2), np.int64)
    if len(distinct) < 2:
        return near
    images = _Volumes(distinct) if "depth" in distinct else _Images(distinct)
    sets = np.arange(len(distinct))
    for pairs in _candidates(images.details):
        new = pairs[(sets[pairs[:, 0]] != sets[pairs[:, 1]]) & images.apart(pairs)]
        chunks = np.split(new, range(_CHUNK, len(new), _CHUNK))
        found = [chunk[images.alike(chunk)] for chunk in chunks]
        if any(map(len, found)):
            near = np.concatenate([near, *found])
            sets = joined(len(distinct), near)
    if isinstance(images, _Volumes):
        return near
    # One image stands for each set, or its own copies would be all that it finds.
    heads = np.unique(sets, return_index=True)[1]
    return np.concatenate([near, *_altered_pairs(images, heads)])


def _altered_pairs(images: _Images, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Mirrored and cropped copies among `rows`."""
    for guessed, cuts in guesses(images.thumbnails[rows]):
        apart = images.apart(rows[guessed[:, :2]])
        for mirror, axes in enumerate(MIRRORS):
            chosen = apart & (guessed[:, 2] == mirror)
            if len(pairs := rows[guessed[chosen, :2]]):
                yield pairs[images.alike(pairs, axes) | images.cropped(pairs, axes, cuts[chosen])]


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
    graph = _graph(root + 1, ties)
    parents = sparse.csgraph.breadth_first_order(graph, root, directed=False)[1][:root]
    like = np.full(len(index), -1)
    like[first_rows] = np.append(first_rows, -1)[parents]
    return sets[exact], like
