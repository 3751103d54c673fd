"""What `train` puts after a network for grades, a number or --inputs."""

import torch
from torch import Tensor, nn


class Readout(nn.Module):
    """unit * (the network's scores + offsets).

    Cumulative logits are one score, with an offset for each step between grades. A number is
    learnt in standard deviations, which `unit` turns into the label's own units.
    """

    unit: Tensor

    def __init__(self, network: nn.Module, outputs: int) -> None:
        super().__init__()
        self.network = network
        self.offsets = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("unit", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return self.unit * (scores_of(self.network(x)) + self.offsets)


class ReadoutWithInputs(Readout):
    """The standardised inputs are weighed, and added to the network's scores."""

    centre: Tensor
    spread: Tensor

    def __init__(self, network: nn.Module, outputs: int, scores: int, inputs: int) -> None:
        super().__init__(network, outputs)
        self.input_weights = nn.Parameter(torch.zeros(inputs, scores))
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    def forward(self, x: Tensor, extra: Tensor) -> Tensor:  # type: ignore[override]
        standard = (extra - self.centre) / self.spread
        return super().forward(x) + self.unit * (standard @ self.input_weights)


def score_count(task: str | None, classes: int) -> int:
    """How many scores the network gives. A number has one class, its name."""
    return 1 if task == "ordinal" else _output_count(task, classes)


def with_readout(network: nn.Module, task: str | None, classes: int, inputs: int) -> nn.Module:
    """A classifier of images alone needs none."""
    outputs = _output_count(task, classes)
    if inputs:
        return ReadoutWithInputs(network, outputs, score_count(task, classes), inputs)
    return network if task is None else Readout(network, outputs)


def scores_of(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    return output[0] if isinstance(output, tuple) else output  # as MONAI's ViT gives


def _output_count(task: str | None, classes: int) -> int:
    return classes if task in (None, "regression") else classes - 1
