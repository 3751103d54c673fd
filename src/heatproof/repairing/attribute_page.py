"""The evidence on one attribute: its cells, its pull and its AUROC, before and after."""

from collections.abc import Iterator
from functools import partial

from heatproof.analyses.shortcuts.attributes.cells_page import group_name, left_out
from heatproof.analyses.shortcuts.attributes.pictures import chief_cells
from heatproof.evidence.attributes.results import AttributeShortcut, Cell
from heatproof.evidence.attributes.wording import (
    condition,
    figure,
    is_inferred,
    named,
    within_groups,
)
from heatproof.repairing.attribute_sentences import same_cell
from heatproof.repairing.results import CuredAttribute
from heatproof.report import charts
from heatproof.report.blocks import MOST_ROWS, Block, Chart, table
from heatproof.report.words import MISSING, capital, clipped, estimate, known, sentences, whole
from heatproof.stats import wilson

_TABLE_CLASSES, _CHART_CLASSES, _CHART_GROUPS = 8, 3, 6


def chart_name(one: CuredAttribute) -> str:
    return f"attribute-{one.finding}-cells"


def evidence(one: CuredAttribute) -> Iterator[Block]:
    if one.after:
        yield _chart(one, one.after)
    yield _cells(one.before, one.after)
    if one.after:
        yield _figures(one, one.after)


def _chart(one: CuredAttribute, after: AttributeShortcut) -> Chart:
    row = one.before
    shown = chief_cells(row, _CHART_CLASSES, _CHART_GROUPS)
    panels = {
        f"Truly {cells[0].class_}": [
            charts.Shift(group_name(row, c), c.images, c.accuracy, same_cell(c, after).accuracy)
            for c in cells
        ]
        for cells in shown
    }
    caption = sentences(
        f"If the model ignored {named(row)}, the dots under one heading would line up.",
        left_out(row, shown, "repair"),
    )
    draw = partial(charts.shifts, panels, "Held-out images that it gets right")
    return Chart(chart_name(one), "How often it is right, before and after", caption, draw)


def _right(cell: Cell) -> str:
    return (
        estimate(vars(wilson(cell.accuracy, cell.images)), style="percent")
        if cell.images
        else MISSING
    )


def _cells(row: AttributeShortcut, after: AttributeShortcut | None) -> Block:
    classes = min(_TABLE_CLASSES, len({cell.class_ for cell in row.cells})) or 1
    shown = chief_cells(row, classes, MOST_ROWS // classes)
    cells = [cell for own in shown for cell in own]
    columns = {
        f"Label, and {'group' if is_inferred(row) else named(row)}": [
            f"{clipped(c.class_, 40)}, {clipped(group_name(row, c), 40)}" for c in cells
        ],
        "Right before" if after else "Right": [_right(c) for c in cells],
    }
    if after:
        columns["Right after"] = [_right(same_cell(c, after)) for c in cells]
    columns["Held-out images"] = [whole(c.images) for c in cells]
    if row.link_in_training:
        columns["Training images"] = [whole(c.link_images) for c in cells]
    note = sentences(
        "These intervals treat the images as unrelated.", left_out(row, shown, "repair")
    )
    rows = zip(*columns.values(), strict=True)
    return table(list(columns), rows, note, title="Each class in each group")


def _figures(one: CuredAttribute, after: AttributeShortcut) -> Block:
    row, change = one.before, one.auroc_within_change
    rows = [
        ["Pull", figure(row, "pull"), figure(after, "pull")],
        ["AUROC within groups", figure(row, "auroc_within"), figure(after, "auroc_within")],
        ["AUROC overall", figure(row, "auroc"), figure(after, "auroc")],
    ]
    note = sentences(
        f"Take two images with the same label, where {condition(row)} in only one. The pull is how "
        f"often that one gets the higher probability of {row.target}.",
        f"AUROC within groups compares only {within_groups(row)}.",
        change
        and known(change.value)
        and f"It changes by {estimate(vars(change), 'value', style='change')}.",
    )
    title = capital(f"for {clipped(row.target, 40)}, on {whole(row.images)} held-out images")
    return table(["Measure", "Before", "After"], rows, note, title=title)
