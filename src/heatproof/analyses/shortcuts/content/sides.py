"""The images that the search for shortcuts looks at, and those that it keeps back for the test."""

from dataclasses import dataclass, replace

import pandas as pd

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.content import suspects
from heatproof.analyses.shortcuts.content.effects import FEWEST_UNITS
from heatproof.analyses.shortcuts.drawing import confused_pairs
from heatproof.evidence.bench import Bench


@dataclass(frozen=True)
class Effort:
    """How far a preset goes. All but `pairs` count for one pair of classes."""

    pairs: int
    mosaics: int
    by_probability: int
    by_focus: int
    candidates: int
    hosts: int


_EFFORTS = {"quick": Effort(2, 24, 16, 8, 3, 48), "full": Effort(12, 48, 32, 16, 4, 100)}
# With many classes the quick preset's sample is too thin, so those searched are topped up.
_TOPPED_UP = 100


def effort(options: ShortcutOptions, bench: Bench) -> Effort:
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


def available(bench: Bench) -> pd.DataFrame:
    """The labelled images that may be drawn on, with those that only the preset left out."""
    ids = bench.even.chosen if bench.scope.limit else bench.corpus.selection.in_split
    return bench.everything[bench.everything["id"].isin(ids) & (bench.everything["truth"] >= 0)]


def source_classes(options: ShortcutOptions, bench: Bench) -> set[int]:
    """Those with enough unrelated images for a search and a test."""
    sizes = available(bench).groupby("truth")["unit"].nunique()
    enough = sizes.index[sizes >= suspects.FEWEST_PER_CLASS]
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
    held = suspects.hold_out(images, amount.hosts, bench.scope.seed)
    search, test = images[~held], images[held]
    sizes = test.groupby("truth")["unit"].nunique()
    testable = search[search["truth"].isin(sizes.index[sizes >= FEWEST_UNITS])]
    pairs = confused_pairs(testable, target)[: amount.pairs]
    return Sides(bench, search, test, pairs) if pairs else None


def _narrowed(bench: Bench, classes: set[int]) -> Bench:
    """The audit of these classes alone, topped up."""
    images = available(bench)
    images = images[images["truth"].isin(classes)]
    wanted = {*bench.chosen, *bench.sample(images, _TOPPED_UP * len(classes))["id"]}
    return replace(bench, chosen=[name for name in images["id"] if name in wanted])
