"""One small record per image, and choosing among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from heatproof.data.formats.archives import part_of
from heatproof.data.formats.series import files_in, is_series, split_series
from heatproof.data.splits import by_preference, plain_role, same_name
from heatproof.errors import ImageError, UsageError, some
from heatproof.files import stamp
from heatproof.seeds import digest

# What an index puts before the name of each of the user's own columns.
COLUMN = "column:"


@dataclass(frozen=True, slots=True)
class Item:
    """An image file, a DICOM series or one slice of a volume. `id` is its path from the root.

    `written_split` is the data's own name for `split`. `rows` are those that name the image:
    which label file, and which of its rows.
    """

    id: str
    path: str | None
    frame: int | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    # The files of the channels after the first, and the values of `--inputs`.
    more_paths: tuple[str, ...] = ()
    extra: tuple[float, ...] = ()
    written_split: str | None = field(default=None, compare=False, repr=False)
    rows: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)

    @property
    def paths(self) -> tuple[str, ...]:
        return () if self.path is None else (self.path, *self.more_paths)

    def bare(self) -> "Item":
        """With only what reading it needs."""
        return Item(self.id, self.path, self.frame, more_paths=self.more_paths, extra=self.extra)


def files_of(item: Item) -> str | list[str] | None:
    """What a transform gets: a file or a series' folder, or one for each channel."""
    if any(split_series(path)[1] is not None for path in item.paths):
        raise ImageError(
            "a --transform reads a whole folder, and this one holds several series. "
            "Give each series a folder of its own."
        )
    if any(part_of(path).array for path in item.paths):
        raise UsageError(
            "a --transform reads a file for each image, and these lie in one .npz. "
            "Leave it out, and describe it with --size, --mean, --std and --preprocess."
        )
    return list(item.paths) if item.more_paths else item.path


def item_stamp(item: Item) -> str | None:
    """Changes whenever one of the item's files does; None if it has none."""
    if not item.more_paths and not (item.path and is_series(item.path)):
        return stamp(item.path and part_of(item.path).file)
    files = (file for path in item.paths for file in files_in(path))
    return digest(*(split_series(path)[1] for path in item.paths), *map(stamp, files))


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


def split_frame(name: str) -> tuple[str, int | None]:
    """The file and the slice in `vol.nii.gz#12`."""
    match = re.fullmatch(r"(.+)#([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, None)


def choose_split(items: Sequence[Item], split: str | None) -> tuple[str | None, list[Item]]:
    """The split to use and its items. The name is None where that is all of them."""
    present = by_preference({item.split for item in items if item.split is not None})
    if split is None:
        chosen = next(iter(present), None)
    elif (asked := same_name(split)) == "all":
        chosen = None
    else:
        named = {same_name(name): name for name in present}
        # The data's own name may be that of a part, as `train_a` is of the training split.
        written = {
            name for name in {i.written_split for i in items} if same_name(name or "") == asked
        }
        part = [item for item in items if item.split and item.written_split in written]
        if part and asked not in named:
            return part[0].split, [item for item in part if item.split == part[0].split]
        chosen = named.get(asked) or named.get(plain_role(asked) or "")
        if chosen is None:
            known = f"Use one of: {some([*present, 'all'], 10)}" if present else "Leave out --split"
            raise UsageError(f"the data has no split {split!r}. {known}.")
    return chosen, [item for item in items if chosen is None or item.split == chosen]
