"""Stages in other processes. Workers compute, and only the command's own process writes."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import cloudpickle
import loky
import psutil
import torch

from heatproof.errors import HeatproofError, UsageError, first_line
from heatproof.runner.stage import Job, Outcome, Stage, work_through
from heatproof.terminal import Terminal

_RETRIES = 3
# One running and one waiting, so that a worker never waits for the command's process.
_CHUNKS_PER_WORKER = 2

# In a worker: the pickled openers of the models, and the networks opened so far.
_openers: list[bytes] = []
_networks: dict[int, Any] = {}
_open = ExitStack()


def packed(value: object) -> bytes:
    """Closures and a notebook's classes travel by value."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise UsageError(
            f"the model, method or data cannot be sent to workers: {first_line(error)}. "
            "Leave out --workers."
        ) from error


def _settle(openers: list[bytes], threads: int) -> None:
    torch.set_num_threads(threads)
    _openers[:] = openers


def _work(model: int, packed_stage: bytes, packed_chunk: bytes) -> list[Outcome] | HeatproofError:
    try:
        # Left to Ray, a task's arrays would arrive read-only.
        stage, chunk = cloudpickle.loads(packed_stage), cloudpickle.loads(packed_chunk)
        if stage.forwards and model not in _networks:
            _networks[model] = _open.enter_context(cloudpickle.loads(_openers[model])())
        threads = torch.get_num_threads()
        [(_, outcomes)] = work_through(stage, _networks.get(model), [chunk], threads)
    except HeatproofError as error:
        # Raised, it would reach the user wrapped in a remote traceback.
        return error
    return outcomes


@dataclass(frozen=True)
class Hosts:
    """Where workers run. `start` gives the numbered worker a process of its own."""

    count: int
    threads: int
    start: Callable[[int], Executor]
    # What a worker's death raises.
    death: type[Exception]


def _follow_parent(parent: int) -> None:
    def leave() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    # A command that is killed has no chance to stop its workers.
    threading.Thread(target=leave, daemon=True).start()


class _Killable(loky.ProcessPoolExecutor):
    def shutdown(self, wait: bool = True, kill_workers: bool = True) -> None:
        super().shutdown(wait, kill_workers)


def this_machine(workers: int | None, spread_over_gpus: bool) -> Hosts:
    cards = torch.cuda.device_count() if spread_over_gpus else 0
    count = workers or cards or 1
    threads = max(1, min(loky.cpu_count() // count, torch.get_num_threads()))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(card) for card in range(cards)]

    def start(number: int) -> Executor:
        # loky would take an opened model for a leak, and swap its worker for one that has none.
        environment = {"OMP_NUM_THREADS": str(threads), "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        if cards:
            environment["CUDA_VISIBLE_DEVICES"] = names[number % cards]
        return _Killable(1, initializer=_follow_parent, initargs=(os.getpid(),), env=environment)

    return Hosts(count, threads, start, BrokenExecutor)


class Pool:
    """Each worker opens a model once, when a stage first needs it."""

    def __init__(self, hosts: Hosts, openers: list[bytes], terminal: Terminal) -> None:
        self._hosts, self._openers, self._terminal = hosts, openers, terminal
        self._workers: dict[int, Executor] = {}

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].shutdown()

    def _submit(self, number: int, *arguments: Any) -> Future[Any]:
        try:
            if number not in self._workers:
                self._workers[number] = self._hosts.start(number)
                self._workers[number].submit(_settle, self._openers, self._hosts.threads)
            return self._workers[number].submit(_work, *arguments)
        except self._hosts.death as error:
            # It died while idle, which is then met like any other death.
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def execute(
        self, model: int, stage: Stage, chunks: Sequence[list[Job]]
    ) -> Iterator[tuple[list[Job], list[Outcome]]]:
        shared, deaths = packed(stage), [0] * len(chunks)
        waiting = list(reversed(range(len(chunks))))
        running: dict[Future[Any], tuple[int, int]] = {}
        while waiting or running:
            for turn in range(_CHUNKS_PER_WORKER):
                for number in range(self._hosts.count):
                    if waiting and sum(owner == number for owner, _ in running.values()) <= turn:
                        place = waiting.pop()
                        future = self._submit(number, model, shared, packed(chunks[place]))
                        running[future] = number, place
            done = wait(running, return_when=FIRST_COMPLETED).done
            ready = next(future for future in running if future in done)
            number, place = running.pop(ready)
            error = ready.exception()
            if isinstance(error, self._hosts.death) and deaths[place] < _RETRIES:
                self._terminal.say(
                    f"Worker {number + 1} died; a new one redoes its work.", "yellow"
                )
                deaths[place] += 1
                lost = [future for future, (owner, _) in running.items() if owner == number]
                waiting += [*(running.pop(future)[1] for future in lost), place]
                self._workers.pop(number).shutdown()
            elif error is not None:
                raise HeatproofError(
                    f"a worker failed on {chunks[place][0].name}: "
                    f"{first_line(getattr(error, 'cause', None) or error)}. Finished work is "
                    "kept; run the same command to resume."
                ) from error
            elif isinstance(outcomes := ready.result(), HeatproofError):
                raise outcomes
            else:
                yield chunks[place], outcomes
