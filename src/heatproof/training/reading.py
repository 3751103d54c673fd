"""One pass over the images before training: index them, and keep their frames."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from torch import Tensor

from heatproof.data.facts import describe
from heatproof.data.images import Decoded, pixel_hash
from heatproof.data.items import Item, Skipped
from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import HeatproofError, ImageError
from heatproof.runner.stage import Failure, Job, Stage, work_through
from heatproof.store.parts import Record
from heatproof.terminal import Terminal
from heatproof.training.feeding import READERS, Frames

_CHUNK = 64


class _Reading(Stage):
    name = "reading"

    def __init__(self, read: Callable[[Item], Decoded], preprocessing: Preprocessing) -> None:
        self.read, self.preprocessing = read, preprocessing
        self.seen: dict[str, tuple[Item, str]] = {}
        self.frames = Frames(self.read_again)

    def load(self, subject: Item) -> Record:
        decoded = self.read(subject)
        self.frames.keep(subject.id, self.preprocessing.frame(decoded.pixels, decoded.space))
        facts = describe(decoded)
        self.seen[subject.id] = subject, facts["pixel_hash"]
        return {"id": subject.id, "label": subject.label, "group": subject.group, **facts}

    def compute(self, network: Any, subjects: list[Item], loaded: list[Record]) -> list[Record]:
        return loaded

    def read_again(self, name: str) -> Tensor:
        item, known = self.seen[name]
        try:
            decoded = self.read(item)
            if pixel_hash(decoded.pixels) == known:
                return self.preprocessing.frame(decoded.pixels, decoded.space)
        except ImageError:
            pass
        raise HeatproofError(
            f"{name} vanished or changed during training. Put it back and run the command again."
        )


def read_images(
    read: Callable[[Item], Decoded],
    items: Sequence[Item],
    preprocessing: Preprocessing,
    terminal: Terminal,
) -> tuple[pd.DataFrame, Frames, list[Skipped]]:
    """A row for each readable item, its frames, and the items that could not be read."""
    stage = _Reading(read, preprocessing)
    jobs = [Job(item.id, item) for item in items]
    chunks = [jobs[at : at + _CHUNK] for at in range(0, len(jobs), _CHUNK)]
    records, skipped = [], []
    with terminal.progress("Reading images", len(jobs)) as advance:
        for chunk, outcomes in work_through(stage, None, chunks, READERS):
            for job, outcome in zip(chunk, outcomes, strict=True):
                if isinstance(outcome, Failure):
                    skipped.append(Skipped(job.key, outcome.reason))
                else:
                    records.append(outcome)
            advance(len(chunk))
    return pd.DataFrame(records), stage.frames, skipped
