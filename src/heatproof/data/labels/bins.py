"""A column's cells as parts: each value for itself, or ranges of numbers or of dates."""

import re

import numpy as np
import pandas as pd

from heatproof.data.labels.gaps import GAPS
from heatproof.data.labels.numbers import decimal_marks, readings

_BINS = 4
_MOST_UNBINNED = 6
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)([T ].*)?")
# As DICOM writes an age.
_YEARS = re.compile(r"(\d{3})Y")


def parts_of_column(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Each row's part, as an ordered category; and the cells that fit in no range, as `90+`."""
    cells = column.where(~column.isin(GAPS))
    distinct = sorted(cells.dropna().unique())
    numbers, dates = numbers_in(distinct), _dates(distinct)
    known = max(numbers, dates, key=len)
    odd = [cell for cell in distinct if cell not in known]
    if len(known) <= max(_MOST_UNBINNED, len(odd)):
        return cells.astype(pd.CategoricalDtype(distinct)), []
    ranges = ranges_of(cells.map(known).astype(float), known is dates)
    parts = cells.astype(object).mask(cells.isin(known), ranges.astype(object))
    return parts.astype(pd.CategoricalDtype([*dict.fromkeys([*ranges.cat.categories, *odd])])), odd


def ranges_of(numbers: pd.Series, dates: bool = False) -> pd.Series:
    """Each number's quartile, as an ordered category that is named by its ends."""
    values = numbers.dropna()
    bins = pd.Series(_bins(values.to_numpy()), values.index)
    ends = values.groupby(bins).agg(["min", "max"])
    spelt = _spelt(np.unique(ends), dates)
    names = {
        at: spelt[low] if low == high else f"{spelt[low]} to {spelt[high]}"
        for at, low, high in ends.itertuples()
    }
    order = pd.CategoricalDtype(list(names.values()), ordered=True)
    return bins.map(names).reindex(numbers.index).astype(order)


def numbers_in(cells: list[str]) -> dict[str, float]:
    """`1,024` is a thousand and more, unless other cells show a decimal comma."""
    mark = "," if decimal_marks(cells) == {","} else "."
    read = {cell: readings(age[1] if (age := _YEARS.fullmatch(cell)) else cell) for cell in cells}
    return {cell: found.get(mark, min(found.values())) for cell, found in read.items() if found}


def _dates(cells: list[str]) -> dict[str, float]:
    """As numbers such as 20240301, which sort alike. Which of 03/01 is the day cannot be known."""
    found = {cell: _ISO_DATE.fullmatch(cell) for cell in cells}
    return {cell: float("".join(date.groups()[:3])) for cell, date in found.items() if date}


def _bins(values: np.ndarray) -> np.ndarray:
    """Quartiles. A value that would fill one alone is a bin, and the others share those left."""
    rest = values
    common: list[float] = []
    while len(rest) and len(common) < _BINS - 1:
        distinct, counts = np.unique(rest, return_counts=True)
        if counts.max() * (_BINS - len(common)) < len(rest):
            break
        common.append(distinct[counts.argmax()])
        rest = rest[rest != common[-1]]
    count, common = _BINS - len(common), sorted(common)
    edges = np.quantile(rest, np.arange(1, count) / count) if len(rest) else np.empty(0)
    around = np.searchsorted(common, values, "left") + np.searchsorted(common, values, "right")
    return np.searchsorted(edges, values) + around


def _spelt(ends: np.ndarray, dates: bool) -> dict[float, str]:
    """With as many digits as it takes to tell them apart."""
    if dates:
        return {end: re.sub(r"(..)(..)$", r"-\1-\2", f"{end:.0f}") for end in ends}
    short = {end: f"{end:.0f}" if end.is_integer() else f"{end:g}" for end in ends}
    return short if len({*short.values()}) == len(ends) else {end: f"{end:.15g}" for end in ends}
