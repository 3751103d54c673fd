"""The one answer to "are these two images related", and to "was this one seen in training"."""

import numpy as np
import pandas as pd

from heatproof.data.copies.duplicates import find_copies, is_blank, joined
from heatproof.seeds import digest

# From the closest tie to the loosest.
LEAKS = ("exact", "near", "group")


def relate(index: pd.DataFrame) -> pd.DataFrame:
    """`index` with `blank`, `copy_set`, `resembles` and `unit`, whatever the order of its rows.

    Exact and near copies share a `copy_set`, and `resembles` is the pixel hash of a near copy.
    Images that a chain of copies and patients joins share a `unit`, whose name gives no patient
    away. A blank image is nobody's copy. An index that has these columns is returned as it is.
    """
    if {"blank", "copy_set", "resembles", "unit"} <= set(index.columns):
        return index
    blank, hashes = is_blank(index), index["pixel_hash"]
    sets, like = find_copies(index)
    names = hashes.to_numpy(object, copy=True)
    twins = blank & hashes.duplicated(keep=False).to_numpy()
    names[twins] = [digest("blank", name) for name in index["id"][twins]]
    grouped = index["group"].notna().to_numpy()
    names[grouped] = [digest("group", group) for group in index["group"][grouped]]
    codes, ordered = pd.factorize(names, sort=True)
    chains = joined(len(index), np.concatenate([_links(sets), _links(codes)]))
    least = pd.Series(codes).groupby(chains).transform("min").to_numpy()
    parents = dict(zip(hashes[like >= 0], hashes.iloc[like[like >= 0]], strict=True))
    resembles = hashes.map(parents).astype("str")
    return index.assign(blank=blank, copy_set=sets, resembles=resembles, unit=ordered[least])


def ties(related: pd.DataFrame, training: np.ndarray) -> pd.DataFrame:
    """For each of `LEAKS`, which rows outside `training` have that tie to a row inside.

    A near copy is one that is not exact. A patient counts whether or not the image is a copy.
    """

    def shared(column: pd.Series) -> pd.Series:
        return column.notna() & column.isin(column[training]) & ~training

    exact = shared(related["pixel_hash"].mask(related["blank"]))
    near = shared(related["copy_set"]) & ~exact
    return pd.DataFrame({"exact": exact, "near": near, "group": shared(related["group"])})


def leaks(related: pd.DataFrame, training: np.ndarray) -> pd.Series:
    """For each row outside `training`, its closest tie to a row inside: one of `LEAKS`, or none."""
    tied = ties(related, training)
    return tied.idxmax(axis=1).where(tied.any(axis=1)).astype("str")


def history(
    related: pd.DataFrame, splits: pd.Series, record: pd.DataFrame | None
) -> dict[str, pd.Series]:
    """`leak`, as `leaks` gives it, and `seen`: the split in which the model met these pixels.

    `splits` are the model's own where it kept a `record`. It may have held some of the data's
    training images out to choose its epoch; for the data's other splits those are training too.
    """
    seen = pd.Series(None, related.index, dtype="str")
    if record is not None:
        # Training comes last, so it is the one kept where a copy lay in both splits.
        used = record[record["split"].isin(["train", "val"])].sort_values("split", ascending=False)
        met = dict(zip(used["pixel_hash"], used["split"], strict=True))
        seen = related["pixel_hash"].map(met).astype("str")
        seen = seen.mask(related["blank"] & (seen != splits))
    trained, listed = (splits == "train").to_numpy(), (related["split"] == "train").to_numpy()
    copied = (seen == "train").to_numpy() & ~trained
    leak = leaks(related, trained | copied | listed).mask(listed, leaks(related, trained | copied))
    return {"seen": seen, "leak": leak.mask(copied, "exact")}


def disagree(sets: pd.Series, values: pd.Series) -> pd.Series:
    """Rows with a value, whose set holds another value too."""
    return values.notna() & (values.groupby(sets).transform("nunique") > 1)


def conflicts(related: pd.DataFrame) -> pd.Series:
    """Rows that have a copy under another label."""
    return disagree(related["copy_set"], related["label"])


def _links(codes: np.ndarray) -> np.ndarray:
    """Each row, paired with the first row of its code."""
    _, first, member_of = np.unique(codes, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(codes)), first[member_of]])
