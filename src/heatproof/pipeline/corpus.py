"""The images of one command: which it reads, which it analyses, and how they are related."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from heatproof.data.images import pixel_hash
from heatproof.data.items import Item, choose_split, sample_evenly
from heatproof.data.sources import ImageSet
from heatproof.errors import ImageError
from heatproof.pipeline.options import Scope

# The quick preset predicts no more images than this in a split.
QUICK_IMAGES = 2_000

_PROBES = 5


@dataclass(frozen=True)
class Selection:
    """`items` has every image, in the split that the model was trained with, if it kept one."""

    items: dict[str, Item]
    split: str | None
    in_split: list[str]
    chosen: list[str]

    def to_read(self, data: ImageSet, scope: Scope, reads: Collection[str]) -> set[str]:
        """No cap holds here: a copy among the images that were not read would go unnoticed."""
        if "everything" in reads:
            return set(self.items)
        if "training" not in reads:
            return set(self.chosen)
        return {*(self.chosen if scope.limit else self.in_split), *self.training(data)}

    def training(self, data: ImageSet) -> set[str]:
        """By the data's own splits or by the model's."""
        return {item.id for item in (*data.items, *self.items.values()) if item.split == "train"}


@dataclass(frozen=True)
class Corpus:
    """`index` has a row for each image read, in the data's own split, as `relate` gives it."""

    data: ImageSet
    selection: Selection
    index: pd.DataFrame
    # Whether every training image that the data lists was looked at.
    training_was_read: bool


def select(data: ImageSet, scope: Scope, has_model: bool, record: pd.DataFrame | None) -> Selection:
    """`record` is the split that the model was trained with."""
    items = data.items if record is None else _as_trained(data, record)
    # A check alone is about the splits against each other, and about every image in them.
    split, in_split = choose_split(items, scope.split or (None if has_model else "all"))
    cap = (scope.limit or scope.cap(QUICK_IMAGES)) if has_model else None
    chosen = [item.id for item in sample_evenly(in_split, cap, scope.seed)]
    return Selection({item.id: item for item in items}, split, [i.id for i in in_split], chosen)


def _as_trained(data: ImageSet, record: pd.DataFrame) -> list[Item]:
    splits = dict(zip(record["id"], record["split"], strict=True))
    hashes = set(record["pixel_hash"])
    # Other data may use the same file names, so a few images must match by their pixels too.
    probes = [item for item in data.items if item.id in splits][:_PROBES]
    if not any(_hash(data, item) in hashes for item in probes):
        return data.items
    return [replace(item, split=splits.get(item.id, item.split)) for item in data.items]


def _hash(data: ImageSet, item: Item) -> str | None:
    try:
        return pixel_hash(data.read(item).pixels)
    except ImageError:
        return None
