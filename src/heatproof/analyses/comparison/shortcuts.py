"""Which of the first run's shortcuts the second model still has."""

from heatproof.analyses.comparison.attributes import attribute_changes
from heatproof.analyses.comparison.results import ShortcutChange
from heatproof.evidence.attributes.results import cue_rows
from heatproof.limits import LEAST_SHORTCUT
from heatproof.report.words import Entry, direction


def shortcut_changes(first: Entry, second: Entry) -> list[ShortcutChange] | None:
    if first.get("shortcuts") is None or second.get("shortcuts") is None:
        return None
    attributes = attribute_changes(first, second)
    if not all(cue_rows(run) or run.get("shortcut_search") for run in (first, second)):
        return attributes  # `evaluate` alone looks for no cue.
    # A cue in an attribute's row is told by the attribute, unless it has outlasted that.
    told = {change.attribute: change.confirmed for change in attributes}
    cues = [
        change
        for change in _cue_changes(cue_rows(first), cue_rows(second), second)
        if change.attribute not in told or (change.confirmed and not told[change.attribute])
    ]
    return cues + attributes


def _cue_changes(before: list[Entry], after: list[Entry], second: Entry) -> list[ShortcutChange]:
    changes, matched = [], []
    for old in (finding for finding in before if finding["confirmed"]):
        again = [new for new in after if old["cue"] and new["cue"] == old["cue"]]
        alike = [new for new in after if new["confirmed"] and _alike(old, new)]
        new = next(iter(again or [one for one in alike if one not in matched]), None)
        matched.append(new)
        changes.append(_change(old, old, new, _status(new, second)))
    fresh = [new for new in after if new["confirmed"] and new not in matched]
    return changes + [_change(new, None, new, "new") for new in fresh]


def _alike(old: Entry, new: Entry) -> bool:
    """A mark belongs to one class; any other difference can be told from either end."""
    ends = [new["target"]] if new["kind"] == "mark" else [new["target"], new["source"]]
    return new["kind"] == old["kind"] and old["target"] in ends


def _status(new: Entry | None, second: Entry) -> str:
    if new is None:
        return "not found" if second.get("shortcut_search") else "unclear"
    return {1: "stays", 0: "unclear", -1: "gone"}[direction(new, LEAST_SHORTCUT)]


def _change(cue: Entry, old: Entry | None, new: Entry | None, status: str) -> ShortcutChange:
    first, second = (
        {key: one[key] for key in ("effect", "low", "high")} if one else None for one in (old, new)
    )
    return ShortcutChange(
        cue["kind"],
        cue["target"],
        cue["description"],
        status,
        first,
        second,
        confirmed=bool(new and new["confirmed"]),
        new=status == "new",
        attribute=cue.get("attribute"),
    )
