"""`audit`: from data and a model, through the analyses, to a run folder and its report."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.analyses.performance import EVALUATE
from heatproof.api.command_line import command_line
from heatproof.api.estimates import precision_advice, roughly, seconds_per_forward
from heatproof.api.evaluate import evaluate_file
from heatproof.api.memory import memory_named
from heatproof.api.results import Run, finished
from heatproof.errors import MethodError, UsageError
from heatproof.evidence.analysis import Analysis, Findings
from heatproof.flags import several
from heatproof.session.model_set import ModelSet
from heatproof.session.opening import OpenAudit, open_audit
from heatproof.session.request import Request
from heatproof.store.folder import RunFolder, output_folder
from heatproof.terminal import Terminal

# Decoding, scoring and writing, beside the forwards that a plan counts.
_OVERHEAD = 1.15
_LONG_SECONDS = 60
# Under `--output all`, the quick preset audits the heatmaps of so many findings.
_QUICK_OUTPUTS = 2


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
            are searched for shared biases. Without one, only the data is checked, less its labels.
        only: Some of "check", "evaluate", "explain", "focus", "uncertainty" and "bias"; by default
            all that apply but "explain". With `predictions`, "evaluate" needs no model.
        report: Whether to write report.html and summary.md.
        no_images: Keep pixels, file names and patient ids out of the report.
        progress: Whether to print the plan and progress bars on stderr.
        options: The flags of `heatproof audit` as keywords; docs/reference.md lists them.

    >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
    >>> run = hp.audit("scans", model, only="uncertainty", limit=6, out="runs/six", progress=False)
    >>> run.summary["uncertainty"][0]["images"]
    6
    """
    request, terminal = Request.of({**options, "only": only}), Terminal(progress)
    named = request.scope.only

    def command(**changes: Any) -> str:
        flags = {"model": model, "only": None if len(named) == 1 else named, **options, **changes}
        return command_line(named[0] if len(named) == 1 else "audit", [data], flags)

    with memory_named():
        if (
            not several(model)
            and named == (EVALUATE.name,)
            and request.scope.predictions is not None
        ):
            return evaluate_file(data, request, out, command(), report, no_images, terminal)
        analyses = request.analyses(len(several(model)))
        job = _Job(data, request, command, report, no_images, terminal)
        return job.run(ModelSet.of(model, request, data), analyses, out)


@dataclass(frozen=True)
class _Job:
    data: Any
    request: Request
    command: Callable[..., str]
    report: bool
    no_images: bool
    terminal: Terminal

    def run(
        self,
        model_set: ModelSet,
        analyses: list[Analysis],
        out: str | Path | None,
        parent: RunFolder | None = None,
        **changes: Any,
    ) -> Run:
        named, terminal = self.request.scope.only, self.terminal
        here = [analysis for analysis in analyses if analysis.joint or model_set.outputs is None]
        with ExitStack() as stack:
            opened = open_audit(
                stack, self.data, model_set, self.request, here, out, terminal, parent
            )
            for analysis in _possible(opened, here, named, terminal):
                _run(opened, analysis, named, terminal)
            if opened.findings:
                self._each_output(opened, model_set, [a for a in analyses if not a.joint])
            path = opened.results.publish(self.command(**changes))
            return finished(path, self.report, self.no_images)

    def _each_output(
        self, opened: OpenAudit, model_set: ModelSet, analyses: list[Analysis]
    ) -> None:
        """Under `all`, the commonest findings first, since they can be told most of."""
        assert opened.findings is not None
        counts = opened.findings.labels.sum().sort_values(ascending=False, kind="stable")
        names = model_set.wanted or list(counts.index[counts > 0])
        names = names if any(analysis.help for analysis in analyses) else []
        most = (
            _QUICK_OUTPUTS
            if not model_set.wanted and self.request.scope.preset == "quick"
            else None
        )
        summaries, folder = {}, opened.folder
        for name in names[:most]:
            self.terminal.say(f"Output {name}", "bold")
            one, out = opened.model_set.for_output(name), output_folder(folder, name)
            summaries[name] = self.run(one, analyses, out, folder, output=name).summary
        opened.results.add_outputs(summaries, names[len(summaries) :])


def _possible(
    opened: OpenAudit, analyses: list[Analysis], named: Sequence[str], terminal: Terminal
) -> list[Analysis]:
    """Those that apply, announced with their rough time. One that was named must apply."""
    possible = []
    for analysis in analyses:
        obstacle = opened.ask(analysis, "obstacle")
        if obstacle and analysis.name in named:
            raise UsageError(obstacle)
        if obstacle:
            opened.results.add(analysis.name, _left_out(analysis, obstacle))
        else:
            possible.append(analysis)
    if terminal.enabled and opened.benches:
        plans = [opened.ask(analysis, "plan") for analysis in possible]
        each = seconds_per_forward(opened.benches[0].network)
        seconds = _OVERHEAD * sum(each * plan.forwards + plan.seconds for plan in plans)
        terminal.say(
            f"Plan ({roughly(seconds)} in one process, less what is already done):", "bold"
        )
        for analysis, plan in zip(possible, plans, strict=True):
            terminal.say(f"  {analysis.name:<15}{plan.text}")
        if seconds > _LONG_SECONDS and (advice := precision_advice(opened.benches[0], each)):
            terminal.say(f"Note   {advice}", "yellow")
    return possible


def _run(opened: OpenAudit, analysis: Analysis, named: Sequence[str], terminal: Terminal) -> None:
    start = time.perf_counter()
    try:
        findings = opened.ask(analysis, "run")
    except MethodError as error:
        if analysis.name in named:
            raise
        findings = _left_out(analysis, str(error))
    opened.results.add(analysis.name, findings, time.perf_counter() - start)
    if findings.alarm:
        terminal.say(findings.alarm, "bold yellow")


def _left_out(analysis: Analysis, reason: str) -> Findings:
    return Findings(not_run=[{"analysis": analysis.name, "reason": reason}])
