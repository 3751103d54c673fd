"""Scores from a model: of one training or several, for its classes or for several findings."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.performance import gathering
from heatproof.analyses.performance.scores import Scores
from heatproof.data.items import COLUMN
from heatproof.data.multilabel import FindingLabels, column_of
from heatproof.errors import UsageError, some
from heatproof.models.network import Network
from heatproof.pipeline.bench import Bench
from heatproof.pipeline.corpus import QUICK_IMAGES
from heatproof.pipeline.predicting import PredictStage

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class _FindingsStage(PredictStage):
    """Every output of a multi-label model, from one forward."""

    name = "findings"

    def outputs(self, network: Network, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            scores = network.in_batches(lambda rows: network.scores(x[rows]), len(x), x.shape[1:])
        logits = torch.cat(scores).cpu().double()
        return logits.sigmoid(), logits


def folds(bench: Bench, trainings: list[Bench]) -> tuple[dict[str, str], list[str]]:
    """Each image's fold by its id, and the folds in the order of their trainings."""
    by_image = column_of(bench.corpus.data, "fold") if trainings else {}
    ordered = sorted(set(by_image.values()), key=_naturally)
    if by_image and len(ordered) != 1 + len(trainings):
        raise UsageError(
            f"the column 'fold' has {len(ordered)} folds ({some(ordered)}), and --weights was "
            f"given {1 + len(trainings)} times. Give one for each fold, in that order."
        )
    return by_image, ordered


def _naturally(text: str) -> list[tuple[int, str]]:
    return [(int(p), "") if p.isdecimal() else (-1, p) for p in re.findall(r"\d+|\D+", text)]


def training_names(benches: list[Bench]) -> list[str]:
    return [f"{place}: {one.model.details.name}" for place, one in enumerate(benches, start=1)]


def chosen_rows(
    bench: Bench, trainings: list[Bench], findings: FindingLabels | None, with_validation: bool
) -> pd.DataFrame:
    scope, index = bench.scope, bench.corpus.index
    rows = bench.everything.join(index[[name for name in index if name.startswith(COLUMN)]])
    rows = rows[findings.labelled(rows["id"]) if findings else rows["truth"] >= 0]
    if by_image := folds(bench, trainings)[0]:
        rows = rows.assign(fold=rows["id"].map(by_image))
    rows = gathering.held_out(rows, scope.split, bench.corpus.selection.split, with_validation)
    return gathering.at_most(rows, scope.limit or scope.cap(QUICK_IMAGES), scope.seed)


def model_scores(
    bench: Bench, trainings: list[Bench], findings: FindingLabels | None, rows: pd.DataFrame
) -> Scores:
    benches = [bench, *trainings]
    each = [_probabilities(one, rows, joint=findings is not None) for one in benches]
    usable = np.all([np.isfinite(values).all(1) for values in each], axis=0)
    rows, each = rows[usable], [values[usable] for values in each]
    model, threshold = bench.model, bench.model.details.threshold

    def scored(probability: np.ndarray) -> Scores:
        if findings:
            truth, own = findings.truth(rows["id"]), probability[:, findings.places]
            return gathering.of_findings(rows, findings.names, truth, own, threshold)
        if model.details.output is not None:
            truth, own = rows[["truth"]].to_numpy(np.float32), probability[:, 1:]
            return gathering.of_findings(rows, model.classes[1:], truth, own, threshold)
        labelled = np.array(list(model.truths.values()))
        return gathering.of_classes(rows, model.classes, probability, threshold, labelled)

    own = each[0].copy()
    for values, fold in zip(each, folds(bench, trainings)[1], strict=False):
        held = (rows["fold"] == fold).to_numpy()
        own[held] = values[held]
    named = dict(zip(training_names(benches), each, strict=True)) | {ENSEMBLE: np.mean(each, 0)}
    others = {name: scored(values) for name, values in named.items() if trainings}
    return replace(scored(own), trainings=others)


def _probabilities(bench: Bench, rows: pd.DataFrame, joint: bool) -> np.ndarray:
    """The model's own, whatever its threshold; NaN for an image that it fails on."""
    stage = (_FindingsStage if joint else PredictStage)(bench.loader)
    records = bench.run(stage, bench.indexed(rows["id"]), "Predicting")
    found = {at: r["probabilities"] for at, r in records.or_fail("no image could be predicted")}
    values = np.stack(list(found.values()))
    every = np.full((len(rows), values.shape[1]), np.nan, values.dtype)
    every[list(found)] = values if joint else bench.network.decision.own(values)
    return every
