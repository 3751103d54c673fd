"""Is the shortcut gone? True, false, or None where the evidence cannot be had."""

from collections.abc import Collection, Sequence
from dataclasses import astuple

from heatproof.analyses.shortcuts.cohort import Cohort, available, choose_contrasts, unrelated
from heatproof.analyses.shortcuts.cues.cue import Cue, Property
from heatproof.analyses.shortcuts.cues.cure import Cure
from heatproof.analyses.shortcuts.findings import shortcut_of
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.search import Search
from heatproof.analyses.shortcuts.testing import EFFORTS, put_all_to_test
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.repairing.choosing import PROOF, Choice
from heatproof.repairing.cue_proof import case_pictures, judge_cue
from heatproof.repairing.results import (
    Accuracy,
    AccuracyChange,
    FineTuning,
    LeftAlone,
    Repair,
)
from heatproof.stats import share_interval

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
        cues.append(judge_cue(models, choice, after, cure.words))
        findings.pictures[cues[-1].picture] = case_pictures(models, choice.before)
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
