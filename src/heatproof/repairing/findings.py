"""The repair's entry in the summary, and its pictures."""

from collections.abc import Collection, Sequence
from dataclasses import astuple

from heatproof.analyses.shortcuts.cohort import Cohort, available, unrelated
from heatproof.analyses.shortcuts.cues.cure import Cure
from heatproof.analyses.shortcuts.testing import put_all_to_test
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.repairing.choosing import PROOF, Choice
from heatproof.repairing.proof import case_pictures, fresh_findings, judge
from heatproof.repairing.results import Accuracy, AccuracyChange, FineTuning, LeftAlone, Repair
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
    expected: Collection[str],
    training: FineTuning,
    audit_command: str,
) -> Findings:
    """`models` are the cohorts before and after."""
    findings, cues = Findings(), []
    chosen = [choice for choice in choices if not choice.reason]
    again = put_all_to_test(models[1], [one.stored.candidate(models[1]) for one in chosen], PROOF)
    for choice, after in zip(chosen, again, strict=True):
        cure = next(cure for cure in cures if cure.cue is choice.before.candidate.cue)
        cues.append(judge(models, choice, after, cure))
        findings.pictures[cues[-1].picture] = case_pictures(models, choice.before)
    others = [choice.before.candidate.cue for choice in choices if choice.reason]
    fresh = fresh_findings(models[1], others, expected)
    verdicts = [cue.repaired for cue in cues] + [None if fresh is None else not fresh]
    findings.summary["repair"] = Repair(
        repaired=False if False in verdicts else None if None in verdicts else True,
        cues=cues,
        left_alone=[
            LeftAlone(**vars(one.named), reason=one.reason) for one in choices if one.reason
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
