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
    # A code page cannot be told from a few ids, and a wrong one hides leaks.
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    if match is None:
        raise UsageError(
            f"{path.name} is not in UTF-8, and does not say which other encoding it has, such as "
            'Windows-1252 or Windows-1251. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        )
    return re.sub(r"\r\n?", "\n", str(match))
