"""Is the model run as it was trained?"""

from typing import Any

import numpy as np
import pandas as pd

from heatproof import metrics
from heatproof.errors import some
from heatproof.pipeline.bench import Bench
from heatproof.pipeline.predicting import has_skill
from heatproof.report.answer import Answer
from heatproof.report.words import Entry

_FEWEST_TO_WARN = 8
# Probabilities that differ by less differ by rounding alone.
_SAME = 1e-6


def constant(images: pd.DataFrame) -> str | None:
    same = images["predicted"].nunique() == 1 and np.ptp(images["confidence"]) < _SAME
    # A sure model also gives 1 to every image of one class.
    telling = images["confidence"].iloc[0] < 1 - _SAME or images["truth"].nunique() > 1
    if not same or not telling or images["pixel_hash"].nunique() < 2:
        return None
    return (
        "The model's output is constant: every image gets the same probabilities, so its heatmaps "
        "can show nothing. Check the weights, and --mean and --std."
    )


def suspicion(bench: Bench, labelled: pd.DataFrame) -> dict[str, Any]:
    """Signs that the model is not being run as it was trained."""
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    classes, right = bench.model.classes, (truth == predicted).mean()
    weak = metrics.near_chance(truth, predicted, len(classes))
    order = metrics.fitting_order(truth, predicted, classes)
    warning, wrong = constant(labelled), "the class order or the preprocessing is probably wrong."
    if order and not warning:
        listed = some(order[0], 30).replace(", ", ",")
        warning = (
            f"Accuracy is {right:.0%}: {wrong} With --classes {listed} it would be {order[1]:.0%}."
        )
    elif weak and not warning and len(labelled) >= _FEWEST_TO_WARN and not has_skill(labelled):
        warning = (
            "With every class counting equally, accuracy is "
            f"{metrics.balanced_accuracy(truth, predicted):.0%}, near chance "
            f"({metrics.chance(truth, len(classes)):.0%}): {wrong} No other class order fits, so "
            "check --size, --mean, --std and --preprocess."
        )
    return {"near_chance": weak, "warning": warning, "fitting_order": order and order[0]}


def set_up(summary: Entry) -> Answer | None:
    warning = (summary.get("classification") or {}).get("warning")
    if not warning:
        return None
    advice = "Fix this first: every other result on the model rests on it."
    return Answer(
        "Is the model run as it was trained?", "serious", warning, advice, "accuracy", first=True
    )
