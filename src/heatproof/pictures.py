"""Arrays to pictures: resizing, the heatmap overlay and encoding."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageOps

COLOUR_MAP = "inferno"
# From what lowers a number most, through nothing, to what raises it most.
SIGNED_COLOURS = ("#9be3ff", "#1f6fd6", "#000004", "#dd513a", "#fcd84a")
# Of a mask's outline. Neither scale of colours has it.
LINE_COLOUR = np.array([60, 255, 130], np.uint8)
_LEAST_SIDE = 224


def shrink(array: np.ndarray, side: int) -> np.ndarray:
    """A uint8 picture or a float32 map, no longer than `side`, with its shape kept."""
    picture = Image.fromarray(array)
    picture.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=None)
    return np.asarray(picture)


def fitted(array: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A uint8 picture or map at (height, width)."""
    return np.asarray(Image.fromarray(array).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def squared(picture: np.ndarray, side: int) -> np.ndarray:
    """In RGB and centred on a black square, so that any shapes can stand side by side."""
    return np.asarray(ImageOps.pad(Image.fromarray(picture).convert("RGB"), (side, side)))


def enlarged(picture: np.ndarray) -> np.ndarray:
    """So that a line on it is thin, however small the model's input."""
    zoom = -(-_LEAST_SIDE // max(picture.shape[:2]))
    return fitted(picture, [zoom * side for side in picture.shape[:2]])


def outline(mask: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The pixels just outside a uint8 mask of any size, at (height, width)."""
    from scipy.ndimage import binary_dilation

    inside = fitted(mask, size) > 127
    return binary_dilation(inside, iterations=max(1, max(size[:2]) // 112)) & ~inside


def outlined(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(outline(mask, picture.shape)[..., None], LINE_COLOUR, picture)


def display_map(heatmap: np.ndarray, side: int, peak: float | None = None) -> np.ndarray:
    """The positive part of a map as uint8, where 255 is `peak` or else the map's own maximum."""
    small = shrink(np.maximum(heatmap, 0).astype(np.float32), side)
    peak = float(small.max()) if peak is None else peak
    return (np.clip(small / (peak or 1), 0, 1) * 255).round().astype(np.uint8)


def display_signed(heatmap: np.ndarray, side: int) -> np.ndarray:
    """A map in [-1, 1] as int8, by which type the functions below know it."""
    return (shrink(heatmap.astype(np.float32), side) * 127).round().astype(np.int8)


def as_levels(heatmap: np.ndarray) -> np.ndarray:
    """A map for display as uint8. A signed one has its 0 at 128."""
    return (heatmap.astype(int) + 128).astype(np.uint8) if heatmap.dtype == np.int8 else heatmap


def from_levels(levels: np.ndarray, signed: bool) -> np.ndarray:
    return (levels.astype(int) - 128).astype(np.int8) if signed else levels


@cache
def heat_colours(signed: bool = False) -> np.ndarray:
    """The colour of each of a map's 256 levels."""
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap

    scale = (
        LinearSegmentedColormap.from_list("", SIGNED_COLOURS) if signed else colormaps[COLOUR_MAP]
    )
    return scale(np.arange(256), bytes=True)[:, :3]


def overlay(image: np.ndarray, heatmap: np.ndarray, opacity: float = 0.55) -> np.ndarray:
    """A map for display, of any size, in colour over a uint8 (H, W, 3) image."""
    colours = heat_colours(heatmap.dtype == np.int8)[fitted(as_levels(heatmap), image.shape)]
    return np.asarray(Image.blend(Image.fromarray(image), Image.fromarray(colours), opacity))


def encode(picture: np.ndarray, kind: str, **options: object) -> np.ndarray:
    """The bytes of a PNG, JPEG or WEBP file, as a uint8 array that a record can hold."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, kind, **options)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def decode(encoded: np.ndarray) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(encoded.tobytes()), formats=["PNG", "JPEG"]))
