"""Writing files so that a kill or a full disk leaves the old one or the new one, never half."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar

import dacite
import numpy as np

from heatproof.errors import HeatproofError, first_line

T = TypeVar("T")

UNFINISHED = ".unfinished"


def write_file(path: Path, content: bytes | str) -> None:
    draft = path.with_name(path.name + UNFINISHED)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            file.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if draft.is_file():
            draft.unlink()
        raise HeatproofError(
            f"cannot write {path}: {error.strerror}. Finished work is kept; "
            "fix this and run the same command again."
        ) from error


def checksum(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()


def stamp(path: str | Path | None) -> str | None:
    """Changes whenever the file does; None if there is none."""
    try:
        status = Path(path).stat() if path else None
    except OSError:
        return None
    return status and f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for a missing number."""
    if is_dataclass(value):
        return {_key(entry.name): plain(getattr(value, entry.name)) for entry in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def typed(kind: type[T], stored: Mapping[str, Any]) -> T:
    """The dataclass that `plain` made `stored` of. Further keys are passed over, and one that is
    absent takes its field's default, or None."""
    return dacite.from_dict(kind, stored, dacite.Config(check_types=False, convert_key=_key))


def _key(name: str) -> str:
    """The field `class_` is the key `class`."""
    return name.removesuffix("_")


def json_bytes(value: Any) -> bytes:
    return (json.dumps(plain(value), indent=2) + "\n").encode()


def write_json(path: Path, value: Any) -> None:
    write_file(path, json_bytes(value))


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise HeatproofError(f"cannot read {path}: {first_line(error)}") from error
    if not isinstance(value, dict):
        raise HeatproofError(f"{path} is damaged: it does not hold a JSON object.")
    return value
