"""Which images are evaluated, and their scores from labels and a full row of probabilities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heatproof.analyses.performance.scores import Scores, calls
from heatproof.errors import UsageError
from heatproof.seeds import derive_seed

ALL = "all"
# A model of more classes is scored on those that the labels have.
MOST_CLASSES = 50


def held_out(
    rows: pd.DataFrame, named: str | None, chosen: str | None, with_validation: bool
) -> pd.DataFrame:
    """The rows to evaluate, the most telling split first. Without splits, theirs is `ALL`.

    `named` is the user's --split, and `chosen` the split that the other analyses use.
    """
    rows = rows.assign(trained=rows["split"] == "train")
    if chosen is None:
        return rows.assign(split=ALL)
    splits = {chosen} if named else {chosen, *rows["split"].dropna()} - {"train"} or {chosen}
    wanted = rows["split"].isin(splits | ({"val"} if with_validation else set()))
    if "fold" in rows and not named:
        wanted |= rows["fold"].notna() & rows["split"].notna()
    places = rows["split"].map({"test": 0, "val": 2, "train": 3}).fillna(1)
    return rows.loc[rows[wanted].assign(place=places).sort_values(["place", "split"]).index]


def at_most(rows: pd.DataFrame, cap: int | None, seed: int) -> pd.DataFrame:
    """Of each split. Drawn at random, not by class, since most figures move with prevalence."""
    if cap is None or rows["split"].value_counts().max() <= cap:
        return rows
    draws = pd.Series([derive_seed(seed, name) for name in rows["id"]], rows.index)
    return rows[draws.groupby(rows["split"]).rank(method="first") <= cap]


def of_classes(
    rows: pd.DataFrame,
    classes: Sequence[str],
    probability: np.ndarray,
    threshold: float | None,
    labelled: np.ndarray,
) -> Scores:
    """`rows` has each image's class index, `truth`. `labelled` are the classes of any label."""
    kept = np.arange(len(classes)) if len(classes) <= MOST_CLASSES else np.unique(labelled)
    if threshold is not None and len(classes) != 2:
        raise UsageError("a threshold needs two classes or an --output; leave --threshold out.")
    thresholds = np.full(len(classes), np.nan)
    if threshold is not None:
        thresholds[1] = threshold
    truth = (rows["truth"].to_numpy()[:, None] == kept).astype(np.float32)
    called, names = calls(probability, thresholds)[:, kept], [classes[int(place)] for place in kept]
    rows = rows.reset_index(drop=True)
    return Scores(rows, names, truth, probability[:, kept], called, True, thresholds[kept])


def of_findings(
    rows: pd.DataFrame,
    findings: Sequence[str],
    truth: np.ndarray,
    probability: np.ndarray,
    threshold: float | None,
) -> Scores:
    thresholds = np.full(len(findings), 0.5 if threshold is None else threshold)
    called, rows = calls(probability, thresholds), rows.reset_index(drop=True)
    return Scores(rows, list(findings), truth, probability, called, False, thresholds)
