"""What is learnt: classes, grades or a number, each with its loss and its measure of error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.data.labels.numbers import numbers_of
from heatproof.data.labels.quantities import grades_in_order
from heatproof.errors import UsageError, some
from heatproof.models.run.outputs import Decision
from heatproof.models.run.readout import Readout, ReadoutWithInputs, with_readout
from heatproof.task import KINDS

# The value of `train --task` that only says that numbers name classes.
CLASSES = "classes"
# With more different numbers than this, the labels are likelier a measurement than classes.
_MOST_NUMBERED = 20
_STRATA = 5


@dataclass(frozen=True)
class Objective:
    """`task` is a value of `--task`, or None for classes. `spread` is a number's deviation."""

    task: str | None = None
    spread: float = 1

    @property
    def measure(self) -> str:
        """What an epoch is chosen by. The error is the mean absolute one, in grades or units."""
        return "accuracy" if self.task is None else "error"

    def loss(self, outputs: Tensor, truths: Tensor) -> Tensor:
        if self.task == "regression":
            return ((outputs[:, 0] - truths) / self.spread).square().mean()
        if self.task == "ordinal":
            above = truths[:, None] > torch.arange(outputs.shape[1], device=truths.device)
            summed = functional.binary_cross_entropy_with_logits(
                outputs, above.to(outputs), reduction="sum"
            )
            return summed / len(truths)
        # CORN's loss is the likelihood of the true grade.
        return functional.cross_entropy(self._logits(outputs), truths)

    def marks(self, outputs: Tensor, truths: Tensor) -> list[float]:
        """Each image's `measure`."""
        said = outputs[:, 0] if self.task == "regression" else self._logits(outputs).argmax(1)
        return (said == truths if self.task is None else (said - truths).abs()).tolist()

    def _logits(self, outputs: Tensor) -> Tensor:
        return outputs if self.task is None else Decision(task=self.task).logits(outputs)


@dataclass(frozen=True)
class Targets:
    """`names` are the classes in the model's order, or the number's name. `truths` has each
    label's place among them, or its value."""

    task: str | None
    names: list[str]
    truths: Mapping[str, float]

    def describe(self) -> str:
        if self.task == "regression":
            values = self.truths.values()
            return f"{self.names[0]} from {min(values):g} to {max(values):g}"
        kind = "classes" if self.task is None else "grades"
        return f"{len(self.names):,} {kind}: {some(self.names, 12)}"

    def strata(self, labels: Sequence[str]) -> list[str]:
        """What both sides of a split must share: the classes, or a number's fifths."""
        if self.task != "regression":
            return list(labels)
        values = [self.truths[label] for label in labels]
        edges = np.quantile(values, np.arange(1, _STRATA) / _STRATA)
        return list(map(str, np.digitize(values, edges)))


def read_targets(
    task: str | None,
    training: Sequence[str],
    validation: Sequence[str],
    stated: Sequence[str] | None,
    column: str,
) -> Targets:
    """From the labels of both splits, the user's --classes and the name of the labels' column."""
    if task not in (None, CLASSES, *KINDS):
        raise UsageError(f"unknown task {task!r}; use {', '.join(KINDS)} or {CLASSES}.")
    labels = sorted(set(training))
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labelled images"
        raise UsageError(
            f"there is nothing to learn: the training data has {found}. "
            "Give a folder for each class, or a label file."
        )
    if task == "regression":
        if stated is not None and len(stated) != 1:
            raise UsageError("a number has no classes; leave --classes out, or give it one name.")
        return Targets(task, list(stated or [column]), numbers_of([*labels, *validation]))
    if task is None and stated is None:
        _refuse_measurements(labels)
    if unknown := set(validation) - set(labels):
        raise UsageError(
            f"the validation split has classes that the training split lacks "
            f"({some(sorted(unknown))}). Correct the labels, or remove those images."
        )
    task = None if task == CLASSES else task
    if stated is not None and sorted(stated) != labels:
        raise UsageError(
            f"--classes names {some(stated, 12)}, and the training labels are {some(labels, 12)}. "
            "Give each of those once, in the order that the model is to have."
        )
    names = list(stated or (labels if task is None else grades_in_order(labels)))
    return Targets(task, names, {name: place for place, name in enumerate(names)})


def _refuse_measurements(labels: Sequence[str]) -> None:
    try:
        values = numbers_of(labels)
    except UsageError:
        return
    if len(values) > _MOST_NUMBERED:
        raise UsageError(
            f"the labels are {len(labels):,} different numbers, from {min(values.values()):g} to "
            f"{max(values.values()):g}. Give --task regression if they measure something, "
            f"--task ordinal if they are grades, or --task {CLASSES} if they only name classes."
        )


def untrained(
    network: nn.Module,
    targets: Targets,
    train: Mapping[str, float],
    extras: Mapping[str, Sequence[float]],
) -> tuple[nn.Module, Objective]:
    """`network` as a whole model, which starts at the average of the `train` labels."""
    truths = np.array(list(train.values()))
    inputs = torch.tensor([extras.get(name, ()) for name in train], dtype=torch.float64)
    model = with_readout(network, targets.task, len(targets.names), inputs.shape[1])
    spread = (float(np.std(truths)) or 1) if targets.task == "regression" else 1
    if isinstance(model, ReadoutWithInputs):
        deviations = inputs.std(0, correction=0)
        model.centre.copy_(inputs.mean(0))
        model.spread.copy_(deviations.where(inputs.amax(0) > inputs.amin(0), 1))
    if isinstance(model, Readout) and targets.task is not None:
        model.unit.fill_(spread)
        model.offsets.data.copy_(torch.tensor(_average(targets, truths) / spread))
    return model, Objective(targets.task, spread)


def _average(targets: Targets, truths: np.ndarray) -> np.ndarray:
    """The outputs of a model that has learnt nothing else."""
    if targets.task == "regression":
        return truths.mean(keepdims=True)
    counts = np.bincount(truths.astype(int), minlength=len(targets.names))
    below = counts.cumsum()[:-1]
    return np.log((len(truths) - below) / (below if targets.task == "ordinal" else counts[:-1]))
