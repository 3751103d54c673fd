"""From the per-image table to its summary and study tables."""

import math
from dataclasses import replace

import pandas as pd

from heatproof import metrics
from heatproof.analyses.stability.measuring import Measured
from heatproof.analyses.stability.regions import REGIONS
from heatproof.analyses.stability.results import (
    STABLE_CORRELATION,
    Configuration,
    MovingClass,
    OnMasks,
    SecondLook,
    Stability,
)
from heatproof.analyses.stability.study import choose, study_table
from heatproof.evidence import rounds
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.doubt import errors_found, least_sure, risk_coverage
from heatproof.evidence.maps import speaks_against
from heatproof.limits import MANY_CHANGES
from heatproof.report.words import Entry
from heatproof.stats import binomial_at_most, mean_interval, share_interval

_LEVEL = 0.05
# The share of the predictions that a person is asked to look at.
_UNSURE = 0.2
_PREDICTIONS = {
    "network": "predicted",
    "consensus": "consensus_class",
    "label-informed": "informed_class",
}


def summarise(
    done: list[Measured], shown: Measured, verdict: Entry | None, findings: Findings
) -> None:
    """`uncertainty`, as an entry and as a table, is the first source's part of `stability`."""
    bench, source = shown.sampling.bench, shown.sampling.source
    stabilities = [_stability(one) for one in done]
    findings.summary["stability"] = stabilities
    findings.summary["uncertainty"] = [
        _configuration(stability, rows, bench, verdict, shown=one is shown and not place)
        for one, stability in zip(done, stabilities, strict=True)
        for place, (_, rows) in enumerate(one.rows.groupby("rule", sort=False))
        if stability.source == source
    ]
    if bench.model.task.has_classes:
        findings.summary["second_look"] = _second_look(bench.predictions)
    every = findings.tables["stability"] = pd.concat([one.rows for one in done], ignore_index=True)
    table = findings.tables["uncertainty"] = every[every["source"] == source]
    names = table["configuration"].unique()
    labelled = table[table["configuration"] == names[0]].dropna(subset="label")
    if labelled.empty or not bench.model.task.has_classes:
        return
    findings.tables["risk_coverage"] = risk_coverage(labelled)
    findings.tables |= _consensus_results(bench.model.classes, labelled)
    findings.tables["study"] = study_table(table)
    # In a whole audit, several methods are named to have them rated.
    if len(names) > (1 if bench.scope.only else table["method"].nunique()):
        findings.summary["study"], findings.tables["study_pairs"] = choose(table)


def _second_look(predictions: pd.DataFrame) -> SecondLook:
    queue = least_sure(predictions).reset_index(drop=True)
    unsure, labelled = math.ceil(_UNSURE * len(queue)), queue[queue["truth"] >= 0]
    errors = labelled[labelled["truth"] != labelled["predicted"]]
    found = errors.index < unsure
    share = share_interval(found, errors["unit"])
    return SecondLook(
        len(queue), len(labelled), unsure, len(errors), found.sum(), share.low, share.high
    )


def _map_kinds(rows: pd.DataFrame) -> dict[str, pd.Series]:
    correlations = rows["map_correlation"]
    return {
        "stable": correlations >= STABLE_CORRELATION,
        "unstable": correlations < STABLE_CORRELATION,
        "unmeasured": correlations.isna(),
    }


def _stability(measured: Measured) -> Stability:
    sampling, rows = measured.sampling, measured.rows.drop_duplicates("id")
    correlation = mean_interval(rows["map_correlation"], rows["unit"])
    correlation = rounds.reported(correlation, measured.stopped_early).within(-1, 1)
    kinds, task = _map_kinds(rows), sampling.bench.model.task
    return Stability(
        method=sampling.method.name,
        source=sampling.source,
        dropout=(sampling.rate or "own") if sampling.source == "dropout" else None,
        images=len(rows),
        samples=sampling.samples,
        map_correlation=correlation.mean,
        low=correlation.low,
        high=correlation.high,
        control=measured.control,
        holding=kinds["stable"].sum(),
        unmeasured=kinds["unmeasured"].sum(),
        flipped=rows["flipped"].sum() if task.has_classes else None,
        value_spread=rows["value_spread"].mean() if task.quantity else None,
        moving_classes=_moving_classes(rows, [*task.classes]) if task.has_classes else [],
    )


def _moving_classes(rows: pd.DataFrame, classes: list[str]) -> list[MovingClass]:
    """The predicted classes in which clearly too many maps move, which the share over all images
    would hide if they are rare."""
    by_class = rows.dropna(subset="map_correlation").groupby("predicted")
    found = []
    for name, own in by_class:
        holds = _map_kinds(own)["stable"]
        patients = holds.groupby(own["unit"]).mean()
        chance = binomial_at_most(math.ceil(patients.sum()), len(patients), 1 - MANY_CHANGES)
        if chance * by_class.ngroups < _LEVEL:
            found.append(MovingClass(classes.index(str(name)), len(own), holds.sum()))
    return found


def _configuration(
    stability: Stability, rows: pd.DataFrame, bench: Bench, verdict: Entry | None, shown: bool
) -> Configuration:
    entry = Configuration(
        **vars(stability),
        rule=rows["rule"].iloc[0],
        configuration=rows["configuration"].iloc[0],
        shown=shown,
        passes=stability.samples - 1,
        spread=rows["spread"].mean(),
        empty=(rows["empty_maps"] > 0).sum(),
        warning=speaks_against(verdict, stability.method),
    )
    if not bench.model.task.has_classes:
        return entry
    labelled, flipped = rows.dropna(subset="label"), rows["flipped"]
    areas = rows[list(REGIONS)].mean() / math.prod(bench.loader.preprocessing.size)
    return replace(
        entry,
        maps={
            name: {"kept": (kind & ~flipped).sum(), "flipped": (kind & flipped).sum()}
            for name, kind in _map_kinds(rows).items()
        },
        area_shares={name: areas[name] for name in REGIONS},
        rule_errors=(rows["conforms"] == 0).sum() if len(labelled) else None,
        errors_found=errors_found(labelled),
        on_masks=_on_masks(rows) if "consensus_inside" in rows else None,
    )


def _on_masks(rows: pd.DataFrame) -> OnMasks:
    masked = rows.dropna(subset=["baseline_inside", "consensus_inside"])
    before, after = masked["baseline_inside"], masked["consensus_inside"]
    gain = mean_interval(after - before, masked["unit"])
    return OnMasks(len(masked), before.mean(), after.mean(), gain.mean, gain.low, gain.high)


def _consensus_results(classes: list[str], labelled: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Confusion and per-class results by source. Where a rule does not apply, the network's
    class stands, so that every source covers the same images."""
    indices = {name: index for index, name in enumerate(classes)}
    truth = labelled["label"].map(indices).to_numpy(int)
    calls = {
        source: labelled[column].fillna(labelled["predicted"]).map(indices).to_numpy(int)
        for source, column in _PREDICTIONS.items()
    }
    measures = {"consensus_confusion": metrics.confusion, "consensus_classes": metrics.per_class}
    return {
        name: pd.concat(
            [measure(truth, called, classes).assign(source=s) for s, called in calls.items()],
            ignore_index=True,
        )
        for name, measure in measures.items()
    }
