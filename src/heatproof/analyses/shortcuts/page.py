"""The answer on shortcuts, and the section of the cues."""

from heatproof.analyses.shortcuts import painting_page
from heatproof.analyses.shortcuts.attributes import page as attributes_page
from heatproof.analyses.shortcuts.attributes import sentences as words
from heatproof.analyses.shortcuts.attributes.cells_page import figure_name
from heatproof.analyses.shortcuts.content_page import content_section
from heatproof.analyses.shortcuts.cues import by_kind
from heatproof.analyses.shortcuts.cues.cue import Cue
from heatproof.analyses.shortcuts.pictures_page import cue_galleries
from heatproof.analyses.shortcuts.results import (
    Shortcut,
    ShortcutResults,
    ShortcutSearch,
)
from heatproof.analyses.shortcuts.wording import (
    cue_results,
    effect_in_words,
    sharing_in_words,
    table_cells,
)
from heatproof.evidence.attributes.results import (
    AttributeShortcut,
    attribute_rows,
    attribute_search,
)
from heatproof.evidence.attributes.wording import (
    LEAST_COST,
    by_harm,
    is_inferred,
    named,
    on_other_split,
    standing,
)
from heatproof.files import typed
from heatproof.limits import LEAST_SHORTCUT
from heatproof.report.blocks import (
    Block,
    Finding,
    Fold,
    Heading,
    Link,
    Section,
    Status,
    Text,
    table,
)
from heatproof.report.page import Answer, Page, unmeasured, was_asked_for, why_not
from heatproof.report.privacy import without_paths
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    direction,
    known,
    listed,
    number,
    percent,
    sentences,
    whole,
)
from heatproof.task import Task

_TOPIC = "Has the model learnt a shortcut?"
_HOW = (
    "A shortcut is something that goes with a class in this data without being the thing to find. "
    "To test one, an image is given that one property of an image of another class. As the "
    "control, it is given the same property of its own class. The effect is the difference in "
    "the model's probability, and it is confirmed if its whole interval lies above 0.1."
)
_NOT_FOR_NUMBERS = (
    "The pictures were not searched: the searches for cues, content and looks need classes."
)
_ADD_A_COLUMN = "A column for the hospital or device in the label file would be tested."
_FEATURES = {
    "border": "the border's brightness",
    "mode": "the colour mode",
    "format": "the file format",
}


def kind_named(name: str) -> type[Cue]:
    """A run may have a kind that was never registered here."""
    return by_kind().get(name, Cue)


def _answers(summary: Entry) -> list[Answer]:
    rows, cues = by_harm(attribute_rows(summary)), cue_results(summary).shortcuts or ()
    status = words.STATUS.get(standing(rows[0])) if rows else None
    leads = status == "serious" or (status and not any(one.confirmed for one in cues))
    first = rows[0] if leads else None
    others = [row for row in rows if row is not first and not row.asked]
    return [_answer(summary, first, others), *attributes_page.asked_answers(summary, first)]


def _answer(
    summary: Entry, first: AttributeShortcut | None, others: list[AttributeShortcut]
) -> Answer:
    """The most harmful finding in full, and a sentence for the others."""
    found, search = cue_results(summary), attribute_search(summary)
    if found.shortcuts is None and not (search and search.tested):
        return _not_measured(summary, found)
    cues = [one for one in found.shortcuts or () if one.confirmed]
    targets = {row.target for row in attribute_rows(summary)}
    brief = sentences(*words.in_brief(others, with_targets=len(targets) > 1))
    if first:
        text = sentences(
            words.OPENINGS[standing(first)],
            words.in_full(first),
            on_other_split(summary),
            _also_confirmed(cues),
            brief,
            first.scale == "number" and _NOT_FOR_NUMBERS,
        )
        shown = "images" if first.picture and is_inferred(first) else "scores"
        status, advice = words.STATUS[standing(first)], words.advice(first, search)
        figure = figure_name(first, shown)
        return Answer(_TOPIC, status, text, advice, attributes_page.ANCHOR, figure=figure)
    if cues:
        return _cue_answer(cues, brief, Task.of_summary(summary))
    return _none_answer(summary, found, brief)


def _not_measured(summary: Entry, found: ShortcutResults) -> Answer:
    left_out = {entry["analysis"] for entry in summary.get("not_run") or ()}
    if not Task.of_summary(summary).has_classes and attribute_search(summary):
        text = f"Not measured: no column or fact of the files could be tested. {_NOT_FOR_NUMBERS}"
        return Answer(_TOPIC, "unmeasured", text, _ADD_A_COLUMN, attributes_page.ANCHOR)
    if found.bias is None:
        own = was_asked_for(summary, "bias") and "bias" not in left_out
        return unmeasured(summary, _TOPIC, "shortcuts" if own else "bias")
    reason, advice = "this run is older than the test.", "Run `heatproof bias` again."
    if "shortcuts" in left_out:
        reason, advice = why_not(summary, "shortcuts"), ""
    return Answer(_TOPIC, "unmeasured", f"Not measured: {reason}", advice, "content")


def _none_answer(summary: Entry, found: ShortcutResults, remarks: str) -> Answer:
    search, attributes = found.shortcut_search, attribute_search(summary)
    tested = attributes and words.what_was_tested(attributes)
    has_columns = attributes and any(one.origin == "column" for one in attributes.tested)
    is_sought, task = found.shortcuts is not None, Task.of_summary(summary)
    if not task.has_classes:
        text = sentences(f"None was confirmed among {tested}.", remarks, _NOT_FOR_NUMBERS)
        advice = "" if has_columns else _ADD_A_COLUMN
        return Answer(_TOPIC, "info", text, advice, attributes_page.ANCHOR)
    unsettled = [
        f"{one.kind} for {one.target}, at {one.in_words}"
        for one in found.shortcuts or ()
        if one.origin == "search" and not one.expected and _is_unsettled(one)
    ]
    text = sentences(
        (search or not is_sought) and f"None was {'confirmed' if unsettled else 'found'}.",
        unsettled and f"Too few images settle the effect of {listed(unsettled, 3)}.",
        remarks,
        tested and f"Attributes tested: {tested}. No other was.",
        is_sought and _no_cue(found.shortcuts or [], search),
        search and task.quantity and "The search for content does not apply to grades.",
        not is_sought and "outputs" not in summary and "The pictures themselves were not searched.",
    )
    advice = sentences(
        search
        and search.unsettled
        and "See what it takes for each class: a pen mark or a device shows there.",
        not has_columns and _ADD_A_COLUMN,
        "Test a suspicion of your own with --words, --examples or --patches."
        if is_sought
        else "`heatproof bias` searches them, given the model.",
    )
    anchor = attributes_page.ANCHOR if tested and (search or not is_sought) else "shortcuts"
    return Answer(_TOPIC, "info", text, advice, anchor)


def _is_unsettled(finding: Shortcut) -> bool:
    return finding.effect >= LEAST_SHORTCUT and direction(vars(finding)) > 0


def _cue_answer(confirmed: list[Shortcut], remarks: str, task: Task) -> Answer:
    first, *more = confirmed
    opening = "Yes." if _status(first) == "serious" else "Probably."
    text = sentences(
        opening,
        _cue_sentences(first),
        first.guess and words.guessed(first.guess),
        _flattering(first),
        _also_confirmed(more),
        remarks,
    )
    advice = sentences(
        _advice(first), not task.quantity and "`heatproof repair` can try to train it out."
    )
    status: Status = "serious" if "serious" in map(_status, confirmed) else "warning"
    return Answer(_TOPIC, status, text, advice, "shortcuts", figure=f"{first.picture}-case")


def _flattering(cue: Shortcut) -> str:
    if cue.auroc_within is None or not cue.auroc - cue.auroc_within >= LEAST_COST:
        return ""
    return (
        f"Between images that are alike in it, the AUROC is {number(cue.auroc_within, 3)}, not "
        f"{number(cue.auroc, 3)}. Such a difference often comes from a device or a hospital."
    )


def _also_confirmed(cues: list[Shortcut]) -> str:
    names = listed(f"{one.kind} for {one.target}" for one in cues)
    return names and f"Also confirmed: {names}."


def _shortcuts_section(source: Source) -> Section | None:
    found = cue_results(source.summary)
    findings, search = found.shortcuts, found.shortcut_search
    if findings is None:
        return None
    blocks: list[Block] = [Text(_HOW)]
    for finding in sorted(findings, key=lambda finding: not finding.confirmed):
        blocks += _shortcut(source, finding) if finding.picture else []
    if not any(finding.confirmed for finding in findings):
        blocks.append(
            Finding(
                "info", sentences(search and _no_cue_opening(source), _no_cue(findings, search))
            )
        )
    if findings:
        rows = (
            [
                f"{one.finding}. {one.kind}",
                one.target,
                *table_cells(one, _label(one)),
                whole(one.images),
            ]
            for one in findings
        )
        columns = ["Cue", "For", "Given to", "Result", "Effect", "Images"]
        note = "The intervals allow for the number of tests."
        blocks.append(Fold("Every cue that was tested", [table(columns, rows, note, words=4)]))
    if search:
        blocks.append(Text(_reach(search), quiet=True))
    return Section("shortcuts", "Shortcuts: cues", blocks)


def _no_cue_opening(source: Source) -> str:
    if seen := [named(row) for row in attribute_rows(source.summary) if row.through]:
        return f"No cue was confirmed, besides what the model sees of {listed(seen)}."
    return "No cue was confirmed."


def _shortcut(source: Source, finding: Shortcut) -> list[Block]:
    shares, feature, other = finding.prevalence, finding.check_feature, finding.source
    search = attribute_search(source.summary)
    restating = listed(words.described(name, search) for name in finding.restated_by)
    text = sentences(
        _cue_sentences(finding),
        known(shares.target)
        and f"It is in about {percent(shares.target)} of the images labelled {finding.target}, and "
        f"{percent(shares.source)} of {f'those labelled {other}' if other else 'the rest'}.",
        f"It was tested on {counted(finding.images, 'image')}.",
        finding.origin == "cues" and "An earlier run found it.",
        restating and f"It is why the model follows {restating}.",
        _flattering(finding),
        finding.confirmed and words.name_of(finding.guess, search),
        sharing_in_words(finding.shared_with),
    )
    advice = _advice(finding) if finding.confirmed else ""
    blocks: list[Block] = [
        Heading(f"{finding.finding}. {capital(finding.kind)}, for {finding.target}"),
        Finding(_status(finding), text, advice, _label(finding)),
    ]
    if feature and finding.holds:
        found = f"The data check tells the class by {_FEATURES.get(feature, 'image ' + feature)}"
        blocks.append(Link(f"{found}, which may well be the cause", "data"))
    if not source.no_images:
        blocks += cue_galleries(source, finding, kind_named(finding.kind).outlined)
    return blocks


def _status(finding: Shortcut) -> Status:
    if not finding.confirmed:
        return "info"
    return "serious" if kind_named(finding.kind).serious else "warning"


def _label(finding: Shortcut) -> str:
    if finding.confirmed:
        return "Confirmed"
    return "Expected" if finding.expected and finding.holds else "Not confirmed"


def _advice(finding: Shortcut) -> str:
    kind = kind_named(finding.kind)
    return sentences(
        kind.advice, kind.doubt and f"{kind.doubt}: if so here, say --expected {kind.kind}."
    )


def _cue_sentences(finding: Shortcut) -> str:
    """What it is, how much it moves the prediction, and what accuracy it costs."""
    cost, words, effect = (
        finding.accuracy_cost,
        finding.description,
        f"Given to {effect_in_words(finding)}.",
    )
    if not finding.holds:
        return f"The cue that was tested is {words}. {effect}"
    return sentences(
        f"The model takes {words}{',' if ',' in words else ''} as a sign of {finding.target}.",
        effect,
        known(cost)
        and f"With the cue on the wrong class, accuracy falls by {number(100 * cost, 0)} points.",
    )


def _reach(search: ShortcutSearch) -> str:
    classes, cues = search.classes_left_out, search.left_out
    return sentences(
        f"The search screened {counted(search.screened, 'cue')} for {listed(search.classes)}.",
        classes and f"It left out {counted(classes, 'class', 'classes')}; --target names one.",
        cues and f"It had no time for {counted(cues, 'weaker cue')}; --preset full goes further.",
        "It cannot see a cue that these images lack, or one that works only with another.",
    )


def _no_cue(findings: list[Shortcut], search: ShortcutSearch | None) -> str:
    expected = [one.kind for one in findings if one.expected and one.holds]
    given = [one for one in findings if one.origin != "search"]
    gone = [one for one in given if one.is_gone]
    return sentences(
        search
        and f"The pictures were searched for a {listed(search.kinds, last='or')} that the model "
        f"relies on. One that moves a probability by about {number(search.smallest_effect, 1)} "
        "would have shown.",
        search
        and search.classes_left_out
        and f"That holds for {listed(search.classes)} alone: no other class was searched.",
        expected and f"The model relies on {listed(dict.fromkeys(expected))}, as you expected.",
        len(given) == 1 and not expected and _cue_sentences(given[0]),
        len(given) > 1
        and f"Of the {len(given)} cues that you gave, {len(gone)} have no effect to speak of.",
        len(gone) < len(given)
        and not expected
        and "That neither confirms a shortcut nor rules one out.",
    )


def _procedure(summary: Entry) -> str:
    kinds = listed(typed(ShortcutSearch, summary["shortcut_search"]).kinds)
    return (
        "Shortcuts were tested by giving held-out images one property of another class's images, "
        f"against the same from their own class. The properties were {kinds}."
    )


def _other_models(names: list[str]) -> list[str]:
    """Their number, for a report that names no file."""
    return names and [counted(len(names), "other model")]


_CUES = Page(
    answers=[_answers],
    sections=[_shortcuts_section],
    procedures={
        "shortcut_search": _procedure,
        "bias_search": "Patches that draw the model to a wrong class were tested by pasting them "
        "into images that took no part in the search, against random patches.",
    },
    shareable={
        "shortcuts": "kind target source origin description placement picture check_feature cue "
        "attribute verdict scale together_with restated_by explained_by confirmed_by guess caveats",
        "shortcut_search": "kinds classes",
        "shortcut_search.unsettled": "target source picture",
        "bias": "target source picture guess",
        "bias_search": "method pairs.target pairs.source",
    },
    disguised={
        "shortcuts.shared_with": _other_models,
        "bias.shared_with": _other_models,
        "bias_search.warning": without_paths,
    },
)
PAGE = attributes_page.PAGE + _CUES + painting_page.PAGE + Page(sections=[content_section])
