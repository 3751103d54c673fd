"""Scores from a file of predictions, with neither model nor images."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance import gathering
from heatproof.analyses.performance.attribute_cases import Declared
from heatproof.analyses.performance.readings import read_findings, read_labelled
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.data.copies.related import leaks
from heatproof.data.items import COLUMN, choose_split, split_frame
from heatproof.data.labels.multilabel import FindingLabels, open_findings, wanted_outputs
from heatproof.data.labels.ordered_predictions import OrderedFile
from heatproof.data.options import DataOptions
from heatproof.data.sampling import sample_at_random
from heatproof.data.sources import ImageSet, open_data
from heatproof.data.splits import TRAIN, by_preference
from heatproof.errors import UsageError, some
from heatproof.evidence.attributes.columns import column_attributes
from heatproof.evidence.options import Scope
from heatproof.seeds import digest

# With this share of the images at exactly 0 or 1, and at least so many, ties matter.
_TIED_SHARE, _FEWEST_TIED = 0.05, 5


@dataclass(frozen=True)
class FileScores:
    """`skipped` are entries of the summary that each stand for several `rows`. `tied` counts the
    images with a probability of exactly 0 or 1, if they are many."""

    scores: Scores | Values
    data: ImageSet
    split: str | None
    skipped: list[dict[str, Any]]
    left_out: dict[str, int]
    splits_without_rows: list[str]
    tied: int
    declared: Declared
    findings: FindingLabels | None


def file_scores(
    data: Any,
    path: str | Path,
    options: DataOptions,
    scope: Scope,
    *,
    outputs: list[str],
    classes: list[str] | None,
    threshold: float | None,
    task: str | None,
    with_validation: bool,
) -> FileScores:
    file, findings = OrderedFile(path), None
    all_outputs: list[str] = []
    if outputs and task:
        raise UsageError("--output names findings, and --task is for none. Leave one out.")
    if outputs:
        columns = file.of_findings(classes, outputs)
        all_outputs = list(columns)
        wanted = wanted_outputs(outputs, list(columns))
        images, findings = open_findings(data, options, list(columns), wanted, files=False)
        reading = read_findings(file, columns, findings, scope, threshold)
    else:
        images = open_data(data, options, classes or (), files=False)
        reading = read_labelled(file, images, classes, scope, threshold, task)
    every = _rows(images)
    lines, strays = file.rows_of(images.items, reading.columns)
    every["line"] = [lines.get(name, -1) for name in every["id"]]
    labelled = pd.Series(findings.labelled(every["id"]) if findings else every["label"].notna())
    rows, split = _in_use(every[labelled], images, scope, with_validation)
    missing = rows["id"][rows["line"] < 0]
    if len(missing) == len(rows):
        raise UsageError(
            f"{file.name} names none of the images in use. Give --split the one it is for."
        )
    splits = None if split is None else list(rows["split"].unique())
    counts = gathering.left_out(images, every, labelled, splits)
    counts |= {"no_prediction": len(missing), "no_image": len(strays)}
    rows = _sampled(rows[rows["line"] >= 0], images, scope)
    scores, listed = reading.scores(rows), every[labelled]
    tied = 0
    if isinstance(scores, Scores) and scores.has_probabilities:
        tied = int(np.isinf(scores.log_odds).any(1).sum())
    others = {*every["split"][labelled].dropna()} - {TRAIN, *(splits or ())}
    return FileScores(
        scores,
        images,
        split,
        _skipped(file.name, strays, list(missing)),
        {cause: count for cause, count in counts.items() if count},
        sorted(others) if splits and not scope.split else [],
        tied if tied >= max(_FEWEST_TIED, _TIED_SHARE * len(rows)) else 0,
        Declared(
            listed, reading.truth(listed), partial(column_attributes, images, outputs=all_outputs)
        ),
        findings,
    )


def _rows(images: ImageSet) -> pd.DataFrame:
    """Without pixels, only patients, and the volume that slices share, relate images."""
    names = ("id", "label", "split", "group")
    rows = pd.DataFrame({name: [getattr(item, name) for item in images.items] for name in names})
    volumes = rows["id"].map(lambda name: split_frame(name)[0])
    units = {group: digest("group", group) for group in rows["group"].dropna().unique()}
    rows["unit"] = rows["group"].map(units).astype(object).where(rows["group"].notna(), volumes)
    files = pd.Series([f"{item.path}#{item.frame}" for item in images.items])
    ties = rows.assign(pixel_hash=files, copy_set=files, blank=False)
    rows["leak"] = leaks(ties, (rows["split"] == TRAIN).to_numpy())
    return rows.join(pd.DataFrame([dict(i.columns) for i in images.items]).add_prefix(COLUMN))


def _in_use(
    rows: pd.DataFrame, images: ImageSet, scope: Scope, with_validation: bool
) -> tuple[pd.DataFrame, str | None]:
    """With the split that leads. One for which the file has nothing is not its subject."""
    split, _ = choose_split(images.items, scope.split)
    covered = by_preference(rows["split"][rows["line"] >= 0].dropna())
    if not scope.split and split not in covered:
        split = next(iter(covered), None)
    rows = rows[rows["split"].isin(covered) | (split is None)]
    return gathering.held_out(rows, scope.split, split, with_validation), split


def _sampled(rows: pd.DataFrame, images: ImageSet, scope: Scope) -> pd.DataFrame:
    items = {item.id: item for item in images.items}
    drawn = [
        item.id
        for _, ids in rows.groupby("split")["id"]
        for item in sample_at_random([items[name] for name in ids], scope.limit, scope.seed)
    ]
    return gathering.sampled(rows, rows["id"].isin(drawn))


def _skipped(file: str, strays: list[str], missing: list[str]) -> list[dict[str, Any]]:
    causes = (
        (file, strays, "of its rows name no labelled image"),
        (f"{file}, missing rows", missing, "labelled images have no row in it"),
    )
    return [
        {"path": path, "reason": f"{len(names):,} {what}, such as {some(names, 3)}."}
        | {"rows": len(names)}
        for path, names, what in causes
        if names
    ]
