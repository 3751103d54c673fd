"""Taking a folder to write in: only an empty one or our own, and one process at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from heatproof.errors import HeatproofError, UsageError
from heatproof.files import UNFINISHED, plain, read_json

LOCK = ".lock"
# What a file browser leaves in a folder that was only looked at.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@contextmanager
def claim(folder: Path, marker: str, format_name: str) -> Iterator[None]:
    """Hold `folder`, which is ours if its JSON file `marker` has "format": `format_name`."""
    try:
        if folder.exists() and not _is_free(folder, marker, format_name):
            raise UsageError(
                f"{folder} holds something other than a {format_name.replace('-', ' ')}, and is "
                "left as it is. Give --out a new or empty folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK)
        lock.acquire(timeout=0)
    except Timeout:
        raise HeatproofError(
            f"another heatproof is writing to {folder}. Wait for it, or give --out another folder."
        ) from None
    except OSError as error:
        raise HeatproofError(
            f"cannot write to {folder}: {error.strerror}. Give --out another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _is_free(folder: Path, marker: str, format_name: str) -> bool:
    if (folder / marker).is_file():
        return read_json(folder / marker).get("format") == format_name
    return folder.is_dir() and all(
        entry.name in (LOCK, marker + UNFINISHED, *_LITTER) for entry in folder.iterdir()
    )


def require_same(folder: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to go on in `folder` with settings other than those it was begun with."""
    differences = [
        f"{name.replace('_', '-')} was {_brief(stored[name])}, is now {_brief(value)}"
        for name, value in plain(wanted).items()
        if name in stored and stored[name] != value
    ]
    if differences:
        raise UsageError(
            f"{folder} was made with other settings ({'; '.join(differences)}). "
            "Use the same ones, or give --out another folder."
        )


def _brief(value: object) -> str:
    text = "not set" if value is None else str(value)
    return text if len(text) <= 160 else text[:157] + "..."
