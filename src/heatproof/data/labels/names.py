"""Which image a table means by `0007`, `cat\\0007.png` or a path from another machine."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from heatproof.data.formats.series import split_series
from heatproof.data.images import image_suffix
from heatproof.data.items import Item
from heatproof.data.labels.tables import Table
from heatproof.data.splits import TRAIN, VALIDATION, Telling, same_name, telling_name
from heatproof.errors import some


def tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def without_suffix(name: str) -> str:
    return name[: len(name) - len(image_suffix(name))]


def folded(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def tails(path: str) -> Iterator[str]:
    """`a/b/c`, `b/c`, `c`."""
    while path:
        if not path.startswith("/"):
            yield path
        path = path.partition("/")[2]


def _agree(one: Telling, other: Telling) -> bool:
    return one[0] == other[0] and (one[1] <= other[1] or other[1] <= one[1])


def in_another_split(folders: Sequence[str], item: Item) -> bool:
    """Whether `folders`, which stand before a name that fits `item`, make it another image.

    `val/0.png` is not `test/0.png`. But tables often deal one folder `train` into several splits.
    """
    said = next(filter(None, map(telling_name, reversed(folders[-2:]))), None)
    if said is None:
        return False
    own = [telling_name(name) for name in tidy(item.path or item.id).split("/")[:-1]]
    written = telling_name(item.written_split or "")
    if any(_agree(said, each) for each in (*own, written) if each):
        return False
    return any(own[-2:]) or (written is not None and said[0] != TRAIN)


class NameIndex:
    """Finds items by the end of their path, with or without the file's ending."""

    def __init__(self, items: Sequence[Item], unlocated: bool = False) -> None:
        """`unlocated` items have only the names that a table gives them, and no folder above."""
        self._items, self._unlocated = items, unlocated
        self._ids = {item.id: position for position, item in enumerate(items)}

    def _index(self, fold: Callable[[str], str]) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for position, item in enumerate(self._items):
            path = fold(tidy(item.path or item.id))
            frame = "" if item.frame is None else f"#{item.frame}"
            for spelling in {path, without_suffix(path), split_series(path)[0]}:
                for tail in tails(spelling + frame):
                    index.setdefault(tail, []).append(position)
        return index

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return self._index(str)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return self._index(folded)

    def find(self, name: str) -> list[int]:
        """The positions of the items that `name` could mean."""
        name = tidy(name)
        if name in self._ids:
            return [self._ids[name]]
        if name.isdecimal() and self._items and self._items[0].path is None:
            return [self._ids[padded]] if (padded := name.zfill(7)) in self._ids else []
        tail = re.sub(r"^(/|\.\./)+", "", name)
        found = self._exact.get(tail) or self._loose.get(folded(tail))
        if not found and "/" in name and (self._unlocated or re.match(r"/|[A-Za-z]:/", name)):
            return self._under_another_root(name)
        if not found and re.fullmatch(r"[0-9]+\.0", name):
            # pandas writes ids so in a column with a gap.
            return self.find(name.removesuffix(".0"))
        return found or []

    def _under_another_root(self, name: str) -> list[int]:
        """The items whose whole id ends `name`, as when the data has moved."""
        for tail in tails(name):
            whole = [
                at
                for at in self._loose.get(folded(tail), [])
                if self._items[at].id.count("/") == tail.count("/")
            ]
            if whole:
                folders = name.removesuffix(tail).split("/")[:-1]
                fitting = [at for at in whole if not in_another_split(folders, self._items[at])]
                return [at for at in fitting if self._items[at].id == tail] or fitting
        return []

    def find_row(self, name: str, split: str | None) -> list[int]:
        """`find`, for a table that may have a split column: `0.png` in `val` is no test image."""
        found = self.find(name)
        if not split or not found:
            return found
        found = self._loose.get(folded(tidy(name)), found) if self._unlocated else found
        return [at for at in found if _may_be_in(split, self._items[at])]


def _may_be_in(split: str, item: Item) -> bool:
    if not item.written_split or same_name(split) == same_name(item.written_split):
        return True
    said, own = telling_name(split), telling_name(item.written_split)
    if said is None or own is None:
        return True
    # A validation split is often cut from the data's training images.
    return _agree(said, own) or (said[0], own[0]) == (VALIDATION, TRAIN)


def row_splits(table: Table) -> list[str | None]:
    column = next(iter(table.matching({"split"})), None)
    return [None if column is None else row[column] for row in table.rows]


def rows_by_item(
    table: Table, column: int, items: Sequence[Item], unlocated: bool = False
) -> dict[str, list[int]]:
    """The rows that name each item, by its id. Rows about other images are left out."""
    index = NameIndex(items, unlocated)
    found: dict[str, list[int]] = {}
    for row, (cells, split) in enumerate(zip(table.rows, row_splits(table), strict=True)):
        positions = index.find_row(cells[column], split)
        if len({(items[each].path, items[each].frame) for each in positions}) > 1:
            could_be = some((items[each].id for each in positions[:2]), 2)
            raise table.error(f"{cells[column]!r} could be {could_be}. Write its folder too.", row)
        for position in positions:
            found.setdefault(items[position].id, []).append(row)
    if not found:
        example = f", such as {items[0].id!r}" if items else ""
        raise table.error(
            f"no row names one of the images{example}; the first has {table.rows[0][column]!r}. "
            "Write each image's path from the data's folder."
            + (" If the labels are for folders of images, give --images." if unlocated else "")
        )
    return found
