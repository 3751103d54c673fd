"""The images that are copies or leaks, each with the images that make it one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.data.splits import TRAIN

SIDE = 224
_MOST_TWINS = 4
# The column that a leak of each kind shares with its twin.
_SHARED = {"exact": "pixel_hash", "near": "copy_set", "group": "group"}
_COLUMNS = ["id", "label", "twin", "twin_label", "kind"]


@dataclass(frozen=True)
class Twins:
    """Tables of `id, label, twin, twin_label, kind`, in the order to look at them. Each has as
    many different ids as the summary counts. `kind` is `exact`, `near` or `group`."""

    leaks: pd.DataFrame
    conflicts: pd.DataFrame
    copies: pd.DataFrame

    @classmethod
    def of(cls, checked: pd.DataFrame, index: pd.DataFrame) -> "Twins":
        """From the run's tables `check` and `index`."""
        rows = checked.merge(index[["id", "pixel_hash", "group"]], on="id", how="left")
        rows = rows.sort_values("split", key=lambda split: split != TRAIN, kind="stable")
        return cls(_leaks(rows), _conflicts(rows[rows["conflict"]]), _copies(rows))


def _paired(rows: pd.DataFrame, twins: pd.DataFrame, shared: str) -> pd.DataFrame:
    theirs = twins.add_prefix("twin_").rename(columns={"twin_id": "twin"})
    pairs = rows.merge(theirs, left_on=shared, right_on=f"twin_{shared}")
    is_exact = pairs["pixel_hash"] == pairs["twin_pixel_hash"]
    return pairs.assign(kind=np.where(is_exact, "exact", "near"))


def _leaks(rows: pd.DataFrame) -> pd.DataFrame:
    """Kinds, and then classes, take turns."""
    training = rows[rows["split"] == TRAIN]
    pairs = pd.concat(
        _paired(rows[rows["leak"] == kind], training.drop_duplicates(key), key).assign(kind=kind)
        for kind, key in _SHARED.items()
    )
    for by in ("label", "kind"):
        turns = pairs.groupby(by, dropna=False).cumcount().to_numpy()
        pairs = pairs.iloc[np.argsort(turns, kind="stable")]
    return pairs[_COLUMNS].reset_index(drop=True)


def _conflicts(rows: pd.DataFrame) -> pd.DataFrame:
    """Each beside one copy of each other label, and the images of one set in a row."""
    twins = rows.drop_duplicates(["copy_set", "label"]).groupby("copy_set").head(_MOST_TWINS)
    pairs = _paired(rows.sort_values("copy_set", kind="stable"), twins, "copy_set")
    return pairs[pairs["label"] != pairs["twin_label"]][_COLUMNS].reset_index(drop=True)


def _copies(rows: pd.DataFrame) -> pd.DataFrame:
    """All but the first of each set, beside the first with their pixels or else of their set."""
    repeats = rows[rows.duplicated("copy_set")]
    is_exact = rows.duplicated(["copy_set", "pixel_hash"])[repeats.index]
    pairs = pd.concat(
        _paired(own, rows.drop_duplicates(key), key)
        for own, key in ((repeats[is_exact], "pixel_hash"), (repeats[~is_exact], "copy_set"))
    )
    return pairs.sort_values("copy_set", kind="stable")[_COLUMNS].reset_index(drop=True)
