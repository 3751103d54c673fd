"""A table of boxes, in pixels of the upright image, counted from its top left corner."""

from collections.abc import Sequence
from pathlib import Path

from heatproof.data.items import Item
from heatproof.data.labels.names import rows_by_item
from heatproof.data.labels.tables import Table, read_table

Box = tuple[float, float, float, float]

_LEFT, _TOP = {"x", "xmin", "x0", "x1", "left"}, {"y", "ymin", "y0", "y1", "top"}
_RIGHT, _BOTTOM = {"xmax", "x2", "right"}, {"ymax", "y2", "bottom"}
_WIDTH, _HEIGHT = {"w", "width"}, {"h", "height"}


def _box_columns(table: Table) -> tuple[list[int], bool]:
    """Four columns, and whether the last two are a size rather than a corner."""
    layouts = [
        ([{"x0"}, {"y0"}, {"x1"}, {"y1"}], False),
        # Before sizes: beside two corners, `width` and `height` are the image's.
        ([_LEFT, _TOP, _RIGHT, _BOTTOM], False),
        ([_LEFT, _TOP, _WIDTH, _HEIGHT], True),
    ]
    for names, sized in layouts:
        found = [table.matching(keys) for keys in names]
        if all(found):
            for columns in found:
                table.only(columns, "same edge", "Keep one of them.")
            return [columns[0] for columns in found], sized
    raise table.error(
        f"no box in the columns {table.names()}. "
        "Name them x, y, width, height or xmin, ymin, xmax, ymax."
    )


def read_boxes(path: Path, items: Sequence[Item]) -> dict[str, list[Box]]:
    """(left, top, right, bottom) by item id. A row with no numbers is an image with no box."""
    table = read_table(path)
    image = table.image_column("Name that column, and no other, 'image'.")
    columns, sized = _box_columns(table)
    boxes: dict[str, list[Box]] = {}
    for item, rows in rows_by_item(table, image, items).items():
        for row in rows:
            if not any(table.rows[row][column] for column in columns):
                continue
            left, top, right, bottom = (table.number(row, column) for column in columns)
            if sized:
                right, bottom = left + right, top + bottom
            if right <= left or bottom <= top:
                raise table.error("the box has no area. Check the columns' names.", row)
            boxes.setdefault(item, []).append((left, top, right, bottom))
    if not boxes:
        raise table.error("none of the images has a box. Fill in the four columns.")
    if all(max(box[:2]) < 1 and max(box[2:]) < 2 for each in boxes.values() for box in each):
        raise table.error("the boxes are shares of the image. Give them in pixels.")
    return boxes
