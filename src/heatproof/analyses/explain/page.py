"""A sample of what `explain` drew."""

from functools import partial

import pandas as pd

from heatproof.analyses.explain.results import ExplainResults, Exports
from heatproof.evidence.typical_maps import legend
from heatproof.files import typed
from heatproof.report.blocks import Block, Fold, Gallery, Section, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import HEATMAPS
from heatproof.report.references import cited_methods, method_name
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, listed, percent, sentences


def section(source: Source) -> Section | None:
    if source.no_images or not source.summary.get("explain"):
        return None
    masked = source.manifest["settings"].get("explain", {}).get("masks", False)
    caption = f"An even sample of the images. {legend(source, masked)}"
    galleries: list[Block] = [
        Gallery(
            f"heatmaps-{method}",
            method_name(str(method)),
            caption,
            partial(_tiles, source, rows),
            "wide",
        )
        for method, rows in source.table("overlays")
        .dropna(subset="picture")
        .groupby("method", sort=False)
    ]
    is_rated = source.summary.get("focus") or source.summary.get("localisation")
    return Section(HEATMAPS, [Fold("Some of the overlays", galleries)] if is_rated else galleries)


def _tiles(source: Source, rows: pd.DataFrame) -> list[Tile]:
    return [
        Tile(
            f"{method_name(row.method)} for {clipped(row.target, 60)}\n{clipped(row.id, 120)}",
            source.pictures(f"explain/{row.picture}")["overlay"],
        )
        for row in rows.itertuples()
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
    is_rated, images = summary.get("focus") or summary.get("localisation"), entries[0].images
    text = sentences(
        f"Heatmaps by {listed(method_name(entry.method) for entry in entries)} of "
        f"{counted(images, 'image')} are in the run's overlays folder.",
        _exported(entries[0].exports),
        not is_rated and "A heatmap can look right and mean nothing: rate its method first.",
    )
    worst = max(entries, key=lambda entry: entry.empty)
    if not worst.empty:
        return Answer(HEATMAPS, "info", "" if is_rated else "Drawn, but not rated", text)
    name = method_name(worst.method)
    empty = Quantity.count(worst.empty, worst.images, f"empty maps by {name}")
    action = Action(
        Harm.OTHER,
        "warning",
        f"{name} finds nothing in {empty} images: those heatmaps are empty.",
        "Try another method on those images.",
        empty,
        cases="empty-maps",
        detail="An empty map does not mean that the image is free of the class.",
        size=worst.empty / worst.images,
    )
    return Answer(HEATMAPS, "warning", "Some heatmaps are empty", text, [action])


def _empty_maps(source: Source) -> CaseSet | None:
    if not source.has("overlays"):
        return None
    empty = source.table("overlays").query("empty").groupby("id")["method"]
    remarks = {name: f"Empty by {listed(map(method_name, methods))}" for name, methods in empty}
    return CaseSet("empty-maps", "Empty heatmaps", list(remarks), remarks) if remarks else None


def _procedure(summary: Entry) -> str:
    entries = typed(ExplainResults, summary).explain or ()
    return f"Heatmaps were drawn by {cited_methods(entry.method for entry in entries)}."


PAGE = Page(
    answers=[_drawn],
    sections=[section],
    lists=[_empty_maps],
    procedures={"explain": _procedure},
    shareable={"explain": "method"},
)
