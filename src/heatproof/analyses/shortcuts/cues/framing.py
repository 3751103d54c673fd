"""The size and place of the subject, found by laying the images' mean over each.

A box around the foreground would do for a head on black, but a chest fills every frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor
from torch.nn import functional

from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import Edit, Groups, Property, Scan, cells_of, in_range
from heatproof.analyses.shortcuts.cues.cure import Cure, Random
from heatproof.analyses.shortcuts.cues.margin import band
from heatproof.report.words import listed
from heatproof.spatial import pooled, warp

_POSES = 4096
# Either way: the log of the scale, of one axis's stretch, and a shift in half sides.
_MOST_ZOOM, _MOST_STRETCH, _MOST_SHIFT = 0.5, 0.17, 0.38
# Poses that fit this much worse than the best count 1/e as much.
_SOFTNESS = 0.01
_PLAIN_DIFFERENCE = 0.04


@dataclass(frozen=True)
class Reframe:
    """From one pose to another. A pose is the log of each axis's scale, and then its shift."""

    old: np.ndarray
    new: np.ndarray
    fill: np.ndarray

    def __call__(self, image: Tensor) -> Tensor:
        old, new = (torch.from_numpy(pose).reshape(2, 1, -1) for pose in (self.old, self.new))
        scales = (new[0] - old[0]).exp()
        fill = image.new_tensor(self.fill).reshape(-1, *[1] * (image.ndim - 1))
        return in_range(warp(image[None], scales, new[1] - old[1] * scales, fill)[0], image)


@cache
def _poses(rank: int) -> Tensor:
    draws = 2 * qmc.Sobol(2 * rank + 1, seed=0).random(_POSES) - 1
    scales = _MOST_ZOOM * draws[:, :1] + _MOST_STRETCH * draws[:, 1 : rank + 1]
    return torch.from_numpy(np.hstack([scales, _MOST_SHIFT * draws[:, rank + 1 :]])).float()


def _sketch(image: Tensor) -> Tensor:
    """Coarse, and in ranks, which no change of tone alters."""
    coarse = pooled(image.mean(0, keepdim=True), cells_of(image.shape[1:], 24, 12))
    levels = (coarse * 64).round()
    # The margin is half of a volume, and would shift all ranks.
    among = levels[0][~band(levels.shape[1:])] if image.ndim == 4 else levels.flatten()
    return ((torch.searchsorted(among.sort().values, levels) + 1).double() / len(among)).float()


def _posed(template: Tensor, ground: Tensor) -> Tensor:
    """The template (1, *cells) in each of the poses: as `warp`, but one axis at a time."""
    posed = (template - ground).expand(_POSES, *template.shape[1:])
    for axis, side in enumerate(template.shape[1:]):
        posed = torch.einsum("pa...,pna->p...n", posed, _stretches(template.ndim - 1, axis, side))
    return (posed + ground)[:, None]


def _standard(sketches: Tensor) -> Tensor:
    seen = sketches[:, 0, ~band(sketches.shape[2:])]
    return functional.normalize(seen - seen.mean(1, keepdim=True), dim=1)


# Several MB each, and every contrast has its own template.
@lru_cache(maxsize=3)
def _laid(template: Tensor) -> Tensor:
    ground = template[0][band(template.shape[1:])].quantile(0.25)
    return _standard(_posed(template, ground))


@cache
def _stretches(rank: int, axis: int, side: int) -> Tensor:
    """For each pose, the matrix (side, side) of what `warp` does along one axis."""
    lines = torch.eye(side).reshape(side, side, *[1] * (rank - 1))
    scales, shifts = functional.pad(
        _poses(rank)[:, [axis, rank + axis], None], [0, rank - 1]
    ).unbind(1)
    return warp(lines.expand(_POSES, *lines.shape), scales.exp(), shifts).flatten(2).mT


class FramingCure(Cure):
    words = "Every image got the framing of a random other one, and a random zoom and shift."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        rank, own = image.ndim - 1, self._traits(name, plain)
        jitter = random.uniform(-0.1, 0.1, 2 * rank)
        jitter[:rank] += random.uniform(-0.15, 0.15)
        return self.cue.transfer(own + jitter, [self._donor(random)], 0)(image)


@register("Framing")
class Framing(Property):
    kind = "framing"
    order = 20
    check_features = ("size", "shape")
    cure = FramingCure
    pools = True

    def __init__(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> None:
        sketches = torch.stack([self.survey(scan)[0] for scan in (*targets, *sources)])
        self._rank = sketches.ndim - 2
        self._known: dict[Scan, np.ndarray] = {}
        self._template = sketches[len(targets) :].mean(0)
        # The mean of images that are brought into line is sharper.
        poses = self._fit(sketches[len(targets) :])
        scales, shifts = (poses - poses.mean(0)).chunk(2, 1)
        scales = (-scales).exp()
        self._template = warp(sketches[len(targets) :], scales, -shifts * scales).mean(0)
        rims = [self.survey(scan)[1] for scan in targets]
        self._fill = np.quantile(rims, 0.25, axis=0)
        super().__init__(targets, sources)

    @staticmethod
    def measure(image: Tensor) -> tuple[Tensor, np.ndarray]:
        return _sketch(image), _rim(image)

    def traits(self, scans: Sequence[Scan]) -> np.ndarray:
        # Each fitting has its own template, but all share the sketches.
        if new := [scan for scan in scans if scan not in self._known]:
            poses = self._fit(torch.stack([self.survey(scan)[0] for scan in new]))
            self._known |= dict(zip(new, poses.double().numpy(), strict=True))
        return np.stack([self._known[scan] for scan in scans])

    def _fit(self, sketches: Tensor) -> Tensor:
        fits = _standard(sketches) @ _laid(self._template).T
        return (fits / _SOFTNESS).softmax(1) @ _poses(self._rank)

    def describe(self, image: Tensor) -> np.ndarray:
        return self._fit(_sketch(image)[None])[0].double().numpy()

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        return Reframe(home, self.traits(donors).mean(0), self._fill)

    def levelling(self, scan: Scan) -> Edit:
        # To the closer of the two views: what lay outside the frame cannot be brought back.
        is_closer = self.direction[: self._rank].mean() > 0
        closer = self.usual + self.direction if is_closer else self.usual
        return Reframe(self.traits([scan])[0], closer, self._fill)

    def in_words(self, groups: Groups) -> str:
        change = self.traits(groups.carriers).mean(0) - self.traits(groups.receivers).mean(0)
        scales, shifts = change.reshape(2, -1)
        sizes = {("is larger", "is smaller"): scales.mean()}
        if self._rank == 2:
            sizes["is wider", "is narrower"] = (scales[1] - scales[0]) / 2
            sizes["lies lower", "lies higher"] = shifts[0]
            sizes["lies further right", "lies further left"] = shifts[1]
        else:  # a volume's axes may run any way
            sizes["has other proportions", ""] = np.ptp(scales) / 2
            sizes["lies elsewhere", ""] = np.abs(shifts).max()
        least = max(_PLAIN_DIFFERENCE, max(map(abs, sizes.values())) / 2)
        found = [words[int(size < 0)] for words, size in sizes.items() if abs(size) >= least]
        return f"a subject that {listed(found) or 'is framed otherwise'}"


def _rim(image: Tensor) -> np.ndarray:
    return image[:, band(image.shape[1:], 0.03)].median(1).values.numpy()
