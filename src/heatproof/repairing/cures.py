"""What is done to each training image so that a cue no longer tells its class.

Handing the cue to the other class is not enough: a network learns to tell the handed one from the
real one. So each cure first wipes the image's own, and then gives it a random one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cues.cue import (
    Cue,
    Graft,
    Groups,
    Scan,
    Side,
    in_range,
    is_picture,
)
from heatproof.analyses.shortcuts.cues.framing import Framing
from heatproof.analyses.shortcuts.cues.margin import Margin, band, border_of
from heatproof.analyses.shortcuts.cues.marks import Erase, Repeating
from heatproof.analyses.shortcuts.cues.sameness import chance_level
from heatproof.analyses.shortcuts.cues.texture import Texture
from heatproof.analyses.shortcuts.cues.tone import Tone
from heatproof.spatial import gaussian, grown

Random = np.random.Generator


class Cure(ABC):
    """`donors` are training images, and no draw from them looks at the receiver's label."""

    words: str

    def __init__(self, cue: Any, donors: Side) -> None:
        self.cue = cue
        self.groups: Groups = cue.groups(donors.targets, donors.sources)
        self._donors = donors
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
        return _any(
            self.groups.carriers if random.random() < 0.5 else self.groups.receivers, random
        )


class MarkCure(Cure):
    words = "The mark was erased from every image, and pasted into a random half."

    def __init__(self, cue: Repeating, donors: Side) -> None:
        super().__init__(cue, donors)
        # A mark that is missed would go on telling the class, while a needless scar does no harm.
        self._doubtful = min(cue.threshold, chance_level(cue.sameness(donors.sources)))

    def wipe(self, name: str, image: Tensor, random: Random) -> Tensor:
        if name not in self._measured:
            self._measured[name] = self.cue.find(Scan.of(name, image))
        sameness, shift = self._measured[name]
        # Those without it get the same scar, or the scar would be the next shortcut.
        if sameness < self._doubtful:
            shift = self.cue.shift(_any(self.groups.carriers, random))
        return Erase(grown(self.cue.laid(shift, image.shape[1:]), 1).numpy())(image)

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        if random.random() < 0.5:
            return image
        carrier = _any(self.groups.carriers, random)
        return Graft.of(carrier.load(), self.cue.region(carrier))(image)


class MarginCure(Cure):
    words = "Every image got the margin of a random other one."

    def __init__(self, cue: Margin, donors: Side) -> None:
        super().__init__(cue, donors)
        self._region = grown(border_of(self.groups), 1)
        self._region |= band(self._region.shape)

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        return torch.where(self._region, self._donor(random).load(), image)


class ToneCure(Cure):
    words = "Every image got the tone of a random other one, and a random gamma, contrast and tint."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        graded = self.cue.transfer(self._traits(name, plain), [self._donor(random)], 0)(image)
        graded = graded.clamp_min(0) ** math.exp(random.uniform(-0.5, 0.5))
        graded = 0.5 + (graded - 0.5) * math.exp(random.uniform(-0.4, 0.4))
        if self.cue.has_colour:
            grey = graded.mean(0)
            tint = random.uniform(0.85, 1.15, (len(image), *[1] * grey.ndim))
            if is_picture(image.shape):
                graded = grey + (graded - grey) * max(0, random.uniform(-0.5, 1.3))
            graded = graded * image.new_tensor(tint) if random.random() < 0.5 else graded
        return in_range(graded + random.uniform(-0.1, 0.1), image)


class TextureCure(Cure):
    words = "Every image was blurred, and got the fine detail of a random other one."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        rank, donor, sigma = image.ndim - 1, self._donor(random).load(), random.uniform(1.1, 2.0)
        detail = (donor - gaussian(donor, sigma, rank)) * random.uniform(0, 1.3)
        noise = random.standard_normal(image.shape[1:], np.float32) * random.uniform(0, 0.03)
        return in_range(gaussian(image, sigma, rank) + detail + torch.from_numpy(noise), image)


class FramingCure(Cure):
    words = "Every image got the framing of a random other one, and a random zoom and shift."

    def scramble(self, name: str, plain: Tensor, image: Tensor, random: Random) -> Tensor:
        rank, own = image.ndim - 1, self._traits(name, plain)
        jitter = random.uniform(-0.1, 0.1, 2 * rank)
        jitter[:rank] += random.uniform(-0.15, 0.15)
        return self.cue.transfer(own + jitter, [self._donor(random)], 0)(image)


# In the order in which they are applied.
_CURES: dict[type[Cue], type[Cure]] = {
    Framing: FramingCure,
    Tone: ToneCure,
    Texture: TextureCure,
    Margin: MarginCure,
    Repeating: MarkCure,
}


def cures_for(cues: Sequence[Cue], donors: Sequence[Side]) -> list[Cure]:
    """`donors` has each cue's own."""
    pairs = list(zip(cues, donors, strict=True))
    return [
        cure(*pair) for kind, cure in _CURES.items() for pair in pairs if isinstance(pair[0], kind)
    ]


def cured(cures: Sequence[Cure], name: str, plain: Tensor, random: Random) -> Tensor:
    image = plain
    for cure in cures:
        image = cure.wipe(name, image, random)
    for cure in cures:
        image = cure.scramble(name, plain, image, random)
    return image


def _any(things: Sequence[Any], random: Random) -> Any:
    return things[int(random.integers(len(things)))]
