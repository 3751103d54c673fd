"""Which thumbnails are others, mirrored or with a little cut off their sides.

Each image is cut in a grid of ways, and each cut looks for its likeness among a bounded number
of images. The best few are then fitted exactly, and must leave almost nothing unexplained.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

# Shares of a side. A fit may go a little beyond the cuts that are tried.
_CUTS = np.array(list(product((0.0, 0.05, 0.1), repeat=2)))
_LEAST_CUT, _MOST_CUT = -0.01, 0.13

# The search: waves along each axis, points in a leaf, guesses for an image, their least cosine.
_FREQUENCIES, _LEAF, _TRIES, _LIKE = 8, 1024, 4, 0.85
_CHUNK = 512

# The share of a part's edges that may stay unexplained, after each step of the fit.
_ERRORS = (0.5, 0.28, 0.22)
# The cut must be what explains them: thin slices of one scan agree as well without it.
_GAIN = 2.5
# In grey levels.
_MOST_GAP, _STRONG_EDGE, _BEND = 24, 10, 4
# The share of pixels that must lie on a bend, and must be neither ground nor figure.
_LEAST_DETAILED = 0.2
# In pixels of a thumbnail, and steps to a pixel.
_SMOOTHING, _PHASES = 0.8, 64

# The axes along which an image is turned over: none, left-right, up-down, both.
MIRRORS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))


@cache
def _kernels(side: int) -> tuple[np.ndarray, np.ndarray]:
    """For positions from -1 to `side`, the weights that read a smoothed value, and its slope."""
    positions = np.arange(-_PHASES, side * _PHASES + 1) / _PHASES
    # Smoothing hides what reducing an image does differently at each position.
    weights = np.exp(-((positions[:, None] - np.arange(side)) ** 2) / (2 * _SMOOTHING**2))
    weights[weights < 1e-6] = 0  # Smaller ones become subnormal floats, which are slow.
    weights /= weights.sum(axis=1, keepdims=True)
    return weights.astype(np.float32), (np.gradient(weights, axis=0) * _PHASES).astype(np.float32)


def _reading(cuts: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For cuts (N, 2) of one axis, the matrices that read what is left, and its slope."""
    start, length = cuts[:, :1], 1 - cuts.sum(axis=1, keepdims=True)
    positions = (start + length * _centres(side)) * side - 0.5
    weights, slopes = _kernels(side)
    rows = np.rint((positions + 1) * _PHASES).astype(int).clip(0, len(weights) - 1)
    return weights[rows], slopes[rows] * side


def _centres(side: int) -> np.ndarray:
    """Of all pixels but the outermost, whose smoothing depends on what was cut off."""
    return (np.arange(1, side - 1, dtype=np.float32) + 0.5) / side


def _outlines(thumbnails: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """(N, cuts x cuts, 64): the coarse edges of each cut of each image, of length 1."""
    count, side, _ = thumbnails.shape
    orders = np.arange(_FREQUENCIES, dtype=np.float32)
    waves = np.cos(np.pi * orders[:, None] * (np.arange(side - 2) + 0.5) / (side - 2))
    basis = (waves @ _reading(cuts, side)[0]).reshape(-1, side).astype(np.float32)
    spectra = basis @ thumbnails.astype(np.float32) @ basis.T
    spectra = spectra.reshape(count, len(cuts), _FREQUENCIES, len(cuts), _FREQUENCIES)
    # The finer waves tell one scan from the next; the coarse ones only say that it is a scan.
    weights = np.hypot(orders[:, None], orders) ** 1.5
    outlines = (spectra.swapaxes(2, 3) * weights).reshape(count, len(cuts) ** 2, -1)
    return outlines / np.maximum(np.sqrt(np.vecdot(outlines, outlines)), 1)[..., None]


class _Tree:
    """Halves the points along their widest direction, so a search meets at most `_LEAF`."""

    def __init__(self, points: np.ndarray, rows: np.ndarray) -> None:
        self.halves: list[_Tree] = []
        if len(rows) <= _LEAF:
            self.rows, self.points = rows, points[rows]
            return
        self.axis = np.linalg.eigh(np.cov(points[rows].T))[1][:, -1].astype(np.float32)
        along = points[rows] @ self.axis
        self.middle = np.median(along)
        halves = np.array_split(rows[np.argsort(along, kind="stable")], 2)
        self.halves = [_Tree(points, half) for half in halves]

    def nearest(self, queries: np.ndarray, askers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the most like point of another image than its asker, and how like."""
        if not self.halves:
            likeness = queries @ self.points.T
            likeness[askers[:, None] == self.rows // len(MIRRORS)] = -1
            best = likeness.argmax(axis=1)
            return self.rows[best], likeness[np.arange(len(best)), best]
        found, scores = np.empty(len(queries), int), np.empty(len(queries), np.float32)
        above = queries @ self.axis > self.middle
        for half, sent in zip(self.halves, (~above, above), strict=True):
            if sent.any():
                found[sent], scores[sent] = half.nearest(queries[sent], askers[sent])
        return found, scores


def guesses(thumbnails: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In chunks: rows of (whole, likely part, which of `MIRRORS`), and roughly what was cut.

    The cuts are shares of the top, bottom, left and right.
    """
    # A larger tree needs more queries at once, or each leaf is read from memory for only a few.
    step = int(np.clip(len(thumbnails) // 128, _CHUNK, 8 * _CHUNK))
    chunks = np.split(np.arange(len(thumbnails)), range(step, len(thumbnails), step))
    uncut = [
        np.hstack([_outlines(np.flip(thumbnails[rows], axes), _CUTS[:1]) for axes in MIRRORS])
        for rows in chunks
    ]
    points = np.concatenate(uncut).reshape(-1, _FREQUENCIES**2)
    tree = _Tree(points, np.arange(len(points)))
    for rows in chunks:
        queries = _outlines(thumbnails[rows], _CUTS).reshape(-1, _FREQUENCIES**2)
        found = tree.nearest(queries, np.repeat(rows, len(_CUTS) ** 2))
        parts, scores = (each.reshape(len(rows), -1) for each in found)
        for _ in range(_TRIES):
            best = scores.argmax(axis=1)
            part, like = parts[np.arange(len(rows)), best], scores.max(axis=1) >= _LIKE
            cuts = np.hstack([_CUTS[way] for way in np.divmod(best, len(_CUTS))])
            if like.any():
                yield np.column_stack([rows, *np.divmod(part, len(MIRRORS))])[like], cuts[like]
            scores[parts == part[:, None]] = -1


def _edges(images: np.ndarray) -> np.ndarray:
    """Strong edges are damped, or an outline such as a skull's would outweigh all within it."""
    steps = np.hstack([np.diff(images, axis=axis).reshape(len(images), -1) for axis in (1, 2)])
    return steps / (np.abs(steps) + _STRONG_EDGE)


def _refine(
    wholes: np.ndarray, targets: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One Gauss-Newton step: better cuts, and the wholes as those cuts would leave them."""
    count, side, _ = wholes.shape
    along = _centres(side)
    (down, slope_down), (across, slope_across) = (_reading(c, side) for c in np.hsplit(cuts, 2))
    rows = down @ wholes
    cut, dy, dx = rows @ across.mT, slope_down @ wholes @ across.mT, rows @ slope_across.mT
    moves = [dy * (1 - along[:, None]), -dy * along[:, None], dx * (1 - along), -dx * along]
    # A part's pixels are smaller, so it is the sharper of the two.
    bend = np.diff(np.pad(np.eye(side - 2, dtype=np.float32), ((1, 1), (0, 0)), "edge"), 2, axis=0)
    effects = np.stack([*moves, bend @ cut, cut @ bend.T], axis=1).reshape(count, 6, -1)
    left = (targets - cut).reshape(count, -1, 1)
    change = np.linalg.solve(effects @ effects.mT + np.eye(6), effects @ left)[..., 0]
    better = (cuts + change[:, :4]).clip(_LEAST_CUT, _MOST_CUT)
    change = np.hstack([better - cuts, change[:, 4:].clip(-0.5, 0.5)]).astype(np.float32)
    return better, cut + (change[:, None] @ effects).reshape(cut.shape)


def _error(images: np.ndarray, targets: np.ndarray) -> np.ndarray:
    edges = _edges(targets)
    unexplained = np.linalg.norm(_edges(images) - edges, axis=1)
    return unexplained / np.maximum(np.linalg.norm(edges, axis=1), 1)


def _is_detailed(images: np.ndarray) -> np.ndarray:
    """Any two plain discs, or ramps, are crops of each other. Such a fit shows nothing."""
    bends = np.diff(images[:, :, 1:-1], 2, axis=1) + np.diff(images[:, 1:-1], 2, axis=2)
    shades = np.percentile(images, (5, 95), axis=(1, 2), keepdims=True)
    between = (np.abs(images - shades) > 2 * _BEND).all(axis=0)
    shares = [each.mean(axis=(1, 2)) for each in (np.abs(bends) > _BEND, between)]
    return np.minimum(*shares) >= _LEAST_DETAILED


def are_crops(wholes: np.ndarray, parts: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Whether each part is its whole, cut by about `cuts`. Both are thumbnails."""
    wholes, parts = wholes.astype(np.float32), parts.astype(np.float32)
    plain = _reading(_CUTS[:1], wholes.shape[1])[0][0]
    found = np.zeros(len(parts), bool)
    if not len(parts):
        return found
    rows = np.flatnonzero(_is_detailed(parts))
    targets, cuts = plain @ parts[rows] @ plain.T, cuts[rows]
    for most in _ERRORS:
        if not len(rows):
            return found
        cuts, fitted = _refine(wholes[rows], targets, cuts)
        error = _error(fitted, targets)
        rows, targets, cuts, fitted, error = (
            each[error <= most] for each in (rows, targets, cuts, fitted, error)
        )
    if len(rows):
        needed = _error(plain @ wholes[rows] @ plain.T, targets) > _GAIN * error
        found[rows] = needed & (np.abs(fitted - targets).max(axis=(1, 2)) <= _MOST_GAP)
    return found
