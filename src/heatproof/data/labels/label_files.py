"""Items from a label file: a table, or a list of paths."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from heatproof.data.folders import (
    Listing,
    label_by_folders,
    masks_among,
)
from heatproof.data.formats import archives
from heatproof.data.images import image_suffix
from heatproof.data.items import Item, Skipped, split_frame
from heatproof.data.labels import stacks, tables, workbooks
from heatproof.data.labels.columns import NONE, Sheet, choose_columns, free_columns, placing_columns
from heatproof.data.labels.gaps import GAPS, without_gaps
from heatproof.data.labels.image_column import with_images
from heatproof.data.labels.locating import (
    as_named,
    candidates,
    files_under,
    images_root,
    list_unlisted,
    located,
)
from heatproof.data.labels.names import NameIndex
from heatproof.data.labels.outputs import SEPARATOR, findings
from heatproof.data.labels.patients import patient
from heatproof.data.options import DataOptions
from heatproof.data.splits import TRAIN, names_a_split, said_role, same_name
from heatproof.errors import UsageError, some

# What a run calls the label file that it writes.
WITHOUT_LEAKS = "labels-without-leaks.csv"
_NO_LABELS = "no row has a label. Choose with --label-column, or give it 'none'."


def split_lists(folder: Path, stated: Collection[str]) -> list[Path]:
    """The label files named after splits, such as MIT67's TrainImages.txt and TestImages.txt."""
    # Excel keeps `~$train.xlsx` beside a workbook that is open.
    files = sorted(path for path in folder.glob("[!.~]*") if path.is_file())
    named = [path for path in files if said_role(path.stem) or same_name(path.stem) in stated]
    found = [path for path in named if tables.is_text_table(path)]
    # A workbook beside a list of the same split is what the list was exported from.
    listed = {same_name(path.stem) for path in found}
    found += [
        path
        for path in named
        if path.suffix.lower() in workbooks.SUFFIXES and same_name(path.stem) not in listed
    ]
    if not found:
        raise UsageError(
            f"--images goes with a label file, and {folder} holds none such as train.txt. "
            "Give the label file as the data, or leave out --images."
        )
    return found


def read_label_files(
    paths: Sequence[Path],
    options: DataOptions,
    classes: Collection[str],
    locate: bool = True,
    volumes: bool = False,
    outputs: Sequence[str] = (),
) -> Listing:
    root = images_root(paths[0], options)
    every_file = cache(partial(files_under, root, volumes))
    listing = Listing()
    labelled: list[Item] = []
    by_folder: list[Item] = []
    for table, split in _tables(paths, options, outputs):
        if _needs_files(table, options, locate):
            table = _with_images(table, split, options, every_file(), listing.notes)
        rows, has_labels = _read_rows(table, split, options, listing)
        (labelled if has_labels else by_folder).extend(rows)
    files = candidates([*labelled, *by_folder], root, volumes, every_file) if locate else []
    if of_folders := any(sheet.table.folders is not None for sheet in listing.sheets):
        files = every_file() if locate else []
    index = NameIndex(files)
    labelled, by_folder = (
        located(rows, files, index, listing) if locate else list(map(as_named, rows))
        for rows in (labelled, by_folder)
    )
    if not labelled and not by_folder:
        first = listing.skipped[0]
        example = f" The files are named like {min(file.id for file in files)!r}." if files else ""
        raise UsageError(
            f"no row of {paths[0].name} names an image in {root}; {first.path!r}: {first.reason}"
            f"{example} Give the images' folder with --images, or the column with --image-column."
        )
    labelled = without_gaps(labelled, classes, listing.notes)
    if labelled and not any(item.label for item in labelled):
        raise UsageError(f"{paths[0].name}: {_NO_LABELS}")
    roles = options.roles
    if options.label_column is None:
        folders = label_by_folders(by_folder, roles)
        # One folder that holds every image, such as `scans`, is no class.
        classed = len({folder.label for folder in folders}) > 1
        by_folder = [
            replace(
                item,
                label=folder.label if classed else None,
                written_split=item.written_split
                or (None if options.split_column == NONE else folder.written_split),
            )
            for item, folder in zip(by_folder, folders, strict=True)
        ]
    if listing.skipped:
        listing.notes.append(
            f"{len(listing.skipped):,} rows match no single image and are skipped."
        )
    listing.items = [*labelled, *by_folder]
    if options.split_column is None and not any(item.written_split for item in listing.items):
        # A table that says nothing of splits may still list `train/...` and `test/...`.
        folders = label_by_folders(listing.items, roles)
        if len({folder.written_split for folder in folders} - {None}) > 1:
            listing.items = [
                replace(item, written_split=folder.written_split)
                for item, folder in zip(listing.items, folders, strict=True)
            ]
    listing.settle_splits(roles)
    listing.items = _merged(listing.items, paths[0].name, options.output)
    if paths[0].name != WITHOUT_LEAKS:  # It leaves images out on purpose.
        list_unlisted(files, listing, anywhere=of_folders)
    return listing


def _given_column(table: tables.Table, options: DataOptions) -> int | None:
    names = options.image_columns
    return table.named(names[0], "--image-column") if names else None


def _needs_files(table: tables.Table, options: DataOptions, locate: bool) -> bool:
    """Whether only the files can tell which column names them, or if it names their folders."""
    given = _given_column(table, options)
    usual = table.image_columns() if given is None else [given]
    if table.images is not None or len(options.image_columns) > 1:
        return False
    if any(map(table.holds_files, usual)):
        return False
    return locate or options.images is not None or usual != table.image_columns() or not usual


def _with_images(
    table: tables.Table,
    split: str | None,
    options: DataOptions,
    files: list[Item],
    notes: list[str],
) -> tables.Table:
    masks, given = masks_among(files), _given_column(table, options)
    cases = [file for file in files if file.id not in masks]
    free, hints = free_columns(table, options), placing_columns(table, options)
    found = with_images(table, cases, given, free, hints, split)
    if found.folders is not None:
        notes.append(
            f"The column {table.header[found.folders]!r} names folders, and each image in one "
            "gets its row."
        )
    elif found.images is not None and given is None and [found.images] != table.image_columns():
        notes.append(f"The column {table.header[found.images]!r} names the images.")
    return found


def _tables(
    paths: Sequence[Path], options: DataOptions, outputs: Sequence[str]
) -> Iterator[tuple[tables.Table, str | None]]:
    """Each table, with the split that the name of its file or its sheet gives."""
    stated = options.roles
    for path in paths:
        if archives.is_archive(path):
            yield stacks.label_table(path, outputs, options.output), None
            continue
        found = tables.read_tables(path, next(iter(options.image_columns), None))
        sheets = [table.sheet or "" for table in found]
        if len(found) > 1 and all(said_role(name) or same_name(name) in stated for name in sheets):
            yield from zip(found, sheets, strict=True)
        else:
            names = [path.stem, sheets[0]]
            splits = (name for name in names if names_a_split(name) or same_name(name) in stated)
            yield (
                tables.only_table(path, found),
                path.stem if len(paths) > 1 else next(splits, None),
            )


def _read_rows(
    table: tables.Table, named: str | None, options: DataOptions, listing: Listing
) -> tuple[list[Item], bool]:
    """Each row as an item whose id is the name that the row gives."""
    columns = choose_columns(table, options)
    listing.notes += [note for note in columns.notes if note not in listing.notes]
    file_split = named if options.split_column is None else None
    sheet = len(listing.sheets)
    listing.sheets.append(Sheet(table, columns, file_split))

    def cell(row: list[str], column: int | None) -> str | None:
        return None if column is None or row[column] in GAPS else row[column]

    rows = []
    for position, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
        if not all(row[column] for column in (columns.image, *columns.more_images)):
            listing.skipped.append(Skipped(f"{table.name}, line {line}", "the row names no image."))
            continue
        split = cell(row, columns.split) if columns.split is not None else file_split
        name, frame = split_frame(row[columns.image])
        if not image_suffix(name):
            name, frame = row[columns.image], None
        rows.append(
            Item(
                name,
                None,
                frame,
                label=columns.label(row) if columns.label else None,
                group=patient(cell(row, columns.group)),
                columns=tuple((name, row[column]) for name, column in columns.extra),
                more_paths=tuple(row[column] for column in columns.more_images),
                extra=tuple(_input(table, position, column) for column in columns.inputs),
                written_split=split,
                rows=((sheet, position),),
            )
        )
    if columns.label and all(row.label is None for row in rows):
        raise table.error(_NO_LABELS)
    return rows, columns.label is not None


def _input(table: tables.Table, row: int, column: int) -> float:
    if table.rows[row][column] in GAPS:
        raise table.error(
            f"no value in column {table.header[column]!r}, which --inputs gives the model. "
            "Fill it in as was done for training, or remove the row.",
            row,
        )
    return table.number(row, column)


def _merged(rows: list[Item], name: str, output: str | None) -> list[Item]:
    """One item for each image, or for each image and split where a file is in several."""
    by_image: dict[tuple[str, int | None], dict[str | None, list[Item]]]
    by_image = defaultdict(lambda: defaultdict(list))
    for row in rows:
        by_image[row.id, row.frame][row.split].append(row)
    items = []
    for (image, _), splits in by_image.items():
        for turn, split in enumerate(sorted(splits, key=lambda each: each != TRAIN)):
            same = splits[split]
            label = SEPARATOR.join(sorted({row.label for row in same if row.label}))
            if output is None and len(findings(label)) > 1:
                raise UsageError(
                    f"{name} gives {image!r} several labels ({some(findings(label))}). Choose a "
                    f"finding, as with --output {shlex.quote(findings(label)[0])}, or keep one "
                    "label per image. A multi-label model also takes --output all."
                )
            if len({row.group for row in same}) > 1:
                raise UsageError(f"{name} puts {image!r} in several groups. Keep one of its rows.")
            if len({(row.more_paths, row.extra) for row in same}) > 1:
                raise UsageError(
                    f"{name} gives {image!r} several sets of channels or inputs. "
                    "Keep one of its rows."
                )
            unique = f"{image} ({split})" if turn else image
            places = tuple(place for row in same for place in row.rows)
            items.append(replace(same[0], id=unique, label=label or None, rows=places))
    return items
