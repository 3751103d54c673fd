"""A file of predictions: an image column, and a column of probabilities for each class."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from heatproof.data.folders import absolute
from heatproof.data.items import Item
from heatproof.data.labels.classes import find_classes, yes_class
from heatproof.data.labels.names import NameIndex, row_splits
from heatproof.data.labels.numbers import readings
from heatproof.data.labels.predictions import PREFIX, class_columns, rounding_slack
from heatproof.data.labels.tables import column_key, read_table

_ROW_NUMBERS = frozenset({"", "index", "unnamed:0"})
# Numbers that often stand beside the probabilities.
_OTHER_COLUMNS = frozenset(
    {*_ROW_NUMBERS, "fold", "label", "target", "class", "y", "ytrue", "truth", "patient"}
    | {"patientid", "pred", "prediction", "predicted", "ypred", "confidence", "split", "id"}
)

# By class: its column, or None for the one of two classes that takes the rest.
ClassColumns = dict[str, int | None]


class ProbabilityFile:
    def __init__(self, path: str | Path) -> None:
        self._table = read_table(absolute(path))
        self._image = self._table.image_column("Name that column, and no other, 'image'.")
        self.name = self._table.name

    def _numeric(self, known: Sequence[str] = ()) -> dict[str, int]:
        """The columns of numbers, by their names less any prefix that they share."""
        table = self._table
        columns = {name: at for at, name in enumerate(table.header) if at != self._image}
        if prefixed := {PREFIX.sub("", n): at for n, at in columns.items() if PREFIX.match(n)}:
            return prefixed
        columns = {
            name: at
            for name, at in columns.items()
            if name in known or any(readings(row[at]) for row in table.rows[:20])
        }
        own = {
            n: at for n, at in columns.items() if n in known or column_key(n) not in _OTHER_COLUMNS
        }
        if not table.has_header or not own:
            raise table.error("no column holds probabilities. Head each with its class's name.")
        starts = (name[: mark.end()] for name in [*own][:1] for mark in re.finditer(r"[_:.]", name))
        shared = max((s for s in starts if all(n.startswith(s) for n in own)), key=len, default="")
        if len(own) < 2 or find_classes(known, list(own)):
            return own
        return {name.removeprefix(shared): at for name, at in own.items()}

    def of_findings(self, classes: Sequence[str] | None, wanted: Sequence[str]) -> ClassColumns:
        if classes:
            found = class_columns(self._table, self._image, classes, ())
            return {classes[index]: column for index, column in sorted(found.items())}
        columns = self._numeric(wanted)
        lone = len(columns) == len(wanted) == 1 and wanted[0] != "all"
        generic = lone and PREFIX.match(f"{next(iter(columns))}_x")
        return {wanted[0]: next(iter(columns.values()))} if generic else dict(columns)

    def of_classes(self, classes: Sequence[str] | None, labels: Sequence[str]) -> ClassColumns:
        if not classes:
            columns = self._numeric(labels)
            if len(columns) > 1 and (len(labels) != 2 or find_classes(labels, list(columns))):
                return dict(columns)
            if len(labels) != 2:
                raise self._table.error(
                    f"it has one column of probabilities, and the labels have {len(labels)} "
                    "classes. Give a column for each, or name a finding with --output."
                )
            classes = self._two_classes(labels, list(columns))
        found = class_columns(self._table, self._image, classes, ())
        return {name: found.get(index) for index, name in enumerate(classes)}

    def _two_classes(self, labels: Sequence[str], columns: list[str]) -> list[str]:
        """The one that a lone probability is of comes second."""
        named = find_classes(columns, labels)
        yes = next(iter(named.values()), yes_class(labels))
        if yes is None:
            raise self._table.error(
                f"which of {labels[0]!r} and {labels[1]!r} are its probabilities of? Give "
                "--classes the names in order: a single column is of the second."
            )
        return [labels[1 - yes], labels[yes]]

    def rows_of(self, items: Sequence[Item]) -> tuple[np.ndarray, list[str]]:
        """Each item's row, or -1; and the names in the rows that belong to no item."""
        table, index = self._table, NameIndex(items, unlocated=True)
        rows, strays = np.full(len(items), -1), []
        keys = enumerate(map(column_key, table.header))
        telling = [at for at, key in keys if at != self._image and key not in _ROW_NUMBERS]
        for row, (cells, split) in enumerate(zip(table.rows, row_splits(table), strict=True)):
            name = cells[self._image]
            found = index.find_row(name, split)
            if len({(items[place].path, items[place].frame) for place in found}) > 1:
                raise table.error(f"{name!r} could be several images. Write its folder too.", row)
            for place in found:
                if rows[place] >= 0 and any(
                    table.rows[rows[place]][at] != cells[at] for at in telling
                ):
                    raise table.error(f"a second, different row for {name!r}. Keep one.", row)
                rows[place] = row
            strays += [] if found else [name]
        if len(strays) == len(table.rows):
            raise table.error(
                f"no row names one of the images, such as {items[0].id!r}; the first has "
                f"{strays[0]!r}. Name the images as the labels do."
            )
        return rows, strays

    def values(self, columns: ClassColumns, rows: np.ndarray, exclusive: bool) -> np.ndarray:
        """(rows, classes). `exclusive` says that each row must sum to 1."""
        given = [column for column in columns.values() if column is not None]
        values = np.column_stack([self._numbers(column, rows) for column in given])
        if (outside := (values < 0) | (values > 1)).any():
            row, column = np.argwhere(outside)[0]
            cause = "These look like logits: apply sigmoid or softmax first."
            if values.min() >= 0 and outside.mean() > 0.3 and 50 < values.max() <= 100:
                cause = "These look like percentages: divide them by 100."
            elif outside.mean() < 0.01:
                cause = "Correct it; if these are logits, apply sigmoid or softmax first."
            raise self._table.error(
                f"{values[row, column]:g} in column {self._table.header[given[column]]!r} is "
                f"outside [0, 1], so it is no probability. {cause}",
                rows[row],
            )
        if len(given) < len(columns):
            sides = [
                values[:, 0] if at is not None else 1 - values[:, 0] for at in columns.values()
            ]
            return np.column_stack(sides)
        off = np.abs(values.sum(1) - 1) > rounding_slack(len(given))
        if exclusive and off.any():
            raise self._table.error(
                f"the probabilities in {self._table.names(given)} do not sum to 1. Give every "
                "class a column, or for independent findings give --output all.",
                rows[off.argmax()],
            )
        return values

    def _numbers(self, column: int, rows: np.ndarray) -> np.ndarray:
        cells = [self._table.rows[row][column] for row in rows]
        try:
            values = pd.array(cells, dtype="str").astype(float)
        except ValueError:
            values = np.full(len(cells), np.nan)
        values = np.array(values)
        # Decimal commas and the like, or else an error that names the cell.
        for place in np.flatnonzero(~np.isfinite(values)):
            values[place] = self._table.number(rows[place], column)
        return values
