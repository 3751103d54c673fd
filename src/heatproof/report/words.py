"""Numbers and lists as a reader would write them. A missing number is a dash."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Entry = Mapping[str, Any]

MISSING = "\N{EN DASH}"


def known(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def number(value: Any, digits: int = 2, *, signed: bool = False) -> str:
    return f"{value:{'+' if signed else ''}z,.{digits}f}" if known(value) else MISSING


def precise(value: Any, digits: int = 3) -> str:
    """With as many digits as it takes to tell a score from 0 and from 1."""
    if not known(value):
        return MISSING
    gap = min(abs(value), abs(1 - value))
    return number(value, min(9, max(digits, 1 - math.floor(math.log10(gap)))) if gap else digits)


def significant(value: Any, *, signed: bool = False) -> str:
    """To three digits or more, for a figure in the label's own units, whatever their size."""
    digits = 2 - math.floor(math.log10(abs(value))) if known(value) and value else 0
    return number(value, min(9, max(0, digits)), signed=signed)


def whole(value: Any) -> str:
    return number(value, 0)


def percent(value: Any, digits: int = 0) -> str:
    """Never rounded to none or to all, which would say more than is true."""
    if not known(value):
        return MISSING
    step = 10.0 ** -(digits + 2)
    if 0 < value < step / 2:
        return f"<{step:.{digits}%}"
    return f">{1 - step:.{digits}%}" if 1 - step / 2 <= value < 1 else f"{value:z.{digits}%}"


def _change(value: Any, digits: int) -> str:
    """A bound keeps its sign though it rounds to 0, since the verdict on a change rests on that."""
    return f"{value:+,.{digits}f}" if known(value) and value else number(value, digits, signed=True)


def direction(change: Entry, line: float = 0) -> int:
    """1 if the interval lies above the `line`, -1 if below, else 0."""
    return int(change["low"] > line) - int(change["high"] < line) if known(change["low"]) else 0


STYLES: dict[str, Callable[[Any], str]] = {
    "number": number,
    "whole": whole,
    "signed": lambda value: _change(value, 2),
    "fine": lambda value: number(value, 3),
    "significant": significant,
    "change": lambda value: _change(value, 3),
    "percent": percent,
    "tenths": lambda value: percent(value, 1),
    "points": lambda value: _change(value and 100 * value, 1),
}


def estimate(entry: Entry, key: str = "mean", *, style: str = "number") -> str:
    """`entry[key]` with its interval, where it has one."""
    spell = STYLES[style]
    if not known(entry.get("low")) or not known(entry.get("high")):
        return spell(entry[key])
    return f"{spell(entry[key])} ({spell(entry['low'])} to {spell(entry['high'])})"


def p_value(value: Any) -> str:
    return "<0.001" if known(value) and value < 0.001 else number(value, 3)


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(names: Iterable[object], most: int = 8, last: str = "and") -> str:
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def clipped(text: object, length: int) -> str:
    full = str(text)
    return full if len(full) <= length else full[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def sentences(*parts: object) -> str:
    """The parts that are not empty, as one paragraph."""
    return " ".join(str(part) for part in parts if part)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
