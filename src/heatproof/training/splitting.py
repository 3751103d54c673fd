"""Which images train a model, and which judge it."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

import numpy as np
import pandas as pd

from heatproof.data.copies.related import conflicts, leaks, relate
from heatproof.data.items import Item, choose_split
from heatproof.data.splits import TRAIN, is_for_testing, is_validation
from heatproof.errors import UsageError, some
from heatproof.seeds import derive_seed
from heatproof.training.objectives import Targets
from heatproof.training.recipes import Recipe


def choose_images(items: Sequence[Item], split: str | None) -> tuple[list[Item], list[Item]]:
    """The labelled images to train on, and the data's own validation images."""
    present = {item.split for item in items}
    if split is None and TRAIN not in present and None not in present:
        raise UsageError(
            f"the data has no training split, only {some(sorted(map(str, present)))}. "
            "Give data that has one, or name the split to train on with --split-role NAME=train."
        )
    name, pool = choose_split(items, split or (TRAIN if TRAIN in present else "all"))
    if is_for_testing(name):
        raise UsageError(f"the {name} split is never trained on; give --split another.")
    if name is None:
        pool = [item for item in pool if item.split in (None, TRAIN)]
    pool = [item for item in pool if item.label is not None]
    judging = set(filter(is_validation, present)) - {name}
    own = [item for item in items if item.split in judging and item.label is not None]
    return pool, own


def split_images(
    index: pd.DataFrame, own: Sequence[Item], targets: Targets, recipe: Recipe, seed: int
) -> tuple[pd.DataFrame, str, list[str]]:
    """The table that the folder keeps, how it came about, and warnings."""
    index = relate(index)
    if own:
        held, origin = index["id"].isin([item.id for item in own]).to_numpy(), "the data's own"
    else:
        apart = range(len(index)) if recipe.random_split else list(index["unit"])
        strata = targets.strata(list(index["label"]))
        held = hold_out(list(index["id"]), strata, apart, recipe.validation, seed)
        origin = (
            "held out at random" if recipe.random_split else "held out, copies and groups whole"
        )
    if not held.any():
        raise UsageError(
            "no image of the validation split could be read; mend or remove that split."
            if own
            else "no image can be held out for validation: each class has one image, or one "
            "set of images that copies and groups join. Give more data, or "
            "--random-split to part copies and groups."
        )
    notes = []
    if leaked := int(leaks(index, ~held).notna().sum()):
        notes.append(
            f"{leaked:,} of {held.sum():,} validation images have a copy or their group among "
            "the training images, which flatters the validation figures."
        )
    if disputed := int(conflicts(index).sum()):
        notes.append(
            f"{disputed:,} of {len(index):,} images have a copy with another label. "
            "`heatproof check` lists them."
        )
    unjudged = set(index["label"]) - set(index["label"][held])
    if unjudged and targets.task != "regression":
        notes.append(f"The validation split has no image of {some(sorted(unjudged))}.")
    table = index[["id", "pixel_hash", "label"]].assign(split=np.where(held, "val", "train"))
    return table, origin, notes


def hold_out(
    ids: Sequence[str], labels: Sequence[str], units: Sequence[Hashable], share: float, seed: int
) -> np.ndarray:
    """True for `share` of each class, rounded up, as nearly as whole units allow.

    Rows of one unit stay on one side, and every class keeps a row to train on.
    """
    members = defaultdict(list)
    for row, unit in enumerate(units):
        members[unit].append(row)
    shuffled = sorted(
        members.values(), key=lambda rows: derive_seed(seed, min(ids[r] for r in rows))
    )
    left = Counter(labels)
    # As a float, 7% of 100 would round up to 8.
    quota = {label: math.ceil(Fraction(str(share)) * count) for label, count in left.items()}
    wanted = dict(quota)
    held = np.zeros(len(ids), bool)

    def spares_every_class(counts: Counter[str]) -> bool:
        return all(count < left[label] for label, count in counts.items())

    def added_error(counts: Counter[str]) -> int:
        return sum(abs(wanted[label] - n) - abs(wanted[label]) for label, n in counts.items())

    def take(rows: list[int], counts: Counter[str]) -> None:
        held[rows] = True
        for label, count in counts.items():
            wanted[label] -= count
            left[label] -= count

    too_large = []
    for rows in shuffled:
        counts = Counter(labels[row] for row in rows)
        if spares_every_class(counts) and all(n <= wanted[label] for label, n in counts.items()):
            take(rows, counts)
        elif any(wanted[label] for label in counts):
            too_large.append((rows, counts))
    # Overshoot where that comes closer, or where a class would otherwise not be judged at all.
    for rows, counts in sorted(too_large, key=lambda unit: added_error(unit[1])):
        unjudged = any(wanted[label] == quota[label] for label in counts)
        if spares_every_class(counts) and (unjudged or added_error(counts) <= 0):
            take(rows, counts)
    return held
