"""Indexes of generated pictures, for the checks."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

from heatproof.data.facts import describe
from heatproof.data.formats.pictures import to_pixels
from heatproof.data.images import Decoded, channels_first


def picture(field):
    return Image.fromarray((128 + 40 * field / field.std()).clip(0, 255).astype(np.uint8))


def texture(seed, side=96):
    return picture(gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 2))


def resaved(image, quality=75):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def record(name, image, label=None, split=None, group=None):
    facts = describe(Decoded(channels_first(to_pixels(image, None)), "PNG", image.mode))
    return {"id": name, "label": label, "split": split, "group": group, **facts}


def index_of(*rows):
    return pd.DataFrame([record(*row) for row in rows])


def random_index(count, classes=2, seed=0):
    """Unrelated images whose metadata says nothing, without drawing any."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"{row:06d}.png" for row in range(count)],
            "label": [f"c{row % classes}" for row in range(count)],
            "split": None,
            "group": None,
            "pixel_hash": [rng.bytes(16).hex() for _ in range(count)],
            "width": rng.integers(200, 300, count),
            "height": rng.integers(200, 300, count),
            "mode": "L",
            "format": "PNG",
            "colour": False,
            "brightness": rng.random(count),
            "border": rng.random(count),
            "thumbnail": bytes(256),
            "detail": [rng.normal(0, 25, 512).astype(np.int8).tobytes() for _ in range(count)],
        }
    )
