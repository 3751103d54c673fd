"""A user's text file as a string."""

import gzip
import math
import re
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from heatproof import limits
from heatproof.errors import UsageError


def require_small(path: Path, size: int) -> None:
    if size > limits.MAX_LABEL_FILE_BYTES:
        raise UsageError(
            f"{path.name} holds more than the limit of {limits.MAX_LABEL_FILE_BYTES:,} bytes. "
            "Keep only the rows and columns in use."
        )


def _unzipped(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            content = file.read(limits.MAX_LABEL_FILE_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{path.name} is cut short, or no gzip file. Fetch it again.") from error
    require_small(path, len(content))
    return content


def read_text(path: Path) -> str:
    try:
        require_small(path, path.stat().st_size)
        content = _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    # A code page cannot be told from a few ids, and a wrong one hides leaks.
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    if match is None:
        raise UsageError(
            f"{path.name} is not in UTF-8, and does not say which other encoding it has, such as "
            'Windows-1252 or Windows-1251. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        )
    return re.sub(r"\r\n?", "\n", str(match))
