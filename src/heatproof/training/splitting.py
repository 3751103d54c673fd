"""Which images train a model, and which judge it."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

import numpy as np

from heatproof.data.items import Item, choose_split
from heatproof.data.sampling import sample_evenly
from heatproof.data.splits import TRAIN, is_for_testing, is_validation
from heatproof.errors import UsageError, some
from heatproof.seeds import derive_seed


def choose_images(
    items: Sequence[Item], split: str | None, limit: int | None, seed: int
) -> tuple[list[str], list[Item], list[Item]]:
    """The classes, the labelled images to train on, and the data's own validation images."""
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
    classes = sorted({str(item.label) for item in pool})
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labelled images"
        raise UsageError(
            f"there is nothing to learn: the training data has {found}. "
            "Give a folder for each class, or a label file."
        )
    judging = set(filter(is_validation, present)) - {name}
    own = [item for item in items if item.split in judging and item.label is not None]
    if unknown := {str(item.label) for item in own} - set(classes):
        raise UsageError(
            f"the validation split has classes that the training split lacks "
            f"({some(sorted(unknown))}). Correct the labels, or remove those images."
        )
    return classes, sample_evenly(pool, limit, seed), sample_evenly(own, limit, seed)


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
