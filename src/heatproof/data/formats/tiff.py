"""TIFF through tifffile. A stack is a volume; a preview or a pyramid's level is not a slice."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from heatproof.data.formats import cache, pictures
from heatproof.data.formats.decoding import (
    ORIENTATION_TAG,
    ImageGrid,
    Range,
    RawPixels,
    ScaledPixels,
    check_size,
    choose_frame,
    pixel_aspect,
    swaps_sides,
    to_unit_range,
    upright,
)
from heatproof.data.formats.voxels import Voxels
from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError

SUFFIXES = frozenset({".tif", ".tiff"})
_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_MOST_CHANNELS = 7
_DEEP_MODES = {"u2": "I;16", "f2": "F", "f4": "F", "f8": "F"}
_MILLIMETRES = {"m": 1e3, "cm": 10, "mm": 1, "nm": 1e-6} | dict.fromkeys(
    ("um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns"), 1e-3
)

# Without a handler, its remarks on odd tags would be printed among a run's progress.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class _Slice:
    """`pixels_at` is set where one page's tags describe a whole stack, as ImageJ writes it."""

    page: int
    tags_at: int
    pixels_at: int | None = None


def has_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _size(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _is_preview(size: tuple[int, int], full: tuple[int, int]) -> bool:
    return size[1] < full[1] and abs(size[0] - full[0] * size[1] / full[1]) <= 1


def _slices(path: Path) -> list[_Slice]:
    with tifffile.TiffFile(path) as file:
        found = []
        for number, page in enumerate(file.pages):
            check_size(1, 1, number + 1)
            header = page.aspage() if page.keyframe is None else page.keyframe
            lesser = header.is_reduced or header.is_mask
            found.append((lesser, _size(header), _Slice(number, page.offset)))
        if not found:
            raise ImageError("a damaged TIFF file: it has no page.")
        found = [entry for entry in found if not entry[0]] or found
        sizes = [size for _, size, _ in found]
        largest = max(sizes, key=math.prod)
        size = largest if _is_preview(sizes[0], largest) else sizes[0]
        slices = [each for _, its_size, each in found if its_size == size]
        check_size(size[1], size[0])
        if len(file.pages) == 1 and (file.is_imagej or file.is_shaped or file.is_stk):
            series, first = file.series[0], file.pages.first
            count = series.size // first.size
            check_size(1, 1, count)
            if count > 1 and series.dataoffset is not None:
                starts = (series.dataoffset + index * first.nbytes for index in range(count))
                slices = [_Slice(0, first.offset, start) for start in starts]
        if _is_cut_short(file, len(slices)):
            raise ImageError("a damaged TIFF stack: it is cut short.")
        return slices


def _is_cut_short(file: Any, slices: int) -> bool:
    """tifffile gives the pages that it can reach, and only logs that more were promised."""
    if slices * file.pages.first.samplesperpixel < (file.imagej_metadata or {}).get("images", 1):
        return True
    if file.is_scanimage:  # Its pages are computed, not followed.
        return False
    file.filehandle.seek(file.pages.next_page_offset)
    return any(file.filehandle.read(file.tiff.offsetsize))


def count_frames(path: Path, frame: int | None = None) -> int:
    with cache.parsed(_slices, path, frame) as slices:
        return len(slices)


@contextmanager
def _page(path: Path, frame: int | None) -> Iterator[tuple[Any, _Slice]]:
    with cache.parsed(_slices, path, frame) as slices:
        chosen = slices[choose_frame(frame, len(slices))]
    with tifffile.TiffFile(path) as file:
        file.filehandle.seek(chosen.tags_at)
        yield tifffile.TiffPage(file, index=chosen.page), chosen


def _orientation(page: Any) -> int | None:
    value = page.tags.valueof(ORIENTATION_TAG)
    return None if value is None else int(value)


def grid(path: Path, frame: int | None) -> ImageGrid:
    with _page(path, frame) as (page, _):
        return ImageGrid.of_stored(*_size(page), _orientation(page))


def _samples(page: Any, chosen: _Slice) -> np.ndarray:
    """(H, W, samples), upright, whether stored by pixel or by plane."""
    if page.imagedepth > 1:
        raise ImageError("a TIFF of 3-D tiles. Save it with a page for each slice.")
    if not all(page.dataoffsets) or page.dtype is None or page.dtype.kind == "c":
        raise ImageError("a TIFF with missing pixels, or of complex values. Save it again.")
    if chosen.pixels_at is None:
        values = page.asarray(maxworkers=1)
    else:
        page.parent.filehandle.seek(chosen.pixels_at)
        values = page.parent.filehandle.read_array(
            page.parent.byteorder + page.dtype.char, page.size
        )
    planes = np.moveaxis(values.reshape(page.shaped)[:, 0], 0, -1)
    return upright(planes.reshape(*_size(page), -1), _orientation(page))


def _stored(path: Path, page: Any, chosen: _Slice) -> RawPixels:
    orientation, lossy = _orientation(page), page.compression in _JPEG
    grey = page.photometric in (*_GREY, PHOTOMETRIC.PALETTE)
    jpeg_colour = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if not (grey or jpeg_colour or page.photometric == PHOTOMETRIC.RGB):
        # tifffile gives inks and other colour spaces as they are, and Pillow converts them.
        with pictures.open_picture(path) as image:
            image.seek(chosen.page)
            colours = np.rint(pictures.to_pixels(image, None) * 255).astype(np.uint8)
        return RawPixels(colours, lossy=lossy, orientation=orientation)
    channels = 1 if grey else 3
    kind = page.extrasamples[0] if page.extrasamples else None
    with_alpha = kind in _ALPHA or (kind is None and page.samplesperpixel == channels + 1)
    if page.samplesperpixel > channels + (with_alpha or not grey):
        raise ImageError(f"a TIFF of {page.samplesperpixel} bands. Save it as grey or RGB.")
    samples = _samples(page, chosen)
    values, alpha, palette = samples[..., 0] if grey else samples[..., :3], None, None
    if with_alpha and samples.shape[2] > channels:
        opaque = 1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
        cover = to_unit_range(samples[..., channels], (0, opaque))
        alpha = np.rint(cover * 255).astype(np.uint8)
        if kind == EXTRASAMPLE.ASSOCALPHA:
            divisor = np.maximum(cover if grey else cover[..., None], 1e-6)
            values = np.minimum(values / divisor, opaque).astype(values.dtype)
    if page.photometric == PHOTOMETRIC.PALETTE:
        # The specification asks for 16 bits, but some writers give 8.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        values = values.astype(np.intp)
    return RawPixels(values, alpha, palette, lossy, orientation)


def stored(path: Path, frame: int | None) -> RawPixels:
    with _page(path, frame) as (page, chosen):
        return _stored(path, page, chosen)


def _scaled(values: np.ndarray, bits: int, bounds: Range | None) -> np.ndarray:
    if values.dtype in (np.uint8, np.bool_):
        return to_unit_range(values, (0, 2 ** min(bits, 8) - 1))
    if values.ndim == 3 and bounds is None:
        # Colour has a white of its own, unless it is a camera's 12 bits stored in 16.
        if values.dtype == np.uint16 and values.max() >= 2**12:
            return to_unit_range(values >> 8, (0, 255))
        if values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
            bounds = (0, 1)
    return to_unit_range(values, bounds)


def read(
    path: Path, frame: int | None, bounds: Range | None, as_stored: bool = False
) -> ScaledPixels:
    """Upright even `as_stored`, since Pillow turns a TIFF as it loads it."""
    with _page(path, frame) as (page, chosen):
        held = _stored(path, page, chosen)
        across, down = page.resolution if {282, 283} <= set(page.tags.keys()) else (1, 1)
    if held.palette is not None:
        pixels, mode = _scaled(held.palette[held.values], 8, None), "P"
    elif held.values.ndim == 3:
        # tifffile widens samples of unequal depths, such as 5, 6 and 5, to bytes.
        even = page.photometric == PHOTOMETRIC.RGB and isinstance(page.bitspersample, int)
        pixels = _scaled(held.values, page.bitspersample if even else 8, bounds)
        mode = "CMYK" if page.photometric == PHOTOMETRIC.SEPARATED else "RGB"
    else:
        pixels = _scaled(held.values, page.bitspersample, bounds)
        kind = held.values.dtype.str[1:]
        mode = {"b1": "1", "u1": "L"}.get(kind) or _DEEP_MODES.get(kind, "I")
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = _inverted(pixels, held.values.itemsize)
    differs = False
    if held.alpha is not None:
        shown, mode = _over_white(pixels, held.alpha, held.values.itemsize), f"{mode}A"
        differs = not np.array_equal(shown, pixels)
        pixels = pixels if as_stored else shown
    return ScaledPixels(pixels, "TIFF", mode, pixel_aspect(across, down, held.orientation), differs)


def _inverted(pixels: np.ndarray, itemsize: int) -> np.ndarray:
    """Bytes are inverted as bytes, so that they have the hash of the same picture in a PNG."""
    return 1 - pixels if itemsize > 1 else to_unit_range(255 - np.rint(pixels * 255), (0, 255))


def _over_white(pixels: np.ndarray, alpha: np.ndarray, itemsize: int) -> np.ndarray:
    if itemsize == 1:
        layers = np.dstack([np.rint(pixels * 255).astype(np.uint8), alpha])
        return pictures.to_pixels(Image.fromarray(layers), None)
    cover = to_unit_range(alpha if pixels.ndim == 2 else alpha[..., None], (0, 255))
    return np.minimum(pixels * cover + (1 - cover), 1)


def voxels(path: Path) -> Voxels:
    """Axes (page, row, column). ImageJ's and OME's channels are channels."""
    slices = _slices(path)
    with tifffile.TiffFile(path) as file:
        file.filehandle.seek(slices[0].tags_at)
        page = tifffile.TiffPage(file, index=slices[0].page)
        size = ImageGrid.of_stored(*_size(page), _orientation(page)).size
        samples = 1 if page.photometric in _GREY else 3
        places, space = _places(file, len(slices)), _space(file, page)
        mode = "RGB" if samples == 3 else str(page.dtype)
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    shape = (len(places), samples, places.shape[1], *size)

    def load() -> np.ndarray:
        values = None
        with tifffile.TiffFile(path) as file:
            for (channel, depth), number in np.ndenumerate(places):
                chosen = slices[number]
                file.filehandle.seek(chosen.tags_at)
                held = _stored(path, tifffile.TiffPage(file, index=chosen.page), chosen)
                plane = held.values if held.palette is None else held.palette[held.values]
                if values is None:
                    values = np.empty(shape, np.uint8 if plane.dtype == np.uint8 else np.float32)
                if values.dtype == np.uint8 != plane.dtype:
                    raise ImageError("its pages differ in depth of colour. Save them alike.")
                values[channel, :, depth] = np.moveaxis(np.atleast_3d(plane), -1, 0)
        return np.reshape(values, (-1, *shape[2:]))  # type: ignore[arg-type]

    return Voxels(shape[2:], len(places) * samples, space, "TIFF", mode, load, inverted)


def _places(file: Any, count: int) -> np.ndarray:
    """(channels, depth): the number of the page that holds each plane."""
    pages = np.arange(count)
    if not (file.is_imagej or file.is_ome or file.is_shaped):
        return pages[None]
    series = file.series[0]
    stacked = [
        (axis, side) for axis, side in zip(series.axes, series.shape, strict=True) if side > 1
    ]
    stacked = [(axis, side) for axis, side in stacked if axis not in "YXS"]
    axes, shape = [axis for axis, _ in stacked], [side for _, side in stacked]
    if len(axes) - ("C" in axes) > 1 or (file.is_ome and len(file.series) > 1):
        raise ImageError("a TIFF of several stacks or time points. Save each volume on its own.")
    # ImageJ's format calls the pages of a plain stack channels, unless the writer said otherwise.
    if "C" not in axes or math.prod(shape) != count or (axes == ["C"] and count > _MOST_CHANNELS):
        return pages[None]
    return np.moveaxis(pages.reshape(shape), axes.index("C"), 0).reshape(shape[axes.index("C")], -1)


def _space(file: Any, page: Any) -> Space | None:
    """A voxel's sides, where ImageJ or OME recorded them in a known unit."""
    lengths: list[tuple[Any, Any]] = []
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        said = {} if pixels is None else pixels.attrib
        names = [f"PhysicalSize{axis}" for axis in "ZYX"]
        lengths = [(said.get(name), said.get(f"{name}Unit", "um")) for name in names]
    elif file.is_imagej and all(page.resolution):
        said, (across, down) = file.imagej_metadata, page.resolution
        unit = said.get("unit")
        lengths = [(said.get("spacing", 1), said.get("zunit", unit))]
        lengths += [(1 / down, said.get("yunit", unit)), (1 / across, unit)]
    spacing = [float(side or 0) * _MILLIMETRES.get(str(unit).lower(), 0) for side, unit in lengths]
    if not spacing or not all(0 < side < math.inf for side in spacing):
        return None
    depth, *within = spacing
    return Space.spaced([depth, *within[:: -1 if swaps_sides(_orientation(page)) else 1]])
