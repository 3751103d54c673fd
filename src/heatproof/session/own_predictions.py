"""`--predictions`: is the model run here as its user runs it?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.data.items import Item
from heatproof.data.labels.ordered_predictions import OrderedFile
from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.opened import OpenModel
from heatproof.evidence.predicting import PredictStage

_CHECKED = 256
# Of a probability, or as a share of the deviation of the user's numbers.
_TOLERANCE = 0.02


@dataclass(frozen=True)
class _Theirs:
    what: str
    by_image: dict[str, np.ndarray]
    tolerance: float = _TOLERANCE


def check_predictions(bench: Bench, path: str) -> str:
    """Stop unless the user's own predictions come out here too; else say how closely."""
    model, items = bench.model, list(bench.corpus.selection.items.values())
    theirs = _read(path, model, items)
    shared = [name for name in bench.images["id"] if name in theirs.by_image][:_CHECKED]
    if not shared:
        raise UsageError(f"{path} names none of the images in use. Give --split the one it is for.")
    differences = {}
    for place, record in bench.run(PredictStage(bench.loader), bench.indexed(shared), "Checking"):
        ours = (
            bench.network.decision.own(record["probabilities"])
            if model.task.has_classes
            else record["value"]
        )
        differences[shared[place]] = np.abs(ours - theirs.by_image[shared[place]]).max()
    gaps = pd.Series(differences, dtype=float)
    if gaps.empty or not gaps.max() <= theirs.tolerance:
        detail = f", by up to {gaps.max():.3f} on {gaps.idxmax()}" if gaps.notna().any() else ""
        other = {"number": "the units of the model's output", "grades": "--task, --classes"}
        raise HeatproofError(
            f"heatproof's {theirs.what} differ from those in {path} on "
            f"{len(shared) - int((gaps <= theirs.tolerance).sum())} of {len(shared)} "
            f"images{detail}. It used: {model.details.preprocessing.describe()}. Correct "
            f"{other.get(model.task.kind, '--classes')} and the preprocessing, or give --transform."
        )
    what = theirs.what.capitalize()
    return f"{what} match your own on {len(gaps)} images, to within {gaps.max():.1g}."


def _read(path: str, model: OpenModel, items: Sequence[Item]) -> _Theirs:
    if not model.task.quantity:
        found = ProbabilityFile(path).by_image(items, model.classes, model.details.aliases)
        return _Theirs("probabilities", found)
    file = OrderedFile(path)
    if not model.task.has_classes:
        column = file.predicted_column()
        rows, _ = file.rows_of(items, [column], unlocated=False)
        numbers = file.numbers(column, [*rows.values()])
        # Whole numbers were rounded, and a lone one has no deviation.
        least = 1e-3 * np.abs(numbers).max(initial=0) if (numbers % 1).any() else 0.5
        tolerance = max(least, _TOLERANCE * numbers.std()) if rows else 0
        return _Theirs("numbers", dict(zip(rows, numbers, strict=True)), tolerance)
    if not (columns := file.grade_columns(model.classes)):
        raise UsageError(
            f"{path} has no probabilities of the grades, and only those can be checked against "
            "the model. Save them, or leave out --predictions."
        )
    rows, _ = file.rows_of(items, columns.values(), unlocated=False)
    conditional = model.network.decision.task == "ordinal-conditional"
    values = file.grade_probabilities(columns, [*rows.values()], model.classes, conditional)
    return _Theirs("probabilities", dict(zip(rows, values, strict=True)))
