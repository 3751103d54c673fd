"""Parts of a split by the user's columns, and the gaps between a part and the rest."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd

from heatproof.analyses.performance.gathering import MOST_CLASSES
from heatproof.analyses.performance.results import LEAKAGE, TRAINING, ColumnRemarks, Gap, Subgroup
from heatproof.analyses.performance.scores import Scores
from heatproof.data.items import COLUMN
from heatproof.data.labels.bins import parts_of_column
from heatproof.metrics import BY_NAME
from heatproof.stats import subgroup_gap
from heatproof.task import Task

MOST_VALUES = 50
# The others move with prevalence, so a gap in them need not be the model's.
GAP_METRICS = ("auroc", "sensitivity", "specificity")
# With fewer unrelated images or patients of either kind, a part is too few to tell.
FEWEST = 10

# By split: its scores, and each column's parts.
Splits = dict[str, tuple[Scores, dict[str, pd.Series]]]


def subgroups(rows: pd.DataFrame) -> tuple[dict[str, pd.Series], ColumnRemarks]:
    """By column that can be compared, each row's part as an ordered category."""
    columns, remarks = {}, ColumnRemarks()
    for column in (name for name in rows.columns if name.startswith(COLUMN)):
        name = column.removeprefix(COLUMN)
        name = f"{name} (column)" if name in (LEAKAGE, TRAINING) else name
        parts, odd = parts_of_column(rows[column])
        if parts.nunique() > MOST_VALUES:
            remarks.too_varied.append({"column": name})
            continue
        columns[name] = parts
        if odd:
            remarks.odd.append({"column": name, "cells": odd})
        if blank := parts.isna().sum():
            remarks.blank.append({"column": name, "images": blank})
    return columns, remarks


def find_gaps(splits: Splits) -> tuple[list[Gap], int]:
    """The parts that differ from the rest of their split, corrected over all the tests; and the
    number of those."""
    tests, gaps = sum(1 for _ in _comparisons(splits)), []
    for gap, place, metric, halves in _comparisons(splits):
        sides = [(half.measure(place, BY_NAME[metric], unit), unit) for half, unit in halves]
        found = subgroup_gap(sides, tests)
        if found.low > 0 or found.high < 0:
            gaps.append(gap(sides[0][0].value, sides[1][0].value, *astuple(found)))
    return sorted(gaps, key=lambda gap: (gap.metric != "auroc", -abs(gap.gap))), tests


def _comparisons(
    splits: Splits,
) -> Iterator[tuple[Callable[..., Gap], int, str, list[tuple[Scores, np.ndarray]]]]:
    """A gap that lacks only its figures, its class and metric, and its two sides."""
    for split, (scores, columns) in splits.items():
        unit = scores.units()
        for column, parts in columns.items():
            values = list(parts.cat.remove_unused_categories().cat.categories)
            other = values[1] if len(values) == 2 else None
            for number, value in enumerate(values if other is None else values[:1], start=1):
                masks = (parts == value).to_numpy(), (parts.notna() & (parts != value)).to_numpy()
                halves = [(scores.take(mask), unit[mask]) for mask in masks]
                for place, metric in _tested(scores.task):
                    if min(_units(half, own, place, metric) for half, own in halves) >= FEWEST:
                        where = split, column, number, scores.classes[place]
                        yield partial(Gap, *where, metric, value, other), place, metric, halves


def _tested(task: Task) -> list[tuple[int, str]]:
    """Classes and metrics. Of two classes, one's figures are the other's mirrored."""
    if not task.exclusive or len(task.classes) != 2:
        return [(place, name) for place in range(len(task.classes)) for name in GAP_METRICS]
    if task.positive is None:
        return [(0, "auroc"), (0, "sensitivity"), (1, "sensitivity")]
    return [(task.positive, name) for name in GAP_METRICS]


def too_few(splits: Splits) -> Iterator[Subgroup]:
    for split, (scores, columns) in splits.items():
        for column, parts in columns.items() if len(scores.classes) <= MOST_CLASSES else ():
            for number, value in enumerate(parts.cat.remove_unused_categories().cat.categories, 1):
                part = scores.take(parts == value)
                unit = part.units()
                for place, name in enumerate(scores.classes):
                    if _units(part, unit, place, "auroc") < FEWEST:
                        yield Subgroup(split, column, number, name)


def _units(scores: Scores, unit: np.ndarray, place: int, metric: str) -> int:
    kinds = {"auroc": (0, 1), "sensitivity": (1,), "specificity": (0,)}[metric]
    return min(len(np.unique(unit[scores.truth[:, place] == kind])) for kind in kinds)
