"""The images of one command: which it reads, which it analyses, and how they are related."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from heatproof.data.images import pixel_hash
from heatproof.data.items import Item, choose_split
from heatproof.data.sampling import sample_at_random, sample_evenly
from heatproof.data.sources import ImageSet
from heatproof.data.splits import by_preference, is_for_testing, is_validation
from heatproof.errors import ImageError
from heatproof.evidence.options import Scope

# The quick preset predicts no more images than this in a split.
QUICK_IMAGES = 2_000

_PROBES = 5


@dataclass(frozen=True)
class Selection:
    """`items` has every image, in the split that the model was trained with, if it kept one.

    A sample holds at most `cap` images of a split.
    """

    items: dict[str, Item]
    split: str | None
    in_split: list[str]
    cap: int | None
    seed: int

    @cached_property
    def chosen(self) -> list[str]:
        """The random sample of `in_split`, which keeps the prevalence of each class."""
        return self._draw(sample_at_random, self.in_split)

    @cached_property
    def even(self) -> list[str]:
        """As many images of `in_split`, evenly over the classes."""
        return self._draw(sample_evenly, self.in_split)

    def sample_of(self, split: str | None) -> list[str]:
        """The one sample that this split's figures come from, whichever split leads the run."""
        own = [item.id for item in self.items.values() if item.split == split]
        if set(own).isdisjoint(self.in_split):
            return self._draw(sample_at_random, own)
        return [name for name in self.chosen if self.items[name].split == split]

    def _draw(self, sample: Callable[..., list[Item]], ids: list[str]) -> list[str]:
        return [item.id for item in sample([self.items[name] for name in ids], self.cap, self.seed)]

    def to_read(self, data: ImageSet, scope: Scope, reads: Collection[str]) -> set[str]:
        """No cap holds here: a copy among the images that were not read would go unnoticed."""
        if "everything" in reads:
            return set(self.items)
        sampled = {*self.chosen, *self.even}
        if "training" not in reads:
            return sampled
        return {*(sampled if scope.limit else self.in_split), *self.training(data)}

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
    default = "all" if not has_model else None if items is data.items else _test_split(items)
    split, in_split = choose_split(items, scope.split or default)
    cap = (scope.limit or scope.cap(QUICK_IMAGES)) if has_model else None
    by_id = {item.id: item for item in items}
    return Selection(by_id, split, [item.id for item in in_split], cap, scope.seed)


def _test_split(items: list[Item]) -> str | None:
    """`train` chose its model on the validation images, which therefore flatter it."""
    labelled = by_preference({item.split for item in items if item.split and item.label})
    return next(filter(is_for_testing, labelled), None)


def _as_trained(data: ImageSet, record: pd.DataFrame) -> list[Item]:
    splits = dict(zip(record["id"], record["split"], strict=True))
    hashes = set(record["pixel_hash"])
    # Other data may use the same file names, so a few images must match by their pixels too.
    probes = [item for item in data.items if item.id in splits][:_PROBES]
    if not any(_hash(data, item) in hashes for item in probes):
        return data.items
    return [replace(item, split=_split(item, splits.get(item.id))) for item in data.items]


def _split(item: Item, recorded: str | None) -> str | None:
    """The record calls every validation split `val`, which would pool them."""
    if recorded is None or (recorded == "val" and is_validation(item.split)):
        return item.split
    return recorded


def _hash(data: ImageSet, item: Item) -> str | None:
    try:
        return pixel_hash(data.read(item).array)
    except ImageError:
        return None
