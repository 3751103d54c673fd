"""The one answer to "are these two images related", and to "was this one seen in training"."""

import numpy as np
import pandas as pd

from heatproof.data.duplicates import copy_sets, is_blank, joined
from heatproof.seeds import digest

# From the closest tie to the loosest.
LEAKS = ("exact", "near", "group")


def relate(index: pd.DataFrame) -> pd.DataFrame:
    """`index` with `blank`, `copy_set` and `unit`. The order of its rows changes nothing.

    Exact and near copies share a `copy_set`. Images that a chain of copies and patients joins
    share a `unit`, whose name gives no patient away. A blank image is nobody's copy.
    """
    blank, rows = is_blank(index), np.arange(len(index))
    sets = copy_sets(index)
    links = [_links(np.where(blank, -1, sets)), _links(pd.factorize(index["group"])[0])]
    pairs = zip(index["group"], index["pixel_hash"], strict=True)
    names = [pixels if pd.isna(group) else digest("group", group) for group, pixels in pairs]
    codes, ordered = pd.factorize(np.array(names, dtype=object), sort=True)
    least = pd.Series(codes).groupby(joined(len(rows), np.concatenate(links))).transform("min")
    return index.assign(blank=blank, copy_set=sets, unit=ordered[least.to_numpy()])


def leaks(related: pd.DataFrame, training: np.ndarray) -> pd.Series:
    """For each row outside `training`, its closest tie to a row inside: one of `LEAKS`, or none."""
    found = pd.Series(None, related.index, dtype=object)
    for kind, column in reversed(
        list(zip(LEAKS, ("pixel_hash", "copy_set", "group"), strict=True))
    ):
        ties = related[column] if kind == "group" else related[column].mask(related["blank"])
        found[ties.notna() & ties.isin(ties[training]) & ~training] = kind
    return found.astype("str")


def _links(codes: np.ndarray) -> np.ndarray:
    """Each row that has a code, paired with the first row of that code."""
    _, first, member_of = np.unique(codes, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(codes)), first[member_of]])[codes >= 0]
