"""Keeps the last few parsed volumes, so that each slice does not parse its file again."""

import os
import shutil
import tempfile
import threading
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from gzip import BadGzipFile, GzipFile
from pathlib import Path
from typing import IO, Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from heatproof.errors import ImageError
from heatproof.files import stamp

Parsed = TypeVar("Parsed")

MAX_VOLUMES = 8
_CLOCK_TICK = 0.02
_MAX_BYTES_IN_MEMORY = 64 * 2**20
_CHUNK_BYTES = 2**22


@dataclass
class _Entry:
    stamp: str | None
    parsed: Any = None
    fault: str | None = None
    lock: threading.RLock = field(default_factory=threading.RLock)


_entries: OrderedDict[tuple[Callable[[Path], Any], Path], _Entry] = OrderedDict()
_lock = threading.Lock()


def _start_afresh() -> None:
    """A forked process would inherit locks that no thread of its own will release."""
    global _entries, _lock
    _entries, _lock = OrderedDict(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@contextmanager
def parsed(parse: Callable[[Path], Parsed], path: Path, frame: int | None) -> Iterator[Parsed]:
    """`parse(path)` for one thread at a time. It is kept only if a slice is asked for."""
    if frame is None:
        yield parse(path)
        return
    # Two writes within one tick of the file system's clock would have one stamp.
    status = path.stat()
    if any(abs(time.time() - when) < _CLOCK_TICK for when in (status.st_ctime, status.st_mtime)):
        time.sleep(_CLOCK_TICK)
    now = stamp(path)
    with _lock:
        entry = _entries.pop((parse, path), None)
        if entry is None or entry.stamp != now:
            entry = _Entry(now)
        _entries[parse, path] = entry
        if len(_entries) > MAX_VOLUMES:
            _entries.popitem(last=False)
    with entry.lock:
        if entry.fault is not None:
            raise ImageError(entry.fault)
        if entry.parsed is None:
            try:
                entry.parsed = parse(path)
            except ImageError as error:
                entry.fault = str(error)
                raise
        yield entry.parsed


def unpacked(packed: IO[bytes] | GzipFile, size: int) -> np.ndarray:
    """The rest of a stream that cannot seek: `size` bytes, if many then in a nameless file."""
    try:
        if size <= _MAX_BYTES_IN_MEMORY:
            content = np.frombuffer(packed.read(size), np.uint8)
        else:
            content = _spilled(packed, size)
        packed.read(1)  # The checksum is tested at the end.
        if len(content) < size:
            raise EOFError
    except (EOFError, zlib.error, BadGzipFile, BadZipFile) as error:
        raise ImageError("a damaged file: it is cut short, or cannot be unpacked.") from error
    return content


def _spilled(packed: IO[bytes] | GzipFile, left: int) -> np.ndarray:
    if left > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ImageError(
            f"unpacked, it takes {left / 1e9:,.1f} GB, which the folder for temporary files lacks. "
            "Set TMPDIR to a folder with more room."
        )
    with tempfile.TemporaryFile() as spill:
        while chunk := packed.read(min(left, _CHUNK_BYTES)):
            left -= spill.write(chunk)
        spill.flush()
        return np.memmap(spill, np.uint8, "r")
