"""One cue's figures and verdict, and pictures of where each model looks."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np
import torch

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Side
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
    Witness,
    clearly_reacts,
    made_evidence,
    real_evidence,
)
from heatproof.repairing.results import Accuracy, Counterexamples, CuredCue, Reliance
from heatproof.repairing.wrong_class import WrongClass

_CASES = 4


def judge_cue(models: Sequence[Cohort], choice: Choice, after: Tested, words: str) -> CuredCue:
    """One cue's figures and verdict. `models` are the cohorts before and after."""
    before, candidate = choice.before, choice.before.candidate
    cue, target = candidate.cue, candidate.target
    side = Side(models[0].members(target), models[0].sources(target, candidate.source))
    made, real, counterexamples = Witness(), Witness(), Counterexamples(0, 0, FEWEST_REAL)
    if side.targets:
        made = made_evidence(models, cue, cue.sure_groups(side), target)
        real, counterexamples = real_evidence(models, cue, side, target, before.effect.mean)
    swapped = [WrongClass.of_swaps(models[0], one.results, one.reversed) for one in (before, after)]
    others = [witness.wrong_class for witness in (made, real) if witness.wrong_class]
    befores, afters = zip(swapped, *others, strict=True)
    left, evidence = _reliance(after, afters), [*made.rows, *real.rows]
    failed: list[Literal["effect", "evidence", "accuracy"]] = []
    # A pasted piece may bring part of its donor's lesion along, which widens the interval. The
    # cue's own pixels bring none, so their bound will do.
    bound = min(left.high, made.rows[0].after.high) if made.settles else left.high
    if max(left.effect, bound) >= LEAST_SHORTCUT or clearly_reacts(left):
        failed.append("effect")
    if any(clearly_reacts(row.after) for row in evidence):
        failed.append("evidence")
    if not swapped[1].is_good or any(way.is_poor for way in afters):
        failed.append("accuracy")
    verified = np.isfinite(left.high) and (made.settles or real.settles)
    return CuredCue(
        **vars(choice.named),
        cure=words,
        picture=f"cue-{choice.named.finding}",
        repaired=False if failed else True if verified else None,
        failed=failed,
        before=_reliance(before, befores),
        after=left,
        evidence=evidence,
        counterexamples=counterexamples,
    )


def _reliance(tested: Tested, ways: Sequence[WrongClass]) -> Reliance:
    """With the lowest accuracy of the `ways` to have the cue on the wrong class."""
    lowest = min((way.accuracy for way in ways), key=lambda accuracy: accuracy.mean)
    return Reliance(**tested.effect.fields("effect"), wrong_class=Accuracy(*astuple(lowest)))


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
