"""Seeing the calls inside one forward, including the functional ones that hooks miss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

CONVOLUTION, LINEAR, DROPOUT, CHANNEL_DROPOUT = "convolution", "linear", "dropout", "channels"

_WEIGHTED = {
    functional.conv1d: CONVOLUTION,
    functional.conv2d: CONVOLUTION,
    functional.conv3d: CONVOLUTION,
    functional.conv_transpose2d: CONVOLUTION,
    functional.conv_transpose3d: CONVOLUTION,
    functional.linear: LINEAR,
    functional.multi_head_attention_forward: LINEAR,
}
_DROPOUTS = {
    functional.dropout: DROPOUT,
    torch.dropout: DROPOUT,
    functional.dropout1d: CHANNEL_DROPOUT,
    functional.dropout2d: CHANNEL_DROPOUT,
    functional.dropout3d: CHANNEL_DROPOUT,
}
_SQUASHES = {
    getattr(home, spelling): name
    for name in ("softmax", "log_softmax", "sigmoid")
    for home in (functional, torch, Tensor, torch.special)
    for spelling in (name, f"{name}_")
    if hasattr(home, spelling)
} | {torch.special.expit: "sigmoid", functional.logsigmoid: "sigmoid"}

# A `squeeze()` of the forward: how many axes its tensor has, and which of them go.
Squeeze = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class Call:
    """A layer with weights, or one of the model's own dropouts, by its place in the forward."""

    index: int
    kind: str
    rate: float = 0.0


class Interceptor(TorchFunctionMode):
    """Hands each call's output to `on_call`, and each softmax's or sigmoid's input to `on_squash`.

    The model's own dropout is switched off even where its author forgot to, and so is a
    `no_grad` block around a frozen backbone, which would cut the heatmap's gradient. Given the
    `squeezes` of a larger batch, it takes only the same axes from a batch of one. `conv2d`
    stands in for torch's.
    """

    def __init__(
        self,
        on_call: Callable[[Call, Tensor], Tensor],
        on_squash: Callable[[int, str, Tensor], None],
        squeezes: Sequence[Squeeze] = (),
        conv2d: Callable[..., Tensor] = functional.conv2d,
    ) -> None:
        super().__init__()
        self._on_call, self._on_squash, self._conv2d = on_call, on_squash, conv2d
        self._calls = self._squashes = 0
        self.dropout_left_on = False
        self.squeezes: list[Squeeze] = []
        self._earlier = iter(squeezes)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.conv2d and not kwargs:
            return self._report(CONVOLUTION, self._conv2d(*args))
        if func in _WEIGHTED:
            result = func(*args, **kwargs)
            if isinstance(result, tuple):
                return (self._report(_WEIGHTED[func], result[0]), *result[1:])
            return self._report(_WEIGHTED[func], result)
        if func in _DROPOUTS:
            rate = args[1] if len(args) > 1 else kwargs["p"]
            on = args[2] if len(args) > 2 else kwargs.get("training", kwargs.get("train"))
            self.dropout_left_on |= bool(on and rate)
            return self._report(_DROPOUTS[func], args[0] if args else kwargs["input"], rate)
        if func in (torch.squeeze, Tensor.squeeze) and len(args) == 1 and not kwargs:
            return self._squeezed(args[0])
        if func in _SQUASHES:
            self._on_squash(self._squashes, _SQUASHES[func], args[0] if args else kwargs["input"])
            self._squashes += 1
        elif func is torch._C._set_grad_enabled:
            return None
        return func(*args, **kwargs)

    def _squeezed(self, x: Tensor) -> Tensor:
        self.squeezes.append((x.ndim, tuple(axis for axis, n in enumerate(x.shape) if n == 1)))
        rank, axes = next(self._earlier, self.squeezes[-1])
        return x.squeeze(axes) if rank == x.ndim else x.squeeze()

    def _report(self, kind: str, output: Tensor, rate: float = 0.0) -> Tensor:
        self._calls += 1
        return self._on_call(Call(self._calls - 1, kind, rate), output)
