"""A model's head, and the features that go into it: an image's embedding.

The head is the last layer with weights, as a module or as a function. An ensemble has several.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from heatproof.models.run.graphs import Node, nearest_of

# A head on a flattened grid may take millions.
MOST_FEATURES = 8192

_CONVOLUTIONS = {functional.conv1d, functional.conv2d, functional.conv3d}
# Each takes the features and then the weights, from this place among its tensors.
_WITH_WEIGHTS = dict.fromkeys(
    (
        *_CONVOLUTIONS,
        *(functional.linear, torch.matmul, Tensor.matmul, Tensor.__matmul__),
        *(torch.mm, Tensor.mm, torch.mv, torch.einsum, torch.cdist),
    ),
    0,
) | {torch.addmm: 1}

# Their name in the state dict, or "" if the forward computes them; and their shape. Unlike a
# call's place in the forward, that holds for a model that loops over its batch.
Weights = tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Head:
    """It takes `rows` of `features` for each image, or no features that another does not take.

    The rows of all its calls, one after another, are laid out as (`outer`, images, any).
    """

    weights: Weights
    name: str
    features: int
    rows: int
    outer: int


@dataclass(frozen=True)
class _Call:
    weights: Weights
    source: Node  # of its features; None unless they depend on the image
    node: Node
    features: int
    outputs: int
    summary: Tensor  # one number for each row of features


class _WeightedCalls(TorchFunctionMode, ABC):
    """Hands each call that applies weights to `on_call`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        named = chain(module.named_parameters(), module.named_buffers())
        self._names = {id(tensor): name for name, tensor in named}

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **kwargs or {})
        # Tensors inside `vmap` cannot be kept.
        if func in _WITH_WEIGHTS and not torch._C._functorch.is_batchedtensor(output):
            tensors = [one for one in (*args, *(kwargs or {}).values()) if isinstance(one, Tensor)]
            x, weight, *_ = *tensors[_WITH_WEIGHTS[func] :], None, None
            if x is None or weight is None or weight.requires_grad:
                return output
            # An einsum may keep its features on any axis.
            if x.is_floating_point() and x.numel() and (func is not torch.einsum or x.ndim == 2):
                name = self._names.get(id(weight)) or self._names.get(id(weight._base), "")
                grid_rank = weight.ndim - 2 if func in _CONVOLUTIONS else 0
                self.on_call((name, tuple(weight.shape)), x, output, grid_rank)
        return output

    @abstractmethod
    def on_call(self, weights: Weights, x: Tensor, output: Tensor, grid_rank: int) -> None: ...


def _as_rows(x: Tensor, output: Tensor, grid_rank: int) -> Tensor:
    """A call's input as (rows, features). A convolution's is averaged over the grid, unless the
    kernel covers that."""
    x = x.detach()
    if grid_rank and math.prod(output.shape[-grid_rank:]) > 1:
        x = x.flatten(-grid_rank).mean(-1, dtype=torch.float32)
    elif grid_rank:
        x = x.flatten(-grid_rank - 1)
    return x.reshape(-1, x.shape[-1]).float()


class HeadFinder(_WeightedCalls):
    """Watches the forward of a frozen module on copies of one image that requires a gradient."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self._calls: list[_Call] = []

    def on_call(self, weights: Weights, x: Tensor, output: Tensor, grid_rank: int) -> None:
        rows = _as_rows(x, output, grid_rank)
        outputs = weights[1][0] if grid_rank else output.numel() // len(rows)
        summary = rows @ torch.linspace(1, 2, rows.shape[1], device=rows.device)
        call = _Call(weights, x.grad_fn, output.grad_fn, rows.shape[1], outputs, summary)
        self._calls.append(call)

    def heads(
        self, scores: Tensor, makers: dict[Node, str], outer_of: Callable[[Tensor], int | None]
    ) -> list[Head]:
        """Those that give the scores, or else the last layer with weights, whatever it gives.

        `makers` names the module that gave each node, and `outer_of` finds a layout.
        """
        nearest = nearest_of(scores.grad_fn, {call.node for call in self._calls})
        last = [call for call in self._calls if call.node in nearest]
        side_by_side = sum(call.outputs for call in last) == scores.shape[1]
        giving = [call for call in last if side_by_side or call.outputs == scores.shape[1]]
        heads: dict[Weights, Head] = {}
        for call in giving or last[-1:] or self._calls[-1:]:
            if head := self._head(call, len(scores), outer_of):
                heads.setdefault(
                    call.weights, replace(head, name=head.name or makers.get(call.node, ""))
                )
        sources = {call.weights: call.source for call in giving}
        # Heads of several findings share their features, which are then kept once.
        first = {sources.get(weights): weights for weights in reversed(heads)}
        return [
            head if weights in first.values() else replace(head, features=0)
            for weights, head in heads.items()
        ]

    def middle(self, images: int, outer_of: Callable[[Tensor], int | None]) -> Head | None:
        """The layer with weights that lies half-way through the forward."""
        calls = [call for call in self._calls if call.source is not None]
        if len(calls) < 3:
            return None
        # The wider of two, since either may be the narrow part of a block.
        half = len(calls) // 2
        call = max(calls[half], calls[half - 1], key=lambda call: call.features)
        return self._head(call, images, outer_of)

    def _head(
        self, call: _Call, images: int, outer_of: Callable[[Tensor], int | None]
    ) -> Head | None:
        alike = [other for other in self._calls if other.weights == call.weights]
        summary = torch.cat([other.summary for other in alike])
        # Rows that belong to no image could not be told from the others later.
        if len({other.source is None for other in alike}) > 1 or len(summary) % images:
            return None
        name, rows = call.weights[0].removesuffix(".weight"), len(summary) // images
        return Head(call.weights, name, call.features, rows, outer_of(summary) or 1)


class HeadInputs(_WeightedCalls):
    """Keeps what goes into these `layers` during a forward."""

    def __init__(self, module: nn.Module, layers: Sequence[Head]) -> None:
        super().__init__(module)
        self._rows: dict[Weights, list[Tensor]] = {
            one.weights: [] for one in layers if one.features
        }

    def on_call(self, weights: Weights, x: Tensor, output: Tensor, grid_rank: int) -> None:
        if weights in self._rows:  # The next operation may work in place.
            self._rows[weights].append(_as_rows(x, output, grid_rank).clone())

    def embeddings(self, heads: Sequence[Head], scores: Tensor) -> Tensor:
        """(N, F): each head's input, averaged over an image's tokens, slices or views.

        A model with no weights has only its `scores`.
        """
        parts = [self._of(head, len(scores), scores.device) for head in heads if head.features]
        joined = torch.cat(parts, 1) if parts else scores
        if joined.shape[1] > MOST_FEATURES:
            step = math.ceil(joined.shape[1] / MOST_FEATURES)
            return functional.avg_pool1d(joined, step, ceil_mode=True)
        return joined

    def _of(self, head: Head, count: int, device: torch.device) -> Tensor:
        """NaN if the forward took another way than for the probe, as an early exit does."""
        calls = self._rows[head.weights]
        if not calls or sum(map(len, calls)) != head.rows * count:
            return torch.full((count, head.features), math.nan, device=device)
        return torch.cat(calls).reshape(head.outer, count, -1, head.features).mean((0, 2))
