"""Runs a stage's missing tasks, here or on workers, and commits them in parts."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from heatproof.pipeline.stage import Failure, Outcome, Stage, Task, work_through
from heatproof.runs.folder import RunFolder
from heatproof.runs.parts import Parts
from heatproof.terminal import Voice

Executor = Callable[[Stage, Sequence[list[Task]]], Iterator[tuple[list[Task], list[Outcome]]]]

# A part is a few seconds of work, and its inputs fit in memory twice.
_FORWARDS_PER_PART = 256
_MOST_PER_PART = 128
_UNLOADED_PER_PART = 256


def in_process(network: Any) -> Executor:
    threads = min(8, os.cpu_count() or 1)
    # Beside a model on the CPU, more readers would only take its cores.
    if network is not None and network.device.type == "cpu":
        threads = max(1, threads // 4)
    return lambda stage, chunks: work_through(stage, network, chunks, threads)


@dataclass
class Runner:
    folder: RunFolder
    execute: Executor
    voice: Voice
    # How many times larger parts may be than on a CPU with 224 x 224 inputs.
    scale: float = 1
    # Sets a second model's stages apart.
    prefix: str = ""
    skipped: dict[str, str] = field(default_factory=dict)

    def run(self, stage: Stage, tasks: Sequence[Task], title: str) -> Parts:
        parts = Parts(self.folder, self.prefix + stage.name)
        for path in parts.damaged:
            self.voice.say(f"{path} is damaged; its work is done again.", "yellow")
            path.unlink()
        size = self._part_size(stage)
        # Cut before leaving out what is done, so a resumed run batches as an unbroken one did.
        cuts = (tasks[at : at + size] for at in range(0, len(tasks), size))
        chunks = [left for cut in cuts if (left := [t for t in cut if t.key not in parts])]
        done = len(tasks) - sum(map(len, chunks))
        with self.voice.progress(title, len(tasks), done) as advance:
            for chunk, outcomes in self.execute(stage, chunks) if chunks else ():
                records = {}
                for task, outcome in zip(chunk, outcomes, strict=True):
                    if isinstance(outcome, Failure):
                        self.skipped.setdefault(task.name, outcome.reason)
                    else:
                        records[task.key] = outcome
                parts.add(records)
                advance(len(chunk))
        return parts

    def _part_size(self, stage: Stage) -> int:
        if not stage.forwards:
            return _UNLOADED_PER_PART
        size = min(_FORWARDS_PER_PART / stage.forwards, _MOST_PER_PART) * self.scale
        return max(1, min(int(size), 4 * _MOST_PER_PART))
