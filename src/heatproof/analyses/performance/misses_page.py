"""The cases that the model misses: as actions, as pictures and as lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from heatproof.analyses.performance.misses import TOO_FEW_FOUND, calls_of, mistakes, pictured
from heatproof.analyses.performance.results import ClassificationResults, Concern, Evaluation
from heatproof.evidence.figures import sample_of, split_word
from heatproof.files import typed
from heatproof.pictures import decode
from heatproof.report import charts
from heatproof.report.blocks import Block, Cases, Chart, Fold, Gallery, Matrix, Tile
from heatproof.report.cases import CaseSet
from heatproof.report.confusion import matrix, shown_classes
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import Entry, clipped, counted, listed, percent, sentences
from heatproof.stats import Estimate
from heatproof.task import Task

_MOST_LISTS = 20
# One row of pictures.
_OF_ONE_CLASS = 6


@dataclass(frozen=True)
class Miss:
    """A class that is missed in a split. `name` is that of its list and of its picture."""

    name: str
    label: str
    # As it stands before "cases".
    called: str
    split: str | None
    is_disease: bool
    share: Quantity


def _evaluation(summary: Entry) -> Evaluation | None:
    return typed(Evaluation, summary["evaluate"]) if summary.get("evaluate") else None


def called_so(about: Evaluation | None, name: str | None) -> str:
    is_numbered = about and about.kind == "grades" and str(name).isdecimal()
    return f"grade {name}" if is_numbered else str(name)


def misses(summary: Entry) -> list[Miss]:
    """Diseases first, and of those the most missed."""
    splits: Sequence[str | None]
    if about := _evaluation(summary):
        found = [one for one in about.concerns if one.kind == "missed"]
        splits = [one.split for one in about.splits]
    else:
        result = typed(ClassificationResults, summary).classification
        found, splits = result.missed if result else [], [summary["data"]["split"]]

    def miss(number: int, one: Concern) -> Miss:
        called, split = called_so(about, one.class_), splits[one.split_number]
        unseen = about and about.splits[one.split_number].partly_leaked and "that it never saw"
        sample = sentences("the", split_word(split), "images", unseen)
        lost = Estimate(1 - one.estimate, 1 - one.high, 1 - one.low)
        counts = (round(lost.mean * one.images), one.images) if one.images else None
        share = Quantity(f"{called} cases missed", lost, sample, "tenths", counts=counts)
        return Miss(f"missed-{number}", str(one.class_), called, split, not one.absence, share)

    # An older run does not mark the absences, but its names may tell.
    task = Task.of_summary(summary)
    absences = {name for at, name in enumerate(task.classes) if task.seems_absent(at)}
    found = [replace(one, absence=one.absence or one.class_ in absences) for one in found]
    found = sorted(found, key=lambda one: (one.absence, one.estimate))
    return [miss(number, one) for number, one in enumerate(found, start=1)]


def _kinds(found: list[Miss]) -> list[list[Miss]]:
    """The diseases and the absences. The first of either stands for the others."""
    kinds = ([one for one in found if one.is_disease == wanted] for wanted in (True, False))
    return [kind for kind in kinds if kind]


def actions(summary: Entry) -> Iterator[Action]:
    about = _evaluation(summary)
    has_splits = bool(about and len(about.splits) > 1)
    has_threshold = bool(about and about.lead == "auroc")
    is_unchosen = bool(about and has_threshold and about.operating_point is None)
    # A finding's threshold of 0.5 is ours, and a wrong grade may be a near one.
    may_be_mild = bool(about and (about.kind == "grades" or (is_unchosen and not about.exclusive)))

    def cases(one: Miss) -> str:
        which = (
            f"cases of class {one.called}" if one.called[:1].isdigit() else f"{one.called} cases"
        )
        where = has_splits and f"among the {split_word(one.split)} images"
        return sentences(f"{one.share}", not one.share.counts and "of", which, where)

    for first, *others in _kinds(misses(summary)):
        lost = first.share.estimate
        todo = "Lower the threshold, or train further."
        if not (has_threshold and first.is_disease):
            todo = "Review these cases; train on more like them."
        is_grave = first.is_disease and not may_be_mild and lost.low > 1 - TOO_FEW_FOUND
        wording = "misses {}" if first.is_disease else "gets {} wrong"
        yield Action(
            Harm.MISSED if first.is_disease else Harm.OTHER,
            "serious" if is_grave else "warning",
            f"The model {wording.format(cases(first))}.",
            todo,
            first.share,
            picture=first.name,
            cases=first.name,
            detail=sentences(
                others and f"It also {wording.format(listed(map(cases, others), 4))}.",
                may_be_mild and has_threshold and "That is at a threshold not fitted to it.",
                is_unchosen
                and first.is_disease
                and "Choose the threshold with --operating-point sensitivity=0.9.",
            ),
            size=(1 + lost.mean) / 2,
        )


def _calls(source: Source) -> pd.DataFrame:
    """Those behind the figures that are quoted."""
    about = _evaluation(source.summary)
    if about and source.has("probabilities"):
        return calls_of(source.table("probabilities"), about.classes, about.exclusive)
    columns = ["id", "split", "unit", "label", "predicted", "label_probability"]
    if not source.has("predictions"):
        return pd.DataFrame(columns=columns)
    rows = source.predictions([*columns, "leak"]).dropna(subset="label")
    rows = rows[rows["leak"].isna()] if about and about.splits[0].partly_leaked else rows
    return rows.sort_values("label_probability", kind="stable")


def _of_split(calls: pd.DataFrame, split: str | None) -> pd.DataFrame:
    return calls if split in (None, "all") else calls[calls["split"] == split]


def lists(source: Source) -> list[CaseSet]:
    if not (found := misses(source.summary)):
        return []
    calls, shown = _calls(source), [*found[:_MOST_LISTS], *(kind[0] for kind in _kinds(found))]
    has_splits = len({one.split for one in found}) > 1
    return [
        CaseSet(
            one.name,
            f"Missed: {one.called}" + (f", in {one.split}" if has_splits else ""),
            list(mistakes(_of_split(calls, one.split), one.label)["id"]),
            text="The surest misses come first. Either the model is wrong, or the label is.",
        )
        for one in dict.fromkeys(shown)
    ]


def blocks(source: Source, split: str | None) -> Iterator[Block]:
    """The pictures of the actions, and the surest mistakes of the `split`."""
    calls, kinds = _calls(source), _kinds(misses(source.summary))
    for first, *_ in kinds:
        wrong = mistakes(_of_split(calls, first.split), first.label)
        heading, brief = f"The surest misses of {first.called}", f"Labelled {first.called}, missed"
        shown: list[Block] = [_gallery(source, first.name, heading, wrong, brief) or _bars(first)]
        if len(wrong):
            shown.append(Cases(first.name, f"See all {counted(len(wrong), 'case')}"))
        yield from (
            shown
            if first is kinds[0][0]
            else [Fold(f"The {first.called} cases that it gets wrong", shown)]
        )
    wrong = mistakes(_of_split(calls, split))
    if gallery := _gallery(source, "mistakes", "The surest mistakes of each class", wrong):
        yield Fold("The surest mistakes", [gallery])


def _bars(miss: Miss) -> Chart:
    draw = partial(charts.forest, {miss.called: miss.share}, limits=(0, 1))
    caption = f"Among {miss.share.sample}, with the 95% interval."
    brief = partial(charts.forest, {"missed": miss.share}, marked=["missed"], brief=True)
    return Chart(miss.name, f"The share of {miss.share.measure}", caption, draw, brief)


def _gallery(
    source: Source, name: str, heading: str, wrong: pd.DataFrame, brief: str = ""
) -> Gallery | None:
    if source.no_images or (rows := pictured(wrong[wrong["id"].isin(source.scans.ids)])).empty:
        return None
    rows = rows[:_OF_ONE_CLASS] if brief else rows
    caption = "Either the model is wrong, or the label is. A patient or a copy is shown once."
    return Gallery(name, heading, caption, partial(_tiles, source, rows), brief=brief)


def _tiles(source: Source, rows: pd.DataFrame) -> list[Tile]:
    scans = source.scans.of(list(rows["id"]))
    return [
        Tile(
            f"{clipped(row['label'], 40)} ({percent(row['label_probability'])} likely),\n"
            f"taken for {clipped(row['predicted'], 40)}\n{clipped(row['id'], 120)}",
            decode(scans[row["id"]]),
        )
        for row in rows.to_dict("records")
    ]


def confusion(source: Source, split: str | None, classes: Sequence[str] = ()) -> list[Matrix]:
    """`classes` gives the order."""
    if (calls := _of_split(_calls(source), split)).empty:
        return []
    cells = calls.groupby(["label", "predicted"]).size().rename("images").reset_index()
    places = {name: at for at, name in enumerate(classes)}
    cells = cells.sort_values("label", key=lambda labels: labels.map(places), kind="stable")
    heading, caption = "What each class is taken for", f"Counts of {sample_of(len(calls), split)}."
    return [matrix("confusion", heading, cells, shown_classes(cells), caption)]
