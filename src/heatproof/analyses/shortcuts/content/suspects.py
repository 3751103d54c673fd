"""The images that the search for content looks at, and those that it keeps back for the test."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.cohort import available, confused_pairs
from heatproof.evidence.bench import Bench
from heatproof.seeds import derive_seed

# With fewer, even one candidate that wins in every image could be luck.
FEWEST_TESTED = 6
FEWEST_SEARCHED = 3
FEWEST_PER_CLASS = FEWEST_SEARCHED + FEWEST_TESTED
HELD_SHARE = 1 / 3
# Enough to confirm one of 50 candidates. A small class gives up to half of itself to reach it.
_AMPLE = 12


@dataclass(frozen=True)
class ContentEffort:
    """How far a preset goes. All but `pairs` count for one pair of classes."""

    pairs: int
    mosaics: int
    by_probability: int
    by_focus: int
    candidates: int
    hosts: int


_EFFORTS = {
    "quick": ContentEffort(2, 24, 16, 8, 3, 48),
    "full": ContentEffort(12, 48, 32, 16, 4, 100),
}
# With many classes the quick preset's sample is too thin, so those searched are topped up.
_TOPPED_UP = 100


def effort(options: ShortcutOptions, bench: Bench) -> ContentEffort:
    full = _EFFORTS[bench.scope.preset]
    cost = options.method[0].forwards
    # A mosaic costs four maps and only points to suspects, so a slow method gets few.
    return replace(full, mosaics=min(full.mosaics, max(2, int(3 * full.mosaics / cost))))


@dataclass(frozen=True)
class Sides:
    """Rows of `bench.predictions`. No unit is on both sides."""

    bench: Bench
    search: pd.DataFrame
    test: pd.DataFrame
    pairs: list[tuple[int, int]]


def source_classes(options: ShortcutOptions, bench: Bench) -> set[int]:
    """Those with enough unrelated images for a search and a test."""
    sizes = available(bench).groupby("truth")["unit"].nunique()
    enough = sizes.index[sizes >= FEWEST_PER_CLASS]
    return set(enough.tolist()) - {bench.model.class_index(options.target)}


def divide(options: ShortcutOptions, bench: Bench) -> Sides | None:
    """None if no class has enough images for both sides."""
    amount, target = effort(options, bench), bench.model.class_index(options.target)
    known = bench.predictions[bench.predictions["truth"].isin(source_classes(options, bench))]
    shortlist = confused_pairs(known, target)[: amount.pairs]
    if not shortlist:
        return None
    bench = _narrowed(bench, {index for pair in shortlist for index in pair})
    images = bench.predictions.drop_duplicates("pixel_hash")
    held = hold_out(images, amount.hosts, bench.scope.seed)
    search, test = images[~held], images[held]
    sizes = test.groupby("truth")["unit"].nunique()
    testable = search[search["truth"].isin(sizes.index[sizes >= FEWEST_TESTED])]
    pairs = confused_pairs(testable, target)[: amount.pairs]
    return Sides(bench, search, test, pairs) if pairs else None


def _narrowed(bench: Bench, classes: set[int]) -> Bench:
    """The audit of these classes alone, topped up."""
    images = available(bench)
    images = images[images["truth"].isin(classes)]
    wanted = {*bench.chosen, *bench.sample(images, _TOPPED_UP * len(classes))["id"]}
    return replace(bench, chosen=[name for name in images["id"] if name in wanted])


def hold_out(images: pd.DataFrame, most: int, seed: int) -> np.ndarray:
    """Which rows to keep back: whole units, a third of each class's and at most `most`."""
    members = images[["unit", "truth"]].drop_duplicates()
    left = Counter(members["truth"])
    wanted = {
        truth: min(most, max(round(count * HELD_SHARE), min(_AMPLE, count // 2), FEWEST_TESTED))
        for truth, count in left.items()
        if count >= FEWEST_PER_CLASS
    }
    classes: dict[str, list[int]] = {}
    for unit, truth in zip(members["unit"], members["truth"], strict=True):
        classes.setdefault(unit, []).append(truth)
    held = []
    for unit in sorted(classes, key=lambda name: derive_seed(seed, "held out", name)):
        tested = [truth for truth in classes[unit] if truth in wanted]
        if any(wanted[t] > 0 for t in tested) and all(left[t] > FEWEST_SEARCHED for t in tested):
            held.append(unit)
            for truth in tested:
                wanted[truth] -= 1
                left[truth] -= 1
    return images["unit"].isin(held).to_numpy()


def worst_first(images: pd.DataFrame, target: int) -> pd.DataFrame:
    """Those that lean towards `target` first, and then by the probability of their own class."""
    order = np.lexsort((images["truth_probability"], images["rival"] != target))
    return images.iloc[order]
