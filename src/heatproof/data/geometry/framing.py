"""Two ways to frame an image that depend on more than its size."""

import math

from torch import Tensor

from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError
from heatproof.limits import MAX_VOXELS
from heatproof.shapes import Size, sides
from heatproof.spatial import Geometry

_CANVAS = 512


def on_canvas(image: Tensor) -> Geometry:
    """Quattrocchio's framing: enlarge small scans, trim large ones, centre on black."""
    source = tuple(image.shape[1:])
    factor = 1.56 if min(source) < 200 else 1.47 if min(source) < 300 else 1
    geometry = Geometry(source).resized([round(side * factor) for side in source])
    if max(geometry.size) > _CANVAS:
        enlarged = geometry.apply(image)
        bright = enlarged.amax(0) > 0.05 * enlarged.max()
        if bright.any():
            lines = [bright.any(across).nonzero()[:, 0].tolist() for across in (1, 0)]
            geometry = geometry.cropped(
                [line[0] for line in lines], [line[-1] + 1 - line[0] for line in lines]
            )
        shrink = min(1, _CANVAS / max(geometry.size))
        geometry = geometry.resized([max(1, round(side * shrink)) for side in geometry.size])
    return geometry.centred((_CANVAS, _CANVAS))


def volume_geometry(
    grid: Size, space: Space | None, orientation: str | None, spacing: tuple[float, ...] | None
) -> Geometry:
    """A volume with its axes as in `orientation`, and voxels of `spacing` along those."""
    if not (orientation or spacing):
        return Geometry(grid)
    if space is None:
        flag = "--orientation" if orientation else "--spacing"
        raise ImageError(f"the file does not say where its voxels lie. Leave out {flag}.")
    geometry = Geometry(grid, turn=space.turn_to(orientation) if orientation else None)
    if spacing is None:
        return geometry
    steps = zip(geometry.size, space.after(geometry.to_source).spacing, spacing, strict=True)
    # Rounded first, since a header's float32 must not decide a half.
    size = [max(1, round(round(side * own / wanted, 3))) for side, own, wanted in steps]
    if math.prod(size) > MAX_VOXELS:
        raise ImageError(
            f"at this --spacing it has {sides(size)} voxels, past the limit of {MAX_VOXELS:,}."
        )
    return geometry.resized(size)
