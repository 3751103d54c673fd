"""Where the model looks for a class in its own images: the places at which to seek a mark."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.content.features import odds_of
from heatproof.analyses.shortcuts.cues.cue import Scan, cells_of
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.data.masks.sources import Masks
from heatproof.errors import ImageError
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.methods.registry import default_method
from heatproof.models.network import Network
from heatproof.runner.stage import NOT_FINITE, Outcome
from heatproof.spatial import gaussian, grown, pooled, resize

# Grad-CAM, and a forward and a backward to the pixels.
FORWARDS_PER_DONOR = 4
_SPOT_SHARE = 0.3
# A mask seldom holds all that a lesion changes.
AROUND_MASKS = 0.06


@dataclass(frozen=True)
class _RelevanceStage(MapStage):
    """Grad-CAM is coarse and shows the strongest cue; the gradient also shows small ones."""

    name = "shortcut-relevance"
    forwards = FORWARDS_PER_DONOR

    def compute(
        self, network: Network, subjects: list[Question], loaded: list[tuple[Tensor, Any]]
    ) -> list[Outcome]:
        x = torch.stack([inputs for inputs, _ in loaded])
        targets = torch.tensor([question.target for question in subjects])
        slopes = network.in_batches(
            lambda rows: _slopes(network, x[rows], targets[rows]),
            len(x),
            x.shape[1:],
            gradients=True,
        )
        return super().compute(network, subjects, list(zip(x, torch.cat(slopes), strict=True)))

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Outcome:
        fine, cells = loaded[1], loaded[1].shape
        maps = torch.stack([fine, fine if raw is None else resize(raw.float(), cells)])
        peaks = maps.flatten(1).amax(1).reshape(-1, *[1] * len(cells))
        maps = torch.where(peaks > 0, maps / peaks, 1)
        return {"maps": maps.half().numpy()} if maps.isfinite().all() else NOT_FINITE


def _slopes(network: Network, x: Tensor, targets: Tensor) -> Tensor:
    """(N, *cells): how steeply each target's log-odds depend on the pixels."""
    x = x.clone().requires_grad_()
    with torch.enable_grad():
        odds = odds_of(network(x), targets).sum()
    # A model may cut the way back to its input, by rounding or with detach.
    slope = torch.autograd.grad(odds, x, materialize_grads=True)[0] if odds.requires_grad else x * 0
    return pooled(slope.detach().abs().sum(1), cells_of(x.shape[2:], 32, 16))


def relevance(cohort: Cohort, donors: Sequence[Scan]) -> dict[str, Tensor]:
    """Two maps (2, *cells) of each donor's own class, by its name."""
    bench = cohort.bench
    has_class_maps = bench.network.layer_name and not bench.model.task.quantity
    method = default_method(bench.network) if has_class_maps else None
    stage = _RelevanceStage(bench.loader, method, bench.scope.seed)
    asked = questions(bench.indexed(scan.name for scan in donors), map(cohort.truth, donors))
    records = bench.run(stage, asked, "Looking for marks")
    return {donors[at].name: torch.from_numpy(own["maps"]).float() for at, own in records}


def lesion_masks(cohort: Cohort, scans: Sequence[Scan], masks: Masks | None) -> dict[str, Tensor]:
    """Of those that have one with something in it, as the model sees it."""
    found, by_name = {}, {scan.name: scan for scan in scans if masks and scan.name in masks}
    rows = cohort.rows[cohort.rows["id"].isin(list(by_name))]
    for image in cohort.bench.masked(rows, masks, rows["truth"]):
        try:
            mask = cohort.bench.loader.input_and_mask(image)[1]
        except ImageError as error:
            cohort.bench.skip(image.name, error)
            continue
        if mask is not None and mask.any():
            found[image.name] = torch.from_numpy(mask)
    return found


def spots_at_peaks(
    donors: Sequence[Scan], maps: dict[str, Tensor], lesions: dict[str, Tensor]
) -> Spots:
    """A box at each donor's peak. With `lesions`, only off them, and in donors that have one."""
    regions = {}
    for scan in donors:
        if scan.name not in maps or (lesions and scan.name not in lesions):
            continue
        size = scan.size
        sides = [max(1, round(side * _SPOT_SHARE)) for side in size]
        free = torch.ones(size, dtype=torch.bool)
        if lesions:
            free = ~grown(lesions[scan.name], round(max(size) * AROUND_MASKS))
        heat = gaussian(resize(maps[scan.name].prod(0), size) * free, max(sides) / 5, len(size))
        peak = np.unravel_index(int(heat.argmax()), size)
        box = Box(tuple(map(int, peak)), tuple(sides))
        region = box.moved(np.array(peak) - np.array(sides) // 2, size).region(size)
        if (region & free).any():
            regions[scan.name] = region & free
    words = "something off the lesion that differs between patients"
    return Spots(regions, words if lesions else "a patch that differs between patients")
