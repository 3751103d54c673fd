"""What each run's own report warned of, which a difference between them would hide."""

from typing import Any

from heatproof.analyses.comparison.results import CompareResults
from heatproof.files import typed
from heatproof.report.blocks import Block, Finding, Heading, Section, Status, Text
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import Entry, listed, sentences


def _by_run(summary: Entry) -> dict[str, list[dict[str, Any]]]:
    runs = typed(CompareResults, summary).runs
    if not any(run.warnings for run in runs):
        return {}
    names = "AB" if len(runs) == 2 else [f"Run {place + 1}" for place in range(len(runs))]
    return {name: run.warnings for name, run in zip(names, runs, strict=True)}


def _answer(summary: Entry) -> Answer | None:
    if not (runs := _by_run(summary)):
        return None
    texts = (
        f"{name} has {'a warning' if len(found) == 1 else 'warnings'} under "
        + listed(f"“{warning['topic']}”" for warning in found)
        + "."
        if found
        else f"{name} has none."
        for name, found in runs.items()
    )
    levels = {warning["status"] for found in runs.values() for warning in found}
    status: Status = "serious" if "serious" in levels else "warning"
    advice = "A fault that both have does not show in their difference."
    return Answer("What do the runs warn of?", status, sentences(*texts), advice, "warnings")


def _section(source: Source) -> Section | None:
    blocks: list[Block] = []
    for name, found in _by_run(source.summary).items():
        blocks += [Heading(name), *([] if found else [Text("None.")])]
        for one in found:
            told = "" if source.no_images else one["text"]
            advice = "See that run's report." if source.no_images else one["advice"]
            blocks.append(Finding(one["status"], sentences(one["topic"], told), advice))
    return Section("warnings", "Each run's warnings", blocks) if blocks else None


PAGE = Page([_answer], [_section], shareable={"runs.warnings": "topic status"})
