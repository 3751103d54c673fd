"""What every kind of cue has in common. Images here are (C, *size), with black 0 and white 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import prod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cues.kinds import KINDS
from heatproof.shapes import Size

# A frozen dataclass, so that a record's key can be made of it.
Edit = Callable[[Tensor], Tensor]

# Tone and texture are measured this far from the edge, so that a border does not pass for them.
INTERIOR = 0.15
# Fewer donors than this share of a class leave too few for an interval.
_LEAST_SHARE = 0.25
# What any one pile of images or of edits may take.
PILE_BYTES = 300 * 2**20
_SMALLEST_PILE = 8


@dataclass(eq=False)
class Scan:
    """An image that is loaded when it is needed, and what has been measured of it."""

    name: str
    load: Callable[[], Tensor]
    size: Size
    # What it was before an edit.
    earlier: "Scan | None" = None
    _known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, image: Tensor) -> "Scan":
        return cls(name, lambda: image, tuple(image.shape[1:]))

    @property
    def first(self) -> "Scan":
        return self.earlier.first if self.earlier else self

    def measured(self, key: Any, measure: Callable[[Tensor], Any]) -> Any:
        if key not in self._known:
            self._known[key] = measure(self.load())
        return self._known[key]

    def edited(self, edit: Edit | None) -> "Scan":
        return self if edit is None else Scan(self.name, lambda: edit(self.load()), self.size, self)


@dataclass(frozen=True)
class Side:
    """Some images of the target class, and some of the source class."""

    targets: list[Scan]
    sources: list[Scan]


@dataclass(frozen=True)
class Groups:
    """The `carriers` of the target class give the cue, and the `controls` the same without it.

    `receivers` are of the source class, as the controls are. `prevalence` is the share of either
    class that has the cue, and `share` that of the target class which the carriers make up.
    """

    carriers: list[Scan]
    controls: list[Scan]
    receivers: list[Scan]
    prevalence: tuple[float, float]
    share: float


class Cue(ABC):
    """Its class attributes and its `Kind` are all that the search and the repair know of it."""

    kind: ClassVar[str]
    stored_as: ClassVar[str]
    # Lower is tested earlier. Each kind is measured so that those after it hardly disturb it.
    order: ClassVar[int] = 100
    # The features by which the data check may tell the same class.
    check_features: ClassVar[tuple[str, ...]] = ()
    cure: ClassVar[type | None] = None  # A subclass of `Cure`.
    # Whether one transfer takes the mean of several donors. One image's is mostly its content.
    pools: ClassVar[bool] = False
    # How well it told the classes apart when it was fitted: from 0, by chance, to 1.
    separation: float = 0.0

    @property
    def serious(self) -> bool:
        return KINDS[self.kind].serious

    @property
    def outlined(self) -> bool:
        return KINDS[self.kind].outlined

    @abstractmethod
    def carried(self, scans: Sequence[Scan]) -> np.ndarray:
        """Which of the scans have it."""

    def scores(self, scans: Sequence[Scan]) -> np.ndarray:
        """Above 0 for those that have the cue, and the further the more plainly."""
        return self.carried(scans) - 0.5

    @abstractmethod
    def groups(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> Groups: ...

    @abstractmethod
    def edits(
        self, home: Sequence[Scan], donors: Sequence[Scan], controls: Sequence[Scan], seed: int
    ) -> tuple[Edit, Edit]:
        """What gives an image like those of `home` the donors' property, and the controls'."""

    @abstractmethod
    def levelling(self, scan: Scan) -> Edit | None:
        """What leaves `scan` with nothing of this cue to tell its class by."""

    @abstractmethod
    def in_words(self, groups: Groups) -> str:
        """What the carriers have, as a phrase."""

    def sure_groups(self, side: Side) -> Groups:
        """Without the carriers that lack it. A restored cue was fitted to carriers alone, and so
        takes a whole class for them."""
        groups = self.groups(side.targets, side.sources)
        sure = _where(groups.carriers, self.carried(groups.carriers)) if groups.carriers else []
        return replace(groups, carriers=sure or groups.carriers)

    def removal(self, carrier: Scan) -> tuple[Edit, ...]:
        """What a carrier needs before `edits`, if they do not replace its own cue."""
        return ()

    def region(self, scan: Scan) -> Tensor:
        """Where a scan that has it does."""
        return torch.ones(scan.size, dtype=torch.bool)

    def state(self, carriers: Sequence[Scan]) -> dict[str, np.ndarray]:
        """What it takes to test these carriers again, besides their pixels."""
        return {}

    @classmethod
    @abstractmethod
    def restored(cls, state: Mapping[str, np.ndarray], kept: Side) -> "Cue":
        """From its `state`, and the carriers and controls that a run `kept`."""


class Property(Cue):
    """A cue that every image has more or less of. Its carriers are those at the far end."""

    def __init__(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> None:
        traits = np.concatenate([self.traits(targets), self.traits(sources)])
        is_target = np.arange(len(traits)) < len(targets)
        self.usual = traits[~is_target].mean(0)
        self.direction = traits[is_target].mean(0) - self.usual
        self._centre, deviations = traits.mean(0), traits.std(0)
        scale = deviations + 0.1 * deviations.mean() + 1e-6
        weights, scores = _ridge((traits - self._centre) / scale, is_target - is_target.mean())
        self._weights = weights / scale
        above = scores >= scores[:, None]
        shares, others = above[:, is_target].mean(1), above[:, ~is_target].mean(1)
        # A few clear carriers are worth more than many doubtful ones.
        best = int(np.argmax(shares - 1.5 * others))
        self.separation = float(shares[best] - others[best])
        self._share = max(float(shares[best]), _LEAST_SHARE)
        self._threshold = (scores[best] + scores[scores < scores[best]].max(initial=-1)) / 2

    @classmethod
    def restored(cls, state: Mapping[str, np.ndarray], kept: Side) -> Cue:
        return cls(kept.targets, kept.sources)

    @staticmethod
    @abstractmethod
    def measure(image: Tensor) -> Any:
        """All that is needed of an image, whichever others the cue is fitted to."""

    @classmethod
    def survey(cls, scan: Scan) -> Any:
        return scan.measured(cls.kind, cls.measure)

    @abstractmethod
    def transfer(self, home: np.ndarray, donors: Sequence[Scan], seed: int) -> Edit: ...

    def traits(self, scans: Sequence[Scan]) -> np.ndarray:
        """The property of each, as a vector whose mean over images means something."""
        return np.stack([self.survey(scan) for scan in scans])

    def describe(self, image: Tensor) -> np.ndarray:
        return self.measure(image)

    def scores(self, scans: Sequence[Scan]) -> np.ndarray:
        return (self.traits(scans) - self._centre) @ self._weights - self._threshold

    def carried(self, scans: Sequence[Scan]) -> np.ndarray:
        return self.scores(scans) > 0

    def groups(self, targets: Sequence[Scan], sources: Sequence[Scan]) -> Groups:
        scores = self.scores(targets), self.scores(sources)
        # The same rule on both sides, or picking the far end would itself make a difference.
        carriers, controls = (
            _where(scans, own >= np.sort(own)[-max(1, round(self._share * len(own)))])
            for scans, own in zip((targets, sources), scores, strict=True)
        )
        receivers = _where(sources, scores[1] <= max(0, np.median(scores[1])))
        prevalence = float((scores[0] > 0).mean()), float((scores[1] > 0).mean())
        return Groups(carriers, controls, receivers, prevalence, self._share)

    def edits(
        self, home: Sequence[Scan], donors: Sequence[Scan], controls: Sequence[Scan], seed: int
    ) -> tuple[Edit, Edit]:
        usual = self.traits(home).mean(0)
        return self.transfer(usual, donors, seed), self.transfer(usual, controls, seed)


@dataclass(frozen=True)
class Graft:
    """Another image's `values` (C, count), in place of the pixels `where` it is true."""

    where: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, donor: Tensor, region: Tensor) -> "Graft":
        return cls(region.numpy(), donor[:, region].numpy())

    def __call__(self, image: Tensor) -> Tensor:
        grafted = image.clone()
        grafted[:, torch.from_numpy(self.where)] = torch.from_numpy(self.values)
        return grafted


def inner(size: Size, share: float) -> tuple[slice, ...]:
    """What is left of a grid without `share` of each side at either end."""
    cuts = (min(max(1, round(side * share)), (side - 1) // 2) for side in size)
    return tuple(slice(cut, side - cut) for cut, side in zip(cuts, size, strict=True))


def cells_of(size: Sequence[int], flat: int, volume: int) -> Size:
    """A coarse grid: so many cells along each side of a flat image, and of a volume."""
    return tuple(min(side, flat if len(size) == 2 else volume) for side in size)


def pile(shape: Sequence[int], most: int) -> int:
    """How many images (C, *size) to hold at once: `most`, or fewer of large volumes."""
    fitting = max(_SMALLEST_PILE, PILE_BYTES // (4 * prod(shape)))
    return min(most, fitting) if len(shape) == 4 else most


def is_picture(shape: Sequence[int]) -> bool:
    """Whether an image (C, *size) is grey or in colour, unlike the sequences of an MRI."""
    return len(shape) == 3 and shape[0] in (1, 3)


def interior(image: Tensor) -> Tensor:
    return image[(slice(None), *inner(image.shape[1:], INTERIOR))]


def in_range(edited: Tensor, image: Tensor) -> Tensor:
    """Between black and white, which only a user's own transform can have passed before."""
    return edited.clamp(min(0.0, float(image.min())), max(1.0, float(image.max())))


def _where(scans: Sequence[Scan], chosen: np.ndarray) -> list[Scan]:
    return list(compress(scans, chosen))


def _ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and what each row would score had it been left out."""
    products = x @ x.T
    inverse = np.linalg.inv(products + 0.5 * x.shape[1] * np.eye(len(x)))
    dual = inverse @ y
    return x.T @ dual, y - dual / np.diag(inverse)
