"""Finding images in folders, and the labels and splits that the folders' names give."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from heatproof.data.formats import arrays, dicom
from heatproof.data.formats.series import find_series, split_series
from heatproof.data.images import image_suffix
from heatproof.data.items import Item, Skipped
from heatproof.data.labels.columns import Sheet
from heatproof.data.labels.names import without_suffix
from heatproof.data.labels.tables import is_text_table
from heatproof.data.splits import IGNORE, name_splits, names_a_split, same_name
from heatproof.errors import UsageError, some

# The files that mark a run, a model and the demo, each with a "format" of ours.
_MARKERS = ("manifest.json", "model.json", "demo.json")
_MASK_NAME = re.compile(r"[_.-](mask([_.-]?\d+)?|seg|segmentation)$", re.IGNORECASE)
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "$recycle.bin"}
_NOT_CLASSES = {"images", "imgs", "img"}
_LABEL_DOT_NUMBER = re.compile(r"([^\W\d][^.]*)\.\d+\.\w+")


@dataclass
class Listing:
    """What reading a source has found so far."""

    items: list[Item] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    # For each id that is reached through a link, the file's own path.
    links: dict[str, str] = field(default_factory=dict)
    # The arrays beside other images, which are cases only if a label file names them.
    arrays: list[Item] = field(default_factory=list)
    # The images of the splits that --split-role leaves out.
    ignored: list[Item] = field(default_factory=list)

    def settle_splits(self, roles: Mapping[str, str]) -> None:
        """Gives each item's `written_split` its name in the run."""
        written = [item.written_split for item in self.items if item.written_split]
        present = sorted(set(written))
        used = {name for name, role in roles.items() if role != IGNORE}
        if absent := used - set(map(same_name, present)):
            advice = f"Use one of: {some(present, 10)}" if present else "Leave it out"
            raise UsageError(f"--split-role: the data has no split {min(absent)!r}. {advice}.")
        names = name_splits(written, roles)
        items, self.items = self.items, []
        for item in items:
            if not item.written_split:
                self.items.append(item)
            elif split := names[item.written_split]:
                self.items.append(replace(item, split=split))
            else:
                self.ignored.append(item)
        if self.ignored:
            self.notes.append(f"--split-role leaves out {len(self.ignored):,} images.")


def absolute(path: str | os.PathLike[str]) -> Path:
    """Links are not followed: a link's own name is the one that the user knows."""
    return Path(os.path.normpath(Path(os.path.expanduser(path)).absolute()))  # noqa: PTH111


def item_id(path: str, root: Path) -> str:
    """The path from `root`, as text that any table can hold."""
    prefix = f"{root}{os.sep}"
    relative = path[len(prefix) :] if path.startswith(prefix) else os.path.relpath(path, root)
    return os.fsencode(relative).decode("utf-8", "backslashreplace").replace(os.sep, "/")


def _is_ours(folder: Path) -> bool:
    """Whether heatproof wrote the folder. A marker is written first, so unfinished ones count."""
    for name in _MARKERS:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            if str(json.loads((folder / name).read_bytes())["format"]).startswith("heatproof-"):
                return True
    return False


def find_images(root: Path, *, recursive: bool = True, volumes: bool = False) -> Listing:
    """Every image under the absolute path `root`, without labels.

    With `volumes`, a DICOM series stands in place of its slices.
    """
    listing = Listing()
    others: Counter[str] = Counter()
    pending: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
    while pending:
        folder, above = pending.pop()
        try:
            real = folder.resolve()
            if any(parent.is_relative_to(real) for parent in above):
                continue  # A link back up would never end.
            entries = list(os.scandir(folder))
        except OSError as error:
            reason = f"cannot read the folder: {error.strerror}."
            listing.skipped.append(Skipped(item_id(str(folder), root), reason))
            continue
        if above and _is_ours(folder):
            continue
        linked = bool(above) and real != above[0] / folder.relative_to(root)
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                continue
            try:
                if entry.is_dir():
                    pending += [(Path(entry.path), (*above, real))] if recursive else []
                elif entry.is_file() and (
                    image_suffix(entry.name) or dicom.is_slice_file(Path(entry.path))
                ):
                    listing.items.append(Item(item_id(entry.path, root), entry.path))
                    if linked or entry.is_symlink():
                        listing.links[listing.items[-1].id] = os.path.realpath(entry.path)
                else:
                    entry.stat()  # Raises for a link to nothing, which is then listed.
                    others[Path(entry.name).suffix.lower() or "no ending"] += 1
            except OSError as error:
                reason = f"cannot read the file: {error.strerror}."
                listing.skipped.append(Skipped(item_id(entry.path, root), reason))
    if volumes:
        _gather_series(listing, root)
    elif not all(arrays.is_array(item.id) for item in listing.items):
        # Beside other images, arrays are features or results.
        listing.arrays = [item for item in listing.items if arrays.is_array(item.id)]
        strays = {item.id for item in listing.arrays}
        others.update(Path(name).suffix.lower() for name in strays)
        listing.items = [item for item in listing.items if item.id not in strays]
        listing.links = {name: to for name, to in listing.links.items() if name not in strays}
    if others:
        kinds = some(f"{count:,} {suffix}" for suffix, count in sorted(others.items()))
        listing.notes.append(f"Files that are not images were left out: {kinds}.")
    return listing


def _gather_series(listing: Listing, root: Path) -> None:
    by_folder: dict[Path, dict[Path, Item]] = defaultdict(dict)
    for item in listing.items:
        file = Path(str(item.path))
        by_folder[file.parent][file] = item
    listing.items = []
    for folder, files in by_folder.items():
        for path, slices in find_series(str(folder), files)[0].items():
            name = item_id(path, root.parent if folder == root else root)
            links = [listing.links.pop(files.pop(each.path).id, None) for each in slices]
            listing.items.append(Item(name, path))
            if links[0]:
                listing.links[name] = str(Path(links[0]).parent)
        listing.items += files.values()


def _split_level(folders: set[tuple[str, ...]], stated: Collection[str]) -> int | None:
    """The depth whose folders are splits. `train` may also be a class, as in CIFAR-100."""
    for level in range(max(map(len, folders))):
        inside: dict[str, set[str]] = defaultdict(set)
        for parts in folders:
            if len(parts) > level:
                inside[parts[level]].update(parts[level + 1 : level + 2])
        splits = {name for name in inside if names_a_split(name)}
        if splits == inside.keys() or any(same_name(name) in stated for name in inside):
            return level
        classes = set().union(*(inside[name] for name in splits))
        recurring = any(len(classes & inside[name]) > 1 for name in inside.keys() - splits)
        if classes and (len(splits) > 1 or 2 * len(splits) >= len(inside) or recurring):
            return level
    return None


def label_by_folders(items: Sequence[Item], splits: Collection[str] | None = ()) -> list[Item]:
    """The items with the `label` and `written_split` of the folders that they lie in.

    `splits` are names that the user calls splits. With None, no folder is one.
    """
    folders = {tuple(item.id.split("/")[:-1]) for item in items}
    if not folders:
        return []
    level = None if splits is None else _split_level(folders, splits)
    # Folders that hold everything, as an unpacked archive's does, are not classes.
    above = {parts[: level or 0] for parts in folders if len(parts) > (level or 0)}
    start = (level or 0) if len(above) == 1 else 0
    meaning: dict[str, dict[str, Any]] = {}
    for parts in folders:
        written, rest = None, parts[start:]
        if level is not None and len(parts) > level:
            written = parts[level]
            rest = tuple(name for name in rest if name != parts[level])
        classes = [name for name in rest if name.lower() not in _NOT_CLASSES]
        meaning["/".join(parts)] = {
            "label": classes[0] if classes else None,
            "written_split": written,
        }
    return [Item(item.id, item.path, **meaning[item.id.rpartition("/")[0]]) for item in items]


def labels_in_names(items: Sequence[Item]) -> dict[str, str]:
    """Labels by id for names such as `cat.12.jpg`, if each folder is all named so or not at all."""
    labels = {}
    with_names, without = set[str](), set[str]()
    for item in items:
        folder, _, name = item.id.rpartition("/")
        if match := _LABEL_DOT_NUMBER.fullmatch(name):
            labels[item.id] = match[1]
        (with_names if match else without).add(folder)
    return labels if len(set(labels.values())) > 1 and not with_names & without else {}


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _leave_out_pools(listing: Listing, root: Path) -> None:
    """A folder is a pool, and no class, if several folders of nothing but links point into it.

    A stray link from one class or split to another stays: that is a copy, for `check` to find.
    """
    real_root = root.resolve()
    with_files = {i.id.rpartition("/")[0] for i in listing.items if i.id not in listing.links}
    sources = defaultdict(set)
    for name, target in listing.links.items():
        if (folder := name.rpartition("/")[0]) not in with_files:
            sources[_top_folder(item_id(target, real_root))].add(folder)
    with_links = set(map(_top_folder, listing.links))
    pools = {
        top
        for top, folders in sources.items()
        if len(folders) > 1 and top not in with_links and not names_a_split(top)
    } & {_top_folder(item.id) for item in listing.items}
    if pools:
        listing.items = [item for item in listing.items if _top_folder(item.id) not in pools]
        names = some(sorted(pool or root.name for pool in pools))
        listing.notes.append(f"The images in {names} count only through the links to them.")


def masks_among(items: Sequence[Item]) -> set[str]:
    """`a_mask.png` beside `a.png` is no case, and nor is `masks/a.png` beside `images/a.png`."""
    stems = {item.id: without_suffix(item.id) for item in items}
    present = set(stems.values())

    def is_mask(stem: str) -> bool:
        if "mask" not in stem.lower() and "seg" not in stem.lower():
            return False
        bare = _MASK_NAME.sub("", stem)
        beside = (
            re.sub(r"(?i)(^|/)masks/", rf"\1{name}", bare) for name in ("", "images/", "Images/")
        )
        return any(image != stem and image in present for image in (bare, *beside))

    return {name for name, stem in stems.items() if is_mask(stem)}


def _leave_out_masks(listing: Listing) -> None:
    if masks := masks_among(listing.items):
        listing.items = [item for item in listing.items if item.id not in masks]
        listing.notes.append(
            f"{len(masks):,} files are masks of other images, and no cases. --masks takes them."
        )


def _label_mixed_folders(items: list[Item], splits: Collection[str] | None) -> list[Item]:
    """Where each folder holds the slices of many series side by side, the folders are classes."""
    parts = [split_series(item.id) for item in items]
    mixed = {folder for folder, number in parts if number is not None}
    if len(mixed) < 2 or any(item.label for item in items) or mixed != {f for f, _ in parts}:
        return items
    inside = label_by_folders(
        [Item(f"{folder}/{number}", None) for folder, number in parts], splits
    )
    return [replace(new, id=old.id, path=old.path) for old, new in zip(items, inside, strict=True)]


def list_folder(root: Path, splits: Collection[str] | None, volumes: bool) -> Listing:
    if _is_ours(root):
        raise UsageError(f"{root} holds heatproof's own results. Give the folder of your images.")
    listing = find_images(root, volumes=volumes)
    if listing.links:
        _leave_out_pools(listing, root)
    if {item.id.partition("/")[0].lower() for item in listing.items} == {"images", "masks"}:
        raise UsageError(
            f"{root} holds images and masks, not classes. Give its images folder as the data, "
            "and its masks folder to --masks."
        )
    _leave_out_masks(listing)
    listing.items = label_by_folders(listing.items, splits)
    if volumes:
        listing.items = _label_mixed_folders(listing.items, splits)
    tables = sorted(path.name for path in root.glob("*.[ct]sv*") if is_text_table(path))
    if tables:
        listing.notes.append(
            f"{some(tables)} was not read. To use a label file, give it as the data."
        )
    return listing
