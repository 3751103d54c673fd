"""Tested candidates as ranked findings: the summary's entries, the tables and the pictures."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box, box_columns
from heatproof.analyses.shortcuts.content.clusters import first_alike
from heatproof.analyses.shortcuts.content.effects import Effect
from heatproof.analyses.shortcuts.content.testing import Tested
from heatproof.analyses.shortcuts.content.trials import VIEWS, Cut
from heatproof.analyses.shortcuts.tiles import stacked, tile
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.mosaics.stage import mosaic_picture
from heatproof.pictures import shrink
from heatproof.spatial import gaussian
from heatproof.views import View

_PICTURED = 8
_PATCHES = 12
_PATCH_SIDE = 96
_MOSAIC_SIDE = 320
_GREY = 128
_FIGURES = ["effect", "low", "high", "p", "confirmed", "images", "patches"]


def enter_findings(bench: Bench, tested: list[Tested], compared: bool, findings: Findings) -> None:
    """One finding for each candidate that is not a weaker duplicate of another.

    `compared` says whether other models were tested too.
    """
    ranked = sorted(tested, key=lambda one: (not one.effect.confirmed, -one.effect.effect))
    candidates = [one.candidate for one in ranked]
    firsts = first_alike([c.features for c in candidates], [c.target for c in candidates])
    entries, boxes, trials = [], [], []
    columns = box_columns(len(bench.loader.preprocessing.size))
    for number, first in enumerate(dict.fromkeys(firsts), start=1):
        one, *merged = (other for other, at in zip(ranked, firsts, strict=True) if at == first)
        picture = None
        if number <= _PICTURED and (arrays := _pictures(bench, one)):
            picture = f"finding-{number}"
            findings.pictures[picture] = arrays
        entries.append(
            {"finding": number, **_entry(bench, one, merged, compared), "picture": picture}
        )
        for patch in one.candidate.patches:
            numbers = (*patch.box.start, *patch.box.size) if isinstance(patch, Cut) else ()
            box = dict(zip(columns, numbers, strict=False))
            boxes.append({"finding": number, "id": patch.source.name, **box})
        used = [one.trials[place].patch.source.name for place in one.results.index]
        trials += one.results.assign(finding=number, id=one.hosts, patch=used).to_dict("records")
    findings.summary["bias"] = entries
    table = pd.DataFrame(entries, columns=["finding", "target", "source", *_FIGURES, *VIEWS, "own"])
    if compared:
        table["shared_with"] = [", ".join(entry["shared_with"]) for entry in entries]
    patches = pd.DataFrame(boxes, columns=["finding", "id", *columns])
    findings.tables |= {
        "bias": table,
        "bias_patches": patches.astype(dict.fromkeys(columns, "Int64")),
        "bias_trials": pd.DataFrame(trials, columns=["finding", "id", "patch", *VIEWS]),
    }


def _entry(bench: Bench, one: Tested, merged: list[Tested], compared: bool) -> dict[str, Any]:
    def figures(effect: Effect) -> dict[str, Any]:
        return {**asdict(effect), "confirmed": effect.confirmed}

    def source(tested: Tested) -> str | None:
        return (
            None
            if tested.candidate.source is None
            else bench.model.classes[tested.candidate.source]
        )

    shared = [name for name, effect in one.elsewhere.items() if effect.confirmed]
    return {
        "target": bench.model.classes[one.candidate.target],
        "source": source(one),
        **figures(one.effect),
        "images": len(one.results),
        "patches": len(one.candidate.patches),
        **{view: one.results[view].mean() for view in VIEWS},
        "own": one.candidate.features is None,
        "shared_with": (shared if one.effect.confirmed else []) if compared else None,
        "other_models": [{"model": name, **figures(e)} for name, e in one.elsewhere.items()],
        "merged": [{"source": source(other), **figures(other.effect)} for other in merged],
    }


def _pictures(bench: Bench, one: Tested) -> dict[str, np.ndarray] | None:
    """None if a file has gone since it was tested."""
    loader = bench.loader
    gaps = one.results["after"] - one.results["control"]
    with_alone = one.results.index[one.results["alone"].notna()]
    if with_alone.empty:
        return None
    # A patch is shown alone in its first trial only, and the patches take turns.
    firsts = one.results.index % len(one.candidate.patches)
    results = one.results.assign(alone=one.results["alone"].reindex(firsts).to_numpy())
    # The trial nearest the mean effect, not the most striking one.
    typical = int((gaps[results["alone"].notna()] - gaps.mean()).abs().idxmin())
    shown = ["alone", "before", "after"]
    arrays = {"probabilities": np.array([results[view][typical] for view in shown])}
    try:
        trial = replace(one.trials[typical], alone=True)
        inputs, box = trial.inputs(loader)
        view = loader.view(trial.host, inputs[0], _strongest(inputs, box))
        arrays |= {name: tile(loader, view, inputs[VIEWS.index(name)]) for name in shown}
        patches = []
        for place in with_alone[:_PATCHES]:
            inputs, box = one.trials[place].inputs(loader)
            view = View.plain(box.size, box.cut(_strongest(inputs, box)))
            side = _PATCH_SIDE * (1 if view.is_flat else 2)
            patches.append(tile(loader, view, box.cut(inputs[VIEWS.index("after")]), side))
        if one.candidate.mosaic:
            job, arrays["mosaic_map"] = one.candidate.mosaic
            arrays["mosaic"] = shrink(mosaic_picture(loader, job), _MOSAIC_SIDE)
    except ImageError:
        return None
    # A user's patches differ in size.
    return arrays | {"patches": stacked(patches, _GREY)}


def _strongest(inputs: Tensor, box: Box) -> Tensor:
    """Where a volume is cut for its picture: at what the patch has and its control lacks."""
    change = (inputs[VIEWS.index("after")] - inputs[VIEWS.index("control")]).abs().sum(0)
    return gaussian(change, min(box.size) / 8, change.ndim)
