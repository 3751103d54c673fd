"""Which patient a cell or a folder's name means, if any."""

import re
import unicodedata
from collections.abc import Iterable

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


def spelling_notes(patients: Iterable[str | None]) -> list[str]:
    """`007` and `7` may be two people, or one whose zeros a spreadsheet dropped."""
    names = {name for name in patients if name}
    alike = {name.lstrip("0") if name.isdecimal() else name.casefold() for name in names}
    notes = []
    if doubtful := len(names) - len(alike):
        notes.append(
            f"Groups that differ only in leading zeros or case are kept apart ({doubtful:,} of "
            "them). If they are the same patients, write them alike, or their leaks are missed."
        )
    if rounded := [name for name in names if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", name)]:
        notes.append(
            f"A spreadsheet has rounded groups such as {min(rounded)!r}, which may join different "
            "patients. Save that column as text."
        )
    return notes
