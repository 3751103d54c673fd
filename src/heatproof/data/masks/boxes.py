"""A table of boxes, laid on the upright images and counted from their top left corners."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from heatproof.data.formats.decoding import ImageGrid, swaps_sides
from heatproof.data.items import Item, Skipped
from heatproof.data.labels.image_column import column_of_files
from heatproof.data.labels.names import rows_by_item
from heatproof.data.labels.tables import Table, column_key, read_table
from heatproof.errors import ImageError, UsageError, some

# Left, top, right, bottom.
Box = tuple[float, float, float, float]
Size = tuple[float, float]
# A box, and the (height, width) that it refers to; None for the image's own.
Placed = tuple[Box, Size | None]

_LEFT, _TOP = {"x", "xmin", "x0", "x1", "left"}, {"y", "ymin", "y0", "y1", "top"}
_RIGHT, _BOTTOM = {"xmax", "x2", "right"}, {"ymax", "y2", "bottom"}
_WIDTH, _HEIGHT = {"w", "width"}, {"h", "height"}
_CENTRES = [
    {f"{x}c", f"c{x}", f"{x}center", f"{x}centre", f"center{x}", f"centre{x}"} for x in "xy"
]
_LAYOUTS = [
    ([{"x0"}, {"y0"}, {"x1"}, {"y1"}], "corners"),
    # Before sizes: beside two corners, `width` and `height` are the image's.
    ([_LEFT, _TOP, _RIGHT, _BOTTOM], "corners"),
    ([_LEFT, _TOP, _WIDTH, _HEIGHT], "corner"),
    ([*_CENTRES, _WIDTH, _HEIGHT], "centre"),
]
# The first that is present: a name says more than a number.
_FINDING_COLUMNS = (
    {"label", "labels", "finding", "findings", "findinglabel", "findinglabels", "labelname"}
    | {"class", "classname", "category", "categoryname"},
    {"pathology", "disease", "diagnosis", "abnormality", "lesion", "object", "objectname", "name"},
    {"classid", "labelid", "categoryid"},
)
_GAPS = frozenset({"", "na", "nan", "null", "none"})
_SHAPE_TOLERANCE = 0.02
_SAMPLE_IMAGES = 20


@dataclass(frozen=True)
class Boxes:
    """`by_image` holds each box with its label."""

    by_image: dict[str, list[tuple[Placed, str | None]]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class _Row:
    box: Box
    finding: str | None
    drawn_on: Size | None


def same_shape(one: Size, other: Size) -> bool:
    return abs(one[0] * other[1] / (one[1] * other[0]) - 1) <= _SHAPE_TOLERANCE


def _edge_key(name: str) -> str:
    """`Bbox [x`, `bbox_x` and `x (px)` are all `x`."""
    key = column_key(re.sub(r"\(\w*\)|\[\w*\]", "", name))
    return re.sub(r"^(boundingbox|bbox|box)|[][()]", "", key)


def _box_columns(table: Table) -> tuple[list[int], str]:
    edges = replace(table, header=[_edge_key(name) for name in table.header])
    for names, layout in _LAYOUTS:
        found = [edges.matching(keys) for keys in names]
        if all(found):
            for columns in found:
                table.only(columns, "same edge", "Keep one of them.")
            return [columns[0] for columns in found], layout
    raise table.error(
        f"no box in the columns {table.names()}. "
        "Name them x, y, width, height or xmin, ymin, xmax, ymax."
    )


def _is_gap(cell: str) -> bool:
    return re.sub(r"[\W_]", "", cell).casefold() in _GAPS


def _box(table: Table, row: int, columns: list[int], layout: str) -> Box | None:
    if all(_is_gap(table.rows[row][column]) for column in columns):
        return None
    left, top, right, bottom = numbers = [table.number(row, column) for column in columns]
    if set(numbers) in ({0}, {-1}):
        return None
    if layout == "centre":
        left, top = left - right / 2, top - bottom / 2
    if layout != "corners":
        right, bottom = left + right, top + bottom
    if right <= left or bottom <= top:
        raise table.error("the box has no area. Check the columns' names.", row)
    return left, top, right, bottom


def _size_columns(table: Table, taken: list[int]) -> list[int]:
    """Those of the height and the width of the image that the boxes were drawn on."""
    for prefixes in (("image", "img"), ("",)):
        keys = ({p + side for p in prefixes for side in sides} for sides in (_HEIGHT, _WIDTH))
        found = [[each for each in table.matching(names) if each not in taken] for names in keys]
        if all(found):
            return [columns[0] for columns in found]
    return []


def _rows(table: Table, image: int, matched: set[int]) -> dict[int, _Row]:
    columns, layout = _box_columns(table)
    sides = _size_columns(table, columns)
    named = ([each for each in table.matching(keys) if each != image] for keys in _FINDING_COLUMNS)
    label = table.only(next(filter(None, named), []), "boxes' labels", "Keep one of them.")
    rows = {}
    for row, cells in enumerate(table.rows):
        try:
            if (box := _box(table, row, columns, layout)) is None:
                continue
            size = [table.number(row, side) for side in sides if not _is_gap(cells[side])]
        except UsageError:
            if row in matched:
                raise
            continue
        drawn_on = (size[0], size[1]) if len(size) == 2 and min(size) > 0 else None
        rows[row] = _Row(box, None if label is None else cells[label] or None, drawn_on)
    if all(map(_gives_its_own_size, rows.values())):
        return {row: replace(entry, drawn_on=None) for row, entry in rows.items()}
    return rows


def _gives_its_own_size(row: _Row) -> bool:
    left, top, right, bottom = row.box
    return not row.drawn_on or np.allclose(row.drawn_on, (bottom - top, right - left), atol=1.01)


def _fits(box: Box, size: Size) -> bool:
    # Annotation tools overshoot the edge by a pixel or two; more means another scale.
    return all(
        start < side and 0 < end <= 1.05 * side + min(2, side / 2)
        for start, end, side in ((box[1], box[3], size[0]), (box[0], box[2], size[1]))
    )


def _check_fit(box: Box, size: Size, orientation: int | None = None) -> None:
    if not _fits(box, size):
        unturned = swaps_sides(orientation) and _fits(box, size[::-1])
        raise ImageError(
            f"a box reaches to ({box[2]:g}, {box[3]:g}) in an image of {size[1]:g} x {size[0]:g}"
            f"{', once its EXIF orientation is applied' if unturned else ''}. "
            "Give the size that the boxes refer to with --box-size."
        )


def _turned(box: Box, size: Size, orientation: int | None) -> Placed:
    """From a stored image whose orientation swaps its sides, to the upright one."""
    (top, left, bottom, right), (width, height) = box, size
    if orientation in (6, 7):
        left, right = width - right, width - left
    if orientation in (7, 8):
        top, bottom = height - bottom, height - top
    return (left, top, right, bottom), (height, width)


def _placed(row: _Row, grid: ImageGrid | None, box_size: Size | None) -> Placed:
    size = box_size or row.drawn_on
    if size is None:
        if grid:
            _check_fit(row.box, grid.size, grid.orientation)
        return row.box, None
    _check_fit(row.box, size)
    if grid and not same_shape(size, grid.size):
        if swaps_sides(grid.orientation) and same_shape(size[::-1], grid.size):
            return _turned(row.box, size, grid.orientation)
        if box_size is None:
            raise ImageError(
                f"the box is for an image of {size[1]:g} x {size[0]:g}, and this one is "
                f"{grid.size[1]} x {grid.size[0]}. Give boxes in its pixels, or --box-size."
            )
    return row.box, size


def draw(boxes: Sequence[Placed], size: tuple[int, int]) -> np.ndarray:
    """True at each pixel whose centre is in a box, and at one pixel at least."""
    mask = np.zeros(size, dtype=bool)
    for box, drawn_on in boxes:
        _check_fit(box, drawn_on or size)
        down, across = np.divide(size, drawn_on or size)
        x0, y0, x1, y1 = (max(0, int(edge + 0.5)) for edge in np.multiply(box, (across, down) * 2))
        x0, y0 = min(x0, size[1] - 1), min(y0, size[0] - 1)
        mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
    return mask


def _refuse_shares(table: Table, boxes: dict[int, Box]) -> None:
    tiny = [row for row, box in boxes.items() if max(box[:2]) < 1 and max(box[2:]) < 2]
    # Among boxes in pixels, 0, 0, 1, 1 is one pixel.
    doubtful = [row for row in tiny if len(tiny) == len(boxes) or boxes[row] != (0, 0, 1, 1)]
    if doubtful:
        raise table.error(
            "the box is in shares of the image. Give --box-size 1, or every box in pixels.",
            doubtful[0],
        )


def read_boxes(
    path: Path,
    items: Sequence[Item],
    box_size: Size | None,
    grid_of: Callable[[Item], ImageGrid | None],
) -> Boxes:
    """One box that cannot be in its image's pixels casts doubt on all, so the file is refused."""
    table = read_table(path)
    image = column_of_files(table, items, "Name that column, and no other, 'image'.")
    rows_of = rows_by_item(table, image, items)
    matched = {row for rows in rows_of.values() for row in rows}
    rows = _rows(table, image, matched)
    if not matched & rows.keys():
        raise table.error("none of the images has a box. Fill in the four columns.")
    if box_size != (1, 1):
        _refuse_shares(table, {row: entry.box for row, entry in rows.items()})

    def placed(row: int, grid: ImageGrid | None) -> tuple[Placed, str | None]:
        try:
            return _placed(rows[row], grid, box_size), rows[row].finding
        except ImageError as error:
            raise table.error(str(error), row) from error

    by_image = {}
    sizes = set()
    for item in items:
        if own := [row for row in rows_of.get(item.id, ()) if row in rows]:
            grid = grid_of(item)
            sizes.add(grid and grid.size)
            by_image[item.id] = [placed(row, grid) for row in own]

    strays = [row for row in rows if row not in matched]
    if strays and box_size is None:
        sizes |= {grid.size for grid in map(grid_of, items[:_SAMPLE_IMAGES]) if grid}
        if len(sizes) == 1 and (size := sizes.pop()):
            # Where all images have one size, the boxes of absent ones show the scale too.
            for row in strays:
                if not rows[row].drawn_on:
                    placed(row, ImageGrid(size))
    names = some(dict.fromkeys(table.rows[row][image] for row in strays))
    reason = f"no image matches {len(strays):,} of its boxes: {names}."
    findings = sorted({entry.finding for entry in rows.values() if entry.finding})
    return Boxes(by_image, findings, [Skipped(table.name, reason)] if strays else [])
