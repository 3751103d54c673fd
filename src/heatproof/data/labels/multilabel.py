"""The labels of several findings at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from heatproof.data.labels.classes import find_classes
from heatproof.data.labels.columns import choose_columns
from heatproof.data.labels.gaps import GAPS
from heatproof.data.labels.numbers import whole_number
from heatproof.data.labels.outputs import SEPARATOR, presence
from heatproof.data.labels.tables import column_key
from heatproof.data.options import DataOptions
from heatproof.data.sources import EVERY, ImageSet, open_data
from heatproof.errors import UsageError, nearest


@dataclass(frozen=True)
class FindingLabels:
    """`places` are their indices among the outputs. `labels` holds 1, 0 or NaN by image id, and
    `first` is a finding that the data has labels of."""

    names: list[str]
    places: list[int]
    labels: pd.DataFrame
    first: str

    def truth(self, ids: Iterable[str]) -> np.ndarray:
        return self.labels.loc[list(ids)].to_numpy()

    def labelled(self, ids: Iterable[str]) -> np.ndarray:
        return ~np.isnan(self.truth(ids)).all(1)


def wanted_outputs(given: Sequence[Any], outputs: Sequence[str]) -> list[str] | None:
    """The outputs that the user named, or None for all. One really named `all` wins."""
    if [str(name).casefold() for name in given] == [EVERY] and not find_classes([EVERY], outputs):
        return None
    found, wanted = find_classes(map(str, given), outputs), []
    for name in map(str, given):
        place = found.get(name, whole_number(name))
        if place is None or not 0 <= place < len(outputs):
            raise UsageError(
                f"there is no output named {name!r}; the nearest are {nearest(name, outputs)}."
            )
        wanted.append(outputs[place])
    return list(dict.fromkeys(wanted))


def open_findings(
    source: Any,
    options: DataOptions,
    outputs: Sequence[str],
    wanted: list[str] | None,
    files: bool = True,
    volumes: bool = False,
) -> tuple[ImageSet, FindingLabels]:
    """With none `wanted`, all outputs; one that the labels never mention then has no labels."""
    names, errors = wanted or list(outputs), []
    for first in names[:1] if wanted else names:
        try:
            chosen = replace(options, output=first)
            images = open_data(source, chosen, files=files, volumes=volumes, outputs=outputs)
            break
        except UsageError as error:
            errors.append(error)
    else:
        raise errors[0]
    if not isinstance(source, str) and not hasattr(source, "__fspath__") and len(names) > 1:
        raise UsageError("a Dataset gives one label for each image; give a label file instead.")
    labels = pd.DataFrame(np.nan, [item.id for item in images.items], names, dtype=np.float32)
    for name in names:
        try:
            written = _written(images, replace(options, output=name))
            present = presence(set(filter(None, written)), name)
        except UsageError:
            if wanted or any(sheet.table.matching({column_key(name)}) for sheet in images.sheets):
                raise
            continue
        labels[name] = np.array([present.get(label or "") for label in written], np.float32)
    return images, FindingLabels(
        names, [list(outputs).index(name) for name in names], labels, first
    )


def _written(images: ImageSet, options: DataOptions) -> list[str | None]:
    """Each item's label, as it is read for one output."""
    by_row = []
    for sheet in images.sheets:
        columns = choose_columns(sheet.table, options)
        images.notes.extend(n for n in columns.notes[1:] if "--" in n and n not in images.notes)
        by_row.append(columns.label and list(map(columns.label, sheet.table.rows)))
    if not by_row or not all(by_row):
        return [images.written.get(item.id) for item in images.items]
    return [
        SEPARATOR.join(
            label
            for sheet, row in item.rows
            if (label := by_row[sheet][row]) and label not in GAPS  # type: ignore[index]
        )
        or None
        for item in images.items
    ]


def column_of(images: ImageSet, key: str) -> dict[str, str]:
    """The filled cells of a label file's column, by image id."""
    columns = [next(iter(sheet.table.matching({key})), None) for sheet in images.sheets]
    cells = {
        item.id: images.sheets[sheet].table.rows[row][column]
        for item in images.items
        for sheet, row in item.rows[:1]
        if (column := columns[sheet]) is not None
    }
    # A fold of -1 is how tables mark the images that no training held out.
    numbers = {cell: whole_number(cell) for cell in set(cells.values()) - GAPS}
    spelt = {cell: cell if n is None else str(n) for cell, n in numbers.items() if n != -1}
    return {name: spelt[cell] for name, cell in cells.items() if cell in spelt}
