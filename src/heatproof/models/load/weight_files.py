"""The tensors in a file of weights, read without running anything in it."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from heatproof.errors import UsageError, first_line
from heatproof.models.load.pickles import RUNS_CODE, StandIn, load_with_stand_ins, named_in
from heatproof.models.load.recognising import refuse_as_weights

_SHARD = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\.\w+)")
# They may hold tensors or layers under the model's own names.
_LEFTOVERS = ("optimizer", "hyper_parameters")


def stored_tensors(path: Path, allow_pickle: bool) -> dict[str, Tensor]:
    """Each under its dotted path. One shard stands for them all."""
    return {
        key: tensor
        for shard in _shards(path)
        for key, tensor in _tensors(_read(shard, allow_pickle), "", shard, allow_pickle)
    }


def uncompiled(key: str) -> str:
    return key.replace("_orig_mod.", "")


def _shards(path: Path) -> list[Path]:
    if (shard := _SHARD.fullmatch(path.name)) is None:
        return [path]
    return [path.with_name(f"{shard[1]}{n + 1:05}{shard[3]}") for n in range(int(shard[4]))]


def _tensors(value: object, key: str, path: Path, trusted: bool) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, nn.Module):
        value = value.state_dict()
    elif isinstance(value, StandIn):
        if value.has_weights and not trusted:
            raise UsageError(
                f"{path.name} holds a whole pickled model ({value.name}), and unpickling can run "
                "any code; save the state_dict alone, or give --allow-pickle if you trust the file."
            )
        value = value.parts
    if isinstance(value, Tensor):
        yield uncompiled(key.removesuffix(".")), value
    elif isinstance(value, Mapping):
        for name, entry in value.items():
            if not str(name).startswith(_LEFTOVERS):
                yield from _tensors(entry, f"{key}{name}.", path, trusted)


def _read(path: Path, allow_pickle: bool) -> object:
    refuse_as_weights(path)
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if allow_pickle:
            # A class of the training script cannot be found here, and its tensors need none.
            with suppress(ImportError, AttributeError):
                return torch.load(path, map_location="cpu", weights_only=False)
        return load_with_stand_ins(path)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (named := named_in(path)):
            if call := next(filter(RUNS_CODE.fullmatch, named), None):
                raise UsageError(
                    f"{path.name} would run {call} as it is unpickled, which weights do not need; "
                    "give --allow-pickle only if you trust the file."
                ) from error
            if not allow_pickle:
                raise UsageError(
                    f"{path.name} can only be read by unpickling, which can run any code; save "
                    "the state_dict alone, or give --allow-pickle if you trust the file."
                ) from error
        reason = "not a PyTorch file" if "weights_only" in str(error) else first_line(error)
        raise UsageError(
            f"cannot read {path.name}: {reason.rstrip('.')}. "
            "Give a .safetensors file, or a state_dict that torch.save wrote."
        ) from error
