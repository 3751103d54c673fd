"""Which patient a cell or a folder's name means, if any."""

import re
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
    # pandas writes 1.0 in a column of whole numbers with a gap. 1.10 and 007 are names.
    whole = re.fullmatch(r"(-?[0-9]+)[.,]0{1,2}", text)
    name = whole[1] if whole else text
    return None if name == "-1" else name


def padding_notes(patients: Iterable[str | None]) -> list[str]:
    """`007` and `7` may be two people, or one whose zeros a spreadsheet dropped."""
    numbers = {name for name in patients if name and name.isdecimal()}
    if doubtful := len(numbers) - len({name.lstrip("0") for name in numbers}):
        return [
            f"Groups that differ only in leading zeros are kept apart ({doubtful:,} of them). "
            "If they are the same patients, write them alike, or their leaks are missed."
        ]
    return []
