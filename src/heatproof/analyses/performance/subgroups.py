"""Parts of a split by the user's columns, and the gaps between a part and the rest."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd

from heatproof.analyses.performance.gathering import MOST_CLASSES
from heatproof.analyses.performance.results import ColumnRemarks, Gap, GroupSizes, Subgroup
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.data.items import COLUMN
from heatproof.data.labels.bins import parts_of_column
from heatproof.evidence.figures import BY_NAME, LEAKAGE, TRAINING
from heatproof.stats import Measure, interval, share, subgroup_gap
from heatproof.task import Task

MOST_VALUES = 50
# The others move with prevalence, so a gap in them need not be the model's.
GAP_METRICS = ("auroc", "sensitivity", "specificity")
# By kind of task, the size of its errors.
ERRORS = {"grades": "grade_error", "number": "mae"}
# With fewer unrelated images or patients of either kind, a part is too few to tell.
FEWEST = 10
# The labels of the images that each metric rests on.
_KINDS = {"auroc": (0, 1), "sensitivity": (1,), "specificity": (0,)}
_MOST_TO_ACT_ON = 3

# By split: its scores, and each column's parts.
Splits = dict[str, tuple[Scores | Values, dict[str, pd.Series]]]
# A part and the rest of its split, each with its units.
Halves = list[tuple[Scores | Values, np.ndarray]]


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
        sides = [(_measure(half, place, metric, unit), unit) for half, unit in halves]
        found = subgroup_gap(sides, tests, BY_NAME[metric].scale)
        is_clear = found.low > 0 or found.high < 0
        if is_clear and (
            metric != "grade_error" or _holds_within_grades(halves, tests, found.mean)
        ):
            rest = interval(*sides[1], BY_NAME[metric].scale)
            gaps.append(gap(sides[0][0].value, rest.mean, *astuple(found), rest.low, rest.high))
    leading = ("auroc", *ERRORS.values())
    return sorted(gaps, key=lambda gap: (gap.metric not in leading, -abs(gap.gap))), tests


def _measure(half: Scores | Values, place: int | None, metric: str, unit: np.ndarray) -> Measure:
    if isinstance(half, Values) or place is None:
        return BY_NAME[metric].of(half.pairs(unit))
    return half.measure(place, BY_NAME[metric], unit)


def _holds_within_grades(halves: Halves, tests: int, gap: float) -> bool:
    """Middle grades are harder, so a part that has more of them errs more by that alone."""
    sides = [half.pairs(unit) for half, unit in halves]
    sizes = pd.Series(np.abs(np.concatenate([side.errors for side in sides])))
    usual = sizes.groupby(np.concatenate([side.truth for side in sides])).transform("mean")
    excess = np.split((sizes - usual).to_numpy(), [len(sides[0].truth)])
    means = [(share(own, side.unit), side.unit) for own, side in zip(excess, sides, strict=True)]
    found = subgroup_gap(means, tests, "unbounded")
    return found.low > 0 if gap > 0 else found.high < 0


def _comparisons(
    splits: Splits,
) -> Iterator[tuple[Callable[..., Gap], int | None, str, Halves]]:
    """A gap that lacks only its figures, its class and metric, and its two sides."""
    for split, (scores, columns) in splits.items():
        unit = scores.units()
        for column, parts in columns.items():
            values = list(parts.cat.remove_unused_categories().cat.categories)
            other = values[1] if len(values) == 2 else None
            for number, value in enumerate(values if other is None else values[:1], start=1):
                masks = (parts == value).to_numpy(), (parts.notna() & (parts != value)).to_numpy()
                halves: Halves = [(scores.take(mask), unit[mask]) for mask in masks]
                for place, metric in _tested(scores.task):
                    if min(_units(half, own, place, metric) for half, own in halves) >= FEWEST:
                        where = (
                            split,
                            column,
                            number,
                            None if place is None else scores.classes[place],
                        )
                        yield partial(Gap, *where, metric, value, other), place, metric, halves


def _tested(task: Task) -> list[tuple[int | None, str]]:
    """Classes and metrics. Of two classes, one's figures are the other's mirrored."""
    if task.kind in ERRORS:
        # A grade's AUROC and specificity move with how near the other images' grades are.
        grades = range(len(task.classes) if task.has_classes else 0)
        return [(None, ERRORS[task.kind]), *((place, "sensitivity") for place in grades)]
    if not task.exclusive or len(task.classes) != 2:
        return [(place, name) for place in range(len(task.classes)) for name in GAP_METRICS]
    if task.positive is None:
        return [(0, "auroc"), (0, "sensitivity"), (1, "sensitivity")]
    return [(task.positive, name) for name in GAP_METRICS]


def group_sizes(splits: Splits) -> Iterator[GroupSizes]:
    for split, (_, columns) in splits.items():
        for column, parts in columns.items():
            counts = parts.cat.remove_unused_categories().value_counts(sort=False)
            yield GroupSizes(split, column, counts.tolist())


def gaps_to_act_on(gaps: list[Gap]) -> list[Gap]:
    """The first of each column."""
    first: dict[str, Gap] = {}
    for gap in gaps:
        first.setdefault(gap.column, gap)
    return list(first.values())[:_MOST_TO_ACT_ON]


def subgroup_errors(gaps: list[Gap], splits: Splits) -> pd.DataFrame:
    """For each of `gaps_to_act_on`, counted from 1, the errors behind it on its worse side."""
    rows = []
    for number, gap in enumerate(gaps_to_act_on(gaps), start=1):
        scores, columns = splits[gap.split]
        parts = columns[gap.column]
        side = scores.take(parts.notna() & ((parts == gap.value) == gap.is_worse))
        rows += [(number, name) for name in side.rows["id"].iloc[_errors(side, gap)]]
    return pd.DataFrame(rows, columns=["gap", "id"])


def _errors(side: Scores | Values, gap: Gap) -> np.ndarray:
    """Their places, the gravest first. A number errs if by more than the better side's mean."""
    if isinstance(side, Values) or gap.class_ is None:
        size = np.abs(side.pairs(side.units()).errors)
        wrong = size > (min(gap.estimate, gap.rest) if isinstance(side, Values) else 0)
    else:
        place = side.classes.index(gap.class_)
        truth, odds = side.truth[:, place], side.log_odds[:, place]
        wrong = np.isin(truth, _KINDS[gap.metric]) & (side.called[:, place] != truth)
        size = np.where(truth == 1, -odds, odds)
    return np.flatnonzero(wrong)[np.argsort(-size[wrong], kind="stable")]


def too_few(splits: Splits) -> Iterator[Subgroup]:
    for split, (scores, columns) in splits.items():
        for column, parts in columns.items() if len(scores.classes) <= MOST_CLASSES else ():
            for number, value in enumerate(parts.cat.remove_unused_categories().cat.categories, 1):
                part = scores.take(parts == value)
                unit = part.units()
                if scores.task.kind in ERRORS and _units(part, unit, None, "") < FEWEST:
                    yield Subgroup(split, column, number, None)
                for place, name in enumerate(scores.classes):
                    if _units(part, unit, place, "auroc") < FEWEST:
                        yield Subgroup(split, column, number, name)


def _units(scores: Scores | Values, unit: np.ndarray, place: int | None, metric: str) -> int:
    if place is None:
        return len(np.unique(unit))
    return min(len(np.unique(unit[scores.truth[:, place] == kind])) for kind in _KINDS[metric])
