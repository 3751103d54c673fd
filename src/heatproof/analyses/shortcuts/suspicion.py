"""A user's own patches in the transfer test: where the target's images have them, or anywhere."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Graft, Groups, Scan
from heatproof.analyses.shortcuts.cues.marks import Repeating, Spots
from heatproof.analyses.shortcuts.cues.sameness import edges_of, lengths, match_in, working_grid
from heatproof.analyses.shortcuts.own_patches import OwnPatch, enlargement
from heatproof.analyses.shortcuts.screening import Effort
from heatproof.analyses.shortcuts.stored import conformed
from heatproof.analyses.shortcuts.swaps import FEWEST_BLOCKS
from heatproof.analyses.shortcuts.testing import Tested, add_accuracy_cost, put_to_test
from heatproof.data.preprocessing import InputSpec
from heatproof.seeds import derive_seed
from heatproof.spatial import Size, crop, resample

# The patch's longer side, as a share of the image's. A crop may come from a file of any size.
_SHARES = 2 ** np.arange(-4.25, -0.4, 1 / 8)
# A box of a volume has the data's own voxels, and each axis is scaled in its own way.
_ZOOMS = (1, 0.85, 1.18)
_SMALLEST = 4
_MOST_SOUGHT, _COMPARED = 3, 24
_SAME, _LEAD = 0.45, 0.18
_FLAT = 0.25


def try_patches(cohort: Cohort, patches: list[OwnPatch], target: int, effort: Effort) -> Tested:
    targets, sources = cohort.members(target), cohort.others(target)
    pictures = [_as_image(cohort, own, sources[0]) for own in patches[:_MOST_SOUGHT]]
    found = (
        _seek(pictures, _scales(cohort, sources[0]), targets, sources)
        if len(targets) >= FEWEST_BLOCKS
        else None
    )
    cue: Cue
    if found:
        mark, picture = found
        cue, own = mark, mark.groups(targets, sources)
        given = [Scan(s.name, partial(_with, picture, mark, s), s.size) for s in own.carriers]
        groups = replace(own, carriers=given)
    else:
        cue, groups = _anywhere(cohort, patches, sources, effort.confirming)
    truths = {cohort.truth(scan) for scan in sources}
    source = truths.pop() if len(truths) == 1 and min(truths) >= 0 else None
    tested = put_to_test(cohort, cue, groups, (target, source), effort.confirming, 1)
    if found and not tested.results.empty:
        add_accuracy_cost(cohort, tested, own, effort.reversed)
    where = (
        f"where the images of its class have it, {found[0].place(groups)}"
        if found
        else "at random places"
    )
    tested.notes = {
        "origin": "patches",
        "placement": "found" if found else "random",
        "description": f"your patch, {where}",
    }
    return tested


def _as_image(cohort: Cohort, patch: OwnPatch, host: Scan) -> Tensor:
    loader = cohort.bench.loader
    pixels = patch.pixels(loader)
    size = tuple(pixels.shape[1:])
    if cohort.scale.z_score:
        return cohort.scale.image(patch.as_input(loader, cohort.indexed(host.name), size))
    return conformed(pixels, InputSpec(loader.preprocessing.channels, size))


def _seek(
    pictures: list[Tensor], scales: np.ndarray | None, targets: list[Scan], sources: list[Scan]
) -> tuple[Repeating, Tensor] | None:
    """The picture and the size at which the targets have it most clearly."""
    grid = working_grid(targets[0].size)
    level = float(np.median([float(scan.load().median()) for scan in sources[:_COMPARED]]))
    tried = [(picture, sides) for picture in pictures for sides in _sizes(picture, grid, scales)]
    if not tried:
        return None
    marks = [_pattern(resample(picture, sides), grid, level) for picture, sides in tried]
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
    cells = region.nonzero()
    start, size = cells.amin(0), tuple((cells.amax(0) + 1 - cells.amin(0)).tolist())
    laid = crop(resample(picture, size), (-start).tolist(), region.shape)
    return Graft.of(laid, region)(scan.load())


def _anywhere(
    cohort: Cohort, patches: list[OwnPatch], sources: list[Scan], count: int
) -> tuple[Spots, Groups]:
    """At the scale that the preprocessing gives the data's own pixels."""
    donors, regions, loader = [], {}, cohort.bench.loader
    for place, host in enumerate(sources[:count]):
        own, image = patches[place % len(patches)], cohort.indexed(host.name)
        seed = derive_seed(cohort.bench.scope.seed, "place", image.pixel_hash, own.key)
        x, box = own.fitted(loader, image, np.random.default_rng(seed))
        name = f"patch {place}"
        patched = partial(_pasted, box, cohort.scale.image(x), host)
        donors.append(Scan(name, patched, host.size))
        regions[name] = box.region(host.size)
    return Spots(regions, "your patch"), Groups(donors, sources, sources, (np.nan, np.nan), 1)


def _pasted(box: Box, patch: Tensor, host: Scan) -> Tensor:
    return box.paste(patch, host.load())
