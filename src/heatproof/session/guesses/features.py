"""Was a head fitted on the features that it is given, or on others of the same width?"""

import numpy as np
import torch
from torch import Tensor

from heatproof.errors import UsageError
from heatproof.models.classifier import Classifier, details
from heatproof.models.options import UNIT
from heatproof.models.run.engine import Engine
from heatproof.models.run.outputs import Decision
from heatproof.models.run.with_head import WithHead, chosen_features, features_of
from heatproof.session.guesses.evidence import CLEAR, Labels
from heatproof.session.guesses.sample import Sample

_IMAGES, _IMAGES_FOR_A_SCALER = 32, 16
# How many times nearer to what a scaler remembers other features must lie.
_FAR_NEARER = 2


def check_features(
    classifier: Classifier,
    engine: Engine,
    sample: Sample,
    labels: Labels | None,
    decision: Decision,
) -> None:
    """A scaler's memory of its features tells best, and otherwise the labels do."""
    known, network = details(classifier), engine.module
    head = known.options.head
    if head is None or "features" in known.stated or (head.moments is None and labels is None):
        return
    assert isinstance(network, WithHead)
    cases = sample.cases[: _IMAGES if head.moments is None else _IMAGES_FOR_A_SCALER]
    with torch.no_grad():
        inputs = (sample.input(case, known.preprocessing)[None] for case in cases)
        each = [features_of(network.backbone, engine.place(x)) for x in inputs]
        found = {name: torch.cat([one[name] for one in each]) for name in each[0]}
        candidates = {
            name: chosen_features(found, name)
            for prefix in ([UNIT] if head.unit else ["", UNIT])
            for name in (prefix + plain for plain in found)
            if found[name.removeprefix(UNIT)].shape[1] == network.head.in_features
        }
        if head.moments is not None:
            gaps = {name: _gap(rows, *head.moments) for name, rows in candidates.items()}
            best, why = min(gaps, key=gaps.__getitem__), "its scaler fits far better to"
            is_clear = _FAR_NEARER * gaps[best] < gaps[network.features]
        else:
            assert labels is not None
            fits = {
                name: labels.best_fit(decision.logits(network.head(rows)).double().cpu().numpy())
                for name, rows in candidates.items()
            }
            best, why = max(fits, key=fits.__getitem__), "it fits the labels far better on"
            is_clear = fits[best] > max(fits[network.features], 0) + CLEAR
    if is_clear:
        raise UsageError(
            f"on which features was the head fitted? The usual ones are {network.features}, but "
            f"{why} {best}. Give --features {best}, or the ones that are right."
        )


def _gap(rows: Tensor, mean: np.ndarray, deviation: np.ndarray) -> float:
    """How far the features' own mean and spread lie from these: each one's divergence, damped."""
    scaled = (rows.double().cpu().numpy() - mean) / deviation
    variance = scaled.var(0).clip(1e-6)
    return float(np.log1p(scaled.mean(0) ** 2 + variance - 1 - np.log(variance)).mean())
