"""A file of predicted numbers or grades: one column, or the probabilities of the grades."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from heatproof.data.labels.classes import find_classes
from heatproof.data.labels.numbers import numbers_of, readings, whole_number
from heatproof.data.labels.probabilities import OTHER_COLUMNS, ProbabilityFile
from heatproof.data.labels.quantities import grades_in_order
from heatproof.data.labels.tables import column_key
from heatproof.errors import UsageError, some

_PREDICTED = re.compile(r"^pred|pred(s|icted|ictions?)?$|^yhat$|^outputs?$|^estimate")
_LAST_NUMBER = re.compile(r"\d+(\.\d+)?(?=\D*$)")
_SAMPLE_ROWS = 100
# Whole numbers that span no more than this are a scale with no step left out.
_WIDEST_SCALE = 10
# How far a sum of rounded probabilities may be off, or a cumulative one rise.
_SLACK = 0.05
# A head whose logits are free crosses in some rows, but not in so large a share.
_MOST_CROSSED = 0.3


class OrderedFile(ProbabilityFile):
    def predicted_column(self) -> int:
        """By its name, or else the only column of numbers."""
        table = self._table
        keys = {at: column_key(name) for at, name in enumerate(table.header) if at != self._image}
        numeric = [at for at in keys if self._some_numbers(at)]
        found = (
            table.matching({"prediction"})
            or [at for at, key in keys.items() if _PREDICTED.search(key)]
            or [at for at in numeric if keys[at] not in OTHER_COLUMNS]
            or list(keys)
        )
        remedy = "Name that column, and no other, 'prediction'."
        if (column := table.only(found, "predictions", remedy)) is None:
            raise table.error("it has only the images' names. Add a column 'prediction'.")
        return column

    def _some_numbers(self, column: int) -> list[float]:
        """From all over the file, which may be sorted by grade."""
        rows = self._table.rows
        cells = (readings(row[column]) for row in rows[:: 1 + len(rows) // _SAMPLE_ROWS])
        return [min(found.values()) for found in cells if found]

    def grade_columns(self, classes: Sequence[str]) -> dict[str, int]:
        """The columns that differ only in a grade or a number, as `p_gt_0` and `p_gt_1` do. They
        stand under that, in its order. There are none in a file of predicted grades."""
        families: dict[str, list[tuple[float, str, int]]] = defaultdict(list)
        for at, heading in enumerate(self._table.header if self._table.has_header else ()):
            key = column_key(heading)
            named = [name for name in classes if key.endswith(column_key(name))]
            if at == self._image or key in OTHER_COLUMNS:
                continue
            if name := max((name for name in named if not readings(name)), key=len, default=""):
                families[key.removesuffix(column_key(name))].append((classes.index(name), name, at))
            elif number := _LAST_NUMBER.search(heading):
                families[_LAST_NUMBER.sub("", heading)].append((float(number[0]), number[0], at))
        found = [{name: at for _, name, at in sorted(f)} for f in families.values() if len(f) > 1]
        chances = [
            columns
            for columns in found
            if all(0 <= value <= 1 for at in columns.values() for value in self._some_numbers(at))
        ]
        if not chances and any(_PREDICTED.search(column_key(name)) for name in self._table.header):
            return {}
        # Logits, which are then refused as such.
        return max(chances or found, key=len, default={})

    def grades(self, labels: Sequence[str], columns: dict[str, int]) -> list[str]:
        """Where nobody named them: the labels by size, with those that no image has."""
        sizes = numbers_of(grades_in_order(labels))
        if len(find_classes(labels, list(columns))) == len(labels) and self._sum_to_one(columns):
            return list(columns)
        known = set(sizes.values())
        if not columns:
            known |= self._whole_predictions(min(known), max(known))
        if all(size.is_integer() for size in known) and max(known) - min(known) <= _WIDEST_SCALE:
            return [str(size) for size in range(int(min(known)), int(max(known)) + 1)]
        names = {size: label for label, size in sizes.items()}
        return [names.get(size, f"{size:g}") for size in sorted(known)]

    def _whole_predictions(self, lowest: float, highest: float) -> set[float]:
        column = self.predicted_column()
        cells = {row[column] for row in self._table.rows if readings(row[column])}
        whole = {float(size) for size in map(whole_number, cells) if size is not None}
        if not whole or any(whole_number(cell) is None for cell in cells):
            return set()
        is_shifted = min(whole) < lowest and max(whole) < highest
        if is_shifted or (min(whole) > lowest and max(whole) > highest):
            raise self._table.error(
                f"its grades run from {min(whole):g} to {max(whole):g}, and the labels from "
                f"{lowest:g} to {highest:g}. Count both alike. If they are, give --classes with "
                "all the grades."
            )
        return whole

    def _sum_to_one(self, columns: dict[str, int]) -> bool:
        rows = zip(*map(self._some_numbers, columns.values()), strict=False)
        return all(abs(sum(row) - 1) <= _SLACK for row in rows)

    def predicted_grades(
        self, column: int, rows: Sequence[int], grades: Sequence[str]
    ) -> np.ndarray:
        """Their places among the `grades`. A fraction is the nearest grade."""
        cells = [self._table.rows[row][column] for row in rows]
        named, sizes = find_classes(set(cells), grades), np.arange(len(grades), dtype=float)
        if all(cell in named for cell in cells):
            return np.array([named[cell] for cell in cells])
        with suppress(UsageError):
            sizes = np.array([numbers_of(grades)[name] for name in grades])
        strange = [at for at, cell in enumerate(cells) if cell not in named and not readings(cell)]
        if not strange:
            values = self.numbers(column, rows)
            if (values % 1).any() or np.isin(values, sizes).all():
                return np.abs(values[:, None] - sizes).argmin(1)
            strange = np.flatnonzero(~np.isin(values, sizes)).tolist()
        raise self._table.error(
            f"{cells[strange[0]]!r} is none of the grades {some(grades)}. Correct it, or give "
            "--classes with all the grades.",
            rows[strange[0]],
        )

    def grade_probabilities(
        self, columns: dict[str, int], rows: Sequence[int], grades: Sequence[str], conditional: bool
    ) -> np.ndarray:
        """(rows, K), from K probabilities or from K - 1 of being above each grade."""
        table, places = self._table, list(columns.values())
        values, are_shares = self.values(places, rows, exclusive=False), self._sum_to_one(columns)
        if len(columns) != (len(grades) if are_shares else len(grades) - 1):
            raise table.error(
                f"{table.names(places)} {'sum' if are_shares else 'do not sum'} to 1, so they are "
                f"for {len(columns) + (not are_shares)} grades, and not for {some(grades)}. Save K "
                f"probabilities that do, or K - 1 cumulative ones. Give --classes with all the "
                "grades, the lowest first."
            )
        if are_shares:
            named = find_classes(grades, list(columns))
            order = (
                [places[named[name]] for name in grades] if len(named) == len(grades) else places
            )
            return self.values(order, rows, exclusive=True)
        steps = np.diff(values)
        if conditional:
            values = values.cumprod(1)
        elif (steps >= 0).all() and steps.any():
            values = 1 - values  # Of being at most each grade, as statistics packages give them.
        elif (steps > _SLACK).any(1).mean() > _MOST_CROSSED:
            raise table.error(
                f"{table.names(places)} are not cumulative, since they rise and fall along a row. "
                "If they are conditional, give --task ordinal-conditional."
            )
        above = np.sort(values)[:, ::-1]
        return np.abs(np.diff(above, prepend=1, append=0))
