"""`audit`: from data and a model, through the analyses, to a run folder and its report."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from heatproof.analyses.check.work import CHECK
from heatproof.analyses.explain.work import EXPLAIN
from heatproof.analyses.focus.work import FOCUS
from heatproof.analyses.performance.work import CLASSIFICATION
from heatproof.analyses.shortcuts.work import BIAS
from heatproof.analyses.stability.work import UNCERTAINTY
from heatproof.commands.results import Run, finish
from heatproof.errors import MethodError, UsageError
from heatproof.jobs.context import Analysis, Context, Findings
from heatproof.jobs.executing import seconds_per_forward
from heatproof.jobs.ledger import Ledger
from heatproof.jobs.opening import open_audit
from heatproof.jobs.requests import Request, command_line
from heatproof.jobs.settings import several
from heatproof.terminal import Voice

# In the order in which they run: each may use what the earlier ones found.
ANALYSES = (CHECK, CLASSIFICATION, EXPLAIN, FOCUS, UNCERTAINTY, BIAS)
# Decoding, scoring and writing, beside the forwards that a plan counts.
_OVERHEAD = 1.15


def audit(
    data: Any,
    model: Any = None,
    *,
    out: str | Path | None = None,
    only: str | Sequence[str] | None = None,
    report: bool = True,
    no_images: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Audit `model` on `data`, and write the run folder `out`. The same call resumes.

    Args:
        data: An image, a folder, a label file or a PyTorch Dataset.
        model: A `Classifier`, a bare module or a name that `load_model` takes; several in a list
            are searched for shared biases. Without one, only the data is checked.
        only: Some of "check", "explain", "focus", "uncertainty" and "bias"; by default all that
            apply but "explain".
        report: Whether to write report.html and summary.md.
        no_images: Keep pixels, file names and patient ids out of the report.
        progress: Whether to print the plan and progress bars on stderr.
        options: The flags of `heatproof audit` as keywords; docs/reference.md lists them.
    """
    request = Request.of({**options, "only": only})
    named = request.settings.only
    analyses = _wanted(named, len(several(model)))
    with ExitStack() as stack:
        context, opening = open_audit(stack, data, model, request, analyses, out, Voice(progress))
        ledger = Ledger(context, opening, ANALYSES)
        _run(context, _possible(context, analyses, ledger), ledger)
        verb = named[0] if len(named) == 1 else "audit"
        flags = {"model": model, "only": None if len(named) == 1 else named, **options}
        context.runner.folder.note(command=command_line(verb, [data], flags))
        return finish(context.runner.folder, ledger.close(), report=report, no_images=no_images)


def _wanted(only: Sequence[str], models: int) -> list[Analysis]:
    names = [analysis.name for analysis in ANALYSES if analysis is not CLASSIFICATION]
    if unknown := [name for name in only if name not in names]:
        raise UsageError(f"unknown analysis {unknown[0]!r}; use some of {', '.join(names)}.")
    wanted = set(only or (name for name in names if name != EXPLAIN.name))
    if not models and only and wanted != {CHECK.name}:
        raise UsageError(f"{min(wanted - {CHECK.name})} needs a model; give --model.")
    if models > 1 and "bias" not in wanted:
        raise UsageError(
            "only `bias` takes several models. Run each on its own, then `heatproof compare`."
        )
    wanted = {*wanted, CLASSIFICATION.name} if models else {CHECK.name}
    return [analysis for analysis in ANALYSES if analysis.name in wanted]


def _possible(context: Context, analyses: list[Analysis], ledger: Ledger) -> list[Analysis]:
    """Those that apply, announced with their rough time. One that was named must apply."""
    possible = []
    for analysis in analyses:
        obstacle = analysis.obstacle(context)
        if obstacle and analysis.name in context.settings.only:
            raise UsageError(obstacle)
        if obstacle:
            ledger.enter(analysis, _left_out(analysis, obstacle))
        else:
            possible.append(analysis)
    plans = [analysis.plan(context) for analysis in possible]
    voice = context.runner.voice
    if voice.enabled and context.model is not None:
        seconds = _OVERHEAD * seconds_per_forward(context.network) * sum(p.forwards for p in plans)
        voice.say(f"Plan ({_roughly(seconds)} in one process, less what is already done):", "bold")
        for analysis, plan in zip(possible, plans, strict=True):
            voice.say(f"  {analysis.name:<15}{plan.text}")
    return possible


def _run(context: Context, analyses: list[Analysis], ledger: Ledger) -> None:
    for analysis in analyses:
        start = time.perf_counter()
        try:
            findings = analysis.run(context)
        except MethodError as error:
            if analysis.name in context.settings.only:
                raise
            findings = _left_out(analysis, str(error))
        ledger.enter(analysis, findings, time.perf_counter() - start)
        if warning := findings.summary.get("classification", {}).get("warning"):
            context.runner.voice.say(warning, "bold yellow")


def _left_out(analysis: Analysis, reason: str) -> Findings:
    return Findings(not_run=[{"analysis": analysis.name, "reason": reason}])


def _roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute or less" if seconds < 60 else "a minute or two"
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"
