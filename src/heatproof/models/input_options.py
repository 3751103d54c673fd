"""The user's preprocessing options, laid over what a model publishes."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from heatproof.data.preprocessing import Preprocessing, run_transform
from heatproof.errors import ImageError, UsageError
from heatproof.models.user_code import UserFunction

Size = int | Sequence[int] | str
Numbers = float | Sequence[float] | str
Transform = Callable[[str], Any] | str


def read_size(size: Size) -> tuple[int, int]:
    """(height, width) from 224, (224, 320) or "224x320"."""
    parts = size.lower().replace(",", "x").split("x") if isinstance(size, str) else size
    try:
        sides = [int(side) for side in np.atleast_1d(parts)]
    except (TypeError, ValueError):
        sides = []
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise UsageError(f"{size!r} is not a size; give one like 224, or height x width: 224x320.")
    return sides[0], sides[-1]


def choose_preprocessing(
    module: nn.Module,
    published: Preprocessing | None,
    *,
    size: Size | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    preprocess: str | None = None,
    transform: Transform | None = None,
) -> tuple[Preprocessing, list[str]]:
    """The preprocessing, and a note on whatever had to be assumed."""
    base = _for_channels(published or Preprocessing(), _input_channels(module))
    if transform is not None:
        if any(option is not None for option in (mean, std, preprocess)):
            raise UsageError(
                "a transform does all the preprocessing; leave out --mean, --std and --preprocess."
            )
        function = UserFunction(transform) if isinstance(transform, str) else transform
        channels, height, width = (base.channels, *read_size(size)) if size else _measure(function)
        return Preprocessing(
            (height, width), "resize", (0,), (1,), channels, transform=function
        ), []
    if base.framer is not None:
        base = _overruling_framer(base, None if size is None else read_size(size), preprocess)
    chosen = replace(
        base,
        size=base.size if size is None else read_size(size),
        mode=base.mode if preprocess is None else preprocess,
        mean=base.mean if mean is None else _read_numbers("mean", mean),
        std=base.std if std is None else _read_numbers("std", std),
    )
    defaults = {
        "size 224": size,
        "ImageNet's mean": mean,
        "ImageNet's std": std,
        "a plain resize": preprocess,
    }
    assumed = [default for default, given in defaults.items() if given is None]
    if chosen.framer is not None and published is not None and published.own_sizes:
        height, width = chosen.size
        return chosen, [
            f"The model's {chosen.framer.name} gives each image its own size, and a run needs "
            f"one. Images that it does not bring to {height} x {width} are scaled to fill that and "
            "lose what lies outside, so their predictions may differ from yours. Give --size "
            "with the size that it gives your images, or --preprocess resize to keep them whole."
        ]
    if published is not None or not assumed:
        return chosen, []
    return chosen, [
        f"The model publishes no preprocessing, so this was assumed: {', '.join(assumed)}. "
        "If it was trained otherwise, give --size, --mean, --std and --preprocess, or --transform."
    ]


def _overruling_framer(
    base: Preprocessing, size: tuple[int, int] | None, preprocess: str | None
) -> Preprocessing:
    """A library's own framing stays only where it can give what the user asked for."""
    if preprocess is None and (base.own_sizes or size in (None, base.size)):
        return replace(base, own_sizes=base.own_sizes and size is None)
    return replace(base, mode="crop", framer=None, own_sizes=False)


def _input_channels(module: nn.Module) -> int:
    first = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
    return first.in_channels if first is not None and 0 < first.in_channels < 3 else 3


def _for_channels(base: Preprocessing, channels: int) -> Preprocessing:
    if channels == base.channels:
        return base
    mean, std = (round(float(np.mean(values)), 3) for values in (base.mean, base.std))
    return replace(base, channels=channels, mean=(mean,), std=(std,))


def _read_numbers(name: str, numbers: Numbers) -> tuple[float, ...]:
    parts = numbers.replace(",", " ").split() if isinstance(numbers, str) else numbers
    try:
        return tuple(float(part) for part in np.ravel(parts))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is {numbers!r}; give numbers like 0.5 or 0.5,0.4,0.4.") from error


def _measure(transform: Callable[[str], Any]) -> tuple[int, ...]:
    """The shape that `transform` gives, from a test picture."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.png")
        Image.radial_gradient("L").resize((640, 480)).convert("RGB").save(path)
        try:
            shape = tuple(run_transform(transform, path).shape)
        except ImageError as error:
            raise UsageError(
                f"on a test PNG, {str(error).rstrip('.')}. If it reads only other files, "
                "give --size."
            ) from error
    if shape[0] > min(shape[1:]) and shape[2] in (1, 3):
        raise UsageError(f"the transform gives shape {shape}; it must put the channels first.")
    return shape
