"""Reading a file of weights without running anything in it."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from safetensors.torch import load_file
from torch import serialization

from heatproof.errors import UsageError, first_line

# Each kind of archive, by a file that only it holds.
_ARCHIVES = {
    "constants.pkl": "a TorchScript file",
    "archive_format": "a torch.export file",
    "serialized_exported_program.json": "a torch.export file",
}
# The version of the format, then the tag of one of the fields that may follow it.
_ONNX_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]")


class _Value:
    """Stands in for a value that holds no weights, so that its own class is never called."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _Mapping:
    """torch fills only plain mappings."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _sequence(*arguments: Any) -> list[Any]:
    return []


_PATHS = "Path PosixPath WindowsPath PurePath PurePosixPath PureWindowsPath"
_VALUES = {
    "argparse": "Namespace",
    "builtins": "bool dict float frozenset int list range slice str tuple",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.core.multiarray": "_reconstruct scalar",
    "omegaconf.base": "ContainerMetadata Metadata",
    "omegaconf.dictconfig": "DictConfig",
    "omegaconf.listconfig": "ListConfig",
    "omegaconf.nodes": "AnyNode BooleanNode FloatNode IntegerNode StringNode",
    "pathlib": _PATHS,
    "pathlib._local": _PATHS,
    "torch.torch_version": "TorchVersion",
    "types": "SimpleNamespace",
    "typing": "Any",
    "uuid": "UUID",
}
_MAPPINGS = (
    "collections.defaultdict",
    "easydict.EasyDict",
    "lightning.fabric.utilities.data.AttributeDict",
    "lightning_fabric.utilities.data.AttributeDict",
    "pytorch_lightning.utilities.parsing.AttributeDict",
    "yacs.config.CfgNode",
)
_STAND_INS: dict[str, Any] = {
    **{f"{owner}.{name}": _Value for owner, names in _VALUES.items() for name in names.split()},
    **dict.fromkeys(_MAPPINGS, _Mapping),
    "collections.deque": _sequence,
}


def read_weights(path: Path, allow_pickle: bool) -> object:
    if not path.is_file():
        raise UsageError(f"there is no weights file {path}; check the path.")
    refuse_exported(path)
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if allow_pickle:
            return torch.load(path, map_location="cpu", weights_only=False)
        with _harmless_values():
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError):
            named = re.search(r"GLOBAL ([\w.]+)", str(error))
            if named or "data.pkl" in _members(path):
                raise UsageError(
                    f"{path.name} holds Python objects{f' ({named[1]})' if named else ''}, and "
                    "unpickling them can run any code; save the state_dict alone, or give "
                    "--allow-pickle if you trust the file."
                ) from error
        reason = "not a PyTorch file" if "weights_only" in str(error) else first_line(error)
        raise UsageError(
            f"cannot read {path.name}: {reason.rstrip('.')}. "
            "Give a .safetensors file, or a state_dict that torch.save wrote."
        ) from error


def refuse_exported(path: Path) -> None:
    """A graph made for deployment is known by its content, since most are named .pt too."""
    members = _members(path)
    kind = next((kind for member, kind in _ARCHIVES.items() if member in members), None)
    if kind is None and _is_onnx(path):
        kind = "an ONNX file"
    if kind is not None:
        raise UsageError(
            f"{path.name} is {kind}, whose layers cannot be watched. Give the model that it was "
            "made from as --model, and its state_dict as --weights."
        )


def _members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {PurePosixPath(name).name for name in archive.namelist()}
    except (OSError, ValueError, zipfile.BadZipFile):
        return set()


def _is_onnx(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False
    is_safetensors = start[8:] == b"{"
    return path.suffix.lower() == ".onnx" or bool(_ONNX_START.match(start) and not is_safetensors)


@contextmanager
def _harmless_values() -> Iterator[None]:
    """torch's own `safe_globals` would let the caller's entry for a name compete with ours."""

    def name(entry: Any) -> str:
        return entry[1] if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"

    theirs = serialization.get_safe_globals()
    others = [entry for entry in theirs if name(entry) not in _STAND_INS]
    serialization.clear_safe_globals()
    try:
        serialization.add_safe_globals([*others, *((v, k) for k, v in _STAND_INS.items())])
        yield
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(theirs)
