"""The formats that Pillow reads, as a viewer shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from heatproof.data.formats.decoding import (
    Range,
    check_size,
    choose_frame,
    from_bytes,
    to_unit_range,
    too_many_pixels,
)
from heatproof.errors import ImageError

# Pillow recognises these but cannot decode them itself; for EPS it would run Ghostscript.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


@cache
def _formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@cache
def suffixes() -> frozenset[str]:
    known = Image.registered_extensions().items()
    return frozenset(suffix for suffix, name in known if name in _formats())


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    # Given a name, Pillow maps a plain TIFF into memory and scrambles one that is to be turned.
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=_formats())
        except Image.DecompressionBombError as error:
            raise too_many_pixels() from error
        except UnidentifiedImageError as error:
            cause = "not an image, or damaged." if path.stat().st_size else "the file is empty."
            raise ImageError(cause) from error
        yield image


def _pages(image: Image.Image, last: int | None = None) -> int:
    """A TIFF stack is a volume. A pyramid, a preview or an animation is its first picture.

    Counting stops at the page `last`.
    """
    size = image.size
    check_size(*size)
    pages = 1
    while image.format == "TIFF" and pages - 1 != last:
        try:
            image.seek(pages)
        except EOFError:
            break
        if image.size != size:
            break
        pages += 1
        check_size(*size, pages)
    return pages


def count_frames(path: Path) -> int:
    with open_picture(path) as image:
        return _pages(image)


def read(path: Path, frame: int | None, bounds: Range | None) -> tuple[np.ndarray, str, str]:
    """Pixels in [0, 1], the format and the mode."""
    with open_picture(path) as image:
        page = choose_frame(frame, _pages(image, frame))
        if image.format == "TIFF":
            image.seek(page)
        return to_pixels(image, bounds), image.format or "", image.mode


def to_pixels(image: Image.Image, bounds: Range | None) -> np.ndarray:
    """(H, W) or (H, W, 3) in [0, 1]: upright, with white behind whatever is transparent."""
    inverted = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow inverts such a TIFF at 8 bits and below only.
        pixels = to_unit_range(np.asarray(image), bounds)
        return 1 - pixels if inverted else pixels
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return from_bytes(np.asarray(image if image.mode == mode else image.convert(mode)))
