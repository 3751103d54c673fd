"""The column of a table whose values name the images: their files, or the folders they lie in."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from heatproof.data.formats.series import split_series
from heatproof.data.items import Item
from heatproof.data.labels.names import folded, tails, tidy, without_suffix
from heatproof.data.labels.tables import Table, column_key
from heatproof.data.splits import said_role

# The heading of the column that a table of folders is given.
_FILES = "image file"
# A shorter value may name a file by chance, as an age or a grade does.
_TELLING_LENGTH = 4
_MOST_ROWS_AN_IMAGE = 100

# For each row, the folder that it names.
Named = list[str | None]


def _key(cell: str) -> str:
    return folded(tidy(re.sub(r"^([0-9]+)\.0$", r"\1", cell)))


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _evidence(values: Collection[str], matched: Collection[str]) -> int:
    if 2 * len(matched) >= len(values):
        return len(matched)
    return sum(len(value) >= _TELLING_LENGTH for value in matched)


def _values(table: Table, column: int) -> set[str]:
    return {row[column] for row in table.rows} - {""}


def _file_counter(table: Table, items: Sequence[Item]) -> Callable[[int], int]:
    """For a column, how many of its values name one image."""
    files = {split_series(tidy(item.path or item.id))[0] for item in items}
    bases = (folded(file.rpartition("/")[2]) for file in files)
    counts = Counter(name for base in bases for name in {base, without_suffix(base)})

    def names_one(value: str) -> bool:
        folder, _, name = _key(value).rpartition("/")
        return counts[name] == 1 or bool(folder and counts[name])

    def count(column: int) -> int:
        values = _values(table, column)
        return _evidence(values, list(filter(names_one, values)))

    return count


def _nearly_best(counts: dict[int, int]) -> list[int]:
    most = max(counts.values(), default=0)
    return [column for column, count in counts.items() if count and 2 * count >= most]


def column_of_files(table: Table, items: Sequence[Item], remedy: str) -> int:
    """For a table about `items` that are known already."""
    count, usual = _file_counter(table, items), table.image_columns()
    if len(usual) == 1 and (table.holds_files(usual[0]) or count(usual[0])):
        return usual[0]
    found = _nearly_best({column: count(column) for column in range(len(table.header))})
    # A box's edges are numbers, and so may the files' names be.
    column = table.only([at for at in found if at in table.id_columns()] or found, "images", remedy)
    return table.image_column(remedy) if column is None else column


class _Folders:
    """Finds a folder by the end of its path, or by its number: `s50414267` by `50414267`."""

    def __init__(self, files: Sequence[Item]) -> None:
        self.files: dict[str, list[str]] = defaultdict(list)
        for file in files:
            for folder in _above(file.id):
                self.files[folder].append(file.id)
        self._named: dict[str, list[str]] = defaultdict(list)
        self._numbered: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for folder in self.files:
            names = folded(folder).split("/")
            if names[-2:-1] == names[-1:]:
                continue  # Unpacking an archive often gives `p1/p1`.
            for tail in tails(folded(folder)):
                self._named[tail].append(folder)
            if match := re.fullmatch(r"([a-z]+)[ _-]?([0-9]+)", names[-1]):
                self._numbered[match[2]].append((match[1], folder))

    def find(self, cell: str, heading: str) -> list[str]:
        """A short number must be of the kind that its `heading` says: 3 is not `fold3`."""
        name = _key(cell)
        return self._named.get(name) or [
            folder
            for prefix, folder in self._numbered.get(name, ())
            if len(name) >= _TELLING_LENGTH or column_key(heading).startswith(prefix)
        ]

    def named_in(self, table: Table, column: int, hints: Sequence[int], split: str | None) -> Named:
        """Of several with one name, such as `study1`, the one inside the row's patient or split."""
        inside: dict[str, dict[str, list[str]]] = {}
        for value in _values(table, column):
            for folder in self.find(value, table.header[column]):
                for above in ("", *_above(folder)):
                    inside.setdefault(value, defaultdict(list))[above].append(folder)

        def folder_of(row: list[str]) -> str | None:
            if (within := inside.get(row[column])) is None:
                return None
            if len(within[""]) == 1:
                return within[""][0]
            cells = [(row[at], table.header[at]) for at in hints if at != column]
            cells += [(name, "") for name in (split, said_role(split or "")) if name]
            closer = (within.get(above, []) for cell in cells for above in self.find(*cell))
            return next((found[0] for found in closer if len(found) == 1), None)

        return list(map(folder_of, table.rows)) if inside else []


def _has_a_row_each(table: Table, named: Named) -> bool:
    """A column of sites or classes names folders too, but each of them many times."""
    rows = {(folder, *row) for folder, row in zip(named, table.rows, strict=False) if folder}
    return len(rows) == len(set(named) - {None})


def with_images(
    table: Table,
    files: Sequence[Item],
    given: int | None,
    free: Sequence[int],
    hints: Sequence[int],
    split: str | None,
) -> Table:
    """The table with its `images` found, if any column names `files`; with a row for each file.

    The column is the `given` one, or one of the `free`. `hints` are those of patient and split.
    """
    columns = free if given is None else [given]
    count, folders = _file_counter(table, files), _Folders(files)
    by_file = {column: count(column) for column in columns}
    named = {column: folders.named_in(table, column, hints, split) for column in columns}
    by_folder = {}
    for column, own in named.items():
        matched = {(row[column], at) for row, at in zip(table.rows, own, strict=False) if at}
        if given is not None:
            by_folder[column] = len(matched)
        elif matched and _has_a_row_each(table, own):
            by_folder[column] = _evidence(_values(table, column), [cell for cell, _ in matched])
    counts = {column: max(by_file[column], by_folder.get(column, 0)) for column in columns}
    usual = table.image_columns() if given is None else [given]
    if len(usual) == 1 and 0 < by_file.get(usual[0], 0) == counts[usual[0]]:
        return replace(table, images=usual[0])

    def depth(column: int) -> float:
        """A file says more than its study's folder, and that more than its patient's."""
        if by_file[column] == counts[column]:
            return float("inf")
        return max(folder.count("/") for folder in named[column] if folder)

    found = _nearly_best(counts)
    deepest = max(map(depth, found), default=0)
    found = [column for column in found if depth(column) == deepest]
    chosen = table.only(found, "images", "Choose with --image-column.")
    if chosen is None:
        return table
    if by_file[chosen] == counts[chosen]:
        return replace(table, images=chosen)
    return _row_for_each_file(
        table, chosen, [folders.files.get(f or "", []) for f in named[chosen]]
    )


def _row_for_each_file(table: Table, column: int, files: list[list[str]]) -> Table:
    if _FILES in table.header:  # A run has written it so, perhaps without some of the files.
        return replace(table, images=table.header.index(_FILES), folders=column)
    distinct = {own[0]: len(own) for own in files if own}
    if sum(map(len, files)) > _MOST_ROWS_AN_IMAGE * sum(distinct.values()):
        raise table.error(
            f"the column {table.header[column]!r} names the same folders in many rows. "
            "Give --image-column the one that names each image, study or patient."
        )
    places = [(at, name) for at, own in enumerate(files) for name in sorted(own) or [""]]
    return replace(
        table,
        header=[*table.header, _FILES],
        rows=[[*table.rows[at], name] for at, name in places],
        lines=[table.lines[at] for at, _ in places],
        images=len(table.header),
        folders=column,
    )
