"""An option, declared once: a flag of the command, a keyword of `audit`, a setting of the run."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, TypeVar

from heatproof.errors import UsageError, nearest

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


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
    # Whether it only says which images there are and what is known of them, so that it cannot
    # change the model's answer to any one of them.
    lists_images: bool = False


def option(flag: Flag) -> Any:
    """A field of a dataclass of options, under the flag's name."""
    return field(default=flag.default, metadata={"flag": flag})


def flags_of(*groups: Any) -> list[Flag]:
    """The flags of some dataclasses of options."""
    entries = (entry for options in groups for entry in fields(options))
    return [entry.metadata["flag"] for entry in entries if "flag" in entry.metadata]


def read_options(group: type[T], given: Mapping[str, Any]) -> T:
    """Those of `given` that belong to `group`, checked."""
    return group(**{f.name: f.check(given.get(f.name, f.default)) for f in flags_of(group)})


def refuse_unknown(caller: str, given: Collection[str], *groups: Any) -> None:
    known = [flag.name for flag in flags_of(*groups)]
    if unknown := sorted(set(given) - set(known)):
        raise UsageError(
            f"{caller} has no option {', '.join(unknown)}; "
            f"the nearest are {nearest(unknown[0], known)}."
        )


def stated(options: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    values = ((flag, getattr(options, flag.name)) for flag in flags_of(options))
    return {flag.name: value for flag, value in values if value is not flag.default}


def recorded(options: Any) -> dict[str, Any]:
    """What a folder keeps of `options`: every one that changes results, whether set or not."""
    return {f.name: f.record(getattr(options, f.name)) for f in flags_of(options) if f.record}


def with_keywords(*groups: Any) -> Callable[[Function], Function]:
    """Shows a function's `**options` by their names, to `help` and to a notebook's completion."""

    def sign(function: Function) -> Function:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        added = [inspect.Parameter(f.name, keyword, default=f.default) for f in flags_of(*groups)]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return function

    return sign


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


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


def comma_separated(texts: list[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def unless_alone(texts: list[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else texts


def text_or_none(value: Any) -> str | None:
    return None if value is None else str(value)


def several(value: Any) -> list[Any]:
    if value is None:
        return []
    many = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return list(value) if many and not callable(value) else [value]


def distinct(value: Any, each: Callable[[Any], Any] = _same) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(each, several(value))))


def require_count(name: str, value: Any) -> Any:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise UsageError(f"{dashed(name)} is {value!r}; give a whole number from 1.")
    return value
