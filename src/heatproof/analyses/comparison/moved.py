"""The cases whose number or grade differs most between two runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heatproof.analyses.comparison.work import SUFFIXES, picture
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.store.folder import RunFolder
from heatproof.task import Task

_KINDS = {"grades": "grades", "number": "a number"}


def shared_task(folders: Sequence[RunFolder]) -> Task:
    """The first run's; refused if another run is of another kind, or has another scale."""
    first, *others = (Task.of_summary(folder.summary()) for folder in folders)
    for folder, other in zip(folders[1:], others, strict=True):
        ours, theirs = (_KINDS.get(task.kind, "classes") for task in (first, other))
        if ours != theirs:
            reason = f"the first predicts {ours}, and the second {theirs}. Give runs of one --task"
        elif first.kind == "grades" and first.classes != other.classes:
            reason = "their grades differ in name or order. Give both the same --classes"
        else:
            continue
        raise UsageError(f"{folders[0].path} and {folder.path} cannot be compared: {reason}.")
    return first


def enter_moved(
    folders: Sequence[RunFolder], predicted: Sequence[pd.DataFrame], task: Task, findings: Findings
) -> None:
    """Each run's table has `id`, `label`, `predicted`, and the `value` whose change is ranked."""
    (first, second), (ours, theirs) = folders, predicted
    both = ours.merge(theirs.drop(columns="label"), on="id", suffixes=SUFFIXES)
    both["difference"] = both.pop("value_second") - both.pop("value_first")
    both = both.sort_values("difference", key=np.abs, ascending=False, kind="stable")
    findings.tables["moved"] = both.reset_index(drop=True)
    if not task.has_classes:  # Those of grades are pictured as newly right or wrong.
        picture(first, second, both["id"][both["difference"] != 0], findings)
