"""What an analysis hands to the runner: tasks in, one record each."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from heatproof.errors import ImageError
from heatproof.runs.parts import Record


@dataclass(frozen=True, slots=True)
class Task:
    """`key` must change whenever the record would; `name` is what a failure is listed under."""

    key: str
    name: str
    subject: Any


@dataclass(frozen=True)
class Failure:
    """Why a task has no record. It is not stored, so the next run tries again."""

    reason: str


Outcome = Record | Failure


class Stage(ABC):
    """Must be picklable: a worker may be the one to run it."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The folder under parts/ that holds the records."""

    @property
    def forwards(self) -> float:
        """The rough cost of one task, in forwards of one image. It sets the size of a part."""
        return 1

    @abstractmethod
    def load(self, subject: Any) -> Any:
        """Read one task's files. Runs in a thread while the model is busy; may raise ImageError."""

    @abstractmethod
    def compute(self, network: Any, subjects: list[Any], loaded: list[Any]) -> Sequence[Outcome]:
        """One outcome for each subject, in order."""


def work_through(
    stage: Stage, network: Any, chunks: Sequence[list[Task]], threads: int
) -> Iterator[tuple[list[Task], list[Outcome]]]:
    """Compute each chunk while the next one is read."""

    def load(task: Task) -> Any:
        try:
            return stage.load(task.subject)
        except ImageError as error:
            return Failure(str(error))

    def start(position: int) -> list[Future[Any]]:
        chunk = chunks[position] if position < len(chunks) else []
        return [pool.submit(load, task) for task in chunk]

    pool = ThreadPoolExecutor(threads)
    try:
        reading = start(0)
        for position, chunk in enumerate(chunks):
            outcomes = [future.result() for future in reading]
            reading = start(position + 1)
            good = [at for at, loaded in enumerate(outcomes) if not isinstance(loaded, Failure)]
            if good:
                subjects = [chunk[at].subject for at in good]
                computed = stage.compute(network, subjects, [outcomes[at] for at in good])
                for at, outcome in zip(good, computed, strict=True):
                    outcomes[at] = outcome
            yield chunk, outcomes
    finally:
        pool.shutdown(cancel_futures=True)
