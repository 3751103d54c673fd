"""Tables and figures for a paper. A cell holds an estimate with its interval."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pandas as pd

from heatproof.analyses.performance.curves_page import WITH_BANDS, curve_charts
from heatproof.analyses.performance.results import EvaluateResults, Evaluation
from heatproof.analyses.performance.subgroups_page import paper_charts
from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.evidence.attributes.wording import by_harm, figure
from heatproof.evidence.figures import BY_NAME, LEAKAGE, TRAINING, spelt
from heatproof.report.blocks import Chart
from heatproof.report.charts import svg
from heatproof.report.paper_tables import table_files
from heatproof.report.words import MISSING, Entry, counted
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
_OF_GROUPS = ("auroc", "sensitivity", "specificity", "ppv", "npv")
_OF_ERRORS = ("kappa", "grade_error", "mae", "rmse", "bias")
_GAP = "\N{DAGGER}"
_OF_GAPS = f" {_GAP} It differs from the rest of its split, after Bonferroni's correction for {{}}."
_OF_ATTRIBUTES = (
    " Within groups, AUROC counts only pairs of images that share the attribute's value. Alone, "
    "the attribute takes the model's place."
)


def paper_files(results: EvaluateResults, tables: Mapping[str, pd.DataFrame], task: Task) -> Files:
    about, rows = results.evaluate, tables["performance"]
    # One class's figures mirror the other's, and their mean is neither's.
    if task.kind == "classes" and len(task.classes) == 2:
        rows = rows[
            rows["class"].isin([task.positive_name] if task.positive_name else task.classes)
        ]
    note = _NOTE + (_MARKED if rows["chose_threshold"].any() else "")
    whole = rows["column"].isna() | (rows["column"] == LEAKAGE)
    files = _performance(rows[whole], task, about.shortcuts, note)
    if len(groups := rows[~whole & (rows["column"] != TRAINING)]):
        files |= _subgroups(groups, about, note)
    sets = curve_charts(tables["curves"], about).values() if "curves" in tables else ()
    charts = [chart for own in sets for chart in own[: len(WITH_BANDS)]] + paper_charts(results)
    return files | {f"paper/{chart.name}.svg": partial(_drawn, chart) for chart in charts}


def _drawn(chart: Chart) -> bytes | None:
    return svg(chart.draw, chart.name).encode("utf-8", "replace")


def _subgroups(rows: pd.DataFrame, about: Evaluation, note: str) -> Files:
    """Over all classes there is only the size of the errors: groups differ in their classes."""
    of_errors = rows["metric"].isin(_OF_ERRORS)
    rows = rows[of_errors | (rows["class"].notna() & rows["metric"].isin(_OF_GROUPS))]
    gaps = {
        (gap.split, gap.column, value, gap.class_, gap.metric)
        for gap in about.gaps
        for value in (gap.value, gap.other)
    }
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows.to_dict("records"):
        class_ = None if pd.isna(row["class"]) else row["class"]
        front = {"Split": row["split"], "Column": row["column"], "Group": row["value"]}
        front |= _class_and_counts(row)
        mark = _MARK if row["chose_threshold"] else ""
        if (row["split"], row["column"], row["value"], class_, row["metric"]) in gaps:
            mark += _GAP
        line = lines.setdefault(tuple(front.values()), front)
        line[BY_NAME[row["metric"]].title] = spelt(row, row["metric"], shares="fine") + mark
    cells = pd.DataFrame(lines.values()).fillna(MISSING)
    if about.kind == "number":
        cells = cells.assign(Class=about.classes[0]).drop(columns="Positive")
        cells = cells.rename(columns={"Class": "Label"})
    note += _OF_GAPS.format(counted(about.gap_tests, "comparison")) if gaps else ""
    if any(split.leaked for split in about.splits):
        note += " Leaked images are included."
    return table_files("paper/subgroups", cells, note, words=4) if lines else {}


def _class_and_counts(row: Entry) -> dict[str, str]:
    return {
        "Class": "All classes" if pd.isna(row["class"]) else row["class"],
        "N": str(row["cases"]),
        "Positive": "" if pd.isna(row["positives"]) else str(row["positives"]),
    }


def _performance(
    rows: pd.DataFrame, task: Task, shortcuts: Sequence[AttributeShortcut], note: str
) -> Files:
    cells = _cells(rows)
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
        front = {"Split": split, "Level": row["level"]} | _class_and_counts(row)
        line = lines.setdefault(tuple(front.values()), front)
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
