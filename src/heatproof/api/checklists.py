"""The items of two reporting checklists that a run gives evidence for."""

from collections.abc import Iterator

from heatproof.report.blocks import Block, Fold, table
from heatproof.report.words import MISSING, Entry

_NOTE = (
    "Evidence for an item is not compliance with it, and most items need more than a model and its "
    "data. CLAIM: Tejani et al., Radiology: Artificial Intelligence, 2024. TRIPOD+AI: Collins et "
    "al., BMJ, 2024."
)


def _items(summary: Entry) -> Iterator[tuple[object, str, str, str, str]]:
    """Whether there is evidence, the topic, its item in CLAIM and in TRIPOD+AI, and where it is."""
    check, evaluate = summary.get("check") or {}, summary.get("evaluate") or {}
    accuracy = (summary.get("classification") or {}).get("accuracy") is not None
    made, figures = "For the paper", "Performance"
    yield summary.get("model"), "Preprocessing of the images", "9", "7", made
    yield check, "Checks of the data's quality", "", "7", "Data"
    leaks = check and check["leaked"]["exact"] is not None
    yield leaks, "Whether the splits share images or patients", "20", "", "Data"
    yield True, "Software and versions", "23", "", made
    yield evaluate, "Measures of performance and their uncertainty", "28, 29", "12e", figures
    yield summary.get("stability"), "Robustness to small changes", "30", "", "Stability"
    yield summary.get("focus"), "Explanations, and their validation", "31", "", "Heatmaps"
    yield check, "Numbers of images used and left out", "35", "21", "Data; For the paper"
    yield evaluate or accuracy, "Performance, with intervals", "37, 38", "23a", figures
    yield evaluate.get("gap_tests"), "Performance in subgroups", "", "23a", figures
    tested = (summary.get("attribute_search") or {}).get("tested")
    yield tested, "Reliance on site, device and the like", "30", "23a", "Shortcuts"
    yield accuracy, "The wrong predictions", "39", "", "Cases"


def checklists(summary: Entry) -> list[Block]:
    if summary["kind"] != "audit":
        return []
    rows = (
        [topic, claim or MISSING, tripod or MISSING, where]
        for shown, topic, claim, tripod, where in _items(summary)
        if shown
    )
    columns = ["Evidence for", "CLAIM 2024", "TRIPOD+AI", "Section"]
    return [Fold("Reporting checklists", [table(columns, rows, _NOTE, words=4)])]
