"""Arrays to pictures: resizing, the heatmap overlay and encoding."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

COLOUR_MAP = "inferno"


def shrink(array: np.ndarray, side: int) -> np.ndarray:
    """A uint8 picture or a float32 map, no longer than `side`, with its shape kept."""
    picture = Image.fromarray(array)
    picture.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=None)
    return np.asarray(picture)


def fitted(array: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A uint8 picture or map at (height, width)."""
    return np.asarray(Image.fromarray(array).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def display_map(heatmap: np.ndarray, side: int, peak: float | None = None) -> np.ndarray:
    """The positive part of a map as uint8, where 255 is `peak` or else the map's own maximum."""
    small = shrink(np.maximum(heatmap, 0).astype(np.float32), side)
    peak = float(small.max()) if peak is None else peak
    return (np.clip(small / (peak or 1), 0, 1) * 255).round().astype(np.uint8)


def overlay(image: np.ndarray, heatmap: np.ndarray, opacity: float = 0.55) -> np.ndarray:
    """A uint8 map of any size in colour over a uint8 (H, W, 3) image."""
    from matplotlib import colormaps

    colours = colormaps[COLOUR_MAP](fitted(heatmap, image.shape), bytes=True)[..., :3]
    return np.asarray(Image.blend(Image.fromarray(image), Image.fromarray(colours), opacity))


def encode(picture: np.ndarray, kind: str, **options: object) -> np.ndarray:
    """The bytes of a PNG, JPEG or WEBP file, as a uint8 array that a record can hold."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, kind, **options)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def decode(encoded: np.ndarray) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(encoded.tobytes()), formats=["PNG", "JPEG"]))
