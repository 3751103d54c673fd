"""The second stage: the network's probabilities for each image."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.models.network import Network
from heatproof.pipeline.indexing import Indexed, Loader
from heatproof.pipeline.runner import Records
from heatproof.pipeline.stage import NOT_FINITE, Outcome, Stage


def probabilities(network: Network, x: Tensor) -> Tensor:
    with torch.no_grad():
        batches = network.in_batches(lambda rows: network(x[rows]), len(x), x.shape[1:])
    return network.decision.probabilities(torch.cat(batches)).cpu()


@dataclass(frozen=True)
class PredictStage(Stage):
    loader: Loader

    name = "predict"

    def load(self, subject: Indexed) -> Tensor:
        return self.loader.input(subject)

    def compute(
        self, network: Network, subjects: list[Indexed], loaded: list[Tensor]
    ) -> list[Outcome]:
        rows = probabilities(network, torch.stack(loaded)).numpy()
        return [{"probabilities": row} if np.isfinite(row).all() else NOT_FINITE for row in rows]


def outcomes(images: pd.DataFrame, records: Records) -> pd.DataFrame:
    """`images` with class indices `predicted` and `rival` (the strongest class but the true one),
    and with `confidence` and `truth_probability`."""
    truths, rows = images["truth"].to_numpy(), {}
    for place, record in records:
        row, truth = record["probabilities"], truths[place]
        rows[place] = {
            "predicted": int(row.argmax()),
            "confidence": float(row.max()),
            "truth_probability": float(row[truth]) if truth >= 0 else np.nan,
            "rival": int(np.where(np.arange(len(row)) == truth, -1, row).argmax()),
        }
    found = pd.DataFrame.from_dict(rows, orient="index")
    return images.reset_index(drop=True).join(found, how="inner").reset_index(drop=True)
