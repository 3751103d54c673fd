"""Is the data sound?"""

from functools import partial

import numpy as np
import pandas as pd

from heatproof.analyses.check import doubted_page
from heatproof.analyses.check.answer_page import answer, leaked_accuracy, unchecked
from heatproof.analyses.check.results import Check, CheckResults
from heatproof.data.items import COLUMN
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import (
    Beside,
    Block,
    Chart,
    Finding,
    Fold,
    Gallery,
    Heading,
    Section,
    Status,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Page
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, listed, percent, sentences, whole

_SHOWN_COPIES = 20
_SHOWN_FEATURES = 15
_FAULTS = {"crosses_splits": "across splits", "conflict": "under two labels"}
_TIES = {"exact": "The same pixels", "near": "A near copy", "group": "The same patient"}


def section(source: Source) -> Section | None:
    if not (check := typed(CheckResults, source.summary).check):
        return None
    splits = listed(f"{count:,} {name}" for name, count in check.splits.items())
    opening = f"The checks read {counted(check.images, 'image')}"
    opening += f" ({splits})" if splits else ""
    blocks: list[Block] = [Text(f"{opening}, of which {check.distinct:,} are distinct.")]
    for finding in check.findings[:30]:
        status: Status = "serious" if finding.level == "serious" else "warning"
        blocks.append(Finding(status, finding.text, finding.advice))
    blocks += [Finding("unmeasured", gap) for gap in unchecked(check)]
    if not source.summary.get("labels"):
        blocks.append(Finding("unmeasured", doubted_page.in_brief(source.summary)))
    if any(vars(check.leaked).values()):
        remedy = "The run's labels-without-leaks.csv leaves out the leaked images."
        blocks.append(Text(sentences(leaked_accuracy(source.summary), check.has_labels and remedy)))
    if source.has("twins") and not source.no_images:
        caption = (
            "In each pair, the held-out image is on the left and the training image on the right."
        )
        title = "Leaked images beside their twins"
        blocks.append(Gallery("leaks", title, caption, partial(_twins, source), "wide"))
    blocks += [Heading("What was checked"), Beside([_counts(check), *_metadata(check)])]
    return Section(
        "data", "Data", [*blocks, *_classes(check), *_spreads(source, check), *_copies(source)]
    )


def _twins(source: Source) -> list[Tile]:
    tiles = []
    for row in source.table("twins").to_dict("records"):
        arrays, labels = (
            source.pictures(f"check/{row['picture']}"),
            [row["label"], row["twin_label"]],
        )
        clash = pd.notna(labels).all() and labels[0] != labels[1]
        caption = _TIES[row["kind"]] + (f", as {labels[0]} and as {labels[1]}" if clash else "")
        names = "\n".join(clipped(row[side], 120) for side in ("id", "twin"))
        tiles.append(Tile(f"{caption}\n{names}", np.hstack([arrays["image"], arrays["twin"]])))
    return tiles


def _counts(check: Check) -> Block:
    counts = {
        "Exact copies of another image": check.exact_copies,
        "Re-saved, resized, mirrored or cropped copies": check.near_copies,
        "Leaked: held out, but tied to training": check.leaked_images,
        "Held out, but with an exact copy in training": check.leaked.exact,
        "Held out, but with a near copy in training": check.leaked.near,
        "Held out, but with their patient in training": check.leaked.group,
        "With a copy under another label": check.conflicts if check.has_labels else None,
        "Blank": check.blank,
    }
    rows = ([name, "not checked" if n is None else whole(n)] for name, n in counts.items())
    return table(["Check", "Images"], rows)


def _metadata(check: Check) -> list[Block]:
    if not (records := check.metadata[:_SHOWN_FEATURES]):
        return []
    rows = [(record.feature.removeprefix(COLUMN), vars(record)) for record in records]
    draw = partial(
        charts.intervals, rows, "class_balanced_accuracy", "Balanced accuracy", 0.5, (0.4, 1)
    )
    caption = (
        "How well each property alone tells its best class from the rest, by cross-validation. "
        "The dashed line is chance. The best of many classes lies above it by luck alone, which "
        "the findings allow for."
    )
    return [Chart("metadata", "Does anything but the content give the class away?", caption, draw)]


def _classes(check: Check) -> list[Block]:
    if not check.classes:
        return []
    total = sum(check.classes.values())
    ranked = sorted(check.classes.items(), key=lambda entry: entry[1])
    rows = ([name, whole(count), percent(count / total, 1)] for name, count in ranked)
    return [Fold("Images per class, smallest first", [table(["Class", "Images", "Share"], rows)])]


def _spreads(source: Source, check: Check) -> list[Block]:
    """A page for sharing has none, since the greatest age may be one patient's."""
    if source.no_images or not check.spreads:
        return []
    rows = (
        [
            one.split or "none",
            whole(one.images),
            *(f"{n:g}" for n in (one.least, one.median, one.most)),
        ]
        for one in check.spreads
    )
    columns = ["Split", "Images", "Least", "Median", "Greatest"]
    return [table(columns, rows, title="The labels, read as a number")]


def _copies(source: Source) -> list[Block]:
    if source.no_images or (pairs := source.table("copies")).empty:
        return []
    worst = pairs.sort_values(["conflict", "crosses_splits"], ascending=False, kind="stable")
    rows = (
        [
            pair["first"],
            pair["second"],
            listed([pair["kind"], *(words for key, words in _FAULTS.items() if pair[key])]),
        ]
        for pair in worst.head(_SHOWN_COPIES).to_dict("records")
    )
    copies = table(["Image", "Its copy", "Kind"], rows, words=3, total=len(pairs))
    return [Fold("The copies, worst first", [copies])]


def _procedure(summary: Entry) -> str:
    check = typed(Check, summary["check"])
    return (
        f"The data ({counted(check.images, 'image')}) was checked for exact and near copies"
        + (", for leaks between splits" if check.leaked.exact is not None else "")
        + (", for metadata that predicts the class" if check.metadata else "")
        + " and for blank images."
    )


PAGE = Page(
    answers=[answer],
    sections=[section, doubted_page.section],
    procedures={"check": _procedure},
    shareable={
        "check": "classes_not_in_training classes_lost_to_copies chains.split",
        "check.findings": "kind level text advice",
        "check.metadata": "feature class level",
    },
)
