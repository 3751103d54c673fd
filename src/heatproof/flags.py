"""An option, declared once: a flag of the command, a keyword of `audit`, a setting of the run."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from heatproof.errors import UsageError


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Flag:
    """Left out, a flag is not passed on, so each default stands in one place."""

    name: str
    kind: Any
    help: str
    metavar: str | None = None
    # From the command line's text to what Python would pass.
    convert: Callable[[Any], Any] = _same
    default: Any = None
    # From what was passed to what the analysis uses; raises UsageError.
    check: Callable[[Any], Any] = _same
    # What the manifest keeps of it; None if it changes no result.
    record: Callable[[Any], Any] | None = _same
    # Whether a folder that holds results refuses another value.
    binds: bool = True
    # Whether its value may stand in a report that must name nobody.
    shareable: bool = False
    names_classes: bool = False
    names_files: bool = False


def option(flag: Flag) -> Any:
    """A field of an analysis's options."""
    return field(default=None, metadata={"flag": flag})


def flags_of(options: Any) -> list[Flag]:
    return [entry.metadata["flag"] for entry in fields(options)]


def read_options(options: type, given: Mapping[str, Any]) -> Any:
    values = {f.name: f.check(given.get(f.name, f.default)) for f in flags_of(options)}
    return options(**values)


def count_flag(name: str, help: str) -> Flag:
    return Flag(name, int, help, "N", check=lambda n: require_count(name, n), shareable=True)


def path_flag(name: str, help: str, metavar: str) -> Flag:
    """Files may move, so the manifest keeps only whether it was given."""
    return Flag(name, str, help, metavar, record=lambda path: path is not None, names_files=True)


def numbers(kind: type) -> Callable[[str], Any]:
    """Converts a flag's text to one number, or to a tuple of several."""

    def convert(text: str) -> Any:
        values = tuple(kind(part) for part in re.split(r"[,x ]+", text.strip()))
        return values[0] if len(values) == 1 else values

    return convert


def several(value: Any) -> list[Any]:
    if value is None:
        return []
    many = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return list(value) if many and not callable(value) else [value]


def distinct(value: Any, each: Callable[[Any], Any] = _same) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(each, several(value))))


def require_count(name: str, value: Any) -> Any:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise UsageError(f"--{name.replace('_', '-')} is {value!r}; give a whole number from 1.")
    return value


def take_fields(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Remove from `options`, and return, those that are fields of the dataclass `kind`."""
    return {entry.name: options.pop(entry.name) for entry in fields(kind) if entry.name in options}
