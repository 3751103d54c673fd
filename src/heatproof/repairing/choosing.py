"""Which of a run's shortcuts are to be repaired, and which of its cues can be."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.marks import Spots
from heatproof.analyses.shortcuts.expected import settled
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.stored import StoredCue, finished_summary, read_cues
from heatproof.analyses.shortcuts.testing import EFFORTS, Tested, put_all_to_test
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.results import (
    AttributeShortcut,
    NotTried,
    Tried,
    attribute_rows,
    attribute_search,
)
from heatproof.evidence.attributes.testing import expected_name
from heatproof.files import typed
from heatproof.flags import distinct
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.results import LeftAlone, NamedCue
from heatproof.repairing.training import TrainingSet
from heatproof.task import Task

# The interval must be narrow enough to lie under 0.1.
PROOF = EFFORTS["full"]
_NOT_PICKED = "it was not among those to repair."
_SUSPECTED = "it is only suspected, and so is repaired only if --finding names it."


@dataclass(frozen=True)
class Choice:
    """`before` is the test on the model as it is. `reason` says why it is left alone, if it is."""

    stored: StoredCue
    before: Tested
    reason: str | None

    @property
    def named(self) -> NamedCue:
        return typed(NamedCue, vars(self.stored.finding))


@dataclass(frozen=True)
class Wanted:
    """`stored` are all the cues that the `run` keeps, and `origins` has each attribute's."""

    run: Path
    stored: list[StoredCue]
    cues: list[StoredCue]
    attributes: list[AttributeShortcut]
    others: list[LeftAlone]
    origins: dict[str, str]
    expected: tuple[str, ...]


def left_alone(row: AttributeShortcut, reason: str) -> LeftAlone:
    return LeftAlone(**vars(typed(NamedCue, vars(row))), reason=reason, row=row)


def require_classes(kind: str, subject: str) -> None:
    """The cures and their proof go by each class's own output."""
    if what := {"grades": "grades", "number": "a number"}.get(kind):
        raise UsageError(
            f"repair works for classes and findings only, and {subject} {what}. Train again on "
            "data in which the shortcut does not tell the label, and test that model with "
            "`heatproof bias --cues`."
        )


def picked(run: Path, findings: Any, expected: Any) -> Wanted:
    """Those that `findings` names, or else all that were confirmed; but none that is `expected`."""
    summary, stored = finished_summary(run), read_cues(run)
    require_classes(Task.of_summary(summary).kind, f"the run in {run} is of")
    search = attribute_search(summary)
    tried: list[Tried | NotTried] = [*search.tested, *search.not_tested] if search else []
    origins = {one.attribute: one.origin for one in tried}
    rows = [row for row in attribute_rows(summary) if row.confirmed or row.suspected]
    cues = [cue for cue in stored if cue.finding.confirmed]
    names = {cue.number: _names(cue.finding) for cue in cues}
    names |= {row.finding: [row.attribute, *row.together_with] for row in rows}
    expected = settled(distinct(expected, str), {*origins, *(n for o in names.values() for n in o)})
    cues = [cue for cue in cues if cue.finding.kind not in expected]
    keys = {number: set(map(expected_name, own)) for number, own in names.items()}
    offered = {cue.number for cue in cues} | {row.finding for row in rows}
    keys = {n: own for n, own in keys.items() if n in offered and own.isdisjoint(expected)}
    suspected = {row.finding: row for row in rows if not row.confirmed and row.finding in keys}
    numbers = _numbers(distinct(findings, str), keys, run) or keys.keys() - suspected.keys()
    if not numbers:
        raise UsageError(_nothing_to_repair(run, bool(expected), list(suspected.values())))
    cues = [cue for cue in cues if cue.number in numbers]
    others = {
        row.finding: left_alone(row, _SUSPECTED if row.finding in suspected else _NOT_PICKED)
        for row in rows
        if row.finding not in numbers
    }
    for cue in stored:
        if cue.number not in {*numbers, *others}:
            others[cue.number] = typed(LeftAlone, vars(cue.finding) | {"reason": _NOT_PICKED})
    rows = [row for row in rows if row.finding in numbers]
    return Wanted(run, stored, cues, rows, list(others.values()), origins, expected)


def _names(cue: Shortcut) -> list[str]:
    return [*filter(None, [cue.attribute]), *cue.restated_by]


def _numbers(given: Collection[str], keys: dict[int, set[str]], run: Path) -> set[int]:
    """`keys` has the names of each finding that can be repaired."""
    numbers = set()
    for word in map(str.strip, given if keys else ()):
        found = [number for number in keys if word == str(number)]
        found = found or [number for number, own in keys.items() if expected_name(word) in own]
        if not found:
            raise UsageError(
                f"finding {word} of {run} is no confirmed shortcut and no suspected attribute; "
                f"use {some(sorted(keys), 14)}."
            )
        numbers.update(found)
    return numbers


def _nothing_to_repair(run: Path, has_expected: bool, suspected: list[AttributeShortcut]) -> str:
    which = " of another kind" if has_expected else ""
    start = f"the run in {run} has no confirmed shortcut{which}"
    if not suspected:
        return f"{start}, so there is nothing to repair."
    names = some(f"{row.attribute!r} (finding {row.finding})" for row in suspected)
    return (
        f"{start}, and only suspects {names}. Look at it in that run's report. If it is no part "
        f"of the task, name it: --finding {suspected[0].finding}."
    )


def choose_cues(wanted: Wanted, held_out: Cohort, training: TrainingSet) -> list[Choice]:
    # The others are tested only so that a new search can pass them over.
    cues = wanted.stored if wanted.cues else []
    tested = put_all_to_test(held_out, [cue.candidate(held_out) for cue in cues], PROOF)
    numbers, choices = {cue.number for cue in wanted.cues}, []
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
    if not wanted.attributes and all(choice.reason for choice in choices):
        first = next(choice for choice in choices if choice.reason != _NOT_PICKED)
        raise UsageError(
            f"the {first.named.kind} for {first.named.target} cannot be repaired: {first.reason}"
        )
    return choices
