"""Scores from a file of predictions, with neither model nor images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance import gathering
from heatproof.analyses.performance.scores import Scores
from heatproof.data.items import COLUMN, Skipped, choose_split
from heatproof.data.labels.classes import match_classes
from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.data.multilabel import open_findings, wanted_outputs
from heatproof.data.related import leaks
from heatproof.data.sources import DataOptions, ImageSet, open_data
from heatproof.errors import UsageError, some
from heatproof.pipeline.options import Scope
from heatproof.seeds import digest


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    data: ImageSet
    split: str | None
    skipped: list[Skipped]


def file_scores(
    data: Any,
    path: str | Path,
    options: DataOptions,
    scope: Scope,
    *,
    outputs: list[str],
    classes: list[str] | None,
    threshold: float | None,
    with_validation: bool,
) -> FileScores:
    file = ProbabilityFile(path)
    if outputs:
        columns = file.of_findings(classes, outputs)
        wanted = wanted_outputs(outputs, list(columns))
        images, findings = open_findings(data, options, list(columns), wanted, files=False)
        columns = {name: columns[name] for name in findings.names}
    else:
        images, findings = open_data(data, options, classes or (), files=False), None
        labels = sorted({item.label for item in images.items if item.label is not None})
        if not labels:
            raise UsageError(f"{images.name} has no labels to evaluate the predictions against.")
        columns = file.of_classes(classes, labels)
    split, _ = choose_split(images.items, scope.split)
    rows, skipped = _rows(images), []
    rows["line"], strays = file.rows_of(images.items)
    if strays:
        reason = f"{len(strays):,} of its rows name no labelled image, such as {some(strays, 3)}."
        skipped.append(Skipped(file.name, reason))
    rows = rows[findings.labelled(rows["id"]) if findings else rows["label"].notna()]
    rows = _predicted(rows, scope, split, with_validation, file.name, skipped)
    rows = gathering.at_most(rows, scope.limit, scope.seed)
    probability = file.values(columns, rows["line"].to_numpy(), exclusive=findings is None)
    if findings:
        truth = findings.truth(rows["id"])
        scores = gathering.of_findings(rows, findings.names, truth, probability, threshold)
    else:
        truths = match_classes(labels, list(columns))
        rows, labelled = rows.assign(truth=rows["label"].map(truths)), np.array([*truths.values()])
        scores = gathering.of_classes(rows, list(columns), probability, threshold, labelled)
    return FileScores(scores, images, split, skipped)


def _rows(images: ImageSet) -> pd.DataFrame:
    """Without pixels, only patients relate images."""
    names = ("id", "label", "split", "group")
    rows = pd.DataFrame({name: [getattr(item, name) for item in images.items] for name in names})
    units = {group: digest("group", group) for group in rows["group"].dropna().unique()}
    rows["unit"] = rows["group"].map(units).astype(object).where(rows["group"].notna(), rows["id"])
    files = pd.Series([f"{item.path}#{item.frame}" for item in images.items])
    ties = rows.assign(pixel_hash=files, copy_set=files, blank=False)
    rows["leak"] = leaks(ties, (rows["split"] == "train").to_numpy())
    return rows.join(pd.DataFrame([dict(i.columns) for i in images.items]).add_prefix(COLUMN))


def _predicted(
    rows: pd.DataFrame,
    scope: Scope,
    split: str | None,
    with_validation: bool,
    file: str,
    skipped: list[Skipped],
) -> pd.DataFrame:
    """A split for which the file has nothing is simply not its subject."""
    covered = rows["split"][rows["line"] >= 0].dropna().unique()
    if not scope.split and split not in covered:
        split = next(iter(covered), None)
    rows = rows[rows["split"].isin(covered) | (split is None)]
    rows = gathering.held_out(rows, scope.split, split, with_validation)
    missing = rows["id"][rows["line"] < 0]
    if len(missing) == len(rows):
        raise UsageError(f"{file} names none of the images in use. Give --split the one it is for.")
    if len(missing):
        reason = f"{len(missing):,} labelled images have no row in it, such as {some(missing, 3)}."
        skipped.append(Skipped(f"{file}, missing rows", reason))
    return rows[rows["line"] >= 0]
