"""The stage behind every analysis that draws one map of one image and then measures it."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from heatproof.jobs.context import Context
from heatproof.methods.arguments import noise_seed
from heatproof.methods.explaining import attribute
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.pipeline.indexing import Loader, Source
from heatproof.pipeline.predicting import NOT_FINITE
from heatproof.pipeline.stage import Outcome, Stage, Task
from heatproof.seeds import digest


@dataclass(frozen=True, slots=True)
class Question:
    """An image and the class to explain."""

    source: Source
    target: int


@dataclass(frozen=True)
class MapStage(Stage):
    """With no method, `measure` gets no map and scores the analysis's control instead."""

    loader: Loader
    method: Method | None
    seed: int

    @property
    def forwards(self) -> float:
        return self.method.forwards if self.method else 1

    def load(self, subject: Question) -> tuple[Tensor, Any]:
        """The network's input, and anything else that `measure` needs."""
        return self.loader.input(subject.source), None

    @abstractmethod
    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Outcome:
        """`raw` is at the method's own grid."""

    def compute(
        self, network: Network, subjects: list[Question], loaded: list[tuple[Tensor, Any]]
    ) -> list[Outcome]:
        maps: list[Tensor | None] = [None] * len(subjects)
        if self.method:
            x = torch.stack([inputs for inputs, _ in loaded])
            targets = torch.tensor([question.target for question in subjects])
            seeds = [noise_seed(self.seed, question.source.pixel_hash) for question in subjects]
            maps = list(attribute(network, self.method, x, targets, seeds).maps)
        return [
            self.measure(network, question, inputs, raw)
            if raw is None or raw.isfinite().all()
            else NOT_FINITE
            for question, inputs, raw in zip(subjects, loaded, maps, strict=True)
        ]


def questions(
    context: Context, ids: Iterable[str], targets: Iterable[int], method: Method | None
) -> list[Task]:
    return [
        Task(digest(task.key, target), task.name, Question(task.subject, int(target)))
        for task, target in zip(
            context.tasks(ids, method and method.fingerprint), targets, strict=True
        )
    ]
