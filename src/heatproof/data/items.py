"""One small record per image, and choosing among them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from heatproof.errors import UsageError, some
from heatproof.seeds import derive_seed

# What an index puts before the name of each of the user's own columns.
COLUMN = "column:"

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}
_PREFERRED: tuple[str, ...] = ("val", "test", "train")


@dataclass(frozen=True, slots=True)
class Item:
    """An image file, or one slice of a volume. `id` is its path from the data's root."""

    id: str
    path: str | None
    frame: int | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None
    columns: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


def split_frame(name: str) -> tuple[str, int | None]:
    """The file and the slice in `vol.nii.gz#12`."""
    match = re.fullmatch(r"(.+)#([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, None)


def named_split(name: str) -> str | None:
    """The split that `Training`, `seg_test` or `TestImages` names, if it names just one."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {_SPLIT_WORDS.get(word.lower()) for word in words} - {None}
    return found.pop() if len(found) == 1 else None


def split_name(text: str) -> str:
    """`train`, `val` or `test` for any of their spellings; other names stay as they are."""
    return _SPLIT_WORDS.get(text.strip().lower(), text.strip())


def choose_split(items: Sequence[Item], split: str | None) -> tuple[str | None, list[Item]]:
    """The split to use and its items. The name is None where that is all of them."""
    present = sorted({item.split for item in items if item.split is not None})
    if split is None:
        chosen = next((name for name in _PREFERRED if name in present), None)
    elif split.strip().lower() == "all":
        chosen = None
    else:
        wanted = split_name(split).casefold()
        chosen = next((name for name in present if name.casefold() == wanted), None)
        if chosen is None:
            known = f"Use one of: {some([*present, 'all'], 10)}" if present else "Leave out --split"
            raise UsageError(f"the data has no split {split!r}. {known}.")
    return chosen, [item for item in items if chosen is None or item.split == chosen]


def sample_evenly(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` items, even over the labels. A smaller limit gives a subset."""
    if limit is not None and limit < 1:
        raise UsageError(f"--limit must be 1 or more, not {limit}.")
    if limit is None or limit >= len(items):
        return list(items)
    by_label = defaultdict(list)
    for position, item in enumerate(items):
        by_label[item.label].append((derive_seed(seed, item.id), position))
    turns = sorted(
        (turn, draw, position)
        for members in by_label.values()
        for turn, (draw, position) in enumerate(sorted(members))
    )
    return [items[position] for position in sorted(position for *_, position in turns[:limit])]
