"""The numbers that a model takes beside the image, such as clinical values."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heatproof.errors import UsageError, some


def as_extra(extra: Any, count: int) -> Tensor | None:
    """A caller's `extra` as float32 (count, E) on the CPU."""
    if extra is None:
        return None
    remedy = f"give numbers of shape ({count}, E), or (E,) for all images alike"
    try:
        given = extra.detach().cpu().float().numpy() if isinstance(extra, Tensor) else extra
        values = np.array(given, dtype=np.float32, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"extra is not made of numbers; {remedy}.") from error
    if not values.size or (values.ndim != 1 and values.shape[:-1] not in ((1,), (count,))):
        raise UsageError(f"extra has shape {values.shape} for {count} images; {remedy}.")
    if not np.isfinite(values).all():
        raise UsageError("extra holds NaN or infinity; replace those values.")
    with torch.inference_mode(False):
        return torch.from_numpy(values).expand(count, -1)


def arguments_for(x: Tensor, extra: Tensor | None) -> tuple[Tensor, ...]:
    """What the module is called with. It gets a copy of `extra`, which it may write to."""
    if extra is None:
        return (x,)
    if extra.ndim == 2 and len(extra) not in (1, len(x)):
        raise ValueError(f"{len(extra)} rows of extra inputs were bound to {len(x)} images")
    with torch._C.DisableTorchFunction():
        return x, extra.detach().to(x.device, torch.float32).expand(len(x), -1).clone()


def later_parameters(module: nn.Module) -> list[inspect.Parameter]:
    """Those of its forward, after the image."""
    return list(inspect.signature(module.forward).parameters.values())[1:]


def mismatch(module: nn.Module, extra: Tensor | None, error: Exception) -> str | None:
    """Why the model failed with `error`, if it takes other inputs than it was given."""
    others = later_parameters(module)
    gathered = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    by_name = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)
    second = others[0] if others and others[0].kind not in by_name else None
    if extra is not None and second is None:
        return "the model takes only the image, and no second input; leave out --inputs or extra=."
    # An optional input is needed after all if its None is what the model tripped over.
    empty = inspect.Parameter.empty
    unset = (empty, None) if "NoneType" in str(error) else (empty,)
    needed = [
        other
        for other in others[extra is not None :]
        if other.kind not in gathered and any(other.default is value for value in unset)
    ]
    if not needed:
        return None
    names = some(other.name for other in needed)
    required = sum(other.default is other.empty for other in needed[1:])
    if needed[0] is second and not required:
        return (
            f"the model takes a second input ({second.name}), and was given only the image; "
            "name its columns with --inputs, or pass extra= in Python."
        )
    return (
        f"the model takes {len(needed) + 1 + (extra is not None)} inputs; wrap it in a module "
        f"whose forward(x, extra) supplies {names} from one row of numbers, and give that row "
        "with --inputs or extra=."
    )
