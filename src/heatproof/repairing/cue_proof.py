"""One cue's figures and verdict, and pictures of where each model looks."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np
import pandas as pd
import torch

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.pictures import case_view, side_of, stacked, tile, typical_swap
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.evidence.predicting import probabilities
from heatproof.limits import LEAST_SHORTCUT
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import default_method
from heatproof.pictures import display_map
from heatproof.repairing.choosing import Choice
from heatproof.repairing.evidence import (
    FEWEST_REAL,
    clearly_reacts,
    made_evidence,
    real_evidence,
    settles,
)
from heatproof.repairing.results import (
    Accuracy,
    Counterexamples,
    CuredCue,
    Reliance,
)
from heatproof.stats import Estimate, auroc, share_interval

# How far above chance the interval of the accuracy must lie, and that of a single output's AUROC.
_WELL_ABOVE, _LEAST_AUROC = 0.05, 0.6
_CASES = 4


def judge_cue(models: Sequence[Cohort], choice: Choice, after: Tested, words: str) -> CuredCue:
    """One cue's figures and verdict. `models` are the cohorts before and after."""
    before, candidate = choice.before, choice.before.candidate
    cue, target = candidate.cue, candidate.target
    targets, sources = models[0].members(target), models[0].sources(target, candidate.source)
    made = made_evidence(models, cue, cue.groups(targets, sources), target) if targets else []
    real, rare = real_evidence(models, cue, (sources, targets), target) if targets else ([], [0, 0])
    left = _reliance(after)
    failed: list[Literal["effect", "evidence", "accuracy"]] = []
    if left.high >= LEAST_SHORTCUT or clearly_reacts(left):
        failed.append("effect")
    if any(clearly_reacts(evidence.after) for evidence in (*made, *real)):
        failed.append("evidence")
    if not _well_above_chance(models[1], after):
        failed.append("accuracy")
    verified = np.isfinite(left.high) and (settles(made) or settles(real))
    return CuredCue(
        **vars(choice.named),
        cure=words,
        picture=f"cue-{choice.named.finding}",
        repaired=False if failed else True if verified else None,
        failed=failed,
        before=_reliance(before),
        after=left,
        evidence=[*made, *real],
        counterexamples=Counterexamples(rare[0], rare[1], FEWEST_REAL),
    )


def _reliance(tested: Tested) -> Reliance:
    wrong_class = Accuracy(*astuple(_on_wrong_class(tested)))
    return Reliance(**tested.effect.fields("effect"), wrong_class=wrong_class)


def _on_wrong_class(tested: Tested) -> Estimate:
    """The mean of the accuracy on other images with the cue, and on the target's without it."""
    hits = [tested.results["right_with_cue"], tested.reversed["right_control"]]
    sides = [share_interval(own) for own in hits if len(own)]
    mean = float(np.mean([side.mean for side in sides]))
    # Newcombe's way to join two score intervals.
    below, above = (
        float(np.linalg.norm([getattr(side, end) - side.mean for side in sides])) / len(sides)
        for end in ("low", "high")
    )
    return Estimate(mean, mean - below, mean + above)


def _well_above_chance(cohort: Cohort, tested: Tested) -> bool:
    chance = 1 / max(2, cohort.rows["truth"].nunique())
    if _on_wrong_class(tested).low > chance + _WELL_ABOVE:
        return True
    # A rare finding's model may rank well and still never reach its threshold.
    if cohort.bench.model.details.output is None:
        return False
    scores = pd.concat([tested.reversed["control"], tested.results["with_cue"]])
    return auroc(scores, np.arange(len(scores)) < len(tested.reversed)).low > _LEAST_AUROC


def case_pictures(models: Sequence[Cohort], before: Tested) -> dict[str, np.ndarray]:
    """Typical images with the cue on the wrong class, and each model's map and probability."""
    cohort, results, target = models[0], before.results, before.candidate.target
    inputs, views, extras, pictures = [], [], [], []
    for _ in range(min(_CASES, len(results))):
        swap = before.swaps[place := typical_swap(results)]()
        images = swap.images(cohort.scan(swap.name).load())
        inputs.append(cohort.scale.input(images[0]))
        view, channel = case_view(cohort, before, swap)
        views.append(view)
        pictures.append(tile(cohort.bench.loader, view, inputs[-1], channel=channel))
        extras.append(torch.tensor(swap.receiver.extra) if swap.receiver.extra else None)
        results = results.drop(place)
    arrays = {"images": stacked(pictures)}
    for name, model in zip(("before", "after"), models, strict=True):
        maps, chances = [], []
        for seed, (x, view, extra) in enumerate(zip(inputs, views, extras, strict=True)):
            network = model.bench.network.given(extra)
            method = default_method(network)
            found = attribute(network, method, x[None], torch.tensor([target]), [seed])
            maps.append(display_map(view.map(found.maps[0].nan_to_num(0, 0, 0)), side_of(view)))
            chances.append(probabilities(network, x[None])[0, target].numpy())
        arrays[f"maps_{name}"], arrays[f"probabilities_{name}"] = stacked(maps), np.stack(chances)
    return arrays
