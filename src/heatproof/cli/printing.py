"""The short summary that a command ends with."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path

from heatproof.api.answering import STYLES, line_of
from heatproof.api.reporting import source_of, unasked, verdict_of
from heatproof.api.results import Run
from heatproof.data.labels.locating import UNLISTED
from heatproof.files import read_json
from heatproof.repairing.offer import for_confirmed
from heatproof.report.blocks import STATUS_WORDS
from heatproof.report.verdict import MOST_CARDS
from heatproof.report.words import sentences
from heatproof.store.folder import REPORT, RunFolder, full_report, is_for_sharing
from heatproof.terminal import Terminal, console, printable

_LISTED = 5
# A command that asks few questions has room for their answers.
_MOST_TOLD_IN_FULL = 3


def print_run(run: Run, report: Path | None = None) -> None:
    out, summary = console(stderr=False), run.summary

    def paragraph(title: str, style: str, lines: Sequence[str]) -> None:
        out.print(printable(title), style=f"bold {style}", soft_wrap=True)
        for line in map(printable, lines):
            # A log is searched, so its sentences stay whole.
            rows = textwrap.wrap(line, min(out.width, 100) - 2) if out.is_terminal else [line]
            out.print("\n".join(f"  {row}" for row in rows), soft_wrap=True)

    out.print()
    verdict = verdict_of(RunFolder(run.path))
    out.print(verdict.headline, style="bold")
    for place, action in enumerate(verdict.actions, start=1):
        detail = action.detail if place <= MOST_CARDS else ""
        title = f"{place}. {STATUS_WORDS[action.status]}: {action.sentence}"
        paragraph(title, STYLES[action.status], [sentences(action.todo, detail)])
    out.print()
    replies = [reply for reply in verdict.replies if reply.status != "unmeasured"]
    for reply in replies:
        texts = reply.texts if len(replies) <= _MOST_TOLD_IN_FULL else []
        paragraph(line_of(reply), STYLES[reply.status], texts)
    # What the user did not ask for is no news.
    reasons = [e for e in summary["not_run"] if e["analysis"] not in unasked(summary)]
    if reasons:
        paragraph("Left out", "dim", [f"{e['analysis']}: {e['reason']}" for e in reasons])
    if skipped := [entry for entry in summary["skipped"] if entry["reason"] != UNLISTED]:
        lines = [f"{entry['path']}: {entry['reason']}" for entry in skipped[:_LISTED]]
        more = ["The rest are in summary.json."] if len(skipped) > _LISTED else []
        rows = sum(entry.get("rows", 1) for entry in skipped)
        paragraph(f"Skipped: {rows:,}", "yellow", lines + more)
    out.print()
    if summary.get("explain"):
        out.print(printable(f"Heatmaps: {run.path / 'overlays'}"), soft_wrap=True)
    if (repair := summary.get("repair")) and repair["audit_command"]:
        out.print(printable(f"Audit the new weights: {repair['audit_command']}"), soft_wrap=True)
    for command in for_confirmed(source_of(RunFolder(run.path))):
        out.print(printable(f"To repair it: {command}"), soft_wrap=True)
    report = report or run.path / REPORT
    if full_report(report).is_file() and report.is_file() and is_for_sharing(report):
        out.print(printable(f"The full report is kept as {full_report(report)}"), soft_wrap=True)
    out.print(printable(f"Report: {report}"), soft_wrap=True)


def print_training(folder: Path, as_json: bool) -> None:
    training = read_json(folder / "model.json")["training"]
    if as_json:
        print(json.dumps(training, indent=2))
        return
    kept = (
        f"the head of penalty {training['penalty']:g}"
        if "penalty" in training
        else f"epoch {training['best_epoch']} of {training['epochs']}"
    )
    images = f"{training['validation_images']:,} validation images"
    result = (
        f"a mean error of {training['validation_error']:.4g} on {images}"
        if "validation_error" in training
        else f"{training['validation_accuracy']:.1%} of {images} right"
    )
    print(f"Kept {kept}: {result}, after training on {training['train_images']:,}.")
    print(printable(f"Model: {folder}"))


def print_failures(failures: Sequence[str]) -> None:
    for failure in failures:
        Terminal().say(f"--fail-if {failure}", "bold red")
