"""Paired differences of every metric, between two runs on the same images."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from heatproof.analyses.performance.patients import by_patient
from heatproof.analyses.performance.results import Evaluation, Pairing
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.tabulating import Pair, changes_table, nested
from heatproof.analyses.performance.values import Values
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.figures import BY_PATIENT, LEAKAGE, UNSEEN
from heatproof.files import typed
from heatproof.store.folder import RunFolder
from heatproof.task import Task


def can_pair(folder: RunFolder) -> bool:
    about = folder.summary().get("evaluate") or {}
    return bool(about) and _table_name(about.get("kind")) in folder.table_names()


def _table_name(kind: str | None) -> str:
    return "values" if kind == "number" else "probabilities"


def compare_performance(first: RunFolder, second: RunFolder, findings: Findings) -> None:
    summaries = [folder.summary() for folder in (first, second)]
    ours, theirs = (typed(Evaluation, summary["evaluate"]) for summary in summaries)
    classes = [name for name in ours.classes if name in theirs.classes]
    tables = [first.table(_table_name(ours.kind)), second.table(_table_name(theirs.kind))]
    with_probabilities = ours.has_probabilities and theirs.has_probabilities
    # A number's name is only its column's.
    classes = ours.classes if ours.kind == "number" else classes
    shared = tables[0]["id"][tables[0]["id"].isin(tables[1]["id"])]
    problem = None
    if {ours.kind, theirs.kind} & {"grades", "number"} and ours.kind != theirs.kind:
        problem = "they are for different tasks. Give both the same --task"
    elif ours.kind == "grades" and ours.classes != theirs.classes:
        problem = "their grades differ. Give both the same --classes"
    elif not classes or ours.exclusive != theirs.exclusive:
        problem = "they share no class. Give both the same --classes or --output"
    elif shared.empty:
        problem = "they share no image. Run both on the same data and --split"
    else:
        task = _task(ours, classes, summaries)
        before, after = (
            _scores(
                table.set_index("id").loc[shared].reset_index(), about, task, with_probabilities
            )
            for table, about in zip(tables, (ours, theirs), strict=True)
        )
        if not np.array_equal(before.truth, after.truth, equal_nan=True):
            problem = "some images have other labels. Run both with the same labels"
        elif before.task.exclusive and not before.truth.any(1).all():
            problem = "one lacks a class that the images have. Give both the same --classes"
    if problem:
        raise UsageError(f"{first.path} and {second.path} cannot be paired: {problem}.")
    # Figures by patient need all of each patient's images.
    whole = [
        split
        for split, ids in tables[0].groupby("split")["id"]
        if all(BY_PATIENT in summary["performance"].get(split, ()) for summary in summaries)
        and set(ids) == set(tables[1]["id"][tables[1]["split"] == split])
    ]
    table = findings.tables["performance_changes"] = changes_table(_pairs(before, after, whole))
    findings.summary["performance"] = nested(
        table, ("first", "second", "difference", "low", "high", "cases")
    )
    findings.summary["evaluate"] = Pairing(
        classes=classes,
        kind=before.task.kind,
        has_probabilities=with_probabilities,
        exclusive=before.task.exclusive,
        positive=before.task.positive if before.task.exclusive else 0,
        lead=ours.lead,
        splits=list(before.rows["split"].unique()),
        images=len(shared),
        left_out={"unpaired": sum(map(len, tables)) - 2 * len(shared)},
    )


def _task(about: Evaluation, classes: list[str], summaries: list[dict[str, Any]]) -> Task:
    """The positive class is the one that either run has, unless they disagree."""
    if about.kind == "number":
        return Task.of_number(classes[0])
    if not about.exclusive:
        return Task.of_findings(classes)
    tasks = [Task.of_summary(summary) for summary in summaries]
    named = {task.positive_name for task in tasks} & set(classes)
    positive = classes.index(str(named.pop())) if len(named) == 1 and len(classes) == 2 else None
    absent = {task.classes[index] for task in tasks for index in task.absences}
    absences = tuple(at for at, name in enumerate(classes) if name in absent)
    return Task(about.kind or "classes", tuple(classes), positive, absences)


def _scores(
    table: pd.DataFrame, about: Evaluation, task: Task, with_probabilities: bool
) -> Scores | Values:
    if not task.has_classes:
        return Values.of(table, task, table["label"], table["predicted"])
    # A summary cannot hold the infinite log odds of a threshold of 0 or 1.
    cuts = logit(np.array(about.thresholds, float))
    exact = np.array(about.threshold_log_odds, float)
    places = [about.classes.index(name) for name in task.classes]
    scores = Scores.of_table(table, task, np.where(np.isnan(exact), cuts, exact)[places])
    return replace(scores, has_probabilities=with_probabilities)


def _pairs(first: Scores | Values, second: Scores | Values, whole: list[Any]) -> Iterator[Pair]:
    for split in first.rows["split"].unique():
        where = {"split": split, "level": "image", "column": None, "value": None}
        before, after = (scores.take(first.rows["split"] == split) for scores in (first, second))
        yield where, before, after
        same_patients = split in whole and before.rows["group"].equals(after.rows["group"])
        if same_patients and (ours := by_patient(before)) and (theirs := by_patient(after)):
            yield where | {"level": "patient"}, ours, theirs
        unseen = before.rows["leak"].isna() & after.rows["leak"].isna()
        if unseen.any() and not unseen.all():
            part = where | {"column": LEAKAGE, "value": UNSEEN}
            yield part, before.take(unseen), after.take(unseen)
