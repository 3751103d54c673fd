"""The evidence on one attribute: its cells, its pull and its AUROC, before and after."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import nan

from heatproof.analyses.shortcuts.attributes.cells_page import group_name, left_out
from heatproof.evidence.attributes.results import AttributeShortcut, Cell
from heatproof.evidence.attributes.wording import (
    chief_cells,
    condition,
    is_inferred,
    labelled,
    named,
    quantity,
    within_groups,
    worst_cell,
)
from heatproof.repairing import attribute_sentences
from heatproof.repairing.attribute_sentences import same_cell
from heatproof.repairing.outcome import Outcome, changed, verdict_word
from heatproof.repairing.results import CuredAttribute
from heatproof.report import charts
from heatproof.report.blocks import MOST_ROWS, Block, Chart, Fold, Text, table
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.words import capital, clipped, estimate, known, sentences, whole
from heatproof.stats import Estimate, wilson

_TABLE_CLASSES, _CHART_CLASSES, _CHART_GROUPS = 8, 3, 6


def outcome(one: CuredAttribute, with_target: bool) -> Outcome:
    headline, caveats = attribute_sentences.headline(one), attribute_sentences.caveats(one)
    action = Action(
        Harm.SHORTCUT,
        "serious" if one.failed else "warning",
        headline,
        attribute_sentences.todo(one),
        _most_telling(one),
        _chart_name(one) if one.after else "",
        detail=caveats,
    )
    return Outcome(
        one.finding,
        sentences(named(one.before), with_target and f"for {one.target}"),
        one.repaired,
        "Untreated" if one.doubt == "untrained" else verdict_word(one.repaired),
        sentences(headline, caveats) if one.repaired else "",
        None if one.repaired else action,
        attribute_sentences.to_collect(one),
        lambda _: _evidence(one),
    )


def compared(one: CuredAttribute, name: str, measure: str = "") -> Quantity:
    """`pull` or an AUROC, after the repair."""
    assert one.after
    return changed(quantity(one.before, name), quantity(one.after, name, measure))


def _most_telling(one: CuredAttribute) -> Quantity | None:
    if not one.after:
        return None
    if one.failed and one.failed[0] in ("auroc", "chance"):
        return compared(one, "auroc_within", "AUROC within groups")
    if not (cell := worst_cell(one.after)):
        return None
    sample = labelled(one.after, cell)
    before, after = (_right(own, sample) for own in (same_cell(cell, one.before), cell))
    return changed(before, replace(after, measure="right, in its worst group"))


def _chart_name(one: CuredAttribute) -> str:
    return f"attribute-{one.finding}-cells"


def _evidence(one: CuredAttribute) -> Iterator[Block]:
    if one.after:
        yield _chart(one, one.after)
    if text := attribute_sentences.figures(one):
        yield Text(text)
    yield Fold(
        "The figures", [_cells(one.before, one.after), *([_figures(one)] if one.after else [])]
    )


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
    return Chart(_chart_name(one), "How often it is right, before and after", caption, draw)


def _right(cell: Cell, sample: str = "") -> Quantity:
    share = wilson(cell.accuracy, cell.images) if cell.images else Estimate(nan)
    return Quantity("right", share, sample, "percent")


def _cells(row: AttributeShortcut, after: AttributeShortcut | None) -> Block:
    classes = min(_TABLE_CLASSES, len({cell.class_ for cell in row.cells})) or 1
    shown = chief_cells(row, classes, MOST_ROWS // classes)
    cells = [cell for own in shown for cell in own]
    columns: dict[str, Sequence[object]] = {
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


def _figures(one: CuredAttribute) -> Block:
    row, change = one.before, one.auroc_within_change
    names = {"Pull": "pull", "AUROC within groups": "auroc_within", "AUROC overall": "auroc"}
    figures = {title: compared(one, name) for title, name in names.items()}
    rows = ([title, after.baseline, after] for title, after in figures.items())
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
