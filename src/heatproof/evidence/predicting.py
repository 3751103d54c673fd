"""The second stage: the network's probabilities and embedding for each image."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof import metrics
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.models.network import Network
from heatproof.pictures import encode
from heatproof.runner.runner import Records
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.stats import auroc

_LOPSIDED = 2 / 3
# An AUROC that is surely above this is no accident of a wrong set-up.
_RANKS = 0.6


def probabilities(network: Network, x: Tensor) -> Tensor:
    with torch.no_grad():
        logits = network.in_batches(lambda at: network(x[at]), len(x), x.shape[1:])
    return network.decision.probabilities(torch.cat(logits).cpu())


@dataclass(frozen=True)
class PredictStage(Stage):
    """A record has the `probabilities`, the `log_odds` that still rank images where those round to
    0 or 1, the `embedding`, the `middle_embedding` from half-way through the network, and the
    picture `scan`. Where one of several independent outputs is audited, `scores` has the logits
    of them all. Grades add their expected `value` (1,). A number has its `value` in place of
    probabilities and log odds."""

    loader: Loader

    name = "predict"

    def load(self, subject: Indexed) -> tuple[Tensor, np.ndarray]:
        """The picture is made here, where the file has been decoded anyway."""
        x, picture = self.loader.input_and_scan(subject)
        return x, encode(picture, "JPEG", quality=80)

    def compute(
        self, network: Network, subjects: list[Indexed], loaded: list[tuple[Tensor, np.ndarray]]
    ) -> list[Outcome]:
        x, decision = torch.stack([x for x, _ in loaded]), network.decision
        with torch.no_grad():
            found = network.in_batches(
                lambda at: network.scores_and_embeddings(x[at]), len(x), x.shape[1:]
            )
        scores, embeddings, middle = (
            torch.cat(batches).cpu() for batches in zip(*found, strict=True)
        )
        logits = decision.logits(scores)
        columns = {"embedding": embeddings, "middle_embedding": middle}
        if decision.kind != "number":
            columns["probabilities"] = decision.probabilities(logits)
            columns["log_odds"] = decision.log_odds(logits)
        if decision.kind != "classes":
            columns["value"] = decision.value(logits)[:, None]
        if decision.output is not None:
            columns["scores"] = scores
        return [
            {name: values[row].numpy() for name, values in columns.items()} | {"scan": scan}
            if columns["value" if decision.task else "probabilities"][row].isfinite().all()
            else NOT_FINITE
            for row, (_, scan) in enumerate(loaded)
        ]


def outcomes(images: pd.DataFrame, records: Records) -> pd.DataFrame:
    """`images` with class indices `predicted` and `rival` (the strongest class but the true one),
    with `confidence` and `truth_probability`, and with those two as log odds, to rank by.

    Grades add their expected `value`. A number has only its `value`, and `predicted`, which is 0.
    """
    truths, rows = images["truth"].to_numpy(), {}
    for place, record in records:
        rows[place] = {"value": float(record["value"][0])} if "value" in record else {}
        if "probabilities" not in record:
            rows[place]["predicted"] = 0
            continue
        row, odds, truth = record["probabilities"], record["log_odds"], truths[place]
        rows[place] |= {
            "predicted": int(row.argmax()),
            "confidence": float(row.max()),
            "truth_probability": float(row[truth]) if truth >= 0 else np.nan,
            "log_odds": float(odds.max()),
            "truth_log_odds": float(odds[truth]) if truth >= 0 else np.nan,
            "rival": int(np.where(np.arange(len(row)) == truth, -np.inf, odds).argmax()),
        }
    found = pd.DataFrame.from_dict(rows, orient="index")
    return images.reset_index(drop=True).join(found, how="inner").reset_index(drop=True)


def has_skill(labelled: pd.DataFrame) -> bool:
    """A sound model may seldom name a rare class, and still rank its images first."""
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    sizes = np.bincount(truth, minlength=labelled["rival"].max() + 1)
    commonest = sizes.argmax()
    if (truth == predicted).mean() > metrics.commonest_share(truth) >= _LOPSIDED:
        return True
    own = labelled["truth_log_odds"]
    # Of two classes, each image's log odds of the commoner one is known.
    both = np.union1d(truth, labelled["rival"])
    scores = np.where(truth == commonest, own, -own)
    area = auroc(scores, truth == commonest, labelled["unit"])
    # A perfect ranking has no interval.
    return len(both) == 2 and (area.low > _RANKS or (area.mean == 1 and min(sizes[both]) > 2))
