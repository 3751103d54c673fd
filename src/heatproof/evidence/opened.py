"""A model that is open for a command: in this process, and again in each worker."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import cloudpickle
import numpy as np
import torch

from heatproof.data.labels.classes import distinct_names, match_classes, truths_of
from heatproof.data.labels.numbers import numbers_of, readings
from heatproof.errors import HeatproofError, UsageError, some
from heatproof.evidence.indexing import KEPT_FRAMES
from heatproof.evidence.options import Scope
from heatproof.flags import recorded
from heatproof.models.classifier import Classifier, Details, details, fingerprint, model_settings
from heatproof.models.network import Network, open_network
from heatproof.models.probe.behaviour import CONSTANT
from heatproof.models.run.hardware import PRECISIONS, Hardware
from heatproof.models.run.outputs import Decision, task_advice
from heatproof.runner.keys import code_version
from heatproof.runner.probes import model_responses
from heatproof.runner.responses import ProbeResponses
from heatproof.runner.workers import packed
from heatproof.task import Task

_GPU_SCALE = 48
_MOST_SCALE = 4


@dataclass(frozen=True)
class OpenModel:
    """`truths` is the class index of each of the data's labels; for a number, always 0."""

    details: Details
    task: Task
    truths: dict[str, int]
    network: Network
    # Everything that was chosen about it, as the manifest keeps it.
    settings: dict[str, Any]
    responses: ProbeResponses
    # What opens it in a worker; empty without workers.
    opener: bytes

    @property
    def warnings(self) -> list[str]:
        # Whether the output is constant shows on the data, where a probe could mislead.
        return [text for text in self.network.warnings if text != CONSTANT]

    @property
    def classes(self) -> list[str]:
        return list(self.task.classes)

    @cached_property
    def true_values(self) -> dict[str, float]:
        """Each label as a number, or as its grade counted from 0."""
        return {**self.truths} if self.task.has_classes else numbers_of(self.truths)

    def class_index(self, name: str | int | None) -> int | None:
        """The class that a user means by a label of the data, a name of the model or a number."""
        if name is None:
            return None
        if reason := self.task.without_classes(f"naming the class {name!r}"):
            raise UsageError(f"{reason} Leave that option out.")
        if str(name) in self.truths:
            return self.truths[str(name)]
        found = truths_of([str(name)], self.classes, self.task.positive, self.details.aliases)
        return found[str(name)]

    def class_names(self, indices: Any) -> np.ndarray:
        """Names for class indices, with None for -1."""
        return np.array([*self.classes, None], dtype=object)[np.asarray(indices, dtype=int)]

    @property
    def scale(self) -> float:
        """How many of its forwards take as long as one of 224 x 224 pixels on a CPU."""
        scale = min(_MOST_SCALE, 224**2 / float(np.prod(self.details.preprocessing.size)))
        return scale * (1 if self.network.device.type == "cpu" else _GPU_SCALE)


@contextmanager
def open_model(
    classifier: Classifier, labels: Iterable[str], hardware: Hardware, travels: bool, scope: Scope
) -> Iterator[OpenModel]:
    known, classes = details(classifier), distinct_names(classifier.classes)
    # Packed now: while it is open, the module holds stand-ins on this process's device.
    parcel = packed(_parcel(classifier, known)) if travels else b""
    with open_network(classifier, hardware) as network:
        task, truths = task_of(known, classes, network.has_one_logit, sorted(set(labels)), scope)
        network.decision = replace(network.decision, positive=task.positive)
        settings = model_settings(classifier) | recorded(hardware)
        settings |= {"classes": list(task.classes), "layer": network.layer_name}
        # Where this is not set, a threshold is the second class's.
        if known.threshold is not None and task.positive != 1:
            settings["threshold_for"] = task.positive
        responses = _responses(network, settings["model_weights"], hardware)
        reopen = partial(_reopen, parcel, hardware, network.decision, responses, code_version())
        opener = parcel and packed(reopen)
        try:
            yield OpenModel(known, task, truths, network, settings, responses, opener)
        finally:
            KEPT_FRAMES.clear()


def task_of(
    known: Details, classes: list[str], has_one_logit: bool, labels: list[str], scope: Scope
) -> tuple[Task, dict[str, int]]:
    """With the class of each label. A model that names no classes takes the labels' names."""
    if known.kind == "number":
        if scope.positive_class is not None or scope.negative_class:
            raise UsageError("a number has no positive or negative class. Leave that option out.")
        return Task.of_number(classes[0]), dict.fromkeys(numbers_of(labels), 0)
    try:
        return _task_of_classes(known, classes, has_one_logit, labels, scope)
    except UsageError as error:
        if known.kind != "classes" or len(labels) <= len(classes):
            raise
        if has_one_logit and sum(bool(readings(label)) for label in labels) > 2:
            raise UsageError(
                f"the model has one output, and the labels are {len(labels):,} different numbers. "
                "If it predicts that number, give --task regression."
            ) from error
        advice = "" if has_one_logit else task_advice(len(classes), len(labels))
        raise UsageError(f"{error}{advice}") from error


def _task_of_classes(
    known: Details, classes: list[str], has_one_logit: bool, labels: list[str], scope: Scope
) -> tuple[Task, dict[str, int]]:
    truths = {} if known.named else match_classes(labels, classes, named=False)
    if len(truths) == len(classes) == len(set(truths.values())):
        classes = sorted(truths, key=truths.__getitem__)

    def class_of(name: str, positive: int | None) -> int:
        return (truths if name in truths else truths_of([name], classes, positive, known.aliases))[
            name
        ]

    task = Task.of_classes(
        classes,
        class_of,
        positive_class=scope.positive_class,
        negative_classes=scope.negative_class,
        lone_output=1 if has_one_logit else None,
        finding=known.output is not None,
        threshold=known.threshold,
        kind=known.kind,
    )
    return task, truths or truths_of(labels, classes, task.positive, known.aliases)


def _responses(network: Network, weights: str, hardware: Hardware) -> ProbeResponses:
    return model_responses(network, weights, torch.finfo(PRECISIONS[hardware.precision]).eps)


def _parcel(classifier: Classifier, known: Details) -> Any:
    """A recipe goes with the weights as they are now. A model without one travels whole."""
    if known.recipe is None:
        return classifier
    state = classifier.module.state_dict().items()
    return known.recipe, {k: v.cpu() if torch.is_tensor(v) else v for k, v in state}


@contextmanager
def _reopen(
    parcel: bytes,
    hardware: Hardware,
    decision: Decision,
    responses: ProbeResponses,
    code: dict[str, str],
) -> Iterator[Network]:
    if other := [name for name, own in code_version().items() if code.get(name, own) != own]:
        raise HeatproofError(
            f"a worker has another version of {some(other)}. Install the same one on every node."
        )
    classifier = cloudpickle.loads(parcel)
    if not isinstance(classifier, Classifier):
        recipe, state = classifier
        classifier = recipe()
        # Any difference that is left shows below.
        classifier.module.load_state_dict(state, strict=False)
    with open_network(classifier, hardware) as network:
        network.decision = decision
        if not responses.matches(_responses(network, fingerprint(classifier), hardware)):
            raise HeatproofError(
                "a worker's model is not the run's: it was changed after loading, or its files "
                "changed on disk. Load it again, or leave out --workers."
            )
        yield network
