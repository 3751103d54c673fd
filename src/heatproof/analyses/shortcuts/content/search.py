"""The proposer of content: from confused classes, through suspects and patches, to clusters."""

import math
from dataclasses import astuple, dataclass, replace
from itertools import cycle, islice
from operator import itemgetter

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.boxes import Box, boxes_around, peak_box
from heatproof.analyses.shortcuts.cohort import Cohort, across_units, available
from heatproof.analyses.shortcuts.content.clusters import cluster_patches
from heatproof.analyses.shortcuts.content.features import describe_change, log_odds
from heatproof.analyses.shortcuts.content.suspects import (
    FEWEST_PER_CLASS,
    HELD_SHARE,
    Sides,
    divide,
    effort,
    source_classes,
    worst_first,
)
from heatproof.analyses.shortcuts.cues.cue import Groups, Scan
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.swaps import MOST_BLOCKS
from heatproof.analyses.shortcuts.testing import Candidate, Patch
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings, Plan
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
_FORWARDS_PER_SUSPECT = 9 + 4 * _BACKDROPS
_MOST_CONTROLS = 100
_ONE_CLASS = (
    "the search for shortcuts needs labelled images of two classes, or of one and a --target. "
    "Give class folders or a label file, or test --patches of your own."
)
_TOO_FEW = (
    f"the search for shortcuts needs a class with {FEWEST_PER_CLASS} distinct images or patients, "
    "some to search and the rest to test on. Give more labelled data, or another --split."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Cluster(Candidate):
    """`features` has a row for each patch; `mosaic` is one with a suspect in it, and its map."""

    features: np.ndarray
    mosaic: tuple[MosaicJob, np.ndarray] | None


@dataclass(frozen=True)
class Proposal:
    """`pairs` are the targets and sources that were searched, and `searched` the images' ids."""

    clusters: list[Cluster]
    pairs: list[tuple[int, int]]
    searched: list[str]


class _PairMosaicStage(MosaicStage):
    name = "bias-mosaics"


@dataclass(frozen=True)
class _PatchStage(MapStage):
    """Cuts the patch at a map's peak, and sees what it does to ordinary images of its class."""

    backdrops: tuple[Indexed, ...]

    name = "bias-patches"

    @property
    def forwards(self) -> float:
        return super().forwards + _FORWARDS_PER_SUSPECT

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


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    return too_few(options, bench) or bench.model.task.without_class_maps("the search for content")


def too_few(options: ShortcutOptions, bench: Bench) -> str | None:
    classes = set(bench.images["truth"]) - {-1}
    if len(classes | {bench.model.class_index(options.target)} - {None}) < 2:
        return _ONE_CLASS
    return None if source_classes(options, bench) else _TOO_FEW


def plan(options: ShortcutOptions, bench: Bench, models: int) -> Plan:
    amount, cost = effort(options, bench), options.method[0].forwards
    pairs = min(amount.pairs, len(source_classes(options, bench)) * (len(bench.model.classes) - 1))
    suspects = (amount.by_probability + amount.by_focus) * (cost + _FORWARDS_PER_SUSPECT)
    hosts = min(amount.hosts, available(bench).groupby("truth").size().median() * HELD_SHARE)
    # About half of the candidates are found, and a quick search seldom needs its second pair.
    tests, likely = amount.candidates * hosts * models, pairs if bench.scope.preset == "full" else 1
    text = f"what it takes for the most confused classes, up to {pairs} pair(s)"
    return Plan(text, likely * (4 * cost * amount.mosaics + suspects + tests))


def propose(options: ShortcutOptions, cohort: Cohort, findings: Findings) -> Proposal | None:
    """None, with the reason among the `findings`, if the data cannot be searched."""
    bench = cohort.bench
    reason = obstacle(options, bench)
    sides = None if reason else divide(options, bench)
    if sides is None:
        alone = options.patches is None and options.cues is None and not bench.model.task.quantity
        if alone and "bias" in bench.scope.only:
            raise UsageError(_TOO_FEW)
        findings.omit("bias" if alone else "bias_search", reason or _TOO_FEW)
        return None
    clusters, pairs = [], []
    for pair in sides.pairs:
        pairs.append(pair)
        clusters += _clusters(options, cohort, sides, *pair)
        if clusters and bench.scope.preset == "quick":
            break
    return Proposal(clusters, pairs, list(sides.search["id"]))


def _clusters(
    options: ShortcutOptions, cohort: Cohort, sides: Sides, target: int, source: int
) -> list[Cluster]:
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

    def one_of_each_patient(images: pd.DataFrame, most: int) -> list[Scan]:
        return list(
            map(cohort.scan, across_units(images, most, seed).drop_duplicates("unit")["id"])
        )

    receivers = one_of_each_patient(sides.test[sides.test["truth"] == source], amount.hosts)
    controls, clusters = one_of_each_patient(ranked, _MOST_CONTROLS), []
    for rows in cluster_patches(features, lifts)[: amount.candidates]:
        patches = {cuts[row].name: cuts[row] for row in rows}
        regions = {name: patch.box for name, patch in patches.items() if patch.box}
        # The question is what these very patches do, so they take turns through all blocks.
        turns = max(len(patches), min(MOST_BLOCKS, len(controls), len(receivers)))
        carriers = list(map(cohort.scan, islice(cycle(patches), turns)))
        groups = Groups(carriers, controls, receivers, (math.nan, math.nan), 1)
        clusters.append(
            Cluster(
                Spots(regions, "a patch"),
                target,
                source,
                groups,
                "content",
                patches=patches,
                features=features[rows],
                mosaic=next(filter(None, map(mosaics.get, patches)), None),
            )
        )
    return clusters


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
) -> tuple[list[Patch], np.ndarray, np.ndarray]:
    """The patch of each suspect that has one, its features, and its lift of the log-odds."""
    images, backdrops = bench.indexed(suspects), tuple(bench.indexed(ordinary["id"]))
    stage = _PatchStage(bench.loader, method, bench.scope.seed, backdrops)
    records = bench.run(stage, questions(images, [target] * len(images)), f"Patches, {title}")
    ordered = sorted(records, key=itemgetter(0))
    found = [(images[place], record) for place, record in ordered if "box" in record]
    return (
        [Patch(image.name, Box(*map(tuple, record["box"].tolist()))) for image, record in found],
        np.array([record["features"] for _, record in found]),
        np.array([record["lift"] for _, record in found]),
    )
