"""Patches that move the model's answer. They are for the reader to judge, and no verdict."""

from collections.abc import Collection
from functools import partial

from heatproof.analyses.shortcuts.attributes.sentences import name_of
from heatproof.analyses.shortcuts.cue_page import in_patients, with_and_without
from heatproof.analyses.shortcuts.results import CandidateResult, Content, ContentSearch
from heatproof.analyses.shortcuts.wording import rise, sharing_in_words
from heatproof.evidence.attributes.results import attribute_search
from heatproof.report.blocks import Block, Finding, Gallery, Heading, Text, Tile
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import capital, clipped, counted, listed, number, sentences

_HOW = (
    "Patches were cut from the images that the model finds hardest, and pasted into other images, "
    "against random patches of the same size. Most just look like the class. To test something "
    "that should not matter, crop it tightly and give it as --patches."
)


def to_judge(source: Source, finding: CandidateResult) -> list[Block]:
    """A patch that moves the answer, and differs between patients."""
    text = (
        f"The part that the model looks at in {finding.target} images differs between patients. "
        "It is either the finding itself or an artefact, such as a pen mark: "
        f"{'the full report shows it' if source.no_images else 'judge by the pictures'}. "
        f"{capital(f'{rise(finding):full}')}."
    )
    if source.no_images:
        return [Text(text)]
    case = with_and_without(source, finding, f"{finding.picture}-case")
    return [*in_patients(source, finding, outlined=True), Text(text), case]


def groups_of_patches(
    source: Source, groups: list[Content], search: ContentSearch, marked: Collection[str]
) -> list[Block]:
    """The `marked` classes have a mark or patch with a figure already. These may be the same thing,
    so they get no second figure."""
    blocks: list[Block] = []
    if search.warning:
        blocks.append(Finding("warning", search.warning))
    for place, group in enumerate([] if source.no_images else groups, start=1):
        if group.picture:
            blocks += _group(source, place, group, not group.own and group.target not in marked)
    pairs = [f"{pair.source} taken for {pair.target}" for pair in search.pairs]
    tested = f"tested {counted(search.candidates, 'group')} on {search.test_images:,} others"
    reach = sentences(
        f"The search used {counted(search.search_images, 'image')} and "
        f"{tested if search.candidates else 'found no group of patches to test'}.",
        groups and f"{sum(one.confirmed for one in groups)} had a clear effect (tables/bias.csv).",
        pairs and f"It looked at {listed(pairs)}.",
    )
    return [*blocks, Text(sentences(_HOW, reach), quiet=True)]


def _group(source: Source, place: int, group: Content, with_figures: bool) -> list[Block]:
    remarks = sentences(
        "These are your own." if group.own else "What do they share?",
        with_figures and f"{capital(f'{rise(group):full}')}.",
        group.is_worth_naming and name_of(group.guess, attribute_search(source.summary)),
        group.confirmed and sharing_in_words(group.shared_with),
    )
    patches, case = partial(_patches, source, group), partial(_case, source, group, with_figures)
    caption = f"Each number is the probability of {group.target}." if with_figures else ""
    return [
        Heading(f"{place}. Taken for {group.target}{'' if group.confirmed else ', not clearly'}"),
        Gallery(f"shortcut-{place}-patches", "The patches", remarks, patches, "small"),
        Gallery(f"shortcut-{place}-test", "One of them, pasted", caption, case),
    ]


def _patches(source: Source, group: Content) -> list[Tile]:
    return [Tile("", patch) for patch in source.pictures(f"bias/{group.picture}")["patches"]]


def _case(source: Source, group: Content, with_figures: bool) -> list[Tile]:
    arrays, tiles = source.pictures(f"bias/{group.picture}"), []
    if "mosaic" in arrays:
        method = method_name(source.summary["bias_search"]["method"])
        where = f"{method} for {clipped(group.target, 40)}"
        tiles = [
            Tile("Four images at once", arrays["mosaic"]),
            Tile(where, arrays["mosaic"], arrays["mosaic_map"]),
        ]
    captions = {"alone": "The patch alone", "before": "Before pasting", "after": "After pasting"}
    return tiles + [
        Tile(f"{words}: {number(chance)}" if with_figures else words, arrays[key])
        for (key, words), chance in zip(captions.items(), arrays["probabilities"], strict=True)
    ]
