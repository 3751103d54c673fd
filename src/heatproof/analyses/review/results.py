"""What a review found, and what it promises or why it cannot."""

from dataclasses import dataclass

from heatproof.evidence.doubt import DOUBT, ScoreAuroc
from heatproof.report.words import precise

# Nearer to 1 than this, a probability no longer says where the threshold lies.
_SATURATED = 1 - 1e-6
_ALL = "Every image is left to review."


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
    images: int
    skipped: int = 0
    unscored: int = 0
    not_predicted: int = 0
    to_review: int
    accepted_share: float
    errors_found: list[ScoreAuroc]
    run: str
    calibration: str
    text: str = ""


def promise(review: Review) -> str:
    rate, count = f"{review.max_error * 100:g}%", review.calibration_images
    if review.threshold is not None:
        predicted = "images that the run took" if review.not_predicted else "images"
        return (
            f"Accept a prediction whose {_rule(review, review.threshold)}: that accepts "
            f"{review.accepted_share:.0%} of the {review.images:,} {predicted} and leaves "
            f"{review.to_review:,} to review. With {review.confidence * 100:g}% confidence, "
            f"at most {rate} of accepted predictions are wrong. "
            f"This holds only for data like the {count:,} calibration images."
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
    return (
        f"No threshold can promise {rate} on the {count:,} calibration images{why}: too few are "
        "both sure and right. Every image is left to review; tolerate more, or add images."
    )


def _rule(review: Review, threshold: float) -> str:
    if review.log_odds is not None and threshold > _SATURATED:
        return f"log odds are at least {review.log_odds:.2f}"
    score, side = review.score.replace("_", " "), "least" if DOUBT[review.score] < 0 else "most"
    return f"{score} is at {side} {precise(threshold, 4)}"


def advice(review: Review) -> str:
    if review.threshold is not None:
        return "Calibrate again when the scanner, the site or the patients change."
    if review.even_sample:
        return "Run the calibration's command again, with this release."
    if review.broken:
        return "Audit and review each split alone, with --split: they are not alike."
    return (
        "Audit more labelled images that the model has not met, such as --split test, and "
        "give that run as --calibration."
    )
