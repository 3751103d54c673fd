"""Which attributes either model follows. The pull decides, since the effect on a rare finding's
probability is small however surely the model follows it."""

from math import nan

from heatproof.analyses.comparison.results import ShortcutChange
from heatproof.evidence.attributes.links import holds
from heatproof.evidence.attributes.results import (
    KIND,
    AttributeShortcut,
    attribute_rows,
    attribute_search,
    cue_rows,
)
from heatproof.report.words import Entry, known
from heatproof.stats import Estimate
from heatproof.task import Task


def attribute_changes(first: Entry, second: Entry) -> list[ShortcutChange]:
    changes, matched = [], []
    for old in filter(_is_finding, attribute_rows(first)):
        matched.append(again := _counterpart(old, second))
        changes.append(_change(old, old, again, _status(old, again, second)))
    for new in filter(_is_finding, attribute_rows(second)):
        if new not in matched:
            before = _counterpart(new, first)
            changes.append(_change(new, before, new, _fresh_status(before, new, first)))
    return changes


def _is_finding(row: AttributeShortcut) -> bool:
    return row.confirmed or (row.suspected and row.verdict == "followed")


def _counterpart(row: AttributeShortcut, other: Entry) -> AttributeShortcut | None:
    """Of several classes or cuts, a run reports an attribute for only one, which may be another."""
    task, names = Task.of_summary(other), {row.attribute, *row.together_with}
    alike = [
        one
        for one in attribute_rows(other)
        if names & {one.attribute, *one.together_with}
        and (
            one.target == row.target or row.scale or (task.exclusive and row.target in task.classes)
        )
    ]
    alike.sort(key=lambda one: (one.attribute != row.attribute, one.target != row.target))
    return next(iter(alike), None)


def _status(old: AttributeShortcut, new: AttributeShortcut | None, second: Entry) -> str:
    if new is None:
        return "stays" if _restates_a_cue(old, second) else "not found"
    if new.confirmed or holds(_pull(new)):
        return "stays"
    return "gone" if new.verdict == "not_followed" and _clearly_less(new, old) else "unclear"


def _fresh_status(old: AttributeShortcut | None, new: AttributeShortcut, first: Entry) -> str:
    if _restates_a_cue(new, first) or (old and holds(_pull(old))):
        return "stays"
    was_absent = _clearly_less(old, new) if old else _was_ruled_out(new, first)
    return "new" if was_absent else "unclear"


def _clearly_less(low: AttributeShortcut, high: AttributeShortcut) -> bool:
    """Or a pull of 0.59 beside one of 0.61 would be a change."""
    return _pull(low).high < _pull(high).mean


def _was_ruled_out(row: AttributeShortcut, other: Entry) -> bool:
    """An inferred attribute that a model does not follow has no row."""
    tried = search.tested if (search := attribute_search(other)) else []
    return any((one.attribute, one.verdict) == (row.attribute, "not_followed") for one in tried)


def _restates_a_cue(row: AttributeShortcut, other: Entry) -> bool:
    return any(row.attribute in cue.get("restated_by", ()) for cue in cue_rows(other))


def _pull(row: AttributeShortcut) -> Estimate:
    return Estimate(row.pull, row.pull_low, row.pull_high) if known(row.pull_low) else Estimate(nan)


def _change(
    row: AttributeShortcut,
    old: AttributeShortcut | None,
    new: AttributeShortcut | None,
    status: str,
) -> ShortcutChange:
    first, second = (_pull(one).fields("pull") if one else None for one in (old, new))
    return ShortcutChange(
        KIND,
        row.target,
        row.description,
        status,
        first,
        second,
        confirmed=bool(new and new.confirmed),
        new=status == "new" and row.confirmed,
        attribute=row.attribute,
    )
