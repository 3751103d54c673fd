"""How an input and its maps are shown: a flat image as it is, a volume as three planes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from heatproof.pictures import fitted
from heatproof.shapes import Size, Turn
from heatproof.spatial import resample, resize

_SIDE, _MARGIN = 320, 15
# A volume is shown with its axes running down, to the back, and to the patient's right.
SHOWN_AXES = "IPR"
# The letters at the start and at the end of each of those axes.
_ENDS = ("SI", "AP", "LR")
_INK = (255, 255, 255)


@dataclass(frozen=True)
class View:
    """`extent` is the length of each of the input's sides, in any unit.

    Of a volume, the planes go through the cell `point`, and `turn` makes its axes `SHOWN_AXES`
    if they are known.
    """

    grid: Size
    extent: tuple[float, ...]
    point: tuple[int, ...]
    turn: Turn | None = None

    @classmethod
    def plain(
        cls,
        grid: Size,
        focus: Any = None,
        spacing: tuple[float, ...] | None = None,
        turn: Turn | None = None,
    ) -> "View":
        """Through the peak of `focus`, a map or mask of any grid; or else through the centre."""
        grid = tuple(grid)
        extent = tuple(np.multiply(grid, spacing or 1).tolist())
        return cls(grid, extent, _peak(focus if len(grid) == 3 else None, grid), turn)

    @property
    def is_flat(self) -> bool:
        return len(self.grid) == 2

    def picture(self, levels: np.ndarray) -> np.ndarray:
        """The input in 8-bit colour (*grid, 3) as a picture (h, w, 3)."""
        if self.is_flat:
            return fitted(levels, self._scaled(max(self.grid)))
        laid = self._laid(torch.from_numpy(levels[..., 0]))
        picture = Image.fromarray(laid.round().clip(0, 255).astype(np.uint8)).convert("RGB")
        if self.turn:
            self._label(ImageDraw.Draw(picture))
        return np.asarray(picture)

    def map(self, values: Any) -> np.ndarray:
        """A map or mask of any grid over the input, laid out as the picture is."""
        values = torch.as_tensor(values).float()
        if self.is_flat:
            return resize(values, self._scaled(max(self.grid))).numpy()
        return self._laid(resize(values, self.grid))

    def stack(self, values: Any, side: int) -> Tensor:
        """A whole volume along the shown axes, with no more than `side` cells along any."""
        values = torch.as_tensor(values).float()
        values = self.turn.apply(values) if self.turn else values
        return resample(values[None], tuple(min(side, own) for own in values.shape))[0]

    @property
    def shown_extent(self) -> tuple[float, ...]:
        return self._turned(self.extent)

    @property
    def shown_point(self) -> tuple[float, ...]:
        """As shares of the shown axes."""
        shares = self._turned((np.add(self.point, 0.5) / self.grid).tolist())
        flipped = self.turn.flipped if self.turn else ()
        return tuple(1 - share if at in flipped else share for at, share in enumerate(shares))

    def _turned(self, values: Any) -> tuple[float, ...]:
        return tuple(values[axis] for axis in self.turn.order) if self.turn else tuple(values)

    def _scaled(self, longest: float) -> Size:
        scale = longest / max(self.extent)
        return tuple(max(1, round(side * scale)) for side in self.shown_extent)

    @property
    def _sides(self) -> Size:
        """In pixels, along the shown axes."""
        depth, height, width = self.shown_extent
        room = (_SIDE - 3 * _MARGIN) / (height + max(depth, width))
        return self._scaled(room * max(self.extent))

    def _panels(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Each plane's cut axis, the axes that run down and across it, and its top and left."""
        depth, _, width = self._sides
        yield 1, 0, 2, _MARGIN, _MARGIN
        yield 2, 0, 1, _MARGIN, 2 * _MARGIN + width
        yield 0, 1, 2, 2 * _MARGIN + depth, _MARGIN

    def _laid(self, volume: Tensor) -> np.ndarray:
        volume, sides = self.turn.apply(volume) if self.turn else volume, self._sides
        size = (sides[0] + sides[1] + 3 * _MARGIN, sides[2] + sides[1] + 3 * _MARGIN)
        canvas = np.zeros(size, np.float32)
        for cut, down, across, top, left in self._panels():
            plane = volume.select(cut, int(self.shown_point[cut] * volume.shape[cut])).float()
            plane = resample(plane[None], (sides[down], sides[across]))[0]
            canvas[top : top + sides[down], left : left + sides[across]] = plane.numpy()
        return canvas

    def _label(self, pen: ImageDraw.ImageDraw) -> None:
        sides, font = self._sides, ImageFont.load_default(_MARGIN)
        for _, down, across, top, left in self._panels():
            # Only above and to the left, since two neighbours share the gap between them.
            above = left + sides[across] / 2, top - _MARGIN / 2
            beside = left - _MARGIN / 2, top + sides[down] / 2
            for place, axis in ((above, down), (beside, across)):
                pen.text(place, _ENDS[axis][0], _INK, font, anchor="mm")


def captioned(planes: np.ndarray, text: str) -> np.ndarray:
    """A volume's picture with `text` in the corner that its three planes leave free."""
    picture = Image.fromarray(planes)
    place = picture.width - 4, picture.height - 4
    lines = "\n".join(line[:20] for line in text.split("\n"))
    font = ImageFont.load_default(11)
    ImageDraw.Draw(picture).text(place, lines, _INK, font, anchor="rd", align="right")
    return np.asarray(picture)


def _peak(focus: Any, grid: Size) -> tuple[int, ...]:
    """The highest cell; of several, as in a mask, the one nearest their centre."""
    values = None if focus is None else resize(torch.as_tensor(focus).float(), grid).nan_to_num()
    if values is None or values.max() == values.min():
        return tuple(side // 2 for side in grid)
    cells = (values == values.max()).nonzero().float()
    return tuple(cells[(cells - cells.mean(0)).square().sum(1).argmin()].long().tolist())
