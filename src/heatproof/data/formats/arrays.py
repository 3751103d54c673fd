"""NumPy's .npy and .npz, without pickle. Only its shape says where an array's channels are."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from heatproof.data.formats.decoding import (
    ImageGrid,
    Range,
    RawPixels,
    ScaledPixels,
    check_size,
    choose_frame,
)
from heatproof.data.formats.voxels import Voxels, check_voxels, flat_image, unit_channels
from heatproof.errors import ImageError, some
from heatproof.spatial import Size, sides

SUFFIXES = frozenset({".npy", ".npz"})
_FORMAT = "NumPy"
_IMAGE_KEYS = ("image", "img", "volume", "vol", "data", "x", "arr_0")
_MOST_CHANNELS, _USUAL_CHANNELS = 16, 4


def is_array(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def _header(file: IO[bytes]) -> tuple[Size, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    file.seek(0)
    return shape, dtype


def _member(archive: zipfile.ZipFile) -> str:
    """The only array with two axes or more, or the only one that is named as an image."""
    names = []
    for name in filter(is_array, archive.namelist()):
        with archive.open(name) as file:
            names += [name] if sum(side > 1 for side in _header(file)[0]) > 1 else []
    named = [name for name in names if Path(name).stem.lower() in _IMAGE_KEYS]
    if not names:
        raise ImageError("no array in it has the shape of an image.")
    if len(names) > 1 and (len(named) != 1 or named == ["arr_0.npy"]):
        could_be = some(repr(Path(name).stem) for name in names)
        raise ImageError(f"each of {could_be} could be the image. Name that one 'image'.")
    return (named or names)[0]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            yield file
        else:
            with zipfile.ZipFile(file) as archive, archive.open(_member(archive)) as member:
                yield member


def channel_axis(shape: Size, rank: int) -> int | None:
    """0 or -1 for an array of `rank` axes and its channels; None if it has just those axes."""
    if len(shape) == rank:
        return None
    wanted = "(C, H, W)" if rank == 2 else "(C, D, H, W)"
    ends = [end for end in (0, -1) if len(shape) == rank + 1 and shape[end] <= _MOST_CHANNELS]
    for most in (_USUAL_CHANNELS, 1):
        ends = [end for end in ends if shape[end] <= most] or ends
    if len(ends) == 1:
        return ends[0]
    if ends:
        raise ImageError(
            f"an array of {sides(shape)}, whose channels could come first or last. "
            "Save each channel as a file, and repeat --image-column."
        )
    volume = ", or give --size three numbers if it is a volume" if len(shape) > rank == 2 else ""
    raise ImageError(
        f"an array of shape {tuple(shape)}. Save one image a file, as {wanted} with at most "
        f"{_MOST_CHANNELS} channels{volume}."
    )


def with_channels_first(values: np.ndarray, rank: int) -> np.ndarray:
    axis = channel_axis(values.shape, rank)
    return values[None] if axis is None else np.moveaxis(values, axis, 0)


def _layout(path: Path, rank: int) -> tuple[int, Size, np.dtype]:
    """Channels, grid and type, by the header."""
    with _opened(path) as file:
        shape, dtype = _header(file)
    if dtype.kind not in "biuf":
        raise ImageError("an array of objects, text or complex values. Save it as real numbers.")
    if rank == 3 and (len(shape) == 2 or (shape[2:] == (3,) and dtype == np.uint8)):
        raise flat_image()
    axis = channel_axis(shape, rank)
    channels = 1 if axis is None else shape[axis]
    size = shape if axis is None else shape[1:] if axis == 0 else shape[:-1]
    if rank == 2:
        check_size(size[1], size[0], channels)
    check_voxels(size, channels)
    return channels, size, dtype


def _load(path: Path, rank: int) -> np.ndarray:
    _layout(path, rank)
    with _opened(path) as file:
        return with_channels_first(npy.read_array(file, allow_pickle=False), rank)


def grid(path: Path) -> ImageGrid:
    height, width = _layout(path, 2)[1]
    return ImageGrid((height, width))


def read(path: Path, frame: int | None, bounds: Range | None) -> ScaledPixels:
    choose_frame(frame, 1)
    values = _load(path, 2)
    return ScaledPixels(
        np.moveaxis(unit_channels(values, bounds), 0, -1), _FORMAT, values.dtype.name
    )


def stored(path: Path) -> RawPixels:
    return RawPixels(np.moveaxis(_load(path, 2), 0, -1))


def voxels(path: Path) -> Voxels:
    channels, size, dtype = _layout(path, 3)
    return Voxels(size, channels, None, _FORMAT, dtype.name, lambda: _load(path, 3))
