"""The cases on which the two models differ."""

from functools import partial
from typing import Any

import pandas as pd

from heatproof.analyses.comparison.results import CompareResults
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report.blocks import Block, Cases, Fold, Gallery, Section, Text, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.page import Answer
from heatproof.report.quantity import Quantity
from heatproof.report.questions import CASES
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, sentences, significant

_PICTURED = 6
_ORDER = "B's surest come first, and healthy classes last."
_CHANGES = {
    "newly wrong": ("Newly wrong", "Right in A and wrong in B."),
    "newly right": ("Newly right", "Wrong in A and right in B."),
    "other class": (
        "Otherwise changed",
        "B gives another answer, and neither is known to be right.",
    ),
}


def answer(summary: Entry) -> Answer | None:
    if not (models := typed(CompareResults, summary).models):
        return None
    changed, (only_a, only_b) = Quantity.count(models.changed, models.images), models.unpaired
    sides = models.newly_wrong is not None and (
        f"{models.newly_wrong:,} newly wrong, {models.newly_right:,} newly right"
    )
    text = sentences(
        f"The models predict different classes on {changed} images{f': {sides}' if sides else ''}.",
        (only_a or only_b)
        and f"Left out: {counted(only_a, 'image')} of A alone, and {only_b:,} of B alone.",
    )
    return Answer(CASES, "info", sides or f"{changed} predictions changed", text)


def _spelt(cell: Any) -> str:
    return clipped(cell, 40) if isinstance(cell, str) else significant(cell)


def _case_set(name: str, title: str, text: str, rows: pd.DataFrame) -> CaseSet:
    first, second = (rows[f"predicted_{side}"].map(_spelt) for side in ("first", "second"))
    remarks = dict(zip(rows["id"], map("A: {}, B: {}".format, first, second), strict=True))
    return CaseSet(name, title, list(rows["id"]), remarks, text=text)


def _gravest_first(source: Source) -> pd.DataFrame:
    changes = source.table("changes").sort_values("confidence_second", ascending=False)
    is_healthy = changes["label"].isin(source.summary.get("healthy_classes", []))
    return changes.loc[is_healthy.sort_values(kind="stable").index]


def lists(source: Source) -> list[CaseSet]:
    found = []
    if source.has("changes"):
        changes = _gravest_first(source)
        for kind, (title, text) in _CHANGES.items():
            rows = changes[changes["change"] == kind]
            found.append(_case_set(kind.replace(" ", "-"), title, f"{text} {_ORDER}", rows))
    if source.has("moved"):
        rows = source.table("moved").query("difference != 0")
        found.append(_case_set("moved", "Changed most", "The greatest change comes first.", rows))
    return [one for one in found if one.ids]


def section(source: Source) -> Section | None:
    blocks: list[Block] = []
    for place, one in enumerate(lists(source)):
        if not source.no_images and source.scans.ids.intersection(one.ids[:_PICTURED]):
            tiles = partial(_tiles, source, one)
            gallery = Gallery(one.name, one.title, one.text, tiles, brief=f"{one.title} in B")
            blocks.append(Fold(f"{one.title}: the first few", [gallery]) if place else gallery)
        blocks.append(Cases(one.name, f"{one.title}: see {counted(len(one.ids), 'image')}"))
    if source.has("moved"):
        moved = source.table("moved")
        what = "answers" if moved["label"].dtype.kind == "f" else "expected grades"
        gap = significant(moved["difference"].abs().mean())
        text = (
            f"On {counted(len(moved), 'image')}, the two models' {what} lie {gap} apart on average."
        )
        blocks.append(Text(text))
    return Section(CASES, blocks) if blocks else None


def _tiles(source: Source, cases: CaseSet) -> list[Tile]:
    labels = source.table("moved" if cases.name == "moved" else "changes").set_index("id")["label"]
    scans, tiles = source.scans.of(cases.ids[:_PICTURED]), []
    for name in (name for name in cases.ids[:_PICTURED] if name in scans):
        label = [f"Label: {_spelt(labels[name])}"] if pd.notna(labels[name]) else []
        caption = "\n".join([*label, cases.remarks[name], clipped(name, 120)])
        tiles.append(Tile(caption, decode(scans[name])))
    return tiles
