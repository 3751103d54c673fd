"""From the per-image table to its summary and study tables."""

import math
from typing import Any

import pandas as pd

from heatproof import metrics
from heatproof.analyses.stability.measuring import Measured, Sampling
from heatproof.analyses.stability.regions import REGIONS
from heatproof.analyses.stability.scores import MANY, STABLE_CORRELATION
from heatproof.analyses.stability.study import choose, study_table
from heatproof.evidence.analysis import Findings
from heatproof.evidence.doubt import errors_found, risk_coverage
from heatproof.evidence.maps import speaks_against
from heatproof.report.words import Entry
from heatproof.stats import binomial_at_most, mean_interval

_LEVEL = 0.05
_SOURCES = {
    "network": "predicted",
    "consensus": "consensus_class",
    "label-informed": "informed_class",
}


def summarise(
    done: list[Measured],
    leading: list[Measured],
    shown: Measured,
    verdict: Entry | None,
    findings: Findings,
) -> None:
    """`leading` are of the first source. Only they go under `uncertainty`, so that a condition on
    it means what it did before there were other sources."""
    bench = shown.sampling.benches[0]
    findings.tables["stability"] = pd.concat([one.rows for one in done], ignore_index=True)
    findings.summary["stability"] = [_stability(one) for one in done]
    table = findings.tables["uncertainty"] = pd.concat(
        [one.rows for one in leading], ignore_index=True
    )
    configurations = [rows for _, rows in table.groupby("configuration", sort=False)]
    findings.summary["uncertainty"] = [
        _entry(rows, one.sampling, verdict) | {"shown": one is shown and not place}
        for one in leading
        for place, (_, rows) in enumerate(one.rows.groupby("rule", sort=False))
    ]
    labelled = configurations[0].dropna(subset="label")
    if labelled.empty:
        return
    findings.tables["risk_coverage"] = risk_coverage(labelled)
    findings.tables |= _consensus_results(bench.model.classes, labelled)
    findings.tables["study"] = study_table(table)
    # In a whole audit, several methods are named to have them rated.
    varied = len(configurations) > (1 if bench.scope.only else table["method"].nunique())
    if varied:
        findings.summary["study"], findings.tables["study_pairs"] = choose(table)


def _source(sampling: Sampling) -> dict[str, Any]:
    rate = (sampling.rate or "own") if sampling.source == "dropout" else None
    return {"method": sampling.method.name, "source": sampling.source, "dropout": rate}


def _stability(drawn: Measured) -> dict[str, Any]:
    rows = drawn.rows.drop_duplicates("id")
    correlations = rows["map_correlation"]
    return {
        **_source(drawn.sampling),
        "images": len(rows),
        "samples": drawn.sampling.samples,
        **mean_interval(correlations, rows["unit"]).within(-1, 1).fields("map_correlation"),
        "control": drawn.control,
        "holding": (correlations >= STABLE_CORRELATION).sum(),
        "unmeasured": correlations.isna().sum(),
        "flipped": rows["flipped"].sum(),
        "moving_classes": _moving_classes(rows, drawn.sampling.benches[0].model.classes),
    }


def _moving_classes(rows: pd.DataFrame, classes: list[str]) -> list[dict[str, Any]]:
    """The predicted classes in which clearly too many maps move, which the share over all images
    would hide if they are rare. Each is given by its `place` among the model's."""
    by_class = rows.dropna(subset="map_correlation").groupby("predicted")
    found = []
    for name, own in by_class:
        holds = own["map_correlation"] >= STABLE_CORRELATION
        patients = holds.groupby(own["unit"]).mean()
        chance = binomial_at_most(math.ceil(patients.sum()), len(patients), 1 - MANY)
        if chance * by_class.ngroups < _LEVEL:
            counts = {"images": len(own), "holding": holds.sum()}
            found.append({"place": classes.index(str(name)), **counts})
    return found


def _entry(rows: pd.DataFrame, sampling: Sampling, verdict: Entry | None) -> dict[str, Any]:
    pixels = math.prod(sampling.benches[0].loader.preprocessing.size)
    first, labelled = rows.iloc[0], rows.dropna(subset="label")
    stable = rows["map_correlation"] >= STABLE_CORRELATION
    unstable = rows["map_correlation"] < STABLE_CORRELATION
    kinds = {"stable": stable, "unstable": unstable, "unmeasured": ~stable & ~unstable}
    entry = {
        **_source(sampling),
        "rule": first["rule"],
        "configuration": first["configuration"],
        "images": len(rows),
        "at_random": True,
        "passes": sampling.samples - 1,
        "flipped": rows["flipped"].sum(),
        "map_correlation": rows["map_correlation"].mean(),
        "spread": rows["spread"].mean(),
        "empty": (rows["empty_maps"] > 0).sum(),
        "maps": {
            name: {
                "kept": (kind & ~rows["flipped"]).sum(),
                "flipped": (kind & rows["flipped"]).sum(),
            }
            for name, kind in kinds.items()
        },
        "area_shares": (rows[list(REGIONS)].mean() / pixels).to_dict(),
        "rule_errors": (rows["conforms"] == 0).sum() if len(labelled) else None,
        "errors_found": errors_found(labelled),
        "warning": speaks_against(verdict, first["method"]),
        "on_masks": None,
    }
    if "consensus_inside" in rows:
        masked = rows.dropna(subset=["baseline_inside", "consensus_inside"])
        gain = masked["consensus_inside"] - masked["baseline_inside"]
        entry["on_masks"] = {
            "images": len(masked),
            "baseline": masked["baseline_inside"].mean(),
            "consensus": masked["consensus_inside"].mean(),
            **mean_interval(gain, masked["unit"]).fields("difference"),
        }
    return entry


def _consensus_results(classes: list[str], labelled: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Confusion and per-class results by source. Where a rule does not apply, the network's
    class stands, so that every source covers the same images."""
    indices = {name: index for index, name in enumerate(classes)}
    truth = labelled["label"].map(indices).to_numpy(int)
    calls = {
        source: labelled[column].fillna(labelled["predicted"]).map(indices).to_numpy(int)
        for source, column in _SOURCES.items()
    }
    measures = {"consensus_confusion": metrics.confusion, "consensus_classes": metrics.per_class}
    return {
        name: pd.concat(
            [measure(truth, called, classes).assign(source=s) for s, called in calls.items()],
            ignore_index=True,
        )
        for name, measure in measures.items()
    }
