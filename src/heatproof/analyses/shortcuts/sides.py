"""The images that the search for shortcuts looks at, and those that it keeps back for the test."""

from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from heatproof.analyses.shortcuts import suspects
from heatproof.analyses.shortcuts.effects import FEWEST_UNITS
from heatproof.data.duplicates import copy_sets
from heatproof.data.items import Item, choose_split, sample_evenly
from heatproof.jobs.context import Context
from heatproof.pipeline.indexing import index_images


@dataclass(frozen=True)
class Effort:
    """How far a preset goes. All but `pairs` count for one pair of classes."""

    pairs: int
    mosaics: int
    by_probability: int
    by_focus: int
    candidates: int
    hosts: int


_EFFORTS = {"quick": Effort(4, 24, 16, 8, 3, 48), "full": Effort(12, 48, 32, 16, 4, 100)}
# With many classes the quick preset's sample is too thin, so those searched are topped up.
_TOPPED_UP = 100


def effort(context: Context) -> Effort:
    full = _EFFORTS[context.settings.preset]
    cost = context.settings.methods[0].forwards
    # A mosaic costs four maps and only points to suspects, so a slow method gets few.
    return replace(full, mosaics=min(full.mosaics, max(2, int(3 * full.mosaics / cost))))


@dataclass(frozen=True)
class Sides:
    """Rows of `context.predictions` with their `family`. No family is on both sides."""

    context: Context
    search: pd.DataFrame
    test: pd.DataFrame
    pairs: list[tuple[int, int]]


def available(context: Context) -> list[Item]:
    """The labelled images that may be drawn on, with those that only the preset left out."""
    if context.settings.limit:
        items = [context.items[name] for name in context.chosen]
    else:
        _, items = choose_split(list(context.items.values()), context.settings.split)
    return [item for item in items if item.label is not None]


def source_classes(context: Context) -> set[int]:
    """Those with enough patients, or else images, for a search and a test."""
    owners = {
        (context.truths[str(item.label)], item.group or item.id) for item in available(context)
    }
    sizes = Counter(truth for truth, _ in owners)
    target = context.class_index(context.settings.target)
    return {truth for truth, size in sizes.items() if size >= suspects.FEWEST_PER_CLASS} - {target}


def divide(context: Context) -> Sides | None:
    """None if no class has enough images for both sides."""
    amount, target = effort(context), context.class_index(context.settings.target)
    known = context.predictions[context.predictions["truth"].isin(source_classes(context))]
    shortlist = suspects.confused_pairs(known, target)[: amount.pairs]
    if not shortlist:
        return None
    context = _narrowed(context, {index for pair in shortlist for index in pair})
    images = context.predictions
    copies = pd.Series(copy_sets(context.index), context.index["id"])[images["id"]]
    images = images.assign(
        family=suspects.families(images["pixel_hash"], images["unit"], copies.to_numpy())
    )
    images = images.drop_duplicates("pixel_hash")
    held = suspects.hold_out(images, amount.hosts, context.settings.seed)
    search, test = images[~held], images[held]
    sizes = test.groupby("truth")["family"].nunique()
    testable = search[search["truth"].isin(sizes.index[sizes >= FEWEST_UNITS])]
    pairs = suspects.confused_pairs(testable, target)[: amount.pairs]
    return Sides(context, search, test, pairs) if pairs else None


def _narrowed(context: Context, classes: set[int]) -> Context:
    """The audit of these classes alone, indexed with the signatures that near copies show in."""
    items = [item for item in available(context) if context.truths[str(item.label)] in classes]
    wanted = set(context.chosen)
    wanted.update(
        i.id for i in sample_evenly(items, _TOPPED_UP * len(classes), context.settings.seed)
    )
    items = [item for item in items if item.id in wanted]
    index = index_images(context.runner, context.read, items, with_facts=True)
    return replace(context, index=index, chosen=index["id"].tolist())
