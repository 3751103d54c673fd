"""Whether the second model has lost the first one's shortcuts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from heatproof.analyses.comparison.results import CompareResults, ShortcutChange
from heatproof.evidence.attributes.results import KIND
from heatproof.evidence.attributes.wording import quoted
from heatproof.files import typed
from heatproof.limits import LEAST_SHORTCUT
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Section, table
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, listed, sentences

SHORTCUTS = Question("shortcuts", "Shortcuts", "Has B lost A's shortcuts?")

_CHARTED = 12
_WORDS = {
    "new": "New in B",
    "stays": "Still there",
    "unclear": "Too little evidence to tell",
    "not found": "Not found by B's own search",
    "gone": "Went away",
}


def _name(change: ShortcutChange) -> str:
    if change.kind != KIND:
        return f"the {change.kind}"
    is_column = change.description == change.attribute
    return quoted(change.description) if is_column else change.description


def _chart_name(change: ShortcutChange) -> str:
    return "attribute-changes" if change.kind == KIND else "cue-changes"


def _reliance(change: ShortcutChange) -> Quantity:
    """B's, with A's as its baseline. Each is on the images of its own run."""
    key, style = ("pull", "number") if change.kind == KIND else ("effect", "signed")
    what = "pull (0.5 is none)" if key == "pull" else f"on the probability of {change.target}"
    first = Quantity.of("in A", change.first or {}, "", style, key=key)
    second = Quantity.of(f"{what} in B", change.second or {}, "B's own images", style, key=key)
    return replace(second, baseline=first) if change.first else second


def _is_present(change: ShortcutChange) -> bool:
    return change.confirmed or change.status in ("stays", "new")


def _action(change: ShortcutChange) -> Action:
    is_suspected, is_new = change.kind == KIND and not change.confirmed, change.status == "new"
    verbs = {"new": "now takes", "stays": "still takes"}
    verb = "may take" if is_suspected else verbs.get(change.status, "takes")
    return Action(
        # In a comparison, what B makes worse goes before what both models have.
        Harm.SHORTCUT if is_new else Harm.OTHER,
        "warning" if is_suspected else "serious",
        f"B {verb} {_name(change)} as a sign of {change.target}.",
        "See the evidence in B's own report." if is_suspected else "Repair B, or mend its data.",
        _reliance(change) if change.second else None,
        _chart_name(change),
    )


def answer(summary: Entry) -> Answer | None:
    changes = typed(CompareResults, summary).shortcut_changes
    if changes is None:
        text = "Not measured: it takes `heatproof bias` in both runs."
        return None if summary.get("study") else Answer(SHORTCUTS, "unmeasured", "", text)
    if not changes:
        text = (
            "The tests that both runs made found no shortcut. Marks, tones and the like are "
            "compared only if both runs have `heatproof bias`."
        )
        return Answer(SHORTCUTS, "info", "None found by the shared tests", text)
    named = {
        status: [f"{_name(one)} for {one.target}" for one in changes if one.status == status]
        for status in _WORDS
    }
    text = sentences(
        *(names and f"{_WORDS[key]}: {listed(names)}." for key, names in named.items()),
        named["gone"] and "Where the images have it, such a shortcut had flattered A's accuracy.",
        named["not found"] and "Test B for the same ones: `heatproof bias --cues` with A's run.",
    )
    actions = sorted(map(_action, filter(_is_present, changes)), key=lambda one: one.urgency)
    if actions:
        line = "B has a new one" if named["new"] else "B has not lost them all"
        return Answer(SHORTCUTS, actions[0].status, line, text, actions)
    if len(named["gone"]) == len(changes):
        return Answer(SHORTCUTS, "good", "B has lost A's shortcuts", text)
    return Answer(SHORTCUTS, "info", "Too little evidence to tell", text)


def section(source: Source) -> Section | None:
    if not (changes := typed(CompareResults, source.summary).shortcut_changes):
        return None
    changes = sorted(changes, key=lambda one: list(_WORDS).index(one.status))
    rows = (
        [
            capital(_name(one)) if one.kind == KIND else f"{capital(one.kind)}: {one.description}",
            one.target,
            _WORDS[one.status],
            _reliance(one).baseline or "not found",
            _reliance(one) if one.second else "not found",
        ]
        for one in changes
    )
    figures = table(["Shortcut", "For", "Result", "In A", "In B"], rows, words=3)
    return Section(SHORTCUTS, [*_charts(changes), figures])


def _charts(changes: list[ShortcutChange]) -> Iterator[Block]:
    for name in dict.fromkeys(map(_chart_name, changes)):
        own = [one for one in changes if _chart_name(one) == name][:_CHARTED]
        named = {f"{at}. {_name(one)}, {one.target}": one for at, one in enumerate(own, start=1)}
        if own[0].kind == KIND:
            x, none = "Pull towards the class", 0.5
            caption = (
                "The pull is how well the model's score tells the attribute, among images of one "
                "true label. At the dashed line it tells nothing."
            )
        else:
            x, none = "What it adds to the probability of the class", LEAST_SHORTCUT
            caption = "A shortcut went away if its interval lies left of the dashed line."
        draw = partial(
            charts.pairs,
            {label: _reliance(one) for label, one in named.items()},
            ("A", "B"),
            x,
            marked=[label for label, one in named.items() if _is_present(one)],
            reference=none,
        )
        caption += " Each model was tested on the images of its own run."
        yield Chart(name, "How much each model relies on it", caption, draw)
