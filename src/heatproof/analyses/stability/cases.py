"""Which images a report shows, and the arrays that it draws them from."""

from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.stability.rules import RULES, SampleSet
from heatproof.analyses.stability.thresholds import doubt
from heatproof.pictures import display_map, shrink
from heatproof.views import View

_CASES = 48
# Without stored maps, each case is sampled again.
_RESAMPLED_CASES = 8
_IMAGE_SIDE = 224
_MAP_SIDE = 112
_VOLUME_SIDE, _MAPS_SIDE = 96, 32
_PICTURED_SAMPLES = 11
_PICTURED_CLASSES = 6


def by_need(images: pd.DataFrame, wrong: pd.Series) -> pd.DataFrame:
    """The errors, surest first, and then the rest, least sure first."""
    doubts = doubt(images, "confidence")
    return images.iloc[np.lexsort((np.where(wrong, doubts, -doubts), ~wrong))]


def pick_cases(images: pd.DataFrame, maps_are_stored: bool) -> pd.DataFrame:
    """The ids of the cases to show, and why. Each reason takes a turn, worst cases first."""
    wrong = images[images["label"].notna() & (images["label"] != images["predicted"])]
    by_map = images.sort_values("map_correlation", kind="stable", na_position="first")
    queues = {
        "least stable map": by_map[by_map["map_correlation"].notna()],
        "class flips": images[images["flipped"]].sort_values("vote_share", kind="stable"),
        "confidently wrong": wrong.sort_values("log_odds", ascending=False, kind="stable"),
        "least confident": images.sort_values("log_odds", kind="stable"),
        "most stable map": by_map[by_map["map_correlation"].notna()][::-1].head(3),
        "empty map": images[images["empty_maps"] > 0].head(3),
    }
    count = _CASES if maps_are_stored else _RESAMPLED_CASES
    turns = zip_longest(*([(n, why) for n in q["id"].head(count)] for why, q in queues.items()))
    picks = pd.DataFrame(filter(None, chain.from_iterable(turns)), columns=["id", "reason"])
    return picks.drop_duplicates("id").head(count).reset_index(drop=True)


def picture_of(
    levels: np.ndarray,
    view: View,
    samples: SampleSet,
    label: int | None,
    rule: str,
    discard_dissent: bool,
) -> dict[str, np.ndarray]:
    """One case's arrays; docs/run-format.md lists them. Regions are those of `rule`, or of ReP
    where `rule` does not apply."""

    def small(values: np.ndarray, peak: float | None = None) -> np.ndarray:
        return display_map(view.map(values.reshape(samples.shape)), _MAP_SIDE, peak)

    image = view.picture(levels)
    side = _IMAGE_SIDE if view.is_flat else max(image.shape)
    reference = samples.reference(label)
    strongest = np.argsort(-samples.probabilities.mean(0), kind="stable")[:_PICTURED_CLASSES]
    classes = np.array(list(dict.fromkeys([reference, *strongest])))
    arrays = {
        "image": shrink(image, side),
        "samples": np.stack([small(row, 1) for row in samples.maps[:_PICTURED_SAMPLES]]),
        "sample_classes": samples.classes,
        "classes": classes,
        "probabilities": samples.probabilities[:, classes].astype(np.float32),
    }
    if not view.is_flat:
        arrays |= {
            "volume/image": _stack(view, levels[..., 0] / 255, _VOLUME_SIDE),
            "volume/baseline": _stack(view, samples.maps[0].reshape(samples.shape), _MAPS_SIDE),
            "volume/extent": np.array(view.shown_extent),
            "volume/point": np.array(view.shown_point),
            "volume/oriented": np.array(view.turn is not None),
        }
    for name in RULES:
        if blend := samples.blend(label, name, discard_dissent):
            arrays[f"consensus/{name}"] = small(samples.combine(blend), 1)
            arrays[f"consensus_probabilities/{name}"] = blend.weights @ arrays["probabilities"]
    shown = rule if f"consensus/{rule}" in arrays else "rep"
    result = samples.consensus(label, shown, discard_dissent)
    if result is None:
        return arrays
    arrays["rule"] = np.array(shown)
    if not view.is_flat:
        arrays["volume/consensus"] = _stack(view, result.heatmap, _MAPS_SIDE)
    consensus = result.heatmap.numpy().ravel()
    for group, moments in samples.groups(reference).items():
        for kind, deviation in moments.deviations(consensus).items():
            # Stretching rounding error to full scale would draw a map of nothing.
            moved = result.areas[f"{kind}_{group}"] > 0
            arrays[f"unweighted/{kind}_{group}"] = small(deviation * moved)
            arrays[f"weighted/{kind}_{group}"] = small(deviation * consensus * moved)
    for name, region in result.regions.items():
        arrays[f"region/{name}"] = shrink(view.map(region), side) > 0.5
    return arrays


def _stack(view: View, values: Any, side: int) -> np.ndarray:
    return (view.stack(values, side) * 255).round().clamp(0, 255).byte().numpy()
