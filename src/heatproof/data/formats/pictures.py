"""The formats that Pillow reads, as a viewer shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from heatproof.data.formats.decoding import (
    ORIENTATION_TAG,
    ImageGrid,
    Range,
    RawPixels,
    ScaledPixels,
    check_size,
    choose_frame,
    from_bytes,
    pixel_aspect,
    to_unit_range,
    too_many_pixels,
    upright,
)
from heatproof.errors import ImageError

# Pillow recognises these but cannot decode them itself; for EPS it would run Ghostscript.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_MAX_PNG_NOTE_BYTES = 64 * 2**20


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
    # Pillow's own limit of 1 MB is less than a printer's colour profile.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_NOTE_BYTES)
    # Given a name, Pillow maps a plain TIFF into memory and scrambles one that is to be turned.
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=_formats())
            check_size(*image.size)
            yield image
        except Image.DecompressionBombError as error:
            raise too_many_pixels() from error
        except UnidentifiedImageError as error:
            cause = "not an image, or damaged." if path.stat().st_size else "the file is empty."
            raise ImageError(cause) from error
        except ValueError as error:
            if "MAX_TEXT" not in str(error):
                raise
            raise ImageError(
                f"its colour profile or text is over {_MAX_PNG_NOTE_BYTES // 2**20} MB. "
                "Save it without them."
            ) from error


def grid(path: Path) -> ImageGrid:
    with open_picture(path) as image:
        # PNG's own method decodes every pixel, in search of a tag behind them.
        exif = Image.Image.getexif(image)
        return ImageGrid.of_stored(image.height, image.width, exif.get(ORIENTATION_TAG))


def read(
    path: Path, frame: int | None, bounds: Range | None, as_stored: bool = False
) -> ScaledPixels:
    choose_frame(frame, 1)
    with open_picture(path) as image:
        pixels, aspect = to_pixels(image, bounds, as_stored), 1.0
        orientation = image.getexif().get(ORIENTATION_TAG)
        differs = (orientation not in (None, 1) or image.has_transparency_data) and (
            not np.array_equal(pixels, to_pixels(image, bounds, not as_stored))
        )
        if image.format == "PNG":
            # Pixels per unit: the more there are across, the narrower each is.
            density = image.info.get("dpi") or image.info.get("aspect")
            if isinstance(density, tuple):
                aspect = pixel_aspect(density[0], density[1], None if as_stored else orientation)
        return ScaledPixels(pixels, image.format or "", image.mode, aspect, differs)


def stored(path: Path) -> RawPixels:
    with open_picture(path) as image:
        layout = str(getattr(image, "tile", ""))
        cut_to_bytes = image.format == "PNG" and ";16" in layout and "I" not in image.mode
        orientation = image.getexif().get(ORIENTATION_TAG)
        alpha = palette = None
        if image.has_transparency_data and image.mode[0] not in "IF":
            alpha = upright(np.asarray(image.convert("RGBA"))[..., 3], orientation)
        if cut_to_bytes:
            from imagecodecs import png_decode

            samples = png_decode(path.read_bytes())
            values = samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]
        elif image.mode == "P":
            values = np.asarray(image)
            palette = np.resize(np.array(image.getpalette() or [0], np.uint8), (256, 3))
        elif image.mode == "L" or image.mode[0] in "IF":
            values = np.asarray(image)
        else:
            values = np.asarray(image.convert("RGB"))
        lossy = image.format in ("JPEG", "MPO")
        return RawPixels(upright(values, orientation), alpha, palette, lossy, orientation)


def to_pixels(image: Image.Image, bounds: Range | None, as_stored: bool = False) -> np.ndarray:
    """(H, W) or (H, W, 3) in [0, 1]: upright, with white behind whatever is transparent.

    `as_stored` does neither, like the loader of torchvision's `ImageFolder`.
    """
    inverted = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    image = image if as_stored else ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow inverts such a TIFF at 8 bits and below only.
        pixels = to_unit_range(np.asarray(image), bounds)
        return 1 - pixels if inverted else pixels
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if not as_stored:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return from_bytes(np.asarray(image if image.mode == mode else image.convert(mode)))
