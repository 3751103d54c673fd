"""Weights that were saved under other names than the module gives them today."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]

# torchvision renames these too, but only in the weights that it downloads.
_OLD_DENSE_LAYER = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12]\.\w+)$")
# transformers keeps a timm model under this, and saves it without.
_WRAPPED = "timm_model."


def with_present_names(module: nn.Module, stored: Weights) -> Weights:
    """`stored` as `module` names it, under whatever prefixes it has."""
    if not any(_OLD_DENSE_LAYER.search(key) for key in module.state_dict()):
        stored = {_OLD_DENSE_LAYER.sub(r"\1\2", key): value for key, value in stored.items()}
    for place, model in _transformers_models(module, ""):
        stored = _from_saved_form(model, place, stored)
    return stored


def renamed_layers(module: nn.Module) -> dict[str, str]:
    """Each layer's present name, by the other that transformers 4 gave it."""
    return {
        place + old.removesuffix(".weight"): place + new.removesuffix(".weight")
        for place, model in _transformers_models(module, "")
        for old, new in _renamed(model.state_dict(), _as_saved(model, model.state_dict())).items()
        if old.endswith(".weight")
    }


def with_bare_head(module: nn.Module, stored: Weights) -> Weights | None:
    """`stored` with `fc.1.weight` as `fc.weight`, if that is all that `fc` holds; else None."""
    heads = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    if not heads or _prefixes(f"{heads[-1]}.weight", stored):
        return None
    inside = re.compile(rf"((?:^|\.){re.escape(heads[-1])})\.(\d+)\.(.+)$")
    found = [match for key in stored if (match := inside.search(key))]
    if len({match[2] for match in found}) != 1 or {m[3] for m in found} - {"weight", "bias"}:
        return None
    return {inside.sub(r"\1.\3", key): value for key, value in stored.items()}


def _prefixes(name: str, stored: Weights) -> list[str]:
    return [key.removesuffix(name) for key in stored if f".{key}".endswith(f".{name}")]


def _transformers_models(module: nn.Module, place: str) -> Iterator[tuple[str, Any]]:
    """The outermost ones, each with the start of its keys."""
    library = sys.modules.get("transformers.modeling_utils")
    if library is None:
        return
    if isinstance(module, library.PreTrainedModel):
        yield place, module
        return
    for name, child in module.named_children():
        yield from _transformers_models(child, f"{place}{name}.")


def _as_saved(model: Any, weights: Weights) -> Weights:
    try:
        from transformers.core_model_loading import revert_weight_conversion
    except ImportError:  # transformers 4 keeps the names
        return weights
    return dict(revert_weight_conversion(model, dict(weights)))


def _memory(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def _renamed(own: Weights, saved: Weights) -> dict[str, str]:
    names = {_memory(tensor): key for key, tensor in own.items()}
    whole = {key: names[_memory(value)] for key, value in saved.items() if _memory(value) in names}
    return {old: new for old, new in whole.items() if old not in own}


def _from_saved_form(model: Any, place: str, stored: Weights) -> Weights:
    """transformers 5 renames and splits weights as it loads them, and undoes that as it saves.

    Saving stand-ins shows where each of the model's values lies in a file.
    """
    own = model.state_dict()
    saved = _as_saved(model, own)
    if not any(_WRAPPED in key for key in stored):
        saved = {key.removeprefix(_WRAPPED): value for key, value in saved.items()}
    renamed = _renamed(own, saved)

    kept = set(map(_memory, saved.values()))
    cut = {key: tensor for key, tensor in own.items() if _memory(tensor) not in kept}
    sizes = [tensor.numel() for tensor in cut.values()]

    def pieces(flat: Tensor) -> Weights:
        parts = zip(cut.items(), flat.split(sizes) if cut else (), strict=True)
        return {key: part.view(tensor.shape) for (key, tensor), part in parts}

    positions = _as_saved(model, pieces(torch.arange(sum(sizes)))) if cut else {}
    changed = [*renamed, *positions]
    if not changed:
        return stored
    stored = dict(stored)
    for prefix in _prefixes(place + changed[0], stored):
        start = prefix + place
        if not all(start + key in stored for key in changed) or any(
            stored[start + key].shape != where.shape for key, where in positions.items()
        ):
            continue
        flat = torch.empty(sum(sizes))
        for key, where in positions.items():
            flat[where] = stored.pop(start + key).float()
        present = {new: stored.pop(start + old) for old, new in renamed.items()} | pieces(flat)
        stored |= {start + key: value for key, value in present.items()}
    return stored
