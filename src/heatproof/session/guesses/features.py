"""Was a head fitted on the features that it is given, or on others of the same width?"""

import numpy as np
import torch
from torch import Tensor

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import UsageError
from heatproof.models.classifier import Details
from heatproof.models.options import UNIT
from heatproof.models.run.engine import Engine
from heatproof.models.run.with_head import WithHead, chosen_features, features_of
from heatproof.session.guesses.evidence import CLEAR, Labels, nearness
from heatproof.session.guesses.search import Search

_IMAGES_FOR_LABELS, _IMAGES_FOR_A_SCALER = 32, 16
# How many times nearer to what a scaler remembers other features must lie.
_FAR_NEARER = 2


def check_features(known: Details, engine: Engine, search: Search, fed: Preprocessing) -> None:
    """A scaler's memory of its features tells best, and otherwise the labels do."""
    head, network = known.options.head, engine.module
    labels, sample = search.labels, search.trials.sample
    if head is None or "features" in known.stated or not isinstance(network, WithHead):
        return

    def candidates(count: int) -> dict[str, Tensor]:
        inputs = [engine.place(sample.input(case, fed)[None]) for case in sample.cases[:count]]
        return _same_width(network, inputs, [UNIT] if head.unit else ["", UNIT])

    with torch.no_grad():
        if head.moments is not None:
            found = candidates(_IMAGES_FOR_A_SCALER)
            gaps = {name: _gap(rows, *head.moments) for name, rows in found.items()}
            best = min(gaps, key=gaps.__getitem__)
            if _FAR_NEARER * gaps[best] < gaps[network.features]:
                raise _question(network.features, best, "its scaler")
        elif labels is not None:
            fits = {
                name: _fit(search.decision.logits(network.head(rows)), labels)
                for name, rows in candidates(_IMAGES_FOR_LABELS).items()
            }
            best = max(fits, key=fits.__getitem__)
            if fits[best] > max(fits[network.features], 0) + CLEAR:
                raise _question(network.features, best, "the labels")


def _same_width(network: WithHead, inputs: list[Tensor], prefixes: list[str]) -> dict[str, Tensor]:
    each = [features_of(network.backbone, x) for x in inputs]
    found = {name: torch.cat([one[name] for one in each]) for name in each[0]}
    names = [name for name in found if found[name].shape[1] == network.head.in_features]
    return {
        prefix + name: chosen_features(found, prefix + name)
        for prefix in prefixes
        for name in names
    }


def _gap(rows: Tensor, mean: np.ndarray, deviation: np.ndarray) -> float:
    """How far the features' own mean and spread lie from these: each one's divergence, damped."""
    scaled = (rows.cpu().double().numpy() - mean) / deviation
    variance = scaled.var(0).clip(1e-6)
    return float(np.log1p(scaled.mean(0) ** 2 + variance - 1 - np.log(variance)).mean())


def _fit(outputs: Tensor, labels: Labels) -> float:
    logits = outputs.cpu().double().numpy()
    if labels.centres is not None:
        return labels.best_fit(nearness(logits, labels.centres))
    # At one scale: a head that is too sure would otherwise fit better on any smaller features.
    centred = logits - logits.mean(1, keepdims=True)
    return labels.best_fit(centred / (centred.std() or 1))


def _question(usual: str, better: str, witness: str) -> UsageError:
    return UsageError(
        f"on which features was the head fitted? The usual ones are `{usual}`, but `{better}` "
        f"fit {witness} far better. Give --features {better}, or the ones that are right."
    )
