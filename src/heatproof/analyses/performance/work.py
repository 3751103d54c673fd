"""How often the network is right: overall, by class, and apart for leaked images."""

from typing import Any

import pandas as pd

from heatproof import metrics
from heatproof.analyses.performance import reliance, set_up
from heatproof.analyses.performance.from_model import rows_left_out
from heatproof.data.items import COLUMN
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.report.words import Entry
from heatproof.stats import share_interval
from heatproof.store.albums import SCANS
from heatproof.store.predictions import OTHER_PREDICTIONS

_MOST_VALUES = 50


def plan(bench: Bench) -> Plan:
    forwards = len(bench.images) + reliance.SHUFFLES * reliance.cases(bench)
    return Plan(f"predictions on {len(bench.images):,} images", forwards)


def run(bench: Bench, check: Entry | None) -> Findings:
    images = bench.predictions
    labelled = images[images["truth"] >= 0]
    findings = Findings(tables={"predictions": _readable(bench, images)})
    others = [bench.other_splits] if check and bench.other_splits else []
    if others:
        findings.tables[OTHER_PREDICTIONS] = _readable(bench, others[0].predictions)
    _add_scans([bench, *others], findings)
    findings.summary["task"] = bench.model.task.fields()
    findings.summary["reliance"] = reliance.reliance(bench)
    if labelled.empty:
        findings.summary["classification"] = {
            "images": len(images),
            "accuracy": None,
            "at_random": True,
        }
        if alarm := set_up.constant(images):
            findings.summary["classification"]["warning"] = findings.alarm = alarm
        return findings
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    findings.summary["classification"] = {
        **_accuracy(labelled),
        "at_random": True,
        "left_out": rows_left_out(bench, None),
        "balanced_accuracy": metrics.balanced_accuracy(truth, predicted),
        "chance": metrics.chance(truth, len(bench.model.classes)),
        "commonest_share": metrics.commonest_share(truth),
        "training_images": int((labelled["split"] == "train").sum()),
        **set_up.suspicion(bench, labelled),
        "slices": _slices(bench, pd.concat([labelled, *(one.predictions for one in others)])),
    }
    findings.alarm = findings.summary["classification"]["warning"]
    findings.tables["confusion"] = metrics.confusion(truth, predicted, bench.model.classes)
    findings.tables["classes"] = metrics.per_class(truth, predicted, bench.model.classes)
    return findings


def _add_scans(benches: list[Bench], findings: Findings) -> None:
    stored = [
        (bench.images["id"].iloc[place], record)
        for bench in benches
        for place, record in bench.predicted.stored().items()
    ]
    ids = [name for name, _ in stored]
    findings.add_album(
        SCANS, "classification", ids, lambda at: {"image": stored[at][1].read()["scan"]}
    )


def _accuracy(rows: pd.DataFrame) -> dict[str, Any]:
    estimate = share_interval(rows["truth"] == rows["predicted"], rows["unit"])
    return {"images": len(rows), **estimate.fields("accuracy")}


def _readable(bench: Bench, images: pd.DataFrame) -> pd.DataFrame:
    table = images.assign(
        label=bench.model.class_names(images["truth"]),
        predicted=bench.model.class_names(images["predicted"]),
    ).rename(columns={"truth_probability": "label_probability"})
    first = ["id", "label", "predicted", "confidence", "label_probability", "log_odds"]
    return table[[*first, "split", "seen", "leak", "group", "unit", "pixel_hash"]]


def _slices(bench: Bench, everything: pd.DataFrame) -> list[dict[str, Any]]:
    """Accuracy by leak and by each of the user's columns, in each split."""
    index = bench.corpus.index
    named = [name for name in index.columns if name.startswith(COLUMN)]
    everything = everything.merge(index[["id", *named]], on="id")
    rest = "unseen" if bench.corpus.training_was_read else "unchecked"
    everything["leakage"] = everything["leak"].notna().map({True: "leaked", False: rest})
    slices = []
    for split, rows in everything.groupby("split", sort=False, dropna=False):
        where = None if pd.isna(split) else split
        for by in [*(["leakage"] if (rows["leakage"] == "leaked").any() else []), *named]:
            if rows[by].nunique() <= _MOST_VALUES:
                slices += [
                    {"split": where, "by": by, "value": value, **_accuracy(part)}
                    for value, part in rows.groupby(by)
                ]
    return slices
