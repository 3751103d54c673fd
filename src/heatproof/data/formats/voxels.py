"""What the readers of whole volumes share: their result, their limit and their scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from heatproof import limits
from heatproof.data.formats.decoding import Range, TechnicalFields
from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError
from heatproof.shapes import Size, sides


@dataclass(frozen=True)
class Voxels:
    """A volume by its header. `load` gives new values (channels, *grid) in the file's units.

    They are bytes only where 255 is white. If `inverted`, the lowest value is the brightest.
    """

    grid: Size
    channels: int
    space: Space | None
    format: str
    mode: str
    load: Callable[[], np.ndarray]
    inverted: bool = False
    technical: TechnicalFields = ()

    def __post_init__(self) -> None:
        if min(*self.grid, self.channels) < 1:
            raise ImageError("the image has no pixels.")
        if 1 in self.grid:
            raise flat_image()
        check_voxels(self.grid, self.channels)


def flat_image() -> ImageError:
    return ImageError("a flat image, and the model takes volumes. Give all slices of its scan.")


def check_voxels(grid: Size, channels: int) -> None:
    if channels * math.prod(grid) > limits.MAX_VOXELS:
        shape = sides(grid) + (f" in {channels} channels" if channels > 1 else "")
        raise ImageError(
            f"{shape} is more than the limit of {limits.MAX_VOXELS:,} voxels. Crop or shrink it."
        )


def unit_channels(values: np.ndarray, bounds: Range | None, inverted: bool = False) -> np.ndarray:
    """Each channel from `bounds`, from a byte's range or from its own extremes. NaN is black.

    Unlike `to_unit_range` this stays in float32, and reuses `values` where it can.
    """
    if bounds is None and values.dtype in (np.uint8, np.bool_):
        bounds = (0, 255 if values.dtype == np.uint8 else 1)
    scaled = np.require(values, np.float32, ("C", "W"))
    for channel in scaled:
        low, high = map(float, bounds or _extremes(channel))
        channel -= low
        channel /= (high - low) or 1
        if inverted:
            np.subtract(1, channel, out=channel)
        np.fmin(np.fmax(channel, 0, out=channel), 1, out=channel)
    return scaled


def _extremes(values: np.ndarray) -> tuple[float, float]:
    low, high = values.min(), values.max()
    if np.isfinite([low, high]).all():
        return low, high
    finite = np.isfinite(values)
    if not finite.any():
        raise ImageError("no pixel is a finite number.")
    return values.min(where=finite, initial=np.inf), values.max(where=finite, initial=-np.inf)
