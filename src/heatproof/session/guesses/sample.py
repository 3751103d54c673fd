"""The images that guesses are tested on. They follow from the data alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from heatproof.data.images import Decoded
from heatproof.data.items import Item, files_of
from heatproof.data.preprocessing import Preprocessing
from heatproof.data.sampling import sample_evenly
from heatproof.data.sources import ImageSet
from heatproof.data.splits import TRAIN, is_validation
from heatproof.errors import ImageError
from heatproof.models.guesses import HELD_OUT, TRAINING
from heatproof.seeds import derive_seed
from heatproof.spatial import resample

_IMAGES, _VOLUMES = 128, 24
_FEWEST_LABELLED = 8
# Larger images are kept with this shorter side, which few networks exceed.
_KEPT_SIDE = 512


@dataclass(frozen=True)
class Case:
    """`decoded` is kept for a flat image. `moments` (2, C) has each channel's mean and square."""

    item: Item
    shape: tuple[int, ...]
    moments: Tensor
    decoded: Decoded | None


@dataclass(frozen=True)
class Sample:
    """Every beginning of `cases` is even over the labels, and about as bright as the whole.

    `labels` is TRAINING, HELD_OUT or None, and `counts` has the images of each label there.
    """

    data: ImageSet
    cases: list[Case]
    labels: str | None
    counts: Counter[str | None]

    def input(self, case: Case, preprocessing: Preprocessing) -> Tensor:
        return as_input(preprocessing, case.item, case.decoded or self.data.read(case.item))

    def shares(self, count: int) -> np.ndarray:
        """How much of the data each of the first cases stands for."""
        return _shares(self.cases[:count], self.counts)

    @property
    def has_colours(self) -> bool:
        means = (case.moments[0] for case in self.cases)
        return any(len(mean) == 3 and mean.max() - mean.min() > 0.01 for mean in means)

    @property
    def common_shape(self) -> tuple[int, ...] | None:
        shapes = {case.shape for case in self.cases}
        return shapes.pop() if len(shapes) == 1 else None

    def levels(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The data's own mean and deviation in each channel, to the digits that a user types."""
        mean, square = self.shares(len(self.cases)) @ _moments(self.cases).swapaxes(0, 1)
        deviation = np.sqrt((square - mean**2).clip(1e-6))
        return tuple(mean.round(3).tolist()), tuple(deviation.round(3).tolist())


def draw_sample(data: ImageSet, preprocessing: Preprocessing) -> Sample:
    """Training images if there are any: they fit best, and choosing on them flatters nothing."""
    labelled = [item for item in data.items if item.label is not None]
    pools = [
        (TRAINING, [item for item in labelled if item.split == TRAIN]),
        (HELD_OUT, [item for item in labelled if is_validation(item.split)]),
        (HELD_OUT, labelled),
    ]
    usable = (
        (kind, items)
        for kind, items in pools
        if len(items) >= _FEWEST_LABELLED and len({item.label for item in items}) > 1
    )
    kind, items = next(usable, (None, [replace(item, label=None) for item in data.items]))
    drawn = sample_evenly(items, _VOLUMES if preprocessing.volumes else _IMAGES, seed=0)
    drawn.sort(key=lambda item: derive_seed(item.id))
    cases = [case for item in drawn if (case := _read(data, item, preprocessing))]
    counts = Counter(item.label for item in items)
    return Sample(data, _in_turn(cases, counts) if cases else [], kind, counts)


def as_input(preprocessing: Preprocessing, item: Item, decoded: Decoded) -> Tensor:
    files = files_of(item) if preprocessing.transform else None
    return preprocessing.example(decoded.pixels, files, decoded.space).x


def _read(data: ImageSet, item: Item, preprocessing: Preprocessing) -> Case | None:
    """An image that cannot be used is left for the run to report."""
    try:
        decoded = data.read(item)
        shape = tuple(decoded.pixels.shape[1:])
        if preprocessing.transform is not None:
            x = as_input(preprocessing, item, decoded)
            return Case(item, shape, torch.zeros(2, len(x)), None)
        scale = max(_KEPT_SIDE, *preprocessing.size) / min(shape)
        if len(shape) == 2 and scale < 1:
            size = tuple(round(side * scale) for side in shape)
            decoded = replace(decoded, array=resample(decoded.pixels, size).clamp(0, 1).numpy())
        framed = preprocessing.frame(decoded.pixels, decoded.space).flatten(1)
    except ImageError:
        return None
    moments = torch.stack([framed.mean(1), framed.square().mean(1)])
    return Case(item, shape, moments, None if preprocessing.volumes else decoded)


def _moments(cases: Sequence[Case]) -> np.ndarray:
    return torch.stack([case.moments for case in cases]).double().numpy()


def _shares(cases: Sequence[Case], counts: Counter[str | None]) -> np.ndarray:
    drawn = Counter(case.item.label for case in cases)
    weights = np.array([counts[case.item.label] / drawn[case.item.label] for case in cases])
    return weights / weights.sum()


def _in_turn(cases: list[Case], counts: Counter[str | None]) -> list[Case]:
    """The labels take turns, each with the image that brings the mean so far nearest to the
    data's. A handful of images then stands for them all before a batch norm."""
    moments = _moments(cases).reshape(len(cases), -1)
    offsets = moments - _shares(cases, counts) @ moments
    left, taken = list(range(len(cases))), Counter[str | None]()
    total, ordered = np.zeros(offsets.shape[1]), []
    while left:
        least = min(taken[cases[at].item.label] for at in left)
        due = [at for at in left if taken[cases[at].item.label] == least]
        chosen = due[int(np.square(total + offsets[due]).sum(1).argmin())]
        left.remove(chosen)
        total += offsets[chosen]
        taken[cases[chosen].item.label] += 1
        ordered.append(cases[chosen])
    return ordered
