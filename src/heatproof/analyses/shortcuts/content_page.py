"""What the model takes for each class."""

from heatproof.analyses.shortcuts.attributes import sentences as words
from heatproof.analyses.shortcuts.pictures_page import cue_galleries, patch_galleries
from heatproof.analyses.shortcuts.results import (
    Content,
    ContentSearch,
)
from heatproof.analyses.shortcuts.wording import (
    cue_results,
    effect_in_words,
    sharing_in_words,
    table_cells,
)
from heatproof.evidence.attributes.results import (
    attribute_search,
)
from heatproof.report.blocks import (
    Block,
    Finding,
    Fold,
    Heading,
    Section,
    Text,
    table,
)
from heatproof.report.source import Source
from heatproof.report.words import (
    counted,
    known,
    listed,
    number,
    p_value,
    sentences,
    whole,
)

_HOW_CONTENT = (
    "These patches were cut from the images that the model finds hardest, grouped by how they look "
    "to it, and pasted into other images, against random patches of the same size. They are mostly "
    "things that look like the class, and no verdict on shortcuts. If a group shares something "
    "that should not matter, crop that tightly and test it with --patches."
)
_MOST_PICTURED = 8


def content_section(source: Source) -> Section | None:
    found = cue_results(source.summary)
    blocks: list[Block] = []
    for finding in found.shortcut_search.unsettled if found.shortcut_search else ():
        text = (
            f"What the model looks at in images labelled {finding.target} differs between "
            f"patients. Given to {effect_in_words(finding, 'that patch')}. "
            "It is the finding itself or an artefact, such as a pen mark: judge it."
        )
        blocks += [
            Heading(f"What makes an image {finding.target}"),
            Finding("info", text, label="Judge it"),
            *([] if source.no_images else cue_galleries(source, finding, outlined=True)),
        ]
    if found.bias is not None and found.bias_search:
        blocks += _groups_of_patches(source, found.bias, found.bias_search)
    return Section("content", "What the model takes for each class", blocks) if blocks else None


def _groups_of_patches(
    source: Source, findings: list[Content], search: ContentSearch
) -> list[Block]:
    blocks: list[Block] = [Heading("What draws it to a wrong class"), Text(_HOW_CONTENT)]
    if search.warning:
        blocks.append(Finding("warning", search.warning))
    numbered = list(enumerate(findings, start=1))
    clear = [(place, finding) for place, finding in numbered if finding.confirmed]
    others = [(place, finding) for place, finding in numbered if not finding.confirmed]
    for entry in clear[:_MOST_PICTURED]:
        blocks += _group(source, *entry)
    if not clear:
        blocks.append(Finding("info", "No group of patches clearly moves the prediction."))
    if findings:
        rows = (
            [
                f"{at}. {one.target}",
                *table_cells(one, "clear" if one.confirmed else "not clear"),
                p_value(one.p),
                whole(one.images),
            ]
            for at, one in numbered
        )
        columns = ["Taken for", "Pasted into", "Result", "Effect", "p", "Images"]
        note = (
            "The effect is on the class's probability; "
            "the test allows for the number of candidates."
        )
        blocks.append(Fold("Every group of patches", [table(columns, rows, note, words=3)]))
    if others:
        shown = [block for entry in others[:3] for block in _group(source, *entry)]
        blocks.append(Fold("The strongest groups without a clear effect", shown))
    pairs = [f"{pair.source} taken for {pair.target}" for pair in search.pairs]
    tested = f"tested {counted(search.candidates, 'group')} on {search.test_images:,} others"
    reach = sentences(
        f"The search used {counted(search.search_images, 'image')} and "
        f"{tested if search.candidates else 'found no group of patches to test'}.",
        pairs and f"It looked at {listed(pairs)}.",
    )
    return [*blocks, Text(reach, quiet=True)]


def _group(source: Source, place: int, finding: Content) -> list[Block]:
    text = sentences(
        f"Pasted into {effect_in_words(finding)} beyond what a random patch does.",
        f"It was tested on {counted(finding.images, 'image')}.",
        known(finding.alone) and f"Alone, it gets a probability of {number(finding.alone)}.",
        finding.own and "These are the patches that you supplied.",
        finding.is_worth_naming and words.name_of(finding.guess, attribute_search(source.summary)),
        finding.confirmed and sharing_in_words(finding.shared_with),
    )
    pictured = finding.picture and not source.no_images
    return [
        Heading(f"{place}. Taken for {finding.target}"),
        Finding("info", text, label="Clear effect" if finding.confirmed else "No clear effect"),
        *(patch_galleries(source, finding, place) if pictured else []),
    ]
