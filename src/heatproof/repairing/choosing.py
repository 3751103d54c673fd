"""Which of a run's shortcuts are trained out, and why any other is left alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.screening import EFFORTS
from heatproof.analyses.shortcuts.stored import StoredCue, retest
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.errors import UsageError, some
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.training import TrainingSet

# The interval must be narrow enough to lie under 0.1.
PROOF = EFFORTS["full"]
_NOT_PICKED = "it was not among those to repair."


@dataclass(frozen=True)
class Choice:
    """`before` is the test on the model as it is. `reason` says why it is left alone, if it is."""

    stored: StoredCue
    before: Tested
    reason: str | None


def picked(
    cues: Sequence[StoredCue], numbers: Collection[int], expected: Collection[str], run: str | Path
) -> list[StoredCue]:
    confirmed = [
        cue for cue in cues if cue.entry["confirmed"] and cue.entry["kind"] not in expected
    ]
    known = [cue.entry["finding"] for cue in confirmed]
    if not confirmed:
        raise UsageError(
            f"the run in {run} has no confirmed shortcut{' of another kind' * bool(expected)}, "
            "so there is nothing to repair."
        )
    if unknown := [number for number in numbers if number not in known]:
        raise UsageError(
            f"finding {unknown[0]} of {run} is no confirmed shortcut; use {some(known, 14)}."
        )
    return [cue for cue in confirmed if not numbers or cue.entry["finding"] in numbers]


def choose(
    cues: Sequence[StoredCue], wanted: Sequence[StoredCue], held_out: Cohort, training: TrainingSet
) -> list[Choice]:
    for stored in cues:
        stored.check(held_out.bench)
    numbers, choices = {cue.entry["finding"] for cue in wanted}, []
    for stored, before in zip(cues, retest(held_out, cues, PROOF), strict=True):
        reason = None
        if stored.entry["finding"] not in numbers:
            reason = _NOT_PICKED
        elif before.results.empty or before.effect.high < LEAST_SHORTCUT:
            reason = "this model does not rely on it."
        elif isinstance(before.cue, Spots):
            reason = "it is not the same in any two patients, so it cannot be found in training."
        elif not training.has(before.cue, before.target, before.source):
            reason = "the training images do not have it, or all of them do."
        choices.append(Choice(stored, before, reason))
    if all(choice.reason for choice in choices):
        first = next(choice for choice in choices if choice.reason != _NOT_PICKED)
        entry = first.stored.entry
        raise UsageError(
            f"the {entry['kind']} for {entry['target']} cannot be repaired: {first.reason}"
        )
    return choices
