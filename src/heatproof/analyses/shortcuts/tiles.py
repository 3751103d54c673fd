"""The pictures that a run keeps of a finding. They are flat, whatever the input is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from heatproof.evidence.indexing import Indexed, Loader
from heatproof.pictures import shrink
from heatproof.views import View

SIDE = 224
# For three planes.
_SIDE_OF_A_VOLUME = 320


def view_of(loader: Loader, image: Indexed | None, x: Tensor, focus: Any = None) -> View:
    """`image` is the file that `x` comes from, if there is one."""
    return View.plain(tuple(x.shape[1:]), focus) if image is None else loader.view(image, x, focus)


def side_of(view: View) -> int:
    return SIDE if view.is_flat else _SIDE_OF_A_VOLUME


def tile(
    loader: Loader, view: View, x: Tensor, side: int | None = None, channel: int = 0
) -> np.ndarray:
    """Of channels that are no colours, one is shown."""
    x = x[[channel]] if channel else x
    return shrink(view.picture(loader.preprocessing.display(x)), side or side_of(view))


def stacked(pictures: Sequence[np.ndarray], ground: int = 0) -> np.ndarray:
    """Pictures or maps in one array, each centred on `ground` if their sizes differ."""
    largest = np.max([picture.shape for picture in pictures], axis=0)
    spares = (largest - picture.shape for picture in pictures)
    return np.stack(
        [
            np.pad(picture, np.c_[spare // 2, spare - spare // 2], constant_values=ground)
            for picture, spare in zip(pictures, spares, strict=True)
        ]
    )
