"""Every figure as a row of one table, and the same figures nested for conditions."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.performance.gathering import MOST_CLASSES
from heatproof.analyses.performance.patients import by_patient
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.evidence.figures import BY_COLUMN, BY_PATIENT, LEAKAGE, TRAINING, UNSEEN
from heatproof.stats import interval, paired_change

Part = tuple[dict[str, Any], Scores | Values]
Pair = tuple[dict[str, Any], Scores | Values, Scores | Values]


def parts_of(split: str, scores: Scores | Values, columns: dict[str, pd.Series]) -> Iterator[Part]:
    """Each set of images or patients that gets figures, and where it stands in the table."""

    def where(column: str | None = None, value: str | None = None) -> dict[str, Any]:
        return {"split": split, "level": "image", "column": column, "value": value}

    yield where(), scores
    if patients := by_patient(scores):
        yield where() | {"level": "patient"}, patients
    leaked = scores.rows["leak"].notna()
    if leaked.any() and not leaked.all():
        yield where(LEAKAGE, UNSEEN), scores.take(~leaked)
    for column, parts in columns.items():
        for value in parts.cat.remove_unused_categories().cat.categories:
            yield where(column, value), scores.take(parts == value)
    # An image of a fold has trained all but one of them.
    fresh = scores.rows["fold"].isna() if "fold" in scores.rows else np.ones(len(scores), bool)
    for name, training in scores.trainings.items() if fresh.any() else ():
        yield where(TRAINING, name), training.take(fresh)


def performance_table(parts: Iterable[Part], chose_threshold: Collection[str]) -> pd.DataFrame:
    rows = []
    for where, scores in parts:
        unit, counts = scores.units(), _counts(scores)
        by_class = len(scores.classes) <= MOST_CLASSES or where["column"] in (None, LEAKAGE)
        for place, metric, measure in scores.measures(unit):
            if place is None or by_class:
                rows.append(
                    {"class": None if place is None else scores.classes[place], **where}
                    | {
                        "metric": metric.name,
                        **interval(measure, unit, metric.scale).fields("estimate"),
                    }
                    | counts[place]
                    | {"reason": measure.reason}
                    | {"chose_threshold": metric.at_decision and where["split"] in chose_threshold}
                )
    table = pd.DataFrame(rows).astype(dict.fromkeys(("class", "column", "value", "reason"), "str"))
    return table.astype({"positives": "Int64"})


def _counts(scores: Scores | Values) -> dict[int | None, dict[str, Any]]:
    units = scores.rows["unit"].nunique()
    known, positive = (~np.isnan(scores.truth)).sum(0), (scores.truth == 1).sum(0)
    counts: dict[int | None, dict[str, Any]] = {
        place: {"cases": known[place], "positives": positive[place], "units": units}
        for place in range(len(scores.classes))
    }
    return counts | {None: {"cases": len(scores), "positives": None, "units": units}}


def changes_table(pairs: Iterable[Pair]) -> pd.DataFrame:
    """Of two models on the same images, the second less the first."""
    rows = []
    for where, first, second in pairs:
        unit = first.units()
        for (place, metric, before), (_, _, after) in zip(
            first.measures(unit), second.measures(unit), strict=True
        ):
            rows.append(
                {"class": None if place is None else first.classes[place], **where}
                | {"metric": metric.name, "first": before.value, "second": after.value}
                | paired_change(before, after, unit, metric.scale).fields("difference")
                | {"cases": len(first)}
            )
    return pd.DataFrame(rows).astype(dict.fromkeys(("class", "column", "value"), "str"))


def nested(table: pd.DataFrame, fields: Iterable[str]) -> dict[str, Any]:
    """split, then `by_patient` or `by_column` with its column and value, then class and metric.

    A class named like a metric shares its key: `f1` then holds that class's metrics, beside the
    fields of the F1 over all classes.
    """
    tree: dict[str, Any] = {}
    for row in table.to_dict("records"):
        path = [row["split"], *([BY_PATIENT] if row["level"] == "patient" else [])]
        path += [BY_COLUMN, row["column"], row["value"]] if pd.notna(row["column"]) else []
        node = tree
        for step in (*path, *([row["class"]] if pd.notna(row["class"]) else [])):
            node = node.setdefault(step, {})
        node.setdefault(row["metric"], {}).update({name: row[name] for name in fields})
    return tree
