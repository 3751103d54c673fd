"""Samples as numbers: an image's scores, each rule's outcome, and the control between images."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import entr

from heatproof.analyses.stability.regions import REGIONS
from heatproof.analyses.stability.rules import SampleSet, margin

_PIXELS = 64 * 64


def label_free_scores(samples: SampleSet, compared: SampleSet | None = None) -> dict[str, Any]:
    """`compared` are maps that all explain one class; by default, those of the samples that
    predict the baseline's."""
    probabilities = samples.probabilities
    same_class = samples.classes == samples.classes[0]
    entropy = float(entr(probabilities.mean(0)).sum())
    maps, alike = (
        (samples, same_class) if compared is None else (compared, np.ones_like(same_class))
    )
    correlation = spread = math.nan
    if alike.sum() > 1 and not maps.empty[alike].all():
        members = np.flatnonzero(alike)
        pairs = np.array([maps.correlations(row)[members] for row in np.eye(len(alike))[alike]])
        correlation = float(pairs[np.triu_indices(len(members), 1)].mean())
        spread = math.sqrt(maps.moments(alike).variance.mean())
    return {
        "predicted": int(samples.classes[0]),
        "confidence": float(probabilities[0].max()),
        "vote_share": float(same_class.mean()),
        "entropy": entropy,
        "mutual_information": max(0.0, entropy - float(entr(probabilities).sum(1).mean())),
        "map_correlation": correlation,
        "spread": spread,
        "flipped": bool(not same_class.all()),
        "empty_maps": int(samples.empty.sum()),
    }


def number_scores(maps: np.ndarray) -> dict[str, Any]:
    """Of a number's signed maps (S, pixels). An empty one correlates with nothing."""
    empty, correlation, spread = ~maps.any(1), math.nan, math.nan
    if not empty.all():
        centred = maps - maps.mean(1, keepdims=True, dtype=float)
        units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
        correlation = float((units @ units.T)[np.triu_indices(len(maps), 1)].mean())
        spread = math.sqrt(maps.var(0).mean())
    return {"map_correlation": correlation, "spread": spread, "empty_maps": int(empty.sum())}


def rule_outcome(
    samples: SampleSet, label: int | None, rule: str, discard_dissent: bool
) -> dict[str, Any]:
    """What a rule makes of an image. A class of -1 or a NaN is missing."""
    reference = samples.reference(label)
    agrees = samples.classes == reference
    flag = int((agrees != agrees[0]).any())
    before = margin(samples.probabilities[0], reference)
    result = samples.consensus(label, rule, discard_dissent)
    unaided = samples.blend(None, rule, discard_dissent)
    outcome: dict[str, Any] = {
        "applies": result is not None,
        "flag": flag,
        "baseline_margin": before,
        "margin": math.nan,
        "margin_change": math.nan,
        "conforms": math.nan,
        "consensus_class": -1,
        "informed_class": -1,
        **dict.fromkeys(REGIONS, math.nan),
    }
    if unaided is not None:
        outcome["consensus_class"] = int((unaided.weights @ samples.probabilities).argmax())
    if result is None:
        return outcome
    outcome |= {"margin": result.margin} | {name: float(a) for name, a in result.areas.items()}
    if before:
        outcome["margin_change"] = 100 * (abs(result.margin) - abs(before)) / abs(before)
    if label is not None:
        ranking = np.argsort(-result.probabilities.numpy(), kind="stable")
        expected_place = 1 if not agrees[0] and not flag else 0
        outcome["informed_class"] = int(ranking[0])
        outcome["conforms"] = float(ranking[expected_place] == label)
    return outcome


@cache
def _picked(pixels: int) -> np.ndarray:
    return np.sort(np.random.RandomState(0).permutation(pixels)[:_PIXELS])


def sketch(heatmap: np.ndarray) -> np.ndarray:
    """A flat map in [0, 1] as bytes, at pixels that are the same for every image."""
    return (heatmap[_picked(len(heatmap))] * 255).round().astype(np.uint8)


def between_images(sketches: Iterable[tuple[object, np.ndarray]]) -> float:
    """The mean correlation over the pairs of maps whose units differ. Empty maps are left out."""
    sums: dict[object, np.ndarray] = {}
    counts: dict[object, int] = {}
    for unit, values in sketches:
        if np.ptp(values):
            centred = values - values.mean(dtype=np.float32)
            sums[unit] = sums.get(unit, 0) + centred / np.linalg.norm(centred)
            counts[unit] = counts.get(unit, 0) + 1
    # The square of a sum of unit vectors holds the correlation of every pair of them.
    pairs = sum(counts.values()) ** 2 - sum(count**2 for count in counts.values())
    if not pairs:
        return math.nan
    total = sum(sums.values(), np.zeros(1))
    return float((total @ total - sum(float(own @ own) for own in sums.values())) / pairs)
