"""What is known of an image besides its label, as a shortcut: its proof, and what was tested."""

from collections.abc import Sequence
from functools import partial

from heatproof.analyses.shortcuts.attributes import cells_page
from heatproof.analyses.shortcuts.attributes.sentences import (
    MOST_LISTED,
    action,
    cleared,
    described,
    is_suspect,
    rests_on_auroc,
    score_gap,
    shares,
    short_name,
    what_was_tested,
)
from heatproof.analyses.shortcuts.cue_page import with_and_without
from heatproof.analyses.shortcuts.wording import Suspect, rise
from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.results import (
    CAVEATS,
    REASONS,
    AttributeSearch,
    AttributeShortcut,
    attribute_search,
)
from heatproof.evidence.attributes.wording import (
    aurocs,
    condition,
    figure,
    is_inferred,
    named,
    of_examples,
    quantity,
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
from heatproof.report.words import Entry, capital, counted, known, listed, sentences
from heatproof.stats import Estimate
from heatproof.task import Task

_HOW = (
    "Something known of an image, such as its hospital, is a confirmed shortcut if it tells the "
    "label (the link) and the model's score tells it among images of one class (the pull). Both "
    f"are AUROCs. Each must reach {LEAST}, with an interval above 0.5 that allows for the number "
    "of tests. That is observed, not caused: sicker patients get portable films."
)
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


def _by_attribute(rows: Sequence[AttributeShortcut]) -> list[list[AttributeShortcut]]:
    """The suspect ones. A model of several findings has a row for each."""
    found: dict[str, list[AttributeShortcut]] = {}
    for row in filter(is_suspect, rows):
        found.setdefault(row.attribute, []).append(row)
    return list(found.values())


def suspects(rows: Sequence[AttributeShortcut], search: AttributeSearch | None) -> list[Suspect]:
    return [_suspect(own, search) for own in _by_attribute(rows)]


def _suspect(rows: list[AttributeShortcut], search: AttributeSearch | None) -> Suspect:
    row, how = rows[0], standing(rows[0])
    return Suspect(
        short_name(row),
        how if how == "confirmed" or how == "untestable" else "suspected",
        action(rows, search),
        partial(_proof, row=row),
        partial(_detail, row=row, with_images=not is_inferred(row)),
    )


def answers_to_asked(rows: Sequence[AttributeShortcut], search: AttributeSearch | None) -> str:
    """Of the user's phrases and examples that have no action under their own name."""
    parts = [cleared([row for row in rows if row.asked])]
    for row in rows:
        if joined := _joined(row, search):
            parts.append(
                f"{capital(named(row))} picks out much the same images as {listed(joined)}."
            )
    for one in search.not_tested if search else ():
        if one.origin in NAMED:
            name = of_examples(one.attribute) if one.origin == "examples" else quoted(one.attribute)
            parts.append(f"Not tested: {name} {REASONS[one.reason]}.")
    return sentences(*parts)


def _joined(row: AttributeShortcut, search: AttributeSearch | None) -> list[str]:
    """The user's phrases and examples that have no row but this one."""
    asked = {one.attribute for one in search.tested if one.asked} if search else ()
    return [described(name, search) for name in row.together_with if name in asked]


def _proof(source: Source, row: AttributeShortcut) -> list[Block]:
    """An attribute that was inferred is judged by its images, so those stay in view."""
    name, pictured = f"shortcut-{row.finding}", bool(row.picture) and not source.no_images
    pair = pictured and standing(row) != "untestable" and cells_page.pair(source, row, name)
    chart = _chart(row, f"{name}-figure" if pair else name)
    judged = [cells_page.gallery(source, row)] if pictured and is_inferred(row) else []
    return [Beside([pair, chart]) if pair else chart, *judged]


def _chart(row: AttributeShortcut, name: str) -> Chart:
    """Of the figure that its sentence quotes."""
    (whole, within, alone), title = aurocs(row), f"{capital(short_name(row))}, for {row.target}"
    if not rests_on_auroc(row):
        gap = score_gap(row)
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


def _detail(source: Source, row: AttributeShortcut, with_images: bool = True) -> list[Block]:
    blocks: list[Block] = []
    if row.picture and not source.no_images:
        blocks += [cells_page.gallery(source, row)] if with_images else []
        if not is_inferred(row) and (joined := _joined(row, attribute_search(source.summary))):
            blocks.append(cells_page.matches_gallery(source, row, joined[0], "matches"))
    blocks.append(Beside([cells_page.score_chart(row), cells_page.cell_table(row)]))
    evidence = _EVIDENCE.get(row.confirmed_by or "")
    remarks = sentences(
        evidence and f"It is confirmed since {evidence}.",
        row.explained_by
        and f"It is followed only as far as it goes with {quoted(row.explained_by)}.",
        *(CAVEATS[key] for key in row.caveats if not is_suspect(row)),
    )
    blocks += map(Text, filter(None, [_link(row), _pull(row), _cost(row), remarks]))
    if through := row.through:
        text = f"The model sees it as {through.description}. With only that swapped, the"
        blocks.append(Text(f"{text} {rise(through):full}."))
        if through.picture and not source.no_images:
            name = cells_page.figure_name(row, "case")
            blocks.append(with_and_without(source, through, name, through.kind))
    return blocks


def _link(row: AttributeShortcut) -> str:
    return (
        f"Does it go with the label? {capital(shares(row))}. That is a link of "
        f"{figure(row, 'link')}, on {counted(row.link_images, 'image')}: 0.5 is none, and 1 gives "
        "the label away."
    )


def _pull(row: AttributeShortcut) -> str:
    question, images = "Does the model follow it?", counted(row.images, "held-out image")
    if row.verdict == "untestable" or not known(row.pull):
        return f"{question} Too few of the {images} have the same label and differ in it."
    return sentences(
        f"{question} Take two images with the same label, where {condition(row)} in only one. "
        f"The chance that this one gets the higher {score_name(row)} is {figure(row, 'pull')}, on "
        f"{images}. That is the pull: 0.5 is none.",
        row.scale == "number"
        and "The residual is the model's answer less its usual answer for that label.",
    )


def _cost(row: AttributeShortcut) -> str:
    whole, within, alone = aurocs(row)
    return sentences(
        f"Does it flatter the result? On {whole.sample}, the {whole.measure} is {whole}.",
        f"Between {within_groups(row)}, it",
        f"is {within:interval}." if known(row.auroc_within) else "cannot be measured.",
        f"With no model, {named(row)} alone gets {alone:interval}.",
        standing(row) == "suspected" and "If it is the subject itself, nothing is flattered.",
    )


def chart_of_cleared(rows: Sequence[AttributeShortcut]) -> list[Block]:
    """How closely the model follows each thing that goes with the label."""
    pulls = {
        short_name(row): quantity(row, "pull", "how closely the model follows it (AUROC)")
        for row in reversed(rows[:_MOST_FOLDED])
        if known(row.pull)
    }
    draw = partial(charts.forest, pulls, reference=Quantity("not at all", Estimate(0.5), ""))
    caption = sentences(
        "How well the model's score tells each, among images with the same label.",
        *(f"{capital(name)}: {pull.sample}." for name, pull in pulls.items()),
    )
    return [Chart("attributes-tried", "What else is known", caption, draw)] if pulls else []


def everything_tried(
    source: Source, rows: Sequence[AttributeShortcut], search: AttributeSearch
) -> list[Block]:
    cells = (
        [named(r), r.target, standing(r), figure(r, "link"), figure(r, "pull"), aurocs(r)[1]]
        for r in rows
    )
    columns = ["What", "For", "Result", "Link", "Pull", "AUROC without it"]
    blocks: list[Block] = [table(columns, cells, words=3, file="summary.json")] if rows else []
    told = [own[0] for own in _by_attribute(rows)]
    rest = sorted((row for row in rows if row not in told), key=lambda row: not row.asked)
    for row in rest[: max(_MOST_FOLDED, sum(row.asked for row in rest))]:
        title = f"{capital(named(row))}, for {row.target}: {standing(row)}"
        blocks.append(Fold(title, _detail(source, row)))
    return [*blocks, Text(_reach(search, Task.of_summary(source.summary))), Text(_HOW, quiet=True)]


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
    procedures={"attribute_search": _procedure},
    shareable={
        "shortcuts.through": "kind description target source within picture",
        "attribute_search": "image_kind",
        "attribute_search.tested": "attribute origin verdict",
        "attribute_search.not_tested": "attribute origin reason",
    },
    disguised={"shortcuts.cells": cells_page.numbered_groups, "evaluate.shortcuts": nothing},
)
