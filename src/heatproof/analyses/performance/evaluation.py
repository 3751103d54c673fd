"""`evaluate`: from scores to the table of performance, and what in it needs saying."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof.analyses.performance import EvaluateOptions
from heatproof.analyses.performance.attribute_cases import Declared
from heatproof.analyses.performance.curves import curves_table
from heatproof.analyses.performance.gathering import MOST_CLASSES, SAMPLED_FROM
from heatproof.analyses.performance.misses import missed
from heatproof.analyses.performance.operating_point import NO_THRESHOLD, choose_thresholds
from heatproof.analyses.performance.paper import paper_files
from heatproof.analyses.performance.patients import is_sampled_apart, mixed_patients
from heatproof.analyses.performance.results import (
    ENSEMBLE,
    Concern,
    EvaluateResults,
    Evaluation,
    Split,
)
from heatproof.analyses.performance.scores import Evaluated, Scores
from heatproof.analyses.performance.subgroups import (
    MOST_VALUES,
    find_gaps,
    group_sizes,
    subgroup_errors,
    subgroups,
    too_few,
)
from heatproof.analyses.performance.tabulating import nested, parts_of, performance_table
from heatproof.analyses.performance.values import Values
from heatproof.data.splits import is_for_testing, is_validation
from heatproof.errors import UsageError, some
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.testing import put_to_test
from heatproof.evidence.figures import LEAKAGE, TRAINING
from heatproof.stats import Estimate

# Calibration is poor if the whole interval lies outside these.
_SOUND = {"calibration_slope": (0.8, 1.25), "calibration_intercept": (-0.4, 0.4)}
# Where the largest class is more than this many times the smallest, accuracy misleads.
_UNEVEN = 2


def evaluate(
    scores: Scores | Values,
    options: EvaluateOptions,
    left_out: dict[str, int],
    declared: Declared,
    *,
    folds: Sequence[dict[str, str]] = (),
    tied: int = 0,
) -> Findings:
    """`left_out` counts the rows that have no scores, and `tied` the images at exactly 0 or 1."""
    findings, rule = Findings(), options.operating_point
    task, unchosen = scores.task, []
    thresholds = np.array(task.thresholds() if task.has_classes else [])
    if rule is not None:
        if isinstance(scores, Values):
            raise UsageError(NO_THRESHOLD)
        point = choose_thresholds(scores, rule)
        scores, thresholds, unchosen = scores.at(point.cuts), point.thresholds, point.unchosen
    columns, remarks = subgroups(scores.rows)
    for one in remarks.too_varied:
        findings.omit("evaluate", f"the column {one['column']!r} has over {MOST_VALUES} values.")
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
    (lead, no_skill), (gaps, gap_tests) = _lead(next(iter(whole.values()))), find_gaps(splits)
    cases = declared.cases(next(iter(whole.values())))
    tested, search = put_to_test(declared.attributes(cases), cases, options.expected)
    shortcuts = [replace(one.row, finding=at) for at, one in enumerate(tested, start=1)]
    findings.summary["performance"] = nested(table, ("estimate", "low", "high"))
    findings.summary["evaluate"] = about = Evaluation(
        classes=list(task.classes),
        kind=task.kind,
        has_probabilities=isinstance(scores, Scores) and scores.has_probabilities,
        exclusive=task.exclusive,
        positive=task.positive if task.exclusive else 0,
        lead=lead,
        left_out=_partly_left_out(scores) | left_out,
        thresholds=thresholds.tolist(),
        threshold_log_odds=scores.cuts.tolist() if isinstance(scores, Scores) else [],
        operating_point=rule,
        no_skill=no_skill,
        splits=[_about(name, split) for name, split in whole.items()],
        concerns=[
            *_concerns(table, scores, list(whole)),
            *(Concern("unchosen", name) for name in unchosen),
            *([Concern("tied", images=tied)] if tied else []),
        ],
        columns=remarks,
        gaps=gaps,
        gap_tests=gap_tests,
        too_few=list(too_few(splits)),
        group_sizes=list(group_sizes(splits)),
        ranges=_ranges(table, lead),
        folds=list(folds),
        shortcuts=shortcuts,
        attribute_search=search,
    )
    findings.tables["performance"] = table
    if isinstance(scores, Values):
        findings.tables["values"] = scores.table()
    elif len(scores.classes) <= MOST_CLASSES:
        if scores.has_probabilities:
            findings.tables["curves"] = curves_table(scores)
        findings.tables["probabilities"] = scores.table()
    if gaps:
        findings.tables["subgroup_errors"] = subgroup_errors(gaps, splits)
    results = EvaluateResults(about, findings.summary["performance"])
    findings.files |= paper_files(results, findings.tables, task)
    return findings


def _lead(scores: Evaluated) -> tuple[str, float]:
    """The figure that fits the task, and what a model with no skill would get in it."""
    if not scores.task.has_classes:
        return "mae", np.nan
    sizes, quoted = (scores.truth == 1).sum(0), _quoted_positives(scores)
    present = sizes[sizes > 0]
    if scores.task.kind == "grades":
        return ("kappa", 0) if np.count_nonzero(quoted) > 1 else ("accuracy", 1)
    if not scores.task.exclusive or len(scores.classes) == len(present) == 2:
        return "auroc", 0.5
    if present.max() > _UNEVEN * present.min():
        return "balanced_accuracy", 1 / np.count_nonzero(quoted)
    return "accuracy", quoted.max() / quoted.sum()


def _quoted_positives(scores: Evaluated) -> np.ndarray:
    unseen = scores.rows["leak"].isna().to_numpy()
    return ((scores.truth[unseen] if unseen.any() else scores.truth) == 1).sum(0)


def _ranges(table: pd.DataFrame, lead: str) -> dict[str, list[float]]:
    rows = table[(table["column"] == TRAINING) & (table["value"] != ENSEMBLE)]
    estimates = rows[rows["class"].isna() & (rows["metric"] == lead)].groupby("split")["estimate"]
    return {str(split): [values.min(), values.max()] for split, values in estimates}


def _about(name: str, scores: Evaluated) -> Split:
    rows = scores.rows
    folded = rows["fold"].notna() if "fold" in rows else np.False_
    return Split(
        split=name,
        images=len(rows),
        sampled_from=rows[SAMPLED_FROM].iloc[0],
        leaked=rows["leak"].notna().sum(),
        training_images=(rows["trained"] & ~folded).sum(),
        patients=rows["group"].nunique(),
        mixed_patients=mixed_patients(scores),
        positives=_quoted_positives(scores).tolist() if scores.classes else [],
    )


def _partly_left_out(scores: Evaluated) -> dict[str, int]:
    """The images that some figures have, and others cannot."""
    unknown, patients = np.isnan(np.c_[scores.truth]), scores.rows["group"]
    counts = {
        "some_labels": unknown[:, ~unknown.all(0)].any(1).sum(),
        "no_patient": patients.isna().sum() if patients.notna().any() else 0,
    }
    return {cause: int(count) for cause, count in counts.items() if count}


def _concerns(table: pd.DataFrame, scores: Evaluated, splits: list[str]) -> Iterator[Concern]:
    """In the leading split; and a class that is missed, in every split for testing too."""
    for place, split in enumerate(splits):
        for concern in _concerns_of(table[table["split"] == split], scores, place):
            if not place or (concern.kind == "missed" and is_for_testing(split)):
                yield concern


def _concerns_of(split: pd.DataFrame, scores: Evaluated, place: int) -> Iterator[Concern]:
    """Without its leaked images."""
    rows = split[split["level"] == "image"].dropna(subset="class")
    unseen, positive = rows[rows["column"] == LEAKAGE], scores.task.positive_name
    for row in (unseen if len(unseen) else rows[rows["column"].isna()]).to_dict("records"):
        figure = row["class"], row["metric"], row["estimate"], row["low"], row["high"], place
        if row["metric"] == "sensitivity" and not row["positives"]:
            yield Concern("absent", *figure)
        elif row["metric"] == "sensitivity":
            found = Estimate(row["estimate"], row["low"], row["high"])
            yield from missed(scores.task, row["class"], found, row["positives"], place)
        elif row["metric"] in _SOUND and positive in (None, row["class"]):
            least, most = _SOUND[row["metric"]]
            if row["high"] < least or row["low"] > most:
                yield Concern("calibration", *figure)
