"""What was left out, and why."""

from collections.abc import Mapping

from heatproof.report.answer import Answer
from heatproof.report.blocks import Block, Finding, Heading, Section, Text, table
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    listed,
)

_MOST_LINES = 40


def left_out(source: Source, titles: Mapping[str, str]) -> Section | None:
    summary = source.summary
    if summary["kind"] != "audit" and not summary["not_run"]:
        return None
    blocks: list[Block] = [
        Finding("unmeasured", f"{titles.get(e['analysis'], capital(e['analysis']))}: {e['reason']}")
        for e in summary["not_run"][:_MOST_LINES]
    ]
    result = summary.get("classification")
    if result and result["accuracy"] is None:
        blocks.append(Finding("unmeasured", "Accuracy: the images have no labels."))
    blocks = blocks or [Text("Every analysis ran.")]
    if skipped := summary["skipped"]:
        blocks.append(Heading(f"{counted(len(skipped), 'item')} skipped"))
        rows = ([entry["path"], entry["reason"]] for entry in skipped)
        withheld = Text("Their names and the reasons are in the run's summary.json.")
        blocks.append(withheld if source.no_images else table(["Item", "Reason"], rows, words=2))
    return Section("not-run", "Left out", blocks)


def skipped_answer(summary: Entry) -> Answer | None:
    if not (skipped := summary.get("skipped")):
        return None
    text = f"{counted(len(skipped), 'item')} could not be used, and no figure here includes "
    text += "it." if len(skipped) == 1 else "them."
    advice = "See the reasons, and whether one class or site bears most of the loss."
    return Answer("Was anything skipped?", "warning", text, advice, "not-run")


def outdated_answer(summary: Entry) -> Answer | None:
    if not (names := summary.get("outdated")):
        return None
    text = f"No: those of {listed(names)} were made by another version of heatproof or a library."
    advice = "Run their commands again into this folder."
    return Answer("Are all results current?", "warning", text, advice, "about", first=True)
