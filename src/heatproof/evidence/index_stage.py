"""The first stage: read each image once, and know it by its pixels from then on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from heatproof.data.facts import describe
from heatproof.data.images import Decoded
from heatproof.data.items import COLUMN, Item, item_stamp
from heatproof.errors import UsageError
from heatproof.runner.keys import unkeyed
from heatproof.runner.runner import Runner
from heatproof.runner.stage import Stage
from heatproof.store.parts import Record

Reader = Callable[[Item], Decoded]


@dataclass(frozen=True, slots=True)
class _File:
    name: str
    frame: int | None
    stamp: str | None
    item: Item = unkeyed()


@dataclass(frozen=True)
class _IndexStage(Stage):
    # A Dataset cannot be known again, so its images are read anew every time.
    read: Reader

    name = "index"
    forwards = 0

    def load(self, subject: _File) -> Record:
        return describe(self.read(subject.item))

    def compute(self, network: Any, subjects: list[_File], loaded: list[Record]) -> list[Record]:
        return loaded


def index_images(runner: Runner, read: Reader, items: Sequence[Item]) -> pd.DataFrame:
    """A row for each readable item."""
    files = [_File(item.id, item.frame, item_stamp(item), item) for item in items]
    records = runner.run(_IndexStage(read), files, "Reading images")
    facts = records.or_fail("no image could be read", UsageError).table()
    found = [items[place] for place in facts.index]
    names = ("id", "label", "split", "group")
    listing = pd.DataFrame({name: [getattr(item, name) for item in found] for name in names})
    columns = pd.DataFrame([dict(item.columns) for item in found]).add_prefix(COLUMN)
    return pd.concat([listing, facts.reset_index(drop=True), columns], axis=1)
