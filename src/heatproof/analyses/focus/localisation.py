"""Localisation: how well a heatmap lies on a mask, against the other images' average mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.focus import controls
from heatproof.analyses.focus.results import LeadBySize, Localisation, MaskLag
from heatproof.data.masks.sources import Masks
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import MapStage, Question, questions, share_of
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.metrics import share_inside
from heatproof.models.network import Network
from heatproof.spatial import resize
from heatproof.store.parts import Record

_QUICK_MASKS = 200
_SIZES = ("small", "medium", "large")
_AVERAGE_MASK = "average mask"


def on_mask(heatmap: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Tied pixels count together, so a flat map scores the mask's share."""
    order = np.argsort(-heatmap.ravel())
    values, hits = heatmap.ravel()[order], np.cumsum(mask.ravel()[order])
    ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
    precision = hits[ends] / (ends + 1)
    gains = np.diff(hits[ends], prepend=0) / hits[-1]
    return {
        "inside": share_inside(heatmap, mask),
        "pointing": float(precision[0]),
        "auprc": float((precision * gains).sum()),
    }


@dataclass(frozen=True)
class _MaskStage(MapStage):
    # For the control: how many images' masks cover each pixel.
    coverage: np.ndarray | None

    name = "localisation"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        mask = loaded[1]
        if raw is not None and network.has_signed_maps:
            raw = raw.abs()  # A finding may as well lower a number.
        heatmap = self.coverage - mask if raw is None else resize(raw, mask.shape).numpy()
        return {**on_mask(heatmap, mask), "mask_share": float(mask.mean())}


def forwards(bench: Bench, methods: Sequence[Method]) -> float:
    return controls.forwards(bench, methods, bench.scope.cap(_QUICK_MASKS), 2)


def run(
    bench: Bench, methods: Sequence[Method], masks: Masks | None, findings: Findings
) -> list[Localisation]:
    """Maps of the labelled class, or without a label the predicted one, against the masks."""
    if masks is None:
        findings.omit("localisation", "no masks were given. Add --masks.")
        return []
    masked, coverage = _masked_images(bench, masks)
    if len(masked) < 2:
        findings.omit("localisation", "fewer than two images in use have a mask that shows.")
        return []

    def measure(method: Method | None) -> dict[str, pd.DataFrame]:
        images = bench.sample(masked, controls.most_images(bench, method, None))
        asked = questions(bench.masked(images, masks, images["target"]), images["target"])
        stage = _MaskStage(bench.loader, method, bench.scope.seed, None if method else coverage)
        title = method.name if method else _AVERAGE_MASK
        table = bench.run(stage, asked, f"Localisation, {title}").table()
        found = {title: table}
        if method:
            found = {one.name: share_of(table, method, one) for one in method.members}
        front = images[["id", "unit"]].copy()
        front["class"] = bench.model.class_names(images["target"].tolist())
        return {name: front.assign(method=name).join(found[name], how="inner") for name in found}

    tables = controls.with_control("localisation", in_families(methods), measure, findings)
    names = (_AVERAGE_MASK, *(method.name for method in methods))
    return [_entry(name, tables[name], tables[_AVERAGE_MASK]) for name in names if name in tables]


def _entry(method: str, rows: pd.DataFrame, control: pd.DataFrame) -> Localisation:
    def on_masks(part: pd.DataFrame) -> dict[str, Any]:
        leads = {one: controls.lead(part, control, one) for one in ("inside", "pointing", "auprc")}
        return {"mask_share": part["mask_share"].mean(), **leads}

    return Localisation(
        **on_masks(rows),
        method=method,
        control=rows is control,
        images=len(rows),
        sizes=_by_size(rows, control),
        lagging=[
            MaskLag(**vars(lag), **on_masks(rows[rows["class"] == lag.class_]))
            for lag in controls.lagging(rows, control, "auprc")
        ],
    )


def _by_size(rows: pd.DataFrame, control: pd.DataFrame) -> list[LeadBySize]:
    """By thirds of the masks' sizes, since a coarse map may find only the large ones."""
    edges = np.quantile(control["mask_share"], [1 / 3, 2 / 3])
    thirds = rows.groupby(np.searchsorted(edges, rows["mask_share"]))
    return [
        LeadBySize(
            **vars(controls.lead(part, control, "auprc")),
            size=_SIZES[third],
            images=len(part),
            mask_share=part["mask_share"].mean(),
        )
        for third, part in thirds
        if thirds.ngroups > 1
    ]


def _masked_images(bench: Bench, masks: Masks) -> tuple[pd.DataFrame, np.ndarray]:
    """The images whose mask the model can see, and the sum of those masks."""
    images = bench.predictions
    images = images.assign(target=images["truth"].where(images["truth"] >= 0, images["predicted"]))
    images = images[[bool(one.mask) for one in bench.masked(images, masks, images["target"])]]
    images = bench.sample(images, bench.scope.cap(_QUICK_MASKS))
    coverage, visible = np.zeros(bench.loader.preprocessing.size, np.float32), []
    for image in bench.masked(images, masks, images["target"]):
        try:
            _, mask = bench.loader.input_and_mask(image)
        except ImageError as error:
            bench.skip(image.name, error)
            continue
        if mask is not None and mask.any():
            coverage += mask
            visible.append(image.name)
    return images[images["id"].isin(visible)].reset_index(drop=True), coverage
