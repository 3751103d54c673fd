"""The images of each shortcut: the table that a run keeps, and its lists in the case browser."""

from collections.abc import Collection

import pandas as pd

from heatproof.analyses.shortcuts.wording import cue_results, list_name, noun
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.wording import named
from heatproof.report.cases import CaseSet
from heatproof.report.source import Source

_TABLE = "shortcut_cases"


def enter_cases(findings: Findings, finding: int, ids: Collection[str]) -> None:
    if len(ids):
        rows = pd.DataFrame({"finding": finding, "id": list(ids)})
        findings.tables[_TABLE] = pd.concat([findings.tables.get(_TABLE), rows], ignore_index=True)


def case_lists(source: Source) -> list[CaseSet]:
    if not source.has(_TABLE):
        return []
    about = {
        cue.finding: (
            f"Images with the {noun(cue.kind)} that it takes for {cue.target}",
            "The search read a sample of each class, so other images may have it too.",
        )
        for cue in cue_results(source.summary).shortcuts or ()
    } | {
        row.finding: (
            f"Errors where {named(row)} misleads",
            f"Here {named(row)} points one way on {row.target}, and the label the other. The "
            "surest error is first.",
        )
        for row in attribute_rows(source.summary)
    }
    ids = source.table(_TABLE).groupby("finding")["id"].agg(list)
    return [
        CaseSet(list_name(finding), title, ids[finding], text=text)
        for finding, (title, text) in about.items()
        if finding in ids.index
    ]
