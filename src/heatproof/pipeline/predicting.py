"""The second stage: the network's probabilities for each image."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.data.labels.predictions import read_predictions
from heatproof.errors import HeatproofError, UsageError
from heatproof.models.network import Network
from heatproof.pipeline.indexing import Loader, Source
from heatproof.pipeline.stage import Failure, Outcome, Stage
from heatproof.runs.parts import Record

if TYPE_CHECKING:
    from heatproof.jobs.context import Context

NOT_FINITE = Failure("the model gave NaN or infinity for it.")

_CHECKED_PREDICTIONS = 256
_TOLERANCE = 0.02


def probabilities(network: Network, x: Tensor) -> Tensor:
    with torch.no_grad():
        batches = network.in_batches(lambda rows: network(x[rows]), len(x), x.shape[1:])
    return torch.cat(batches).softmax(1).cpu()


@dataclass(frozen=True)
class _PredictStage(Stage):
    loader: Loader

    name = "predict"

    def load(self, subject: Source) -> Tensor:
        return self.loader.input(subject)

    def compute(
        self, network: Network, subjects: list[Source], loaded: list[Tensor]
    ) -> list[Outcome]:
        rows = probabilities(network, torch.stack(loaded)).numpy()
        return [{"probabilities": row} if np.isfinite(row).all() else NOT_FINITE for row in rows]


def predict(context: "Context", images: pd.DataFrame) -> pd.DataFrame:
    """`images` with class indices `predicted` and `rival` (the strongest class but the true one),
    and with `confidence` and `truth_probability`. Those that the model fails on are left out."""
    tasks = context.tasks(images["id"])
    parts = context.runner.run(_PredictStage(context.loader), tasks, "Predicting")
    ids = {task.key: task.name for task in tasks}
    truths = dict(zip(images["id"], images["truth"], strict=True))
    rows = [_outcome(ids[key], truths[ids[key]], record) for key, record in parts.records(ids)]
    if not rows:
        name, reason = list(context.runner.skipped.items())[-1]
        raise HeatproofError(f"no image could be predicted; {name}: {reason}")
    return images.merge(pd.DataFrame(rows), on="id")


def _outcome(name: str, truth: int, record: Record) -> Record:
    row = record["probabilities"]
    return {
        "id": name,
        "predicted": int(row.argmax()),
        "confidence": float(row.max()),
        "truth_probability": float(row[truth]) if truth >= 0 else np.nan,
        "rival": int(np.where(np.arange(len(row)) == truth, -1, row).argmax()),
    }


def check_predictions(context: "Context", path: str) -> str:
    """Stop unless the user's own probabilities come out here too; else say how closely."""
    known = context.details
    theirs = read_predictions(path, list(context.items.values()), context.classes, known.aliases)
    shared = [name for name in context.images["id"] if name in theirs][:_CHECKED_PREDICTIONS]
    if not shared:
        raise UsageError(f"{path} names none of the images in use. Give --split the one it is for.")
    rows = {}
    for name in shared:
        try:
            x = context.loader.input(context.source(name))
        except HeatproofError:
            continue
        rows[name] = probabilities(context.network, x[None])[0].numpy()
        if known.threshold is not None:
            # heatproof shifts the odds so that the class turns at 1/2; the user's are unshifted.
            odds = rows[name] * [1 - known.threshold, known.threshold]
            rows[name] = odds / odds.sum()
    gaps = pd.Series({name: np.abs(row - theirs[name]).max() for name, row in rows.items()})
    if gaps.empty or not gaps.max() <= _TOLERANCE:
        detail = f", by up to {gaps.max():.3f} on {gaps.idxmax()}" if gaps.notna().any() else ""
        raise HeatproofError(
            f"heatproof's probabilities differ from those in {path} on "
            f"{len(shared) - int((gaps <= _TOLERANCE).sum())} of {len(shared)} images{detail}. "
            f"It used: {known.preprocessing.describe()}. Correct --classes and the preprocessing, "
            "or give --transform."
        )
    return f"Probabilities match your own on {len(gaps)} images, to within {gaps.max():.1g}."
