"""How many channels a model's input has."""

from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from heatproof.data.preprocessing import InputSpec
from heatproof.models.run.borrowing import borrow, unwrap
from heatproof.models.run.extra_inputs import later_parameters
from heatproof.models.run.seeding import seeded

_MOST_TRIES = 6
_MOST_CHANNELS = 1024  # more is the width of some later layer


def input_channels(module: nn.Module, usual: InputSpec) -> int:
    """The count that gives the first convolution of the forward what it takes, else the `usual`.

    That convolution's own count may be another: a stem can fold patches into channels, add
    planes of coordinates, or repeat a grey image.
    """
    kinds = (nn.Conv2d, nn.Conv3d) if len(usual.size) == 3 else nn.Conv2d
    first = next((layer for layer in module.modules() if isinstance(layer, kinds)), None)
    if first is None or first.in_channels in (0, usual.channels):
        return usual.channels
    if first.in_channels == 1:
        return 1
    counts, reached = [usual.channels, first.in_channels, 1, 3], False
    tried: set[int] = set()
    while counts and len(tried) < _MOST_TRIES:
        if (count := counts.pop(0)) in tried or not 0 < count <= _MOST_CHANNELS:
            continue
        tried.add(count)
        if met := _first_convolution(module, InputSpec(count, usual.size)):
            given, taken = met
            if given == taken:
                return count
            counts[:0], reached = [count * taken // given, count + taken - given], True
    return usual.channels if reached else first.in_channels


class _Reached(BaseException):
    """Not an Exception, which the model might catch."""


class _UpToFirstConvolution(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (functional.conv2d, functional.conv3d) and len(args) > 1:
            groups = args[6] if len(args) > 6 else kwargs.get("groups", 1)
            raise _Reached(args[0].shape[1], args[1].shape[1] * groups)
        return func(*args, **kwargs)


def _first_convolution(module: nn.Module, spec: InputSpec) -> tuple[int, int] | None:
    """The channels that it is given and those that it takes; None if the forward fails earlier."""
    device = next((weight.device for weight in module.parameters()), torch.device("cpu"))
    # The width of a second input is not known yet, and the image's branch mostly comes first.
    with suppress(Exception):
        needed = [one for one in later_parameters(unwrap(module)) if one.default is one.empty]
        blanks = [None for one in needed if one.kind == one.POSITIONAL_OR_KEYWORD]
        x = torch.ones(1, *spec.shape, device=device)
        with borrow(module, device) as borrowed, seeded(0, device), torch.no_grad():
            try:
                with _UpToFirstConvolution():
                    borrowed(x, *blanks)
            except _Reached as reached:
                return reached.args
    return None
