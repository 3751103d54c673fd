"""Which images make up each 2 x 2 mosaic. It depends on the data and the seed alone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from heatproof.seeds import derive_seed

# Where the two target tiles lie; tiles are numbered row by row.
LAYOUTS = dict(
    zip(
        ("top", "left", "diagonal", "antidiagonal", "right", "bottom"),
        combinations(range(4), 2),
        strict=True,
    )
)


@dataclass(frozen=True, slots=True)
class Mosaic:
    """`tiles` are positions in the list of images that it was built from."""

    target: str
    layout: str
    tiles: tuple[int, ...]

    @property
    def is_target(self) -> list[bool]:
        return [place in LAYOUTS[self.layout] for place in range(4)]


class _Deck:
    """Deals its cards equally often, in a new order each time round."""

    def __init__(self, cards: Sequence[int] | np.ndarray, random: np.random.Generator) -> None:
        self._cards, self._random = np.asarray(cards), random
        self._left = self._cards[::-1].tolist()

    def deal(self, but: int | None = None) -> int:
        if not self._left:
            self._left = self._random.permutation(self._cards).tolist()
        return self._left.pop(-2 if self._left[-1] == but else -1)


def target_classes(labels: Sequence[str], negatives: Collection[str] = ()) -> list[str]:
    """The classes that have two images, and two others to set beside them."""
    names, sizes = np.unique(np.array(labels, dtype=object), return_counts=True)
    fit = (sizes >= 2) & (len(labels) - sizes >= 2)
    return [name for name in names[fit] if name not in negatives]


def build_mosaics(
    labels: Sequence[str],
    per_class: int,
    seed: int,
    negatives: Collection[str] = (),
    most: int | None = None,
) -> list[Mosaic]:
    """Mosaics of distinct images with these labels. Classes take turns, so a prefix is balanced."""
    return list(islice(_deal_mosaics(labels, per_class, seed, negatives), most))


def _deal_mosaics(
    labels: Sequence[str], per_class: int, seed: int, negatives: Collection[str]
) -> Iterator[Mosaic]:
    random = np.random.default_rng(derive_seed(seed, "mosaics"))
    names, codes = np.unique(np.array(labels, dtype=object), return_inverse=True)
    members = [random.permutation(np.flatnonzero(codes == code)) for code in range(len(names))]
    as_target = [_Deck(images, random) for images in members]
    # From the other end, so that the first mosaics share few images.
    as_other = [_Deck(images[::-1], random) for images in members]
    targets = random.permutation(np.flatnonzero(np.isin(names, target_classes(labels, negatives))))
    every = np.arange(len(names))
    rivals = {code: _Deck(random.permutation(every[every != code]), random) for code in targets}
    layouts = list(LAYOUTS)
    # Each class starts where the last one's layouts end, which evens them out overall.
    stagger = per_class % len(layouts) or 1
    for turn in range(per_class):
        for place, code in enumerate(targets):
            own = [as_target[code].deal()]
            own.append(as_target[code].deal(but=own[0]))
            first = rivals[code].deal()
            second = rivals[code].deal(but=first if len(members[first]) < 2 else None)
            others = [as_other[first].deal()]
            others.append(as_other[second].deal(but=others[0]))
            layout = layouts[(place * stagger + turn) % len(layouts)]
            tiles = ((own if at in LAYOUTS[layout] else others).pop() for at in range(4))
            yield Mosaic(names[code], layout, tuple(tiles))
