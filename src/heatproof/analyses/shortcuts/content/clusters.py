"""From patches to candidates: groups of patches that change the model's features alike."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy

FEWEST_PATCHES = 3
# Patches show one thing if the mean cosine of their features is above this.
ALIKE = 0.5
_WEAK_SHARE = 1 / 3


def directions(features: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(features, axis=-1, keepdims=True)
    return features / np.where(lengths > 0, lengths, 1)


def cluster_patches(features: np.ndarray, lifts: np.ndarray) -> list[np.ndarray]:
    """Rows of each cluster; clusters and their rows come by falling `lifts`."""
    rows = np.flatnonzero(lifts > 0)
    if len(rows) < FEWEST_PATCHES:
        return []
    unit = directions(features[rows].astype(float))
    distances = (1 - np.einsum("af,bf->ab", unit, unit))[np.triu_indices(len(rows), 1)].clip(0)
    labels = hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1 - ALIKE, "distance")
    clusters = []
    for label in np.unique(labels):
        members = rows[labels == label]
        members = members[np.argsort(-lifts[members], kind="stable")]
        if len(members) >= FEWEST_PATCHES:
            clusters.append(members[lifts[members] >= _WEAK_SHARE * lifts[members[1]]])
    return sorted(clusters, key=lambda members: -lifts[members].mean())


def first_alike(features: Sequence[np.ndarray | None], targets: Sequence[int]) -> list[int]:
    """For each of some ranked clusters, the first that shows the same thing: itself, if none."""
    centres = [None if rows is None else directions(rows).mean(0) for rows in features]
    firsts: list[int] = []
    for place, centre in enumerate(centres):
        same = (
            first
            for first in dict.fromkeys(firsts)
            if targets[first] == targets[place]
            and centre is not None
            and (other := centres[first]) is not None
            and centre @ other > ALIKE
        )
        firsts.append(next(same, place))
    return firsts
