"""Evidence on a method that does not rest on mosaics: faithfulness and localisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.focus import localisation as on_mask
from heatproof.analyses.focus.faithfulness import STEPS, area, curves, random_map
from heatproof.data.masks import Masks
from heatproof.errors import ImageError
from heatproof.jobs.context import Context, Findings
from heatproof.methods.protocol import Method, to_input_size
from heatproof.models.network import Network
from heatproof.pipeline.maps import MapStage, Question, questions
from heatproof.pipeline.stage import Task
from heatproof.runs.parts import Parts, Record
from heatproof.seeds import derive_seed, digest
from heatproof.stats import mean_interval

_MOSAICS_PER_CURVE = 12
_FEWEST_CURVES = 20
_QUICK_MASKS = 200
# A method whose map costs more forwards than this is slow, and gets a balanced subset.
SLOW_FORWARDS = 3
# The forwards that a slow method's maps may take.
_SLOW_BUDGET = {"quick": 600, "full": 4_000}
_FEWEST_IMAGES = 8
_RANDOM, _AVERAGE_MASK = "random map", "average mask"


@dataclass(frozen=True)
class _CurveStage(MapStage):
    name = "faithfulness"

    @property
    def forwards(self) -> float:
        return super().forwards + 2 * STEPS

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        x, seed = loaded[0], derive_seed(self.seed, question.source.pixel_hash, "curves")
        heatmap = to_input_size(random_map(seed) if raw is None else raw, x.shape[-2:])
        both = curves(network, x, heatmap, question.target, seed)
        return {"deletion": area(both[0]), "insertion": area(both[1]), "curves": both}


@dataclass(frozen=True)
class _MaskStage(MapStage):
    masks: Masks
    # How many images' masks cover each pixel.
    coverage: np.ndarray

    name = "localisation"

    def load(self, subject: Question) -> tuple[Tensor, Any]:
        return self.loader.input_and_mask(subject.source, self.masks)

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        mask = loaded[1]
        heatmap = self.coverage - mask if raw is None else to_input_size(raw, mask.shape).numpy()
        return {**on_mask.localisation(heatmap, mask), "mask_share": float(mask.mean())}


def _cap(context: Context, method: Method | None, cap: int | None) -> int | None:
    if method is None or method.forwards <= SLOW_FORWARDS:
        return cap
    affordable = max(_FEWEST_IMAGES, int(_SLOW_BUDGET[context.settings.preset] / method.forwards))
    return min(affordable, cap or affordable)


def _curve_images(context: Context, mosaics: int) -> int | None:
    """In step with the mosaics, so that the curves never cost far more than Focus does."""
    if context.settings.preset == "full" and not context.settings.only:
        return None
    return max(_FEWEST_CURVES, mosaics // _MOSAICS_PER_CURVE)


def forwards(context: Context, methods: Sequence[Method], mosaics: int) -> float:
    work = [(_curve_images(context, mosaics), 2 * STEPS)]
    work += [(context.settings.cap(_QUICK_MASKS), 2)] * (context.masks is not None)
    return sum(
        min(len(context.images), _cap(context, method, cap) or math.inf)
        * (extra + (method.forwards if method else 0))
        for method in (None, *methods)
        for cap, extra in work
    )


def _measured(
    context: Context, stage: MapStage, tasks: list[Task], images: pd.DataFrame, name: str
) -> tuple[pd.DataFrame, Parts]:
    parts = context.runner.run(stage, tasks, f"{stage.name.capitalize()}, {name}")
    records = parts.table([task.key for task in tasks]).drop(columns="key")
    return images[["id", "unit"]].assign(method=name).join(records, how="inner"), parts


def _against(rows: pd.DataFrame, control: pd.DataFrame, measure: str) -> dict[str, Any]:
    """A measure's mean, and its paired lead over the control on the same images."""
    theirs = rows["id"].map(control.set_index("id")[measure])
    lead = mean_interval(rows[measure] - theirs, rows["unit"])
    return {"mean": rows[measure].mean(), "control": theirs.mean(), **lead.fields("lead")}


def faithfulness(
    context: Context, methods: Sequence[Method], mosaics: int, findings: Findings
) -> None:
    """Curves for the predicted class. `gap` is the insertion area less the deletion area."""
    entries, tables = [], []
    for method in (None, *methods):
        images = context.sample(
            context.predictions, _cap(context, method, _curve_images(context, mosaics))
        )
        tasks = questions(context, images["id"], images["predicted"], method)
        stage = _CurveStage(context.loader, method, context.settings.seed)
        rows, parts = _measured(context, stage, tasks, images, method.name if method else _RANDOM)
        if rows.empty:
            findings.omit("faithfulness", "no image could be measured; see the skipped files.")
            return
        tables.append(rows.assign(gap=rows["insertion"] - rows["deletion"]))
        stored = (record["curves"] for _, record in parts.records(task.key for task in tasks))
        deletion, insertion = sum(stored, np.zeros((2, STEPS + 1))) / len(rows)
        entries.append(
            {
                "method": rows["method"].iloc[0],
                "control": method is None,
                "images": len(rows),
                "deletion": rows["deletion"].mean(),
                "insertion": rows["insertion"].mean(),
                "gap": _against(tables[-1], tables[0], "gap"),
                "deletion_curve": deletion,
                "insertion_curve": insertion,
            }
        )
    findings.summary["faithfulness"] = entries
    findings.tables["faithfulness"] = pd.concat(tables).drop(columns="unit")


def localisation(context: Context, methods: Sequence[Method], findings: Findings) -> None:
    """Maps of the labelled class, or without a label the predicted one, against the masks."""
    masks = context.masks
    if masks is None:
        findings.omit("localisation", "no masks were given. Add --masks.")
        return
    masked, coverage = _masked_images(context, masks)
    if len(masked) < 2:
        findings.omit("localisation", "fewer than two images in use have a mask that shows.")
        return
    entries, tables = [], []
    for method in (None, *methods):
        images = context.sample(masked, _cap(context, method, None))
        targets = images["truth"].where(images["truth"] >= 0, images["predicted"])
        others = None if method else digest(coverage.tobytes())
        tasks = [
            replace(task, key=digest(task.key, masks.stamp(task.subject.source.item), others))
            for task in questions(context, images["id"], targets, method)
        ]
        stage = _MaskStage(context.loader, method, context.settings.seed, masks, coverage)
        name = method.name if method else _AVERAGE_MASK
        rows, _ = _measured(context, stage, tasks, images, name)
        if rows.empty:
            findings.omit("localisation", "no image could be measured; see the skipped files.")
            return
        tables.append(rows)
        entry = {"method": name, "control": method is None, "images": len(rows)}
        measures = {measure: _against(rows, tables[0], measure) for measure in on_mask.MEASURES}
        entries.append(entry | {"mask_share": rows["mask_share"].mean()} | measures)
    findings.summary["localisation"] = entries
    findings.tables["localisation"] = pd.concat(tables).drop(columns="unit")


def _masked_images(context: Context, masks: Masks) -> tuple[pd.DataFrame, np.ndarray]:
    """The images whose mask the model can see, and the sum of those masks."""
    images = context.predictions
    images = images[[context.items[name] in masks for name in images["id"]]]
    images = context.sample(images, context.settings.cap(_QUICK_MASKS))
    coverage, visible = np.zeros(context.loader.preprocessing.size, np.float32), []
    for name in images["id"]:
        try:
            _, mask = context.loader.input_and_mask(context.source(name), masks)
        except ImageError as error:
            context.runner.skipped.setdefault(name, str(error))
            continue
        if mask is not None and mask.any():
            coverage += mask
            visible.append(name)
    return images[images["id"].isin(visible)].reset_index(drop=True), coverage
