"""A caller's file, picture, tensor or array as pixels in [0, 1], with the channels first."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from heatproof.data.geometry.space import Space
from heatproof.data.geometry.transforms import Files
from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import UsageError, some


def listed_images(images: Any, preprocessing: Preprocessing) -> list[Any]:
    batch_rank = len(preprocessing.size) + 2
    rank = getattr(images, "ndim", batch_rank)
    # What has one axis is a list, such as a table's column of paths.
    single = isinstance(images, str | Path | Image.Image) or (rank < batch_rank and rank != 1)
    return [images] if single else list(images)


def read_input(
    image: Any, preprocessing: Preprocessing
) -> tuple[Tensor, Files | None, Space | None]:
    """The arguments of `Preprocessing.example`."""
    several = (
        isinstance(image, tuple | list)
        and bool(image)
        and all(isinstance(one, str | Path) for one in image)
    )
    if not several and not isinstance(image, str | Path):
        return _as_pixels(image, preprocessing), None, None
    files = tuple(map(str, image)) if several else image
    if preprocessing.transform is not None:
        return torch.empty(0), files, None
    from heatproof.data import images

    if preprocessing.volumes:
        volume = images.read_volume(files, preprocessing.window)
        return volume.pixels, None, volume.space
    if not several:
        return images.read_image(image, intensity_range=preprocessing.window), None, None
    planes = [images.read_image(file, intensity_range=preprocessing.window) for file in files]
    if len({plane.shape[1:] for plane in planes}) > 1:
        raise UsageError(f"{some(files)} differ in size; give channels that share one grid.")
    return torch.cat(planes), None, None


def _as_pixels(image: Any, preprocessing: Preprocessing) -> Tensor:
    if isinstance(image, Image.Image):
        if preprocessing.volumes:
            raise UsageError("the model takes volumes; give paths, or arrays (C, D, H, W).")
        if image.mode not in ("L", "RGB"):
            raise UsageError(f"the Pillow image has mode {image.mode}; give its path, or RGB.")
        image = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    pixels = image.detach().cpu() if isinstance(image, Tensor) else torch.tensor(np.array(image))
    rank, own = len(preprocessing.size), preprocessing.channels
    counts = sorted({1, own} if preprocessing.volumes else {1, 3, own})
    pixels = pixels.as_subclass(Tensor)
    pixels = pixels[None] if pixels.ndim == rank else pixels
    if pixels.ndim == rank + 1 and len(pixels) not in counts:
        pixels = pixels.movedim(-1, 0)
    if pixels.ndim != rank + 1 or len(pixels) not in counts or not pixels.numel():
        axes = "D, H, W" if preprocessing.volumes else "H, W"
        raise UsageError(
            f"an image has shape {tuple(np.shape(image))}; "
            f"give ({' or '.join(map(str, counts))}, {axes})."
        )
    pixels = pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()
    low, high = pixels.aminmax()
    if preprocessing.z_score and (low < 0 or high > 1) and (high - low).isfinite():
        return (pixels - low) / (high - low).clamp_min(1e-12)  # z-scores are the same in any unit
    if not -1e-3 <= low <= high <= 1 + 1e-3:
        raise UsageError(
            f"an image has values from {low:.3g} to {high:.3g}; "
            "give pixels in [0, 1], not yet normalised."
        )
    return pixels
