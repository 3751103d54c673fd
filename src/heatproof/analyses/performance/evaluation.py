"""`evaluate`: from scores to the table of performance, and what in it needs saying."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance import EvaluateOptions, from_model
from heatproof.analyses.performance.curves import curves_table
from heatproof.analyses.performance.gathering import MOST_CLASSES, SAMPLED_FROM
from heatproof.analyses.performance.operating_point import choose_thresholds, places_to_choose
from heatproof.analyses.performance.paper import paper_files
from heatproof.analyses.performance.patients import is_sampled_apart, mixed_patients
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.subgroups import MOST_VALUES, find_gaps, odd_cells, subgroups
from heatproof.analyses.performance.tabulating import (
    LEAKAGE,
    TRAINING,
    nested,
    parts_of,
    performance_table,
)
from heatproof.data.labels.multilabel import FindingLabels
from heatproof.data.splits import is_for_testing, is_validation
from heatproof.errors import some
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench

# Calibration is poor if the whole interval lies outside these.
_SOUND = {"calibration_slope": (0.8, 1.25), "calibration_intercept": (-0.4, 0.4)}
_FEWEST_TO_MISS = 5
# Where the largest class is more than this many times the smallest, accuracy misleads.
_UNEVEN = 2


def obstacle(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> str | None:
    if _rows(options, bench, trainings, findings).empty:
        return "the images have no labels. Give class folders or a label file."
    if options.operating_point is not None and not findings:
        places_to_choose(bench.model.task)  # It asks now, not once every image is predicted.
    return None


def plan(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> Plan:
    rows = _rows(options, bench, trainings, findings)
    text = f"performance on {len(rows):,} images of {', '.join(rows['split'].unique())}"
    predicted = 0 if findings else rows["id"].isin(bench.chosen).sum()
    pairs = (f"fold {e['fold']} by training {e['training']}" for e in _pairing(bench, trainings))
    return Plan("; ".join([text, *pairs]), len(rows) * (1 + len(trainings)) - predicted)


def run(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> Findings:
    rows = _rows(options, bench, trainings, findings)
    found = evaluate(from_model.model_scores(bench, trainings, findings, rows), options)
    found.summary["evaluate"]["folds"] = _pairing(bench, trainings)
    found.summary["evaluate"]["left_out"] |= from_model.rows_left_out(bench, findings)
    return found


def _rows(
    options: EvaluateOptions, bench: Bench, trainings: list[Bench], findings: FindingLabels | None
) -> pd.DataFrame:
    return from_model.chosen_rows(bench, trainings, findings, options.operating_point is not None)


def _pairing(bench: Bench, trainings: list[Bench]) -> list[dict[str, str]]:
    names, (_, folds) = (
        from_model.training_names([bench, *trainings]),
        from_model.folds(bench, trainings),
    )
    return [{"fold": fold, "training": name} for fold, name in zip(folds, names, strict=False)]


def evaluate(scores: Scores, options: EvaluateOptions) -> Findings:
    findings, rule = Findings(), options.operating_point
    task, unchosen = scores.task, []
    thresholds = np.array(task.thresholds())
    if rule is not None:
        point = choose_thresholds(scores, rule)
        scores, thresholds, unchosen = scores.at(point.cuts), point.thresholds, point.unchosen
    columns = subgroups(scores.rows)
    too_varied = [name for name, parts in columns.items() if parts.nunique() > MOST_VALUES]
    for column in too_varied:
        findings.omit("evaluate", f"the column {column!r} has over {MOST_VALUES} values.")
        del columns[column]
    splits = {}
    for name in scores.rows["split"].unique():
        inside = (scores.rows["split"] == name).to_numpy()
        splits[name] = scores.take(inside), {c: parts[inside] for c, parts in columns.items()}
    parts = (part for name, split in splits.items() for part in parts_of(name, *split))
    table = performance_table(parts, [] if rule is None else [*filter(is_validation, splits)])
    whole = {name: split for name, (split, _) in splits.items()}
    if cut := [name for name, split in whole.items() if is_sampled_apart(split)]:
        reason = f"no figures by patient for {some(cut)}: the sample has only some of a patient's"
        findings.omit("evaluate", f"{reason} images. Give --preset full, and no --limit.")
    lead = _lead(next(iter(whole.values())))
    findings.summary["performance"] = nested(table, ("estimate", "low", "high"))
    findings.summary["evaluate"] = {
        "classes": scores.classes,
        "exclusive": task.exclusive,
        "thresholds": thresholds,
        "threshold_log_odds": scores.cuts,
        "operating_point": rule,
        "positive": task.positive if task.exclusive else 0,
        **lead,
        "splits": [_about(name, split) for name, split in whole.items()],
        "concerns": [
            *_concerns(table, scores, list(whole)),
            *({"kind": "unchosen", "class": name} for name in unchosen),
        ],
        "left_out": _partly_left_out(scores),
        "columns": {
            "too_varied": [{"column": name} for name in too_varied],
            "odd": [entry for entry in odd_cells(scores.rows) if entry["column"] in columns],
            "blank": [
                {"column": name, "images": blank}
                for name, parts in columns.items()
                if (blank := parts.isna().sum())
            ],
        },
        **find_gaps(splits),
        "ranges": _ranges(table, lead["lead"]),
        "folds": [],
    }
    findings.tables["performance"] = table
    if len(scores.classes) <= MOST_CLASSES:
        findings.tables |= {"curves": curves_table(whole), "probabilities": scores.table()}
    findings.files |= paper_files(table, task)
    return findings


def _lead(scores: Scores) -> dict[str, Any]:
    """The figure that fits the task, and what a model with no skill would get in it."""
    sizes, unseen = (scores.truth == 1).sum(0), scores.rows["leak"].isna().to_numpy()
    present = sizes[sizes > 0]
    # The figure that is quoted leaves the leaked images out.
    quoted = (scores.truth[unseen] == 1).sum(0) if unseen.any() else sizes
    if not scores.task.exclusive or len(scores.classes) == len(present) == 2:
        return {"lead": "auroc", "no_skill": 0.5}
    if present.max() > _UNEVEN * present.min():
        return {"lead": "balanced_accuracy", "no_skill": 1 / np.count_nonzero(quoted)}
    return {"lead": "accuracy", "no_skill": quoted.max() / quoted.sum()}


def _ranges(table: pd.DataFrame, lead: str) -> dict[str, list[float]]:
    """By split, the least and the most that a single training gets."""
    rows = table[(table["column"] == TRAINING) & (table["value"] != from_model.ENSEMBLE)]
    estimates = rows[rows["class"].isna() & (rows["metric"] == lead)].groupby("split")["estimate"]
    return {str(split): [values.min(), values.max()] for split, values in estimates}


def _about(name: str, scores: Scores) -> dict[str, Any]:
    rows = scores.rows
    folded = rows["fold"].notna() if "fold" in rows else np.False_
    return {
        "split": name,
        "images": len(rows),
        "sampled_from": rows[SAMPLED_FROM].iloc[0],
        "leaked": rows["leak"].notna().sum(),
        "training_images": (rows["trained"] & ~folded).sum(),
        "patients": rows["group"].nunique(),
        "mixed_patients": mixed_patients(scores),
    }


def _partly_left_out(scores: Scores) -> dict[str, int]:
    """The images that some figures have, and others cannot."""
    unknown, patients = np.isnan(scores.truth), scores.rows["group"]
    counts = {
        "some_labels": unknown[:, ~unknown.all(0)].any(1).sum(),
        "no_patient": patients.isna().sum() if patients.notna().any() else 0,
    }
    return {cause: int(count) for cause, count in counts.items() if count}


def _concerns(table: pd.DataFrame, scores: Scores, splits: list[str]) -> Iterator[dict[str, Any]]:
    """In the leading split; and a class that is missed, in every split for testing too."""
    for place, split in enumerate(splits):
        for concern in _concerns_of(table[table["split"] == split], scores):
            if not place or (concern["kind"] == "missed" and is_for_testing(split)):
                yield concern | {"split_number": place}


def _concerns_of(split: pd.DataFrame, scores: Scores) -> Iterator[dict[str, Any]]:
    """Without its leaked images."""
    rows = split[split["level"] == "image"].dropna(subset="class")
    unseen, positive = rows[rows["column"] == LEAKAGE], scores.task.positive_name
    for row in (unseen if len(unseen) else rows[rows["column"].isna()]).to_dict("records"):
        figure = {name: row[name] for name in ("class", "metric", "estimate", "low", "high")}
        if row["metric"] == "sensitivity" and not row["positives"]:
            yield {"kind": "absent", **figure}
        elif row["metric"] == "sensitivity":
            if row["estimate"] < 0.5 and row["positives"] >= _FEWEST_TO_MISS:
                yield {"kind": "missed", **figure}
        elif row["metric"] in _SOUND and positive in (None, row["class"]):
            least, most = _SOUND[row["metric"]]
            if row["high"] < least or row["low"] > most:
                yield {"kind": "calibration", **figure}
