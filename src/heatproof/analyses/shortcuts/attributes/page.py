"""The section on attributes: each finding with its evidence, and what was tested."""

from collections.abc import Iterator

from heatproof.analyses.shortcuts.attributes import cells_page
from heatproof.analyses.shortcuts.attributes.sentences import (
    MOST_LISTED,
    OPENINGS,
    STATUS,
    advice,
    described,
    in_full,
    shares,
    what_was_tested,
)
from heatproof.analyses.shortcuts.pictures_page import swap_gallery
from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.results import (
    REASONS,
    AttributeSearch,
    AttributeShortcut,
    attribute_rows,
    attribute_search,
)
from heatproof.evidence.attributes.wording import (
    by_harm,
    condition,
    figure,
    is_inferred,
    named,
    of_examples,
    on_other_split,
    quoted,
    score_name,
    standing,
    within_groups,
)
from heatproof.report.blocks import Beside, Block, Finding, Fold, Heading, Section, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.privacy import WITHHELD, nothing
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    estimate,
    known,
    listed,
    number,
    percent,
    sentences,
)
from heatproof.task import Task

ANCHOR = "attributes"
_HOW = (
    "An attribute is something known of an image besides its label, such as the hospital, the "
    "device or the view. It is a confirmed shortcut if it goes with the label (the link) and the "
    f"model follows it (the pull). Each must reach {LEAST}, with an interval above 0.5 that allows "
    "for the number of tests. A pull is observed, not caused: sicker patients get portable films."
)
_MOST_OPEN, _MOST_FOLDED = 2, 8
_EVIDENCE = {
    "swap": "a swap of something that is not the subject moves the prediction",
    "masks": "it lies off the finding, by the masks",
}
KINDS = {
    "photo": "photos",
    "radiograph": "radiographs",
    "ultrasound": "ultrasound images",
    "skin": "images of skin",
    "slide": "microscope slides",
    "slice": "MRI or CT slices",
    "other": "images of the eye or from an endoscope",
}
_ASKED = {**OPENINGS, "not followed": "No.", "no link": "No link was found.", "expected": "Yes."}


def asked_answers(summary: Entry, told: AttributeShortcut | None) -> Iterator[Answer]:
    """One for each of the user's phrases and examples, but for the row that is `told` already."""
    search = attribute_search(summary)
    for row in by_harm(attribute_rows(summary)):
        how, joined = standing(row), _joined(row, search)
        asked = [named(row)] if row.asked and row != told else []
        if not asked + joined:
            continue
        text = sentences(
            _ASKED.get(how),
            joined and f"{capital(named(row))} picks out much the same images as {listed(joined)}.",
            "They are one finding." if row == told else in_full(row),
        )
        topic = f"Does the model follow {listed(asked + joined, last='or')}?"
        status = STATUS.get(how, "info")
        to_do = "" if row == told else advice(row, search)
        yield Answer(topic, status, text, to_do, ANCHOR, first=True)
    for one in search.not_tested if search else ():
        if one.origin in NAMED:
            name = of_examples(one.attribute) if one.origin == "examples" else quoted(one.attribute)
            text = f"Not tested: it {REASONS[one.reason]}."
            yield Answer(f"Does the model follow {name}?", "info", text, "", ANCHOR, first=True)


def _joined(row: AttributeShortcut, search: AttributeSearch | None) -> list[str]:
    """The user's phrases and examples that have no row but this one."""
    asked = {one.attribute for one in search.tested if one.asked} if search else ()
    return [described(name, search) for name in row.together_with if name in asked]


def _section(source: Source) -> Section | None:
    search, rows = attribute_search(source.summary), by_harm(attribute_rows(source.summary))
    if not search:
        return None
    problems = [row for row in rows if standing(row) in STATUS]
    opened = problems[: _MOST_OPEN if len(problems) <= _MOST_OPEN else 1]
    opened += [row for row in rows if row not in opened and (row.asked or _joined(row, search))]
    folded, others = [r for r in rows if r not in opened][:_MOST_FOLDED], rows[len(problems) :]
    blocks: list[Block] = [_overview(problems)] if len(problems) > _MOST_OPEN else []
    for row in opened:
        blocks += [Heading(_title(row)), *_finding(source, row)]
    if folded:
        blocks.append(Heading("The others" if opened else "What goes with the label"))
        blocks += [Fold(_fold_title(r), [*_finding(source, r)]) for r in folded]
    if others and len(opened) + len(folded) < len(rows):
        blocks.append(Fold("Those that go with the label, and are no problem", [_overview(others)]))
    reach = _reach(search, Task.of_summary(source.summary))
    blocks += [Heading("What was tested"), Text(reach), Text(_HOW, quiet=True)]
    return Section(ANCHOR, "Shortcuts: attributes", blocks)


def _title(row: AttributeShortcut) -> str:
    return f"{capital(named(row))}, for {row.target}"


def _fold_title(row: AttributeShortcut) -> str:
    cause = row.explained_by and f"by {quoted(row.explained_by)}"
    return sentences(f"{_title(row)}: {standing(row)}", cause)


def _overview(rows: list[AttributeShortcut]) -> Block:
    cells = (
        [
            row.target,
            named(row),
            standing(row),
            number(row.link),
            figure(row, "pull"),
            number(row.auroc, 3),
            number(row.auroc_within, 3),
        ]
        for row in rows
    )
    columns = ["For", "Attribute", "Result", "Link", "Pull", "AUROC", "Within groups"]
    note = (
        "The link is how well the attribute tells the label, and the pull how closely the model "
        "follows it; 0.5 is none. Within groups, AUROC compares only images that are alike in the "
        "attribute. Each finding below gives its sample."
    )
    return table(columns, cells, note, words=3)


def _finding(source: Source, row: AttributeShortcut) -> Iterator[Block]:
    how, evidence = standing(row), _EVIDENCE.get(row.confirmed_by or "")
    search = attribute_search(source.summary)
    names = listed(described(name, search) for name in row.together_with)
    text = sentences(
        in_full(row),
        on_other_split(source.summary),
        names and f"It goes with {names}: they are one finding.",
        is_inferred(row) and row.confirmed and not row.asked and "It was inferred from the pixels.",
        evidence and f"It is confirmed since {evidence}.",
    )
    yield Finding(STATUS.get(how, "info"), text, advice(row, search), capital(how))
    pictured = bool(row.picture) and not source.no_images
    if pictured:
        yield cells_page.gallery(source, row)
        if not is_inferred(row) and (joined := _joined(row, search)):
            yield cells_page.matches_gallery(source, row, joined[0], "matches")
    yield Beside([cells_page.score_chart(row), cells_page.cell_table(row)])
    yield Finding("info", _link(row), label="Link")
    yield Finding("info" if known(row.pull) else "unmeasured", _pull(row), label="Pull")
    yield Finding("info", _cost(row), label="Cost")
    if through := row.through:
        among = (
            f"between images labelled {through.within}" if through.within else "between the classes"
        )
        text = (
            f"The model sees it as {through.description}. Swapping that one property {among} "
            f"changes the probability of {through.target} by "
            f"{estimate(vars(through), 'effect', style='signed')}, on "
            f"{counted(through.images, 'image')}."
        )
        yield Finding("info", text, label="Seen as")
        if through.picture and not source.no_images:
            yield swap_gallery(source, through, cells_page.figure_name(row, "case"))


def _link(row: AttributeShortcut) -> str:
    kind = "training image" if row.link_in_training else "image"
    images = counted(row.link_images, kind)
    return (
        f"Does it go with the label? {capital(shares(row))}. That is a link of "
        f"{figure(row, 'link')}, on {images}: 0.5 is none, and 1 gives the label away."
    )


def _pull(row: AttributeShortcut) -> str:
    question = "Does the model follow it?"
    if row.verdict == "untestable" or not known(row.pull):
        return (
            f"{question} That takes images with the same label that differ in it, and the "
            f"{counted(row.images, 'held-out image')} have too few."
        )
    return sentences(
        f"{question} Take two images with the same label, where {condition(row)} in only one. "
        f"That one gets the higher {score_name(row)} in {percent(row.pull)} of such "
        f"pairs. That is a pull of {figure(row, 'pull')}, on "
        f"{counted(row.images, 'held-out image')}: 0.5 is none.",
        row.scale == "number"
        and "The residual is the model's answer less its usual answer for that label.",
    )


def _cost(row: AttributeShortcut) -> str:
    within = f"Between {within_groups(row)}, it"
    return sentences(
        f"How much does it flatter? On the {counted(row.images, 'image')}, the AUROC for "
        f"{row.target} is {number(row.auroc, 3)}.",
        f"{within} is {figure(row, 'auroc_within')}."
        if known(row.auroc_within)
        else f"{within} cannot be measured: no group mixes the classes.",
        f"With no model, {named(row)} alone gets {figure(row, 'auroc_alone')}.",
        standing(row) == "suspected" and "If it is the subject itself, nothing is flattered.",
    )


def _reach(search: AttributeSearch, task: Task) -> str:
    tested = what_was_tested(search, in_detail=True)
    unlinked = [
        described(one.attribute, search)
        for one in search.tested
        if one.verdict == "unlinked" and one.origin in DECLARED
    ]
    reasons = [
        f"{described(one.attribute, None) if one.origin == 'frame' else quoted(one.attribute)} "
        + REASONS[one.reason]
        for one in search.not_tested
        if one.origin != "file"
    ]
    more = len(reasons) - MOST_LISTED
    return sentences(
        f"Tested, on {counted(search.images, 'held-out image')}: {tested}."
        if tested
        else "No attribute could be tested.",
        unlinked and f"No link with the label was shown for {listed(unlinked, MOST_LISTED)}.",
        reasons and f"Not tested: {'; '.join(reasons[:MOST_LISTED])}.",
        any(one.reason in ("label", "refines", "date") for one in search.not_tested)
        and "--columns tests such a column all the same.",
        more > 0 and f"`attribute_search` in summary.json has {more:,} more.",
        search.image_kind
        and f"{capital(_reader(search))} took the images to be {KINDS[search.image_kind]}.",
        "Any other attribute needs a column in the label file, a phrase (--words) or a few "
        "example images (--examples)."
        if task.has_classes
        else "Any other attribute needs a column in the label file.",
    )


def _reader(search: AttributeSearch) -> str:
    name = search.words_model
    return "a model of images and text" + (f" ({name})" if name and name != WITHHELD else "")


def _procedure(summary: Entry) -> str:
    search = attribute_search(summary)
    if not search or not (tested := what_was_tested(search, in_detail=True)):
        return ""
    return sentences(
        f"Attributes were tested as shortcuts ({tested}). One was confirmed if it told the label, "
        "and if the model's score told it among held-out images of one true class, each with an "
        f"AUROC of at least {LEAST} and a Bonferroni-corrected interval above 0.5, for which "
        "related images counted as one. AUROC was also computed between images that shared the "
        "attribute's value.",
        Task.of_summary(summary).quantity
        and "The label was cut at each grade or quartile, and the score was the expected grade, or "
        "for a number the residual of the prediction on the label, among neighbouring labels.",
        search.image_kind
        and f"For a phrase, {_reader(search)} scored each image by its similarity to the phrase, "
        "less that to a neutral one. Those values are model-labelled.",
    )


PAGE = Page(
    sections=[_section],
    procedures={"attribute_search": _procedure},
    shareable={
        "shortcuts.through": "kind description target source within picture",
        "attribute_search": "image_kind",
        "attribute_search.tested": "attribute origin verdict",
        "attribute_search.not_tested": "attribute origin reason",
    },
    disguised={"shortcuts.cells": cells_page.numbered_groups, "evaluate.shortcuts": nothing},
)
