"""A user's text file as a string."""

import math
import re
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


def read_text(path: Path) -> str:
    try:
        require_small(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    # Names and numbers are not prose. With no sample to judge, the first that decodes is taken.
    match = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
    ).best()
    if match is None or 4 * str(match).count("\0") > len(str(match)):
        raise UsageError(
            f"{path.name} is not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. "
            "Save it as UTF-8."
        )
    return re.sub(r"\r\n?", "\n", str(match))
