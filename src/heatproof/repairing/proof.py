"""Is the shortcut gone? True, false, or None where the evidence cannot be had."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from heatproof.analyses.shortcuts.cohort import Cohort, available, choose_contrasts, unrelated
from heatproof.analyses.shortcuts.cues.cue import Cue, Property
from heatproof.analyses.shortcuts.findings import shortcut_of
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.search import Search
from heatproof.analyses.shortcuts.testing import EFFORTS, put_all_to_test
from heatproof.data.masks.sources import Masks
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Cases
from heatproof.evidence.attributes.cases import cases_of
from heatproof.evidence.bench import Bench
from heatproof.methods.registry import default_method
from heatproof.repairing.attribute_proof import judge_attribute
from heatproof.repairing.attributes import Followed
from heatproof.repairing.choosing import PROOF, Choice
from heatproof.repairing.cue_proof import case_pictures, judge_cue
from heatproof.repairing.cures import Cured, Task
from heatproof.repairing.results import (
    NETWORK,
    Accuracy,
    AccuracyChange,
    FineTuning,
    LeftAlone,
    Repair,
)
from heatproof.stats import share_interval

_MOST_PREDICTED = 2_000


@dataclass(frozen=True)
class HeldOut:
    """The images that have neither a copy nor their patient in the training split: as a `cohort`
    for swaps, and as `cases` with the answers of the model as it is."""

    cohort: Cohort
    cases: Cases

    @classmethod
    def of(cls, bench: Bench, has_attributes: bool) -> "HeldOut":
        """An attribute's proof rests on its rarest cell, and so takes every image."""
        images = available(bench)
        unseen = images[images["leak"].isna()]
        if unseen["truth"].nunique() < 2:
            raise UsageError(
                "the proof needs labelled held-out images of two classes that have neither a copy "
                "nor their patient among the training images. `heatproof check` lists the leaks."
            )
        predicted = bench.sample_at_random(unseen, None if has_attributes else _MOST_PREDICTED)
        return cls(
            Cohort(bench.even, PROOF.images, unrelated(unseen, bench.scope.seed)),
            cases_of(replace(bench, chosen=list(predicted["id"]))),
        )

    def answered_by(self, cured: Cured) -> Cases:
        bench, rows = self.cohort.bench, self.cases.held_out.ids.to_frame(name="id")
        if cured.head:
            odds = cured.head.log_odds(bench.embeddings(rows))
        else:
            assert cured.bench
            odds = cured.bench.stacked(rows, "log_odds")
        odds = np.nan_to_num(odds.astype(float))
        called = odds.argmax(1, keepdims=True) == np.arange(odds.shape[1])
        own = bench.network.decision.own_log_odds(odds)
        return replace(self.cases, log_odds=own, called=called)


def prove(
    task: Task,
    cured: Cured | None,
    held_out: HeldOut,
    choices: Sequence[Choice],
    attributes: Sequence[Followed],
    left_alone: Sequence[LeftAlone],
    expected: Collection[str],
    masks: Masks | None,
) -> tuple[Repair, Findings]:
    """With the cues' pictures. Without a cure there is nothing to prove, only cases to collect."""
    findings, cues, fresh = Findings(), [], None
    before, after = held_out.cases, held_out.answered_by(cured) if cured else None
    judged = [
        judge_attribute(one, task.images.rows, before, after)
        for one in attributes
        if not one.stands_for_cue
    ]
    verdicts = [one.repaired for one in judged] if cured else [None]
    if task.cues:
        assert cured and cured.bench
        models = held_out.cohort, Cohort(cured.bench.even, PROOF.images, held_out.cohort.rows)
        candidates = [choice.stored.candidate(models[1]) for choice in task.cues]
        tested = put_all_to_test(models[1], candidates, PROOF)
        for choice, again in zip(task.cues, tested, strict=True):
            cues.append(judge_cue(models, choice, again, _cure_in_words(task, cured, choice)))
            findings.pictures[cues[-1].picture] = case_pictures(models, choice.before)
        others = [choice.before.candidate.cue for choice in choices if choice.reason]
        fresh = fresh_findings(models[1], others, expected, masks)
        verdicts += [*(cue.repaired for cue in cues), None if fresh is None else not fresh]
    # A finding is listed once, though it may be both a cue and an attribute.
    numbers = {one.finding for one in (*judged, *left_alone)}
    left = [LeftAlone(**vars(one.named), reason=one.reason) for one in choices if one.reason]
    untrained = FineTuning(epochs=0, best_epoch=0, data=None, images=0, learning_rate=None)
    repair = Repair(
        repaired=False if False in verdicts else None if None in verdicts else True,
        cues=cues,
        attributes=judged,
        left_alone=[*(one for one in left if one.finding not in numbers), *left_alone],
        cure=cured.chosen.name if cured else None,
        tried=cured.tried if cured else [],
        untreated=cured.untreated if cured else None,
        memorised=bool(cured and cured.memorised),
        fresh=fresh,
        accuracy=AccuracyChange(len(before.called), _accuracy(before), _accuracy(after or before)),
        training=cured.training if cured else untrained,
        audit_command="",
        method=default_method(held_out.cohort.bench.network).name if cues else None,
    )
    return repair, findings


def _cure_in_words(task: Task, cured: Cured, choice: Choice) -> str:
    if cured.chosen.name != NETWORK:
        return f"The cure is {cured.chosen.words}."
    return next(cure.words for cure in task.cue_cures if cure.cue is choice.before.candidate.cue)


def _accuracy(cases: Cases) -> Accuracy:
    return Accuracy(*astuple(share_interval(cases.right(0), cases.held_out.unit)))


def fresh_findings(
    cohort: Cohort, left_alone: Sequence[Cue], expected: Collection[str], masks: Masks | None
) -> list[Shortcut] | None:
    """What a new search confirms, but for what the user left alone; None with too few images."""
    effort = EFFORTS["quick"]
    contrasts = choose_contrasts(cohort, None, effort.classes, effort.pairs)
    if not contrasts:
        return None
    kinds = {*expected, *(cue.kind for cue in left_alone if isinstance(cue, Property))}
    found = Search(cohort, effort, masks, left_alone).run(contrasts).tested
    entries = [shortcut_of(cohort, one, kinds) for one in found]
    return [entry for entry in entries if entry.confirmed]
