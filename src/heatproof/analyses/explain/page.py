"""A sample of what `explain` drew."""

from functools import partial

import pandas as pd

from heatproof.analyses.explain.results import ExplainResults, Exports
from heatproof.files import typed
from heatproof.report.blocks import Block, Gallery, Section, Text, Tile, table
from heatproof.report.page import Answer, Page
from heatproof.report.references import cited_methods
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES, SIGNS
from heatproof.report.words import Entry, clipped, counted, listed, percent, sentences, whole
from heatproof.task import Task


def section(source: Source) -> Section | None:
    if not (entries := typed(ExplainResults, source.summary).explain):
        return None
    task = Task.of_summary(source.summary)
    of_class = "is brightest where its method finds the most evidence for the class named under it"
    shows = {
        "number": f"shows what in the image raises {task.quantity}, and what lowers it",
        "grades": "is brightest where the image raises the expected grade most",
    }.get(task.kind, of_class)
    colours = "Dark is low relevance, and yellow is high." if task.has_classes else SIGNS
    blocks: list[Block] = [
        Text(f"Each heatmap {shows}. The run's overlays folder has every image."),
        table(
            ["Method", "Images", "Empty maps"],
            ([e.method, whole(e.images), whole(e.empty)] for e in entries),
        ),
    ]
    if not source.no_images:
        pictured = source.table("overlays").dropna(subset="picture")
        for method, rows in pictured.groupby("method", sort=False):
            caption = sentences(
                "An even sample of the images.", colours, source.of_volumes and PLANES
            )
            tiles = partial(_tiles, source, rows)
            blocks.append(Gallery(f"heatmaps-{method}", str(method), caption, tiles, "wide"))
    return Section("heatmaps", "Heatmaps", blocks, first=True)


def _tiles(source: Source, rows: pd.DataFrame) -> list[Tile]:
    return [
        Tile(
            f"{clipped(row['target'], 60)}\n{clipped(row['id'], 120)}",
            source.pictures(f"explain/{row['picture']}")["overlay"],
        )
        for row in rows.to_dict("records")
    ]


def _exported(exports: Exports | None) -> str:
    if not exports:
        return ""
    return sentences(
        f"The exports folder has {exports.images:,} of them on their files' own grids.",
        exports.most_unseen
        and f"The model never saw {percent(exports.unseen)} of a file on average, and at most "
        f"{percent(exports.most_unseen)}; the exports are 0 there.",
    )


def _drawn(summary: Entry) -> Answer | None:
    if not (entries := typed(ExplainResults, summary).explain):
        return None
    empty = sum(entry.empty for entry in entries)
    text = sentences(
        f"Heatmaps by {listed(entry.method for entry in entries)} of "
        f"{counted(entries[0].images, 'image')} are in the run's overlays folder.",
        empty and f"{counted(empty, 'map is', 'maps are')} empty.",
        _exported(entries[0].exports),
    )
    advice = "A heatmap can look right and mean nothing: rate its method before relying on it."
    return Answer(
        "What was drawn?", "warning" if empty else "info", text, advice, "heatmaps", first=True
    )


def _procedure(summary: Entry) -> str:
    entries = typed(ExplainResults, summary).explain or ()
    return f"Heatmaps were drawn by {cited_methods(entry.method for entry in entries)}."


PAGE = Page(
    answers=[_drawn],
    sections=[section],
    procedures={"explain": _procedure},
    shareable={"explain": "method"},
)
