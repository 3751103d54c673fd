"""The settings in which the compared runs differ: any of them may be the cause of a change."""

from heatproof.analyses.comparison.results import CompareResults, SettingDifference
from heatproof.files import typed
from heatproof.report.blocks import Section, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import Entry, listed

_THE_MODEL = ("model_weights", "what the model computes")


def _name(difference: SettingDifference) -> str:
    return difference.name.replace("_", "-")


def _value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    return "not set" if value is None else "set" if value is True else str(value)


def _answer(summary: Entry) -> Answer | None:
    found = typed(CompareResults, summary).differences
    others = [one for one in found if one.name not in _THE_MODEL]
    if not others:
        return None
    both = len(others) < len(found) and any(one.changes_predictions for one in others)
    return Answer(
        "How do the runs' settings differ?",
        "warning" if both else "info",
        f"They differ in {listed(dict.fromkeys(map(_name, found)), 12)}.",
        "A change may come from these settings as well as from the model." if both else "",
        "differences",
    )


def _section(source: Source) -> Section | None:
    results = typed(CompareResults, source.summary)
    if not (found := results.differences):
        return None
    two = len(results.runs) == 2
    rows = (
        [
            _name(one) if two else f"{_name(one)}, in run {one.run}",
            one.section,
            _value(one.first),
            _value(one.second),
        ]
        for one in found
    )
    columns = ["Setting", "Of", *(("A", "B") if two else ("Run 1", "That run"))]
    # A value may be a name of the user's.
    shown = 2 if source.no_images else len(columns)
    block = table(columns[:shown], (row[:shown] for row in rows), words=shown)
    return Section("differences", "Settings that differ", [block])


PAGE = Page([_answer], [_section], shareable={"differences": "section name"})
