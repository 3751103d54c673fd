"""Window, gamma, stain and tint: each channel's curve of quantiles, and the strength of colour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import (
    Edit,
    Groups,
    Property,
    Scan,
    cells_of,
    in_range,
    interior,
    is_picture,
)
from heatproof.analyses.shortcuts.cues.cure import Cure, Random
from heatproof.report.words import listed
from heatproof.spatial import pooled

# The ends are left out: that is where a lesion lies. The black level shows in the whole image.
_LEVELS = np.linspace(0.08, 0.88, 11)
_DARKEST = 0.02
# Repeated so often, to count for as much as a curve.
_COLOUR_WEIGHT = 12
_GREY = 1e-4
_FAINT_COLOUR = 0.002
_PLAIN_DIFFERENCE = 0.015


@dataclass(frozen=True)
class Regrade:
    """Each channel from one curve (C, knots) to another, and then its colour scaled."""

    old: np.ndarray
    new: np.ndarray
    colour: float = 1.0

    def __call__(self, image: Tensor) -> Tensor:
        curves = np.hstack([self.old, self.new])
        if np.ptp(curves, axis=0).max() < _GREY and (image - image[0]).abs().max() < _GREY:
            return in_range(_mapped(image[0], self.old[0], self.new[0]), image).expand_as(image)
        graded = torch.stack(list(map(_mapped, image, self.old, self.new)))
        if self.colour < 1:
            cast = image.new_tensor(self.new.mean(1) - self.new.mean())
            grey = graded.mean(0) + cast.reshape(-1, *[1] * (image.ndim - 1))
            graded = grey + (graded - grey) * self.colour
        return in_range(graded, image)


def _mapped(values: Tensor, old: np.ndarray, new: np.ndarray) -> Tensor:
    """Beyond the curve's ends, with the slope of the whole."""
    slope = np.clip((np.ptp(new) + 0.02) / (np.ptp(old) + 0.02), 1 / 3, 1.5)
    # Equal knots, as of a black background, are one knot.
    knots, places = np.unique(old.round(3), return_inverse=True)
    levels = np.bincount(places, new) / np.bincount(places)
    knots, levels = np.r_[knots[0] - 9, knots, knots[-1] + 9], levels[[0, *range(len(levels)), -1]]
    levels[[0, -1]] += 9 * slope * np.array([-1, 1])
    return torch.from_numpy(np.interp(values.numpy(), knots, levels)).to(values)


class ToneCure(Cure):
    words = "Every image got the tone of a random other one, and a random gamma, contrast and tint."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        graded = self.cue.transfer(self._traits(name, plain), [self._donor(random)], 0)(image)
        graded = graded.clamp_min(0) ** math.exp(random.uniform(-0.5, 0.5))
        graded = 0.5 + (graded - 0.5) * math.exp(random.uniform(-0.4, 0.4))
        if self.cue.has_colour:
            grey = graded.mean(0)
            tint = random.uniform(0.85, 1.15, (len(image), *[1] * grey.ndim))
            if is_picture(image.shape):
                graded = grey + (graded - grey) * max(0, random.uniform(-0.5, 1.3))
            graded = graded * image.new_tensor(tint) if random.random() < 0.5 else graded
        return in_range(graded + random.uniform(-0.1, 0.1), image)


@register("Tone")
class Tone(Property):
    kind = "tone"
    order = 30
    check_features = ("brightness", "mode")
    cure = ToneCure
    pools = True

    def __init__(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> None:
        super().__init__(targets, sources)
        self._of_pictures = is_picture((len(_curves(self.usual)), *targets[0].size))

    @property
    def has_colour(self) -> bool:
        """Or other channels that differ."""
        both = self.usual, self.usual + self.direction
        return any(one[-1] > _FAINT_COLOUR or np.ptp(_curves(one).mean(1)) > 0.01 for one in both)

    @staticmethod
    def measure(image: Tensor) -> np.ndarray:
        middle, whole = (_cells(part) for part in (interior(image), image))
        curves = np.quantile(middle, _LEVELS, axis=1).T
        darkest = np.minimum(np.quantile(whole, _DARKEST, axis=1), curves[:, 0])
        colour = np.abs(middle - middle.mean(0) - (middle.mean(1) - middle.mean())[:, None])
        # Channels that are no colours are never mixed.
        strength = np.median(colour) if is_picture(image.shape) else 0
        return np.r_[np.column_stack([darkest, curves]).ravel(), [strength] * _COLOUR_WEIGHT]

    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit:
        theirs = self.traits(donors).mean(0)
        return Regrade(_curves(home), _curves(theirs), _colour_kept(home, theirs))

    def levelling(self, scan: Scan) -> Edit:
        # Colour cannot be given back, so where the cue is its lack, every image loses it.
        is_grey = _colour_kept(self.usual, self.usual + self.direction) < 0.6
        return Regrade(_curves(self.traits([scan])[0]), _curves(self.usual), float(not is_grey))

    def in_words(self, groups: Groups) -> str:
        theirs, ours = (self.traits(scans).mean(0) for scans in (groups.carriers, groups.receivers))
        change = (_curves(theirs) - _curves(ours))[:, 1:]
        tint = "a tint" if self._of_pictures else "another balance of the channels"
        is_greyer = _colour_kept(ours, theirs) < 0.6
        sizes = {
            ("brighter greys", "darker greys"): change.mean(),
            ("more contrast", "less contrast"): (change[:, -1] - change[:, 0]).mean() / 2,
            (tint, ""): 0 if is_greyer else np.ptp(change.mean(1)),
            ("less colour", ""): float(is_greyer),
        }
        least = max(_PLAIN_DIFFERENCE, max(map(abs, sizes.values())) / 2)
        found = [words[int(size < 0)] for words, size in sizes.items() if abs(size) >= least]
        return listed(found) or "another spread of grey levels"


def _cells(image: Tensor) -> np.ndarray:
    """Means over cells, which neither noise nor blur changes much."""
    return pooled(image, cells_of(image.shape[1:], 20, 10)).flatten(1).double().numpy()


def _curves(traits: np.ndarray) -> np.ndarray:
    return traits[:-_COLOUR_WEIGHT].reshape(-1, len(_LEVELS) + 1)


def _colour_kept(old: np.ndarray, new: np.ndarray) -> float:
    return float(np.clip(new[-1] / old[-1], 0, 1)) if old[-1] > _FAINT_COLOUR else 1.0
