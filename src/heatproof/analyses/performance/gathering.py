"""Which images are evaluated, and their scores from labels and a full row of log odds."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from heatproof.analyses.performance.patients import PART_OF_PATIENT
from heatproof.analyses.performance.scores import Scores, calls
from heatproof.data.sources import ImageSet
from heatproof.data.splits import TRAIN, by_preference, is_for_testing, is_validation
from heatproof.evidence.figures import BY_COLUMN, BY_PATIENT
from heatproof.task import Task

ALL = "all"
# A model of more classes is scored on those that the labels have.
MOST_CLASSES = 50
# A column of `Scores.rows`: how many images the split's sample was drawn from; 0 if it has all.
SAMPLED_FROM = "sampled_from"


def held_out(
    rows: pd.DataFrame, named: str | None, chosen: str | None, with_validation: bool
) -> pd.DataFrame:
    """The rows to evaluate, the most telling split first. Without splits, theirs is `ALL`.

    `named` is the user's --split, and `chosen` the split that the other analyses use.
    """
    rows = rows.assign(trained=rows["split"] == TRAIN)
    if chosen is None:
        return rows.assign(split=ALL)
    present = by_preference(rows["split"].dropna())
    splits = {chosen} if named else {chosen, *present} - {TRAIN} or {chosen}
    wanted = rows["split"].isin(
        splits | set(filter(is_validation, present if with_validation else ()))
    )
    if "fold" in rows and not named:
        wanted |= rows["fold"].notna() & rows["split"].notna()
    order = sorted(present, key=lambda name: not is_for_testing(name))
    places = rows["split"][wanted].map(order.index)
    return rows.loc[places.sort_values(kind="stable").index]


def sampled(rows: pd.DataFrame, drawn: pd.Series) -> pd.DataFrame:
    """The rows that were `drawn`, knowing what the sample leaves of their split and patient."""
    whole = drawn.groupby([rows["split"], rows["group"]], dropna=False).transform("all")
    sizes = rows["split"].map(rows["split"].value_counts())
    sizes = sizes.mask(drawn.groupby(rows["split"]).transform("all"), 0)
    return rows.assign(**{SAMPLED_FROM: sizes, PART_OF_PATIENT: rows["group"].notna() & ~whole})[
        drawn
    ]


def left_out(
    data: ImageSet, rows: pd.DataFrame, labelled: pd.Series, splits: Collection[str] | None
) -> dict[str, int]:
    """`rows` are all the images, and `splits` those that have figures; None where all are pooled.

    Files that could not be read or predicted are among the summary's `skipped`.
    """
    unplaced = rows["split"].isna() & (splits is not None)
    in_use = rows["split"].isin(splits or ()) | (splits is None)
    counts = {
        "no_split": unplaced.sum(),
        "no_label": (in_use & ~labelled).sum(),
        "ignored": data.ignored,
    }
    return {cause: int(count) for cause, count in counts.items() if count}


def _kept(task: Task, labelled: np.ndarray) -> np.ndarray:
    count = len(task.classes)
    return (
        np.arange(count) if count <= MOST_CLASSES or task.kind == "grades" else np.unique(labelled)
    )


def class_truth(rows: pd.DataFrame, task: Task, labelled: np.ndarray) -> np.ndarray:
    return rows["truth"].to_numpy()[:, None] == _kept(task, labelled)


def of_classes(
    rows: pd.DataFrame,
    task: Task,
    log_odds: np.ndarray,
    labelled: np.ndarray,
    probability: np.ndarray | None = None,
) -> Scores:
    """`rows` has each image's class index, `truth`. `labelled` are the classes of any label."""
    kept, truth = _kept(task, labelled), class_truth(rows, task, labelled).astype(np.float32)
    cuts, odds = logit(task.thresholds()), log_odds[:, kept].astype(float)
    shares = expit(odds) if probability is None else probability[:, kept]
    called, own = calls(log_odds, cuts)[:, kept], _named_apart(task.among(kept.tolist()))
    return Scores(rows.reset_index(drop=True), own, truth, shares, called, odds, cuts[kept])


def of_findings(
    rows: pd.DataFrame,
    names: Sequence[str],
    threshold: float | None,
    truth: np.ndarray,
    log_odds: np.ndarray,
    probability: np.ndarray | None = None,
) -> Scores:
    task = _named_apart(Task.of_findings(names, threshold))
    cuts, odds = logit(task.thresholds()), log_odds.astype(float)
    shares = expit(odds) if probability is None else probability
    return Scores(rows.reset_index(drop=True), task, truth, shares, calls(odds, cuts), odds, cuts)


def _named_apart(task: Task) -> Task:
    ours = (BY_PATIENT, BY_COLUMN)
    return replace(task, classes=tuple(f"{n} (class)" if n in ours else n for n in task.classes))
