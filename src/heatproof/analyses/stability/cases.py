"""What a run keeps for the case browser: passes, moved maps and each rated method's map."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.stability import RULES, StabilityOptions
from heatproof.analyses.stability.first_cases import QUEUE_SHARE
from heatproof.analyses.stability.measuring import Measured, label_of
from heatproof.analyses.stability.rules import SampleSet
from heatproof.analyses.stability.stages import sample_set, small_map, thumbnails
from heatproof.data.masks.sources import Masks
from heatproof.errors import MethodError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.doubt import least_sure
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.pictures import display_map, shrink
from heatproof.runner.runner import Stored
from heatproof.store.albums import SCAN_MAPS
from heatproof.store.parts import Record
from heatproof.views import View

_CASES = 48
# Without stored maps, each case is sampled again.
_RESAMPLED_CASES = 8
_IMAGE_SIDE = 224
_MAP_SIDE = 112
_VOLUME_SIDE, _MAPS_SIDE = 96, 32
_PICTURED_SAMPLES = 11
_PICTURED_CLASSES = 6
# What each method may spend, in forwards. The quickest and the page's own reach every error.
_FORWARDS = {"quick": 60, "full": 600}
_MOST_ERRORS = 300
_FEWEST_MAPS = 4
_LIKELY_WRONG = 0.2


def store_cases(
    options: StabilityOptions, measured: Measured, first: pd.DataFrame, findings: Findings
) -> None:
    """Pictures of the `first` cases' passes and of others that matter, by the first rule."""
    bench, rule = measured.sampling.bench, options.rule[0]
    cases = _pick_cases(measured.cases, first, bool(measured.samples))
    images = cases[["id"]].merge(first, on="id")
    samples = measured.samples or measured.sampling.store(
        images, bench.model.class_index(options.target)
    )
    cases = cases.assign(picture=[f"case-{place}" for place in range(len(cases))])
    for image, truth, name in zip(
        bench.indexed(cases["id"]), images["truth"], cases["picture"], strict=True
    ):
        if image.name not in samples:
            continue
        maps = sample_set(samples[image.name], bench.loader.preprocessing.size)
        if shown := bench.shown(image, maps.maps[0].reshape(maps.shape)):
            findings.pictures[name] = _arrays(
                *shown, maps, label_of(truth), rule, options.discard_dissent
            )
    findings.tables["cases"] = cases[cases["picture"].isin(findings.pictures)]


def _pick_cases(images: pd.DataFrame, first: pd.DataFrame, maps_are_stored: bool) -> pd.DataFrame:
    """The ids of the cases to show, and why. After the chosen ones, each reason takes a turn."""
    by_map = images.dropna(subset="map_correlation").sort_values("map_correlation", kind="stable")
    queues = {
        "least stable map": by_map,
        "class flips": images[images["flipped"]].sort_values("vote_share", kind="stable"),
        "least confident": least_sure(images),
        "most stable map": by_map[::-1].head(3),
        "empty map": images[images["empty_maps"] > 0].head(3),
    }
    count = _CASES if maps_are_stored else _RESAMPLED_CASES
    turns = zip_longest(*([(n, why) for n in q["id"].head(count)] for why, q in queues.items()))
    picks = pd.DataFrame(filter(None, chain.from_iterable(turns)), columns=["id", "reason"])
    chosen = first[first["chosen"] & first["id"].isin(images["id"])]
    picks = pd.concat([chosen[picks.columns], picks])
    return picks.drop_duplicates("id").head(count).reset_index(drop=True)


def _arrays(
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
            moved = deviation if result.areas[f"{kind}_{group}"] else np.zeros_like(deviation)
            arrays[f"unweighted/{kind}_{group}"] = small(moved)
            arrays[f"weighted/{kind}_{group}"] = small(moved * consensus)
    for name, region in result.regions.items():
        arrays[f"region/{name}"] = shrink(view.map(region), side) > 0.5
    return arrays


def _stack(view: View, values: Any, side: int) -> np.ndarray:
    return (view.stack(values, side) * 255).round().clamp(0, 255).byte().numpy()


@dataclass(frozen=True)
class _PictureStage(MapStage):
    name = "picture"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        assert raw is not None
        (x, mask), signed = loaded, network.has_signed_maps
        if self.loader.preprocessing.volumes:
            return thumbnails(self.loader, question.image, x, raw, signed, mask)
        return {"thumbnail_map": small_map(self.loader.view(question.image, x, raw), raw, signed)}


def _reach(errors: float) -> int:
    """How many of the first cases hold that many errors."""
    return math.ceil(min(errors, _MOST_ERRORS) / (1 - QUEUE_SHARE))


def likely_forwards(bench: Bench) -> float:
    """Of `store_maps`, before the errors are counted and the methods rated."""
    scope, count = bench.scope, len(bench.images)
    budget = _FORWARDS[scope.preset]
    if scope.only and scope.preset == "full":
        return 0
    own = min(count, max(budget, _reach(_LIKELY_WRONG * count)))
    return own if scope.only else own + budget


def store_maps(
    done: Sequence[Measured],
    images: pd.DataFrame,
    rated: Sequence[Method],
    target: int | None,
    masks: Masks | None,
    findings: Findings,
) -> None:
    """Of the first of `images`. Those that were sampled have the map of `done`'s method already."""
    bench, own = done[0].sampling.bench, done[0].sampling.method
    # A flat image's maps lie on its one scan, while a volume's come with planes to outline.
    masks = masks if bench.loader.preprocessing.volumes else None
    # By id and method: a record, and what that method's results in it begin with.
    found: dict[str, dict[str, tuple[Stored, str]]] = defaultdict(dict)
    for measured in done:
        for name, stored in measured.thumbnails.items():
            found[name].setdefault(own.name, (stored, ""))
    sampled = images["id"].isin(found).to_numpy() & (masks is None)
    places = np.arange(len(images))
    wrong = (images["truth"] >= 0) & (images["truth"] != images["predicted"])
    budget, reach = _FORWARDS[bench.scope.preset], _reach(wrong.sum())
    families = in_families(list(dict.fromkeys([own, *rated])))
    quickest = min(families, key=lambda method: method.forwards)
    for method in families:
        wanted = places < max(_FEWEST_MAPS, int(budget / method.forwards))
        if method is quickest or own in method.members:
            # So far down the list, one map of a case is enough.
            wanted |= (places < int(reach / method.forwards)) & ~sampled
        rows = images[wanted & ~sampled if method is own else wanted]
        targets = rows["predicted"] if target is None else [target] * len(rows)
        asked = questions(bench.masked(rows, masks, targets), targets)
        stage = _PictureStage(bench.loader, method, bench.scope.seed)
        with suppress(MethodError):  # The rating has listed it.
            for place, stored in bench.run(stage, asked, f"Cases, {method.name}").stored().items():
                for member in method.members:
                    found[asked[place].name][member.name] = stored, method.prefix(member)
    ids, kinds = (
        list(found),
        {"signed" if bench.network.has_signed_maps else "map": "thumbnail_map"},
    )
    if bench.loader.preprocessing.volumes:
        kinds["image"] = "thumbnail"  # Each map has its own three planes.

    def entry(place: int) -> Record:
        return {
            f"{kind}/{method}": stored.read()[prefix + key]
            for method, (stored, prefix) in found[ids[place]].items()
            for kind, key in kinds.items()
        }

    findings.add_album(SCAN_MAPS, "uncertainty", ids, entry)
