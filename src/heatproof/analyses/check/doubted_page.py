"""The labels that are doubted: in words, beside their neighbours, and as cases to tick off."""

from functools import partial

import numpy as np
from PIL import Image, ImageOps

from heatproof.analyses.check.results import CheckResults, Labels, Problem
from heatproof.evidence.doubted_cases import with_neighbours
from heatproof.evidence.wrong_labels import LEAST_UNITS
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report.blocks import (
    Block,
    Finding,
    Gallery,
    Link,
    Section,
    Status,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Page, was_asked_for, why_not
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, percent, sentences, whole

FIGURE = "doubted-labels"
_SHOWN = 8
_SIDE, _GAP = 128, 10
_ADVICE = "Have someone who knows the task look at the doubted labels; heatproof changes none."


def problem(labels: Labels | None) -> list[Problem]:
    """As a finding of the data, if the labels make one."""
    if not labels or not labels.level:
        return []
    return [Problem("labels", labels.level, _verdict(labels), _ADVICE)]


def in_brief(summary: Entry) -> str:
    if labels := typed(CheckResults, summary).labels:
        return _verdict(labels)
    if was_asked_for(summary, "labels"):
        return f"Labels were not checked: {why_not(summary, 'labels')}"
    return "Labels were not checked: that needs `heatproof check` with --model."


def _verdict(labels: Labels) -> str:
    if not labels.judged:
        return (
            f"Labels could not be judged: that needs two classes of {LEAST_UNITS} independent "
            "images or more."
        )
    if not labels.can_tell:
        return "Labels could not be judged: the model's features hardly tell the classes apart."
    count, judged = labels.doubted, counted(labels.judged, "label")
    found = f"{count:,} of {judged} {'is' if count == 1 else 'are'} doubted"
    reading = {
        "serious": ": these images clearly look like another class.",
        "note": ". They may be wrong, or only hard for this model.",
        None: ", too few to tell from hard cases.",
    }[labels.level]
    return sentences(
        found + reading if count else f"Of {judged}, not one is doubted.",
        labels.judged < labels.labelled
        and f"The other {labels.labelled - labels.judged:,} were not judged.",
    )


def section(source: Source) -> Section | None:
    if not (labels := typed(CheckResults, source.summary).labels):
        return None
    statuses: dict[str | None, Status] = {"serious": "serious", "note": "warning", None: "info"}
    status = statuses[labels.level] if labels.can_tell else "unmeasured"
    blocks: list[Block] = [
        Finding(status, _verdict(labels), _ADVICE if labels.doubted else ""),
        Text(_coverage(labels)),
    ]
    if not labels.doubted:
        return Section("labels", "Labels", blocks)
    if not source.no_images:
        caption = "The doubted image is on the left. Its nearest neighbours follow, nearest first."
        blocks.append(
            Gallery(FIGURE, "The most doubted", caption, partial(_tiles, source), "pairs")
        )
    blocks.append(Link("Tick them off in the list of cases, and download them", "doubted-cases"))
    return Section("labels", "Labels", [*blocks, *_held_out(labels)])


def _coverage(labels: Labels) -> str:
    return sentences(
        "Each label is judged by other images' embeddings, never by a copy or the same patient.",
        labels.can_tell
        and f"These give the labels back with {percent(labels.balanced_accuracy)} balanced "
        "accuracy. The lower that is, the more wrong labels go unnoticed.",
        labels.doubted_in_training
        and f"The training split has {labels.doubted_in_training:,} of the doubted.",
        "A network can learn wrong training labels by heart, so an earlier layer judges them too.",
        labels.images < labels.labelled
        and f"This covers {labels.images:,} of {labels.labelled:,} labelled images; "
        "`heatproof check` with --model and no --limit takes them all.",
        0 < labels.judged < labels.images
        and f"A class of fewer than {LEAST_UNITS} independent images is not judged.",
    )


def _held_out(labels: Labels) -> list[Block]:
    if all(one.given.images == one.undoubted.images for one in labels.held_out):
        return []
    rows = (
        [
            one.split or "none",
            which,
            whole(figures.images),
            percent(figures.accuracy, 1),
            percent(figures.balanced_accuracy, 1),
        ]
        for one in labels.held_out
        for which, figures in (("all, as given", one.given), ("without the doubted", one.undoubted))
    )
    note = (
        "Quote the figures on all labels. Those without the doubted are no corrected result: "
        "the model's own features chose what to drop, and dropping its errors flatters it."
    )
    columns = ["Split", "Labels", "Images", "Accuracy", "Balanced accuracy"]
    return [
        table(columns, rows, note, words=2, title="The model, with and without the doubted labels")
    ]


def _tiles(source: Source) -> list[Tile]:
    top, tiles = source.table("doubted_labels").head(_SHOWN).set_index("id"), []
    for name, scan, neighbours in with_neighbours(source, top.index):
        gap = np.full((_SIDE, _GAP, 3), 255, np.uint8)
        sheet = np.hstack([_square(scan), gap, *(_square(one.scan) for one in neighbours)])
        label, suggested = (clipped(top.at[name, key], 40) for key in ("label", "suggested"))
        theirs = ", ".join(clipped(one.label, 40) for one in neighbours)
        caption = f"Labelled {label}; suggested: {suggested}. Neighbours: {theirs}"
        tiles.append(Tile(f"{caption}\n{clipped(name, 120)}", sheet))
    return tiles


def _square(scan: np.ndarray) -> np.ndarray:
    return np.asarray(ImageOps.pad(Image.fromarray(decode(scan)), (_SIDE, _SIDE)).convert("RGB"))


def _procedure(summary: Entry) -> str:
    labels = typed(Labels, summary["labels"])
    if not labels.can_tell:
        return ""
    return (
        f"The labels of {counted(labels.judged, 'image')} were checked by probes on the model's "
        "embeddings, out of fold and by patient; none was changed or left out."
    )


PAGE = Page(
    procedures={"labels": _procedure},
    shareable={"labels": "level held_out.split"},
)
