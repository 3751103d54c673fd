"""The labels that are doubted: in words, beside their neighbours, and as a list of cases."""

from functools import partial

import numpy as np

from heatproof.analyses.check.results import CheckResults, Labels
from heatproof.evidence.figures import split_word
from heatproof.files import typed
from heatproof.limits import LEAST_UNITS
from heatproof.pictures import decode, squared
from heatproof.report.blocks import Block, Cases, Gallery, Text, Tile, table
from heatproof.report.cases import CaseSet
from heatproof.report.page import Action, Harm, Page, was_asked_for, why_not
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, percent, sentences, whole

FIGURE, LIST = "doubted-labels", "doubted"
_SHOWN = 4
_SIDE, _GAP = 128, 10
# Below this balanced accuracy, the probes may miss most wrong labels: docs/checks.md.
_STRONG = 0.9


def doubted(labels: Labels) -> Quantity:
    return Quantity.count(labels.doubted, labels.judged, "labels doubted")


def can_vouch(labels: Labels) -> bool:
    """Whether few doubts mean few wrong labels."""
    return labels.can_tell and (labels.balanced_accuracy or 0) >= _STRONG


def action(labels: Labels) -> Action | None:
    if not labels.level:
        return None
    share, is_serious = doubted(labels), labels.level == "serious"
    reading = "look wrong" if is_serious else "may be wrong"
    why = "clearly look like another class" if is_serious else "may only be hard for this model"
    return Action(
        Harm.LABELS,
        "serious" if is_serious else "warning",
        f"{share} labels {reading}.",
        "Have an expert read these images again.",
        share,
        FIGURE,
        LIST,
        sentences(f"These images {why}. heatproof changes no label.", *_limits(labels)),
        share.estimate.mean,
    )


def in_brief(summary: Entry) -> str:
    """For labels that ask for no action."""
    if not (labels := typed(CheckResults, summary).labels):
        if was_asked_for(summary, "labels"):
            return f"Labels were not checked: {why_not(summary, 'labels')}"
        return "Labels were not checked: that needs `heatproof check` with --model."
    if not labels.judged:
        return (
            f"Labels could not be judged: that needs two classes of {LEAST_UNITS} independent "
            "images or more."
        )
    if not labels.can_tell:
        return "Labels could not be judged: the model's features hardly tell the classes apart."
    verb = "is" if labels.doubted == 1 else "are"
    found = f"{doubted(labels)} labels {verb} doubted, too few to tell from hard cases."
    none = f"Of {counted(labels.judged, 'label')}, not one is doubted."
    return sentences(found if labels.doubted else none, *_limits(labels))


def _limits(labels: Labels) -> list[str]:
    weak = "The labels are not verified: the classes look too alike to this model."
    limits = [] if can_vouch(labels) else [weak, "Most wrong labels could go unnoticed."]
    if others := labels.labelled - labels.judged:
        limits.append(f"Another {counted(others, 'label')} went unjudged.")
    return limits


def blocks(source: Source, labels: Labels) -> list[Block]:
    found: list[Block] = []
    if labels.doubted and not source.no_images:
        caption = "The doubted image is on the left. The images most like it follow."
        tiles, brief = partial(_tiles, source), "Doubted image, then its lookalikes"
        found.append(Gallery(FIGURE, "The most doubted labels", caption, tiles, "pairs", brief))
    if labels.doubted:
        found.append(Cases(LIST, "See every doubted label"))
    return [*found, Text(_coverage(labels), quiet=True), *_held_out(labels)]


def _coverage(labels: Labels) -> str:
    return sentences(
        "Each label is judged by the labels of images that look alike to the model, never by a "
        "copy or the same patient.",
        labels.can_tell
        and f"Those give the labels back with {percent(labels.balanced_accuracy)} balanced "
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
    """The figures on all labels are those of the section on performance, and are not repeated."""
    rows = [
        [
            split_word(one.split) or "all",
            whole(one.undoubted.images),
            percent(one.undoubted.accuracy, 1),
            percent(one.undoubted.balanced_accuracy, 1),
        ]
        for one in labels.held_out
        if one.undoubted.images < one.given.images
    ]
    note = (
        "Do not quote these: the model's own features chose what to drop, and dropping its errors "
        "flatters it. Any leaked images are included."
    )
    columns = ["Split", "Images left", "Accuracy", "Balanced accuracy"]
    return [table(columns, rows, note, title="Without the doubted labels")] if rows else []


def _tiles(source: Source) -> list[Tile]:
    top = source.table("doubted_labels").query("doubted").head(_SHOWN)
    pairs = source.table("doubted_neighbours")
    pairs = pairs[pairs["id"].isin(top["id"])]
    scans, tiles = source.scans.of({*top["id"], *pairs["neighbour"]}), []
    for row in top[top["id"].isin(scans)].to_dict("records"):
        near = pairs[pairs["id"] == row["id"]]
        own, *others = (squared(decode(scans[n]), _SIDE) for n in (row["id"], *near["neighbour"]))
        sheet = np.hstack([own, np.full((_SIDE, _GAP, 3), 255, np.uint8), *others])
        label, suggested = (clipped(row[key], 40) for key in ("label", "suggested"))
        theirs = ", ".join(clipped(one, 40) for one in near["label"])
        caption = f"Labelled {label}, but looks like {suggested}. The others: {theirs}"
        tiles.append(Tile(f"{caption}\n{clipped(row['id'], 120)}", sheet))
    return tiles


def _list(source: Source) -> CaseSet | None:
    if not source.has("doubted_neighbours"):
        return None
    rows = source.table("doubted_labels").query("doubted").set_index("id")
    # From the folder, since a page for sharing joins by ids too. The browser withholds them.
    neighbours = source.folder.table("doubted_neighbours").groupby("id")["neighbour"]
    return CaseSet(
        LIST,
        "Doubted labels",
        rows.index.tolist(),
        {str(name): f"looks like {other}" for name, other in rows["suggested"].items()},
        {str(name): [(other, "Looks alike") for other in own] for name, own in neighbours},
        "The most doubted first, each beside the images most like it.",
        {key: rows[key].to_dict() for key in ("suggested", "score")},
    )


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
    lists=[_list],
)
