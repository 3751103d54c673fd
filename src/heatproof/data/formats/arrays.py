"""NumPy's .npy and .npz as images. Only its shape says where an array's channels are."""

import shlex
from contextlib import suppress
from pathlib import Path

import numpy as np

from heatproof.data.formats import archives
from heatproof.data.formats.archives import Part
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
from heatproof.shapes import Size, sides

SUFFIXES = frozenset({".npy", ".npz"})
_FORMAT = "NumPy"
_IMAGE_KEYS = ("image", "img", "volume", "vol", "data", "x", "arr_0")
_MASK_KEYS = ("mask", "masks", "seg", "segmentation", "label", "labels", "gt", "gts", "roi", "y")
MOST_CHANNELS, _USUAL_CHANNELS = 16, 4


def is_array(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def in_array(path: str, array: str | None) -> str:
    """The path of an archive's `array`. Any other file has no arrays to choose from."""
    return str(Part(Path(path), array)) if archives.is_archive(path) else path


def _shaped(path: Path) -> list[str]:
    """The arrays of an archive that have two axes or more."""
    headers = archives.headers(path) if archives.is_archive(path) else {}
    return [name for name, own in headers.items() if sum(side > 1 for side in own.shape) > 1]


def _image_part(path: Path) -> Part:
    """Of an archive, the only array with a shape, or the only one that is named as an image."""
    if not archives.is_archive(path):
        return archives.part_of(path)
    names = _shaped(path)
    named = [name for name in names if name.lower() in _IMAGE_KEYS]
    if not names:
        raise ImageError("no array in it has the shape of an image.")
    if len(names) > 1 and (len(named) != 1 or named == ["arr_0"]):
        likeliest = min(names, key=lambda name: name.lower() in _MASK_KEYS)
        raise ImageError(
            f"each of the arrays {some(map(repr, names))} could be the image. "
            f"Choose one, as with --array {shlex.quote(likeliest)}."
        )
    return Part(path, (named or names)[0])


def holds_its_mask(path: Path) -> bool:
    """Whether an archive has a mask beside the image."""
    names = _shaped(path)
    return len(names) > 1 and any(name.lower() in _MASK_KEYS for name in names)


def as_mask(path: Path) -> Path:
    """Of an archive with several arrays, the one that is named as a mask."""
    if len(names := _shaped(path)) < 2:
        return path
    named = [name for name in names if name.lower() in _MASK_KEYS]
    named = named or [name for name in names if name.lower() in _IMAGE_KEYS and name != "arr_0"]
    if len(named) != 1:
        raise ImageError(
            f"each of the arrays {some(map(repr, named or names))} could be the mask. "
            "Save that one alone, or as the only one with a name such as 'mask'."
        )
    return Path(str(Part(path, named[0])))


def may_be_flat(shape: Size) -> bool:
    with suppress(ImageError):
        channel_axis(shape, 2)
        return True
    return False


def channel_axis(shape: Size, rank: int) -> int | None:
    """0 or -1 for an array of `rank` axes and its channels; None if it has just those axes."""
    if len(shape) == rank:
        return None
    wanted = "(C, H, W)" if rank == 2 else "(C, D, H, W)"
    ends = [end for end in (0, -1) if len(shape) == rank + 1 and shape[end] <= MOST_CHANNELS]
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
        f"{MOST_CHANNELS} channels{volume}."
    )


def with_channels_first(values: np.ndarray, rank: int) -> np.ndarray:
    axis = channel_axis(values.shape, rank)
    return values[None] if axis is None else np.moveaxis(values, axis, 0)


def _layout(path: Path, rank: int) -> tuple[int, Size, np.dtype]:
    """Channels, grid and type, by the header."""
    shape, _, dtype = archives.header(_image_part(path))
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
    return with_channels_first(archives.load(_image_part(path)), rank)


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
