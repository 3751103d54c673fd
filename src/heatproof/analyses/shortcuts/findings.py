"""Tested cues as findings: the summary's entries, the tables, the pictures and the stored cues."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Scan, is_picture
from heatproof.analyses.shortcuts.cues.marks import Mark, ink
from heatproof.analyses.shortcuts.stored import pack
from heatproof.analyses.shortcuts.swaps import COLUMNS, Swap
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.analyses.shortcuts.tiles import side_of, stacked, tile, view_of
from heatproof.evidence.analysis import Findings
from heatproof.pictures import shrink
from heatproof.report.words import Entry
from heatproof.spatial import gaussian, grown
from heatproof.store.folder import npz
from heatproof.views import View

_PATIENTS = 5
# What the data check can find of each kind.
_CHECKED = {
    "margin": ("border", "size", "shape"),
    "framing": ("size", "shape"),
    "tone": ("brightness", "mode"),
    "texture": ("size", "format"),
}
_FIGURES = "finding kind target source effect low high confirmed accuracy_cost images origin"


def enter_shortcuts(
    cohort: Cohort,
    tested: Sequence[Tested],
    expected: Collection[str],
    check: Entry | None,
    findings: Findings,
) -> None:
    """Strongest first. Those that hold get pictures, and keep their cue."""
    entries, swaps = [], []
    for number, one in enumerate(sorted(tested, key=lambda one: -one.effect.mean), start=1):
        entry = {"finding": number, **entry_of(cohort, one, expected), "picture": None, "cue": None}
        entry["check_feature"] = _one_cause(entry, check, len(cohort.bench.model.classes))
        if one.holds or entry["origin"] != "search":
            entry["picture"] = f"shortcut-{number}"
            findings.pictures[entry["picture"]] = pictures_of(cohort, one)
        if one.holds or one.stored:
            entry["cue"], arrays = one.stored or pack(one)
            findings.files[f"cues/{entry['cue']}.npz"] = partial(npz, arrays)
        entries.append(entry)
        swaps += one.results.assign(finding=number).to_dict("records")
    findings.summary["shortcuts"] = entries
    table = pd.DataFrame(entries, columns=_FIGURES.split())
    for side in ("target", "source"):
        table[f"prevalence_{side}"] = [entry["prevalence"][side] for entry in entries]
    findings.tables["shortcuts"] = table
    findings.tables["shortcut_swaps"] = pd.DataFrame(swaps, columns=["finding", *COLUMNS])


def entry_of(cohort: Cohort, one: Tested, expected: Collection[str] = ()) -> dict[str, Any]:
    classes = cohort.bench.model.classes
    return {
        "kind": one.cue.kind,
        "target": classes[one.target],
        "source": None if one.source is None else classes[one.source],
        **one.effect.fields("effect"),
        "confirmed": one.holds and one.cue.kind not in expected,
        "expected": one.cue.kind in expected,
        "prevalence": dict(zip(("target", "source"), one.groups.prevalence, strict=True)),
        "accuracy_cost": one.accuracy_cost,
        "with_cue": one.results["with_cue"].mean(),
        "control": one.results["control"].mean(),
        "images": len(one.results),
        "origin": "search",
        "description": one.notes.get("description") or one.cue.in_words(one.groups),
        "placement": None,
        "shared_with": None,
        **one.notes,
    }


def _one_cause(entry: Entry, check: Entry | None, classes: int) -> str | None:
    """The feature by which the data check tells the same class, if it stands for this kind."""
    telling = [
        record["feature"]
        for record in (check["metadata"] if check else ())
        if record["level"]
        and (classes == 2 or record["class"] in (entry["target"], entry["source"]))
    ]
    return next((name for name in _CHECKED.get(entry["kind"], ()) if name in telling), None)


def typical_swap(results: pd.DataFrame) -> int:
    """The one nearest the mean effect, not the most striking one."""
    gaps = results["with_cue"] - results["control"]
    return int((gaps - gaps.mean()).abs().idxmin())


def pictures_of(cohort: Cohort, one: Tested) -> dict[str, np.ndarray]:
    """Some carriers and receivers; and one as it is, with the cue and with the control."""
    typical = typical_swap(one.results)
    swap, result = one.swaps[typical](), one.results.loc[typical]
    receiver = cohort.scan(swap.name)
    images = [receiver.load(), *swap.images(receiver.load())]
    view, channel = case_view(cohort, one, swap)

    def picture(view: View, image: Tensor) -> np.ndarray:
        return tile(cohort.bench.loader, view, cohort.scale.input(image), channel=channel)

    carriers = one.groups.carriers[:_PATIENTS]
    views = [_view(cohort, scan, _middle(one.cue, scan)) for scan in carriers]
    others = one.groups.receivers[:_PATIENTS]
    arrays = {
        "case": np.stack([picture(view, image) for image in images]),
        "probabilities": np.array(
            [*cohort.chances([swap.name], one.target), result["with_cue"], result["control"]]
        ),
        # As they were, not as the test saw them with other cues taken out.
        "carriers": stacked(
            [picture(own, s.first.load()) for own, s in zip(views, carriers, strict=True)]
        ),
        "others": stacked([picture(_view(cohort, s), s.first.load()) for s in others]),
    }
    if isinstance(one.cue, Mark):
        arrays["outlines"] = stacked(list(map(_outline, views, map(one.cue.region, carriers))))
    return arrays


def case_view(cohort: Cohort, one: Tested, swap: Swap) -> tuple[View, int]:
    """Through the mark that a volume was given, and the channel that shows it best."""
    with_cue, control = swap.images(cohort.scan(swap.name).load())
    if not isinstance(one.cue, Mark) or is_picture(with_cue.shape):
        return cohort.bench.loader.view(swap.receiver, with_cue), 0
    region = (with_cue != control).any(0)
    strengths = [ink(channel[None], region) for channel in with_cue]
    channel = int(np.argmax([float(strength.square().sum()) for strength in strengths]))
    return cohort.bench.loader.view(swap.receiver, with_cue, _smoothed(strengths[channel])), channel


def _middle(cue: Cue, carrier: Scan) -> Tensor | None:
    """Where a carrier's mark shows best."""
    if not isinstance(cue, Mark) or len(carrier.size) == 2:
        return None
    region = cue.region(carrier)
    return _smoothed(ink(carrier.load(), region)) * region


def _smoothed(strength: Tensor) -> Tensor:
    return gaussian(strength**2, 0.7, strength.ndim)


def _view(cohort: Cohort, scan: Scan, focus: Tensor | None = None) -> View:
    return view_of(cohort.bench.loader, cohort.file_of(scan), scan.first.load(), focus)


def _outline(view: View, region: Tensor) -> np.ndarray:
    laid = torch.from_numpy(view.map(region) > 0.5)
    inside, outside = (1, 2) if view.is_flat else (2, 4)
    line = (grown(laid, outside) & ~grown(laid, inside)).byte().numpy() * 255
    return shrink(line, side_of(view)) > 60
