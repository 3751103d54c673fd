"""Each method's Focus on the same mosaics, and the best and worst of those."""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from heatproof import metrics
from heatproof.analyses.focus import (
    FocusOptions,
    by_class,
)
from heatproof.analyses.focus.results import (
    FocusDifference,
    Layout,
    Randomised,
    RandomisedDownTo,
    Rating,
    ShownMosaic,
    Verdict,
)
from heatproof.analyses.focus.scoring import PICTURED, MosaicCounts, Scored, score
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.mosaics.dealing import LAYOUTS, Mosaic
from heatproof.evidence.mosaics.focus import FEWEST_IMAGES, TILES, UNITS, mosaic_mean
from heatproof.evidence.mosaics.stage import MosaicJob, MosaicStage, mosaic_job, mosaic_picture
from heatproof.evidence.predicting import has_skill
from heatproof.evidence.rounds import reported
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.pictures import encode, shrink
from heatproof.stats import mean_interval

_SHOWN_AT_EACH_END = 2
_MOSAIC_SIDE = 320


def rate(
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
