"""What labels tell of a quantity: the order of its grades, or a number's name."""

from collections.abc import Iterable, Sequence

from heatproof.data.labels.columns import Sheet
from heatproof.data.labels.numbers import numbers_of
from heatproof.errors import UsageError, some


def grades_in_order(labels: Sequence[str]) -> list[str]:
    """Only numbers tell their order."""
    try:
        sizes = numbers_of(labels)
    except UsageError:
        raise UsageError(
            f"in which order are the grades {some(labels)}? Give --classes with all of them, "
            "the lowest first."
        ) from None
    return sorted(labels, key=sizes.__getitem__)


def label_column(sheets: Iterable[Sheet]) -> str | None:
    """Its name in the header, if it has one."""
    names = (
        sheet.table.header[column]
        for sheet in sheets
        for column, role in sheet.columns.roles.items()
        if role == "label" and sheet.table.has_header
    )
    return next(names, None) or None
