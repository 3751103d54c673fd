"""The cases that a person should look at, and the threshold that set them apart."""

import shlex
from functools import partial
from typing import TYPE_CHECKING

from heatproof.analyses.review.results import Missed, Review, advice
from heatproof.evidence.doubt import SCORES
from heatproof.evidence.doubt_page import WHICH_SCORE, best_score, score_ranking
from heatproof.evidence.shift.page import SHAREABLE, shift_blocks, shift_text
from heatproof.files import typed
from heatproof.report.blocks import Block, Code, Section, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.privacy import nothing
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    counted,
    estimate,
    percent,
    sentences,
    whole,
)

if TYPE_CHECKING:
    pass

# A class is warned of if its share missed is clearly above --max-error, and this many times it.
_OFTEN_MISSED = 2
_LEFT_OUT = {
    "seen": "Left out: met in training, or in choosing the epoch",
    "leaked": "Left out: a copy or a patient is in training",
    "repeats": "Left out: exact copies",
    "chose_score": "Left out: used to choose the score",
}


def queue(source: Source) -> Section:
    review = typed(Review, source.summary["review"])
    text = sentences(
        f"The most doubtful images come first, by {SCORES[review.score]}.",
        _to_review(review),
        "Tick each one off as you look at it.",
    )
    return Section("queue", "Cases", [Text(text)])


def _to_review(review: Review) -> str:
    count, skipped, unscored = review.to_review, review.skipped, review.unscored
    return sentences(
        f"{count:,} of the {counted(review.images, 'image')} should get a look."
        if review.threshold is not None
        else f"All {count:,} should get a look, since no threshold could be set.",
        skipped and f"That includes {skipped:,} that the run skipped, with no prediction.",
        review.strange and f"It includes {review.strange:,} unlike every calibration image.",
        unscored and f"It includes {unscored:,} with no {SCORES[review.score]}.",
        review.not_predicted
        and f"So should {review.not_predicted:,} more that were never predicted, because of "
        "--limit or the quick preset.",
    )


def threshold(source: Source) -> Section:
    review = typed(Review, source.summary["review"])
    counts = {name: review.left_out[key] for key, name in _LEFT_OUT.items()}
    counts = {name: count for name, count in counts.items() if count} | {
        "Used to set the threshold": review.calibration_images,
        "Worth, in unrelated images": review.calibration_worth,
        "Needed at the least, for such a bound": review.needed,
    }
    if review.threshold is not None:
        counts["Accepted by the threshold"] = review.calibration_accepted
        counts["Accepted, and wrong"] = review.calibration_errors
    blocks: list[Block] = [
        Text(review.text),
        table(["Calibration images", "Count"], ([name, whole(n)] for name, n in counts.items())),
        *score_ranking(source, review.errors_found),
    ]
    return Section("threshold", "Threshold", blocks)


def new_images(source: Source) -> Section | None:
    review = typed(Review, source.summary["review"])
    if review.shift is None:
        return None
    pictures = None if source.no_images else partial(source.pictures, "review/shift")
    blocks = shift_blocks(review.shift, "calibration", review.new_images, pictures)
    if review.strange is None:
        blocks.append(Text("Single strange images could not be looked for.", quiet=True))
    if review.shifted or (review.rise and review.threshold is None):
        blocks += [Text(advice(review)), Code(_local_calibration(review))]
    return Section("new-images", "New images", blocks, first=review.shifted)


def _local_calibration(review: Review) -> str:
    flags = ["--max-error", f"{review.max_error:g}"]
    for bound in review.max_missed:
        flags += ["--max-missed", f"{bound.class_}={bound.share:g}"]
    return (
        "heatproof uncertainty LABELLED_CASES --model MODEL --preset full --out runs/local\n"
        f"heatproof review RUN --calibration runs/local {shlex.join(flags)}"
    )


def missed(source: Source) -> Section | None:
    review = typed(Review, source.summary["review"])
    if not review.missed:
        return None
    text = "The share of each class's calibration cases that would be accepted with a wrong answer"
    text += ", if every prediction were accepted." if review.threshold is None else "."
    rows = ([row.class_, whole(row.cases), _share(row)] for row in review.missed)
    columns = ["Class", "Cases", "Missed (95% interval)"]
    return Section("missed", "Missed cases", [Text(text), table(columns, rows)])


def _share(row: Missed) -> str:
    return estimate(vars(row), "share", style="tenths")


def _missed_answer(summary: Entry) -> Answer | None:
    review = typed(Review, summary["review"])
    if review.threshold is None or not review.missed:
        return None
    bounded = {bound.class_ for bound in review.max_missed}
    often = [
        row
        for row in review.missed
        if row.class_ not in bounded
        and row.share > _OFTEN_MISSED * review.max_error
        and row.low > review.max_error
    ]
    worst, topic = (often or review.missed)[0], "Is a class missed?"
    text = f"{_share(worst)} of the cases of {worst.class_} would be accepted with a wrong answer."
    if not often:
        return Answer(topic, "info", f"{text} No class has more.", "", "missed")
    text += (
        f" The bound on all errors hides that, since they are only "
        f"{percent(worst.cases / review.calibration_images)} of the calibration images."
    )
    flag = shlex.quote(f"{worst.class_}={review.max_error:g}")
    return Answer(topic, "warning", text, f"Bound them with `--max-missed {flag}`.", "missed")


def _shift_answer(summary: Entry) -> Answer | None:
    review = typed(Review, summary["review"])
    if (shift := review.shift) is None:
        return None
    is_tested = shift.verdict == "alike" and shift.has_embeddings
    return Answer(
        "Are the images like the calibration's?",
        "serious" if shift.shifted else "good" if is_tested else "unmeasured",
        shift_text(shift, "calibration", review.new_images),
        "",
        "new-images",
    )


def _answers(summary: Entry) -> list[Answer]:
    review = typed(Review, summary["review"])
    promised, count = review.threshold is not None, review.to_review
    partial_run = review.not_predicted
    queue = Answer(
        "Which cases should be reviewed?",
        "info" if promised and not partial_run else "warning",
        _to_review(review),
        sentences(
            partial_run
            and "To predict them all, audit to a new folder with `--preset full` and no --limit.",
            count and "Work down from the top of the list: the most doubtful come first.",
        ),
        "queue",
    )
    promise = Answer(
        "Which predictions can be accepted?",
        "info" if promised else "warning",
        review.text,
        advice(review),
        "threshold",
    )
    if found := review.errors_found:
        return [queue, promise, Answer(WHICH_SCORE, "info", best_score(found), "", "threshold")]
    text = (
        "Not measured: it takes a random sample of images that the model has not met, with both "
        "right and wrong predictions."
    )
    return [queue, promise, Answer(WHICH_SCORE, "unmeasured", text, "", "threshold")]


def _procedure(summary: Entry) -> str:
    review = typed(Review, summary["review"])
    return (
        f"Predictions were ranked by {SCORES[review.score]}. A threshold was sought by "
        "binomial tests in a fixed sequence, on "
        f"{counted(review.calibration_images, 'distinct labelled image')}."
    )


def _heading(summary: Entry) -> tuple[str, str]:
    review = typed(Review, summary["review"])
    origin = f"The run {review.run}, calibrated on {review.calibration}." if review.run else ""
    return "Cases to review", origin


PAGE = Page(
    heading=_heading,
    answers=[_answers, _missed_answer, _shift_answer],
    sections=[queue, threshold, missed, new_images],
    procedures={"review": _procedure},
    shareable={
        "review": "score text errors_found.score split missed.class max_missed.class rise.class",
        "review.shift": SHAREABLE,
        "tables.review": "reason",
    },
    disguised={"review.run": nothing, "review.calibration": nothing},
)
