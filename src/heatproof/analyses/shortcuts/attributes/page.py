"""What is known of an image besides its label, as a shortcut: its proof, and what was tested."""

from collections.abc import Sequence
from functools import partial

from heatproof.analyses.shortcuts.attributes import cells_page
from heatproof.analyses.shortcuts.attributes import sentences as words
from heatproof.analyses.shortcuts.attributes.sentences import MOST_LISTED
from heatproof.analyses.shortcuts.cue_page import with_and_without
from heatproof.analyses.shortcuts.wording import Suspect, rise
from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.results import (
    CAVEATS,
    REASONS,
    AttributeSearch,
    AttributeShortcut,
    NotTried,
    attribute_search,
)
from heatproof.evidence.attributes.wording import (
    aurocs,
    figure,
    is_inferred,
    named,
    of_examples,
    quoted,
    score_name,
    standing,
    within_groups,
)
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart, Fold, Text, table
from heatproof.report.page import Page
from heatproof.report.privacy import WITHHELD, nothing
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences
from heatproof.stats import Estimate
from heatproof.task import Task

_HOW = (
    "Something known of an image, such as its hospital, is a confirmed shortcut if it tells the "
    "label (the link) and the model's score tells it among images of one class (the pull). Both "
    f"are AUROCs. Each must reach {LEAST}, with an interval above 0.5 that allows for the number "
    "of tests. That is observed, not caused: sicker patients get portable films."
)
_FIGURES = ("link", "pull", "auroc_within")
_MOST_FOLDED = 8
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


def suspects(rows: Sequence[AttributeShortcut], search: AttributeSearch | None) -> list[Suspect]:
    """One for each attribute, though a model of several findings has a row for each."""
    found: dict[str, list[AttributeShortcut]] = {}
    for row in filter(words.is_suspect, rows):
        found.setdefault(row.attribute, []).append(row)
    return [_suspect(own, search) for own in found.values()]


def _suspect(rows: list[AttributeShortcut], search: AttributeSearch | None) -> Suspect:
    row, how = rows[0], standing(rows[0])
    return Suspect(
        words.short_name(row),
        how if how == "confirmed" or how == "untestable" else "suspected",
        words.action(rows, search),
        partial(proof, row=row),
        partial(_detail, row=row),
    )


def answers_to_asked(rows: Sequence[AttributeShortcut], search: AttributeSearch | None) -> str:
    """Of the user's phrases and examples that have no action under their own name."""
    parts = [words.cleared([row for row in rows if row.asked])]
    for row in rows:
        if joined := _joined(row, search):
            parts.append(
                f"{capital(named(row))} picks out much the same images as {listed(joined)}."
            )
    for one in search.not_tested if search else ():
        if one.origin in NAMED:
            parts.append(f"Not tested: {_untried(one)}.")
    return sentences(*parts)


def _untried(one: NotTried) -> str:
    name = of_examples(one.attribute) if one.origin == "examples" else quoted(one.attribute)
    name = words.described(one.attribute, None) if one.origin == "frame" else name
    return f"{name} {REASONS[one.reason]}"


def _joined(row: AttributeShortcut, search: AttributeSearch | None) -> list[str]:
    """The user's phrases and examples that have no row but this one."""
    asked = {one.attribute for one in search.tested if one.asked} if search else ()
    return [words.described(name, search) for name in row.together_with if name in asked]


def proof(source: Source, row: AttributeShortcut) -> list[Block]:
    name, pictured = f"shortcut-{row.finding}", bool(row.picture) and not source.no_images
    pair = pictured and standing(row) != "untestable" and cells_page.pair(source, row, name)
    chart = _chart(row, f"{name}-figure" if pair else name)
    judged = [cells_page.gallery(source, row)] if pictured and _is_judged_by_eye(row) else []
    return [Beside([pair, chart]) if pair else chart, *judged]


def _is_judged_by_eye(row: AttributeShortcut) -> bool:
    return is_inferred(row) and words.is_suspect(row)


def _chart(row: AttributeShortcut, name: str) -> Chart:
    """Of the figure that its sentence quotes."""
    (whole, within, alone), title = (
        aurocs(row),
        f"{capital(words.short_name(row))}, for {row.target}",
    )
    if not words.rests_on_auroc(row):
        gap = words.score_gap(row)
        draw = partial(charts.forest, {"Higher by": gap}, capital(score_name(row)))
        draw = partial(draw, reference=Quantity("none", Estimate(0), ""))
        return Chart(name, title, f"The {gap.measure}, on {gap.sample}.", draw)
    if standing(row) == "untestable":
        rows = {"The model": whole, "That alone": alone}
        caption = f"The lower row uses no image, only {named(row)}."
    else:
        rows = {"As reported": whole, "Without that": within}
        caption = f"The lower row compares only {within_groups(row)}, where that is no help."
    draw = partial(charts.forest, rows, marked=list(rows)[1:])
    return Chart(
        name,
        title,
        f"On {whole.sample}. {caption}",
        partial(draw, reference=Quantity("chance", Estimate(0.5), "")),
        partial(draw, brief=True),
    )


def _detail(source: Source, row: AttributeShortcut) -> list[Block]:
    blocks: list[Block] = []
    if row.picture and not source.no_images:
        blocks += [] if _is_judged_by_eye(row) else [cells_page.gallery(source, row)]
        if not is_inferred(row) and (joined := _joined(row, attribute_search(source.summary))):
            blocks.append(cells_page.matches_gallery(source, row, joined[0], "matches"))
    blocks.append(Beside([cells_page.score_chart(row), cells_page.cell_table(row)]))
    evidence, cause = _EVIDENCE.get(row.confirmed_by or ""), row.explained_by
    text = sentences(
        f"{capital(words.shares(row))}.",
        f"With no model, {named(row)} alone gets an AUROC of {aurocs(row)[2]:interval}.",
        row.scale == "number"
        and "The residual is the model's answer less its usual answer for that label.",
        evidence and f"It is confirmed since {evidence}.",
        cause and f"The model follows it only as far as it goes with {quoted(cause)}.",
        *(CAVEATS[key] for key in row.caveats if not words.is_suspect(row)),
    )
    blocks.append(Text(text))
    if through := row.through:
        text = f"The model sees it as {through.description}. With only that swapped, the"
        blocks.append(Text(f"{text} {rise(through):full}."))
        if through.picture and not source.no_images:
            name = cells_page.figure_name(row, "case")
            blocks.append(with_and_without(source, through, name, through.kind))
    return blocks


def everything_tried(
    source: Source, rows: Sequence[AttributeShortcut], search: AttributeSearch
) -> list[Block]:
    cells = (
        [named(r), r.target, standing(r), *(figure(r, name) for name in _FIGURES)] for r in rows
    )
    columns = ["What", "For", "Result", "Link", "Pull", "AUROC without it"]
    blocks: list[Block] = [table(columns, cells, words=3, file="summary.json")] if rows else []
    told = {row.attribute: row for row in reversed(rows) if words.is_suspect(row)}.values()
    rest = sorted((row for row in rows if row not in told), key=lambda row: not row.asked)
    for row in rest[: max(_MOST_FOLDED, sum(row.asked for row in rest))]:
        title = f"{capital(named(row))}, for {row.target}: {standing(row)}"
        blocks.append(Fold(title, _detail(source, row)))
    return [*blocks, Text(_reach(search)), Text(_HOW, quiet=True)]


def _reach(search: AttributeSearch) -> str:
    tested = words.what_was_tested(search, in_detail=True)
    unlinked = [
        words.described(one.attribute, search)
        for one in search.tested
        if one.verdict == "unlinked" and one.origin in DECLARED
    ]
    reasons = [_untried(one) for one in search.not_tested if one.origin != "file"]
    more = len(reasons) - MOST_LISTED
    return sentences(
        f"Tested, on {counted(search.images, 'held-out image')}: {tested}."
        if tested
        else "No attribute could be tested.",
        unlinked and f"No link with the label was shown for {listed(unlinked, MOST_LISTED)}.",
        reasons and f"Not tested: {'; '.join(reasons[:MOST_LISTED])}.",
        any(one.reason in ("label", "refines", "date") for one in search.not_tested)
        and "--columns tests such a column all the same.",
        more > 0 and f"summary.json has {more:,} more.",
        search.image_kind
        and f"{capital(_reader(search))} took the images to be {KINDS[search.image_kind]}.",
        "Nothing else that is known of an image was tested.",
    )


def _reader(search: AttributeSearch) -> str:
    name = search.words_model
    return "a model of images and text" + (f" ({name})" if name and name != WITHHELD else "")


def _procedure(summary: Entry) -> str:
    search = attribute_search(summary)
    if not search or not (tested := words.what_was_tested(search, in_detail=True)):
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
    procedures={"attribute_search": _procedure},
    shareable={
        "shortcuts.through": "kind description target source within picture",
        "attribute_search": "image_kind",
        "attribute_search.tested": "attribute origin verdict",
        "attribute_search.not_tested": "attribute origin reason",
    },
    disguised={"shortcuts.cells": cells_page.numbered_groups, "evaluate.shortcuts": nothing},
)
