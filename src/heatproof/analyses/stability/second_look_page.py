"""Which predictions need a second look: the least sure, and those that change easily."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from heatproof.analyses.stability.judging import (
    FEW,
    are_many,
    brief_cause,
    cause,
    flipped,
    most_flipping,
)
from heatproof.analyses.stability.results import SecondLook, Stability, StabilityResults
from heatproof.evidence.doubt import least_sure
from heatproof.evidence.doubt_page import WHICH_SCORE, score_ranking
from heatproof.evidence.variations import change
from heatproof.report import charts, style
from heatproof.report.blocks import Beside, Block, Cases, Chart, Fold, Section
from heatproof.report.cases import CaseSet
from heatproof.report.page import Action, Answer, Harm, unmeasured
from heatproof.report.quantity import Quantity
from heatproof.report.questions import CASES
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, sentences
from heatproof.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNSURE, _FLIPS = "unsure", "flips"
_REVIEW = "`heatproof review` sets a threshold for new images."
_MOST_POINTS = 400


def answers(summary: Entry) -> list[Answer]:
    """Each rests on a sample of its own, and names it."""
    if not (found := StabilityResults.of(summary)):
        return [unmeasured(summary, CASES, "uncertainty")]
    if found.shown.flipped is None:
        text = sentences(
            "Where there are labels, the list of cases has the largest errors first.",
            Task.of_summary(summary).without_classes("A threshold for review"),
        )
        return [Answer(CASES, "info", "Review the largest errors first", text)]
    return [_least_sure(found.second_look), _flips(most_flipping(found))]


def _errors_held(look: SecondLook) -> Quantity:
    measure = f"errors among the {look.unsure:,} least sure predictions"
    return Quantity.count(look.found, look.errors, measure, counted(look.images, "image"))


def _least_sure(look: SecondLook | None) -> Answer:
    line = "Review uncertain predictions first"
    if not look:
        text = f"Start with the errors, and then the least sure predictions. {_REVIEW}"
        return Answer(CASES, "info", line, text)
    unsure = f"the {look.unsure:,} least sure of {counted(look.images, 'prediction')}"
    if not look.errors:
        why = "The model made no error" if look.labelled else "There are no labels"
        text = f"Start with {unsure}. {why}, so it is not known whether its errors are unsure ones."
        return Answer(CASES, "info", line, sentences(text, _REVIEW))
    held, helps = _errors_held(look), (look.low or 0) > look.unsure / look.images
    text = sentences(
        f"A second look at {unsure} would catch {held} errors.",
        not helps and "Picking as many at random might do as well.",
        look.found < look.errors and "The model is surer of its other errors.",
        _REVIEW,
    )
    return Answer(CASES, "info", line if helps else "Review the errors first", text)


def _flips(entry: Stability) -> Answer:
    count = flipped(entry)
    sentence = f"{capital(cause(entry))} changes {count} sampled predictions."
    if not are_many(entry.flipped or 0, entry.images):
        few = entry.images < FEW and "That is too few images to judge by."
        return Answer(CASES, "info", "", sentences(sentence, few))
    todo = "Have a person check borderline cases."
    size = count.estimate.mean
    action = Action(Harm.OTHER, "warning", sentence, todo, count, _FLIPS, _FLIPS, size=size)
    return Answer(
        CASES, "warning", f"{brief_cause(entry)} changes {count} predictions", "", [action]
    )


def _queue(source: Source) -> pd.DataFrame:
    return least_sure(source.table("predictions", ["id", "label", "predicted", "log_odds"]))


def lists(source: Source) -> list[CaseSet]:
    found = StabilityResults.of(source.summary)
    if not found or found.shown.flipped is None:
        return []
    entry = most_flipping(found)
    rows = source.table("stability" if source.has("stability") else "uncertainty")
    rows = rows[rows["configuration"].str.startswith(f"{entry.method} {entry.name} ")]
    ids = rows[rows["flipped"]].sort_values("vote_share", kind="stable")["id"].unique().tolist()
    when = f"when {change(entry.source)}"
    text = f"Of {flipped(entry).sample}, those whose prediction changes {when}."
    remarks = dict.fromkeys(ids, f"its prediction changes {when}")
    sets = [CaseSet(_FLIPS, "Predictions that change", ids, remarks, text=text)]
    if look := found.second_look:
        ids = _queue(source)["id"].head(look.unsure).tolist()
        text = (
            f"The least sure fifth of {counted(look.images, 'prediction')}, the least sure first."
        )
        sets.insert(0, CaseSet(_UNSURE, "Least sure predictions", ids, text=text))
    return sets


def section(source: Source) -> Section | None:
    found = StabilityResults.of(source.summary)
    if not found or found.shown.flipped is None:
        return None
    look = found.second_look
    caught: list[Block] = [_queue_chart(source, look)] if look and look.errors else []
    blocks: list[Block] = [Beside([*caught, _flips_chart(found)])]
    if look:
        blocks.append(Cases(_UNSURE, f"See the {counted(look.unsure, 'least sure prediction')}"))
    if ranking := score_ranking(source, found.errors_found):
        blocks.append(Fold(WHICH_SCORE, ranking))
    return Section(CASES, blocks, first=True)


def _queue_chart(source: Source, look: SecondLook) -> Chart:
    def draw() -> "Figure":
        queue = _queue(source)
        wrong = queue["label"].notna() & (queue["label"] != queue["predicted"])
        caught = np.append(0, wrong.cumsum())
        checked = np.union1d(np.linspace(0, len(queue), _MOST_POINTS).astype(int), [look.unsure])
        x, y = f"Predictions checked, of {look.images:,}", f"Errors caught, of {look.errors:,}"
        figure, axes = style.panel(2.8, x, y)
        handles = axes.plot(checked, caught[checked], color=style.BLUE, linewidth=1.6)
        handles += axes.plot([0, look.images], [0, look.errors], "--", color=style.GREY, lw=1)
        handles += axes.plot(look.unsure, look.found, "o", color=style.ORANGE)
        axes.locator_params(integer=True, nbins=6)
        axes.set(xlim=(0, None), ylim=(0, None))
        style.legend(figure, handles, ["least sure first", "at random", f"{_errors_held(look)}"])
        return figure

    caption = (
        f"All {counted(look.images, 'audited image')}, of every class. The dot is at the "
        f"{look.unsure:,} least sure. The steeper the line starts, the more a second look pays."
    )
    return Chart("second-look", "Errors that a second look would catch", caption, draw)


def _flips_chart(found: StabilityResults) -> Chart:
    worst = most_flipping(found)
    own = [entry for entry in found.stability if entry.method == worst.method]
    rows = {entry.label: flipped(entry) for entry in own}
    marked = [worst.label] if are_many(worst.flipped or 0, worst.images) else []
    return Chart(
        _FLIPS,
        "How easily predictions change",
        "Of the images sampled for each change, those whose predicted class changed at least once.",
        lambda: charts.forest(rows, marked=marked, limits=(0, 1)),
    )
