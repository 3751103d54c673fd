"""What the decoders share: their results, limits, orientation and the scale of intensities."""

import math
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import numpy as np

from heatproof import limits
from heatproof.errors import ImageError, UsageError

# Names and values of what a DICOM header says of the device.
TechnicalFields = tuple[tuple[str, str], ...]
Range = tuple[float, float]
ORIENTATION_TAG = 274
# The shares of red, green and blue in grey.
LUMA = (0.299, 0.587, 0.114)
_MOST_OBLONG_PIXEL = 100


@dataclass(frozen=True)
class ScaledPixels:
    """(H, W) or (H, W, 3) in [0, 1]. `aspect` is a pixel's height over its width."""

    pixels: np.ndarray
    format: str
    mode: str
    aspect: float = 1.0
    differs_as_stored: bool = False
    technical: TechnicalFields = ()


@dataclass(frozen=True)
class RawPixels:
    """The numbers in a file, upright but not made fit to show: (H, W) or (H, W, 3).

    With a `palette` of 8-bit colours they are its indices. `orientation` is the EXIF tag's.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    palette: np.ndarray | None = None
    lossy: bool = False
    orientation: int | None = None


@dataclass(frozen=True)
class ImageGrid:
    """An image's upright (height, width), and the EXIF orientation that made it upright."""

    size: tuple[int, int]
    orientation: int | None = None

    @classmethod
    def of_stored(cls, height: int, width: int, orientation: int | None) -> "ImageGrid":
        return cls((width, height) if swaps_sides(orientation) else (height, width), orientation)


def swaps_sides(orientation: int | None) -> bool:
    return orientation in (5, 6, 7, 8)


def upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply an EXIF or TIFF orientation to the first two axes."""
    turned = values.swapaxes(0, 1) if swaps_sides(orientation) else values
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return turned[::down, ::across]


def unturned(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """Undo `upright`. Only the two quarter turns are not their own inverses."""
    return upright(values, {6: 8, 8: 6}.get(orientation or 1, orientation))


def pixel_aspect(height: float, width: float, orientation: int | None = None) -> float:
    """1.0 where the header's numbers cannot be a pixel's sides."""
    if swaps_sides(orientation):
        height, width = width, height
    if not 0 < width / _MOST_OBLONG_PIXEL <= height <= width * _MOST_OBLONG_PIXEL < math.inf:
        return 1.0
    return round(float(height / width), 4)


def check_range(bounds: Range | None) -> None:
    if bounds is not None and not (
        len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf
    ):
        raise UsageError(f"--intensity-range takes a low and a higher number, not {bounds}.")


def check_axis(axis: int | None) -> None:
    if axis not in (None, 0, 1, 2):
        raise UsageError(f"--slice-axis is 0 (sagittal), 1 (coronal) or 2 (axial), not {axis}.")


def check_size(width: int, height: int, frames: int = 1) -> None:
    """Refuse by the header, before any pixel is decoded."""
    if min(width, height, frames) < 1:
        raise ImageError("the image has no pixels.")
    if width * height > limits.MAX_PIXELS:
        raise too_many_pixels()
    if frames > limits.MAX_FRAMES:
        raise ImageError(f"more than the limit of {limits.MAX_FRAMES:,} frames. Split the volume.")


def too_many_pixels() -> ImageError:
    return ImageError(f"more than the limit of {limits.MAX_PIXELS:,} pixels. Shrink or tile it.")


def choose_frame(frame: int | None, frames: int) -> int:
    if frame is None and frames > 1:
        raise ImageError(f"a volume of {frames} slices. Choose one with frame=0 to {frames - 1}.")
    if not 0 <= (frame or 0) < frames:
        raise ImageError(f"there is no frame {frame}. Choose from 0 to {frames - 1}.")
    return frame or 0


def medical_package(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImageError(
            f'reading this format needs {name}. In heatproof\'s folder: pip install ".[medical]"'
        ) from error


def to_unit_range(values: np.ndarray, bounds: Range | None = None) -> np.ndarray:
    """Scale from `bounds`, or from the values' own minimum and maximum. NaN becomes black."""
    wide = values.astype(np.float64)
    if bounds is None:
        finite = wide[np.isfinite(wide)] if values.dtype.kind == "f" else wide
        if not finite.size:
            raise ImageError("no pixel is a finite number.")
        bounds = finite.min(), finite.max()
    low, high = bounds
    wide -= low
    wide /= (high - low) or 1
    return np.nan_to_num(wide.clip(0, 1, out=wide), copy=False).astype(np.float32)


def from_bytes(values: np.ndarray) -> np.ndarray:
    return np.divide(values, np.float32(255), dtype=np.float32)
