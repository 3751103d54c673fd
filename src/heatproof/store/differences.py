"""How two sets of settings differ. One that is unset, or that a folder lacks, is a setting too."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.errors import UsageError
from heatproof.files import plain

_LONGEST = 160


@dataclass(frozen=True)
class Difference:
    """`section` is the part of the manifest's settings: "data", "model" or an analysis."""

    section: str
    name: str
    first: Any
    second: Any

    def __str__(self) -> str:
        return f"{self.name.replace('_', '-')} ({_brief(self.first)}, {_brief(self.second)})"


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], section: str = ""
) -> list[Difference]:
    ours, theirs = plain(first), plain(second)
    pairs = ((name, _or_none(ours.get(name)), _or_none(theirs.get(name))) for name in ours | theirs)
    return [Difference(section, name, one, other) for name, one, other in pairs if one != other]


def require_same(
    folder: Path,
    stored: Mapping[str, Any],
    wanted: Mapping[str, Any],
    unknown: Collection[str] = (),
) -> None:
    """Refuse to go on in `folder` with settings other than those it was begun with, if any.

    One of the `unknown` that is not stored may have had any value.
    """
    known = wanted.keys() - (set(unknown) - stored.keys()) if stored else ()
    changes = [
        f"{one.name.replace('_', '-')} was {_brief(one.first)}, is now {_brief(one.second)}"
        for one in differences(stored, wanted)
        if one.name in known
    ]
    if changes:
        raise UsageError(
            f"{folder} was made with other settings ({'; '.join(changes)}). "
            "Use the same ones, or give --out another folder."
        )


def _or_none(value: Any) -> Any:
    return None if value is False or value == [] else value


def _brief(value: object) -> str:
    text = "not set" if value is None else "set" if value is True else str(value)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
