"""Rating each method on the same mosaics, with other evidence beside the rating."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from heatproof import metrics
from heatproof.analyses.focus import FocusOptions, by_class, examples, faithfulness, localisation
from heatproof.analyses.focus.controls import is_slow
from heatproof.analyses.focus.faults import gravest
from heatproof.analyses.focus.results import (
    FocusDifference,
    FocusResults,
    Layout,
    Randomised,
    RandomisedDownTo,
    Rating,
    ShownMosaic,
    Verdict,
)
from heatproof.analyses.focus.scoring import PICTURED, MosaicCounts, Scored, score
from heatproof.analyses.focus.verdict import judge, outclassed, ruled_out
from heatproof.data.masks.sources import Masks
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import for_model
from heatproof.evidence.mosaics.dealing import LAYOUTS, Mosaic, build_mosaics, target_classes
from heatproof.evidence.mosaics.focus import FEWEST_IMAGES, TILES, UNITS, mosaic_mean
from heatproof.evidence.mosaics.stage import MosaicJob, MosaicStage, mosaic_job, mosaic_picture
from heatproof.evidence.predicting import has_skill
from heatproof.evidence.rounds import reported
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.methods.registry import METHOD_NAMES
from heatproof.pictures import encode, shrink
from heatproof.stats import mean_interval

_PER_CLASS = 100
_QUICK_MOSAICS = 120
_SHOWN_AT_EACH_END = 2
_MOSAIC_SIDE = 320
_EXAMPLES = 5
_NO_MOSAICS = (
    "mosaics need labels, with two distinct images of a target class and two of other classes. "
    "Give class folders or a label file."
)
_SKIPPED = "not tested, since it is slow and had failed another test. Name it with --method."


def _pool(images: pd.DataFrame) -> pd.DataFrame:
    """Labelled images, one of each set of copies."""
    return images[images["truth"] >= 0].drop_duplicates("copy_set").reset_index(drop=True)


def _negatives(bench: Bench) -> list[str]:
    wanted = bench.model.task.absences
    return [label for label, index in bench.model.truths.items() if index in wanted]


def obstacle(options: FocusOptions, bench: Bench) -> str | None:
    if reason := bench.model.task.without_class_maps("Focus"):
        advice = "With --masks, the methods are rated on those."
        return f"{reason} {advice}" if options.masks is None else None
    possible = target_classes(_pool(bench.even.images)["label"].tolist(), _negatives(bench))
    return None if possible or options.masks is not None else _NO_MOSAICS


def _size(options: FocusOptions, bench: Bench, pool: pd.DataFrame) -> tuple[int, int]:
    """Mosaics for each class, and in all."""
    classes = len(target_classes(pool["label"].tolist(), _negatives(bench)))
    if options.mosaics_per_class or bench.scope.preset == "full" or not classes:
        per_class = options.mosaics_per_class or _PER_CLASS
        return per_class, per_class * classes
    per_class = min(_PER_CLASS, max(1, _QUICK_MOSAICS // classes))
    return per_class, min(_QUICK_MOSAICS, per_class * classes)


def run(
    options: FocusOptions, bench: Bench, masks: Masks | None, named: Collection[str]
) -> Findings:
    options, bench = for_model(options, bench.network, named), bench.even
    findings, pool = Findings(), _pool(bench.predictions)
    if reason := bench.model.task.without_class_maps("Focus"):
        findings.omit("focus", reason)
        findings.omit("faithfulness", str(bench.model.task.without_class_maps("Faithfulness")))
        on_masks = localisation.run(bench, options.method, masks, findings)
        findings.summary |= vars(FocusResults(None, None, None, on_masks or None))
        if on_masks:
            examples.run(bench, options.method, masks, None, findings)
        return findings
    per_class, total = _size(options, bench, pool)
    methods: Sequence[Method] = options.method
    ratings, verdict = None, None
    if total:
        labels = pool["label"].tolist()
        mosaics = build_mosaics(labels, per_class, bench.scope.seed, _negatives(bench), total)
        ratings, verdict = _rate(options, bench, pool, mosaics, findings)
        methods = [one for one in methods if any(one.name == own.method for own in ratings)]
        rated = tuple(method.name for method in options.method)
        if "method" not in named and not bench.scope.only:
            unrated = ", ".join(name for name in METHOD_NAMES if name not in rated)
            findings.omit("focus", f"{unrated}: not rated, to save time. Name them with --method.")
    else:
        findings.omit("focus", _NO_MOSAICS)
    on_masks = localisation.run(bench, methods, masks, findings)
    found = FocusResults(ratings, verdict, None, on_masks or None)
    sparing = bench.scope.preset == "quick" and "method" not in named
    found = _concluded(found, bench, methods, total, options.removal, sparing, findings)
    if verdict or on_masks:
        fault = gravest(found)
        examples.run(bench, methods, masks, fault.subject[1] if fault else None, findings)
    findings.summary |= vars(found)
    return findings


def _concluded(
    found: FocusResults,
    bench: Bench,
    methods: Sequence[Method],
    mosaics: int,
    removal: str,
    sparing: bool,
    findings: Findings,
) -> FocusResults:
    """With faithfulness, which if `sparing` gets many images only where they bear on the advice."""
    brief = set()
    if found.verdict and sparing:
        # Only the curves tell which classes are excused, so none fails a method yet.
        out = ruled_out(judge(found, {"focus": bench.model.classes}))
        for name in (skipped := [m.name for m in methods if m.name in out and is_slow(m)]):
            findings.omit("faithfulness", f"{name}: {_SKIPPED}")
        methods = [method for method in methods if method.name not in skipped]
        brief = {method.name for method in methods}
    while True:
        curves, absent, cut = faithfulness.run(bench, methods, mosaics, removal, brief, findings)
        found = replace(found, faithfulness=curves or None)
        if not found.verdict:
            return found
        unlearnt = by_class.unlearnt(bench.predictions, bench.model.classes)
        verdict = judge(found, {"focus": absent | unlearnt, "faithfulness": absent}, cut)
        if not (in_question := cut - ruled_out(verdict) - outclassed(verdict)):
            return replace(found, verdict=verdict)
        brief -= in_question


def _rate(
    options: FocusOptions,
    bench: Bench,
    pool: pd.DataFrame,
    mosaics: list[Mosaic],
    findings: Findings,
) -> tuple[list[Rating], Verdict]:
    """Of the methods that could serve the model."""
    jobs = [mosaic_job(bench, pool, mosaic) for mosaic in mosaics]
    recipes = _recipes(bench, pool, mosaics, jobs)
    blocks = bench.network.weight_blocks()

    def scores(method: Method) -> dict[Method, Scored]:
        return score(
            bench, method, jobs, recipes, MosaicCounts.of(options, bench, method, len(jobs))
        )

    families = findings.each_method("focus", in_families(options.method), scores).values()
    found = {method: own for family in families for method, own in family.items()}
    found = {method: found[method] for method in options.method if method in found}
    scored = {method: own.rows for method, own in found.items()}
    differences = []
    for first, second in combinations(scored, 2):
        gaps = scored[first]["focus"] - scored[second]["focus"]
        change = mosaic_mean(recipes, gaps).fields("difference")
        differences.append(FocusDifference(first.name, second.name, gaps.count(), **change))
    used = 1 + max(rows.index.max() for rows in scored.values())
    tiles = pool.iloc[np.unique([mosaic.tiles for mosaic in mosaics])]
    truth, predicted = tiles["truth"].to_numpy(), tiles["predicted"].to_numpy()
    weak = metrics.near_chance(truth, predicted, len(bench.model.classes)) and not has_skill(tiles)
    every = pd.concat(scored.values())
    findings.tables["mosaics"] = recipes[:used]
    findings.tables["focus"] = every[["number", "mosaic", "method", "target", "layout", "focus"]]
    findings.tables["focus_classes"] = pd.DataFrame(
        {"method": method, "class": name, **_mean(rows)}
        for (method, name), rows in every.groupby(["method", "target"], sort=False)
    )
    shown, among = _show_extremes(bench, jobs, every, found, findings)
    for number, job in enumerate(jobs[:used] if options.save_mosaics else ()):
        findings.files[f"mosaics/{number:06}.png"] = partial(_png, bench, job)
    return [_rating(method, own, blocks) for method, own in found.items()], Verdict(
        weak_model=weak,
        differences=differences,
        tile_accuracy=(truth == predicted).mean(),
        images=len(np.unique(recipes[TILES][:used])),
        shrunk=bench.network.for_mosaics()[1],
        shown=shown,
        shown_among=among,
    )


def _recipes(
    bench: Bench, pool: pd.DataFrame, mosaics: list[Mosaic], jobs: list[MosaicJob]
) -> pd.DataFrame:
    tiles = np.array([mosaic.tiles for mosaic in mosaics])
    table = pd.DataFrame(
        {
            "number": range(len(jobs)),
            "mosaic": [job.code for job in jobs],
            "target": bench.model.class_names([job.target for job in jobs]),
            "layout": [mosaic.layout for mosaic in mosaics],
        }
    )
    table[TILES] = pool["id"].to_numpy()[tiles]
    table[UNITS] = pool["unit"].to_numpy()[tiles]
    return table


def _mean(rows: pd.DataFrame, column: str = "focus", stopped_early: bool = False) -> dict[str, Any]:
    estimate = reported(mosaic_mean(rows, column), stopped_early).within(0, 1)
    return {"mosaics": len(rows), "undefined": rows[column].isna().sum(), **estimate.fields()}


def _rating(method: Method, scored: Scored, blocks: list[str]) -> Rating:
    rows = scored.rows

    def randomised(depth: int, tested: pd.DataFrame) -> dict[str, Any]:
        tested = tested.reindex(columns=[*TILES, *UNITS, f"focus:{depth}", f"alike:{depth}"])
        tested = tested.dropna(subset=f"alike:{depth}")
        alike = mean_interval(tested[f"alike:{depth}"]).within(-1, 1)
        bounds = {"rank_correlation": alike.mean, "rank_low": alike.low, "rank_high": alike.high}
        return _mean(tested, f"focus:{depth}") | bounds

    layered = rows[rows.reindex(columns=["alike:1"])["alike:1"].notna()]
    overall = _mean(rows, stopped_early=scored.stopped_early)
    few = f"fewer than {FEWEST_IMAGES} distinct images are in its mosaics"
    return Rating(
        **overall,
        method=method.name,
        no_interval=few if math.isnan(overall["low"]) else None,
        seconds_per_mosaic=rows["seconds"].median(),
        error_name=method.error_name,
        error=rows["error"].dropna().median(),
        layouts=[Layout(layout=name, **_mean(rows[rows["layout"] == name])) for name in LAYOUTS],
        randomised=Randomised(**randomised(len(blocks), rows)),
        layers=[
            RandomisedDownTo(block=block, **randomised(depth, layered))
            for depth, block in enumerate(blocks if len(layered) else [], start=1)
        ],
        forwards=method.forwards,
        stopped_early=scored.stopped_early,
        lagging=by_class.lagging_on_mosaics(rows),
    )


def _picture(bench: Bench, job: MosaicJob) -> np.ndarray | None:
    try:
        return mosaic_picture(bench.loader, job)
    except ImageError:
        return None  # The stage has listed it.


def _png(bench: Bench, job: MosaicJob) -> bytes | None:
    picture = _picture(bench, job)
    return None if picture is None else encode(picture, "PNG").tobytes()


def _show_extremes(
    bench: Bench,
    jobs: list[MosaicJob],
    scores: pd.DataFrame,
    found: dict[Method, Scored],
    findings: Findings,
) -> tuple[list[ShownMosaic], int]:
    """The best and worst mosaics by the methods rated on the most, and of how many."""
    most = max(len(own.rows) for own in found.values())
    judges = [method.name for method, own in found.items() if len(own.rows) == most]
    means = scores[scores["method"].isin(judges)].groupby("number")["focus"].mean()
    means = means.dropna().sort_values(kind="stable")
    count = min(_SHOWN_AT_EACH_END, len(means) // 2)
    ends = {"best": means.index[::-1][:count], "worst": means.index[:count]}
    shown = []
    for end, numbers in ends.items():
        for number in numbers:
            if (picture := _picture(bench, jobs[number])) is None:
                continue
            arrays = {"image": shrink(picture, _MOSAIC_SIDE)}
            for method, own in found.items():
                if number in own.stored:
                    arrays |= _map_of(bench, method, jobs[number], own, number)
            findings.pictures[f"mosaic-{number}"] = arrays
            shown.append(ShownMosaic(number, end, f"mosaic-{number}"))
    return shown, len(means)


def _map_of(
    bench: Bench, method: Method, job: MosaicJob, own: Scored, number: int
) -> dict[str, np.ndarray]:
    """Only the first mosaics keep their maps, so that of a later one is drawn again."""
    name = f"map/{method.name}"
    if number < PICTURED:
        return {name: own.stored[number].read()[f"{own.prefix}map"]}
    stage = MosaicStage(bench.loader, method, bench.scope.seed)
    again = bench.run(stage, [replace(job, pictured=True)], f"Picturing, {method.name}")
    return {name: again.stored()[0].read()["map"]} if again.stored() else {}


def plan(options: FocusOptions, bench: Bench, named: Collection[str]) -> Plan:
    options, bench = for_model(options, bench.network, named), bench.even
    if bench.model.task.quantity:
        names = ", ".join(method.name for method in options.method)
        return Plan(f"{names} against the masks", localisation.forwards(bench, options.method))
    methods, (_, total) = options.method, _size(options, bench, _pool(bench.images))
    forwards = faithfulness.forwards(bench, methods, total)
    if options.masks is not None:
        forwards += localisation.forwards(bench, methods)
    further_depths = max(0, len(bench.network.weight_blocks()) - 1)
    for method in in_families(methods):
        counts = MosaicCounts.of(options, bench, method, total)
        random = MosaicCounts.randomised(method, counts.first) + further_depths * counts.layered
        forwards += method.forwards * (4 * (counts.first + random) + _EXAMPLES)
    names = ", ".join(method.name for method in methods)
    return Plan(f"{names} on up to {total:,} mosaics", forwards)
