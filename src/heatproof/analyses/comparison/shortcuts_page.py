"""Whether the second model has lost the first one's shortcuts."""

from heatproof.analyses.comparison.results import CompareResults
from heatproof.files import typed
from heatproof.report.blocks import Section, Status, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, estimate, listed, sentences

_WORDS = {
    "gone": "Went away",
    "stays": "Still there",
    "new": "New in B",
    "unclear": "Neither confirmed nor ruled out in B",
    "not found": "Not found by B's own search",
}


def _answer(summary: Entry) -> Answer | None:
    changes = typed(CompareResults, summary).shortcut_changes
    if not changes:
        return None
    named = {
        status: [f"{c.kind} for {c.target}" for c in changes if c.status == status]
        for status in _WORDS
    }
    text = sentences(
        *(names and f"{_WORDS[key]}: {listed(names)}." for key, names in named.items())
    )
    status: Status = "good" if len(named["gone"]) == len(changes) else "info"
    status = "serious" if named["stays"] or named["new"] else status
    advice = sentences(
        named["gone"] and "On images that have the cue, the shortcut inflated A's accuracy.",
        named["not found"] and "Test B for the same cues: `heatproof bias --cues` with A's run.",
    )
    return Answer("Has B lost A's shortcuts?", status, text, advice, "shortcuts")


def _section(source: Source) -> Section | None:
    if not (changes := typed(CompareResults, source.summary).shortcut_changes):
        return None
    rows = (
        [
            f"{change.kind}: {change.description}",
            change.target,
            _WORDS[change.status],
            *(
                estimate(side, "effect", style="signed") if side else MISSING
                for side in (change.first, change.second)
            ),
        ]
        for change in changes
    )
    note = (
        "The effect is on the class's probability. A cue went away if its interval lies under 0.1."
    )
    columns = ["Cue", "For", "Result", "Effect in A", "Effect in B"]
    return Section("shortcuts", "Shortcuts", [table(columns, rows, note, words=3)])


PAGE = Page([_answer], [_section], shareable={"shortcut_changes": "kind target description status"})
