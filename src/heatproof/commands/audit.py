"""`audit`: from data and a model, through the analyses, to a run folder and its report."""

import time
import timeit
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from heatproof.commands.memory import memory_named
from heatproof.commands.opening import Opened, open_audit
from heatproof.commands.request import Request, command_line
from heatproof.commands.results import Run, finished
from heatproof.errors import MethodError, UsageError
from heatproof.flags import several
from heatproof.models.network import Network
from heatproof.pipeline.analysis import Analysis, Findings
from heatproof.pipeline.predicting import probabilities
from heatproof.terminal import Voice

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

    >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
    >>> run = hp.audit("scans", model, only="uncertainty", limit=6, out="runs/six", progress=False)
    >>> run.summary["uncertainty"][0]["images"]
    6
    """
    request, voice = Request.of({**options, "only": only}), Voice(progress)
    named, analyses = request.scope.only, request.analyses(len(several(model)))
    with memory_named(), ExitStack() as stack:
        opened = open_audit(stack, data, model, request, analyses, out, voice)
        for analysis in _possible(opened, analyses, named, voice):
            _run(opened, analysis, named, voice)
        verb = named[0] if len(named) == 1 else "audit"
        flags = {"model": model, "only": None if len(named) == 1 else named, **options}
        path = opened.ledger.publish(command_line(verb, [data], flags))
        return finished(path, report, no_images)


def _possible(
    opened: Opened, analyses: list[Analysis], named: Sequence[str], voice: Voice
) -> list[Analysis]:
    """Those that apply, announced with their rough time. One that was named must apply."""
    possible = []
    for analysis in analyses:
        obstacle = opened.ask(analysis, "obstacle")
        if obstacle and analysis.name in named:
            raise UsageError(obstacle)
        if obstacle:
            opened.ledger.enter(analysis, _left_out(analysis, obstacle))
        else:
            possible.append(analysis)
    if voice.enabled and opened.benches:
        plans = [opened.ask(analysis, "plan") for analysis in possible]
        each = _OVERHEAD * _seconds_per_forward(opened.benches[0].network)
        roughly = _roughly(each * sum(plan.forwards for plan in plans))
        voice.say(f"Plan ({roughly} in one process, less what is already done):", "bold")
        for analysis, plan in zip(possible, plans, strict=True):
            voice.say(f"  {analysis.name:<15}{plan.text}")
    return possible


def _run(opened: Opened, analysis: Analysis, named: Sequence[str], voice: Voice) -> None:
    start = time.perf_counter()
    try:
        findings = opened.ask(analysis, "run")
    except MethodError as error:
        if analysis.name in named:
            raise
        findings = _left_out(analysis, str(error))
    opened.ledger.enter(analysis, findings, time.perf_counter() - start)
    if findings.alarm:
        voice.say(findings.alarm, "bold yellow")


def _seconds_per_forward(network: Network) -> float:
    rows = 4 if network.device.type == "cpu" else 64
    x = torch.zeros(rows, *network.preprocessing.spec.shape)
    # The first calls plan kernels and touch fresh memory.
    return min(timeit.repeat(lambda: probabilities(network, x), number=1, repeat=4)) / rows


def _left_out(analysis: Analysis, reason: str) -> Findings:
    return Findings(not_run=[{"analysis": analysis.name, "reason": reason}])


def _roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute or less" if seconds < 60 else "a minute or two"
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"
