"""`review`: which predictions a person should look at, with a bound on the errors in the rest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from heatproof.analyses.review.work import rank_for_review
from heatproof.api.command_line import command_line
from heatproof.api.results import Run, open_audit_folder, write_derived
from heatproof.data.labels.classes import truths_of
from heatproof.errors import UsageError, some
from heatproof.evidence.doubt import DOUBT
from heatproof.flags import several
from heatproof.task import Task


def review(
    run: Run | str | Path,
    calibration: Run | str | Path | None = None,
    *,
    max_error: float = 0.05,
    max_missed: Mapping[str, float | str] | Sequence[str] | str | None = None,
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
        max_missed: For a class, the share of its cases that may be accepted with a wrong answer,
            as `{"melanoma": 0.02}` or `"melanoma=0.02"`.
        confidence: How sure all the bounds are together, for data like the calibration's.
        score: What to rank by, or "auto" to choose on a third of the calibration images.

    Thresholds are tested from strict to loose. One passes if, with e errors among the n images
    that it accepts, P(Binomial(n, max_error) <= e) <= 1 - confidence; the last to pass is used.
    Images of one patient count for less than as many unrelated ones. Where the images of `run`
    are not like the calibration's, nothing is accepted.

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
    asked = _asked(max_missed)
    target = open_audit_folder(run)
    source = target if calibration is None else open_audit_folder(calibration)
    with target.reading(), source.reading():
        task = Task.of_summary(source.summary())
        for one in (Task.of_summary(target.summary()), task):
            if reason := one.without_classes("review"):
                raise UsageError(f"{reason} The run's own report lists the cases by their error.")
        shares = _by_class(asked, task)
        findings = rank_for_review(target, source, score, max_error, confidence, shares)
    flags = {"calibration": calibration and source.path, **options}
    flags["max_missed"] = [f"{name}={share}" for name, share in shares.items()]
    command = command_line("review", [target.path], flags)
    return write_derived("review", [target, source], findings, command, out, report, no_images)


def _asked(
    given: Mapping[str, float | str] | Sequence[str] | str | None,
) -> list[tuple[str, float]]:
    if isinstance(given, Mapping):
        given = [f"{name}={share}" for name, share in given.items()]
    asked = []
    for entry in map(str, several(given)):
        name, _, text = entry.rpartition("=")
        try:
            share = float(text)
        except ValueError:
            share = 0
        if not (name.strip() and 0 < share < 1):
            raise UsageError(
                f"--max-missed is {entry!r}; give CLASS=SHARE, with a share between 0 and 1. "
                "For 2% of the melanomas, that is melanoma=0.02."
            )
        asked.append((name.strip(), share))
    return asked


def _by_class(asked: list[tuple[str, float]], task: Task) -> dict[str, float]:
    shares: dict[str, float] = {}
    for name, share in asked:
        try:
            own = task.classes[truths_of([name], task.classes, task.positive)[name]]
        except UsageError as error:
            raise UsageError(
                f"--max-missed names {name!r}, and the classes are {some(task.classes)}."
            ) from error
        if shares.setdefault(own, share) != share:
            raise UsageError(f"--max-missed gives {own!r} two shares. Leave one out.")
    return shares
