"""Which predictions can be accepted, and with what promise."""

import shlex
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from heatproof.analyses.review.results import Review, stated
from heatproof.evidence.doubt import SCORES
from heatproof.evidence.doubt_page import WHICH_SCORE, score_ranking
from heatproof.files import typed
from heatproof.report import charts, style
from heatproof.report.blocks import Block, Chart, Fold, Section, table
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, counted, percent, sentences, whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACCEPTED = Question("threshold", "Accepted", "Which predictions can be accepted without a look?")

_CHART, _POINTS = "accepted-errors", 50
_LEFT_OUT = {
    "seen": "Left out: met in training, or in choosing the epoch",
    "leaked": "Left out: a copy or a patient is in training",
    "repeats": "Left out: exact copies",
    "chose_score": "Left out: used to choose the score",
}
_MORE = (
    "Audit more labelled images that the model has not met, such as --split test, and give that "
    "run as --calibration."
)


def answer(summary: Entry) -> Answer:
    review = typed(Review, summary["review"])
    waiting = counted(review.to_review + review.not_predicted, "image needs", "images need")
    if review.threshold is not None:
        accepted, rate = percent(review.accepted_share), stated(review.max_error)
        again = "Calibrate again when the scanner, the site or the patients change."
        line, text = f"{accepted} accepted, at most {rate} wrong", sentences(review.text, again)
        return Answer(ACCEPTED, "info", line, text, headline=f"{waiting} a look")
    every = Action(
        Harm.OTHER,
        "warning",
        f"No prediction can be accepted, so {waiting} a look.",
        "Read them, the most doubtful first.",
        Quantity.count(0, review.images + review.not_predicted, "accepted without a look"),
        cases="queue",
    )
    # A shift is the action of its own question.
    actions = [every] if review.shifted else [_obstacle(review), every]
    return Answer(ACCEPTED, "warning", "Nothing can be accepted", review.text, actions)


def calibrate_locally(review: Review) -> Action:
    """What to do where the calibration's images do not stand for the new ones."""
    flags = ["--max-error", f"{review.max_error:g}"]
    for bound in review.max_missed:
        flags += ["--max-missed", f"{bound.class_}={bound.share:g}"]
    return Action(
        Harm.MISSED,
        "warning",
        f"The {review.new_images} images are clearly unlike the labelled ones.",
        f"Label at least {review.cases_needed:,}, and calibrate on those.",
        detail=f"Draw them at random from where the {review.new_images} images come from. It takes "
        "more if the model errs often there. Run `heatproof uncertainty LABELLED_CASES --model "
        "MODEL --preset full --out runs/local`, and then `heatproof review RUN --calibration "
        f"runs/local {shlex.join(flags)}`.",
    )


def _obstacle(review: Review) -> Action:
    """In the order of `promise`, which tells it at length."""
    rate, action = stated(review.max_error), partial(Action, Harm.MISSED, "warning")
    if review.even_sample:
        return action(
            "The labelled sample has lost the true mix of classes.",
            "Run the calibration's command again.",
        )
    if review.broken:
        counts = review.broken["errors"], review.broken["accepted"]
        wrong = Quantity.count(*counts, "accepted and wrong", "one split's labelled images")
        return action(
            f"In one split, {wrong} accepted predictions would be wrong.",
            "Review each split alone, with --split.",
            wrong,
            _CHART,
        )
    if review.rise:
        sentence = f"The new images may hold too much {review.rise.class_} to limit the errors."
        return replace(calibrate_locally(review), sentence=sentence)
    if review.too_rare:
        bound = review.too_rare[0]
        cases = Quantity.count(bound.worth, bound.needed, "cases at hand, of those needed")
        return action(
            f"Limiting missed {bound.class_} takes {bound.needed:,} labelled cases; there are "
            f"{bound.worth:,}.",
            "Calibrate on more cases, or tolerate more.",
            cases,
            detail="`--preset full` takes every case. --max-missed can take a larger share.",
        )
    if review.calibration_worth < review.needed:
        images = Quantity.count(
            review.calibration_worth, review.needed, "images at hand, of those needed"
        )
        return action(
            f"Limiting errors takes {review.needed:,} labelled images that it never saw; there are "
            f"{review.calibration_worth:,}.",
            "Calibrate on a labelled test set.",
            images,
            detail=_MORE,
        )
    return action(
        f"Even its surest predictions cannot be held to {rate} errors.",
        "Improve the model, or label more images.",
        picture=_CHART,
        detail=f"{_MORE} Or tolerate more, with --max-error.",
    )


def section(source: Source) -> Section:
    review = typed(Review, source.summary["review"])
    counts = {name: review.left_out[key] for key, name in _LEFT_OUT.items()}
    counts = {name: count for name, count in counts.items() if count} | {
        "Used to set the threshold": review.calibration_images,
        "Worth, in unrelated images": review.calibration_worth,
        "Needed at the least, for such a promise": review.needed,
    }
    if review.threshold is not None:
        counts["Accepted by the threshold"] = review.calibration_accepted
        counts["Accepted, and wrong"] = review.calibration_errors
    rows = ([name, whole(count)] for name, count in counts.items())
    blocks: list[Block] = [
        *_chart(source, review),
        Fold("The images that set the threshold", [table(["Calibration images", "Count"], rows)]),
    ]
    if review.errors_found:
        blocks.append(Fold(WHICH_SCORE, score_ranking(source, review.errors_found)))
    return Section(ACCEPTED, blocks)


def _chart(source: Source, review: Review) -> list[Block]:
    """A sample is its counts of accepted images and of errors, from the strictest threshold on."""
    samples = {}
    if source.has("thresholds") and review.calibration_images:
        samples["calibration"] = source.table("thresholds").to_numpy()
    listed = source.table("review").dropna(subset=["label", "predicted"])[::-1]
    if len(listed):
        errors = (listed["label"] != listed["predicted"]).cumsum()
        samples["reviewed"] = np.column_stack([np.arange(len(listed)) + 1, errors])
    if not samples:
        return []
    wholes = {
        name: Quantity.count(counts[-1, 1], counts[-1, 0]) for name, counts in samples.items()
    }
    caption = sentences(
        f"The surest predictions are accepted first, by {SCORES[review.score]}.",
        *(
            f"Of all the labelled {name} images, {wrong} are wrong."
            for name, wrong in wholes.items()
        ),
        review.threshold is not None
        and "calibration" in samples
        and "The ring is the threshold. It lies under the tolerated rate, to allow for chance.",
    )
    draw = partial(_draw, review, samples)
    title = "Errors among the accepted predictions"
    return [Chart(_CHART, title, caption, draw, partial(_brief, review, samples))]


def _curve(counts: np.ndarray) -> charts.Curve:
    places = np.searchsorted(counts[:, 0], np.linspace(0, counts[-1, 0], _POINTS + 1)[1:])
    accepted, errors = counts[np.unique(places)].T
    return accepted / counts[-1, 0], errors / accepted


def _draw(review: Review, samples: dict[str, np.ndarray]) -> "Figure":
    figure = charts.lines(
        {f"{counts[-1, 0]:,} {name}": _curve(counts) for name, counts in samples.items()},
        "Share of the images accepted",
        "Wrong among them",
        control=(f"{stated(review.max_error)} tolerated", ([0, 1], [review.max_error] * 2)),
    )
    [axes] = figure.axes
    if review.threshold is not None and "calibration" in samples:
        accepted = review.calibration_accepted
        at = accepted / review.calibration_images, review.calibration_errors / accepted
        axes.plot(*at, "o", color=style.INK, markerfacecolor="none", markersize=11, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: stated(round(share, 9)))
    return figure


def _brief(review: Review, samples: dict[str, np.ndarray]) -> "Figure":
    figure, axes = style.card_panel()
    shares, errors = _curve(list(samples.values())[-1 if review.broken else 0])
    axes.plot(shares, errors, color=style.ORANGE, linewidth=2.5)
    axes.axhline(review.max_error, color=style.GREY, linestyle="--")
    look: dict[str, Any] = {"size": style.CARD_FONT, "ha": "right", "va": "bottom"}
    axes.text(1, errors.max(), "errors", color=style.ORANGE, **look)
    axes.text(
        1, review.max_error, f"{stated(review.max_error)} tolerated", color=style.GREY, **look
    )
    axes.text(0, 0, "surest", size=style.CARD_FONT, color=style.INK, va="top")
    axes.text(1, 0, "all", size=style.CARD_FONT, color=style.INK, va="top", ha="right")
    axes.set(xlim=(0, 1), ylim=(0, 1.2 * max(errors.max(), review.max_error)))
    return figure
