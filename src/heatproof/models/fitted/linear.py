"""A fitted head as one matrix and one bias, however it came."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from heatproof.errors import UsageError

# Of the largest output. Some steps round to float32 on their way.
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class FittedHead:
    """`weights` (outputs, features) and `bias` (outputs) take features that are scaled to length
    1 if `unit`. `task` is as for `WithHead`. A scaler remembers the features' `moments`: their
    mean and deviation."""

    weights: np.ndarray
    bias: np.ndarray
    classes: tuple[str, ...] | None = None
    task: str | None = None
    unit: bool = False
    moments: tuple[np.ndarray, np.ndarray] | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (np.isfinite(self.weights).all() and np.isfinite(self.bias).all()):
            raise UsageError("the head holds numbers that are not finite; fit it again.")

    def layer(self) -> nn.Linear:
        layer = nn.utils.skip_init(nn.Linear, *self.weights.shape[::-1])
        layer.load_state_dict(
            {"weight": torch.tensor(self.weights), "bias": torch.tensor(self.bias)}
        )
        return layer.eval()

    def with_layer(self, layer: nn.Linear, note: str) -> "FittedHead":
        """Further training may have moved the features too, so their moments are dropped."""
        weights, bias = (one.detach().numpy() for one in (layer.weight, layer.bias))
        return replace(self, weights=weights, bias=bias, moments=None, notes=(*self.notes, note))


def not_linear(name: str) -> UsageError:
    return UsageError(
        f"the head is not linear because of {name}, so it cannot become part of the network. "
        "Fit a linear one, such as a LogisticRegression, or have `heatproof train --frozen` fit it."
    )


def measured(
    function: Callable[[np.ndarray], np.ndarray], width: int, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias of a function of rows (N, width), which is refused by its `name`
    unless it is linear at every scale."""

    def outputs(rows: np.ndarray) -> np.ndarray:
        return np.asarray(function(rows.copy()), float).reshape(len(rows), -1)

    scales = np.logspace(-2, 2, 5)[:, None]
    rows = np.random.default_rng(0).normal(size=(len(scales), width)) * scales
    try:
        with np.errstate(all="ignore"):
            bias = outputs(np.zeros((1, width)))[0]
            # A cheap test first: a step that multiplies features gives too many to take whole.
            along = outputs(rows) - bias
            if not _agree(along, 2 * (outputs(rows / 2) - bias), bias):
                raise not_linear(name)
            weights = (outputs(np.eye(width)) - bias).T
    except (TypeError, ValueError) as error:  # It takes only some numbers, as a logarithm does.
        raise not_linear(name) from error
    if not weights.any() or not _agree(along, rows @ weights.T, bias):
        raise not_linear(name)
    return weights, bias


def _agree(first: np.ndarray, second: np.ndarray, bias: np.ndarray) -> bool:
    sizes = np.abs(first).max(1) + np.abs(bias).max()
    return bool((np.abs(first - second).max(1) <= _TOLERANCE * sizes).all())
