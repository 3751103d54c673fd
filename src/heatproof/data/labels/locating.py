"""Finding the file that each row of a label file names."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from heatproof.data.folders import (
    Listing,
    absolute,
    find_images,
    item_id,
)
from heatproof.data.formats import archives
from heatproof.data.formats.series import is_series, split_series
from heatproof.data.items import Item, Skipped
from heatproof.data.labels import stacks
from heatproof.data.labels.names import NameIndex, tidy, without_suffix
from heatproof.data.options import DataOptions
from heatproof.data.splits import said_role, telling_name
from heatproof.errors import UsageError, some

UNLISTED = "no row of the label file names this image."


def images_root(path: Path, options: DataOptions) -> Path:
    """The folder, or the archive, that holds the images."""
    if archives.is_archive(path):
        return path
    root = path.parent if options.images is None else absolute(options.images)
    if not root.is_dir() and not stacks.stacks_in(root):
        raise UsageError(f"--images {root} is not a folder. Give the one that holds the images.")
    return root


def files_under(root: Path, volumes: bool) -> list[Item]:
    if not root.is_dir():
        return stacks.entries(root, volumes)
    found = find_images(root, volumes=volumes)
    # An array that is named as a picture holds its features or its results.
    names = {without_suffix(Path(file.id).name) for file in found.items} if found.arrays else ()
    return found.items + [file for file in found.arrays if Path(file.id).stem not in names]


def candidates(
    rows: list[Item], root: Path, volumes: bool, every_file: Callable[[], list[Item]]
) -> list[Item]:
    """The files that rows could mean. All of `root` is searched only if a row needs it."""
    if not root.is_dir():
        return every_file()
    names = (name for row in rows for name in (row.id, *row.more_paths))
    direct = {os.path.normpath(root / tidy(name)) for name in names}
    present = set(filter(os.path.isfile, direct))
    series = set(filter(is_series, direct - present)) if volumes else set()
    if len(present) + len(series) < len(direct):
        found = every_file()
    else:
        folders = {path.rpartition(os.sep)[0] or os.sep for path in present}
        folders |= {split_series(path)[0] for path in series}
        listings = (find_images(Path(each), recursive=False, volumes=volumes) for each in folders)
        found = [file for each in listings for file in each.items]
    return [Item(item_id(path, root), path) for path in present | {str(f.path) for f in found}]


def as_named(row: Item) -> Item:
    name = tidy(row.id)
    return replace(row, id=name if row.frame is None else f"{name}#{row.frame}", path=name)


def located(rows: list[Item], files: list[Item], index: NameIndex, listing: Listing) -> list[Item]:
    items = []
    for row in rows:
        names = (row.id, *row.more_paths)
        matches = [_find(name, row, files, index) for name in names]
        first, *more = matches
        folders = {split_series(file.id)[0] for file in first}
        if len(first) > 1 and len(folders) == 1 and not more:
            # The row is about a folder, and so about each of its series.
            group = row.group or folders.pop()
            items += [replace(row, id=file.id, path=file.path, group=group) for file in first]
            continue
        for name, found in zip(names, matches, strict=True):
            if len(found) != 1:
                listing.skipped.append(Skipped(name, _no_single_match(name, found)))
                break
        else:
            others = tuple(str(found[0].path) for found in more)
            items.append(replace(row, id=first[0].id, path=first[0].path, more_paths=others))
    return items


def _find(name: str, row: Item, files: list[Item], index: NameIndex) -> list[Item]:
    found = index.find(name)
    if len(found) > 1:
        # Names often repeat from one class or split folder to the next.
        splits = (row.written_split, said_role(row.written_split or ""))
        folders = (*(f"{split}/{row.label}" for split in splits), *splits, row.label)
        closer = (index.find(f"{folder}/{name}") for folder in folders)
        found = next((each for each in closer if len(each) == 1), found)
    matches = [files[at] for at in found]
    if len(matches) > 1 and (own := telling_name(row.written_split or "")):
        # As `train.csv` is about `train_images`.
        inside = [file for file in matches if own in map(telling_name, file.id.split("/")[:-1])]
        return inside if len(inside) == 1 else matches
    return matches


def _no_single_match(name: str, found: list[Item]) -> str:
    if not found:
        hint = " A spreadsheet may have dropped its leading zeros." if name.isdecimal() else ""
        return f"no image has this name.{hint}"
    if len({split_series(file.id)[0] for file in found}) == 1:
        return f"the folder holds the series {some(sorted(f.id for f in found))}. Name one of them."
    return f"{len(found):,} images have this name. Write its folder or ending too."


def list_unlisted(files: list[Item], listing: Listing, anywhere: bool) -> None:
    """Images that have no row: `anywhere`, or beside listed ones."""
    used = {path for item in (*listing.items, *listing.ignored) for path in item.paths}
    folders = {path.rpartition(os.sep)[0] for path in used}
    unlisted = [
        Skipped(file.id, UNLISTED)
        for file in files
        if file.path not in used and (anywhere or str(file.path).rpartition(os.sep)[0] in folders)
    ]
    listing.skipped += unlisted
    if unlisted:
        listing.notes.append(f"{len(unlisted):,} images have no row and are skipped.")
