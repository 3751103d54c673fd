"""The search: from a pair of confused classes, through suspects and patches, to candidates."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.clusters import cluster_patches
from heatproof.analyses.shortcuts.features import describe_change, log_odds
from heatproof.analyses.shortcuts.patches import Box, boxes_around, peak_box
from heatproof.analyses.shortcuts.sides import Sides, effort
from heatproof.analyses.shortcuts.suspects import across_families, worst_first
from heatproof.analyses.shortcuts.trials import Candidate, Cut, load_input, members
from heatproof.jobs.context import Context
from heatproof.methods.protocol import to_input_size
from heatproof.models.network import Network
from heatproof.pipeline.indexing import Source
from heatproof.pipeline.maps import MapStage, Question, questions
from heatproof.pipeline.mosaics.dealing import build_mosaics
from heatproof.pipeline.mosaics.stage import MosaicJob, MosaicStage, mosaic_job
from heatproof.pipeline.predicting import NOT_FINITE
from heatproof.pipeline.stage import Outcome
from heatproof.seeds import digest

_BACKDROPS = 3
# Nine boxes on one backdrop; then each backdrop plain, blanked, and patched with a gradient.
FORWARDS_PER_SUSPECT = 9 + 4 * _BACKDROPS
_MOST_DONORS = 256


class _PairMosaicStage(MosaicStage):
    name = "bias-mosaics"


@dataclass(frozen=True)
class _PatchStage(MapStage):
    """Cuts the patch at a map's peak, and sees what it does to ordinary images of its class."""

    backdrops: tuple[Source, ...]

    name = "bias-patches"

    @property
    def forwards(self) -> float:
        return super().forwards + FORWARDS_PER_SUSPECT

    def load(self, subject: Question) -> tuple[Tensor, Tensor]:
        backdrops = [load_input(self.loader, source) for source in self.backdrops]
        return self.loader.input(subject.source), torch.stack(backdrops)

    def measure(
        self,
        network: Network,
        question: Question,
        loaded: tuple[Tensor, Tensor],
        raw: Tensor | None,
    ) -> Outcome:
        assert raw is not None
        (x, backdrops), size = loaded, self.loader.preprocessing.size
        peak = peak_box(to_input_size(raw, size))
        if peak is None:
            return {"lift": 0.0}
        boxes = boxes_around(peak, size)
        # All in one place, so that each hides the same part of the backdrop.
        tried = torch.stack([peak.paste(box.cut(x), backdrops[0]) for box in boxes])
        box = boxes[int(log_odds(network, tried, question.target).argmax())]
        odds, features = describe_change(
            network, box.paste(box.cut(x), backdrops), backdrops, question.target
        )
        # Against a blank, so that merely hiding a part of the backdrop counts for nothing.
        blanked = box.paste(x.new_zeros(()), backdrops)
        lift = odds - float(log_odds(network, blanked, question.target).mean())
        if not (math.isfinite(lift) and features.isfinite().all()):
            return NOT_FINITE
        return {"lift": lift, "box": np.array(astuple(box)), "features": features.numpy()}


def find_candidates(sides: Sides, target: int, source: int) -> list[Candidate]:
    context, amount, seed = sides.context, effort(sides.context), sides.context.settings.seed
    title = f"{context.classes[target]} in {context.classes[source]}"
    ranked = worst_first(sides.search[sides.search["truth"] == source], target)
    tiles = across_families(sides.search[sides.search["truth"] == target], 2 * amount.mosaics, seed)
    mosaics = _mosaics(context, tiles, ranked.head(2 * amount.mosaics), title)
    suspects = [*ranked["id"].head(amount.by_probability), *mosaics]
    suspects = list(dict.fromkeys(suspects))[: amount.by_probability + amount.by_focus]
    ordinary = across_families(ranked.iloc[len(ranked) // 2 :], _BACKDROPS, seed)
    cuts, features, lifts = _patches(context, suspects, target, ordinary, title)
    kept_back = sides.test[sides.test["truth"] == source]
    hosts = members(context, across_families(kept_back, amount.hosts, seed))
    donors = members(context, across_families(ranked, _MOST_DONORS, seed))
    candidates = []
    for rows in cluster_patches(features, lifts)[: amount.candidates]:
        patches = [cuts[row] for row in rows]
        mosaic = next(filter(None, (mosaics.get(cut.source.item.id) for cut in patches)), None)
        candidates.append(Candidate(target, source, patches, hosts, donors, features[rows], mosaic))
    return candidates


def _mosaics(
    context: Context, targets: pd.DataFrame, sources: pd.DataFrame, title: str
) -> dict[str, tuple[MosaicJob, np.ndarray]]:
    """The mosaic and map of each of `sources`, by id, from the lowest Focus up."""
    if min(len(targets), len(sources)) < 2:
        return {}
    method, seed = context.settings.methods[0], context.settings.seed
    pool, label = pd.concat([targets, sources]), targets["label"].iloc[0]
    # Several labels may name one class, so the sources get one that no data has.
    labels = [label] * len(targets) + [""] * len(sources)
    mosaics = build_mosaics(labels, -(-len(sources) // 2), seed, negatives=[""])
    jobs = [replace(mosaic_job(context, pool, mosaic), pictured=True) for mosaic in mosaics]
    tasks = [job.task(method) for job in jobs]
    stage = _PairMosaicStage(context.loader, method, seed)
    parts = context.runner.run(stage, tasks, f"Mosaics, {title}")
    records = dict(parts.records(task.key for task in tasks))
    scored = [(records[task.key], task.subject) for task in tasks if task.key in records]
    found: dict[str, tuple[MosaicJob, np.ndarray]] = {}
    for record, job in sorted(scored, key=lambda pair: np.nan_to_num(pair[0]["focus"], nan=1)):
        for tile, is_target in zip(job.tiles, job.is_target, strict=True):
            if not is_target:
                found.setdefault(tile.item.id, (job, record["map"]))
    return found


def _patches(
    context: Context, suspects: list[str], target: int, ordinary: pd.DataFrame, title: str
) -> tuple[list[Cut], np.ndarray, np.ndarray]:
    """The patch of each suspect that has one, its features, and its lift of the log-odds."""
    method, backdrops = context.settings.methods[0], tuple(map(context.source, ordinary["id"]))
    tasks = [
        replace(task, key=digest(task.key, *ordinary["pixel_hash"]))
        for task in questions(context, suspects, [target] * len(suspects), method)
    ]
    stage = _PatchStage(context.loader, method, context.settings.seed, backdrops)
    parts = context.runner.run(stage, tasks, f"Patches, {title}")
    records = dict(parts.records(task.key for task in tasks))
    found = [(t.subject.source, records[t.key]) for t in tasks if "box" in records.get(t.key, {})]
    return (
        [Cut(source, Box(*record["box"].tolist()), context.loader) for source, record in found],
        np.array([record["features"] for _, record in found]),
        np.array([record["lift"] for _, record in found]),
    )
