"""The first stage: read each image once, and know it by its pixels from then on."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.data.facts import describe
from heatproof.data.images import Decoded, pixel_hash
from heatproof.data.items import COLUMN, Item
from heatproof.data.masks import Masks
from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import ImageError, UsageError
from heatproof.pipeline.runner import Runner
from heatproof.pipeline.stage import Stage, Task
from heatproof.runs.parts import Record
from heatproof.seeds import digest

Reader = Callable[[Item], Decoded]


@dataclass(frozen=True, slots=True)
class Source:
    """An image, and the pixels that it had when it was indexed."""

    item: Item
    pixel_hash: str


@dataclass(frozen=True)
class Loader:
    read: Reader
    preprocessing: Preprocessing

    def pixels(self, source: Source) -> Tensor:
        pixels = self.read(source.item).pixels
        if pixel_hash(pixels) != source.pixel_hash:
            raise ImageError("it changed during the run. Run the command again to take it in.")
        return pixels

    def input(self, source: Source) -> Tensor:
        """The image as the network takes it."""
        return self.preprocessing.prepare(self.pixels(source), source.item.path)

    def input_and_mask(
        self, source: Source, masks: Masks | None
    ) -> tuple[Tensor, np.ndarray | None]:
        """The input, and the image's mask (if it has one) through the same geometry."""
        pixels = self.pixels(source)
        x = self.preprocessing.prepare(pixels, source.item.path)
        if masks is None or source.item not in masks:
            return x, None
        mask = masks.read(source.item, (pixels.shape[1], pixels.shape[2]))
        return x, self.preprocessing.frame_mask(mask, pixels).numpy()


@dataclass(frozen=True)
class _IndexStage(Stage):
    read: Reader
    # The signatures that the checks need take longer than decoding does.
    with_facts: bool

    name = "index"
    forwards = 0

    def load(self, subject: Item) -> Record:
        decoded = self.read(subject)
        return describe(decoded) if self.with_facts else {"pixel_hash": pixel_hash(decoded.pixels)}

    def compute(self, network: Any, subjects: list[Item], loaded: list[Record]) -> list[Record]:
        return loaded


def stamp(item: Item) -> str:
    """Changes when the file does. An image with no file is read anew every time."""
    try:
        status = Path(item.path).stat() if item.path else None
    except OSError:
        status = None
    if status is None:
        return f"unknown at {time.time_ns()}"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def index_images(
    runner: Runner, read: Reader, items: Sequence[Item], *, with_facts: bool
) -> pd.DataFrame:
    """A row for each readable item."""
    keys = [digest(item.id, stamp(item), with_facts, repr(read)) for item in items]
    tasks = [Task(key, item.id, item) for key, item in zip(keys, items, strict=True)]
    parts = runner.run(_IndexStage(read, with_facts), tasks, "Reading images")
    facts = parts.table(keys).drop(columns="key")
    if facts.empty:
        name, reason = next(iter(runner.skipped.items()))
        raise UsageError(f"no image could be read; {name}: {reason}")
    found = [items[place] for place in facts.index]
    names = ("id", "label", "split", "group")
    listing = pd.DataFrame({name: [getattr(item, name) for item in found] for name in names})
    columns = pd.DataFrame([dict(item.columns) for item in found]).add_prefix(COLUMN)
    return pd.concat([listing, facts.reset_index(drop=True), columns], axis=1)


def units(index: pd.DataFrame) -> pd.Series:
    """What makes rows dependent: the patient, or without one the pixels. It names nobody."""
    pairs = zip(index["group"], index["pixel_hash"], strict=True)
    names = [pixels if pd.isna(group) else digest("group", group) for group, pixels in pairs]
    return pd.Series(names, index=index.index)
