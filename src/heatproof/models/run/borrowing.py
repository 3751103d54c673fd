"""Using the user's module without changing it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from heatproof.errors import UsageError

_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)


def unwrap(module: nn.Module) -> nn.Module:
    """The model inside `DataParallel`, `torch.compile` and peft's wrappers for tasks of text."""
    if type(module).__name__.startswith("PeftModelFor"):  # They take the image for tokens.
        return unwrap(module.get_base_model())  # type: ignore[operator]
    if isinstance(module, _PARALLEL):
        return unwrap(module.module)
    compiled = dict(module.named_children()).get("_orig_mod")
    return module if compiled is None else unwrap(compiled)


@contextmanager
def borrow(module: nn.Module, device: torch.device) -> Iterator[nn.Module]:
    """`module` in evaluation mode, frozen, in float32 on `device`, until the block ends.

    The layers stay the same objects, so hooks that the user puts on them fire. Their
    tensors are stand-ins, which share memory with the originals where they can, so the
    user's own parameters, flags and gradients are never touched.
    """
    module = unwrap(module)
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise UsageError(
            "a TorchScript model hides its layers from hooks and dropout; "
            "give the Python module that it was made from."
        )
    saved = [(layer, dict(vars(layer))) for layer in module.modules()]
    stand_ins: dict[int, Tensor] = {}

    def lend(value: object) -> object:
        if isinstance(value, Tensor):
            if id(value) not in stand_ins:
                stand_ins[id(value)] = _stand_in(value, device)
            return stand_ins[id(value)]
        if isinstance(value, tuple | list) or type(value) is dict:
            return _rebuilt(value, lend) if _holds_tensors(value) else value
        return unwrap(value) if isinstance(value, nn.Module) else value

    try:
        for layer, attributes in saved:
            lent = vars(layer)
            for name, value in attributes.items():
                if type(value) is dict or name in ("_parameters", "_buffers", "_modules"):
                    lent[name] = {key: lend(entry) for key, entry in value.items()}
                elif isinstance(value, Tensor | tuple | list):
                    lent[name] = lend(value)
            lent["training"] = False
            lent.pop("_compiled_call_impl", None)
            if "grad_checkpointing" in lent:  # timm's calls the layers without their container
                lent["grad_checkpointing"] = False
        yield module
    finally:
        for layer, attributes in saved:
            vars(layer).clear()
            vars(layer).update(attributes)


def copy_layers(module: nn.Module) -> nn.Module:
    """A copy whose layers are new and whose tensors are shared."""
    shared = {
        id(value): value
        for layer in module.modules()
        for values in (vars(layer), layer._parameters, layer._buffers)
        for value in values.values()
        if isinstance(value, Tensor)
    }
    return copy.deepcopy(module, shared)


def _holds_tensors(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_holds_tensors, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)


def _rebuilt(container: Any, change: Callable[[object], object]) -> object:
    if isinstance(container, dict):
        return {key: change(entry) for key, entry in container.items()}
    return getattr(container, "_make", type(container))([change(entry) for entry in container])


def _stand_in(tensor: Tensor, device: torch.device) -> Tensor:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise UsageError("the model has layers without weights; load its weights first.")
    is_weight = isinstance(tensor, nn.Parameter)
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    # A forward may write to a buffer, and autograd refuses tensors made in inference mode.
    moved = tensor.detach().to(device, dtype, copy=not is_weight or tensor.is_inference())
    return nn.Parameter(moved, requires_grad=False) if is_weight else moved
