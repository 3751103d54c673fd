"""Parts of a split by the user's columns, and the gaps between a part and the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance.bins import parts_of_column
from heatproof.analyses.performance.gathering import MOST_CLASSES
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.tabulating import LEAKAGE, TRAINING
from heatproof.data.items import COLUMN
from heatproof.metrics import BY_NAME
from heatproof.stats import subgroup_gap
from heatproof.task import Task

MOST_VALUES = 50
# The others move with prevalence, so a gap in them need not be the model's.
GAP_METRICS = ("auroc", "sensitivity", "specificity")
# With fewer unrelated images or patients of either kind, a part is too few to tell.
FEWEST = 10


def subgroups(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """By column, each row's part as an ordered category."""
    return {name: parts for name, (parts, _) in _cut(rows).items()}


def odd_cells(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """The cells of a column of numbers or dates that are neither, and so a part of their own."""
    return [{"column": name, "cells": odd} for name, (_, odd) in _cut(rows).items() if odd]


def _cut(rows: pd.DataFrame) -> dict[str, tuple[pd.Series, list[str]]]:
    names = {name.removeprefix(COLUMN): name for name in rows.columns if name.startswith(COLUMN)}
    return {
        f"{name} (column)" if name in (LEAKAGE, TRAINING) else name: parts_of_column(rows[column])
        for name, column in names.items()
    }


def find_gaps(splits: dict[str, tuple[Scores, dict[str, pd.Series]]]) -> dict[str, Any]:
    """The parts that differ from the rest of their split, corrected over all that were tested."""
    tests, gaps = sum(1 for _ in _comparisons(splits)), []
    for about, place, halves in _comparisons(splits):
        sides = [
            (half.measure(place, BY_NAME[about["metric"]], unit), unit) for half, unit in halves
        ]
        found = subgroup_gap(sides, tests)
        if found.low > 0 or found.high < 0:
            values = {"estimate": sides[0][0].value, "rest": sides[1][0].value}
            gaps.append(about | values | found.fields("gap"))
    gaps.sort(key=lambda entry: (entry["metric"] != "auroc", -abs(entry["gap"])))
    return {"gaps": gaps, "gap_tests": tests, "too_few": list(_too_few(splits))}


def _comparisons(
    splits: dict[str, tuple[Scores, dict[str, pd.Series]]],
) -> Iterator[tuple[dict[str, Any], int, list[tuple[Scores, np.ndarray]]]]:
    for split, (scores, columns) in splits.items():
        unit = scores.units()
        for column, parts in columns.items():
            values = list(parts.cat.remove_unused_categories().cat.categories)
            for number, value in enumerate(values[: 1 if len(values) == 2 else None]):
                masks = (parts == value).to_numpy(), (parts.notna() & (parts != value)).to_numpy()
                halves = [(scores.take(mask), unit[mask]) for mask in masks]
                for place, name in _tested(scores.task):
                    if min(_units(half, own, place, name) for half, own in halves) < FEWEST:
                        continue
                    about: dict[str, Any] = {
                        "split": split,
                        "class": scores.classes[place],
                        "metric": name,
                    }
                    about |= {"column": column, "value": value, "number": number + 1}
                    about["other"] = values[1] if len(values) == 2 else None
                    yield about, place, halves


def _tested(task: Task) -> list[tuple[int, str]]:
    """Classes and metrics. Of two classes, one's figures are the other's mirrored."""
    if not task.exclusive or len(task.classes) != 2:
        return [(place, name) for place in range(len(task.classes)) for name in GAP_METRICS]
    if task.positive is None:
        return [(0, "auroc"), (0, "sensitivity"), (1, "sensitivity")]
    return [(task.positive, name) for name in GAP_METRICS]


def _too_few(splits: dict[str, tuple[Scores, dict[str, pd.Series]]]) -> Iterator[dict[str, Any]]:
    for split, (scores, columns) in splits.items():
        for column, parts in columns.items() if len(scores.classes) <= MOST_CLASSES else ():
            for number, value in enumerate(parts.cat.remove_unused_categories().cat.categories, 1):
                part = scores.take(parts == value)
                unit, where = part.units(), {"split": split, "column": column, "number": number}
                for place, name in enumerate(scores.classes):
                    if _units(part, unit, place, "auroc") < FEWEST:
                        yield where | {"class": name}


def _units(scores: Scores, unit: np.ndarray, place: int, metric: str) -> int:
    kinds = {"auroc": (0, 1), "sensitivity": (1,), "specificity": (0,)}[metric]
    return min(len(np.unique(unit[scores.truth[:, place] == kind])) for kind in kinds)
