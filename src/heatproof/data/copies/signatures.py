"""Two small summaries of an image that re-saving and resizing hardly change."""

from functools import cache
from itertools import combinations_with_replacement, permutations

import numpy as np
import scipy
from PIL import Image

THUMBNAIL_SIDE = 32
DETAIL_LENGTH = 512
VOLUME_SIDE = 16
_SIDE = 64
# An image whose shades lie within four grey levels shows nothing.
_FAINT = 4.5 / 255


@cache
def _sketch() -> np.ndarray:
    """A weight for each frequency: its height, so that edges count, with a fixed random sign."""
    rows, columns = np.indices((_SIDE, _SIDE))
    # RandomState's stream is frozen, so signatures from any NumPy version can be compared.
    signs = np.random.RandomState(0).choice([-1, 1], size=(_SIDE, _SIDE))
    return np.hypot(rows, columns) * signs


def mirror_signs(axes: tuple[int, ...]) -> np.ndarray:
    """What a detail is multiplied by when its image is turned over along `axes`.

    The odd waves change sign, and the fold never adds an odd wave to an even one.
    """
    waves = np.indices((DETAIL_LENGTH // _SIDE, _SIDE))
    return (-1) ** waves[list(axes)].sum(axis=0).ravel()


def _volume_detail(cube: np.ndarray) -> np.ndarray:
    """The same in all 48 axis orders: the even waves, summed over the orders of the axes."""
    even = scipy.fft.dctn(cube, norm="ortho")[::2, ::2, ::2]
    summed = np.sum([even.transpose(order) for order in permutations(range(3))], axis=0)
    waves = np.array(list(combinations_with_replacement(range(len(even)), 3)))
    edges = summed[tuple(waves.T)] * np.linalg.norm(waves, axis=1)
    return np.pad(edges, (0, DETAIL_LENGTH - len(edges)))


def signatures(grey: np.ndarray) -> tuple[bytes, bytes]:
    """The thumbnail and the detail of a float32 image or volume in [0, 1], of one channel.

    The detail is the spectrum of the image's edges, folded to 512 numbers by signed sums.
    That keeps angles, so the cosine of two details is the correlation of the images' edges.
    A blank image's detail is all zeros.
    """
    if grey.ndim == 3:
        import torch

        from heatproof.spatial import resample

        cube = resample(torch.from_numpy(grey)[None], (VOLUME_SIDE,) * 3)[0]
        values = cube.numpy().astype(np.float64)
        # One bright voxel can leave all the others within a few grey levels.
        thumbnail = (values - values.min()) / (np.ptp(values) or 1)
        detail = _volume_detail(values)
    else:
        small = Image.fromarray(grey).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
        values = np.asarray(small, dtype=np.float64)
        thumbnail = np.asarray(small.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.LANCZOS))
        waves = scipy.fft.dctn(values, norm="ortho")
        detail = (waves * _sketch()).reshape(-1, DETAIL_LENGTH).sum(axis=0)
    blank = np.ptp(values) <= 1e-5 or np.ptp(grey) < _FAINT
    scale = 0 if blank else 127 / (np.abs(detail).max() or 1)
    return (
        np.rint(thumbnail.clip(0, 1) * 255).astype(np.uint8).tobytes(),
        np.rint(detail * scale).astype(np.int8).tobytes(),
    )
