"""What is done to each training image so that a cue no longer tells its class.

Handing the cue to the other class is not enough: a network learns to tell the handed one from the
real one. So each cure first wipes the image's own, and then gives it a random one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import (
    Cue,
    Groups,
    Scan,
    Side,
)

Random = np.random.Generator


class Cure(ABC):
    """`donors` are training images, and no draw from them looks at the receiver's label."""

    words: str
    # Whether it goes on top of what other cures make of an image.
    last = False
    # Whether `wipe` alone leaves nothing of the cue.
    wipes_all = False

    def __init__(self, cue: Any, donors: Side) -> None:
        self.cue = cue
        self.groups: Groups = cue.sure_groups(donors)
        self._measured: dict[str, Any] = {}

    def wipe(self, name: str, image: Tensor, random: Random) -> Tensor:
        """What must come before any other cure."""
        return image

    @abstractmethod
    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        """`plain` is the image as it came, and `image` what other cures have made of it."""

    def _traits(self, name: str, plain: Tensor) -> np.ndarray:
        if name not in self._measured:
            self._measured[name] = self.cue.describe(plain)
        return self._measured[name]

    def _donor(self, random: Random) -> Scan:
        """One with the cue as often as one without."""
        return any_of(
            self.groups.carriers if random.random() < 0.5 else self.groups.receivers, random
        )


def cures_for(cues: Sequence[Cue], donors: Sequence[Side]) -> list[Cure]:
    """In the order in which they are applied. `donors` has each cue's own."""
    cures = [cue.cure(cue, own) for cue, own in zip(cues, donors, strict=True) if cue.cure]
    return sorted(cures, key=lambda cure: (cure.last, cure.cue.order))


def wiped(cures: Sequence[Cure], name: str, image: Tensor, random: Random) -> Tensor:
    for cure in cures:
        image = cure.wipe(name, image, random)
    return image


def scrambled(
    cures: Sequence[Cure], name: str, plain: Tensor, image: Tensor, random: Random
) -> Tensor:
    for cure in cures:
        image = cure.scramble(name, plain, image, random)
    return image


def any_of(things: Sequence[Any], random: Random) -> Any:
    return things[int(random.integers(len(things)))]
