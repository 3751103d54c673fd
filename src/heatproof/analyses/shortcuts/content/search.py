"""The search: from a pair of confused classes, through suspects and patches, to candidates."""

import math
from dataclasses import astuple, dataclass, replace
from operator import itemgetter

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.boxes import Box, boxes_around, peak_box
from heatproof.analyses.shortcuts.content.clusters import cluster_patches
from heatproof.analyses.shortcuts.content.features import describe_change, log_odds
from heatproof.analyses.shortcuts.content.sides import Sides, effort
from heatproof.analyses.shortcuts.content.suspects import worst_first
from heatproof.analyses.shortcuts.content.trials import Candidate, Cut, members
from heatproof.analyses.shortcuts.drawing import across_units
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.evidence.mosaics.dealing import build_mosaics
from heatproof.evidence.mosaics.stage import MosaicJob, MosaicStage, mosaic_job
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.runner.stage import NOT_FINITE, Outcome
from heatproof.spatial import resize

_BACKDROPS = 3
# Up to nine boxes on one backdrop; then each backdrop plain, blanked, and patched with a gradient.
FORWARDS_PER_SUSPECT = 9 + 4 * _BACKDROPS
_MOST_DONORS = 256


class _PairMosaicStage(MosaicStage):
    name = "bias-mosaics"


@dataclass(frozen=True)
class _PatchStage(MapStage):
    """Cuts the patch at a map's peak, and sees what it does to ordinary images of its class."""

    backdrops: tuple[Indexed, ...]

    name = "bias-patches"

    @property
    def forwards(self) -> float:
        return super().forwards + FORWARDS_PER_SUSPECT

    def load(self, subject: Question) -> tuple[Tensor, Tensor]:
        backdrops = [self.loader.borrowed(source) for source in self.backdrops]
        return self.loader.input(subject.image), torch.stack(backdrops)

    def measure(
        self,
        network: Network,
        question: Question,
        loaded: tuple[Tensor, Tensor],
        raw: Tensor | None,
    ) -> Outcome:
        assert raw is not None
        (x, backdrops), size = loaded, self.loader.preprocessing.size
        peak = peak_box(resize(raw, size))
        if peak is None:
            return {"lift": 0.0}
        boxes = boxes_around(peak, size)
        # All in one place, so that each hides the same part of the backdrop.
        tried = torch.stack([peak.paste(box.cut(x), backdrops[0]) for box in boxes])
        if network.extra is not None:  # each backdrop keeps its own
            network = network.given(torch.tensor([image.extra for image in self.backdrops]))
        box = boxes[int(log_odds(network.of_rows([0]), tried, question.target).argmax())]
        odds, features = describe_change(
            network, box.paste(box.cut(x), backdrops), backdrops, question.target
        )
        # Against a blank, so that merely hiding a part of the backdrop counts for nothing.
        blanked = box.paste(x.new_zeros(()), backdrops)
        lift = odds - float(log_odds(network, blanked, question.target).mean())
        if not (math.isfinite(lift) and features.isfinite().all()):
            return NOT_FINITE
        return {"lift": lift, "box": np.array(astuple(box)), "features": features.numpy()}


def find_candidates(
    options: ShortcutOptions, sides: Sides, target: int, source: int
) -> list[Candidate]:
    bench, method, seed = sides.bench, options.method[0], sides.bench.scope.seed
    amount = effort(options, bench)
    title = f"{bench.model.classes[target]} in {bench.model.classes[source]}"
    ranked = worst_first(sides.search[sides.search["truth"] == source], target)
    tiles = across_units(sides.search[sides.search["truth"] == target], 2 * amount.mosaics, seed)
    mosaics = _mosaics(bench, method, tiles, ranked.head(2 * amount.mosaics), title)
    suspects = [*ranked["id"].head(amount.by_probability), *mosaics]
    suspects = list(dict.fromkeys(suspects))[: amount.by_probability + amount.by_focus]
    ordinary = across_units(ranked.iloc[len(ranked) // 2 :], _BACKDROPS, seed)
    cuts, features, lifts = _patches(bench, method, suspects, target, ordinary, title)
    kept_back = sides.test[sides.test["truth"] == source]
    hosts = members(bench, across_units(kept_back, amount.hosts, seed))
    donors = members(bench, across_units(ranked, _MOST_DONORS, seed))
    candidates = []
    for rows in cluster_patches(features, lifts)[: amount.candidates]:
        patches = [cuts[row] for row in rows]
        mosaic = next(filter(None, (mosaics.get(cut.source.name) for cut in patches)), None)
        candidates.append(Candidate(target, source, patches, hosts, donors, features[rows], mosaic))
    return candidates


def _mosaics(
    bench: Bench, method: Method, targets: pd.DataFrame, sources: pd.DataFrame, title: str
) -> dict[str, tuple[MosaicJob, np.ndarray]]:
    """The mosaic and map of each of `sources`, by id, from the lowest Focus up."""
    if min(len(targets), len(sources)) < 2:
        return {}
    seed = bench.scope.seed
    pool, label = pd.concat([targets, sources]), targets["label"].iloc[0]
    # Several labels may name one class, so the sources get one that no data has.
    labels = [label] * len(targets) + [""] * len(sources)
    mosaics = build_mosaics(labels, -(-len(sources) // 2), seed, negatives=[""])
    jobs = [replace(mosaic_job(bench, pool, mosaic), pictured=True) for mosaic in mosaics]
    records = bench.run(_PairMosaicStage(bench.loader, method, seed), jobs, f"Mosaics, {title}")
    scored = [(record, jobs[place]) for place, record in sorted(records, key=itemgetter(0))]
    found: dict[str, tuple[MosaicJob, np.ndarray]] = {}
    for record, job in sorted(scored, key=lambda pair: np.nan_to_num(pair[0]["focus"], nan=1)):
        for tile, is_target in zip(job.tiles, job.is_target, strict=True):
            if not is_target:
                found.setdefault(tile.name, (job, record["map"]))
    return found


def _patches(
    bench: Bench,
    method: Method,
    suspects: list[str],
    target: int,
    ordinary: pd.DataFrame,
    title: str,
) -> tuple[list[Cut], np.ndarray, np.ndarray]:
    """The patch of each suspect that has one, its features, and its lift of the log-odds."""
    images, backdrops = bench.indexed(suspects), tuple(bench.indexed(ordinary["id"]))
    stage = _PatchStage(bench.loader, method, bench.scope.seed, backdrops)
    records = bench.run(stage, questions(images, [target] * len(images)), f"Patches, {title}")
    ordered = sorted(records, key=itemgetter(0))
    found = [(images[place], record) for place, record in ordered if "box" in record]
    return (
        [
            Cut(source, Box(*map(tuple, record["box"].tolist())), bench.loader)
            for source, record in found
        ],
        np.array([record["features"] for _, record in found]),
        np.array([record["lift"] for _, record in found]),
    )
