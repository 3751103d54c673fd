"""The table for a paper: each estimate with its interval in one cell."""

from collections.abc import Iterator, Sequence

import pandas as pd

from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.evidence.attributes.wording import by_harm, figure
from heatproof.evidence.figures import BY_NAME, LEAKAGE, spelt
from heatproof.report.paper_tables import table_files
from heatproof.report.words import MISSING
from heatproof.store.writer import Files
from heatproof.task import Task

_MARK = "*"
_NOTE = "Brackets hold 95% intervals, for which related images count as one."
_MARKED = f" {_MARK} The threshold was chosen on this split, which flatters the figure."
_NOTES = {
    "number": " An error is the prediction less the label. The slope is that of the label on the "
    "prediction. The figures of the mean are those of always answering the mean label.",
}
_UNSEEN = " without leaks"
_OF_ATTRIBUTES = (
    " Within groups, AUROC counts only pairs of images that share the attribute's value. Alone, "
    "the attribute takes the model's place."
)


def paper_files(
    table: pd.DataFrame, task: Task, shortcuts: Sequence[AttributeShortcut] = ()
) -> Files:
    rows = table[table["column"].isna() | (table["column"] == LEAKAGE)]
    # One class's figures mirror the other's, and their mean is neither's.
    if task.kind == "classes" and len(task.classes) == 2:
        rows = rows[
            rows["class"].isin([task.positive_name] if task.positive_name else task.classes)
        ]
    cells, note = _cells(rows), _NOTE + (_MARKED if rows["chose_threshold"].any() else "")
    note += _NOTES.get(task.kind, "")
    if not task.has_classes:
        cells = cells.assign(Class=task.classes[0]).drop(columns="Positive")
    if lines := list(_within_groups(shortcuts, cells)):
        cells = pd.concat([cells, pd.DataFrame(lines)]).fillna(MISSING)
        note += _OF_ATTRIBUTES
    cells = cells if task.has_classes else cells.rename(columns={"Class": "Label"})
    return table_files("paper/performance", cells, note)


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    alone = table["class"].nunique() == 1
    for row in table.to_dict("records"):
        if alone and pd.isna(row["class"]):
            continue
        split = row["split"] + (_UNSEEN if pd.notna(row["column"]) else "")
        name = "All classes" if pd.isna(row["class"]) else row["class"]
        positives = "" if pd.isna(row["positives"]) else str(row["positives"])
        front = {"Split": split, "Level": row["level"], "Class": name, "N": str(row["cases"])}
        line = lines.setdefault((*front.values(), positives), front | {"Positive": positives})
        mark = _MARK if row["chose_threshold"] else ""
        line[BY_NAME[row["metric"]].title] = spelt(row, row["metric"], shares="fine") + mark
    return pd.DataFrame(lines.values()).fillna(MISSING)


def _within_groups(
    rows: Sequence[AttributeShortcut], cells: pd.DataFrame
) -> Iterator[dict[str, str]]:
    """Two more lines for each attribute that the model follows, or may. They are of the leading
    split."""
    for row in by_harm(rows):
        if row.verdict in ("followed", "untestable", "unclear"):
            first = cells["Split"].iloc[0]
            split = next(name for name in (f"{first}{_UNSEEN}", first) if name in {*cells["Split"]})
            parts = {"auroc_within": "within groups of {}", "auroc_alone": "{} alone"}
            for name, part in parts.items():
                yield {
                    "Split": f"{split}, {part.format(row.description)}",
                    "Level": "image",
                    "Class": row.target,
                    "N": str(row.images),
                    BY_NAME["auroc"].title: figure(row, name),
                }
