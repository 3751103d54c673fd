"""A finding's pictures: what it is in several patients, and what it does to one typical image."""

from functools import partial

from heatproof.analyses.shortcuts.results import CandidateResult, Content
from heatproof.evidence.attributes.results import Through
from heatproof.report.blocks import Block, Gallery, Tile
from heatproof.report.source import Source
from heatproof.report.words import clipped, number


def cue_galleries(source: Source, finding: CandidateResult, outlined: bool) -> list[Block]:
    """A cue that is not outlined shows only beside images that lack it."""
    name, other = finding.picture, finding.source or "other classes"
    carriers, others = (partial(_row, source, finding, side) for side in ("carriers", "others"))
    case = swap_gallery(source, finding, f"{name}-case")
    if outlined:
        return [
            Gallery(f"{name}-patients", "In several patients", "It is outlined.", carriers),
            case,
        ]
    return [
        Gallery(f"{name}-patients", f"With the cue: {finding.target}", "", carriers),
        Gallery(f"{name}-others", f"Without it: {other}", "", others),
        case,
    ]


def swap_gallery(source: Source, finding: CandidateResult | Through, name: str) -> Gallery:
    caption = (
        f"Each number is the probability of {clipped(finding.target, 60)}. This is the image "
        "nearest the mean effect, not the most striking one."
    )
    return Gallery(name, "A typical case", caption, partial(_case, source, finding))


def patch_galleries(source: Source, finding: Content, place: int) -> list[Block]:
    patches, case = partial(_row, source, finding, "patches"), partial(_case, source, finding)
    caption = f"Each number is the probability of {finding.target}."
    return [
        Gallery(
            f"shortcut-{place}-patches", "Its patches", "What do they share?", patches, "small"
        ),
        Gallery(f"shortcut-{place}-test", "What it does to the model", caption, case),
    ]


def _row(source: Source, finding: CandidateResult, key: str) -> list[Tile]:
    arrays = source.pictures(f"bias/{finding.picture}")
    outlines = arrays.get("outlines", [None] * len(arrays[key]))
    return [Tile("", image, frames=line) for image, line in zip(arrays[key], outlines, strict=True)]


def _case(source: Source, finding: CandidateResult | Through) -> list[Tile]:
    arrays, tiles = source.pictures(f"bias/{finding.picture}"), []
    if "mosaic" in arrays:
        tiles.append(Tile("A mosaic", arrays["mosaic"]))
        where = f"Where it sees {clipped(finding.target, 40)}"
        tiles.append(Tile(where, arrays["mosaic"], arrays["mosaic_map"]))
    if isinstance(finding, Content):
        captions = "The patch alone", "Before pasting", "After pasting"
        images = [arrays[key] for key in ("alone", "before", "after")]
    else:
        captions, images = ("As it is", "With the cue", "With the control"), list(arrays["case"])
    views = zip(captions, arrays["probabilities"], images, strict=True)
    return tiles + [Tile(f"{words}: {number(chance)}", image) for words, chance, image in views]
