"""Seeded samples of items. A smaller limit gives a subset, and the items' order plays no part."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from heatproof.data.items import Item
from heatproof.errors import UsageError
from heatproof.seeds import derive_seed

_SEEDS = 2**63


def sample_at_random(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` items that stand for them all: each label keeps its share, to one item.

    Figures rest on the labelled items alone, so those get at least half of the sample.
    """
    labelled = sum(item.label is not None for item in items)

    def turns(label: str | None, count: int) -> list[float]:
        among = len(items) - labelled if label is None else labelled
        # A random start gives a label too rare for one place its fair chance of one.
        start = derive_seed(seed, "start", label) / _SEEDS
        return [(start + place) * among / count for place in range(count)]

    return _first(items, limit, seed, turns)


def sample_evenly(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` items, even over the labels: not for a figure that depends on prevalence."""
    return _first(items, limit, seed, lambda _, count: range(count))


def _first(
    items: Sequence[Item],
    limit: int | None,
    seed: int,
    turns: Callable[[str | None, int], Sequence[float]],
) -> list[Item]:
    """Each label's items are shuffled and given its `turns`. The earliest turns are taken."""
    if limit is not None and limit < 1:
        raise UsageError(f"--limit must be 1 or more, not {limit}.")
    if limit is None or limit >= len(items):
        return list(items)
    by_label = defaultdict(list)
    for position, item in enumerate(items):
        by_label[item.label].append((derive_seed(seed, item.id), position))
    queue = sorted(
        (turn, draw, position)
        for label, members in by_label.items()
        for turn, (draw, position) in zip(turns(label, len(members)), sorted(members), strict=True)
    )
    return [items[position] for position in sorted(position for *_, position in queue[:limit])]
