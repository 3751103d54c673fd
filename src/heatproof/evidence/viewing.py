"""A model's input as a person should see it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.data.geometry.space import Space
from heatproof.data.preprocessing import MODES, Example, Preprocessing
from heatproof.errors import ImageError
from heatproof.pictures import shrink
from heatproof.views import SHOWN_AXES, View

_SCAN_SIDE = 320


def view_of(
    example: Example, pixels: Tensor, space: Space | None, aspect: float = 1, focus: Any = None
) -> View:
    """In true proportions, and a volume through the peak of `focus`. `aspect` is a pixel's
    height over its width in the file."""
    grid = tuple(example.x.shape[1:])
    with suppress(ImageError):  # A transform's geometry may be unknown.
        if len(grid) == 3:
            space = (space or Space.spaced((1, 1, 1))).after(example.locate().to_source)
            turn = space.turn_to(SHOWN_AXES) if space.oriented else None
            return View.plain(grid, focus, space.spacing, turn)
        if aspect != 1:
            in_file = _extent(example.to_file(torch.ones(grid)) > 0)
            in_input = _extent(example.place(torch.ones(pixels.shape[1:])))
            return View.plain(grid, spacing=tuple(in_file / in_input * (aspect, 1)))
    return View.plain(grid, focus)


def _extent(region: Tensor) -> np.ndarray:
    return np.array([int(region.any(1).sum()), int(region.any(0).sum())]).clip(1)


def scan_of(
    preprocessing: Preprocessing, example: Example, pixels: Tensor, view: View
) -> np.ndarray:
    """The input as uint8 (h, w, 3). That of a small model is framed again from the file's
    `pixels`, larger, since nobody can judge a scan of 64 pixels."""
    x, ours = example.x, preprocessing.transform is None and preprocessing.mode in MODES
    zoom = min(_SCAN_SIDE, max(pixels.shape[1:])) // max(view.grid) if ours and view.is_flat else 1
    if zoom > 1:
        view = replace(view, grid=tuple(zoom * side for side in view.grid))
        x = replace(preprocessing, size=view.grid).example(pixels).x
    picture = view.picture(preprocessing.display(x))
    return shrink(picture, _SCAN_SIDE) if view.is_flat else picture
