"""Paired differences of every metric, between two runs on the same images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.tabulating import LEAKAGE, UNSEEN, changes_table, nested
from heatproof.errors import UsageError
from heatproof.pipeline.analysis import Findings
from heatproof.runs.folder import RunFolder


def can_pair(folder: RunFolder) -> bool:
    return bool(folder.summary().get("evaluate")) and "probabilities" in folder.table_names()


def compare_performance(first: RunFolder, second: RunFolder, findings: Findings) -> None:
    ours, theirs = (folder.summary()["evaluate"] for folder in (first, second))
    classes = [name for name in ours["classes"] if name in theirs["classes"]]
    tables = [folder.table("probabilities") for folder in (first, second)]
    shared = tables[0]["id"][tables[0]["id"].isin(tables[1]["id"])]
    problem = None
    if not classes or ours["exclusive"] != theirs["exclusive"]:
        problem = "they share no class. Give both the same --classes or --output"
    elif shared.empty:
        problem = "they share no image. Run both on the same data and --split"
    else:
        before, after = (
            _scores(table.set_index("id").loc[shared].reset_index(), about, classes)
            for table, about in zip(tables, (ours, theirs), strict=True)
        )
        if not np.array_equal(before.truth, after.truth, equal_nan=True):
            problem = "some images have other labels. Run both with the same labels"
        elif before.exclusive and not before.truth.any(1).all():
            problem = "one lacks a class that the images have. Give both the same --classes"
    if problem:
        raise UsageError(f"{first.path} and {second.path} cannot be paired: {problem}.")
    table = findings.tables["performance_changes"] = changes_table(_pairs(before, after))
    findings.summary["performance"] = nested(
        table, ("first", "second", "difference", "low", "high")
    )
    splits = list(before.rows["split"].unique())
    findings.summary["evaluate"] = {"classes": classes, "lead": ours["lead"], "splits": splits}


def _scores(table: pd.DataFrame, about: dict[str, Any], classes: list[str]) -> Scores:
    thresholds = dict(zip(about["classes"], about["thresholds"], strict=True))
    ordered = np.array([thresholds[name] for name in classes], float)
    return Scores.of_table(table, classes, about["exclusive"], ordered)


def _pairs(first: Scores, second: Scores) -> Iterator[tuple[dict[str, Any], Scores, Scores]]:
    for split in first.rows["split"].unique():
        where = {"split": split, "level": "image", "column": None, "value": None}
        before, after = (scores.take(first.rows["split"] == split) for scores in (first, second))
        yield where, before, after
        same_patients = before.rows["group"].equals(after.rows["group"])
        if same_patients and (ours := before.by_patient()) and (theirs := after.by_patient()):
            yield where | {"level": "patient"}, ours, theirs
        unseen = before.rows["leak"].isna() & after.rows["leak"].isna()
        if unseen.any() and not unseen.all():
            part = where | {"column": LEAKAGE, "value": UNSEEN}
            yield part, before.take(unseen), after.take(unseen)
