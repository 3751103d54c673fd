"""Any image file as float32 values in [0, 1]. Listing images does not load torch."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from heatproof.data.formats import arrays, dicom, nifti, pictures, tiff
from heatproof.data.formats.decoding import (
    ImageGrid,
    Range,
    TechnicalFields,
    check_axis,
    check_range,
)
from heatproof.data.formats.volumes import open_voxels, same_grid
from heatproof.data.formats.voxels import check_voxels, unit_channels
from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError, first_line
from heatproof.shapes import sides

if TYPE_CHECKING:
    from torch import Tensor

_OWN_SUFFIXES = dicom.SUFFIXES | nifti.SUFFIXES | arrays.SUFFIXES


@dataclass(frozen=True)
class Decoded:
    """`aspect` is a pixel's height over its width. The pixels are never resampled by it.

    A volume's pixels are (C, *its three axes as stored), and `space` says where they lie.
    """

    array: np.ndarray
    format: str
    mode: str
    aspect: float = 1.0
    space: Space | None = None
    # Whether an EXIF orientation or transparency makes --as-stored change these pixels.
    differs_as_stored: bool = False
    technical: TechnicalFields = ()

    @property
    def pixels(self) -> "Tensor":
        return _tensor(self.array)


def _tensor(array: np.ndarray) -> "Tensor":
    import torch

    return torch.from_numpy(array)


def image_suffix(name: str) -> str:
    """The ending that marks `name` as an image, in lower case; empty if it has none."""
    lower = name.lower()
    suffix = ".nii.gz" if lower.endswith(".nii.gz") else lower[lower.rfind(".") :]
    return suffix if suffix in _OWN_SUFFIXES or suffix in pictures.suffixes() else ""


def is_nifti(path: Path) -> bool:
    return image_suffix(path.name) in nifti.SUFFIXES


def is_dicom(path: Path) -> bool:
    suffix = image_suffix(path.name)
    return suffix in dicom.SUFFIXES or (suffix not in arrays.SUFFIXES and dicom.has_signature(path))


@contextmanager
def image_errors() -> Iterator[None]:
    """Decoders meet a damaged file with nearly every kind of exception."""
    try:
        yield
    except ImageError:
        raise
    except MemoryError as error:
        raise ImageError("memory ran out while reading it. Shrink or tile it.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"cannot read the file: {error.strerror}.") from error
        raise ImageError(f"a damaged image: {first_line(error)}") from error


def count_frames(path: str, axis: int | None = None) -> int:
    """How many slices the file holds, by its header. Only formats of volumes are opened."""
    suffix = image_suffix(path)
    with image_errors():
        if suffix in nifti.SUFFIXES:
            return nifti.count_frames(Path(path), axis)
        if suffix in tiff.SUFFIXES and tiff.has_signature(Path(path)):
            return tiff.count_frames(Path(path))
        if suffix not in pictures.suffixes() and is_dicom(Path(path)):
            return dicom.count_frames(Path(path))
    return 1


def is_localiser(path: str) -> bool:
    """Whether the file is a DICOM scout view, which only serves to plan a scan."""
    with image_errors():
        if image_suffix(path) in pictures.suffixes() or not is_dicom(Path(path)):
            return False
        with dicom.opened(Path(path)) as file:
            return dicom.is_localiser(file.dataset)


def read_grid(path: Path, frame: int | None, axis: int | None) -> ImageGrid:
    """The size that `decode` gives, by the header."""
    with image_errors():
        if is_nifti(path):
            return nifti.grid(path, axis)
        if arrays.is_array(path):
            return arrays.grid(path)
        if is_dicom(path):
            return dicom.grid(path, frame)
        return tiff.grid(path, frame) if tiff.has_signature(path) else pictures.grid(path)


def ignored_orientation(path: Path) -> int | None:
    """The EXIF orientation that `decode` does not apply `as_stored`."""
    with image_errors():
        is_picture = image_suffix(path.name) in pictures.suffixes()
        if not is_picture or is_dicom(path) or tiff.has_signature(path):
            return None
        return pictures.grid(path).orientation


def decode(
    path: str | os.PathLike[str],
    frame: int | None = None,
    axis: int | None = None,
    intensity_range: Range | None = None,
    as_stored: bool = False,
) -> Decoded:
    """The image and how it was stored. An `ImageError` gives the cause without the path."""
    file = Path(path)
    with image_errors():
        if is_nifti(file):
            shown = nifti.read(file, frame, axis, intensity_range)
        elif arrays.is_array(file):
            shown = arrays.read(file, frame, intensity_range)
        elif is_dicom(file):
            shown = dicom.read(file, frame, intensity_range)
        elif tiff.has_signature(file):
            shown = tiff.read(file, frame, intensity_range, as_stored)
        else:
            shown = pictures.read(file, frame, intensity_range, as_stored)
    return Decoded(
        channels_first(shown.pixels),
        shown.format,
        shown.mode,
        shown.aspect,
        differs_as_stored=shown.differs_as_stored,
        technical=shown.technical,
    )


@contextmanager
def channel_errors(paths: Sequence[str], path: str) -> Iterator[None]:
    """`image_errors`, which say which file it was where a case has several."""
    try:
        with image_errors():
            yield
    except ImageError as error:
        if len(paths) == 1:
            raise
        name = os.path.relpath(path, os.path.commonpath([Path(each).absolute() for each in paths]))
        raise ImageError(f"its channel {name}: {error}") from error.__cause__


def decode_channels(
    paths: Sequence[str],
    frame: int | None,
    axis: int | None,
    intensity_range: Range | None,
    as_stored: bool,
) -> Decoded:
    """The flat images of one case, stacked. Grey is one channel, even if it is stored as RGB."""
    found: list[Decoded] = []
    for path in paths:
        with channel_errors(paths, path):
            found.append(decode(path, frame, axis, intensity_range, as_stored))
            first, own = (each.array.shape[1:] for each in (found[0], found[-1]))
            if own != first:
                raise ImageError(
                    f"its grid is {sides(own)} and the first file's {sides(first)}. "
                    "Resample the files of a case onto one grid."
                )
    if len(found) == 1:
        return found[0]
    planes = [
        each.array if arrays.is_array(path) else without_repeated_channels(each.array)
        for path, each in zip(paths, found, strict=True)
    ]
    differs = any(each.differs_as_stored for each in found)
    return replace(found[0], array=np.concatenate(planes), differs_as_stored=differs)


def decode_volume(paths: Sequence[str], intensity_range: Range | None = None) -> Decoded:
    """The volumes of one case as channels, on the first one's stored grid."""
    volumes, turns, channels = [], [], []
    for path in paths:
        with channel_errors(paths, path):
            volumes.append(open_voxels(path))
            turns.append(same_grid(volumes[-1], volumes[0]))
    first = volumes[0]
    check_voxels(first.grid, sum(volume.channels for volume in volumes))
    for path, volume, turn in zip(paths, volumes, turns, strict=True):
        with channel_errors(paths, path):
            values = unit_channels(volume.load(), intensity_range, volume.inverted)
            channels.append(values if volume is first else turn.apply(_tensor(values)).numpy())
    pixels = channels[0] if len(channels) == 1 else np.concatenate(channels)
    return Decoded(pixels, first.format, first.mode, space=first.space, technical=first.technical)


def read_volume(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    intensity_range: Range | None = None,
) -> Decoded:
    """A file or a folder of DICOM slices, or several as channels. Errors name the path."""
    check_range(intensity_range)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [str(Path(path)) for path in given]
    try:
        return decode_volume(files, intensity_range)
    except ImageError as error:
        raise ImageError(f"{files[0]}: {error}") from error.__cause__


def channels_first(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))


def read_image(
    path: str | os.PathLike[str],
    *,
    frame: int | None = None,
    axis: int | None = None,
    intensity_range: tuple[float, float] | None = None,
) -> "Tensor":
    """An image as a viewer shows it: a float32 tensor (1 or 3, H, W) in [0, 1].

    Bytes are divided by 255. Deeper values become (value - low) / (high - low), clipped, unless
    a DICOM file asks for another curve.

    Args:
        path: Anything Pillow reads, or DICOM or NIfTI with the `medical` extra.
        frame: Which slice of a volume, from 0.
        axis: How to cut a NIfTI volume: 0 sagittal, 1 coronal, 2 axial (the default).
        intensity_range: The values shown as black and white, for DICOM, NIfTI and grey images
            of more than 8 bits. By default a DICOM's window, else the image's own extremes.

    Raises:
        HeatproofError: The file is missing, damaged or too large, or needs another package.

    Example:
        >>> hp.read_image("scans/glioma/0.png").shape
        torch.Size([3, 32, 32])
    """
    check_axis(axis)
    check_range(intensity_range)
    try:
        return decode(path, frame, axis, intensity_range).pixels
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error.__cause__


def without_repeated_channels(values: np.ndarray) -> np.ndarray:
    """(C, *grid), with one channel where all are the same."""
    grey = all(np.array_equal(values[0], channel) for channel in values[1:])
    return values[:1] if grey else values


def pixel_hash(pixels: ArrayLike) -> str:
    """A name for the decoded pixels. Grey has the same one whether stored as grey or RGB."""
    values = np.ascontiguousarray(without_repeated_channels(np.asarray(pixels)), dtype="<f4")
    hasher = hashlib.sha256(str(values.shape).encode())
    hasher.update(values.data)
    return hasher.hexdigest()[:32]
