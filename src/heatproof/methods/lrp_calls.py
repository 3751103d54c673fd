"""Giving each call of one forward its LRP rule. The forward's values do not change."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from heatproof.data.preprocessing import Preprocessing
from heatproof.methods.lrp_graph import past_a_rule, rule_that_made
from heatproof.methods.lrp_rules import (
    Affine,
    AffineNorm,
    Convolution,
    FirstConvolution,
    ForwardState,
    LayerNorm,
    Linear,
    Rule,
    Share,
    Sigmoid,
    SlidingLinear,
    Unchanged,
)
from heatproof.spatial import axes_from

_BATCH_NORMS = {functional.batch_norm: 3, torch.batch_norm: 1}  # the place of the scale
_LAYER_NORMS = {functional.layer_norm, torch.layer_norm}
_CONVOLUTIONS = {functional.conv2d, functional.conv3d}
_SIGMOIDS = {torch.sigmoid, Tensor.sigmoid, torch.special.expit, functional.hardsigmoid}
_RULED = {
    *(*_SIGMOIDS, *_BATCH_NORMS, *_LAYER_NORMS, *_CONVOLUTIONS, functional.linear),
    *(functional.group_norm, functional.instance_norm, functional.rms_norm, torch.rms_norm),
    *(functional.gelu, functional.silu, functional.mish, functional.elu, functional.hardswish),
    *(functional.relu6, functional.hardtanh, torch.tanh, Tensor.tanh),
    *(functional.softplus, functional.selu, functional.celu, torch.erf, Tensor.erf),
}
# On a view, autograd's graph would hide what these do.
_OUT_OF_PLACE = {
    Tensor.mul_: Tensor.mul,
    Tensor.div_: Tensor.div,
    Tensor.sigmoid_: Tensor.sigmoid,
    torch.sigmoid_: torch.sigmoid,
}
_SUMS = {torch.add, Tensor.add, Tensor.add_}
_JOINS = _SUMS | {torch.cat, torch.concat, torch.concatenate, torch.hstack}
_ATTENTION = inspect.signature(functional.multi_head_attention_forward)


class RuledCalls(TorchFunctionMode):
    """Weights are frozen, so here a tensor has a gradient exactly if it depends on the image."""

    def __init__(
        self, head: Iterable[nn.Module], preprocessing: Preprocessing, state: ForwardState
    ) -> None:
        super().__init__()
        self._preprocessing, self._state = preprocessing, state
        self._head_weights = {weight for layer in head for weight in layer.parameters()}
        # What each first convolution was given, and the leaf that collects its relevance.
        self.first_inputs: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return self._call(func, *args, **(kwargs or {}))

    def _call(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        if func is functional.multi_head_attention_forward:
            return self._attention(_ATTENTION.bind(*args, **kwargs))
        if args and func in _JOINS:
            return self._joined(func, args, kwargs)
        if func in _OUT_OF_PLACE and args and _varies(args[-1]):
            x, *rest = args
            return x.copy_(self._call(_OUT_OF_PLACE[func], x.clone(), *rest, **kwargs))
        if not (args and func in _RULED):
            return func(*args, **kwargs)
        x, *rest = args
        if not x.requires_grad or any(map(_varies, (*rest, *kwargs.values()))):
            return func(*args, **kwargs)
        rule = self._rule(func, args, kwargs)
        if isinstance(rule, FirstConvolution):
            self.first_inputs.append((x.clone(), x.detach().requires_grad_()))
            x = self.first_inputs[-1][1]
        in_place = kwargs.get("inplace", False)
        options = {**kwargs, "inplace": False} if in_place else kwargs
        step = Sigmoid if func in _SIGMOIDS else Share
        result = step.apply(x, lambda: func(x.detach(), *rest, **options), rule)
        return x.copy_(result) if in_place else result

    def _rule(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Rule:
        x, *rest = args

        def argument(place: int, name: str, default: Any = None) -> Any:
            return args[place] if len(args) > place else kwargs.get(name, default)

        def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
            named = {key: kwargs[key] for key in kwargs.keys() - {"weight", "bias"}}
            return func(inputs, weight, None, *rest[2:], **named)

        if func is functional.linear:
            return Linear(self._state, argument(1, "weight").float(), argument(2, "bias"))
        if func in _LAYER_NORMS:
            affine = argument(2, "weight"), argument(3, "bias")
            rank = len(argument(1, "normalized_shape"))
            return LayerNorm(self._state, rank, *affine, argument(4, "eps", 1e-5))
        if func in _CONVOLUTIONS:
            weight = argument(1, "weight").float()
            if argument(1, "weight") in self._head_weights and past_a_rule([x]):
                return SlidingLinear(self._state, weight, argument(2, "bias"), convolve)
            if past_a_rule([x]):
                return Convolution(weight, convolve)
            return FirstConvolution(weight, convolve, *self._bounds(x.detach().float()))
        before = rule_that_made(x) if func in _BATCH_NORMS else None
        if isinstance(before, Affine):
            return AffineNorm(self._state, lambda inputs: func(inputs, *rest, **kwargs))
        if isinstance(before, Convolution):
            before.fold(argument(_BATCH_NORMS[func], "weight"))
        return Unchanged()

    def _attention(self, call: inspect.BoundArguments) -> tuple[Tensor, Tensor | None]:
        """Torch's attention hides its four linear layers, so they run here and identities there."""
        given, self._state.may_transpose = call.arguments, True
        separate = ("q_proj_weight", "k_proj_weight", "v_proj_weight")
        if given.get("use_separate_proj_weight"):
            weights = [given[name] for name in separate]
        else:
            weights = given["in_proj_weight"].chunk(3)
        biases = [None] * 3 if given["in_proj_bias"] is None else given["in_proj_bias"].chunk(3)
        for name, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True):
            given[name] = self._project(given[name], weight, bias)
        last = given["out_proj_weight"], given["out_proj_bias"]
        identity = torch.eye(len(last[0]), dtype=last[0].dtype, device=last[0].device)
        given.update(dict.fromkeys((*separate, "out_proj_weight"), identity))
        given.update(in_proj_bias=None, out_proj_bias=None, use_separate_proj_weight=True)
        mixed, attention = functional.multi_head_attention_forward(*call.args, **call.kwargs)
        return self._project(mixed, *last), attention

    def _project(self, tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """With the batch first, as `ForwardState.keep` expects."""
        return self._call(functional.linear, tokens.transpose(0, -2), weight, bias).transpose(0, -2)

    def _joined(
        self, func: Callable[..., Tensor], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Tensor:
        """What the image has no part in keeps its share: a class token, or a second input."""
        terms = args[:2] if func in _SUMS else args[0]
        varying = [one for one in terms if _varies(one)]
        if len(varying) == len(terms) or not past_a_rule(varying):
            return func(*args, **kwargs)
        others = [torch.zeros_like(one) if _varies(one) else one for one in terms]
        if func in _SUMS:
            constant = torch.add(*others, **kwargs)
        else:
            constant = func(others, *args[1:], **kwargs)
        result, state = func(*args, **kwargs), self._state

        def keep(gradient: Tensor | None) -> None:
            if gradient is not None:  # a mask of attention may be infinite
                state.keep(gradient.float() * constant.nan_to_num(0, 0, 0))

        result.register_hook(keep)
        return result

    def _bounds(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Black and white after normalisation, widened to the image's own extremes."""
        places = axes_from(2, pixels)
        pixels = pixels.contiguous()  # several times faster to reduce than channels-last
        low, high = pixels.amin(places, keepdim=True), pixels.amax(places, keepdim=True)
        channels = self._preprocessing.channels
        if self._preprocessing.transform is not None or pixels.shape[1] != channels:
            return low, high
        voxel = (channels, *[1] * len(self._preprocessing.size))
        black, white = (
            self._preprocessing.normalise(pixels.new_full(voxel, level)).view(low.shape[1:])
            for level in (0, 1)
        )
        return low.minimum(black), high.maximum(white)


def _varies(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad
