"""What the index keeps of an image, so that the checks never read it again."""

from typing import Any

import numpy as np

from heatproof.data.copies.signatures import signatures
from heatproof.data.formats.decoding import LUMA
from heatproof.data.geometry.space import Space
from heatproof.data.images import Decoded, pixel_hash, without_repeated_channels
from heatproof.seeds import digest

# The columns of bytes, which only the search for copies reads.
SIGNATURES = ("thumbnail", "detail")
# A volume's voxels, in millimetres along its stored axes; missing where the file does not say.
SPACINGS = ("spacing_depth", "spacing_height", "spacing_width")

_BORDER_SHARE = 0.04


def describe(decoded: Decoded) -> dict[str, Any]:
    """2 KB, or 5 for a volume. Brightness and border are mean grey levels in [0, 1]."""
    values = without_repeated_channels(decoded.array).astype(np.float32, copy=False)
    grey = _grey(values)
    height, width = grey.shape[-2:]
    edges = []
    for axis, side in enumerate(grey.shape):
        rim, before = max(1, round(side * _BORDER_SHARE)), (slice(None),) * axis
        edges += [grey[(*before, slice(rim))], grey[(*before, slice(-rim, None))]]
    thumbnail, detail = signatures(grey)
    return {
        "pixel_hash": pixel_hash(values),
        "width": width,
        "height": height,
        "pixel_aspect": decoded.aspect,
        "mode": decoded.mode,
        "format": decoded.format,
        "differs_as_stored": decoded.differs_as_stored,
        "colour": len(values) > 1,
        "brightness": float(grey.mean(dtype=np.float64)),
        "border": float(np.mean([edge.mean(dtype=np.float64) for edge in edges])),
        "thumbnail": thumbnail,
        "detail": detail,
        **dict(decoded.technical),
    } | (_volume_facts(len(grey), decoded.space) if grey.ndim == 3 else {})


def _grey(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3 and len(values) == 3:
        return np.einsum("c,chw->hw", np.array(LUMA, np.float32), values)
    return values[0] if len(values) == 1 else values.mean(axis=0)


def _volume_facts(depth: int, space: Space | None) -> dict[str, Any]:
    spacing = [float(f"{side:.5g}") for side in space.spacing] if space else [np.nan] * 3
    return {
        "depth": depth,
        **dict(zip(SPACINGS, spacing, strict=True)),
        "axes": space.known_axes if space else None,
        "space": digest(repr(space))[:16],
    }
