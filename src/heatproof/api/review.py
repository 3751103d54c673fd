"""`review`: which predictions a person should look at, with a bound on the errors in the rest."""

from pathlib import Path

from heatproof.analyses.review.work import rank_for_review
from heatproof.api.command_line import command_line
from heatproof.api.results import Run, open_audit_folder, write_derived
from heatproof.errors import UsageError
from heatproof.evidence.doubt import DOUBT


def review(
    run: Run | str | Path,
    calibration: Run | str | Path | None = None,
    *,
    max_error: float = 0.05,
    confidence: float = 0.95,
    score: str = "confidence",
    out: str | Path | None = None,
    report: bool = True,
    no_images: bool = False,
) -> Run:
    """Rank the images of `run` by doubt, and mark those that a person should look at.

    Args:
        run: A run that includes `uncertainty`; it needs no labels.
        calibration: A labelled run of the same model and settings; by default `run` itself.
        max_error: The tolerated error rate among the accepted images.
        confidence: How sure that bound is, for data like the calibration's.
        score: What to rank by, or "auto" to choose on a third of the calibration images.

    Thresholds are tested from strict to loose. One passes if, with e errors among the n images
    that it accepts, P(Binomial(n, max_error) <= e) <= 1 - confidence; the last to pass is used.
    Images of one patient count for less than as many unrelated ones.

    >>> run = hp.review("runs/scans", max_error=0.1, out="runs/review", report=False)
    >>> run.table("review")["rank"].head(3).tolist()
    [1, 2, 3]
    """
    for name, value in (("max-error", max_error), ("confidence", confidence)):
        if not 0 < value < 1:
            raise UsageError(f"--{name} is {value}; give a share between 0 and 1.")
    options = {"max_error": max_error, "confidence": confidence, "score": score}
    score = score.replace("-", "_")
    if score != "auto" and score not in DOUBT:
        raise UsageError(f"unknown score {score!r}; use auto or one of {', '.join(DOUBT)}.")
    target = open_audit_folder(run)
    source = target if calibration is None else open_audit_folder(calibration)
    with target.reading(), source.reading():
        findings = rank_for_review(target, source, score, max_error, confidence)
    flags = {"calibration": calibration and source.path, **options}
    command = command_line("review", [target.path], flags)
    return write_derived("review", [target, source], findings, command, out, report, no_images)
