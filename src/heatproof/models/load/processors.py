"""What a transformers image processor does.

Processors share the names of their settings but not the meanings, so they are measured. Where a
description of ours gives the same result on pictures of many shapes, it is used, since it also
serves deep images. Otherwise the processor itself is.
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
from heatproof.models.input_options import read_size
from heatproof.spatial import resize

_SQUARES = ((48, 48), (301, 301))
_OBLONGS = ((400, 531), (467, 301), (61, 90), (97, 70), (250, 333), (90, 700), (1100, 150))
_FILTERS = {0: "nearest-exact", 2: "bilinear"}
# In grey levels. torch and Pillow round after each axis, and may take them in another order.
_MEAN_ERROR, _MOST_ERROR = 0.4, 3.5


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
    pictures = {shape: _picture(shape) for shape in (*_SQUARES, *_OBLONGS)}
    framed = {}
    for shape, picture in pictures.items():
        with suppress(ImageError):  # One that pads may refuse a picture that is too large.
            framed[shape] = framer(picture)
    sizes = {shape: (one.shape[1], one.shape[2]) for shape, one in framed.items()}
    if len(set(sizes.values())) != 1:
        squares = {sizes[shape] for shape in _SQUARES if shape in sizes}
        size = squares.pop() if len(squares) == 1 else read_size(model_size or base.size)
        whole = replace(base, size=size, crop_share=1, floor_margin=True)
        return replace(whole, mode=PUBLISHED, framer=framer, own_sizes=True)

    def levels_off(option: Preprocessing, shape: tuple[int, int]) -> Tensor:
        return 255 * (option.frame(pictures[shape]) - framed[shape]).abs()

    def agrees(option: Preprocessing) -> bool:
        errors = (levels_off(option, shape) for shape in framed)
        return all(off.mean() < _MEAN_ERROR and off.max() < _MOST_ERROR for off in errors)

    base = replace(base, size=next(iter(sizes.values())))
    crops = _crops(processor, base)
    if len(framed) == len(pictures) and (same := next(filter(agrees, [base, *crops]), None)):
        return same
    # The nearest is what --size starts from.
    oblong = next((shape for shape in _OBLONGS if shape in framed), next(iter(framed)))
    nearest = min(crops, key=lambda option: float(levels_off(option, oblong).mean()))
    return replace(nearest, mode=PUBLISHED, framer=framer)


def _process(processor: Any, picture: Image.Image) -> Tensor:
    x = processor(images=picture, return_tensors="pt")["pixel_values"][0].float()
    if x.ndim != 3 or len(x) != 3:
        raise ValueError(f"its shape is {tuple(x.shape)}")
    return x


def _framed(processor: Any, colours: Preprocessing, picture: Image.Image) -> Tensor:
    """The processor's result with its normalisation undone."""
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


def _picture(shape: tuple[int, int]) -> Tensor:
    """Blotches show the framing, and fine noise the filter."""
    random = torch.Generator().manual_seed(0)
    blotches = resize(torch.rand(3, 23, 23, generator=random), shape)
    return (30 + 100 * blotches + 100 * torch.rand(3, *shape, generator=random)).round() / 255


def _crops(processor: Any, base: Preprocessing) -> list[Preprocessing]:
    asked = dict(getattr(processor, "size", None) or {})
    shares = [base.size[0] / asked[key] for key in ("shortest_edge", "height") if asked.get(key)]
    shares += [getattr(processor, "crop_pct", None) or 1, 1, 0.875, 0.95]
    return [
        replace(base, mode="crop", crop_share=share, squash=squash, floor_margin=floor)
        for share in dict.fromkeys(shares)
        for squash in (False, True)
        for floor in (True, False)
        if share <= 2
    ]
