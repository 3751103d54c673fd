"""How often the network is right on the audited images: overall, by class, and in parts. For a
number, how far it is off.

Each figure is the metric that `evaluate` gives, at the model's own decision.
"""

from dataclasses import replace

import pandas as pd

from heatproof import agreement, metrics
from heatproof.analyses.performance import reliance, set_up
from heatproof.analyses.performance.from_model import rows_left_out
from heatproof.analyses.performance.misses import missed_classes
from heatproof.analyses.performance.results import Classification, Slice
from heatproof.analyses.performance.subgroups import MOST_VALUES
from heatproof.analyses.performance.values import Values
from heatproof.data.items import COLUMN
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.embeddings import embedding_files
from heatproof.evidence.figures import LEAKAGE, UNSEEN
from heatproof.report.words import Entry
from heatproof.stats import interval, share_interval
from heatproof.store.albums import SCANS
from heatproof.store.folder import OTHER_PREDICTIONS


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
    _add_scans_and_embeddings([bench, *others], findings)
    findings.summary["task"] = bench.model.task.fields()
    findings.summary["reliance"] = reliance.reliance(bench)
    if labelled.empty or not bench.model.task.has_classes:
        findings.alarm = set_up.constant(images)
        found = Classification(len(images), None, at_random=True, warning=findings.alarm)
        findings.summary["classification"] = (
            found if labelled.empty else _with_errors(found, bench, labelled)
        )
        return findings
    truth, predicted = labelled["truth"].to_numpy(), labelled["predicted"].to_numpy()
    found = Classification(
        *_accuracy(labelled),
        at_random=True,
        left_out=rows_left_out(bench, None),
        balanced_accuracy=metrics.balanced_accuracy(truth, predicted),
        chance=metrics.chance(truth, len(bench.model.classes)),
        commonest_share=metrics.commonest_share(truth),
        training_images=int((labelled["split"] == "train").sum()),
        near_chance=metrics.near_chance(truth, predicted, len(bench.model.classes)),
        missed=list(missed_classes(bench.model.task, labelled)),
        slices=_slices(bench, pd.concat([labelled, *(one.predictions for one in others)])),
    )
    found = set_up.diagnosed(found, bench, labelled)
    findings.summary["classification"], findings.alarm = found, found.warning
    findings.tables["confusion"] = metrics.confusion(truth, predicted, bench.model.classes)
    findings.tables["classes"] = metrics.per_class(truth, predicted, bench.model.classes)
    return findings


def _with_errors(found: Classification, bench: Bench, labelled: pd.DataFrame) -> Classification:
    values = Values.of(labelled, bench.model.task, labelled["true_value"], labelled["value"])
    pairs, own = values.pairs(values.units()), agreement.BY_NAME
    mae, fit = (interval(own[n].of(pairs), pairs.unit, own[n].scale) for n in ("mae", "r2"))
    return replace(
        found,
        images=len(labelled),
        left_out=rows_left_out(bench, None),
        training_images=int((labelled["split"] == "train").sum()),
        near_chance=not (fit.low > 0 or fit.mean == 1),
        mae=mae,
        mae_of_mean=own["mae_of_mean"].of(pairs).value,
    )


def _add_scans_and_embeddings(benches: list[Bench], findings: Findings) -> None:
    stored = [
        (bench.images["id"].iloc[place], record)
        for bench in benches
        for place, record in bench.predicted.stored().items()
    ]
    ids = [name for name, _ in stored]
    findings.add_album(
        SCANS, "classification", ids, lambda at: {"image": stored[at][1].read()["scan"]}
    )
    findings.files |= embedding_files(ids, lambda at: stored[at][1].read()["embedding"])


def _accuracy(rows: pd.DataFrame) -> tuple[int, float, float, float]:
    estimate = share_interval(rows["truth"] == rows["predicted"], rows["unit"])
    return len(rows), estimate.mean, estimate.low, estimate.high


def _readable(bench: Bench, images: pd.DataFrame) -> pd.DataFrame:
    last = ["split", "seen", "leak", "group", "unit", "pixel_hash", "copy_set"]
    if not bench.model.task.has_classes:
        table = images.assign(label=images["true_value"], predicted=images["value"])
        return table[["id", "label", "predicted", *last]]
    table = images.assign(
        label=bench.model.class_names(images["truth"]),
        predicted=bench.model.class_names(images["predicted"]),
    ).rename(columns={"truth_probability": "label_probability"})
    first = ["id", "label", "predicted", "confidence", "label_probability", "log_odds"]
    return table[[*first, *(["value"] if "value" in table else []), *last]]


def _slices(bench: Bench, everything: pd.DataFrame) -> list[Slice]:
    """Accuracy by leak and by each of the user's columns, in each split."""
    index = bench.corpus.index
    named = [name for name in index.columns if name.startswith(COLUMN)]
    everything = everything.merge(index[["id", *named]], on="id")
    rest = UNSEEN if bench.corpus.training_was_read else "unchecked"
    everything[LEAKAGE] = everything["leak"].notna().map({True: "leaked", False: rest})
    slices = []
    for split, rows in everything.groupby("split", sort=False, dropna=False):
        where = None if pd.isna(split) else str(split)
        for by in [*([LEAKAGE] if (rows[LEAKAGE] == "leaked").any() else []), *named]:
            if rows[by].nunique() <= MOST_VALUES:
                slices += [
                    Slice(*_accuracy(part), split=where, by=by, value=str(value))
                    for value, part in rows.groupby(by)
                ]
    return slices
