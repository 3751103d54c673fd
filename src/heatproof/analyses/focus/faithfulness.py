"""Faithfulness: deletion and insertion curves (Petsiuk et al., 2018), against a random map's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.focus import by_class, controls
from heatproof.analyses.focus.results import Faithfulness, Lag
from heatproof.analyses.focus.road import imputed
from heatproof.analyses.focus.verdict import collapses
from heatproof.evidence import rounds
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.seeds import derive_seed
from heatproof.spatial import blur, resize
from heatproof.store.parts import Record

_MOSAICS_PER_CURVE = 12
_FEWEST_CURVES = {"quick": 8, "full": 20}
# While a method cannot be told from the control, it gets more images.
_MOST_CURVES = 96
_STEPS = {"quick": 5, "full": 10}
# Beyond so many pixels ROAD is too slow to be chosen unasked.
_MOST_FOR_ROAD = 512 * 512
_RANDOM = "random map"
# Coarse enough to wipe out a large lesion.
_BLUR_GRID = 2
_RANDOM_GRID = 7


def blurred(x: Tensor, rank: int = 2) -> Tensor:
    """What stands in for removed pixels: a flat grey would be a new object on a black scan."""
    return blur(x, (_BLUR_GRID,) * rank)


def random_map(seed: int, rank: int = 2) -> Tensor:
    """The control. It is smooth, since scattered pixels upset a network more than any region."""
    return torch.rand((_RANDOM_GRID,) * rank, generator=torch.Generator().manual_seed(seed))


def curves(
    network: Network,
    x: Tensor,
    heatmap: Tensor,
    target: int,
    seed: int,
    removal: str = "blur",
    count: int = _STEPS["full"],
) -> np.ndarray:
    """The target's probability (2, count + 1) as the hottest pixels go, and as they come back."""
    rank = heatmap.ndim
    # Ties follow a smooth random map, not the order in memory, which would favour the top rows.
    ties = resize(random_map(seed + 1, rank), heatmap.shape).flatten().argsort(stable=True)
    order = ties[heatmap.flatten()[ties].argsort(descending=True, stable=True)]
    steps = torch.empty_like(order)
    steps[order] = torch.arange(len(order)) * count // len(order)
    hottest = steps.view(heatmap.shape) < torch.arange(count + 1).view(-1, *[1] * rank)
    # The curves share their ends: the whole image and the blurred one.
    shown = torch.cat([~hottest, hottest[1:-1]])
    stand_in = blurred(x, rank)

    def images(rows: slice) -> Tensor:
        if removal == "road":
            return torch.stack([imputed(x, ~kept, seed) for kept in shown[rows]])
        return torch.where(shown[rows, None], x, stand_in)

    def probabilities(rows: slice) -> Tensor:
        logits = network(images(rows))
        return network.decision.probabilities(logits)[:, target]

    with torch.no_grad():
        values = torch.cat(network.in_batches(probabilities, len(shown), x.shape)).cpu().numpy()
    deletion, between = values[: count + 1], values[count + 1 :]
    return np.stack([deletion, np.concatenate([deletion[-1:], between, deletion[:1]])])


@dataclass(frozen=True)
class _CurveStage(MapStage):
    removal: str
    steps: int

    name = "faithfulness"

    @property
    def forwards(self) -> float:
        return super().forwards + 2 * self.steps

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        x, seed = loaded[0], derive_seed(self.seed, question.image.pixel_hash, "curves")
        heatmap = resize(random_map(seed, x.ndim - 1) if raw is None else raw, x.shape[1:])
        both = curves(network, x, heatmap, question.target, seed, self.removal, self.steps)
        deletion, insertion = np.trapezoid(both, dx=1 / self.steps).tolist()
        fall = float(both[0][0] - both[0][-1])
        return {"deletion": deletion, "insertion": insertion, "fall": fall, "curves": both}


def _curve_images(bench: Bench, mosaics: int) -> int | None:
    """In step with the mosaics, so that the curves never cost far more than Focus does."""
    if bench.scope.preset == "quick":
        return _FEWEST_CURVES["quick"]
    return max(_FEWEST_CURVES["full"], mosaics // _MOSAICS_PER_CURVE) if bench.scope.only else None


def forwards(bench: Bench, methods: Sequence[Method], mosaics: int) -> float:
    steps = _STEPS[bench.scope.preset]
    return controls.forwards(bench, methods, _curve_images(bench, mosaics), 2 * steps)


def run(
    bench: Bench, methods: Sequence[Method], mosaics: int, removal: str, findings: Findings
) -> tuple[list[Faithfulness], set[str]]:
    """Curves for the predicted class; and the classes that behave like an absence, though the
    user did not call them so."""
    # No pixel carries an absence, and removing a finding only makes it surer.
    pool = bench.predictions[~bench.predictions["predicted"].isin(bench.model.task.absences)]
    # A model of many classes strays into some once or twice, which no round could settle.
    times = pool["predicted"].value_counts()
    usual = bench.model.class_names(times.index[times >= by_class.FEWEST_UNITS].tolist())
    named_absent = by_class.absent_by_name(bench.model.task)
    steps, first = _STEPS[bench.scope.preset], _curve_images(bench, mosaics) or len(pool)
    totals, stopped_early = {}, {}
    counts: list[int] = []

    def curves_of(method: Method | None, count: int) -> pd.DataFrame:
        images = bench.sample(pool, max(count, 1))
        asked = questions(bench.indexed(images["id"]), images["predicted"])
        stage = _CurveStage(bench.loader, method, bench.scope.seed, removal, steps)
        found, records = controls.measured(bench, stage, asked, images, _RANDOM)
        [(name, rows)] = found.items()
        totals[name] = sum((record["curves"] for _, record in records), np.zeros((2, steps + 1)))
        return rows.assign(gap=rows["insertion"] - rows["deletion"]) if len(rows) else rows

    if removal == "auto":
        removal, pixels = "blur", math.prod(bench.loader.preprocessing.size)
        measured = len(pool) and len(curves_of(None, first))
        if measured and collapses(totals[_RANDOM][0]) and pixels <= _MOST_FOR_ROAD:
            removal = "road"

    def lagging(rows: pd.DataFrame, control: pd.DataFrame) -> list[Lag]:
        judged = rows[rows["class"].isin(usual)]
        return controls.lagging(judged, control, "gap") if len(judged) else []

    def settled(rows: pd.DataFrame, control: pd.DataFrame) -> bool:
        lead, absent = controls.paired(rows, control, "gap"), by_class.absent_by_removal(control)
        return rounds.is_settled(lead, 0) and (
            lead.mean < 0 or by_class.all_keep_up(lagging(rows, control), named_absent | absent)
        )

    def measure(method: Method | None) -> dict[str, pd.DataFrame]:
        if method is None:
            return {_RANDOM: curves_of(None, max(counts))}
        most = min(
            len(pool), controls.most_images(bench, method, max(first, _MOST_CURVES)) or first
        )
        for count in rounds.sizes(first, most):
            rows, control = curves_of(method, count), curves_of(None, count)
            if rows.empty or settled(rows, control):
                break
        counts.append(count)
        stopped_early[method.name] = count < most
        return {method.name: rows}

    tables = controls.with_control("faithfulness", methods, measure, findings)
    entries = [
        Faithfulness(
            method=name,
            control=name == _RANDOM,
            images=len(rows),
            deletion=rows["deletion"].mean(),
            insertion=rows["insertion"].mean(),
            gap=controls.lead(rows, tables[_RANDOM], "gap", stopped_early.get(name, False)),
            deletion_curve=(totals[name][0] / len(rows)).tolist(),
            insertion_curve=(totals[name][1] / len(rows)).tolist(),
            removal=removal,
            lagging=lagging(rows, tables[_RANDOM]),
        )
        for name, rows in tables.items()
    ]
    absent = by_class.absent_by_removal(tables[_RANDOM]) if tables else set()
    return entries, named_absent | absent
