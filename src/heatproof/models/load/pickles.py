"""Reading what torch.save wrote, with an empty stand-in for each object that is not a tensor.

A first pass builds nothing at all, and learns which classes the file names. torch's own
restricted reader is then given a stand-in for each, so none of them is imported or called.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, ClassVar

import torch
from torch import Tensor, serialization
from torch._utils import IMPORT_MAPPING, NAME_MAPPING

# Skipping these would be as safe, but no trainer saves them, and the user should hear of it.
RUNS_CODE = re.compile(r"builtins\.(eval|exec|__import__)|\w+\.open|(subprocess|os|posix|nt)\..*")
# Before torch 1.6 a file began with three short pickles, and had no archive around them.
_PICKLES_OF_OLD_FORMAT = 4
_LAYER_PARTS = ("_parameters", "_buffers", "_modules")


class StandIn(list[Any]):
    """Takes any arguments, entries and state. Of a module, it keeps the tensors and layers."""

    name: ClassVar[str] = ""
    parts: dict[str, Any] = {}  # noqa: RUF012
    has_weights = False
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and all(isinstance(state.get(k), dict) for k in _LAYER_PARTS):
            self.parts = {key: part for kind in _LAYER_PARTS for key, part in state[kind].items()}
            self.has_weights = any(one is not None for one in state["_parameters"].values()) or any(
                isinstance(layer, StandIn) and layer.has_weights for layer in self.parts.values()
            )


class _Mapping:
    """torch fills only plain mappings."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


class _Survey(pickle.Unpickler):
    """Adds to `stand_ins` each name that it meets."""

    def __init__(self, file: IO[bytes], stand_ins: dict[str, Any]) -> None:
        super().__init__(file, encoding="latin1")
        self._stand_ins = stand_ins

    def persistent_load(self, storage: Any) -> None:
        return None

    def find_class(self, module: str, name: str) -> Any:
        module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        full_name, stand_ins = f"{module}.{name}", self._stand_ins
        stand_ins.setdefault(full_name, type(name, (StandIn,), {"name": full_name}))

        class Watched(StandIn):
            name = full_name

            def __init__(self, *arguments: Any) -> None:
                if full_name == "torch._tensor._rebuild_from_type_v2":  # as MONAI's MetaTensor
                    stand_ins[arguments[1].name] = Tensor

            def __setitem__(self, key: Any, value: Any) -> None:
                stand_ins[full_name] = _Mapping

        return Watched


def named_in(path: Path) -> dict[str, Any]:
    """A stand-in for each class and function that the file names, as far as it can be read."""
    named: dict[str, Any] = {}
    # Whatever is wrong with the file is reported by the reader that follows.
    with suppress(Exception), ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        count = _PICKLES_OF_OLD_FORMAT
        if file.read(2) == b"PK":
            archive = stack.enter_context(zipfile.ZipFile(file))
            member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            file, count = stack.enter_context(archive.open(member)), 1
        file.seek(0)
        for _ in range(count):
            _Survey(file, named).load()
    return named


def load_with_stand_ins(path: Path) -> object:
    stand_ins = {name: one for name, one in named_in(path).items() if not RUNS_CODE.fullmatch(name)}
    with _as_only_safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


@contextmanager
def _as_only_safe_globals(stand_ins: dict[str, Any]) -> Iterator[None]:
    """torch's own `safe_globals` would let the caller's entry for a name compete with ours."""
    theirs = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    try:
        serialization.add_safe_globals([(one, name) for name, one in stand_ins.items()])
        yield
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(theirs)
