"""Evidence on a method that does not rest on mosaics: faithfulness and localisation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.analyses.focus import by_class, rounds
from heatproof.analyses.focus import localisation as on_mask
from heatproof.analyses.focus.faithfulness import STEPS, area, curves, random_map
from heatproof.analyses.focus.verdict import collapses
from heatproof.data.masks.sources import Masks
from heatproof.errors import ImageError, MethodError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import MapStage, Question, questions, share_of
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.runner.runner import Records
from heatproof.seeds import derive_seed
from heatproof.spatial import resize
from heatproof.stats import Estimate, mean_interval
from heatproof.store.parts import Record

_MOSAICS_PER_CURVE = 12
_FEWEST_CURVES = {"quick": 8, "full": 20}
# While a method cannot be told from the control, it gets more images.
_MOST_CURVES = 96
_STEPS = {"quick": 5, "full": STEPS}
# Beyond so many pixels ROAD is too slow to be chosen unasked.
_MOST_FOR_ROAD = 512 * 512
_QUICK_MASKS = 200
# A method whose map costs more forwards than this is slow, and gets a balanced subset.
SLOW_FORWARDS = 3
# The forwards that a slow method's maps may take.
_SLOW_BUDGET = {"quick": 600, "full": 4_000}
_FEWEST_IMAGES = 8
_SIZES = ("small", "medium", "large")
_RANDOM, _AVERAGE_MASK = "random map", "average mask"


@dataclass(frozen=True)
class _CurveStage(MapStage):
    removal: str
    steps: int

    name = "faithfulness"

    @property
    def forwards(self) -> float:
        return super().forwards + 2 * self.steps

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        x, seed = loaded[0], derive_seed(self.seed, question.image.pixel_hash, "curves")
        heatmap = resize(random_map(seed, x.ndim - 1) if raw is None else raw, x.shape[1:])
        both = curves(network, x, heatmap, question.target, seed, self.removal, self.steps)
        areas = {"deletion": area(both[0]), "insertion": area(both[1])}
        return areas | {"fall": float(both[0][0] - both[0][-1]), "curves": both}


@dataclass(frozen=True)
class _MaskStage(MapStage):
    # For the control: how many images' masks cover each pixel.
    coverage: np.ndarray | None

    name = "localisation"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        mask = loaded[1]
        heatmap = self.coverage - mask if raw is None else resize(raw, mask.shape).numpy()
        return {**on_mask.localisation(heatmap, mask), "mask_share": float(mask.mean())}


def _cap(bench: Bench, method: Method | None, cap: int | None) -> int | None:
    if method is None or method.forwards <= SLOW_FORWARDS:
        return cap
    affordable = max(_FEWEST_IMAGES, int(_SLOW_BUDGET[bench.scope.preset] / method.forwards))
    return min(affordable, cap or affordable)


def _curve_images(bench: Bench, mosaics: int) -> int | None:
    """In step with the mosaics, so that the curves never cost far more than Focus does."""
    if bench.scope.preset == "quick":
        return _FEWEST_CURVES["quick"]
    return max(_FEWEST_CURVES["full"], mosaics // _MOSAICS_PER_CURVE) if bench.scope.only else None


def forwards(bench: Bench, methods: Sequence[Method], mosaics: int, with_masks: bool) -> float:
    work = [(_curve_images(bench, mosaics), 2 * _STEPS[bench.scope.preset])]
    work += [(bench.scope.cap(_QUICK_MASKS), 2)] * with_masks
    return sum(
        min(len(bench.images), _cap(bench, method, cap) or math.inf)
        * (extra + (method.forwards if method else 0))
        for method in (None, *methods)
        for cap, extra in work
    )


def _measured(
    bench: Bench, stage: MapStage, asked: list[Question], images: pd.DataFrame, control: str
) -> tuple[dict[str, pd.DataFrame], Records]:
    """By name, the rows of each method that the stage draws, or those of the `control`."""
    method = stage.method
    records = bench.run(
        stage, asked, f"{stage.name.capitalize()}, {method.name if method else control}"
    )
    table = records.table()
    own = (
        {one.name: share_of(table, method, one) for one in method.members}
        if method
        else {control: table}
    )
    front = images[["id", "unit"]].copy()
    front["class"] = bench.model.class_names([question.target for question in asked])
    return {name: front.assign(method=name).join(own[name], how="inner") for name in own}, records


def _lead(rows: pd.DataFrame, control: pd.DataFrame, measure: str) -> tuple[Estimate, pd.Series]:
    """Paired on the same images; and the control's figures on those."""
    theirs = rows["id"].map(control.set_index("id")[measure])
    return mean_interval(rows[measure] - theirs, rows["unit"]), theirs


def _lagging(rows: pd.DataFrame, control: pd.DataFrame, measure: str) -> list[dict[str, Any]]:
    return by_class.lagging_on_images(rows, rows[measure] - _lead(rows, control, measure)[1])


def _against(
    rows: pd.DataFrame, control: pd.DataFrame, measure: str, stopped_early: bool = False
) -> dict[str, Any]:
    lead, theirs = _lead(rows, control, measure)
    lead = rounds.reported(lead, stopped_early)
    return {"mean": rows[measure].mean(), "control": theirs.mean(), **lead.fields("lead")}


def _beside_control(
    analysis: str,
    methods: Sequence[Method],
    measure: Callable[[Method | None], dict[str, pd.DataFrame]],
    findings: Findings,
) -> list[pd.DataFrame]:
    """The control's rows, then those of each method that works; or none, if none does."""
    tables = []
    for method in methods:
        try:
            found = measure(method)
        except MethodError as error:
            findings.omit(analysis, f"{method.name}: {error}")
            continue
        tables += [rows for rows in found.values() if len(rows)]
        for name in (name for name, rows in found.items() if not len(rows)):
            findings.omit(analysis, f"{name}: no image could be measured.")
    if not tables:
        return []
    tables = [*measure(None).values(), *tables]
    findings.tables[analysis] = pd.concat(tables).drop(
        columns=["unit", "class", "fall"], errors="ignore"
    )
    return tables


def _front(rows: pd.DataFrame, control: pd.DataFrame) -> dict[str, Any]:
    return {"method": rows["method"].iloc[0], "control": rows is control, "images": len(rows)}


def faithfulness(
    bench: Bench,
    methods: Sequence[Method],
    mosaics: int,
    removal: str,
    findings: Findings,
) -> set[str]:
    """Curves for the predicted class. `gap` is the insertion area less the deletion area.

    Returns the classes that behave like an absence, though the user did not call them so.
    """
    # No pixel carries an absence, and removing a finding only makes it surer.
    pool = bench.predictions[~bench.predictions["predicted"].isin(bench.model.task.absences)]
    # A model of many classes strays into some once or twice, which no round could settle.
    times = pool["predicted"].value_counts()
    usual = bench.model.class_names(times.index[times >= by_class.FEWEST_UNITS].tolist())
    named_absent = by_class.absent_by_name(bench.model.task)
    steps, first = _STEPS[bench.scope.preset], _curve_images(bench, mosaics) or len(pool)
    totals, stopped = {}, set()
    counts: list[int] = []

    def curves_of(method: Method | None, count: int) -> pd.DataFrame:
        images = bench.sample(pool, max(count, 1))
        asked = questions(bench.indexed(images["id"]), images["predicted"])
        stage = _CurveStage(bench.loader, method, bench.scope.seed, removal, steps)
        found, records = _measured(bench, stage, asked, images, _RANDOM)
        [(name, rows)] = found.items()
        totals[name] = sum((record["curves"] for _, record in records), np.zeros((2, steps + 1)))
        return rows.assign(gap=rows["insertion"] - rows["deletion"]) if len(rows) else rows

    if removal == "auto":
        removal, pixels = "blur", math.prod(bench.loader.preprocessing.size)
        measured = len(pool) and len(curves_of(None, first))
        if measured and collapses(totals[_RANDOM][0]) and pixels <= _MOST_FOR_ROAD:
            removal = "road"

    def lagging(rows: pd.DataFrame, control: pd.DataFrame) -> list[dict[str, Any]]:
        judged = rows[rows["class"].isin(usual)]
        return _lagging(judged, control, "gap") if len(judged) else []

    def settled(rows: pd.DataFrame, control: pd.DataFrame) -> bool:
        lead, absent = _lead(rows, control, "gap")[0], by_class.absent_by_removal(control)
        return rounds.is_settled(lead, 0) and (
            lead.mean < 0 or by_class.all_keep_up(lagging(rows, control), named_absent | absent)
        )

    def measure(method: Method | None) -> dict[str, pd.DataFrame]:
        if method is None:
            return {_RANDOM: curves_of(None, max(counts))}
        most = min(len(pool), _cap(bench, method, max(first, _MOST_CURVES)) or first)
        for count in rounds.sizes(first, most):
            rows, control = curves_of(method, count), curves_of(None, count)
            if rows.empty or settled(rows, control):
                break
        counts.append(count)
        stopped.update([method.name] * (count < most))
        return {method.name: rows}

    tables = _beside_control("faithfulness", methods, measure, findings)
    findings.summary["faithfulness"] = [
        {
            **_front(rows, tables[0]),
            "removal": removal,
            "deletion": rows["deletion"].mean(),
            "insertion": rows["insertion"].mean(),
            "gap": _against(rows, tables[0], "gap", rows["method"].iloc[0] in stopped),
            "lagging": lagging(rows, tables[0]),
            "deletion_curve": totals[rows["method"].iloc[0]][0] / len(rows),
            "insertion_curve": totals[rows["method"].iloc[0]][1] / len(rows),
        }
        for rows in tables
    ] or None
    return named_absent | (by_class.absent_by_removal(tables[0]) if tables else set())


def localisation(
    bench: Bench, methods: Sequence[Method], masks: Masks | None, findings: Findings
) -> None:
    """Maps of the labelled class, or without a label the predicted one, against the masks."""
    if masks is None:
        findings.omit("localisation", "no masks were given. Add --masks.")
        return
    masked, coverage = _masked_images(bench, masks)
    if len(masked) < 2:
        findings.omit("localisation", "fewer than two images in use have a mask that shows.")
        return

    def measure(method: Method | None) -> dict[str, pd.DataFrame]:
        images = bench.sample(masked, _cap(bench, method, None))
        asked = questions(bench.masked(images, masks, images["target"]), images["target"])
        stage = _MaskStage(bench.loader, method, bench.scope.seed, None if method else coverage)
        return _measured(bench, stage, asked, images, _AVERAGE_MASK)[0]

    tables = _beside_control("localisation", in_families(methods), measure, findings)
    order = [_AVERAGE_MASK, *(method.name for method in methods)]
    tables.sort(key=lambda rows: order.index(rows["method"].iloc[0]))
    findings.summary["localisation"] = [
        _front(rows, tables[0])
        | _on_masks(rows, tables[0])
        | {"sizes": _by_size(rows, tables[0]), "lagging": _off_masks(rows, tables[0])}
        for rows in tables
    ] or None


def _on_masks(rows: pd.DataFrame, control: pd.DataFrame) -> dict[str, Any]:
    measures = {name: _against(rows, control, name) for name in on_mask.MEASURES}
    return {"mask_share": rows["mask_share"].mean(), **measures}


def _off_masks(rows: pd.DataFrame, control: pd.DataFrame) -> list[dict[str, Any]]:
    lags = _lagging(rows, control, "auprc")
    return [lag | _on_masks(rows[rows["class"] == lag["class"]], control) for lag in lags]


def _by_size(rows: pd.DataFrame, control: pd.DataFrame) -> list[dict[str, Any]]:
    """By thirds of the masks' sizes, since a coarse map may find only the large ones."""
    edges = np.quantile(control["mask_share"], [1 / 3, 2 / 3])
    thirds = rows.groupby(np.searchsorted(edges, rows["mask_share"]))
    return [
        {"size": _SIZES[third], "images": len(part), "mask_share": part["mask_share"].mean()}
        | _against(part, control, "auprc")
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
