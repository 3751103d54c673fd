"""Is the data sound? Copies, leaks between splits, conflicts and telling metadata."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.check.findings import findings
from heatproof.analyses.check.metadata import metadata_shortcuts
from heatproof.data.duplicates import Copies, find_copies, is_blank


@dataclass(frozen=True)
class CheckResult:
    """`table` has a row for each image, in the index's order; `pairs` one for each copy."""

    summary: dict[str, Any]
    table: pd.DataFrame
    pairs: pd.DataFrame


def _codes(column: pd.Series) -> np.ndarray:
    """A number for each value, and -1 where it is missing."""
    return pd.factorize(column)[0]


def _mixed(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows with a value, whose set holds another value too."""
    known = (sets >= 0) & (values >= 0)
    distinct = np.unique(np.column_stack([sets, values])[known], axis=0)[:, 0]
    owners, counts = np.unique(distinct, return_counts=True)
    return known & np.isin(sets, owners[counts > 1])


def _counts(column: pd.Series) -> dict[str, int]:
    return {str(name): int(count) for name, count in sorted(column.value_counts().items())}


def _pairs(index: pd.DataFrame, copies: Copies, training: np.ndarray) -> pd.DataFrame:
    """Each exact copy with its original, a training image if any; then the near pairs."""
    rows = np.arange(len(index))
    order = np.lexsort((rows, ~training, copies.exact))
    original = order[np.unique(copies.exact[order], return_index=True)[1]][copies.exact]
    exact = np.column_stack([original, rows])[original != rows]
    near = original[copies.near]
    near = np.where((training[near[:, 1]] > training[near[:, 0]])[:, None], near[:, ::-1], near)
    first, second = np.concatenate([exact, near]).T

    def differs(column: str) -> np.ndarray:
        codes = _codes(index[column])
        return (codes[first] != codes[second]) & (codes[first] >= 0) & (codes[second] >= 0)

    ids = index["id"].to_numpy()
    pairs = pd.DataFrame(
        {
            "first": ids[first],
            "second": ids[second],
            "kind": ["exact"] * len(exact) + ["near"] * len(near),
            "crosses_splits": differs("split"),
            "conflict": differs("label"),
        }
    )
    return pairs.sort_values(["first", "second"], ignore_index=True)


def check_data(index: pd.DataFrame, *, seed: int) -> CheckResult:
    """Check an index: id, label, split, group, the columns of `describe`, and `column:NAME`s."""
    index = index.reset_index(drop=True)
    copies = find_copies(index)
    splits, groups = _codes(index["split"]), _codes(index["group"])
    training = index["split"].isin(["train"]).to_numpy()
    held_out = (splits >= 0) & ~training

    def in_training(codes: np.ndarray) -> np.ndarray:
        return held_out & (codes >= 0) & np.isin(codes, codes[training])

    exact = in_training(copies.exact)
    leaks = {
        "exact": exact,
        "near": in_training(copies.sets) & ~exact,
        "group": in_training(groups),
    }
    leaked: dict[str, int | None] = dict.fromkeys(leaks)
    if training.any() and held_out.any():
        leaked = {kind: int(rows.sum()) for kind, rows in leaks.items()}
    if not ((groups[training] >= 0).any() and (groups[held_out] >= 0).any()):
        leaked["group"] = None
    leak = np.full(len(index), None)
    for kind, rows in reversed(leaks.items()):
        leak[rows] = kind

    conflict = _mixed(copies.sets, _codes(index["label"]))
    held_out_splits = np.where(held_out, splits, -1)
    shared = _mixed(copies.sets, held_out_splits) | _mixed(groups, held_out_splits)
    classes, trained = _counts(index["label"]), _counts(index["label"][training])
    distinct = len(np.unique(copies.exact))
    summary: dict[str, Any] = {
        "images": len(index),
        "distinct": distinct,
        "near_copies": distinct - len(np.unique(copies.sets)),
        "blank": int(is_blank(index).sum()),
        "leaked": leaked,
        "shared_held_out": int(shared.sum()),
        "conflicts": int(conflict.sum()),
        "splits": _counts(index["split"]),
        "classes": classes,
        "classes_not_in_training": [name for name in classes if trained and name not in trained],
        "metadata": metadata_shortcuts(index, copies.sets, seed),
    }
    summary["findings"] = findings(summary)
    table = index[["id", "label", "split"]].assign(
        copy_set=copies.sets,
        leak=pd.Series(leak, dtype=object),
        conflict=conflict,
        keep=pd.isna(leak) & ~conflict,
    )
    return CheckResult(summary, table, _pairs(index, copies, training))
