"""What a review found, and what it promises or why it cannot."""

from dataclasses import dataclass, field

from scipy.special import expit

from heatproof.analyses.review.missed import ClassBound
from heatproof.evidence.doubt import DOUBT, ScoreAuroc
from heatproof.evidence.shift.results import Shift
from heatproof.report.words import listed, percent, precise, sentences

# Nearer to 1 than this, a probability no longer says where the threshold lies.
_SATURATED = 1 - 1e-6
_ALL = "Every image is left to review."


@dataclass(frozen=True)
class Missed:
    """The `share` of a class's calibration `cases` that is accepted with a wrong answer."""

    class_: str
    cases: int
    share: float
    low: float
    high: float


@dataclass(frozen=True)
class Rise:
    """A class's share of the calibration, and the most that it may have of the new images."""

    class_: str
    calibration: float
    most: float


@dataclass(frozen=True, kw_only=True)
class Review:
    """docs/run-format.md describes the fields. `needed` is the fewest unrelated images that could
    keep the promise, and `broken` counts a split whose labels show that it fails there."""

    score: str
    threshold: float | None
    log_odds: float | None
    calibration_images: int
    calibration_worth: int
    left_out: dict[str, int]
    calibration_accepted: int
    calibration_errors: int
    max_error: float
    confidence: float
    needed: int
    even_sample: bool = False
    broken: dict[str, int] | None
    shifted: bool = False
    shift: Shift | None = None
    split: str | None = None
    strange: int | None = None
    rise: Rise | None = None
    cases_needed: int = 0
    max_missed: list[ClassBound] = field(default_factory=list)
    missed: list[Missed] = field(default_factory=list)
    healthy_classes: list[str] = field(default_factory=list)
    images: int
    skipped: int = 0
    unscored: int = 0
    not_predicted: int = 0
    unlisted: int = 0
    to_review: int
    accepted_share: float
    errors_found: list[ScoreAuroc]
    run: str
    calibration: str
    trusted: list[str] | None = None
    explained: str | int | None = None
    text: str = ""

    @property
    def new_images(self) -> str:
        """The word for the images that `shift` is of."""
        return self.split or "new"

    @property
    def too_rare(self) -> list[ClassBound]:
        return [bound for bound in self.max_missed if bound.worth < bound.needed]


def promise(review: Review) -> str:
    rate, count = stated(review.max_error), review.calibration_images
    if review.threshold is not None:
        return _bounds(review, review.threshold)
    if review.shifted:
        return (
            f"The {review.new_images} images are not like the calibration images, so no bound is "
            f"promised. {_ALL}"
        )
    if review.even_sample:
        return (
            f"The calibration run cannot promise {rate}: its sample was drawn evenly over the "
            f"classes, and so lost their prevalence. {_ALL}"
        )
    if broken := review.broken:
        return (
            f"The calibration's threshold does not keep to {rate} here: in one split, "
            f"{broken['errors']:,} of the {broken['accepted']:,} labelled images that it would "
            f"accept are wrong. {_ALL}"
        )
    if rise := review.rise:
        return (
            f"No bound is promised: {rise.class_} may make up as much as {percent(rise.most, 1)} "
            f"of the new images, against {percent(rise.calibration, 1)} of the calibration's, and "
            f"no threshold holds at that share. {_ALL}"
        )
    if review.too_rare:
        bound = review.too_rare[0]
        return (
            f"The calibration run has too few cases of {bound.class_} to bound those missed by "
            f"{stated(bound.share)}: that takes {bound.needed:,} unrelated ones that the model "
            f"has not met, and its cases are worth {bound.worth:,}. {_ALL}"
        )
    used = review.left_out["seen"] + review.left_out["leaked"]
    met = "trained the model or chose its epoch, or have a copy that did"
    why = f" ({used:,} more {met})" if used else ""
    if review.calibration_worth < count:
        why += f", which are worth {review.calibration_worth:,} unrelated ones"
    if review.calibration_worth < review.needed:
        return (
            f"The calibration run is too small to promise {rate}: that takes {review.needed:,} "
            f"unrelated labelled images that the model has not met, and it has {count:,}{why}. "
            f"{_ALL}"
        )
    also = ", together with --max-missed," if review.max_missed else ""
    return (
        f"No threshold can promise {rate}{also} on the {count:,} calibration images{why}: too "
        "few are both sure and right. Every image is left to review; tolerate more, or add images."
    )


def _bounds(review: Review, threshold: float) -> str:
    predicted = "images that the run took" if review.not_predicted else "images"
    stricter = "".join(
        f", and one other than {bound.class_} only if its {_above(bound.log_odds)}"
        for bound in review.max_missed
        if bound.log_odds is not None
    )
    bounds = [f"at most {stated(review.max_error)} of accepted predictions are wrong"] + [
        f"at most {stated(bound.share)} of the cases of {bound.class_} are accepted as another "
        "class"
        for bound in review.max_missed
    ]
    shift, rise = review.shift, review.rise
    is_untested = shift and (shift.verdict == "too_few" or not shift.has_embeddings)
    return sentences(
        f"Accept a prediction whose {_rule(review, threshold)}{stricter}: that accepts "
        f"{review.accepted_share:.0%} of the {review.images:,} {predicted} and leaves "
        f"{review.to_review:,} to review.",
        f"With {stated(review.confidence)} confidence, {listed(bounds, len(bounds))}.",
        f"This holds only for data like the {review.calibration_images:,} calibration images.",
        rise
        and f"It allows for {rise.class_} to make up {percent(rise.most, 1)} of the cases, "
        f"against {percent(rise.calibration, 1)} there.",
        is_untested
        and f"Whether the {review.new_images} images are like them was not fully tested.",
    )


def stated(share: float) -> str:
    return f"{share * 100:g}%"


def _above(log_odds: float) -> str:
    if (confidence := expit(log_odds)) > _SATURATED:
        return f"log odds are above {log_odds:.2f}"
    return f"confidence is above {precise(confidence, 4)}"


def _rule(review: Review, threshold: float) -> str:
    if review.log_odds is not None and threshold > _SATURATED:
        return f"log odds are at least {review.log_odds:.2f}"
    score, side = review.score.replace("_", " "), "least" if DOUBT[review.score] < 0 else "most"
    return f"{score} is at {side} {precise(threshold, 4)}"
