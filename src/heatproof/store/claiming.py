"""Taking a folder to write in: only an empty one or our own, and one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from heatproof.errors import HeatproofError, UsageError
from heatproof.files import UNFINISHED, read_json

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
