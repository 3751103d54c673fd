"""Is the model run as it was trained?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof import metrics
from heatproof.agreement import is_constant
from heatproof.analyses.performance.results import CONSTANT, Classification
from heatproof.errors import some
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import has_skill
from heatproof.models.classifier import Details

_FEWEST_TO_WARN = 8
# Probabilities that differ by less differ by rounding alone.
_SAME = 1e-6
_UNCONFIRMED = (
    "the model is weak, or it is not fed as it was trained. No other class order fits, so check "
    "--size, --mean, --std and --preprocess."
)


def constant(images: pd.DataFrame) -> str | None:
    if "confidence" in images:
        answer, confidence = "probabilities", images["confidence"]
        same = images["predicted"].nunique() == 1 and np.ptp(confidence) < _SAME
        # A sure model also gives 1 to every image of one class.
        same &= confidence.iloc[0] < 1 - _SAME or images["truth"].nunique() > 1
    else:
        answer, same = "number", is_constant(images["value"].to_numpy())
    if not same or images["pixel_hash"].nunique() < 2:
        return None
    return (
        f"{CONSTANT}: every image gets the same {answer}, so its heatmaps "
        "can show nothing. Check the weights, and --mean and --std."
    )


def diagnosed(found: Classification, bench: Bench, labelled: pd.DataFrame) -> Classification:
    """With the signs that the model is not being run as it was trained."""
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    order = metrics.fitting_order(truth, predicted, bench.model.classes)
    found = replace(found, fitting_order=order[0] if order else None)
    if warning := constant(labelled):
        return replace(found, warning=warning)
    if order:
        listed = some(order[0], 30).replace(", ", ",")
        warning = (
            f"Accuracy is {found.accuracy:.0%}: the class order is probably wrong. With --classes "
            f"{listed} it would be {order[1]:.0%}."
        )
        return replace(found, warning=warning)
    if not found.near_chance or len(labelled) < _FEWEST_TO_WARN or has_skill(labelled):
        return found
    confirmation = _confirmation(bench.model.details)
    cause = f"the model is weak on these images. {confirmation}" if confirmation else _UNCONFIRMED
    warning = (
        f"With every class counting equally, accuracy is {found.balanced_accuracy:.0%}, near "
        f"chance ({found.chance:.0%}): {cause}"
    )
    return replace(found, weak=confirmation is not None, warning=warning)


def _confirmation(model: Details) -> str | None:
    """Why the preprocessing is not to blame."""
    guesses = model.guesses
    if guesses.published or guesses.better or guesses.random_weights:
        return None
    if model.published is not None and model.preprocessing.transform is None:
        return "It is run with the preprocessing that its weights come with."
    if guesses.fits and (guesses.batch_norm or guesses.labels == "training"):
        return "Its preprocessing passed the test against the model and the data."
    return None
