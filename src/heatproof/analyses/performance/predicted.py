"""Each image's number or grade, as a finished `evaluate` has it."""

import numpy as np
import pandas as pd

from heatproof.analyses.performance.scores import Scores
from heatproof.store.folder import RunFolder
from heatproof.task import Task


def predicted_values(folder: RunFolder, task: Task) -> pd.DataFrame:
    """`id`, `label`, `predicted`, and the `value`: the number or the expected grade."""
    if not task.has_classes:
        rows = folder.table("values", ["id", "label", "predicted"])
        return rows.assign(value=rows["predicted"])
    names = np.array(task.classes)
    scores = Scores.of_table(folder.table("probabilities"), task, np.full(len(names), np.nan))
    return scores.rows[["id"]].assign(
        label=names[scores.truth.argmax(1)],
        predicted=names[scores.called.argmax(1)],
        value=scores.probability @ np.arange(len(names)),
    )
