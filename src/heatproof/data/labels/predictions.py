"""The user's own probabilities, to check that heatproof runs their model as they do."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heatproof.data.folders import absolute
from heatproof.data.items import Item
from heatproof.data.labels.classes import find_classes, plain_names
from heatproof.data.labels.names import rows_by_item
from heatproof.data.labels.tables import Table, read_table

PREFIX = re.compile(r"^(probability|prob|proba|score|p)[\s_:.-]+(?=.)", re.IGNORECASE)
_POSITIVE = {"probability", "prob", "proba", "score", "p"}


def class_columns(
    table: Table, image: int, classes: Sequence[str], aliases: Sequence[Sequence[str]]
) -> dict[int, int]:
    """The column of each class index: by name, by name after a prefix, or by number."""
    numbers = [str(index) for index in range(len(classes))]
    bare = [PREFIX.sub("", name) for name in table.header]
    attempts = [(table.header, classes, aliases), (bare, classes, aliases), (bare, numbers, ())]
    partial: dict[int, int] = {}
    for header, names, others in attempts if table.has_header else []:
        # Where names repeat, only their order tells the columns apart.
        plain = plain_names(names)
        wanted = set(plain)
        in_order = [at for at, name in enumerate(header) if at != image and name in wanted]
        if len(wanted) < len(plain) and [header[at] for at in in_order] == plain:
            return dict(enumerate(in_order))
        found = find_classes(header, names, others)
        columns: dict[int, int] = {}
        for column, name in enumerate(header):
            if column != image and name in found:
                twin = columns.setdefault(found[name], column)
                table.only(sorted({twin, column}), "probability of one class", "Keep one of them.")
        if len(columns) == len(classes):
            return columns
        partial = partial or columns
    if len(classes) == 2:
        candidates = sorted({*partial.values(), *table.matching(_POSITIVE)})
        single = table.only(candidates, "probability", "Keep one of them.")
        if single is not None:
            return partial or {1: single}
    missing = next(name for index, name in enumerate(classes) if index not in partial)
    raise table.error(
        f"no column for the class {missing!r} among {table.names()}. "
        "Give the file a header row with each class's name."
    )


def rounding_slack(classes: int) -> float:
    """How far from 1 rounded probabilities may sum: half a hundredth for each class."""
    return min(0.005 * classes, 0.1) + 1e-9


def _probabilities(table: Table, row: int, columns: dict[int, int], count: int) -> np.ndarray:
    given = np.array([table.number(row, column) for column in columns.values()])
    slack = rounding_slack(count)
    if given.min() < 0 or given.max() > 1 or (len(given) > 1 and abs(given.sum() - 1) > slack):
        raise table.error("these are not probabilities that sum to 1. Apply softmax first.", row)
    values = np.full(count, 1 - given[0])
    values[list(columns)] = given
    return values


def read_predictions(
    path: str | Path,
    items: Sequence[Item],
    classes: Sequence[str],
    aliases: Sequence[Sequence[str]] = (),
) -> dict[str, np.ndarray]:
    """Probabilities in the model's class order, by id, for the items that the file names."""
    table = read_table(absolute(path))
    image = table.image_column("Name that column, and no other, 'image'.")
    columns = class_columns(table, image, classes, aliases)
    predictions = {}
    for item, rows in rows_by_item(table, image, items).items():
        first, *others = (_probabilities(table, row, columns, len(classes)) for row in rows)
        if any(not np.array_equal(first, other) for other in others):
            raise table.error(
                f"a second, different row for {item!r}. Keep one, or write each image's folder.",
                rows[-1],
            )
        predictions[item] = first
    return predictions
