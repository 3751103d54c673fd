"""Whether the second model has lost the first one's shortcuts."""

from heatproof.analyses.comparison.results import CompareResults, ShortcutChange
from heatproof.evidence.attributes.results import KIND
from heatproof.files import typed
from heatproof.report.blocks import Section, Status, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, clipped, estimate, listed, sentences

_WORDS = {
    "gone": "Went away",
    "stays": "Still there",
    "new": "New in B",
    "unclear": "Too little evidence to tell",
    "not found": "Not found by B's own search",
}


def _name(change: ShortcutChange) -> str:
    if change.kind != KIND:
        return change.kind
    is_column = change.description == change.attribute
    return f"“{clipped(change.description, 60)}”" if is_column else change.description


def _figure(side: Entry | None) -> str:
    if side and "pull" in side:
        return f"pull {estimate(side, 'pull')}"
    return f"effect {estimate(side, 'effect', style='signed')}" if side else MISSING


def _answer(summary: Entry) -> Answer | None:
    changes = typed(CompareResults, summary).shortcut_changes
    if not changes:
        return None
    named = {
        status: [f"{_name(c)} for {c.target}" for c in changes if c.status == status]
        for status in _WORDS
    }
    text = sentences(
        *(names and f"{_WORDS[key]}: {listed(names)}." for key, names in named.items())
    )
    status: Status = "good" if len(named["gone"]) == len(changes) else "info"
    if present := [c for c in changes if c.confirmed or c.status in ("stays", "new")]:
        suspected = all(c.kind == KIND and not c.confirmed for c in present)
        status = "warning" if suspected else "serious"
    advice = sentences(
        named["gone"] and "On images that have the cue, the shortcut inflated A's accuracy.",
        named["not found"] and "Test B for the same ones: `heatproof bias --cues` with A's run.",
    )
    return Answer("Has B lost A's shortcuts?", status, text, advice, "shortcuts")


def _section(source: Source) -> Section | None:
    if not (changes := typed(CompareResults, source.summary).shortcut_changes):
        return None
    rows = (
        [
            _name(change) if change.kind == KIND else f"{change.kind}: {change.description}",
            change.target,
            _WORDS[change.status],
            *map(_figure, (change.first, change.second)),
        ]
        for change in changes
    )
    note = sentences(
        any(change.kind != KIND for change in changes)
        and "A cue's effect is on the class's probability. It went away if its interval lies "
        "under 0.1.",
        any(change.kind == KIND for change in changes)
        and "An attribute's pull is how well the model's score tells it among images of one true "
        "label: 0.5 is not at all.",
    )
    columns = ["Shortcut", "For", "Result", "In A", "In B"]
    return Section("shortcuts", "Shortcuts", [table(columns, rows, note, words=3)])


PAGE = Page(
    [_answer],
    [_section],
    shareable={"shortcut_changes": "kind target description status attribute"},
)
