"""Two models on the same images. Every difference is B's figure less A's."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.analyses.comparison import differences_page, moved_page
from heatproof.analyses.comparison.answer_page import accuracy_change, answers, map_likeness
from heatproof.analyses.comparison.results import CompareResults, Models
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report import charts
from heatproof.report.blocks import (
    MOST_ROWS,
    Beside,
    Block,
    Chart,
    Fold,
    Gallery,
    Heading,
    Section,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Page
from heatproof.report.privacy import nothing, public_model
from heatproof.report.source import Source
from heatproof.report.words import (
    MISSING,
    Entry,
    clipped,
    counted,
    estimate,
    listed,
    number,
    percent,
    precise,
    sentences,
    whole,
)
from heatproof.store.albums import SCANS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHARTED_CLASSES = 12
_CHANGES = {
    "newly wrong": "Newly wrong: right in A, wrong in B",
    "newly right": "Newly right: wrong in A, right in B",
    "other class": "Another class in B",
}


def predictions(source: Source) -> Section | None:
    if not (models := typed(CompareResults, source.summary).models):
        return None
    changed = f"The two predict different classes on {models.changed:,} of "
    changed += f"{counted(models.images, 'image')}."
    elsewhere = _is_under_performance(models, source.summary)
    accuracy = models.accuracy and not elsewhere and accuracy_change(models, models.accuracy)
    blocks: list[Block] = [Text(sentences(accuracy, changed))]
    if source.has("class_changes"):
        chart, figures = _by_class(source.table("class_changes"))
        blocks.append(chart if elsewhere else Beside([chart, figures]))
    changes = source.table("changes").sort_values("confidence_second", ascending=False)
    for kind, title in _CHANGES.items():
        if len(rows := changes[changes["change"] == kind]):
            blocks += [Heading(f"{title} ({len(rows):,})"), *_pictures(source, kind, rows)]
            blocks.append(Fold("As a table", [_cases(rows, source.no_images)]))
    return Section("predictions", "Predictions", blocks)


def _is_under_performance(models: Models, summary: Entry) -> bool:
    """Whether that section has the same accuracies: it may be about another decision."""
    paired = (split["accuracy"] for split in (summary.get("performance") or {}).values())
    return (change := models.accuracy) is not None and any(
        (one.get("first"), one.get("second")) == (change.first, change.second) for one in paired
    )


def _pictures(source: Source, kind: str, changes: pd.DataFrame) -> list[Block]:
    if source.no_images or not source.has(SCANS):
        return []
    rows = changes[changes["id"].isin(source.album(SCANS).table["id"])]

    def tiles() -> list[Tile]:
        scans = source.album(SCANS).of(rows["id"])
        return [
            Tile(_caption(row), decode(scans[row["id"]]["image"]))
            for row in rows.to_dict("records")
        ]

    which = "those that B is surest of" if len(rows) < len(changes) else "the surest in B first"
    return [Gallery(kind.replace(" ", "-"), "", f"{kind.capitalize()}: {which}.", tiles)]


def _caption(row: dict[Any, Any]) -> str:
    label = [f"Label: {clipped(row['label'], 40)}"] if pd.notna(row["label"]) else []
    calls = (
        f"{name}: {clipped(row[f'predicted_{side}'], 40)} ({precise(row[f'confidence_{side}'], 2)})"
        for name, side in (("A", "first"), ("B", "second"))
    )
    return "\n".join([*label, *calls, clipped(row["id"], 120)])


def _by_class(classes: pd.DataFrame) -> tuple[Block, Block]:
    entries = classes.sort_values("difference", kind="stable").to_dict("records")
    rows = (
        [
            entry["class"],
            whole(entry["images"]),
            percent(entry["first"]),
            percent(entry["second"]),
            estimate(entry, "difference", style="points"),
        ]
        for entry in entries
    )
    named = [(entry["class"], entry) for entry in entries[:_CHARTED_CLASSES]]
    draw = partial(charts.intervals, named, "difference", "Accuracy of B less that of A", 0)
    caption = sentences(
        "The greatest loss first. A line that crosses 0 is no clear change.",
        len(entries) > len(named) and f"{len(named)} of {len(entries):,} classes.",
    )
    chart = Chart("accuracy-changes", "Change in accuracy by class", caption, draw)
    return chart, table(["Class", "Images", "A", "B", "Change, in points"], rows)


def _cases(changes: pd.DataFrame, no_images: bool) -> Block:
    rows = (
        [
            f"Image {place}" if no_images else row["id"],
            row["label"] if pd.notna(row["label"]) else MISSING,
            f"{row['predicted_first']} ({number(row['confidence_first'])})",
            f"{row['predicted_second']} ({number(row['confidence_second'])})",
        ]
        for place, row in enumerate(changes.head(MOST_ROWS).to_dict("records"), start=1)
    )
    note = "Each prediction with its confidence; B's most confident first."
    return table(["Image", "Label", "A", "B"], rows, note, words=4, total=len(changes))


def heatmaps(source: Source) -> Section | None:
    models = typed(CompareResults, source.summary).models
    if not models or not (models.focus or models.maps):
        return None
    blocks: list[Block] = []
    if models.focus:
        by_class = source.table("focus_changes").sort_values("difference", kind="stable")
        text = "Focus is the share of a map's heat on the right class, here on the same mosaics."
        blocks += [
            Heading("Focus"),
            Text(text),
            _focus_table(["Method"], pd.DataFrame(map(vars, models.focus))),
            Fold(
                "By class, the greatest loss first", [_focus_table(["Method", "Class"], by_class)]
            ),
        ]
    if models.maps:
        caption = "1 means the same map. Only images that both give the same class are counted."
        blocks += [
            Heading("Do the two models look at the same places?"),
            Text(map_likeness(vars(models.maps))),
            Chart("map-likeness", "Each image's two maps", caption, partial(_likeness, source)),
        ]
    return Section("heatmaps", "Heatmaps", blocks)


def _focus_table(names: list[str], changes: pd.DataFrame) -> Block:
    rows = (
        [
            *(row[name.lower()] for name in names),
            whole(row["mosaics"]),
            number(row["first"]),
            number(row["second"]),
            estimate(row, "difference", style="signed"),
        ]
        for row in changes.head(MOST_ROWS).to_dict("records")
    )
    columns = [*names, "Mosaics", "A", "B", "B less A"]
    return table(columns, rows, words=len(names), total=len(changes))


def _likeness(source: Source) -> "Figure":
    rows = source.table("changes")
    same = rows["map_correlation"][rows["predicted_first"] == rows["predicted_second"]]
    return charts.histogram(same.to_numpy(float), "Correlation of the two models' maps")


def _heading(summary: Entry) -> tuple[str, str]:
    results = typed(CompareResults, summary)
    if not (results.models or summary.get("evaluate")):
        names = listed(run.name for run in results.runs if run.name)
        names = names or counted(len(results.runs), "run")
        return "Comparison of settings", f"One model, from {names}."
    first, second = (
        f"{run.model or 'the model'} from the run "
        + (f"“{run.name}”" if run.name else f"given {place}")
        for run, place in zip(results.runs, ("first", "second"), strict=False)
    )
    return "Comparison of two models", f"A is {first}, and B is {second}."


def _procedure(summary: Entry) -> str:
    return f"Two models were compared on {counted(summary['models']['images'], 'image')}, paired."


PAGE = (
    Page(
        answers=[answers],
        sections=[predictions, moved_page.section, heatmaps],
        procedures={"models": _procedure},
        heading=_heading,
        shareable={"models": "focus.method maps.method worse.class focus.worse.class"},
        disguised={"runs.name": nothing, "runs.model": public_model},
    )
    + differences_page.PAGE
)
