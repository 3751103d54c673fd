"""What the index keeps of an image, so that the checks never read it again."""

from typing import Any

import numpy as np
import torch

from heatproof.data.images import Decoded, pixel_hash, without_repeated_channels
from heatproof.data.signatures import signatures

# The columns of bytes, which only the search for copies reads.
SIGNATURES = ("thumbnail", "detail")

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_BORDER_SHARE = 0.04


def describe(decoded: Decoded) -> dict[str, Any]:
    """One record of under 2 KB. Brightness and border are mean grey levels in [0, 1]."""
    values = without_repeated_channels(decoded.pixels).astype(np.float32, copy=False)
    grey = values[0] if len(values) == 1 else np.einsum("c,chw->hw", _LUMA, values)
    height, width = grey.shape
    rows, columns = (max(1, round(side * _BORDER_SHARE)) for side in grey.shape)
    edges = (grey[:rows], grey[-rows:], grey[:, :columns], grey[:, -columns:])
    thumbnail, detail = signatures(grey)
    return {
        "pixel_hash": pixel_hash(torch.from_numpy(values)),
        "width": width,
        "height": height,
        "pixel_aspect": decoded.aspect,
        "mode": decoded.mode,
        "format": decoded.format,
        "colour": len(values) > 1,
        "brightness": float(grey.mean(dtype=np.float64)),
        "border": float(np.mean([edge.mean(dtype=np.float64) for edge in edges])),
        "thumbnail": thumbnail,
        "detail": detail,
    }
