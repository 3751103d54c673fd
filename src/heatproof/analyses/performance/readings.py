"""For each kind of task, how a predictions file and the labels become scores."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from heatproof.analyses.performance import gathering
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.data.labels.classes import truths_of
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.data.labels.numbers import numbers_of
from heatproof.data.labels.ordered_predictions import OrderedFile
from heatproof.data.labels.probabilities import ClassColumns, ProbabilityFile
from heatproof.data.labels.quantities import label_column
from heatproof.data.sources import ImageSet
from heatproof.errors import UsageError, some
from heatproof.evidence.options import Scope
from heatproof.task import KINDS, Kind, Task


@dataclass(frozen=True)
class Reading:
    """The file's `columns` in use. Both functions take images with their id and label, and
    `scores` also needs each one's `line` in the file."""

    columns: Collection[int | None]
    scores: Callable[[pd.DataFrame], Scores | Values]
    truth: Callable[[pd.DataFrame], np.ndarray]


def read_findings(
    file: ProbabilityFile,
    columns: ClassColumns,
    findings: FindingLabels,
    scope: Scope,
    threshold: float | None,
) -> Reading:
    if scope.positive_class is not None:
        raise UsageError("each --output is a positive class. Leave --positive-class out.")
    used = [columns[name] for name in findings.names]

    def scores(rows: pd.DataFrame) -> Scores:
        chances = file.values(used, rows["line"].tolist(), exclusive=False)
        truth, odds = findings.truth(rows["id"]), _log_odds(chances, used)
        return gathering.of_findings(rows, findings.names, threshold, truth, odds, chances)

    return Reading(used, scores, lambda rows: findings.truth(rows["id"]))


def read_labelled(
    file: OrderedFile,
    images: ImageSet,
    classes: list[str] | None,
    scope: Scope,
    threshold: float | None,
    task: str | None,
) -> Reading:
    """For images that have one label each. `task` is the user's --task."""
    labels = sorted({item.label for item in images.items if item.label is not None})
    if not labels:
        raise UsageError(f"{images.name} has no labels to evaluate the predictions against.")
    kind: Kind = KINDS[task] if task else "classes"
    if kind == "number":
        if scope.positive_class or scope.negative_class or threshold or len(classes or ()) > 1:
            raise UsageError("a number has no classes and no threshold. Leave that option out.")
        name = classes[0] if classes else label_column(images.sheets) or "value"
        return _of_number(file, labels, Task.of_number(name))

    def task_of(names: list[str], lone_output: int | None = None) -> Task:
        return Task.of_classes(
            names,
            lambda name, positive: truths_of([name], names, positive)[name],
            positive_class=scope.positive_class,
            negative_classes=scope.negative_class,
            lone_output=lone_output,
            threshold=threshold,
            kind=kind,
        )

    if kind == "classes":
        columns = file.of_classes(classes, labels)
        used = list(columns.values())
        given = [at for at, column in enumerate(used) if column is not None]
        own = task_of(list(columns), given[0] if len(given) == 1 else None)
        return _of_classes(own, labels, used, lambda lines: file.values(used, lines, True))
    by_grade = file.grade_columns(classes or ())
    grades = classes or file.grades(labels, by_grade)
    if len(grades) < 2:
        raise UsageError("there is only one grade. Give --classes with all, the lowest first.")
    if not classes and len(grades) > len(set(numbers_of(labels).values())):
        images.notes.append(
            f"The grades are taken to be {some(grades, 12)}, though the labels lack some of them. "
            "If the scale is another, give --classes."
        )
    if by_grade:
        conditional = task == "ordinal-conditional"
        return _of_classes(
            task_of(grades),
            labels,
            by_grade.values(),
            lambda lines: file.grade_probabilities(by_grade, lines, grades, conditional),
        )
    column, certain = file.predicted_column(), np.eye(len(grades))
    return _of_classes(
        task_of(grades),
        labels,
        [column],
        lambda lines: certain[file.predicted_grades(column, lines, grades)],
        has_probabilities=False,
    )


def _of_number(file: OrderedFile, labels: list[str], task: Task) -> Reading:
    column, sizes = file.predicted_column(), numbers_of(labels)

    def scores(rows: pd.DataFrame) -> Values:
        predicted = file.numbers(column, rows["line"].tolist())
        return Values.of(rows, task, rows["label"].map(sizes), predicted)

    return Reading([column], scores, lambda rows: rows["label"].map(sizes).to_numpy(float)[:, None])


def _of_classes(
    task: Task,
    labels: list[str],
    columns: Collection[int | None],
    probabilities: Callable[[list[int]], np.ndarray],
    has_probabilities: bool = True,
) -> Reading:
    truths = truths_of(labels, task.classes, task.positive)
    had = np.array([*truths.values()])

    def labelled(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(truth=rows["label"].map(truths))

    def scores(rows: pd.DataFrame) -> Scores:
        chances = probabilities(rows["line"].tolist())
        found = gathering.of_classes(
            labelled(rows), task, _log_odds(chances, columns), had, chances
        )
        return replace(found, has_probabilities=has_probabilities)

    return Reading(columns, scores, lambda rows: gathering.class_truth(labelled(rows), task, had))


def _log_odds(probability: np.ndarray, columns: Collection[int | None]) -> np.ndarray:
    """A class with no column takes the other's, since 1 less a tiny probability rounds to 1."""
    odds = logit(probability)
    return (
        np.where([at is None for at in columns], -odds[:, ::-1], odds) if None in columns else odds
    )
