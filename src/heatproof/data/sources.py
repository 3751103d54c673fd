"""Whatever the user calls their data, as a list of items and a way to read each."""

import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from heatproof.data.folders import Listing, absolute, item_id, labels_in_names, list_folder
from heatproof.data.formats import archives, arrays
from heatproof.data.formats.decoding import Range
from heatproof.data.formats.series import is_series, split_series
from heatproof.data.images import (
    Decoded,
    decode_channels,
    decode_volume,
)
from heatproof.data.items import Item, Skipped
from heatproof.data.labels import stacks, tables
from heatproof.data.labels.columns import NONE, Sheet
from heatproof.data.labels.label_files import read_label_files, split_lists
from heatproof.data.labels.outputs import findings, for_output
from heatproof.data.labels.patients import identity, patient
from heatproof.data.options import DataOptions
from heatproof.data.slicing import keep_volumes, slice_volumes
from heatproof.errors import UsageError, some
from heatproof.flags import dashed

_DEFAULTS = DataOptions()
_BY_FOLDER = "folder"
EVERY = "all"
_LEAVE_OUT = "Leave it out."
# What data sets are shipped as, and heatproof does not read.
_OTHER_KINDS = {
    (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"): "a packed folder. Unpack it, and give that",
    (".parquet", ".feather", ".arrow", ".json", ".jsonl", ".xml", ".sav", ".dta", ".rds"): (
        "a kind of table that is not read. Save it as CSV, with a row for each image"
    ),
    (".h5", ".hdf5", ".mat", ".pkl", ".pickle", ".tfrecord", ".tfrec"): (
        "a kind of store that is not read. Save its arrays in one .npz, as train_images, "
        "train_labels, test_images and so on"
    ),
}


@dataclass(frozen=True)
class ImageSet:
    name: str
    items: list[Item]
    skipped: list[Skipped]
    notes: list[str]
    read: Callable[[Item], Decoded]
    sheets: tuple[Sheet, ...] = ()
    # By id, the labels as they were before one output was chosen.
    written: dict[str, str | None] = field(default_factory=dict)
    # How many images --split-role leaves out.
    ignored: int = 0

    @property
    def read_other_way(self) -> Callable[[Item], Decoded] | None:
        """Reads pictures with --as-stored if `read` is without it, and the other way round."""
        read = self.read
        return replace(read, as_stored=not read.as_stored) if isinstance(read, FileReader) else None


@dataclass(frozen=True)
class FileReader:
    slice_axis: int | None
    intensity_range: Range | None
    as_stored: bool
    array: str | None = None

    def __call__(self, item: Item) -> Decoded:
        paths = [arrays.in_array(path, self.array) for path in item.paths]
        return decode_channels(
            paths, item.frame, self.slice_axis, self.intensity_range, self.as_stored
        )


@dataclass(frozen=True)
class _VolumeReader:
    intensity_range: Range | None
    array: str | None

    def __call__(self, item: Item) -> Decoded:
        paths = [arrays.in_array(path, self.array) for path in item.paths]
        return decode_volume(paths, self.intensity_range)


def open_data(
    source: Any,
    options: DataOptions = _DEFAULTS,
    classes: Collection[str] = (),
    files: bool = True,
    volumes: bool = False,
    outputs: Sequence[str] = (),
) -> ImageSet:
    """List an image, a folder, a label file, a data set in one .npz or a PyTorch Dataset.

    `classes` are the model's, if it names them: a label `NA` among them is no gap. Without
    `files`, a label file's rows are taken as they are, and no image is looked for. With `volumes`
    each volume is one item; otherwise each of its slices is. `outputs` are all those of a
    multi-label model, for labels that have no names of their own.
    """
    if volumes and options.slice_axis is not None:
        raise UsageError(
            "--slice-axis cuts volumes up, and the model takes them whole. Leave it out."
        )
    read: Callable[[Item], Decoded]
    if isinstance(source, str | os.PathLike):
        path = absolute(source)
        name, listing = path.name, _list_path(path, options, classes, files, volumes, outputs)
        if files and listing.items:
            _require_archives(listing.items, options.array)
        if options.label_column != NONE:
            _label_by_names(listing, options.label_pattern)
        if options.group == NONE:
            listing.items = [replace(item, group=None) for item in listing.items]
        _unify(listing, "label", _spelling, "Labels that differ only in case or form are one class")
        _unify(
            listing,
            "group",
            identity,
            "Ids that differ only in zeros, case or marks are one patient",
        )
        if volumes:
            read = _VolumeReader(options.intensity_range, options.array)
        else:
            read = FileReader(
                options.slice_axis, options.intensity_range, options.as_stored, options.array
            )
            if files:
                slice_volumes(listing, options.slice_axis)
    else:
        from heatproof.data.datasets import list_dataset

        _refuse_table_options(options, "a Dataset", "group", "label_pattern", "split_role")
        _require_archives([], options.array)
        items, read = list_dataset(source, options.intensity_range, volumes)
        name, listing = type(source).__name__, Listing(items)
    skipped = sorted(listing.skipped, key=lambda entry: entry.path)
    if not listing.items:
        # The last fault is of an image that was found, where earlier ones may be of stray rows.
        why = [f"{entry.path}: {entry.reason}" for entry in listing.skipped[-1:]] or listing.notes
        advice = "Give an image, a folder of images or a label file."
        raise UsageError(f"no images in {name}. {' '.join(why) or advice}")
    written = {}
    if options.output is not None:
        _require_one_finding(listing, options.output)
        written = {item.id: item.label for item in listing.items}
        listing.items = for_output(listing.items, options.output)
    unlabelled = sum(item.label is None for item in listing.items)
    if 0 < unlabelled < len(listing.items):
        listing.notes.append(f"{unlabelled:,} of {len(listing.items):,} images have no label.")
    unsplit = sum(item.split is None for item in listing.items)
    if 0 < unsplit < len(listing.items):
        listing.notes.append(f"{unsplit:,} of {len(listing.items):,} images are in no split.")
    items = sorted(listing.items, key=lambda item: item.id)
    return ImageSet(
        name,
        items,
        skipped,
        listing.notes,
        read,
        tuple(listing.sheets),
        written,
        len(listing.ignored),
    )


def _list_path(
    path: Path,
    options: DataOptions,
    classes: Collection[str],
    files: bool,
    volumes: bool,
    outputs: Sequence[str],
) -> Listing:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise UsageError(f"{path} does not exist. Give an image, a folder or a label file.")
    for endings, kind in _OTHER_KINDS.items():
        if path.name.lower().endswith(endings) and path.is_file():
            raise UsageError(f"{path.name} is {kind}.")
    is_stacked = bool(stacks.stacks_in(path))
    if is_stacked and options.images is not None:
        raise UsageError(f"{path.name} holds its images itself. Leave out --images.")
    is_table = path.is_file() and (tables.is_table(path) or is_stacked)
    if is_table or (path.is_dir() and options.images is not None):
        lists = [path] if is_table else split_lists(path, options.roles)
        listing = read_label_files(lists, options, classes, files, volumes, outputs)
        if volumes and files and not is_stacked:
            keep_volumes(listing, options.array)
        return listing
    unlabelled = options.label_column == NONE
    if unlabelled:
        options = replace(options, label_column=None)
    splits = options.roles
    if unsplit := options.split_column == NONE:
        options = replace(options, split_column=None)
    beside = sorted(filter(tables.is_table, path.glob("[!.~]*"))) if path.is_dir() else []
    remedy = f"Give a label file as the data, such as {beside[0]}." if beside else _LEAVE_OUT
    _refuse_table_options(options, "a folder or an image", remedy=remedy)
    if path.is_dir():
        listing = list_folder(path, None if unsplit else splits, volumes)
    else:
        listing = Listing([Item(item_id(str(path), path.parent), str(path))])
    listing.settle_splits(splits)
    _refuse_stacks(listing)
    if volumes and files:
        keep_volumes(listing, options.array)
    if unlabelled:
        listing.items = [replace(item, label=None) for item in listing.items]
    if options.group == _BY_FOLDER:
        listing.items = [_grouped_by_folder(item) for item in listing.items]
        if not options.label_pattern and any(
            item.group and item.group == item.label for item in listing.items
        ):
            raise UsageError(
                "--group folder would make each class one patient. Give each patient a folder "
                "inside the class's, or use --label-column none if the folders are not classes."
            )
    elif options.group not in (None, NONE):
        raise UsageError(
            f"--group {options.group} names a column, but the data is not a label file. "
            "Use --group folder where each patient has a folder."
        )
    return listing


def _grouped_by_folder(item: Item) -> Item:
    # The name alone, so that a patient with a folder in two splits is one group.
    folder, number = split_series(item.id)
    above = Path(folder).parent.name
    # A series' own folder is the patient's, unless it lies in one.
    is_own = number is not None or above in ("", item.label, item.written_split)
    name = Path(folder).name if is_own and is_series(str(item.path)) else above
    return replace(item, group=patient(name))


def _refuse_table_options(
    options: DataOptions, source: str, *others: str, remedy: str = _LEAVE_OUT
) -> None:
    columns = ("image_column", "label_column", "split_column", "columns", "inputs")
    for name in ("images", *columns, "blank_labels", "uncertain_labels", *others):
        if getattr(options, name):
            raise UsageError(f"{dashed(name)} is for a label file, not {source}. {remedy}")


def _label_by_names(listing: Listing, pattern: str | None) -> None:
    if pattern is None:
        if any(sheet.columns.label for sheet in listing.sheets):
            return  # A blank cell is no label, whatever the file is called.
        labels = labels_in_names([item for item in listing.items if item.label is None])
        if labels:
            listing.notes.append("Labels come from the file names, up to the first dot.")
            listing.items = [
                replace(item, label=labels.get(item.id, item.label)) for item in listing.items
            ]
        return
    expression = re.compile(pattern)
    matches = [expression.search(Path(str(item.path)).name) for item in listing.items]
    if matches and not any(matches):
        example = Path(str(listing.items[0].path)).name
        raise UsageError(f"--label-pattern matches no file name, such as {example}. Correct it.")
    for position, (item, match) in enumerate(zip(listing.items, matches, strict=True)):
        found = {name: match[name] if match else None for name in expression.groupindex}
        if not found.keys() & {"label", "group"}:
            found = {"label": match[1] if match else None}
        label, group = found.get("label", item.label), found.get("group", item.group)
        listing.items[position] = replace(item, label=label or None, group=patient(group))


def _spelling(label: str) -> str:
    """Without what case, the keyboard, odd spaces or pandas' `1.0` for 1 have added."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(-?[0-9]+)\.0$", r"\1", " ".join(words))


def _unify(listing: Listing, part: str, meaning: Callable[[str], Hashable], note: str) -> None:
    """`Cat` and `cat`, or `007` and `7`, get the spelling that most of their images have."""
    counts = Counter(filter(None, (getattr(item, part) for item in listing.items)))
    usual: dict[Hashable, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(meaning(name), name)
    changed: dict[str, Any] = {
        name: same for name in counts if (same := usual[meaning(name)]) != name
    }
    if changed:
        pairs = some(f"{name!r} as {changed[name]!r}" for name in sorted(changed))
        # Notes are printed, and a patient's id is not.
        which = pairs if part == "label" else f"{len(changed):,} of them"
        listing.notes.append(f"{note}: {which}.")
        listing.items = [
            replace(item, **{part: changed[own]})
            if (own := getattr(item, part)) in changed
            else item
            for item in listing.items
        ]


def _require_one_finding(listing: Listing, output: str) -> None:
    """Where `all` gets this far, there is no model whose outputs it could stand for."""
    if output.casefold() == EVERY:
        known = {name for item in listing.items for name in findings(item.label or "")}
        if known and EVERY not in map(str.casefold, known):
            raise UsageError(
                "--output all is for auditing a multi-label model. Here, choose one finding, as "
                f"with --output {shlex.quote(min(known))}."
            )


def _refuse_stacks(listing: Listing) -> None:
    """A folder of such archives, as MedMNIST's own, is several data sets."""
    for item in listing.items[:1]:
        if any(stack.split for stack in stacks.stacks_in(Path(str(item.path)))):
            raise UsageError(f"{item.id} holds a whole data set. Give {item.path} as the data.")


def _require_archives(items: list[Item], array: str | None) -> None:
    if array and not any(archives.is_archive(path) for item in items for path in item.paths):
        raise UsageError("--array is for data with an .npz file for each case. Leave it out.")
