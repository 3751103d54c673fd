"""Slices of a NIfTI volume, along anatomical axes whatever order the file stores them in."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from heatproof import limits
from heatproof.data.formats.decoding import (
    Range,
    check_size,
    choose_frame,
    medical_package,
    to_unit_range,
)
from heatproof.errors import ImageError

SUFFIXES = frozenset({".nii", ".nii.gz"})
AXES = ("sagittal", "coronal", "axial")
AXIAL = 2


def _open(path: Path, axis: int | None) -> tuple[Any, np.ndarray, int]:
    """The volume, each stored axis's (anatomical axis, direction), and the one to cut along."""
    nibabel = medical_package("nibabel")
    volume = nibabel.load(path, mmap=False)
    if math.prod(volume.shape[3:]) != 1 or len(volume.shape) < 2:
        raise ImageError(f"a NIfTI of shape {volume.shape}. Save each 3-D volume on its own.")
    if volume.get_data_dtype().kind not in "iuf":
        raise ImageError("a NIfTI of colour or complex values. Save it as real numbers.")
    shape = (*volume.shape, 1)[:3]
    orientation = nibabel.io_orientation(volume.affine).astype(int)
    if axis is None and 1 in shape:
        cut = shape.index(1)
    else:
        cut = orientation[:, 0].tolist().index(AXIAL if axis is None else axis)
    width, height = (side for position, side in enumerate(shape) if position != cut)
    check_size(width, height, shape[cut])
    return volume, orientation, cut


def count_frames(path: Path, axis: int | None) -> int:
    volume, _, cut = _open(path, axis)
    return int((*volume.shape, 1)[cut])


@lru_cache(maxsize=2)
def _unpacked(path: Path, changed: int, size: int) -> np.ndarray:
    """gzip cannot seek, so each slice would otherwise unpack the volume again."""
    return np.asarray(medical_package("nibabel").load(path).dataobj.get_unscaled())


def slice_values(path: Path, frame: int | None, axis: int | None) -> np.ndarray:
    """One slice in the file's units: front or top of the body up, its right on the right."""
    volume, orientation, cut = _open(path, axis)
    shape = (*volume.shape, 1)[:3]
    index = choose_frame(frame, shape[cut])
    if orientation[cut, 1] < 0:
        index = shape[cut] - 1 - index
    where = tuple(slice(index, index + 1) if each == cut else slice(None) for each in range(3))
    if path.suffix.lower() == ".gz" and math.prod(shape) <= limits.MAX_PIXELS:
        status = path.stat()
        stored = _unpacked(path, status.st_mtime_ns, status.st_size).reshape(shape)[where]
        slab = stored.astype(np.float64) * volume.dataobj.slope + volume.dataobj.inter
    else:
        slab = volume.dataobj.reshape(shape)[where]
    upright = medical_package("nibabel").apply_orientation(slab, orientation)
    return np.rot90(upright.squeeze(orientation[cut, 0]))


def read(
    path: Path, frame: int | None, axis: int | None, bounds: Range | None
) -> tuple[np.ndarray, str, str]:
    """Pixels in [0, 1], the format and the mode."""
    return to_unit_range(slice_values(path, frame, axis), bounds), "NIfTI", "F"
