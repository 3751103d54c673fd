"""LRP's rules for layers, as changes to single operations.

Autograd carries relevance divided by activation. In that form ReLU, pooling, reshaping,
scaling, dropout and residual sums already share relevance in proportion, so only layers with
weights, normalisations and smooth activations need a rule.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

EPSILON = 1e-9
GAMMA = 0.25
_NOTHING = 1e-20

Layer = Callable[[Tensor, Tensor], Tensor]


@dataclass
class ForwardState:
    """What the rules of one forward have in common.

    `attends` is known only once the forward is over, so rules read it on the way back.
    """

    rows: int
    attends: bool = False
    # Torch's own transformers may put the tokens before the batch.
    may_transpose: bool = False
    # For each bias or other constant, the relevance (rows,) that it kept.
    kept: list[Tensor] = field(default_factory=list)

    def keep(self, relevance: Tensor) -> None:
        second = relevance.ndim == 3 and relevance.shape[1] == self.rows != len(relevance)
        # Otherwise a first axis that is a multiple of the rows holds each image's windows.
        if second and (self.may_transpose or len(relevance) % self.rows):
            relevance = relevance.transpose(0, 1)
        self.kept.append(relevance.reshape(self.rows, -1).sum(1))


class Rule(ABC):
    """The next operation may work in place, so a rule copies what it needs later."""

    @abstractmethod
    def note(self, x: Tensor, output: Tensor) -> None:
        """See the forward."""

    @abstractmethod
    def __call__(self, gradient: Tensor) -> Tensor:
        """From relevance over activation at the output to the same at the input."""


class Share(torch.autograd.Function):
    """Gives `output()`; backwards, `rule` stands in for its gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, output: Callable[[], Tensor], rule: Rule) -> Tensor:
        result = output().detach()  # a view could not be changed in place
        rule.note(x.detach().float(), result.float())
        ctx.rule, ctx.shape = rule, result.shape
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, None, None]:
        return None if gradient is None else ctx.rule(gradient.float()), None, None


class Sigmoid(Share):
    """The same, under the name by which a gate is known in autograd's graph."""


class Unchanged(Rule):
    """Each input element gets the relevance of the output element in its place."""

    def note(self, x: Tensor, output: Tensor) -> None:
        self._ratio = _divide(output, x)

    def __call__(self, gradient: Tensor) -> Tensor:
        return gradient * self._ratio


@dataclass
class LayerNorm(Rule):
    """Relevance passes unchanged; in a model with attention, only through the division.

    As in AttnLRP, the centring and the scale are then a linear layer, whose bias keeps its share.
    Passed on unchanged, relevance would land on sums near zero, and grow from block to block.
    """

    state: ForwardState
    rank: int
    weight: Tensor | None
    bias: Tensor | None
    epsilon: float

    def note(self, x: Tensor, output: Tensor) -> None:
        self._x, self._ratio = x.clone(), _divide(output, x)

    def __call__(self, gradient: Tensor) -> Tensor:
        if not self.state.attends:
            return gradient * self._ratio
        if self.bias is not None:
            self.state.keep(gradient * self.bias)
        axes = tuple(range(-self.rank, 0))
        spread = (self._x.var(axes, correction=0, keepdim=True) + self.epsilon).sqrt()
        scaled = gradient if self.weight is None else gradient * self.weight
        return (scaled - scaled.mean(axes, keepdim=True)) / spread


@dataclass
class Affine(Rule):
    """The epsilon rule: R_i = sum_j x_i w_ij R_j / (z_j + epsilon sign z_j).

    z includes the bias, which so keeps a share. Without it, evidence for a class would turn
    negative wherever the bias decides the sign of z.
    """

    state: ForwardState

    def note(self, x: Tensor, output: Tensor) -> None:
        self._x, self._sums = x.clone(), output.clone()

    def _shares(self, gradient: Tensor, margin: Tensor | float = 0) -> Tensor:
        """R_j over z_j, with z_j moved away from zero by epsilon and `margin`."""
        sizes = self._sums.abs()
        return gradient * (sizes / (sizes + (margin + EPSILON)))


@dataclass
class AffineNorm(Affine):
    """For a batch norm that follows a linear layer."""

    layer: Callable[[Tensor], Tensor]

    def __call__(self, gradient: Tensor) -> Tensor:
        with torch.enable_grad():
            biases = self.layer(zeros := torch.zeros_like(self._x, requires_grad=True))
        shares = self._shares(gradient)
        self.state.keep(shares * biases.detach())
        return torch.autograd.grad(biases, zeros, shares)[0]


@dataclass
class Linear(Affine):
    """Epsilon; but gamma in a transformer's feed-forward layers, whose gradients are noisy.

    Under gamma, each term t of a sum counts 1 + gamma times if it has the sign s of that sum.
    That is in proportion to t + s |t| gamma / (2 + gamma), which needs no split of the weights.
    """

    weight: Tensor
    bias: Tensor | None
    projects: bool = False  # into attention or out of it

    def __call__(self, gradient: Tensor) -> Tensor:
        bias = self.weight.new_zeros(()) if self.bias is None else self.bias
        if not (self.state.attends and self._x.ndim > 2 and not self.projects):
            shares = self._shares(gradient)
            self.state.keep(shares * bias)
            return shares @ self.weight
        boost = GAMMA / (2 + GAMMA)
        weight_sizes, bias_sizes = self.weight.abs().mul_(boost), bias.abs() * boost
        shares = self._shares(gradient, self._x.abs() @ weight_sizes.T + bias_sizes)
        signed = shares * self._sums.sign()
        self.state.keep(shares * bias + signed * bias_sizes)
        return (shares @ self.weight).addcmul_(self._x.sign(), signed @ weight_sizes)


@dataclass
class SlidingLinear(Affine):
    """Epsilon, for a linear layer that is written as a convolution."""

    weight: Tensor
    bias: Tensor | None
    layer: Layer

    def __call__(self, gradient: Tensor) -> Tensor:
        shares = self._shares(gradient)
        if self.bias is not None:
            self.state.keep(shares.movedim(1, -1) * self.bias)
        with torch.enable_grad():
            sums = self.layer(x := self._x.detach().requires_grad_(), self.weight)
        return torch.autograd.grad(sums, x, shares)[0]


@dataclass
class Convolution(Rule):
    """Alpha 1, beta 0: R_i = sum_j (x_i w_ij)+ R_j / sum_k (x_k w_kj)+. Biases take no share."""

    weight: Tensor
    layer: Layer

    def note(self, x: Tensor, output: Tensor) -> None:
        self._x, self._output = x.clone(), output.clone()

    def fold(self, scale: Tensor | None) -> None:
        """Take in the batch norm that follows. All but the sign of its scale cancels."""
        if scale is not None and not (scale > 0).all():
            self.weight = self.weight * scale.sign().reshape(-1, *[1] * (self.weight.ndim - 1))

    def __call__(self, gradient: Tensor) -> Tensor:
        x = self._x
        if _in_memory_order(x).min() >= 0:  # as after a ReLU
            return self._shares([(x, self.weight.relu())], gradient)[0]
        terms = [(x.relu(), self.weight.relu()), (x.clamp_max(0), self.weight.clamp_max(0))]
        positive, negative = self._shares(terms, gradient)
        return torch.where(x > 0, positive, negative)

    def _shares(self, terms: list[tuple[Tensor, Tensor]], gradient: Tensor) -> tuple[Tensor, ...]:
        """Each (input, weight) term's relevance, divided by its input."""
        with torch.enable_grad():
            inputs = [x.detach().requires_grad_() for x, _ in terms]
            parts = [self.layer(x, weight) for x, (_, weight) in zip(inputs, terms, strict=True)]
            sums = sum(parts[1:], parts[0])
        shares = _divide(self._output, sums.detach()).mul_(gradient)
        return torch.autograd.grad(sums, inputs, shares)


@dataclass
class FirstConvolution(Convolution):
    """The box rule, for pixels in [low, high]: shares go by x_i w_ij - low_i w_ij+ - high_i w_ij-.

    A pixel of value 0 can be relevant, so this returns the relevance itself.
    """

    low: Tensor
    high: Tensor

    def __call__(self, gradient: Tensor) -> Tensor:
        above, below = self._x - self.low, self._x - self.high
        terms = [(above, self.weight.relu()), (below, self.weight.clamp_max(0))]
        shares = self._shares(terms, gradient)
        return above * shares[0] + below * shares[1]


def _in_memory_order(x: Tensor) -> Tensor:
    return x.permute(sorted(range(x.ndim), key=x.stride, reverse=True))


def _divide(relevance: Tensor, values: Tensor) -> Tensor:
    return torch.where(values.abs() > _NOTHING, relevance / values, 0)
