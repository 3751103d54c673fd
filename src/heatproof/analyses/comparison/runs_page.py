"""What a difference between two runs hides: other settings, and the faults that both have."""

from heatproof.analyses.comparison.results import ComparedRun, CompareResults, SettingDifference
from heatproof.files import typed
from heatproof.report.blocks import Block, Finding, Fold, Section, table
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, counted, listed, sentences
from heatproof.stats import Estimate

RUNS = Question("runs", "The runs", "What does the comparison hide?")

_THE_MODEL = ("model_weights", "what the model computes")


def _name(difference: SettingDifference) -> str:
    return difference.name.replace("_", "-")


def _value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    return "not set" if value is None else "set" if value is True else str(value)


def _by_name(runs: list[ComparedRun]) -> dict[str, ComparedRun]:
    names = "AB" if len(runs) == 2 else [f"Run {place + 1}" for place in range(len(runs))]
    return dict(zip(names, runs, strict=True))


def answers(summary: Entry) -> list[Answer]:
    results = typed(CompareResults, summary)
    found = list(filter(None, [_warnings(results.runs), _settings(results.differences)]))
    if found or not all("warnings" in run for run in summary["runs"]):  # Old ones kept none.
        return found
    text = "No run's own report has a warning."
    return [Answer(RUNS, "info", "No warning in their own reports", text)]


def _warnings(runs: list[ComparedRun]) -> Answer | None:
    warned = {name: run.warnings for name, run in _by_name(runs).items() if run.warnings}
    if not warned:
        return None
    # The last run is the one that is about to be used, so only its faults are serious here.
    name, own = list(warned.items())[-1]
    serious = sum(one["status"] == "serious" for one in own)
    found = counted(serious, "serious problem") if serious else counted(len(own), "warning")
    action = Action(
        Harm.OTHER,
        "serious" if serious and runs[-1].warnings else "warning",
        f"{name}'s own report has {found}.",
        "Read that report too.",
        Quantity(f"“{own[0]['topic']}”", Estimate(serious or len(own)), "", "whole"),
    )
    text = sentences(
        "A fault that both runs have does not show in their difference.",
        *(
            f"{name}'s own report has {counted(len(own), 'thing')} to act on."
            for name, own in warned.items()
        ),
    )
    return Answer(RUNS, action.status, "Their own reports have warnings", text, [action])


def _settings(found: list[SettingDifference]) -> Answer | None:
    others = [one for one in found if one.name not in _THE_MODEL]
    if not others:
        return None
    text = f"The runs differ in {listed(dict.fromkeys(map(_name, found)), 12)}."
    causes = dict.fromkeys(_name(one) for one in others if one.changes_predictions)
    if len(others) == len(found) or not causes:
        return Answer(RUNS, "info", "Their settings differ", text)
    action = Action(
        Harm.OTHER,
        "warning",
        f"Besides their weights, the runs differ in {listed(causes, 3)}.",
        "Check that you meant those differences.",
        detail="A change may come from these settings as well as from the weights.",
    )
    return Answer(RUNS, "warning", "More than the weights differ", text, [action])


def section(source: Source) -> Section | None:
    results = typed(CompareResults, source.summary)
    blocks: list[Block] = []
    for name, run in _by_name(results.runs).items():
        findings: list[Block] = [
            Finding(one["status"], one["topic"], "See that run's report.")
            if source.no_images
            else Finding(one["status"], one["text"], one["advice"])
            for one in run.warnings
        ]
        blocks += (
            [Fold(f"{name}: what its own report says to act on", findings)] if findings else []
        )
    if results.differences:
        blocks.append(Fold("Settings that differ", [_differences(results, source.no_images)]))
    return Section(RUNS, blocks) if blocks else None


def _differences(results: CompareResults, for_sharing: bool) -> Block:
    two = len(results.runs) == 2
    rows = (
        [
            _name(one) if two else f"{_name(one)}, in run {one.run}",
            one.section,
            _value(one.first),
            _value(one.second),
        ]
        for one in results.differences
    )
    columns = ["Setting", "Of", *(("A", "B") if two else ("Run 1", "That run"))]
    # A value may be a name of the user's.
    shown = 2 if for_sharing else len(columns)
    return table(columns[:shown], (row[:shown] for row in rows), words=shown)
