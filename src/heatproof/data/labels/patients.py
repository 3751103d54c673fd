"""Which patient a cell or a folder's name means, if any."""

import re
import unicodedata

from heatproof.errors import UsageError

# Compared by letters and digits alone, so `#N/A`, `-` and `?` are among them.
_NOBODY = frozenset(
    {"", "na", "nan", "nat", "null", "none", "nil", "missing", "undefined", "unspecified", "tbd"}
    | {"unknown", "unk", "notknown", "notavailable", "notapplicable", "notrecorded", "noid"}
)


def patient(text: str | None) -> str | None:
    """None for a gap however it is written: as a name, it would join strangers."""
    if text is None or re.sub(r"[\W_]", "", text).casefold() in _NOBODY:
        return None
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    # pandas writes 1.0 in a column of whole numbers with a gap. 1.10 and 007 are names.
    whole = re.fullmatch(r"(-?[0-9]+)[.,]0{1,2}", text)
    name = whole[1] if whole else text
    return None if name == "-1" else name


def identity(name: str) -> tuple[str, ...]:
    """What is left of an id without case, leading zeros and the marks between its parts."""
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", name):
        raise UsageError(
            f"a spreadsheet has rounded patient ids such as {name!r}, so different patients look "
            "alike. Export that column again as text, or give --group none."
        )
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", name):
        name = name.replace(",", "")
    parts = re.findall(r"\d+|[^\d\s_./#:-]+", name.casefold())
    return tuple(part.lstrip("0") for part in parts)
