"""Numbers as people write them: 1024.5, 1,024.5, 1.024,5 and 1 024,5."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from heatproof.errors import UsageError, some

_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+([{decimal}]\d*)?")
    for decimal, group in (".,", ",.")
}


def readings(text: str) -> dict[str, float]:
    """What `text` means with a decimal point, and with a decimal comma, where it is a number."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    text, scale = (text[:-1].strip(), 100) if text.endswith("%") else (text, 1)
    found = {}
    for decimal, group in (".,", ",."):
        digits = (
            re.sub(rf"[^\d{decimal}-]", "", text) if _GROUPED[decimal].fullmatch(text) else text
        )
        with suppress(ValueError):
            if group not in digits and math.isfinite(value := float(digits.replace(",", "."))):
                found[decimal] = value / scale
    return found


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be decimal, as `0,5` does and `1,024` does not."""
    # Cells of one shape prove the same, and a large table has few shapes.
    ones = str.maketrans("23456789", "1" * 8)
    shapes = {cell.translate(ones) for cell in cells if "." in cell or "," in cell}
    # A date or a version is no evidence, though 1.234.567 reads as a number.
    found = (readings(shape) for shape in shapes if shape.count(".") < 2)
    return {mark for each in found if len(each) == 1 for mark in each}


def numbers_of(labels: Iterable[str]) -> dict[str, float]:
    """Labels that are all numbers, written with one decimal mark."""
    found = {label: readings(label) for label in sorted(set(labels))}
    marks = decimal_marks(found)
    mark = "," if marks == {","} else "."
    if wrong := [label for label, meanings in found.items() if mark not in meanings]:
        raise UsageError(
            f"the labels {some(map(repr, wrong))} are not numbers, or have another decimal mark "
            "than the rest. Give --label-column the column of numbers, and leave a cell blank "
            "where none is known."
        )
    if not marks and (unclear := [label for label in found if "," in label]):
        raise UsageError(
            f"is the comma in the label {unclear[0]!r} a decimal one? Write the labels with a "
            "decimal point, and nothing between the thousands."
        )
    return {label: meanings[mark] for label, meanings in found.items()}


def whole_number(text: str) -> int | None:
    """Also `1.0` and `1,0`, as pandas writes a column of whole numbers with a gap."""
    plain = unicodedata.normalize("NFKC", text)
    match = re.fullmatch(r"([+-]?[0-9]{1,9})(\.0+([eE]\+?0+)?|,00?)?", plain)
    return int(match[1]) if match else None
