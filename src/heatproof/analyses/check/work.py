"""Is the data sound? Copies, leaks between splits, conflicts and telling metadata."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from heatproof.analyses.check import CheckOptions
from heatproof.analyses.check.clean_labels import label_file
from heatproof.analyses.check.metadata import classes_lost_to_copies, metadata_shortcuts
from heatproof.analyses.check.numbers import in_ranges, look_like_numbers, spreads
from heatproof.analyses.check.problems import problems
from heatproof.analyses.check.results import Chain, Check, Leaks
from heatproof.analyses.check.twin_pictures import picture_twins
from heatproof.data.copies.related import conflicts, disagree, leaks, relate, ties
from heatproof.data.labels.numbers import numbers_of
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.corpus import Corpus
from heatproof.evidence.options import Scope
from heatproof.task import KINDS

if TYPE_CHECKING:
    from heatproof.evidence.bench import Bench

# Fewer independent units than this give no interval worth reading.
FEW_UNITS = 10


def plan(corpus: Corpus) -> Plan:
    return Plan(f"copies, leaks and metadata of {len(corpus.index):,} images", 0)


def run(options: CheckOptions, corpus: Corpus, scope: Scope, bench: "Bench | None") -> Findings:
    if bench:
        is_number = not bench.model.task.has_classes
    elif options.task:
        is_number = KINDS[options.task] == "number"
    else:
        is_number = look_like_numbers(corpus.index["label"])
    check, table, pairs = check_data(_in_splits(corpus), seed=scope.seed, is_number=is_number)
    check = replace(check, listed=len(corpus.data.items))
    findings = Findings({"check": check}, {"check": table, "copies": pairs})
    picture_twins(corpus, table, findings)
    if table["label"].notna().any():
        leaked = set(table["id"][table["leak"].notna()])
        findings.files["labels-without-leaks.csv"] = partial(label_file, corpus.data, leaked)
    return findings


def _in_splits(corpus: Corpus) -> pd.DataFrame:
    """Data that holds nothing out itself is checked in the splits that its model was trained in."""
    index, items = corpus.index, corpus.selection.items
    if not index["split"].dropna().isin(["train"]).all():
        return index
    return index.assign(split=index["id"].map(lambda name: items[name].split).astype("str"))


def _counts(column: pd.Series) -> dict[str, int]:
    return {str(name): int(count) for name, count in sorted(column.value_counts().items())}


def _pairs(index: pd.DataFrame, training: np.ndarray) -> pd.DataFrame:
    """Each exact copy with its original, a training image if any; then the near pairs."""
    shown = ~index["blank"].to_numpy()
    rows = np.flatnonzero(shown)
    order = rows[np.argsort(~training[rows], kind="stable")]
    originals = pd.Series(order, index["pixel_hash"].iloc[order])
    originals = originals[~originals.index.duplicated()]
    original = originals[index["pixel_hash"][shown]].to_numpy()
    exact = np.column_stack([original, rows])[original != rows]
    like = originals.index.get_indexer(index["resembles"].iloc[originals.to_numpy()])
    near = np.column_stack([originals.iloc[like[like >= 0]], originals[like >= 0]])
    near = np.where((training[near[:, 1]] > training[near[:, 0]])[:, None], near[:, ::-1], near)
    first, second = np.concatenate([exact, near]).T

    def differs(column: str) -> np.ndarray:
        codes = pd.factorize(index[column])[0]  # -1 where it is missing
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


def _chains(index: pd.DataFrame) -> list[Chain]:
    found = []
    for split, rows in index.dropna(subset="group").groupby("split", dropna=False):
        sizes = rows.groupby("unit")["group"].nunique()
        groups = int(sizes.sum())
        if len(sizes) < groups and (len(sizes) < FEW_UNITS or 2 * sizes.max() > groups):
            found.append(Chain(None if pd.isna(split) else str(split), groups, len(sizes)))
    return found


def check_data(
    index: pd.DataFrame, *, seed: int, is_number: bool = False
) -> tuple[Check, pd.DataFrame, pd.DataFrame]:
    """Check an index: id, label, split, group, the columns of `describe`, and `column:NAME`s.

    The tables have a row for each image, in the index's order, and for each pair of copies.
    Copies are not searched for again in an index that `relate` returned. A number's quartiles
    stand for classes in the test of metadata.
    """
    index = relate(index.reset_index(drop=True))
    in_classes, classes, trained = index, {}, {}
    training = index["split"].isin(["train"]).to_numpy()
    if is_number:
        values = index["label"].map(numbers_of(index["label"].dropna())).astype(float)
        index, in_classes = index.assign(label=values), index.assign(label=in_ranges(values))
    else:
        classes, trained = _counts(index["label"]), _counts(index["label"][training])
    held_out = index["split"].notna().to_numpy() & ~training
    leak = leaks(index, training).where(held_out)
    checked = training.any() and held_out.any()
    counts = ties(index, training)[held_out].sum()
    leaked = {kind: int(count) if checked else None for kind, count in counts.items()}
    if index["group"][training].isna().all() or index["group"][held_out].isna().all():
        leaked["group"] = None

    conflict = conflicts(index)
    others = index["split"].where(held_out)
    shared = disagree(index["copy_set"], others) | disagree(index["group"], others)
    shown = index[~index["blank"]]
    check = Check(
        listed=len(index),
        images=len(index),
        distinct=index["pixel_hash"].nunique(),
        exact_copies=len(shown) - shown["pixel_hash"].nunique(),
        near_copies=shown["pixel_hash"].nunique() - shown["copy_set"].nunique(),
        blank=len(index) - len(shown),
        leaked=Leaks(leaked["exact"], leaked["near"], leaked["group"]),
        leaked_images=int(leak.notna().sum()) if checked else None,
        shared_held_out=int(shared.sum()),
        conflicts=int(conflict.sum()),
        chains=_chains(index),
        splits=_counts(index["split"]),
        classes=classes,
        classes_not_in_training=[name for name in classes if trained and name not in trained],
        classes_lost_to_copies=classes_lost_to_copies(in_classes),
        spreads=spreads(index["label"], index["split"]) if is_number else [],
        metadata=metadata_shortcuts(in_classes, seed),
    )
    table = index[["id", "label", "split", "copy_set"]].assign(
        leak=leak.astype(object).where(leak.notna(), None),
        conflict=conflict,
        keep=leak.isna() & ~conflict,
    )
    return replace(check, findings=problems(check)), table, _pairs(index, training)
