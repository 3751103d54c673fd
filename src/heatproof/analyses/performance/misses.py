"""Which classes the model misses too often, and on which images."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from heatproof.analyses.performance.results import Concern
from heatproof.stats import Estimate, share_interval
from heatproof.task import Task

_FEWEST = 5
# A disease is missed if under the first share is found, and clearly under the second.
TOO_FEW_FOUND, _ENOUGH_FOUND = 0.8, 0.9
_PICTURED = 10


def missed(
    task: Task, name: str, found: Estimate, images: int, split_number: int = 0
) -> Iterator[Concern]:
    """An absence, or a grade, is missed only if under half is found."""
    absence = task.seems_absent(task.classes.index(name))
    is_disease = not absence and task.kind != "grades"
    is_often = is_disease and found.mean < TOO_FEW_FOUND and found.high < _ENOUGH_FOUND
    if images >= _FEWEST and (found.mean < 0.5 or is_often):
        figure = found.mean, found.low, found.high
        yield Concern("missed", name, "sensitivity", *figure, split_number, images, absence)


def missed_classes(task: Task, labelled: pd.DataFrame) -> Iterator[Concern]:
    """From each image's `truth` and `predicted`, which are indices, and its `unit`."""
    for _, rows in labelled.groupby("truth"):
        found = share_interval(rows["truth"] == rows["predicted"], rows["unit"])
        yield from missed(task, task.classes[rows["truth"].iloc[0]], found, len(rows))


def calls_of(probabilities: pd.DataFrame, classes: Sequence[str], exclusive: bool) -> pd.DataFrame:
    """A row for each label of each image to quote, as in the table of predictions. The least
    probable labels come first."""
    # By place, since a page for sharing has other names for the classes.
    truth, chance, called = (
        probabilities.filter(regex=f"^{side}:").to_numpy()
        for side in ("label", "probability", "called")
    )
    leaked = probabilities["leak"].notna()
    quoted = ~leaked | leaked.groupby(probabilities["split"]).transform("all")
    image, place = np.nonzero((truth == 1) & quoted.to_numpy()[:, None])
    names = np.array(classes, object)
    other = np.where(called.any(1), names[called.argmax(1)], "another class")[image]
    said = np.where(
        called[image, place], names[place], other if exclusive else "no " + names[place]
    )
    rows = probabilities[["id", "split", "unit"]].iloc[image]
    rows = rows.assign(label=names[place], predicted=said, label_probability=chance[image, place])
    return rows.sort_values("label_probability", kind="stable")


def mistakes(calls: pd.DataFrame, label: str | None = None) -> pd.DataFrame:
    wrong = calls[calls["label"] != calls["predicted"]]
    return wrong if label is None else wrong[wrong["label"] == label]


def pictured(wrong: pd.DataFrame) -> pd.DataFrame:
    """The surest of each class in turn. A patient, or a set of copies, is shown once."""
    apart = wrong.drop_duplicates("unit")
    return apart.assign(turn=apart.groupby("label").cumcount()).nsmallest(_PICTURED, "turn")
