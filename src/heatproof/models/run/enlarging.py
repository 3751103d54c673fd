"""Copies of fixed-size transformers that take a larger input."""

import inspect
from functools import partial
from typing import Any

from torch import nn
from torch.nn import functional

from heatproof.models.run.borrowing import copy_layers


def enlarged_copy(module: nn.Module) -> nn.Module | None:
    """A copy set up for inputs of twice its size, or None if no part of it can be."""
    copy = copy_layers(module)
    return copy if _enlarge(copy) else None


def _enlarge(layer: Any) -> bool:
    if hasattr(layer, "set_input_size") and hasattr(layer, "patch_embed"):
        _enlarge_timm(layer)
    elif "interpolate_pos_encoding" in inspect.signature(layer.forward).parameters:
        layer.forward = partial(layer.forward, interpolate_pos_encoding=True)
    elif hasattr(layer, "image_size") and hasattr(getattr(layer, "encoder", None), "pos_embedding"):
        _enlarge_torchvision_vit(layer)
    else:
        # The transformer may be the backbone of the user's own model.
        enlarged = [_enlarge(child) for child in layer.children()]
        return any(enlarged)
    return True


def _enlarge_timm(model: Any) -> None:
    options: dict[str, Any] = {"img_size": tuple(2 * side for side in model.patch_embed.img_size)}
    if "window_size" in inspect.signature(model.set_input_size).parameters:
        # Left alone, Swin's windows would grow with the image.
        windows = (part.window_size for part in model.modules() if hasattr(part, "window_size"))
        options["window_size"] = next(windows)
    model.set_input_size(**options)


def _enlarge_torchvision_vit(model: Any) -> None:
    side = model.image_size // model.patch_size
    positions = model.encoder.pos_embedding
    grid = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    # On the CPU, since MPS has bicubic resizing only in some versions of torch.
    grid = functional.interpolate(grid.cpu(), scale_factor=2, mode="bicubic").to(grid.device)
    enlarged = functional.pad(grid.flatten(2).transpose(1, 2), (0, 0, 1, 0))
    enlarged[:, 0] = positions[:, 0]
    model.encoder.pos_embedding = nn.Parameter(enlarged, requires_grad=False)
    model.image_size *= 2
