"""Typed cells as groups that are large enough to test, and to name without naming anybody."""

import re
import unicodedata

import pandas as pd

from heatproof.data.labels.gaps import GAPS
from heatproof.data.labels.numbers import whole_number

BLANK, RARE = "(blank)", "(rare values)"
# A value that fewer patients have may be one patient's own.
_FEWEST_PATIENTS = 5
_MOST_GROUPS = 200


def spelling(cell: str) -> str:
    """`Site A`, `site_a` and `SITE-A` are one value, as are `1` and `1.0`."""
    if (number := whole_number(cell)) is not None:
        return str(number)
    return re.sub(
        r"[\s_]+|\.$|(?<=[^\W\d])-(?=\w)", "", unicodedata.normalize("NFKC", cell).casefold()
    )


def groups_of(cells: pd.Series, patients: pd.Series) -> pd.Series:
    """Each in its commonest spelling. A blank is a value too: it often tells the source."""
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelt: dict[str, str] = {}
    usual = {
        cell: BLANK if cell in GAPS else spelt.setdefault(spelling(cell), cell)
        for cell in map(str, counts.index)
    }
    groups = cells.map(usual)
    sizes = patients.groupby(groups).nunique()
    common = sizes[sizes >= _FEWEST_PATIENTS].nlargest(_MOST_GROUPS).index
    return groups.where(groups.isin([*common, BLANK]), RARE)


def mostly_rare(groups: pd.Series) -> bool:
    return bool((groups == RARE).sum() > (groups != BLANK).sum() / 2)


def numbered(groups: pd.Series) -> pd.Series:
    """With numbers for names, the largest group first."""
    sizes = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    names = [name for name in sizes.index if name not in (BLANK, RARE)]
    return groups.map({name: f"group {at}" for at, name in enumerate(names, 1)}).fillna(groups)
