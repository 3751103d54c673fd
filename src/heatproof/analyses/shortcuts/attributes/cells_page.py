"""An attribute's (class, group) cells: their counts and accuracy, their scores and their images."""

from functools import partial

import numpy as np

from heatproof.evidence.attributes.attribute import NAMED
from heatproof.evidence.attributes.results import AttributeShortcut, Cell
from heatproof.evidence.attributes.wording import (
    PICTURED_CLASSES,
    chief_cells,
    is_inferred,
    matched,
    named,
    score_name,
    side,
    where,
)
from heatproof.report import charts
from heatproof.report.blocks import MOST_ROWS, Block, Chart, Gallery, Tile, table
from heatproof.report.source import Source
from heatproof.report.tiles import sheet
from heatproof.report.words import (
    Entry,
    capital,
    clipped,
    counted,
    number,
    percent,
    sentences,
    significant,
)

_TABLE_CLASSES, _CHART_CLASSES, _CHART_GROUPS = 4, 3, 6
# A scale reads badly with a gap in it.
_LEVELS = 6
_NO_IMAGE = "no image"


def figure_name(row: AttributeShortcut, part: str) -> str:
    return f"shortcut-{row.finding}-{part}"


def group_name(row: AttributeShortcut, cell: Cell) -> str:
    """An inferred attribute has two groups, of a score that means nothing to a reader."""
    if row.origin in NAMED:
        return "match" if cell.with_value == row.cells[0].with_value else "no match"
    return side(row, cell.with_value) if is_inferred(row) else cell.group


def numbered_groups(cells: list[Entry]) -> list[Entry]:
    """A column may hold patients. Every class has a cell for every group, in one order."""
    groups = {group: at for at, group in enumerate(dict.fromkeys(c["group"] for c in cells), 1)}
    return [{**cell, "group": f"group {groups[cell['group']]}"} for cell in cells]


def left_out(row: AttributeShortcut, shown: list[list[Cell]], key: str = "shortcuts") -> str:
    count, every = sum(map(len, shown)), len(row.cells)
    text = f"These are {count:,} of {every:,} cells; `{key}` in summary.json has them all."
    return text if count < every else ""


def cell_table(row: AttributeShortcut) -> Block:
    shown, is_number = (
        chief_cells(row, _LEVELS if row.scale else _TABLE_CLASSES, MOST_ROWS),
        row.scale == "number",
    )
    rows = (
        [group_name(row, cells[0])]
        + [_merit(c, is_number) if c.images else _NO_IMAGE for c in cells]
        for cells in zip(*shown, strict=True)
    )
    first = "Images" if is_inferred(row) else capital(named(row))
    columns = [first, *(clipped(cells[0].class_, 40) for cells in shown)]
    note = sentences(
        "The mean absolute error, by group and range of the label."
        if is_number
        else "The share of images that the model gets right, by group and true class.",
        left_out(row, shown),
    )
    title = "How far it errs" if is_number else "How often it is right"
    return table(columns, rows, note, title=title)


def _merit(cell: Cell, is_number: bool) -> str:
    figure = f"{significant(cell.error)} on" if is_number else f"{percent(cell.accuracy)} of"
    return f"{figure} {cell.images:,}"


def score_chart(row: AttributeShortcut) -> Chart:
    shown = chief_cells(row, _LEVELS if row.scale else _CHART_CLASSES, _CHART_GROUPS)
    panels = {
        f"Truly {cells[0].class_}": [
            charts.Spread(group_name(row, c), c.images, c.quantiles, c.with_value) for c in cells
        ]
        for cells in shown
    }
    caption = sentences(
        f"Orange is for images {where(row)}. If the model ignored that, the bars under one heading "
        "would line up. A bar spans the middle half of the images, and its line nine in ten.",
        left_out(row, shown),
    )
    draw = partial(charts.spreads, panels, capital(score_name(row)), of_chances=not row.scale)
    return Chart(figure_name(row, "scores"), "The model's scores", caption, draw)


def pair(source: Source, row: AttributeShortcut, name: str) -> Gallery | None:
    """One image from either side of the attribute, of the class that has most of both."""
    arrays = source.pictures(f"bias/{row.picture}")
    classes = chief_cells(row, PICTURED_CLASSES, 2)
    cells = max(classes, key=lambda own: min(cell.images for cell in own))
    truly = clipped(cells[0].class_, 40)
    if is_inferred(row):
        place, is_named = row.cells.index(cells[0]), row.origin in NAMED
        ends = ("Worst match", "Best match") if is_named else ("Least of it", "Most of it")
        captions = dict(zip((f"least-{place}", f"most-{place}"), ends, strict=True))
        text, brief = (
            f"They are that class's two extremes in {named(row)}.",
            f"Two extremes of {truly}",
        )
    else:
        spell = significant if row.scale else number
        scores = {
            f"cell-{row.cells.index(cell)}": (clipped(cell.group, 24), spell(cell.quantiles[2]))
            for cell in cells[::-1]
            if cell.images
        }
        captions = {key: f"{named(row)} is {g}: {score}" for key, (g, score) in scores.items()}
        text = f"The number is the model's {score_name(row)}. Each image is its group's median."
        what = score_name(row) if row.scale else f"{clipped(row.target, 40)} probability"
        brief = f"{what}: " + ", ".join(" ".join(score) for score in scores.values())
    if len(captions) < 2 or not captions.keys() <= arrays.keys():
        return None
    tiles = [Tile(caption, arrays[key][0]) for key, caption in captions.items()]
    return Gallery(name, f"Two images labelled {truly}", text, lambda: tiles, brief=brief)


def gallery(source: Source, row: AttributeShortcut) -> Gallery:
    if row.origin in NAMED:
        return matches_gallery(source, row, matched(row), "images")
    if is_inferred(row):
        title = "The images with most and least of that look"
        tiles = partial(_extremes, ends=("with most of that look", "with least of that look"))
        caption = (
            f"Each class is ranked by {named(row)}. If its two ends differ in how the images were "
            "made, it is a shortcut. If they differ in how ill they look, it may be the disease."
        )
    else:
        title, tiles = "Typical images", partial(_typical)
        caption = "Those whose score is nearest the middle of their class and group."
    return Gallery(figure_name(row, "images"), title, caption, partial(tiles, source, row), "pairs")


def matches_gallery(source: Source, row: AttributeShortcut, what: str, part: str) -> Gallery:
    """`what` is a phrase or some examples: the row's own, or one that has joined it."""
    caption = (
        "A model ranked each class, and it can be wrong. If the two ends do not differ in the "
        "thing that is named, the figures are about something else."
    )
    tiles = partial(_extremes, source, row, ("the best matches", "the worst matches"))
    title = f"The images that match {what} best and worst"
    return Gallery(figure_name(row, part), title, caption, tiles, "pairs")


def _typical(source: Source, row: AttributeShortcut) -> list[Tile]:
    tiles = {
        f"cell-{row.cells.index(cell)}": f"Truly {cell.class_}, where {named(row)} is "
        f"{clipped(cell.group, 60)}: {counted(cell.images, 'image') if cell.images else _NO_IMAGE}"
        for cells in chief_cells(row, PICTURED_CLASSES, 2)
        for cell in cells
    }
    return _sheets(source, row, tiles)


def _extremes(source: Source, row: AttributeShortcut, ends: tuple[str, str]) -> list[Tile]:
    tiles = {
        f"{end}-{row.cells.index(cell)}": f"Truly {cell.class_}, {words}"
        for cell, *_ in chief_cells(row, PICTURED_CLASSES, 2)
        for end, words in zip(("most", "least"), ends, strict=True)
    }
    return _sheets(source, row, tiles)


def _sheets(source: Source, row: AttributeShortcut, captions: dict[str, str]) -> list[Tile]:
    """An empty cell is a blank, so that each class keeps its row."""
    arrays = source.pictures(f"bias/{row.picture}")
    blank: list[np.ndarray] = [images[:0] for images in arrays.values()]
    return [Tile(text, sheet(arrays.get(key, blank[0]))) for key, text in captions.items() if blank]
