"""The proposer of a user's --patches: where the target's images have them, or anywhere."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Groups, Scan
from heatproof.analyses.shortcuts.cues.marks import Repeating, Spots
from heatproof.analyses.shortcuts.cues.sameness import edges_of, lengths, match_in, working_grid
from heatproof.analyses.shortcuts.patch_files import OwnPatch, enlargement, read_patches
from heatproof.analyses.shortcuts.stored import conformed
from heatproof.analyses.shortcuts.swaps import FEWEST_BLOCKS
from heatproof.analyses.shortcuts.testing import EFFORTS, Candidate, Patch
from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError
from heatproof.evidence.bench import Bench
from heatproof.seeds import derive_seed
from heatproof.shapes import Size
from heatproof.spatial import crop, resample

# The patch's longer side, as a share of the image's. A crop may come from a file of any size.
_SHARES = 2 ** np.arange(-4.25, -0.4, 1 / 8)
# A box of a volume has the data's own voxels, and each axis is scaled in its own way.
_ZOOMS = (1, 0.85, 1.18)
_SMALLEST = 4
_MOST_SOUGHT, _COMPARED = 3, 24
_SAME, _LEAD = 0.45, 0.18
_FLAT = 0.25
_FEWEST_UNITS = 6


def checked_patches(options: ShortcutOptions, bench: Bench) -> tuple[list[OwnPatch], int]:
    """And their target. It runs no model."""
    target = bench.model.class_index(options.target)
    if target is None:
        raise UsageError("--patches needs --target, the class that you suspect them to raise.")
    if bench.model.details.preprocessing.transform is not None:
        raise UsageError(
            "patches cannot be scaled for a --transform, whose geometry is unknown; "
            "describe it with --size, --mean, --std and --preprocess instead."
        )
    images = bench.images[bench.images["truth"] != target].drop_duplicates("pixel_hash")
    if images["unit"].nunique() < _FEWEST_UNITS:
        raise UsageError(
            f"testing patches needs {_FEWEST_UNITS} distinct images or patients that are not "
            f"{bench.model.classes[target]}. Give more data, or another --split."
        )
    return read_patches(bench, options.patches, EFFORTS[bench.scope.preset].confirming), target


def propose_patches(options: ShortcutOptions, cohort: Cohort) -> Candidate:
    patches, target = checked_patches(options, cohort.bench)
    targets, sources = cohort.members(target), cohort.sources(target, None)
    truths = {cohort.truth(scan) for scan in sources}
    source = truths.pop() if len(truths) == 1 and min(truths) >= 0 else None
    pictures = [_as_image(cohort, own, sources[0]) for own in patches[:_MOST_SOUGHT]]
    found = None
    if len(targets) >= FEWEST_BLOCKS:
        found = _seek(pictures, _scales(cohort, sources[0]), targets, sources)
    if found is None:
        spots, groups, given = _anywhere(cohort, patches, sources)
        words = "your patch, at random places"
        return Candidate(spots, target, source, groups, "patches", words, "random", patches=given)
    mark, at = found
    own = mark.groups(targets, sources)
    carriers = [Scan(s.name, partial(_with, pictures[at], mark, s), s.size) for s in own.carriers]
    groups = replace(own, carriers=carriers)
    words = f"your patch, where the images of its class have it, {mark.place(groups)}"
    given = {scan.name: Patch(patches[at].source.name) for scan in carriers}
    return Candidate(mark, target, source, groups, "patches", words, "found", own, given)


def _as_image(cohort: Cohort, patch: OwnPatch, host: Scan) -> Tensor:
    loader = cohort.bench.loader
    pixels = patch.pixels(loader)
    size = tuple(pixels.shape[1:])
    if cohort.scale.z_score:
        return cohort.scale.image(patch.as_input(loader, cohort.indexed(host.name), size))
    return conformed(pixels, InputSpec(loader.preprocessing.channels, size))


def _seek(
    pictures: list[Tensor], scales: np.ndarray | None, targets: list[Scan], sources: list[Scan]
) -> tuple[Repeating, int] | None:
    """The picture that the targets have most clearly: its pattern at that size, and its place."""
    grid = working_grid(targets[0].size)
    level = float(np.median([float(scan.load().median()) for scan in sources[:_COMPARED]]))
    tried = [(at, sides) for at, own in enumerate(pictures) for sides in _sizes(own, grid, scales)]
    if not tried:
        return None
    marks = [_pattern(resample(pictures[at], sides), grid, level) for at, sides in tried]
    count = max(len(mark.pattern) for mark in marks)
    patterns = torch.stack(
        [crop(mark.pattern, [0] * (1 + len(grid)), (count, *grid)) for mark in marks]
    )
    ours = match_in(patterns, targets[: 2 * _COMPARED]).sameness.numpy()
    theirs = match_in(patterns, sources[:_COMPARED]).sameness.numpy()
    # From the lowest third alone: data that was mended has the patch in half of every class.
    low, third = np.quantile(theirs, [0.08, 0.33], axis=1)
    chance = third + 2 * (third - low)
    tops = np.sort(ours, 1)[:, -FEWEST_BLOCKS]
    best = int(np.argmax(tops - chance))
    if tops[best] < _SAME or tops[best] - chance[best] < _LEAD:
        return None
    marks[best].threshold = (tops[best] + chance[best]) / 2
    enough = (~marks[best].carried(sources)).sum() >= 2 * FEWEST_BLOCKS
    return (marks[best], tried[best][0]) if enough else None


def _scales(cohort: Cohort, host: Scan) -> np.ndarray | None:
    """For volumes: from a voxel of the data's files to the cells of the working grid."""
    if len(host.size) == 2:
        return None
    scales = enlargement(cohort.bench.loader, cohort.indexed(host.name))
    return scales * np.divide(working_grid(host.size), host.size)


def _sizes(picture: Tensor, grid: Size, scales: np.ndarray | None) -> list[Size]:
    shape = np.array(picture.shape[1:])
    if scales is not None:
        near = ((shape * scales * zoom).round().clip(1, grid) for zoom in _ZOOMS)
        return list(dict.fromkeys(tuple(map(int, size)) for size in near))
    sizes = (np.maximum(shape * share * max(grid) / shape.max(), 1).round() for share in _SHARES)
    fitting = (tuple(map(int, size)) for size in sizes if (size + 2 <= grid).all())
    return list(dict.fromkeys(size for size in fitting if max(size) >= _SMALLEST))


def _pattern(picture: Tensor, grid: Size, level: float) -> Repeating:
    """A patch of one colour has no edges but its outline, which is taken against `level`."""
    rank, size = len(grid), tuple(picture.shape[1:])
    outer = tuple(side + 2 for side in size)
    found = edges_of(functional.pad(picture, [1] * 2 * rank, "replicate"), outer)
    if float(lengths(found).max()) < _FLAT:
        found = edges_of(functional.pad(picture, [1] * 2 * rank, value=level), outer)
    # Its strong edges are the thing, and its weak ones what that lay on.
    strong = lengths(found) >= min(
        0.9 * float(lengths(found).max()), float(lengths(found).quantile(0.6))
    )
    window = crop(torch.ones(size), [-1] * rank, grid) > 0
    return Repeating(crop(found * strong, [0] * rank, grid), window, 1)


def _with(picture: Tensor, mark: Repeating, scan: Scan) -> Tensor:
    region = mark.region(scan)
    box, image = Box.around(region), scan.load()
    return torch.where(region, box.paste(resample(picture, box.size), image), image)


def _anywhere(
    cohort: Cohort, patches: list[OwnPatch], sources: list[Scan]
) -> tuple[Spots, Groups, dict[str, Patch]]:
    """At the scale that the preprocessing gives the data's own pixels."""
    donors, regions, given, loader = [], {}, {}, cohort.bench.loader
    for place, host in enumerate(sources[: EFFORTS[cohort.bench.scope.preset].confirming]):
        own, image = patches[place % len(patches)], cohort.indexed(host.name)
        seed = derive_seed(
            cohort.bench.scope.seed, "place", image.pixel_hash, own.source.pixel_hash
        )
        x, box = own.fitted(loader, image, np.random.default_rng(seed))
        name = f"patch {place}"
        patched = partial(_pasted, box, cohort.scale.image(x), host)
        donors.append(Scan(name, patched, host.size))
        regions[name], given[name] = box, Patch(own.source.name)
    groups = Groups(donors, sources, sources, (np.nan, np.nan), 1)
    return Spots(regions, "your patch"), groups, given


def _pasted(box: Box, patch: Tensor, host: Scan) -> Tensor:
    return box.paste(patch, host.load())
