"""What an analysis hands to the runner: subjects in, one record each."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar

from heatproof.errors import ImageError
from heatproof.store.parts import Record


@dataclass(frozen=True, slots=True)
class Job:
    key: str
    subject: Any

    @property
    def name(self) -> str:
        """What a failure is listed under."""
        return str(self.subject.name)

    def images(self, record: Record) -> list[tuple[str, str]]:
        """The pixel hash and the id of each image that its record was made from."""
        if "pixel_hash" in record:  # The image was read for the first time.
            return [(record["pixel_hash"], self.name)]
        return sorted(set(_images_in(self.subject)))


def _images_in(value: Any) -> Iterator[tuple[str, str]]:
    if hasattr(value, "pixel_hash"):
        yield value.pixel_hash, value.name
    elif isinstance(value, tuple | list):
        for entry in value:
            yield from _images_in(entry)
    elif is_dataclass(value):
        yield from _images_in([getattr(value, one.name) for one in fields(value) if one.compare])


@dataclass(frozen=True)
class Failure:
    """Why a job has no record. It is not stored, so the next run tries again."""

    reason: str


Outcome = Record | Failure
NOT_FINITE = Failure("the model gave NaN or infinity for it.")


class Stage(ABC):
    """A frozen dataclass, as each of its subjects is; a subject also has a `name`.

    It may use nothing but their fields and the network, since a record's key is made of those.
    A worker may be the one to run it.
    """

    # Whether it reads the run folder, which workers may not see.
    stays_here: ClassVar[bool] = False
    # Of one that needs no network: how many subjects are a few seconds of work.
    per_part: ClassVar[int] = 256

    @property
    @abstractmethod
    def name(self) -> str:
        """The folder under parts/ that holds the records."""

    @property
    def forwards(self) -> float:
        """The rough cost of one subject, in forwards of one image; 0 if it needs no network."""
        return 1

    @property
    def inputs(self) -> int:
        """How many images `load` gives for one subject, where that should bound a part."""
        return 1

    def cases(self, subject: Any) -> Sequence[Any]:
        """The images whose mean second input the network gets, if it takes one."""
        return getattr(subject, "tiles", None) or [getattr(subject, "image", subject)]

    @abstractmethod
    def load(self, subject: Any) -> Any:
        """Read one subject's files, in a thread while the model is busy. May raise ImageError."""

    @abstractmethod
    def compute(self, network: Any, subjects: list[Any], loaded: list[Any]) -> Sequence[Outcome]:
        """One outcome for each subject, in order."""


def work_through(
    stage: Stage, network: Any, chunks: Sequence[list[Job]], threads: int
) -> Iterator[tuple[list[Job], list[Outcome]]]:
    """Compute each chunk while the next one is read."""

    def load(job: Job) -> Any:
        try:
            return stage.load(job.subject)
        except ImageError as error:
            return Failure(str(error))

    def start(position: int) -> list[Future[Any]]:
        chunk = chunks[position] if position < len(chunks) else []
        return [pool.submit(load, job) for job in chunk]

    pool = ThreadPoolExecutor(threads)
    try:
        reading = start(0)
        for position, chunk in enumerate(chunks):
            outcomes = [future.result() for future in reading]
            reading = start(position + 1)
            good = [at for at, loaded in enumerate(outcomes) if not isinstance(loaded, Failure)]
            if good:
                subjects = [chunk[at].subject for at in good]
                computed = _compute(stage, network, subjects, [outcomes[at] for at in good])
                for at, outcome in zip(good, computed, strict=True):
                    outcomes[at] = outcome
            yield chunk, outcomes
    finally:
        pool.shutdown(cancel_futures=True)


def _compute(
    stage: Stage, network: Any, subjects: list[Any], loaded: list[Any]
) -> Sequence[Outcome]:
    if network is None or network.extra is None or not stage.forwards:
        return stage.compute(network, subjects, loaded)
    import torch

    # One at a time, so that no stage has to keep a second input in step with its rows.
    outcomes: list[Outcome] = []
    for subject, inputs in zip(subjects, loaded, strict=True):
        extra = torch.tensor([case.extra for case in stage.cases(subject)]).mean(0)
        outcomes += stage.compute(network.given(extra), [subject], [inputs])
    return outcomes
