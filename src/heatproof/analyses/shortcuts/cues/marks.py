"""Letters, rulers, pen marks and devices: a piece of a donor, pasted where it lay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import PILE_BYTES, Cue, Edit, Graft, Groups, Scan, Side
from heatproof.analyses.shortcuts.cues.cure import Cure, Random, any_of
from heatproof.analyses.shortcuts.cues.sameness import chance_level, match, rolled, spectra
from heatproof.shapes import Size
from heatproof.spatial import crop, gaussian, grown, resize

# A mark whose centre varies by more than this share of the side has no one place.
_ROAMING = 0.1
# How far the smoothing of a filling reaches.
_SMOOTHING, _REACH = 1.5, 7


@dataclass(frozen=True)
class Erase:
    """Fills a region from the pixels around it."""

    where: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        if self.where.all() or not self.where.any():
            return image
        near, nearest = self._surroundings
        erased = image.clone()
        part = erased[(slice(None), *near)]
        smooth = gaussian(part.flatten(1)[:, nearest], _SMOOTHING, nearest.ndim)
        part.copy_(torch.where(torch.from_numpy(self.where[near]), smooth, part))
        return erased

    @cached_property
    def _surroundings(self) -> tuple[tuple[slice, ...], Tensor]:
        """A box around the region, and for each of its pixels the nearest one that stays."""
        (box,) = ndimage.find_objects(self.where.view(np.uint8))
        near = tuple(slice(max(span.start - _REACH, 0), span.stop + _REACH) for span in box)
        nearest = ndimage.distance_transform_edt(self.where[near], None, False, True)
        return near, torch.from_numpy(np.ravel_multi_index(nearest, nearest.shape[1:])).int()


def ink(image: Tensor, region: Tensor) -> Tensor:
    """How far each pixel of a region stands out from what lies around that."""
    return (image - Erase(region.numpy())(image)).abs().amax(0)


def spans(region: Tensor) -> Tensor:
    """The share of each side that a region's box takes."""
    cells, sides = region.nonzero(), torch.tensor(region.shape)
    return (cells.amax(0) + 1) / sides - cells.amin(0) / sides


class Mark(Cue):
    kind = "mark"
    order = 10

    def groups(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> Groups:
        has, others = self.carried(targets), self.carried(sources)
        carriers = [scan for scan, marked in zip(targets, has, strict=True) if marked]
        clean = [scan for scan, marked in zip(sources, others, strict=True) if not marked]
        prevalence = float(has.mean()), float(others.mean())
        return Groups(carriers, clean, clean, prevalence, prevalence[0])

    def edits(
        self, home: Sequence[Scan], donors: Sequence[Scan], controls: Sequence[Scan], seed: int
    ) -> tuple[Edit, Edit]:
        # From the same place: in aligned scans, a piece from elsewhere is itself an anomaly.
        region = self.region(donors[0])
        return Graft.of(donors[0].load(), region), Graft.of(controls[0].load(), region)

    def levelling(self, scan: Scan) -> Edit | None:
        # The region is as large as the image, so it is not kept.
        return (lambda image: self.removal(scan)[0](image)) if self.carried([scan])[0] else None

    def removal(self, carrier: Scan) -> tuple[Edit, ...]:
        return (Erase(self.region(carrier).numpy()),)

    def place(self, groups: Groups) -> str:
        regions, size = map(self.region, groups.carriers), groups.carriers[0].size
        centres = (np.array([ndimage.center_of_mass(one.numpy()) for one in regions]) + 0.5) / size
        middle = np.median(centres, axis=0)
        if np.quantile(np.abs(centres - middle).max(1), 0.75) > _ROAMING:
            return "in no fixed place"
        if len(size) == 3:  # a volume's axes may run any way
            return "around voxel ({}, {}, {}) of the input".format(*(middle * size).astype(int))
        down, across = (middle * 3).astype(int)
        words = ("top", "", "bottom")[down], ("left", "", "right")[across]
        return f"at the {' '.join(filter(None, words)) or 'centre'}"


class MarkCure(Cure):
    words = "The mark was erased from every image, and pasted into a random half."
    last = wipes_all = True

    def __init__(self, cue: "Repeating", donors: Side) -> None:
        super().__init__(cue, donors)
        # A mark that is missed would go on telling the class, while a needless scar does no harm.
        self._doubtful = min(cue.threshold, chance_level(cue.sameness(donors.sources)))
        self._size = donors.targets[0].size
        # To lay a scar or a piece out takes longer than to apply it.
        kept = lru_cache(max(1, PILE_BYTES // (16 * prod(self._size))))
        self._scar, self._piece = kept(self._scar_at), kept(self._piece_of)

    def _scar_at(self, *shift: int) -> Erase:
        return Erase(grown(self.cue.laid(torch.tensor(shift), self._size), 1).numpy())

    def _piece_of(self, carrier: Scan) -> Graft:
        return Graft.of(carrier.load(), self.cue.region(carrier))

    def wipe(self, name: str, image: Tensor, random: Random) -> Tensor:
        if name not in self._measured:
            self._measured[name] = self.cue.find(Scan.of(name, image))
        sameness, shift = self._measured[name]
        # Those without it get the same scar, or the scar would be the next shortcut.
        if sameness < self._doubtful:
            shift = self.cue.shift(any_of(self.groups.carriers, random))
        return self._scar(*shift.tolist())(image)

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        if random.random() < 0.5:
            return image
        return self._piece(any_of(self.groups.carriers, random))(image)


@register("Repeating")
class Repeating(Mark):
    """The same in every patient: a `pattern` of edges (E, *grid), and the `window` around it."""

    cure = MarkCure

    def __init__(self, pattern: Tensor, window: Tensor, threshold: float) -> None:
        self.pattern, self.window, self.threshold = pattern, window, threshold
        self._found: dict[Scan, tuple[float, Tensor]] = {}

    @staticmethod
    def seek(marks: Sequence["Repeating"], scans: Sequence[Scan], images: Iterable[Tensor]) -> None:
        """`images` are the scans' `spectra`, which take longer than to seek one more mark."""
        found = match(torch.stack([mark.pattern for mark in marks]), images)
        for mark, sameness, shifts in zip(marks, found.sameness, found.shifts, strict=True):
            pairs = zip(sameness.tolist(), shifts, strict=True)
            mark._found |= dict(zip(scans, pairs, strict=True))

    def sameness(self, scans: Sequence[Scan]) -> np.ndarray:
        if new := [scan for scan in scans if scan not in self._found]:
            self.seek([self], new, spectra(new, self.window.shape))
        return np.array([self._found[scan][0] for scan in scans])

    def find(self, scan: Scan) -> tuple[float, Tensor]:
        """Its sameness and shift, without holding on to the scan."""
        self.sameness([scan])
        return self._found.pop(scan)

    def shift(self, scan: Scan) -> Tensor:
        self.sameness([scan])
        return self._found[scan][1]

    def carried(self, scans: Sequence[Scan]) -> np.ndarray:
        return self.scores(scans) >= 0

    def scores(self, scans: Sequence[Scan]) -> np.ndarray:
        return self.sameness(scans) - self.threshold

    def region(self, scan: Scan) -> Tensor:
        return self.laid(self.shift(scan), scan.size)

    def laid(self, shift: Tensor, size: Size) -> Tensor:
        """The window, moved by `shift`, in an image of `size`."""
        sides = torch.tensor(self.window.shape)
        centre = self.window.nonzero().float().mean(0)
        # The shift that takes the centre there without wrapping; what passes an edge is lost.
        direct = torch.where(centre + shift >= sides, shift - sides, shift)
        window = self.window
        if window.ndim == 3:
            # A mark on every slice fits as well at any depth, and loses nothing there.
            through = spans(window) == 1
            window, direct = rolled(window, shift * through), direct * ~through
        return resize(crop(window.float(), (-direct).tolist(), window.shape), size) > 0.25

    def in_words(self, groups: Groups) -> str:
        return f"a recurring mark, {self.place(groups)}"

    def state(self, carriers: Sequence[Scan]) -> dict[str, np.ndarray]:
        held = {"pattern": self.pattern, "window": self.window, "threshold": self.threshold}
        return {name: np.asarray(value) for name, value in held.items()}

    @classmethod
    def restored(cls, state: Mapping[str, np.ndarray], kept: Side) -> Cue:
        pattern, window = (torch.from_numpy(state[name]) for name in ("pattern", "window"))
        return cls(pattern, window, float(state["threshold"]))


@register("Spots")
class Spots(Mark):
    """Another piece in every donor: `regions` holds each one's, by its name."""

    def __init__(self, regions: Mapping[str, Tensor | Box], words: str) -> None:
        self.regions, self._words = dict(regions), words

    def carried(self, scans: Sequence[Scan]) -> np.ndarray:
        return np.array([scan.name in self.regions for scan in scans], dtype=bool)

    def region(self, scan: Scan) -> Tensor:
        found = self.regions[scan.name]
        return found.region(scan.size) if isinstance(found, Box) else found

    def in_words(self, groups: Groups) -> str:
        return f"{self._words}, {self.place(groups)}"

    def state(self, carriers: Sequence[Scan]) -> dict[str, np.ndarray]:
        return {"regions": torch.stack([self.region(scan) for scan in carriers]).numpy()}

    @classmethod
    def restored(cls, state: Mapping[str, np.ndarray], kept: Side) -> Cue:
        regions = resize(torch.from_numpy(state["regions"]).float(), kept.targets[0].size) > 0.25
        return cls(dict(zip((scan.name for scan in kept.targets), regions, strict=True)), "a patch")
