"""A new kind of cue in one file: light that falls off from one side to the other."""

from dataclasses import dataclass

import numpy as np
import torch

from heatproof.analyses.shortcuts.cues import register
from heatproof.analyses.shortcuts.cues.cue import Property, in_range
from heatproof.analyses.shortcuts.cues.cure import Cure


@dataclass(frozen=True)
class Shade:
    slope: float

    def __call__(self, image):
        return in_range(image * (1 + self.slope * torch.linspace(-1, 1, image.shape[-1])), image)


class ShadingCure(Cure):
    words = "Every image got the shading of a random other one."

    def scramble(self, name, plain, image, random):
        return self.cue.transfer(self._traits(name, plain), [self._donor(random)], 0)(image)


@register("shading-1")
class Shading(Property):
    kind = "shading"
    order = 15
    cure = ShadingCure
    pools = True

    @staticmethod
    def measure(image):
        columns, places = image.flatten(0, -2).mean(0), torch.linspace(-1, 1, image.shape[-1])
        return np.array([float((columns @ places) / (columns @ places**2))])

    def transfer(self, home, donors, seed):
        return Shade(float(self.traits(donors).mean() - home[0]))

    def levelling(self, scan):
        return Shade(float(self.usual[0] - self.survey(scan)[0]))

    def in_words(self, groups):
        return "light that falls off to one side"
