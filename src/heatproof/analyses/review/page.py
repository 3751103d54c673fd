"""A review's page: what is accepted, what that misses, whether the images are new, the queue."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from heatproof.analyses.review import queue_page, threshold_page
from heatproof.analyses.review.results import Missed, Review
from heatproof.evidence.doubt import SCORES
from heatproof.evidence.shift.page import SHAREABLE, Pictures, shift_blocks, shift_text
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Gallery, Section, Text, Tile, table
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.privacy import nothing
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, percent, sentences
from heatproof.stats import Estimate

MISSED = Question("missed", "Missed", "Which cases would slip through?")
NEW = Question("new-images", "New images", "Are the images like those that set the threshold?")

_CHARTED, _PAIR = 12, "labelled-and-new"
# A class is warned of if its share missed is clearly above --max-error, and this many times it.
_OFTEN_MISSED = 2


def _missed(row: Missed) -> Quantity:
    return Quantity.count(
        round(row.share * row.cases),
        row.cases,
        f"{row.class_} accepted as another class",
        "the calibration images",
        estimate=Estimate(row.share, row.low, row.high),
    )


def _often_missed(review: Review) -> list[Missed]:
    bounded = {bound.class_ for bound in review.max_missed}
    return [
        row
        for row in review.missed
        if review.threshold is not None
        and row.class_ not in bounded
        and row.share > _OFTEN_MISSED * review.max_error
        and row.low > review.max_error
    ]


def _missed_answer(summary: Entry) -> Answer | None:
    review = typed(Review, summary["review"])
    if not review.missed:
        return None
    bounded = {bound.class_ for bound in review.max_missed}
    often = _often_missed(review)
    # The one to quote: a class that is warned of, or that the user bounded, or else a disease.
    row = max(
        review.missed,
        key=lambda row: (
            row in often,
            row.class_ in bounded,
            row.class_ not in review.healthy_classes,
        ),
    )
    missed = f"{_missed(row)} {row.class_}"
    if review.threshold is None:
        text = (
            "Nothing slips through, since a person reads every image. If every prediction were "
            f"accepted, {missed} cases among the calibration images would."
        )
        return Answer(MISSED, "info", "Nothing, if all are read", text)
    text = f"Among the calibration images, {missed} cases are accepted with a wrong answer."
    actions = [_limit(review, one) for one in often]
    return Answer(
        MISSED,
        "warning" if often else "info",
        f"{_missed(row)} labelled {row.class_} cases",
        text,
        actions,
    )


def _limit(review: Review, row: Missed) -> Action:
    flag = shlex.quote(f"{row.class_}={review.max_error:g}")
    return Action(
        Harm.OTHER if row.class_ in review.healthy_classes else Harm.MISSED,
        "warning",
        f"{_missed(row)} {row.class_} cases would be accepted with a wrong answer.",
        "Limit them with --max-missed.",
        _missed(row),
        "missed",
        detail="The promise on all errors hides that, since they are only "
        f"{percent(row.cases / review.calibration_images)} of the calibration images. Review "
        f"again with `--max-missed {flag}`.",
        size=row.share,
    )


def _missed_section(source: Source) -> Section | None:
    review = typed(Review, source.summary["review"])
    if not review.missed:
        return None
    rows = {row.class_: _missed(row) for row in review.missed[:_CHARTED]}
    often = [row.class_ for row in _often_missed(review)]
    x = "Share of the class accepted with a wrong answer"
    caption = sentences(
        f"Of the {counted(review.calibration_images, 'calibration image')}"
        + (", if every prediction were accepted." if review.threshold is None else "."),
        len(review.missed) > len(rows) and f"The worst {len(rows)} classes.",
    )
    draw = partial(charts.forest, rows, x, marked=often, limits=(0, 1))
    blocks: list[Block] = [Chart("missed", "Missed cases, by class", caption, draw)]
    if len(review.missed) > len(rows):
        cells = ([row.class_, _missed(row)] for row in review.missed)
        blocks.append(
            Fold("More classes", [table(["Class", "Missed"], cells, file="summary.json")])
        )
    return Section(MISSED, blocks)


def _shift_answer(summary: Entry) -> Answer | None:
    review = typed(Review, summary["review"])
    if (shift := review.shift) is None:
        return None
    text = shift_text(shift, "calibration", review.new_images)
    if shift.shifted:
        action = threshold_page.calibrate_locally(review)
        action = replace(action, status="serious", picture=_PAIR)
        return Answer(NEW, "serious", "Clearly unlike the labelled ones", text, [action])
    if shift.verdict == "alike" and shift.has_embeddings:
        return Answer(NEW, "good", "No clear difference was found", text)
    line = "Too few to tell" if shift.verdict == "too_few" else "Only predictions were compared"
    return Answer(NEW, "unmeasured", line, text)


def _shift_section(source: Source) -> Section | None:
    review = typed(Review, source.summary["review"])
    if review.shift is None:
        return None
    pictures = None if source.no_images else partial(source.pictures, "review/shift")
    blocks = shift_blocks(review.shift, "calibration", review.new_images, pictures)
    if pictures and review.shift.typical_new:
        blocks = [_pair(review, len(review.shift.typical_reference), pictures), *blocks]
    if review.strange is None:
        blocks.append(Text("Single strange images could not be looked for.", quiet=True))
    return Section(NEW, blocks)


def _pair(review: Review, first_new: int, pictures: Callable[[], Pictures]) -> Gallery:
    sides = {"Labelled": 0, capital(review.new_images): first_new}
    return Gallery(
        _PAIR,
        "The most typical image of either side",
        "",
        lambda: [Tile(name, pictures()[str(place)]) for name, place in sides.items()],
        brief=f"Left: labelled. Right: {review.new_images}",
    )


def _procedure(summary: Entry) -> str:
    review = typed(Review, summary["review"])
    return (
        f"Predictions were ranked by {SCORES[review.score]}. A threshold was sought by "
        "binomial tests in a fixed sequence, on "
        f"{counted(review.calibration_images, 'distinct labelled image')}."
    )


def _heading(summary: Entry) -> tuple[str, str]:
    review = typed(Review, summary["review"])
    origin = (
        f"Of the run “{review.run}”, with a threshold from “{review.calibration}”."
        if review.run
        else ""
    )
    return "Cases to review", origin


PAGE = Page(
    heading=_heading,
    answers=[threshold_page.answer, _missed_answer, _shift_answer, queue_page.answer],
    sections=[threshold_page.section, _missed_section, _shift_section, queue_page.section],
    lists=[queue_page.lists],
    procedures={"review": _procedure},
    shareable={
        "review": "score text errors_found.score split missed.class max_missed.class rise.class "
        "healthy_classes",
        "review.shift": SHAREABLE,
        "tables.review": "reason",
    },
    disguised={"review.run": nothing, "review.calibration": nothing},
)
