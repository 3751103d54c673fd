"""The answer on shortcuts: each suspect with its proof, and then all that was tried."""

from heatproof.analyses.shortcuts import content_page, cue_page, painting_page
from heatproof.analyses.shortcuts.attributes import page as attributes_page
from heatproof.analyses.shortcuts.attributes import sentences as attribute_words
from heatproof.analyses.shortcuts.cases import case_lists
from heatproof.analyses.shortcuts.results import Content, ShortcutResults, ShortcutSearch
from heatproof.analyses.shortcuts.wording import Suspect, cue_results, kind_named
from heatproof.evidence.attributes.results import attribute_rows, attribute_search
from heatproof.evidence.attributes.wording import by_harm, on_other_split
from heatproof.files import typed
from heatproof.report.blocks import Block, Fold, Heading, Section, Text
from heatproof.report.page import Answer, Page, unmeasured, was_asked_for, why_not
from heatproof.report.privacy import without_paths
from heatproof.report.questions import SHORTCUTS
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences
from heatproof.task import Task

_NOT_FOR_NUMBERS = "The pictures were not searched, since that needs classes."
_ADD_A_COLUMN = "To test the hospital or device, add a column for it to the label file."
# For each standing: the line of a single suspect, and the sentence of all.
_CLAIMS = {
    "untestable": (
        "This data cannot tell",
        "This data cannot show whether the model reads the disease or {}.",
    ),
    "confirmed": ("Relies on {}", "The model relies on {}."),
    "suspected": ("May rely on {}", "The model may rely on {}: that is not settled."),
}
_PATCHES = "What draws it to a wrong class"
_MOST_OPEN = 3


def _suspects(summary: Entry) -> list[Suspect]:
    """The gravest first."""
    found, rows = cue_results(summary), by_harm(attribute_rows(summary))
    cues = list(filter(cue_page.is_suspect, found.shortcuts or ()))
    can_repair = not Task.of_summary(summary).quantity
    # That a class is told without its finding is no news beside a confirmed shortcut for it.
    grave = (cue for cue in cues if cue.confirmed and kind_named(cue.kind).serious)
    explained = {name for cue in grave for name in (cue.target, cue.source)}
    explained |= {name for row in rows if row.confirmed for name in (row.target, row.source)}
    painted = filter(painting_page.is_suspect, found.without_finding or ())
    suspects = [
        *attributes_page.suspects(rows, attribute_search(summary)),
        *(cue_page.suspect(cue, can_repair) for cue in cues),
        *(painting_page.suspect(one) for one in painted if one.target not in explained),
    ]
    return sorted(suspects, key=lambda one: one.action.urgency)


def _answer(summary: Entry) -> Answer:
    found, search = cue_results(summary), attribute_search(summary)
    suspects, rows = _suspects(summary), attribute_rows(summary)
    if not suspects and found.shortcuts is None and not (search and search.tested):
        return _not_measured(summary, found)
    actions = [one.action for one in suspects]
    painted = [one for one in found.without_finding or () if one.verdict != "needed"]
    told = {action.sentence for action in actions}
    remarks = sentences(
        attributes_page.answers_to_asked(rows, search),
        *(cue_page.cleared(cue) for cue in found.shortcuts or () if not cue_page.is_suspect(cue)),
        *(text for text in map(painting_page.in_words, painted) if text not in told),
        rows and on_other_split(summary),
        not Task.of_summary(summary).has_classes and _NOT_FOR_NUMBERS,
    )
    if not suspects:
        return _none_found(summary, found, remarks)
    names = {how: [one.name for one in suspects if one.standing == how] for how in _CLAIMS}
    claims = (
        _CLAIMS[how][1].format(listed(dict.fromkeys(own), attribute_words.MOST_NAMED))
        for how, own in names.items()
        if own
    )
    line = _CLAIMS[suspects[0].standing][0].format(suspects[0].name)
    if len(suspects) > 1:
        line = ", ".join(f"{len(own)} {how}" for how, own in names.items() if own)
    return Answer(SHORTCUTS, actions[0].status, line, sentences(*claims, remarks), actions)


def _not_measured(summary: Entry, found: ShortcutResults) -> Answer:
    left_out = {entry["analysis"] for entry in summary.get("not_run") or ()}
    if not Task.of_summary(summary).has_classes and attribute_search(summary):
        reason = f"no column could be tested. {_NOT_FOR_NUMBERS} {_ADD_A_COLUMN}"
    elif found.bias is None:
        own = was_asked_for(summary, "bias") and "bias" not in left_out
        return unmeasured(summary, SHORTCUTS, "shortcuts" if own else "bias")
    elif "shortcuts" in left_out:
        reason = why_not(summary, "shortcuts")
    else:
        reason = "this run is older than the test. Run `heatproof bias` again."
    return Answer(SHORTCUTS, "unmeasured", "", f"Not measured: {reason}")


def _none_found(summary: Entry, found: ShortcutResults, remarks: str) -> Answer:
    """Never a pass: it says what was tried, and nothing of anything else."""
    search, attributes = found.shortcut_search, attribute_search(summary)
    tested = attributes and attribute_words.what_was_tested(attributes)
    patches = [*(search.unsettled if search else ()), *_strong_patches(found)]
    to_judge = [one.target for one in patches]
    result = "found" if search and not patches else "confirmed"
    unsearched = found.shortcuts is None and Task.of_summary(summary).has_classes
    text = sentences(
        f"No shortcut was {result}.",
        to_judge
        and f"What it looks at in {listed(dict.fromkeys(to_judge))} images is for you to judge: "
        "the finding, or an artefact.",
        attribute_words.cleared([row for row in attribute_rows(summary) if not row.asked]),
        remarks,
        search and cue_page.sought(search),
        tested and not search and f"Only these were tested: {tested}.",
        unsearched
        and "outputs" not in summary
        and "`heatproof bias`, given the model, searches the pictures too.",
    )
    line = f"None {result}, in a limited search" if search else "None confirmed among those tested"
    return Answer(SHORTCUTS, "info", line, text)


def _strong_patches(found: ShortcutResults) -> list[Content]:
    return [group for group in found.bias or () if group.holds and not group.own]


def _proofs(source: Source) -> Section | None:
    found, suspects = cue_results(source.summary), _suspects(source.summary)
    blocks: list[Block] = []
    for place, one in enumerate(suspects):
        own = one.proof(source)
        blocks += [Fold(one.action.sentence, own)] if own and place >= _MOST_OPEN else own
    if not suspects and found.shortcuts:
        blocks.append(
            cue_page.chart(found.shortcuts, "shortcuts-tried", "The likeliest candidates")
        )
    elif not suspects and (rows := by_harm(attribute_rows(source.summary))):
        blocks += attributes_page.proof(source, rows[0])
    for patch in found.shortcut_search.unsettled if found.shortcut_search else ():
        own = content_page.to_judge(source, patch)
        blocks += [Fold(f"What it looks at for {patch.target}", own)] if suspects else own
    # Before the command that repairs them, which in turn goes before the tests.
    return Section(SHORTCUTS, blocks, first=True) if blocks else None


def _tests(source: Source) -> Section | None:
    found, search = cue_results(source.summary), attribute_search(source.summary)
    suspects, cues = _suspects(source.summary), found.shortcuts or []
    blocks: list[Block] = []
    folds = [(f"{capital(one.name)}: the test", one.detail(source)) for one in suspects]
    if search:
        rows = by_harm(attribute_rows(source.summary))
        tried = attributes_page.everything_tried(source, rows, search)
        folds.append(("Columns and other facts that were tested", tried))
    if found.shortcuts is not None:
        tried = cue_page.everything_tried(cues, found.shortcut_search)
        for cue in cues:
            if cue.picture and not cue_page.is_suspect(cue) and not source.no_images:
                tried += [*cue_page.proof(source, cue), *cue_page.detail(source, cue)]
        folds.append(("Marks and other changes that were tried", tried))
    told = {one.action.picture for one in suspects}
    if painted := [one for one in found.without_finding or () if one.picture not in told]:
        pictures = [block for one in painted for block in painting_page.proof(source, one)]
        results = Text(sentences(*map(painting_page.in_words, painted)))
        folds.append(("Without the finding", [results, *pictures, *painting_page.detail(painted)]))
    if found.bias is not None and found.bias_search:
        marks = [cue for cue in cues if kind_named(cue.kind).outlined and cue_page.is_suspect(cue)]
        unsettled = found.shortcut_search.unsettled if found.shortcut_search else []
        marked = {one.target for one in (*marks, *unsettled)}
        patches = content_page.groups_of_patches(source, found.bias, found.bias_search, marked)
        if suspects or unsettled or not _strong_patches(found):
            folds.append((_PATCHES, patches))
        else:
            blocks += [Heading(_PATCHES), *patches]
    if not folds and not blocks:
        return None
    has_columns = search and any(one.origin == "column" for one in search.tested)
    more = sentences(
        not has_columns and _ADD_A_COLUMN,
        found.shortcut_search
        and "To test a suspicion of your own, give --words, --examples or --patches.",
    )
    blocks += [Text(more, quiet=True)] if more else []
    return Section(SHORTCUTS, [*blocks, *(Fold(*fold) for fold in folds)])


def _procedure(summary: Entry) -> str:
    kinds = listed(typed(ShortcutSearch, summary["shortcut_search"]).kinds)
    return (
        "Shortcuts were tested by giving held-out images one property of another class's images, "
        f"against the same from their own class. The properties were {kinds}."
    )


def _other_models(names: list[str]) -> list[str]:
    """Their number, for a report that names no file."""
    return names and [counted(len(names), "other model")]


PAGE = attributes_page.PAGE + Page(
    answers=[_answer],
    sections=[_proofs, _tests],
    lists=[case_lists],
    procedures={
        "shortcut_search": _procedure,
        "bias_search": "Patches that draw the model to a wrong class were tested by pasting them "
        "into images that took no part in the search, against random patches.",
        "without_finding": "AUROC was measured again with the finding painted over, by boxes of "
        "one size that were laid alike on pairs of images of the class and of others.",
    },
    shareable={
        "shortcuts": "kind target source origin description placement picture check_feature cue "
        "attribute verdict scale together_with restated_by explained_by confirmed_by guess caveats",
        "shortcut_search": "kinds classes",
        "shortcut_search.unsettled": "target source picture",
        "bias": "target source picture guess",
        "bias_search": "method pairs.target pairs.source",
        "without_finding": "target verdict unmasked picture",
    },
    disguised={
        "shortcuts.shared_with": _other_models,
        "bias.shared_with": _other_models,
        "bias_search.warning": without_paths,
    },
)
