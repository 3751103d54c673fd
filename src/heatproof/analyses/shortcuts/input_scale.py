"""The cues work on images from black 0 to white 1, whatever scale the network takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed
from heatproof.spatial import axes_from

# Z-scores have no black and white; these give an image about the contrast of a photo.
_WHITE_Z_SCORE = 2.5
_FLAT = 1e-6


@dataclass(frozen=True)
class InputScale:
    """Between the network's input and an image from 0 to 1, by each channel's black and white."""

    black: np.ndarray
    white: np.ndarray
    blue_first: bool = False
    # An edited image then gets its z-scores anew, as it would if its file had been edited.
    z_score: bool = False

    def image(self, x: Tensor) -> Tensor:
        black, white = self._ends(x)
        image = (x - black) / (white - black)
        return image.flip(0) if self.blue_first else image

    def input(self, image: Tensor) -> Tensor:
        black, white = self._ends(image)
        x = black + (image.flip(0) if self.blue_first else image) * (white - black)
        return z_scores(x, x) if self.z_score else x

    def _ends(self, like: Tensor) -> Tensor:
        ends = like.new_tensor(np.stack([self.black, self.white]))
        return ends.reshape(2, -1, *[1] * (like.ndim - 1))


def input_scale_of(bench: Bench, images: Sequence[Indexed]) -> InputScale:
    """A user's transform does not tell its scale, so that is read off a few of the `images`."""
    preprocessing = bench.loader.preprocessing
    if preprocessing.transform is None and preprocessing.z_score:
        white = np.array([_WHITE_Z_SCORE])
        return InputScale(-white, white, preprocessing.blue_first, z_score=True)
    if preprocessing.transform is None:
        mean, std = np.array(preprocessing.mean), np.array(preprocessing.std)
        return InputScale(-mean / std, (1 - mean) / std, preprocessing.blue_first)
    ends = (bench.loader.borrowed(image).flatten(1).aminmax(dim=1) for image in images[:16])
    values = torch.stack(list(chain(*ends)), 1)
    black, white = values.amin(1).numpy(), values.amax(1).numpy()
    return InputScale(black, np.maximum(white, black + 1e-6))


def z_scores(values: Tensor, image: Tensor) -> Tensor:
    """`values` (C, *any) by the mean and deviation of each channel of `image`."""
    deviation, mean = torch.std_mean(image, axes_from(1, image), correction=0, keepdim=True)
    return (values - mean) / torch.where(deviation > _FLAT, deviation, 1)
