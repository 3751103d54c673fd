"""An audit of images, from opening it through each analysis to its report."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.analyses.performance import CLASSIFICATION, EVALUATE
from heatproof.api.answering import LiveAnswers
from heatproof.api.results import Run, finished
from heatproof.api.steps import cheapest_first, cost
from heatproof.errors import MethodError, UsageError, some
from heatproof.evidence.analysis import Analysis, Findings
from heatproof.session.model_set import ModelSet
from heatproof.session.opening import OpenAudit, open_audit
from heatproof.session.request import Request
from heatproof.store.folder import RunFolder, output_folder
from heatproof.terminal import Terminal

# Under `--output all`, the quick preset audits the heatmaps of so many findings.
_QUICK_OUTPUTS = 2


@dataclass(frozen=True)
class Job:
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
        outputs: Sequence[str] = (),
    ) -> Run:
        """The run of one output has a `parent`, and is the first of the `outputs` still to do."""
        here = [analysis for analysis in analyses if analysis.joint or model_set.outputs is None]
        each = [analysis for analysis in analyses if analysis not in here]
        with ExitStack() as stack:
            opened = open_audit(
                stack, self.data, model_set, self.request, here, out, self.terminal, parent
            )
            names, left_out = self._outputs(opened, model_set, each)
            self._analyse(opened, here, outputs, names)
            summaries, folder = {}, opened.folder
            for place, name in enumerate(names):
                self.terminal.say(f"Output {name}", "bold")
                one, own = opened.model_set.for_output(name), output_folder(folder, name)
                summaries[name] = self.run(one, each, own, folder, names[place:]).summary
            if opened.findings:
                opened.results.add_outputs(summaries, left_out)
            command = self.command(output=outputs[0]) if outputs else self.command()
            with self.terminal.busy("Writing the results"):
                return finished(opened.results.publish(command), self.report, self.no_images)

    def _outputs(
        self, opened: OpenAudit, model_set: ModelSet, analyses: list[Analysis]
    ) -> tuple[list[str], list[str]]:
        """Those that get a run of their own, and those left out to save time.

        Under `all`, the commonest findings first, since they can be told most of."""
        if not opened.findings or not any(analysis.help for analysis in analyses):
            return [], []
        counts = opened.findings.labels.sum().sort_values(ascending=False, kind="stable")
        names = list(model_set.wanted or counts.index[counts > 0])
        is_quick = not model_set.wanted and self.request.scope.preset == "quick"
        most = _QUICK_OUTPUTS if is_quick else len(names)
        return names[:most], names[most:]

    def _analyse(
        self, opened: OpenAudit, analyses: list[Analysis], outputs: Sequence[str], then: list[str]
    ) -> None:
        """`then` are the outputs whose runs follow this one of them all."""
        named, terminal = self.request.scope.only, self.terminal
        possible = _possible(opened, analyses, named)
        steps = cheapest_first([(analysis, opened.ask(analysis, "plan")) for analysis in possible])
        order, further = [analysis for analysis, _ in steps], steps * len(outputs[1:])
        if terminal.enabled and opened.benches:
            from heatproof.api.estimates import announce

            countdown = announce(steps, opened.benches[0])
            countdown.expect(*cost(steps + further))
            # Their time is not known until the first has its plan.
            terminal.countdown = None if then else countdown
        if then:
            terminal.say(f"  {'then':<15}{some(then)}, each with a plan of its own")
        answers = LiveAnswers(terminal, outputs[0] if outputs else None)
        for count, analysis in enumerate(order, start=1):
            _run(opened, analysis, named, terminal)
            if terminal.countdown:
                terminal.countdown.expect(*cost(steps[count:] + further))
            to_do = order[count:]
            # It only finishes the account of the predictions, and may find the set-up wrong.
            is_half_told = analysis is EVALUATE and CLASSIFICATION in to_do
            # The summary of a single command follows at once.
            is_over = len(named) == 1 and not (to_do or then or outputs)
            if terminal.enabled and not is_half_told and not is_over:
                summary = opened.results.so_far(opened.results.skipped())
                answers.tell(summary, order[:count], is_last=not (to_do or further))
        terminal.countdown = None


def _possible(opened: OpenAudit, analyses: list[Analysis], named: Sequence[str]) -> list[Analysis]:
    """Those that apply. One that was named must apply."""
    possible = []
    for analysis in analyses:
        obstacle = opened.ask(analysis, "obstacle")
        if obstacle and analysis.name in named:
            raise UsageError(obstacle)
        if obstacle:
            opened.results.add(analysis.name, _left_out(analysis, obstacle))
        else:
            possible.append(analysis)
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
