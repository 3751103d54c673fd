"""A file of predictions: an image column, and a column of probabilities for each class."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from heatproof.data.folders import absolute
from heatproof.data.items import Item
from heatproof.data.labels.classes import find_classes, plain_names, yes_class
from heatproof.data.labels.names import rows_by_item
from heatproof.data.labels.numbers import readings
from heatproof.data.labels.tables import Table, column_key, read_table

_PREFIX = re.compile(r"^(probability|prob|proba|score|p)[\s_:.-]+(?=.)", re.IGNORECASE)
_POSITIVE = {"probability", "prob", "proba", "score", "p"}
# Numbers that often stand beside the probabilities.
OTHER_COLUMNS = frozenset(
    {"", "index", "unnamed:0", "fold", "label", "target", "class", "y", "ytrue", "truth", "patient"}
    | {"patientid", "pred", "prediction", "predicted", "ypred", "confidence", "split", "id"}
)
_OR_TASK = "For grades give --task ordinal, and for a number --task regression."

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
        if prefixed := {_PREFIX.sub("", n): at for n, at in columns.items() if _PREFIX.match(n)}:
            return prefixed
        columns = {
            name: at
            for name, at in columns.items()
            if name in known or any(readings(row[at]) for row in table.rows[:20])
        }
        own = {
            n: at for n, at in columns.items() if n in known or column_key(n) not in OTHER_COLUMNS
        }
        if not table.has_header or not own:
            raise table.error(
                f"no column holds probabilities. Head each with its class's name. {_OR_TASK}"
            )
        starts = (name[: mark.end()] for name in [*own][:1] for mark in re.finditer(r"[_:.]", name))
        shared = max((s for s in starts if all(n.startswith(s) for n in own)), key=len, default="")
        if len(own) < 2 or find_classes(known, list(own)):
            return own
        return {name.removeprefix(shared): at for name, at in own.items()}

    def of_findings(self, classes: Sequence[str] | None, wanted: Sequence[str]) -> ClassColumns:
        if classes:
            found = _class_columns(self._table, self._image, classes, ())
            return {classes[index]: column for index, column in sorted(found.items())}
        columns = self._numeric(wanted)
        lone = len(columns) == len(wanted) == 1 and wanted[0] != "all"
        generic = lone and _PREFIX.match(f"{next(iter(columns))}_x")
        return {wanted[0]: next(iter(columns.values()))} if generic else dict(columns)

    def of_classes(self, classes: Sequence[str] | None, labels: Sequence[str]) -> ClassColumns:
        if not classes:
            columns = self._numeric(labels)
            unnamed = len(labels) - len(find_classes(labels, list(columns)))
            if unnamed and 1 < len(columns) == len(labels) - 1:
                raise self._table.error(
                    f"it has {len(columns)} columns of probabilities for {len(labels)} classes. "
                    "Give a column for each; or, if they are cumulative ones of grades, --task "
                    "ordinal."
                )
            if len(columns) > 1 and (len(labels) != 2 or find_classes(labels, list(columns))):
                return dict(columns)
            if len(labels) != 2:
                raise self._table.error(
                    f"it has one column of probabilities, and the labels have {len(labels)} "
                    f"classes. Give a column for each, or name a finding with --output. {_OR_TASK}"
                )
            classes = self._two_classes(labels, list(columns))
        found = _class_columns(self._table, self._image, classes, ())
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

    def by_image(
        self, items: Sequence[Item], classes: Sequence[str], aliases: Sequence[Sequence[str]] = ()
    ) -> dict[str, np.ndarray]:
        """Probabilities in a model's class order, by id, for the items that the file names."""
        found = _class_columns(self._table, self._image, classes, aliases)
        columns = [found.get(index) for index in range(len(classes))]
        rows, _ = self.rows_of(items, columns, unlocated=False)
        return dict(zip(rows, self.values(columns, [*rows.values()], exclusive=True), strict=True))

    def rows_of(
        self, items: Sequence[Item], columns: Collection[int | None] = (), unlocated: bool = True
    ) -> tuple[dict[str, int], list[str]]:
        """Each item's row by its id, and the names in the rows that belong to no item. Rows of
        one item must agree in the `columns`."""
        table, found = self._table, rows_by_item(self._table, self._image, items, unlocated)
        for name, (first, *others) in found.items():
            for row in others:
                if any(
                    table.rows[row][c] != table.rows[first][c] for c in columns if c is not None
                ):
                    advice = "Keep one, or write each image's folder."
                    raise table.error(f"a second, different row for {name!r}. {advice}", row)
        used = {row for rows in found.values() for row in rows}
        strays = [cells[self._image] for row, cells in enumerate(table.rows) if row not in used]
        return {name: rows[0] for name, rows in found.items()}, strays

    def values(
        self, columns: Collection[int | None], rows: Sequence[int], exclusive: bool
    ) -> np.ndarray:
        """(rows, classes). `exclusive` says that each row must sum to 1."""
        given = [column for column in columns if column is not None]
        values = np.column_stack([self.numbers(column, rows) for column in given])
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
            return np.where([at is None for at in columns], 1 - values, values)
        # Rounding may move the sum by half a hundredth for each class.
        off = np.abs(values.sum(1) - 1) > min(0.005 * len(given), 0.1) + 1e-9
        if exclusive and off.any():
            raise self._table.error(
                f"the probabilities in {self._table.names(given)} do not sum to 1. Give every "
                "class a column. For independent findings give --output all, and for cumulative "
                "probabilities of grades --task ordinal.",
                rows[off.argmax()],
            )
        return values

    def numbers(self, column: int, rows: Sequence[int]) -> np.ndarray:
        cells = [self._table.rows[row][column] for row in rows]
        try:
            values = pd.array(cells, dtype="str").astype(float)
        except ValueError:
            values = np.full(len(cells), np.nan)
        values = np.array(values)
        # Decimal commas and the like, or else an error that names the cell.
        for place in np.flatnonzero(~np.isfinite(values)).tolist():
            values[place] = self._table.number(rows[place], column)
        return values


def _class_columns(
    table: Table, image: int, classes: Sequence[str], aliases: Sequence[Sequence[str]]
) -> dict[int, int]:
    """The column of each class index: by name, by name after a prefix, or by number."""
    numbers = [str(index) for index in range(len(classes))]
    bare = [_PREFIX.sub("", name) for name in table.header]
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
