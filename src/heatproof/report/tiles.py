"""Pictures with heatmaps and regions on them, for the page and as figures."""

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor

from heatproof.pictures import LINE_COLOUR, encode, heat_colours, overlay, shrink
from heatproof.report import style
from heatproof.report.blocks import Tile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REGION_COLOURS = {"dissent": style.BLUE, "agreement": style.GREEN, "overlap": style.YELLOW}
PLANES = (
    "A volume is shown as three planes through its map's peak. Letters mark the patient's left "
    "(L), front (A) and top (S), if the file gives them."
)
SIGNS = "Red to yellow raises the prediction, blue lowers it, and dark does neither."

_SMALL_SIDE, _MARKED_SIDE, _LONGEST_SIDE = 64, 224, 320
_EMPTY = 235


def coloured(levels: np.ndarray, signed: bool = False) -> np.ndarray:
    return heat_colours(signed)[levels]


def region_marks(regions: dict[str, np.ndarray]) -> np.ndarray:
    """RGBA marks of masks named as in `REGION_COLOURS`, edged so that they show on any colour."""
    shape = next(iter(regions.values())).shape
    # Enlarged first, so that the edge is thin on a small image too.
    zoom = max(1, _MARKED_SIDE // max(shape))
    marks = np.zeros((shape[0] * zoom, shape[1] * zoom, 4), np.uint8)
    for name, region in regions.items():
        mask = region.repeat(zoom, 0).repeat(zoom, 1)
        around = np.pad(mask, 1)
        edge = around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]
        marks[edge & (marks[..., 3] == 0)] = (0, 0, 0, 200)
        marks[mask] = (*ImageColor.getrgb(REGION_COLOURS[name]), 220)
    return marks


def flatten(tile: Tile) -> np.ndarray:
    picture = tile.image if tile.heatmap is None else overlay(tile.image, tile.heatmap)
    if tile.frames is not None:
        picture = np.where(tile.frames[..., None], LINE_COLOUR, picture)
    if tile.with_bare and tile.heatmap is not None:
        picture = np.hstack([tile.image, picture])
    if tile.marks is None:
        return picture
    over = Image.fromarray(tile.marks)
    under = Image.fromarray(picture).convert("RGBA").resize(over.size)
    return np.asarray(Image.alpha_composite(under, over).convert("RGB"))


def sheet(images: np.ndarray) -> np.ndarray:
    """(N, h, w, 3) in rows of three, or of two if they are wide. An empty place is grey."""
    count, height, width, _ = images.shape
    across = 2 if width > 1.5 * height else 3
    rows, gap = max(1, -(-count // across)), max(1, width // 60)
    places = np.full((rows * across, height, width, 3), _EMPTY, np.uint8)
    places[:count] = images
    places = np.pad(places, ((0, 0), (0, gap), (0, gap), (0, 0)), constant_values=255)
    return np.vstack([np.hstack(list(row)) for row in np.split(places, rows)])[:-gap, :-gap]


def data_url(picture: np.ndarray, is_sheet: bool = False) -> str:
    """JPEG, but for transparency and for small pictures, whose blocks would be magnified."""
    exact = picture.shape[-1] == 4 or max(picture.shape) <= _SMALL_SIDE
    pair = is_sheet or picture.shape[1] >= 2 * picture.shape[0]
    return _url(shrink(picture, _LONGEST_SIDE * (1 + pair)), exact)


def sheet_url(volume: np.ndarray) -> str:
    """A uint8 volume as one tall picture, slice under slice."""
    return _url(volume.reshape(-1, volume.shape[-1]), exact=volume.size <= _SMALL_SIDE**2)


def _url(picture: np.ndarray, exact: bool) -> str:
    kind, options = ("png", {}) if exact else ("jpeg", {"quality": 85})
    return _embedded(encode(picture, kind.upper(), **options), kind)


def jpeg_url(encoded: np.ndarray) -> str:
    return _embedded(encoded, "jpeg")


def _embedded(encoded: np.ndarray, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded.tobytes()).decode()}"


def gallery_figure(tiles: Sequence[Tile], columns: int = 6, of_sheets: bool = False) -> "Figure":
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    most, width, letters = (2, 5.1, 80) if of_sheets else (columns, 1.7, 28)
    columns = max(1, min(most, len(tiles)))
    rows = max(1, -(-len(tiles) // columns))
    figure = style.blank(width * columns + 0.8, 2.05 * rows + 0.3)
    for place, tile in enumerate(tiles, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(flatten(tile))
        caption = "\n".join(style.label(line, letters) for line in tile.caption.split("\n"))
        axes.set_title(caption, size=style.FONT - 1, color=style.INK)
        axes.set_axis_off()
    if maps := [tile.heatmap for tile in tiles if tile.heatmap is not None]:
        signed = maps[0].dtype == np.int8
        # An inset, so that the figure's own axes are just its pictures.
        key = figure.axes[columns - 1].inset_axes((1.06, 0.1, 0.06, 0.8))
        bar = figure.colorbar(
            ScalarMappable(cmap=ListedColormap(heat_colours(signed) / 255)), cax=key
        )
        ends = ["lowers", "raises"] if signed else ["low", "high"]
        bar.set_ticks([0, 1], labels=ends, size=style.FONT - 1)
    if any(tile.marks is not None for tile in tiles):
        patches = [Patch(color=colour) for colour in REGION_COLOURS.values()]
        style.legend(figure, patches, REGION_COLOURS)
    return figure
