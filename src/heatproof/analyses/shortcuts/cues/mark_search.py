"""From where the model looks in a few images, to the marks that repeat across patients.

A lesion draws the model's eye as a letter does, but no two patients have the same one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import Scan, Side
from heatproof.analyses.shortcuts.cues.mark_verdict import (
    FEWEST_CARRIERS,
    LEAD,
    is_a_frame,
    is_a_mark,
)
from heatproof.analyses.shortcuts.cues.marks import Repeating
from heatproof.analyses.shortcuts.cues.sameness import (
    chance_level,
    edges,
    lengths,
    match,
    rolled,
    spectra,
    working_grid,
)
from heatproof.shapes import Size
from heatproof.spatial import gaussian, grown, resample, resize

_WINDOW_SHARES = (1 / 9, 1 / 5)
_SMALLEST_WINDOW = 7
_PEAKS = 2
_STRONGEST = 0.2
_COMPARED, _MOST_AVERAGED = 20, 16
# In a volume: of the best agreement, and of the cells around an edge.
_CLEAR, _DENSE = 0.75, 0.3
_PATTERN_VALUES = 2**24
_MOST_TRIED, _MOST_MARKS = 8, 3


def find_marks(seen: Side, unseen: Side, relevance: Mapping[str, Tensor]) -> list[Repeating]:
    """`relevance` holds some coarse maps (M, *cells) for a few targets of `seen`, by name.

    The `unseen` images shape no pattern; they only help to judge one, and the model has no say.
    """
    targets, sources = seen.targets, seen.sources
    grid = working_grid(targets[0].size)
    ours, theirs = edges([*targets, *sources[:_MOST_AVERAGED]], grid).tensor_split([len(targets)])
    sought = partial(_sought, seen, list(spectra([*targets, *sources], grid)))
    # The model may care more for a lesion; a mark is also the sharpest thing around.
    maps = {
        at: torch.cat([resize(relevance[scan.name], grid), _sharpness(scan.load(), grid)])
        for at, scan in enumerate(targets)
        if scan.name in relevance
    }
    tried: list[tuple[Repeating, Tensor]] = []
    covered = torch.zeros(len(targets), *grid, dtype=torch.bool)
    for donor, window in _promising(seen, ours, maps):
        if len(tried) < _MOST_TRIED and (covered[donor] & window).sum() <= window.sum() / 4:
            seed = sought(_seed(ours[donor], window), window)
            mark = _grown_from(seed, sought, targets, ours, theirs)
            tried.append((mark, _edges_in(mark, targets)))
            covered |= tried[-1][1]
            covered[donor] |= window
    if judged := [mark for mark, _ in tried if not is_a_frame(mark)]:
        others = [*unseen.targets, *unseen.sources]
        Repeating.seek(judged, others, spectra(others, grid))
    taken = torch.zeros_like(covered)
    marks: list[Repeating] = []
    # Frames first, since a corner of one passes for a mark.
    for mark, places in sorted(tried, key=lambda pair: (pair[0] in judged, -pair[0].separation)):
        if mark not in judged:
            if mark.separation > 0.2:
                taken |= places
        elif (taken & places).sum() < places.sum() / 3 and is_a_mark(
            mark, [*targets, *unseen.targets], [*sources, *unseen.sources]
        ):
            taken |= places
            marks.append(mark)
    return marks[:_MOST_MARKS]


def _seed(detail: Tensor, window: Tensor) -> Tensor:
    """The edges in a window. In a volume the strongest, as a flat letter fills little of it."""
    if window.ndim == 2:
        return detail * window
    seed, inside = torch.zeros_like(detail), detail[:, window]
    seed[:, window] = inside * (lengths(inside) >= lengths(inside).quantile(1 - _STRONGEST))
    return seed


def _sharpness(image: Tensor, grid: Size) -> Tensor:
    small = resample(image, grid)
    return (small - gaussian(small, 0.8, len(grid))).square().sum(0, keepdim=True)


def _edges_in(mark: Repeating, scans: Sequence[Scan]) -> Tensor:
    """(N, *grid): where each of the scans has the pattern's edges."""
    near = grown(lengths(mark.pattern) > 0, 2)
    pairs = zip(scans, mark.carried(scans).tolist(), strict=True)
    return torch.stack([rolled(near, mark.shift(scan)) & carried for scan, carried in pairs])


def _promising(
    seen: Side, ours: Tensor, maps: Mapping[int, Tensor]
) -> Iterator[tuple[int, Tensor]]:
    """Each donor and window at a peak, first those that recur in the targets alone."""
    grid, ranked = ours.shape[2:], []
    others = list(spectra([*seen.targets[-_COMPARED:], *seen.sources[:_COMPARED]], grid))
    count, first = min(len(ours), _COMPARED), max(0, len(ours) - _COMPARED)
    step = max(1, _PATTERN_VALUES // ours[0].numel())
    widths = (max(_SMALLEST_WINDOW, round(max(grid) * share)) for share in _WINDOW_SHARES)
    for width in dict.fromkeys(widths):
        sides = [min(side, width) for side in grid]
        box = torch.zeros(grid, dtype=torch.bool)
        box[tuple(map(slice, sides))] = True
        starts = [(at, s) for at, own in maps.items() for s in _peaks(ours[at], own, sides)]
        found: list[np.ndarray] = []
        for some in (starts[at : at + step] for at in range(0, len(starts), step)):
            patterns = torch.stack([_seed(rolled(ours[at], -start), box) for at, start in some])
            found.extend(match(patterns, others).sameness.numpy())
        for (at, start), row in zip(starts, found, strict=True):
            strangers = np.delete(row[:count], [at - first] if at >= first else [])
            best = np.sort(strangers)[-FEWEST_CARRIERS:].mean()
            chance = chance_level(row[count:])
            ranked.append((best - chance + (strangers - chance).clip(0).mean(), at, start, box))
    for lead, at, start, box in sorted(ranked, key=lambda entry: -entry[0]):
        if lead > LEAD / 4:
            yield at, rolled(box, start)


def _peaks(detail: Tensor, maps: Tensor, sides: Sequence[int]) -> list[Tensor]:
    """Where windows start that hold much detail and much relevance."""
    grid, starts = detail.shape[1:], {}
    weighted = maps * detail.square().sum(0) ** 2
    for heat in gaussian(weighted, max(sides) / 5, len(grid)):
        for _ in range(_PEAKS):
            if heat.max() <= 0:
                break
            peak = np.unravel_index(int(heat.argmax()), grid)
            spans = list(zip(peak, sides, grid, strict=True))
            start = [min(max(int(at) - side // 2, 0), whole - side) for at, side, whole in spans]
            starts[tuple(at // 2 for at in start)] = torch.tensor(start)
            heat[tuple(slice(max(at - side, 0), at + side) for at, side, _ in spans)] = 0
    return list(starts.values())


def _grown_from(
    mark: Repeating,
    sought: Callable[[Tensor, Tensor], Repeating],
    targets: Sequence[Scan],
    ours: Tensor,
    theirs: Tensor,
) -> Repeating:
    """The median of its best matches is the mark without any one patient, and shows its extent."""
    for _ in range(3):
        order = np.argsort(-mark.sameness(targets), kind="stable")
        best = order[
            : int(np.clip(mark.carried(targets).sum(), FEWEST_CARRIERS + 1, _MOST_AVERAGED))
        ]
        shifts = [-mark.shift(targets[at]) for at in best]
        pattern = torch.stack(list(map(rolled, ours[best], shifts))).mean(0)
        # Less what the other class has at the same places: in aligned scans, the anatomy.
        plain = torch.stack(list(map(rolled, theirs, shifts))).mean(0)
        agreement = torch.minimum(lengths(pattern - plain), lengths(pattern))
        agreed, window = _extent(agreement, mark.window, len(best))
        if not agreed.any():
            break
        mark = sought(pattern * agreed, window)
    return mark


def _sought(seen: Side, images: list[Tensor], pattern: Tensor, window: Tensor) -> Repeating:
    """The mark, with its threshold. `images` are the `spectra` of all that are `seen`."""
    mark, targets, sources = Repeating(pattern, window, 1), seen.targets, seen.sources
    Repeating.seek([mark], [*targets, *sources], images)
    chance, ours = chance_level(mark.sameness(sources)), mark.sameness(targets)
    top = float(np.median(np.sort(ours)[-FEWEST_CARRIERS - 2 :]))
    mark.threshold = chance + max(0.3 * (top - chance), 0.02)
    mark.separation = float(mark.carried(targets).mean() - mark.carried(sources).mean())
    return mark


def _extent(agreement: Tensor, seed: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The edges that `count` matches agree on, as far as they hang together with `seed`; and the
    area that they cover."""
    agreed = agreement > max(0.62 * float(agreement[seed].max()), min(0.7, 1.7 / count**0.5))
    if seed.ndim == 3:
        # A voxel has so many neighbours that chance agreements would join up across the volume.
        agreed &= agreement > _CLEAR * float(agreement[seed].max())
        agreed &= gaussian(agreed.float(), 1, 3) > _DENSE
    pieces, _ = ndimage.label(grown(agreed, 1).numpy(), np.ones((3,) * seed.ndim))
    touched = np.unique(pieces[(agreed & seed).numpy()])
    window = torch.from_numpy(_filled(np.isin(pieces, touched[touched > 0])))
    return agreed & window, window


def _filled(outline: np.ndarray) -> np.ndarray:
    """With what it encloses in any plane: a rod through a volume is open at its ends."""
    cross = ndimage.generate_binary_structure(2, 1)
    for across in combinations(range(outline.ndim), outline.ndim - 2):
        outline = ndimage.binary_fill_holes(outline, np.expand_dims(cross, across))
    return outline
