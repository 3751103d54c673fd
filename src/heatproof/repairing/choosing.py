"""Which of a run's shortcuts are trained out, and why any other is left alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from heatproof.analyses.shortcuts.attributes.stored import kept_attributes, stated_attributes
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.stored import StoredCue
from heatproof.analyses.shortcuts.testing import EFFORTS, Tested, put_all_to_test
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.cases import cases_of, declared_attributes
from heatproof.evidence.attributes.testing import put_to_test
from heatproof.evidence.bench import Bench
from heatproof.files import typed
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.results import LeftAlone, NamedCue
from heatproof.repairing.training import TrainingSet

# The interval must be narrow enough to lie under 0.1.
PROOF = EFFORTS["full"]
_NOT_PICKED = "it was not among those to repair."
_ATTRIBUTE = "`repair` cannot train out an attribute, so the model may still follow it."


@dataclass(frozen=True)
class Choice:
    """`before` is the test on the model as it is. `reason` says why it is left alone, if it is."""

    stored: StoredCue
    before: Tested
    reason: str | None

    @property
    def named(self) -> NamedCue:
        return typed(NamedCue, vars(self.stored.finding))


def picked(
    cues: Sequence[StoredCue], numbers: Collection[int], expected: Collection[str], run: str | Path
) -> list[StoredCue]:
    confirmed = [cue for cue in cues if cue.finding.confirmed and cue.finding.kind not in expected]
    known = [cue.number for cue in confirmed]
    if not confirmed:
        if followed := [row.attribute for row in kept_attributes(run) if row.confirmed]:
            raise UsageError(
                f"the model of {run} follows {some(map(repr, followed))}, and `repair` cannot "
                "train out an attribute. Train again on data in which it is as common in every "
                "class, and test that model with `heatproof bias --cues`."
            )
        which = " of another kind" if expected else ""
        raise UsageError(
            f"the run in {run} has no confirmed shortcut{which}, so there is nothing to repair."
        )
    if unknown := [number for number in numbers if number not in known]:
        raise UsageError(
            f"finding {unknown[0]} of {run} is no confirmed cue; use {some(known, 14)}."
        )
    return [cue for cue in confirmed if not numbers or cue.number in numbers]


def attributes_left(run: str | Path, numbers: Collection[int], after: Bench) -> list[LeftAlone]:
    """The confirmed attributes among the findings to repair. One whose cue was trained out is
    left only if the model `after` that still follows it."""
    rows = [
        row
        for row in kept_attributes(run)
        if row.confirmed and (not numbers or row.finding in numbers)
    ]
    lost = set()
    if any(row.cue for row in rows):
        cases = cases_of(after)
        stated, _ = stated_attributes(run, after, declared_attributes(after, cases))
        tested = (put_to_test([attribute], cases)[0] for attribute in stated)
        lost = {one.row.attribute for one in chain(*tested) if one.row.verdict != "followed"}
    return [
        LeftAlone(**vars(typed(NamedCue, vars(row))), reason=_ATTRIBUTE)
        for row in rows
        if not (row.cue and row.attribute in lost)
    ]


def choose(
    cues: Sequence[StoredCue], wanted: Sequence[StoredCue], held_out: Cohort, training: TrainingSet
) -> list[Choice]:
    tested = put_all_to_test(held_out, [cue.candidate(held_out) for cue in cues], PROOF)
    numbers, choices = {cue.number for cue in wanted}, []
    for stored, before in zip(cues, tested, strict=True):
        candidate, reason = before.candidate, None
        if stored.number not in numbers:
            reason = _NOT_PICKED
        elif before.results.empty or before.effect.high < LEAST_SHORTCUT:
            reason = "this model does not rely on it."
        elif isinstance(candidate.cue, Spots):
            reason = "it is not the same in any two patients, so it cannot be found in training."
        elif candidate.cue.cure is None:
            reason = "its kind has no cure."
        elif not training.has(candidate.cue, candidate.target, candidate.source):
            reason = "the training images do not have it, or all of them do."
        choices.append(Choice(stored, before, reason))
    if all(choice.reason for choice in choices):
        first = next(choice for choice in choices if choice.reason != _NOT_PICKED)
        raise UsageError(
            f"the {first.named.kind} for {first.named.target} cannot be repaired: {first.reason}"
        )
    return choices
