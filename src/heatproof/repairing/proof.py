"""Is the shortcut gone? True, false, or None where the evidence cannot be had."""

from collections.abc import Collection, Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np
import pandas as pd
import torch

from heatproof.analyses.shortcuts.cohort import Cohort, available, choose_contrasts, unrelated
from heatproof.analyses.shortcuts.cues.cue import Cue, Property
from heatproof.analyses.shortcuts.cues.cure import Cure
from heatproof.analyses.shortcuts.findings import shortcut_of
from heatproof.analyses.shortcuts.pictures import case_view, side_of, stacked, tile, typical_swap
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.search import Search
from heatproof.analyses.shortcuts.testing import EFFORTS, Tested, put_all_to_test
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import probabilities
from heatproof.limits import LEAST_SHORTCUT
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import default_method
from heatproof.pictures import display_map
from heatproof.repairing.choosing import PROOF, Choice
from heatproof.repairing.evidence import (
    FEWEST_REAL,
    clearly_reacts,
    made_evidence,
    real_evidence,
    settles,
)
from heatproof.repairing.results import (
    Accuracy,
    AccuracyChange,
    Counterexamples,
    CuredCue,
    FineTuning,
    LeftAlone,
    Reliance,
    Repair,
)
from heatproof.stats import Estimate, auroc, share_interval

# How far above chance the interval of the accuracy must lie, and that of a single output's AUROC.
_WELL_ABOVE, _LEAST_AUROC = 0.05, 0.6
_CASES = 4
_MOST_PREDICTED = 2_000


def held_out(bench: Bench) -> Cohort:
    """Of the images that have neither a copy nor their patient in the training split."""
    images = available(bench)
    unseen = images[images["leak"].isna()]
    if unseen["truth"].nunique() < 2:
        raise UsageError(
            "the proof needs labelled held-out images of two classes that have neither a copy "
            "nor their patient among the training images. `heatproof check` lists the leaks."
        )
    return Cohort(bench.even, PROOF.images, unrelated(unseen, bench.scope.seed))


def prove(
    models: Sequence[Cohort],
    choices: Sequence[Choice],
    cures: Sequence[Cure],
    attributes: Sequence[LeftAlone],
    expected: Collection[str],
    training: FineTuning,
    audit_command: str,
) -> Findings:
    """`models` are the cohorts before and after. Any of the `attributes` leaves it unverified."""
    findings, cues = Findings(), []
    chosen = [choice for choice in choices if not choice.reason]
    again = put_all_to_test(models[1], [one.stored.candidate(models[1]) for one in chosen], PROOF)
    for choice, after in zip(chosen, again, strict=True):
        cure = next(cure for cure in cures if cure.cue is choice.before.candidate.cue)
        cues.append(_judge(models, choice, after, cure))
        findings.pictures[cues[-1].picture] = _case_pictures(models, choice.before)
    others = [choice.before.candidate.cue for choice in choices if choice.reason]
    fresh = fresh_findings(models[1], others, expected)
    verdicts = [cue.repaired for cue in cues] + [None if fresh is None else not fresh]
    verdicts += [None] * len(attributes)
    findings.summary["repair"] = Repair(
        repaired=False if False in verdicts else None if None in verdicts else True,
        cues=cues,
        left_alone=[
            *(LeftAlone(**vars(one.named), reason=one.reason) for one in choices if one.reason),
            *attributes,
        ],
        fresh=fresh,
        accuracy=_accuracy(models),
        training=training,
        audit_command=audit_command,
    )
    return findings


def _accuracy(models: Sequence[Cohort]) -> AccuracyChange:
    images = available(models[0].bench)
    images = models[0].bench.sample_at_random(images[images["leak"].isna()], _MOST_PREDICTED)
    before, after = (
        Accuracy(*astuple(share_interval(rows["predicted"] == rows["truth"], rows["unit"])))
        for rows in (model.bench.predict(images) for model in models)
    )
    return AccuracyChange(len(images), before, after)


def _judge(models: Sequence[Cohort], choice: Choice, after: Tested, cure: Cure) -> CuredCue:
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
        cure=cure.words,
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


def fresh_findings(
    cohort: Cohort, left_alone: Sequence[Cue], expected: Collection[str]
) -> list[Shortcut] | None:
    """What a new search confirms, but for what the user left alone; None with too few images."""
    effort = EFFORTS["quick"]
    contrasts = choose_contrasts(cohort, None, effort.classes, effort.pairs)
    if not contrasts:
        return None
    kinds = {*expected, *(cue.kind for cue in left_alone if isinstance(cue, Property))}
    found = Search(cohort, effort, None, left_alone).run(contrasts).tested
    entries = [shortcut_of(cohort, one, kinds) for one in found]
    return [entry for entry in entries if entry.confirmed]


def _case_pictures(models: Sequence[Cohort], before: Tested) -> dict[str, np.ndarray]:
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
