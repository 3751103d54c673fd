"""Loading a user's weights into a module: all of them, or an error."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from heatproof.errors import UsageError, some
from heatproof.models.load.weight_files import stored_tensors, uncompiled
from heatproof.models.load.weight_names import with_bare_head, with_present_names


def load_weights(
    module: nn.Module, path: Path, *, prefix: str | None = None, allow_pickle: bool = False
) -> list[str]:
    """Fill `module` from a checkpoint, sizing its head to fit. Returns notes for the user."""
    stored = with_present_names(module, stored_tensors(path, allow_pickle))
    unwrapped = with_bare_head(module, stored)
    stored = unwrapped or stored
    wanted = {uncompiled(key): key for key in module.state_dict()}
    prefix = _choose_prefix(_needed(module), stored, prefix, path)
    weights = {
        own: stored.pop(prefix + key) for key, own in wanted.items() if prefix + key in stored
    }
    _refuse_deeper_model(module, [key for key in stored if key.startswith(prefix)], prefix, path)
    notes = resize_ends(module, weights, path)
    module.load_state_dict(weights, strict=False)
    if unwrapped is not None:
        notes.append(
            f"The head in {path.name} was part of a sequence whose other layers have no weights, "
            "so they are unknown and left out. That is right for dropout or a softmax. For a "
            "sigmoid over several outputs give --output, and for others a file.py:factory."
        )
    if prefix:
        notes.append(f"The weights in {path.name} were read from under {prefix!r}.")
    if stored:
        notes.append(f"Keys of {path.name} that the model does not use: {some(stored)}.")
    return notes


def _needed(module: nn.Module) -> list[list[str]]:
    """For each tensor that a checkpoint must hold, its names: tied weights have several."""
    names: dict[int, list[str]] = {}
    for key, tensor in module.state_dict(keep_vars=True).items():
        if isinstance(tensor, Tensor) and not key.endswith("num_batches_tracked"):
            names.setdefault(id(tensor), []).append(uncompiled(key))
    return list(names.values())


def _choose_prefix(
    needed: list[list[str]], stored: Mapping[str, Tensor], given: str | None, path: Path
) -> str:
    keys = {key for names in needed for key in names}
    prefixes = {
        key[:start]
        for key in stored
        for start in range(len(key))
        if (start == 0 or key[start - 1] == ".") and key[start:] in keys
    }
    missing = {
        prefix: [names[0] for names in needed if not any(prefix + key in stored for key in names)]
        for prefix in sorted(prefixes or {""})
    }
    complete = [prefix for prefix in missing if not missing[prefix]]
    listed = ", ".join(repr(prefix) for prefix in complete)
    if given is not None:
        dotted = f"{given.rstrip('.')}." if given else ""
        ending = [prefix for prefix in complete if f".{prefix}".endswith(f".{dotted}")]
        starting = [prefix for prefix in complete if prefix.startswith(dotted)]
        matches = [dotted] if dotted in complete else ending or starting
        if complete and not matches:
            raise UsageError(f"{path.name} has no full weights under {given!r}; use {listed}.")
        complete = matches
    if len(complete) > 1:
        raise UsageError(
            f"{path.name} holds {len(complete)} sets of weights, under {listed}; "
            "choose one with --weights-prefix."
        )
    if not complete:
        fewest = min(missing.values(), key=len)
        raise UsageError(
            f"{path.name} lacks {len(fewest)} of the model's {len(needed)} weights "
            f"({some(fewest, 3)}), and has {some(stored, 2) or 'no tensors'}; give the --model "
            "that it was saved from, as a file.py:factory if you or a trainer changed its layers."
        )
    return complete[0]


def _refuse_deeper_model(module: nn.Module, unused: list[str], prefix: str, path: Path) -> None:
    """ResNet-34's weights cover every key of ResNet-18, in the same shapes."""
    layers = {uncompiled(f"{name}.") for name, _ in module.named_modules(remove_duplicate=False)}
    parts = {f"{name}." for name, child in module.named_children() if list(child.parameters())}
    inside = [
        key
        for key in (key.removeprefix(prefix) for key in unused)
        if key.endswith(".weight")
        and key.startswith(tuple(parts))
        and key.removesuffix("weight") not in layers
    ]
    if inside:
        raise UsageError(
            f"{path.name} has layers that the model lacks ({some(inside, 3)}); "
            "give the --model that it was saved from."
        )


def resize_ends(module: nn.Module, weights: Mapping[str, Tensor], path: Path) -> list[str]:
    """Take the number of classes, and of input channels, from the weights."""
    kinds = nn.Linear | nn.Conv2d | nn.Conv3d
    layers = [layer for layer in module.modules() if isinstance(layer, kinds)]
    classes = len(layers[-1].weight) if layers else 0
    notes = {}
    for key, own in module.state_dict().items():
        if key not in weights or nn.parameter.is_lazy(own) or weights[key].shape == own.shape:
            continue
        owner, _, attribute = key.rpartition(".")
        layer, shape = module.get_submodule(owner), weights[key].shape
        # Distilled models have two heads.
        if layer in layers[-2:] and len(own) == classes and shape[1:] == own.shape[1:]:
            setattr(layer, "out_features" if type(layer) is nn.Linear else "out_channels", shape[0])
            notes["head"] = f"The head was sized to the {shape[0]} outputs in {path.name}."
        elif layer in layers[:1] and own.ndim >= 4 and shape == own[:, :1].shape:
            setattr(layer, "in_channels", 1)  # noqa: B010
            notes["stem"] = f"The model takes one channel, as in {path.name}."
        else:
            raise UsageError(
                f"{key} has shape {tuple(shape)} in {path.name} but {tuple(own.shape)} in the "
                "model; give the --model and --size that it was saved from."
            )
        setattr(layer, attribute, nn.Parameter(own.new_empty(shape)))
    return list(notes.values())
