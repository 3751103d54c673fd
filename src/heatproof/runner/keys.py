"""The one place that makes a record's key: from all that a stage and its subject hold."""

import inspect
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from heatproof.files import checksum
from heatproof.seeds import digest
from heatproof.store.folder import versions

_PACKAGE = Path(__file__).parents[1]


def unkeyed(**options: Any) -> Any:
    """A field that only says where to find something that another field identifies."""
    return field(compare=False, **options)


@cache
def _own_source() -> str:
    """All of it: a file that was left out could come to compute something."""
    return digest(*(checksum(file.read_bytes()) for file in sorted(_PACKAGE.rglob("*.py"))))


def code_version() -> dict[str, str]:
    """Our source and the libraries below it. A number raised by hand would be forgotten."""
    return {"heatproof's source": _own_source(), **versions()}


@dataclass(frozen=True)
class Keys:
    """`vouched` names the user's functions by what they do, under each one's `id`."""

    code: str = field(default_factory=lambda: digest(code_version()))
    vouched: dict[int, str] = field(default_factory=dict)

    def of(self, stage: Any, model: str, subjects: list[Any]) -> list[str]:
        source = inspect.getsourcefile(type(stage))
        written = checksum(Path(source).read_bytes()) if source else uuid4()
        common = digest(self.code, written, model, self.describe(stage))
        return [digest(common, self.describe(subject)) for subject in subjects]

    def describe(self, value: Any) -> str:
        """Equal for values that give equal records. What cannot be known is new every time."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return repr(value)
        if id(value) in self.vouched:
            return self.vouched[id(value)]
        if isinstance(value, tuple | list):
            return f"[{','.join(map(self.describe, value))}]"
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.dtype}{value.shape}{checksum(value.tobytes())}"
        if is_dataclass(value) and not isinstance(value, type):
            held = [getattr(value, entry.name) for entry in fields(value) if entry.compare]
            return type(value).__qualname__ + self.describe(held)
        return uuid4().hex
