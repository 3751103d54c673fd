"""How two sets of images differ, for the reports of an audit and of a review."""

import re
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from heatproof.evidence.attributes.files import FILE_FACTS
from heatproof.evidence.shift.results import FEWEST, Contrast, Shift
from heatproof.pictures import decode
from heatproof.report.blocks import Block, Gallery, Tile, table
from heatproof.report.words import capital, clipped, estimate, listed, percent, sentences
from heatproof.store.albums import SCANS, Album
from heatproof.store.folder import RunFolder

# The fields of a `Shift` that a page for sharing may show.
SHAREABLE = "verdict signs contrasts.origin contrasts.attribute contrasts.target"

Pictures = dict[str, np.ndarray]


def shift_text(shift: Shift, reference: str, new: str) -> str:
    """The sides are named as in "the calibration images" and "the new images"."""
    unseen = not shift.has_embeddings and (
        "A run has no embeddings, so only the predictions were compared, and another scanner or "
        "hospital may go unnoticed. Audit again to test the images themselves."
    )
    if shift.verdict == "too_few":
        return (
            f"Too few to tell whether the {new} images are like the {reference} images: that "
            f"takes {FEWEST} unrelated images or patients on either side."
        )
    probe = shift.probe and f"AUROC {estimate(vars(shift.probe))}, where chance is 0.5"
    if not shift.shifted:
        return sentences(
            f"No clear and material difference was found between the {new} images and the "
            f"{reference} images.",
            probe and f"A probe of their embeddings gets {probe}.",
            unseen,
        )
    surer = shift.confidence and shift.confidence.mean > 0.5
    reasons = {
        "probe": f"A probe tells their embeddings apart, with {probe}.",
        "part": f"A probe tells about {percent(shift.part and shift.part.mean)} of them apart.",
        "confidence": f"The model is {'more' if surer else 'less'} confident on them.",
        "mix": "The mix of predicted classes differs, as when a class is commoner.",
    }
    return sentences(
        f"The {new} images are not like the {reference} images.",
        *(reasons[sign] for sign in shift.signs),
        unseen,
    )


def typical_pictures(shift: Shift, reference: RunFolder, new: RunFolder) -> Pictures:
    """From the runs that hold either side."""
    scans = []
    for folder, ids in (reference, shift.typical_reference), (new, shift.typical_new):
        album = Album(folder, SCANS).of(ids)
        scans += [album[name]["image"] for name in ids]
    return pictures_of(scans)


def pictures_of(scans: Iterable[np.ndarray]) -> Pictures:
    """From the encoded scans of the reference's typical images, and then of the new ones."""
    return {str(at): decode(scan) for at, scan in enumerate(scans)}


def shift_blocks(
    shift: Shift, reference: str, new: str, pictures: Callable[[], Pictures] | None
) -> list[Block]:
    """`pictures` gives the `typical_pictures`. A page for sharing has none, and names no value."""
    blocks: list[Block] = []
    if shift.contrasts:
        rows = (
            [_subject(one, pictures is not None), percent(one.reference), percent(one.new)]
            for one in shift.contrasts
        )
        blocks.append(table(["What differs", capital(reference), capital(new)], rows))
    if pictures and shift.typical_new:
        start, caption = 0, "Those that the probe is surest of."
        for side, ids in (reference, shift.typical_reference), (new, shift.typical_new):
            title, tiles = f"The most typical {side} images", partial(_tiles, pictures, ids, start)
            name, brief = typical_name(new, side), f"Typical {side} images"
            blocks.append(Gallery(name, title, caption, tiles, brief=brief))
            start += len(ids)
    return blocks


def typical_name(new: str, side: str) -> str:
    """Of the gallery of one side's typical images."""
    return re.sub(r"\W+", "-", f"{new}-typical-{side}")


def _tiles(pictures: Callable[[], Pictures], ids: list[str], start: int) -> list[Tile]:
    found = pictures()
    return [Tile(clipped(name, 120), found[str(at)]) for at, name in enumerate(ids, start)]


def _subject(contrast: Contrast, names_values: bool) -> str:
    if contrast.attribute is None:
        return f"Predicted as {contrast.target}"
    name = contrast.attribute
    if contrast.origin == "words":
        name = f"The score of the phrase '{name}'"
    name = capital(FILE_FACTS.get(name, name)) if contrast.origin == "file" else name
    return f"{name}: {listed(contrast.values, 4, 'or') if names_values else 'some of its values'}"
