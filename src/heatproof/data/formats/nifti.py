"""A NIfTI volume: whole and as stored, or in slices along anatomical axes."""

import gzip
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.data.formats import cache
from heatproof.data.formats.decoding import (
    ImageGrid,
    Range,
    ScaledPixels,
    check_size,
    choose_frame,
    medical_package,
    pixel_aspect,
    to_unit_range,
)
from heatproof.data.formats.voxels import Voxels, flat_image
from heatproof.data.geometry.space import Space, in_millimetres
from heatproof.errors import ImageError

SUFFIXES = frozenset({".nii", ".nii.gz"})
AXES = ("sagittal", "coronal", "axial")
AXIAL = 2
# By the low three bits of `xyzt_units`: metres, millimetres and microns.
_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}


@dataclass(frozen=True)
class NiftiVolume:
    """`orientation` holds each stored axis's (anatomical axis, direction).

    `shape`, `affine` and `plane`, the axis to cut along, are in anatomical order: towards the
    right, the front and the top.
    """

    image: Any
    orientation: np.ndarray
    shape: tuple[int, ...]
    affine: np.ndarray
    plane: int

    @property
    def shown_axes(self) -> tuple[int, int]:
        """Those that run up and across a slice."""
        across, up = (axis for axis in range(3) if axis != self.plane)
        return up, across


def unit_of(image: Any) -> float | None:
    return _MILLIMETRES.get(int(image.header["xyzt_units"]) % 8)


def _checked_orientation(image: Any) -> np.ndarray:
    if image.get_data_dtype().kind not in "iuf":
        raise ImageError("a NIfTI of colour or complex values. Save it as real numbers.")
    orientation = medical_package("nibabel").io_orientation(image.affine)
    if np.isnan(orientation).any():
        raise ImageError("its affine gives an axis no direction. Save it with a valid one.")
    return orientation.astype(int)


def open_volume(path: Path, axis: int | None) -> NiftiVolume:
    nibabel = medical_package("nibabel")
    image = nibabel.load(path, mmap=False)
    if math.prod(image.shape[3:]) != 1 or len(image.shape) < 2:
        raise ImageError(f"a NIfTI of shape {image.shape}. Save each 3-D volume on its own.")
    stored, orientation = (*image.shape, 1)[:3], _checked_orientation(image)
    if axis is None:
        axis = int(orientation[stored.index(1), 0]) if 1 in stored else AXIAL
    shape = tuple(int(stored[position]) for position in np.argsort(orientation[:, 0]))
    affine = image.affine @ nibabel.orientations.inv_ornt_aff(orientation, stored)
    volume = NiftiVolume(image, orientation, shape, affine, axis)
    up, across = volume.shown_axes
    check_size(shape[across], shape[up], shape[axis])
    return volume


def count_frames(path: Path, axis: int | None) -> int:
    volume = open_volume(path, axis)
    return volume.shape[volume.plane]


def grid(path: Path, axis: int | None) -> ImageGrid:
    volume = open_volume(path, axis)
    up, across = volume.shown_axes
    return ImageGrid((volume.shape[up], volume.shape[across]))


def _unpack(path: Path) -> np.ndarray:
    """gzip cannot seek, so the volume is unpacked once."""
    proxy = medical_package("nibabel").load(path).dataobj
    with gzip.open(path) as packed:
        packed.seek(proxy.offset)
        content = cache.unpacked(packed, math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize)
    return content.view(proxy.dtype).reshape(proxy.shape, order="F")


def slice_values(path: Path, volume: NiftiVolume, frame: int | None) -> np.ndarray:
    """One slice in the file's units: front or top of the body up, its right on the right."""
    proxy = volume.image.dataobj
    shape = (*proxy.shape, 1)[:3]
    cut = volume.orientation[:, 0].tolist().index(volume.plane)
    index = choose_frame(frame, shape[cut])
    if volume.orientation[cut, 1] < 0:
        index = shape[cut] - 1 - index
    where = tuple(slice(index, index + 1) if each == cut else slice(None) for each in range(3))
    if path.suffix.lower() == ".gz":
        with cache.parsed(_unpack, path, frame) as unpacked:
            slab = np.array(unpacked.reshape(shape, order="F")[where], np.float64)
        slab = slab * proxy.slope + proxy.inter
    else:
        slab = proxy.reshape(shape)[where]
    upright = medical_package("nibabel").apply_orientation(slab, volume.orientation)
    return np.rot90(upright.squeeze(volume.plane))


def read(path: Path, frame: int | None, axis: int | None, bounds: Range | None) -> ScaledPixels:
    volume = open_volume(path, axis)
    up, across = np.linalg.norm(volume.affine[:3, list(volume.shown_axes)], axis=0)
    pixels = to_unit_range(slice_values(path, volume, frame), bounds)
    return ScaledPixels(pixels, "NIfTI", "F", pixel_aspect(up, across))


def voxels(path: Path) -> Voxels:
    """Axes (i, j, k), and a channel for each entry of a fourth."""
    image = medical_package("nibabel").load(path, mmap=False)
    shape, header = tuple(map(int, image.shape)), image.header
    if len(shape) < 3:
        raise flat_image()
    if sum(side > 1 for side in shape[3:]) > 1:
        raise ImageError(f"a NIfTI of shape {shape}. Save it with three axes, and then channels.")
    _checked_orientation(image)
    channels, unit = math.prod(shape[3:]), unit_of(image)
    if header["sform_code"] or header["qform_code"]:
        space = Space.of(in_millimetres(image.affine, unit))
    else:
        space = Space.spaced([float(side) * (unit or 1) for side in header.get_zooms()[:3]])

    def load() -> np.ndarray:
        proxy = image.dataobj
        stored = _unpack(path) if path.suffix.lower() == ".gz" else proxy.get_unscaled()
        stored = np.moveaxis(stored.reshape(*shape[:3], channels, order="F"), -1, 0)
        scaled = (proxy.slope, proxy.inter) != (1, 0)
        values = stored.astype("u1" if stored.dtype == "u1" and not scaled else "f4", order="C")
        if scaled:
            values *= proxy.slope
            values += proxy.inter
        return values

    return Voxels(shape[:3], channels, replace(space, unit=unit), "NIfTI", "F", load)
