"""Where a group of heatmaps moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from heatproof.stats import Z95

GROUPS = ("agree", "dissent")
KINDS = ("variability", "uncertainty")
REGIONS = (
    "variability_agree",
    "variability_dissent",
    "uncertainty_agree",
    "uncertainty_dissent",
    "variability_overlap",
    "uncertainty_overlap",
    "total_overlap",
)

# A deviation no larger than this is rounding error.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Moments:
    """Per-pixel mean and population variance of a group's maps."""

    mean: np.ndarray
    variance: np.ndarray

    def deviations(self, consensus: np.ndarray) -> dict[str, np.ndarray]:
        """Both kinds of map, before they are weighted by the consensus."""
        # mean((h - c)^2) = var(h) + (mean(h) - c)^2, so no rule reads the maps again.
        squares = self.mean - consensus
        np.square(squares, out=squares)
        squares += self.variance
        return {"variability": self.variance, "uncertainty": np.sqrt(squares, out=squares)}


def moments(maps: np.ndarray, members: np.ndarray) -> Moments:
    """Of the rows of `maps` (samples, pixels) that the mask `members` selects."""
    # Measured from one member, identical maps have a variance of exactly 0 in any precision.
    first, *others = (maps[row] for row in np.flatnonzero(members))
    shift, variance, gap = np.zeros_like(first), np.zeros_like(first), np.empty_like(first)
    for other in others:
        shift += np.subtract(other, first, out=gap)
        variance += np.square(gap, out=gap)
    shift /= 1 + len(others)
    variance /= 1 + len(others)
    variance -= np.square(shift, out=gap)
    return Moments(np.add(first, shift, out=shift), variance.clip(0, out=variance))


def find_regions(groups: Mapping[str, Moments], consensus: np.ndarray) -> dict[str, np.ndarray]:
    """The seven regions as masks; those that need an absent group are left out."""
    found = {}
    for group, group_moments in groups.items():
        for kind, deviation in group_moments.deviations(consensus).items():
            floor = _ROUNDING**2 if kind == "variability" else _ROUNDING
            moved = deviation.max() > floor
            found[f"{kind}_{group}"] = (
                _outstanding(deviation * consensus) if moved else np.zeros(len(consensus), bool)
            )
    either = []
    for kind in KINDS:
        first, last = (found[f"{kind}_{group}"] for group in (min(groups), max(groups)))
        either.append(first | last)
        if len(groups) == len(GROUPS):
            found[f"{kind}_overlap"] = first & last
    found["total_overlap"] = either[0] & either[1]
    return {name: found[name] for name in REGIONS if name in found}


def _outstanding(product: np.ndarray) -> np.ndarray:
    """The pixels above mean + 1.96 standard deviations. Overwrites `product`."""
    product -= product.mean()
    return product > Z95 * math.sqrt(np.square(product).mean())
