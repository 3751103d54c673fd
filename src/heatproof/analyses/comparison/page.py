"""Two models on the same images. Every difference is B's figure less A's."""

from heatproof.analyses.comparison import (
    changed_page,
    maps_page,
    performance_page,
    runs_page,
    shortcuts_page,
)
from heatproof.analyses.comparison.results import CompareResults
from heatproof.evidence.figures import classes_apart
from heatproof.files import typed
from heatproof.report.page import Page
from heatproof.report.privacy import nothing, public_model
from heatproof.report.words import Entry, counted, listed


def _heading(summary: Entry) -> tuple[str, str]:
    results = typed(CompareResults, summary)
    if not (results.models or summary.get("evaluate")):
        names = listed(run.name for run in results.runs if run.name)
        names = names or counted(len(results.runs), "run")
        return "Comparison of settings", f"One model, from {names}."
    first, second = (
        f"“{run.name}”" if run.name else run.model or f"the {place} run"
        for run, place in zip(results.runs, ("first", "second"), strict=False)
    )
    return "Comparison of two models", f"A is {first}, and B is {second}."


def _procedure(summary: Entry) -> str:
    return f"Two models were compared on {counted(summary['models']['images'], 'image')}, paired."


PAGE = Page(
    answers=[
        performance_page.answer,
        shortcuts_page.answer,
        maps_page.answers,
        runs_page.answers,
        changed_page.answer,
    ],
    sections=[
        performance_page.section,
        shortcuts_page.section,
        maps_page.section,
        runs_page.section,
        changed_page.section,
    ],
    lists=[changed_page.lists],
    procedures={"models": _procedure},
    heading=_heading,
    shareable={
        "evaluate": "classes kind lead splits",
        "models": "focus.method maps.method worse.class focus.worse.class focus.worse.method",
        "shortcut_changes": "kind target description status attribute",
        "differences": "section name",
        "runs.warnings": "topic status",
    },
    disguised={
        "runs.name": nothing,
        "runs.model": public_model,
        "healthy_classes": list,
        "performance": classes_apart,
    },
)
