"""Runs a stage where records are missing, here or on workers, and commits them in parts."""

import ctypes
import math
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

import pandas as pd

from heatproof.errors import HeatproofError
from heatproof.runner.keys import Keys, unkeyed
from heatproof.runner.stage import Failure, Job, Outcome, Stage, work_through
from heatproof.store.folder import RunFolder
from heatproof.store.parts import MADE_FROM, Parts, Record
from heatproof.terminal import Terminal

Executor = Callable[[Stage, Sequence[list[Job]]], Iterator[tuple[list[Job], list[Outcome]]]]

# A part is a few seconds of work, and its inputs are in memory three times: as read, as
# stacked, and those of the next part.
_FORWARDS_PER_PART = 96
_INPUTS_PER_PART = 48
_MOST_PER_PART = 512


def in_process(network: Any) -> Executor:
    threads = min(8, os.cpu_count() or 1)
    # Beside a model at work on the CPU, more readers would only take its cores.
    beside = max(1, threads // 4) if network and network.device.type == "cpu" else threads
    return lambda stage, chunks: work_through(
        stage, network, chunks, beside if stage.forwards else threads
    )


@dataclass(frozen=True, slots=True)
class Stored:
    """One record, for the subject of a later stage."""

    key: str
    parts: Parts = unkeyed()

    def read(self) -> Record:
        return self.parts.record(self.key)


@dataclass(frozen=True)
class Records:
    """A stage's results, each under its subject's position. A subject that failed has none."""

    _parts: Parts
    _keys: list[str]
    _failure: str | None

    def table(self) -> pd.DataFrame:
        """All but the arrays."""
        return self._parts.table(self._keys).drop(columns="key")

    def stored(self) -> dict[int, Stored]:
        places = enumerate(self._keys)
        return {place: Stored(key, self._parts) for place, key in places if key in self._parts}

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        """A file at a time, so not in the subjects' order."""
        places = defaultdict(list)
        for place, key in enumerate(self._keys):
            places[key].append(place)
        for key, record in self._parts.records(places):
            yield from ((place, record) for place in places[key])

    def or_fail(self, problem: str, error: type[HeatproofError] = HeatproofError) -> "Records":
        """These records, unless every subject failed."""
        if self._failure and not any(key in self._parts for key in self._keys):
            raise error(f"{problem}; {self._failure}")
        return self


@dataclass(frozen=True)
class Runner:
    """The one way to run a stage."""

    folder: RunFolder
    terminal: Terminal
    execute: Executor = field(default_factory=lambda: in_process(None))
    keys: Keys = field(default_factory=Keys)
    # Changes whenever the network's answers would.
    model: str = ""
    # How many times larger parts may be than on a CPU with 224 x 224 inputs.
    scale: float = 1
    # Sets a second model's stages apart.
    prefix: str = ""
    skipped: dict[str, str] = field(default_factory=dict)

    def run(self, stage: Stage, subjects: Iterable[Any], title: str) -> Records:
        parts = self._parts(self.prefix + stage.name)
        subjects, failure = list(subjects), None
        keys = self.keys.of(stage, self.model if stage.forwards else "", subjects)
        jobs = list(map(Job, keys, subjects))
        execute = in_process(None) if stage.stays_here else self.execute
        count = math.ceil(len(jobs) / self._part_size(stage))
        count += count % 2 if count > 1 else 0  # so that two workers end together
        # Cut before leaving out what is done, so a resumed run batches as an unbroken one did.
        cuts = (
            jobs[len(jobs) * at // count : len(jobs) * (at + 1) // count] for at in range(count)
        )
        chunks = [left for cut in cuts if (left := [job for job in cut if job.key not in parts])]
        done = len(jobs) - sum(map(len, chunks))
        # Touching the memory again takes a moment, which a short stage would feel.
        tidy = _return_freed_memory if len(chunks) > 1 else lambda: None
        tidy()
        with self.terminal.progress(title, len(jobs), done, stage.forwards) as advance:
            for chunk, outcomes in execute(stage, chunks) if chunks else ():
                records = {}
                for job, outcome in zip(chunk, outcomes, strict=True):
                    if isinstance(outcome, Failure):
                        self.skipped.setdefault(job.name, outcome.reason)
                        failure = failure or f"{job.name}: {outcome.reason}"
                    else:
                        records[job.key] = outcome | {MADE_FROM: job.images(outcome)}
                parts.add(records)
                advance(len(chunk))
        tidy()
        return Records(parts, keys, failure)

    @cached_property
    def _parts(self) -> Callable[[str], Parts]:
        """Opening a stage's parts reads them all, and one stage may run for many methods."""
        return lru_cache(maxsize=2)(partial(_sound_parts, self.folder, self.terminal))

    def _part_size(self, stage: Stage) -> int:
        if not stage.forwards:
            return max(1, int(stage.per_part * min(1, self.scale)))
        size = min(_FORWARDS_PER_PART / stage.forwards, _INPUTS_PER_PART / stage.inputs)
        return max(1, min(int(size * self.scale), _MOST_PER_PART))


def _return_freed_memory() -> None:
    """glibc keeps the holes that one kind of work leaves, though the next kind cannot fill them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _sound_parts(folder: RunFolder, terminal: Terminal, stage: str) -> Parts:
    parts = Parts(folder, stage)
    for path in parts.damaged:
        terminal.say(f"{path} is damaged; its work is done again.", "yellow")
        path.unlink()
    return parts
