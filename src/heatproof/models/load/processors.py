"""A transformers image processor as a `Preprocessing`. The processor itself frames each image.

Processors share the names of their settings but not the meanings, so the rest is measured.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from heatproof.data.preprocessing import PUBLISHED, Framer, Preprocessing
from heatproof.errors import ImageError, UsageError, first_line
from heatproof.shapes import read_size

_SQUARES = ((48, 48), (301, 301))
_OBLONGS = ((400, 531), (467, 301), (61, 90))
# Of a measured share, at small sizes.
_ERROR = 0.02
# A thinner strip would be enlarged to gigabytes.
_LONGEST_ASPECT = 200
_FILTERS = {0: "nearest-exact", 2: "bilinear"}


def preprocessing_of(processor: Any, model_size: Any = None) -> Preprocessing:
    """`model_size` serves a processor that leaves even squares at their own size."""
    name = type(processor).__name__
    try:
        base = _colours(processor)
    except Exception as error:
        raise UsageError(
            f"the model's {name} does not give one plain image as pixel_values "
            f"({type(error).__name__}: {first_line(error).rstrip('.')}); "
            "give a --transform that builds the model's input."
        ) from error
    settings = version("transformers") + processor.to_json_string()
    framer = Framer(name, settings, partial(_framed, processor, base))
    framed = {}
    for shape in (*_SQUARES, *_OBLONGS):
        with suppress(ImageError):  # One that pads may refuse a picture that is too large.
            framed[shape] = framer(_ramps(shape))
    sizes = {shape: (one.shape[1], one.shape[2]) for shape, one in framed.items()}
    base = replace(base, mode=PUBLISHED, framer=framer, floor_margin=True)
    if len(set(sizes.values())) != 1:
        squares = {sizes[shape] for shape in _SQUARES if shape in sizes}
        size = squares.pop() if len(squares) == 1 else read_size(model_size or base.size)
        return replace(base, size=size, crop_share=1, own_sizes=True)
    # The crop that --size and --preprocess start from.
    shape = next((shape for shape in _OBLONGS if shape in framed), next(iter(framed)))
    down, across = _seen(framed[shape][0]), _seen(framed[shape][1].T)
    share = sizes[shape][0] / round(sizes[shape][0] / down)
    return replace(
        base, size=sizes[shape], crop_share=share, squash=abs(down - across) < 2 * _ERROR
    )


def _process(processor: Any, picture: Image.Image) -> Tensor:
    x = processor(images=picture, return_tensors="pt")["pixel_values"][0].float()
    if x.ndim != 3 or len(x) != 3:
        raise ValueError(f"its shape is {tuple(x.shape)}")
    return x


def _framed(processor: Any, colours: Preprocessing, picture: Image.Image) -> Tensor:
    """The processor's result with its normalisation undone."""
    if max(picture.size) > _LONGEST_ASPECT * min(picture.size):
        raise ValueError(f"one side is over {_LONGEST_ASPECT} times the other; give --preprocess.")
    mean, std = (torch.tensor(values)[:, None, None] for values in (colours.mean, colours.std))
    framed = _process(processor, picture) * std + mean
    return framed.flip(0) if colours.blue_first else framed


def _colours(processor: Any) -> Preprocessing:
    black, white, red = (
        _process(processor, Image.new("RGB", (32, 32), colour)).flatten(1).double().numpy()
        for colour in ("black", "white", "red")
    )
    inside = (white - black).sum(0).argmax()  # not on the padding
    black, white, red = black[:, inside], white[:, inside], red[:, inside]
    std = 1 / (white - black)
    return Preprocessing(
        mean=tuple((np.round(-black * std, 6) + 0).tolist()),
        std=tuple(float(f"{value:.6g}") for value in std),
        interpolation=_FILTERS.get(getattr(processor, "resample", 3), "bicubic"),
        blue_first=bool(red[0] == black[0]),
    )


def _ramps(shape: tuple[int, int]) -> Tensor:
    """Red rises from the top to the bottom, and green from left to right."""
    down, across = torch.meshgrid([(torch.arange(n) + 0.5) / n for n in shape], indexing="ij")
    # Noise of one grey level lets a mean see between the levels.
    noise = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0)) - 0.5
    return (torch.stack([down, across, across]) + noise / 255).clamp(0, 1)


def _seen(ramp: Tensor) -> float:
    """The share of its height that is kept, by the slope in the middle, away from any padding."""
    height, width = ramp.shape
    middle = ramp[height // 3 : -height // 3, width // 3 : -width // 3].mean(1).numpy()
    share = np.polyfit(np.arange(len(middle)), middle, 1)[0] * height
    return float(share) if 0.05 < share < 2 and abs(share - 1) > _ERROR else 1
