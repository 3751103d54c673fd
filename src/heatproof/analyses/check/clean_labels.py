"""The user's labels without the leaked images, as a label file."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from heatproof.data.items import Item, split_frame
from heatproof.data.labels.columns import Sheet
from heatproof.data.sources import ImageSet
from heatproof.store.folder import spreadsheet

_NUMBER = r"([+-]?[0-9.]+([eE][+-]?[0-9]+)?)?"


def label_file(images: ImageSet, leaked: set[str]) -> bytes:
    """Every column and row of the label files, but for the items whose ids are in `leaked`.

    Data without a label file gets the columns image, label, split and group.
    """
    if images.sheets:
        table = pd.DataFrame(_kept_rows(images, leaked))
    else:
        rows = [
            (i.id, i.label, i.written_split, i.group) for i in images.items if i.id not in leaked
        ]
        table = pd.DataFrame(rows, columns=["image", "label", "split", "group"])
        table = table.dropna(axis=1, how="all")
    table = table.fillna("")
    # As text, -1 would be guarded like a formula, and other programs would lose the number.
    numeric = [name for name in table if table[name].str.fullmatch(_NUMBER).all()]
    return spreadsheet(table.astype(dict.fromkeys(numeric, "category"))).replace(b"\0", b"")


def _kept_rows(images: ImageSet, leaked: set[str]) -> Iterator[dict[str, str | None]]:
    items_of = defaultdict(list)
    for item in images.items:
        for place in item.rows:
            items_of[place].append(item)
    touched = {(item.path, item.split) for item in images.items if item.id in leaked}
    roles = _role_names(images.sheets)
    for number, sheet in enumerate(images.sheets):
        header = _header(sheet, roles)
        for position, cells in enumerate(sheet.table.rows):
            row: dict[str, str | None] = dict(zip(header, cells, strict=True))
            items = items_of[number, position]
            # What the names of files and folders said must now be written down.
            if sheet.columns.split is None and (
                split := items[0].written_split if items else sheet.split
            ):
                row[roles["split"]] = split
            if sheet.columns.label is None and items and items[0].label:
                row[roles["label"]] = items[0].label
            if not any((item.path, item.split) in touched for item in items):
                yield row
            else:
                kept = (item for item in items if item.id not in leaked)
                yield from (row | {roles["image"]: _name(item)} for item in kept)


def _name(item: Item) -> str:
    """A volume that lost a slice is listed slice by slice."""
    file, frame = split_frame(item.id)
    return file.removesuffix(f" ({item.split})") + ("" if frame is None else f"#{frame}")


def _role_names(sheets: tuple[Sheet, ...]) -> dict[str, str]:
    """One name for each role, since the lists of two splits may name their columns differently."""
    names = {role: role for role in ("image", "label", "split", "group")}
    for sheet in reversed(sheets):
        if sheet.table.has_header:
            names |= {role: sheet.table.header[at] for at, role in sheet.columns.roles.items()}
    return names


def _header(sheet: Sheet, roles: dict[str, str]) -> list[str]:
    """Names that repeat are told apart by trailing NULs, until the table is written."""
    names = []
    seen = Counter[str]()
    for column, name in enumerate(sheet.table.header):
        role = sheet.columns.roles.get(column)
        name = roles[role] if role else name
        names.append(name + "\0" * seen[name])
        seen[name] += 1
    return names
