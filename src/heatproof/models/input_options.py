"""The user's preprocessing options, laid over what a model publishes."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from heatproof.data.geometry.space import read_orientation
from heatproof.data.geometry.transforms import run_transform
from heatproof.data.preprocessing import PUBLISHED, InputSpec, Preprocessing
from heatproof.errors import ImageError, UsageError
from heatproof.flags import dashed
from heatproof.models.options import ModelOptions, Numbers
from heatproof.models.probe.channels import input_channels
from heatproof.models.user_code import UserFunction
from heatproof.shapes import read_size


def choose_preprocessing(
    module: nn.Module,
    published: Preprocessing | None,
    options: ModelOptions,
    channels: int | None = None,
) -> tuple[Preprocessing, list[str]]:
    """The preprocessing, and a note if a run cannot give what the model publishes."""
    size, mean, std, preprocess = options.size, options.mean, options.std, options.preprocess
    transform, z_score = options.transform, options.z_score
    orientation, spacing, colours = options.orientation, options.spacing, options.channel_order
    grid = None if size is None else read_size(size)
    if grid and published and len(grid) != len(published.size):
        published = None
    volumes = len(grid or (published.size if published else ())) == 3
    base = published or (
        Preprocessing(grid, mean=(0,), std=(1,)) if grid and volumes else Preprocessing()
    )
    usual = published.channels if published else 1 if volumes else 3
    base = _for_channels(
        base, channels or input_channels(module, InputSpec(usual, grid or base.size))
    )
    if transform is not None:
        others = (mean, std, preprocess, colours, orientation, spacing)
        if z_score or any(other is not None for other in others):
            raise UsageError(
                "a transform does all the preprocessing; leave out --mean, --std and --preprocess, "
                "and --z-score, --channel-order, --orientation and --spacing."
            )
        function = UserFunction(transform) if isinstance(transform, str) else transform
        channels, *sides = (
            (base.channels, *(grid or base.size)) if grid or volumes else _measure(function)
        )
        return Preprocessing(tuple(sides), "resize", (0,), (1,), channels, transform=function), []
    if z_score and (mean is not None or std is not None):
        raise UsageError(
            "--z-score takes each image's own mean and deviation; leave out --mean and --std."
        )
    if colours == "bgr" and (volumes or base.channels != 3):
        raise UsageError("--channel-order is for a model of flat colour images; leave it out.")
    if spacing is not None and preprocess is None:
        preprocess = "crop"
    if base.framer is not None:
        base = _overruling_framer(base, grid, preprocess)
    chosen = replace(
        base,
        size=grid or base.size,
        z_score=z_score or (base.z_score and mean is None and std is None),
        orientation=base.orientation if orientation is None else read_orientation(orientation),
        spacing=base.spacing if spacing is None else _read_spacing(spacing),
        mode=base.mode if preprocess is None else preprocess,
        blue_first=base.blue_first if colours is None else colours == "bgr",
        mean=base.mean if mean is None else _read_numbers("mean", mean),
        std=base.std if std is None else _read_numbers("std", std),
    )
    if chosen.framer is not None and published is not None and published.own_sizes:
        height, width = chosen.size
        return chosen, [
            f"The model's {chosen.framer.name} gives each image its own size, and a run needs "
            f"one. Images that it does not bring to {height} x {width} are scaled to fill that and "
            "lose what lies outside, so their predictions may differ from yours. Give --size "
            "with the size that it gives your images, or --preprocess resize to keep them whole."
        ]
    return chosen, []


def as_options(preprocessing: Preprocessing) -> dict[str, Any]:
    """The options that give `preprocessing`, for the model that it is of."""
    if preprocessing.transform is not None:
        return {}
    levels = {"mean": list(preprocessing.mean), "std": list(preprocessing.std)}
    options = {
        "size": list(preprocessing.size),
        "preprocess": None if preprocessing.mode == PUBLISHED else preprocessing.mode,
        **({"z_score": True} if preprocessing.z_score else levels),
        "channel_order": "bgr" if preprocessing.blue_first else None,
        "orientation": preprocessing.orientation,
        "spacing": preprocessing.spacing and list(preprocessing.spacing),
    }
    return {name: value for name, value in options.items() if value is not None}


def as_flags(options: Mapping[str, Any]) -> str:
    """Options from `as_options`, as a user types them."""
    words = []
    for name, value in options.items():
        words.append(dashed(name))
        if name == "size":
            square = len(value) == 2 and value[0] == value[1]
            words.append("x".join(map(str, value[:1] if square else value)))
        elif isinstance(value, list):
            words.append(",".join(f"{number:.10g}" for number in value))
        elif value is not True:
            words.append(value)
    return " ".join(words)


def _overruling_framer(
    base: Preprocessing, size: tuple[int, ...] | None, preprocess: str | None
) -> Preprocessing:
    """A library's own framing stays only where it can give what the user asked for."""
    if preprocess is None and (base.own_sizes or size in (None, base.size)):
        return replace(base, own_sizes=base.own_sizes and size is None)
    return without_framer(base)


def without_framer(base: Preprocessing) -> Preprocessing:
    """The nearest that our own steps come to a library's framing."""
    if base.framer is None:
        return base
    plain = replace(base, mode="crop", framer=None, own_sizes=False)
    if base.squash and base.crop_share == 1:
        return replace(plain, mode="resize", squash=False, crop_share=Preprocessing.crop_share)
    return plain


def _read_spacing(spacing: Numbers) -> tuple[float, ...]:
    sides = _read_numbers(
        "spacing", spacing.lower().replace("x", ",") if isinstance(spacing, str) else spacing
    )
    return sides * 3 if len(sides) == 1 else sides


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
            shape = tuple(run_transform(transform, path)[0].shape)
        except ImageError as error:
            raise UsageError(
                f"on a test PNG, {str(error).rstrip('.')}. If it reads only other files, "
                "give --size."
            ) from error
    if shape[0] > min(shape[1:]) and shape[2] in (1, 3):
        raise UsageError(f"the transform gives shape {shape}; it must put the channels first.")
    return shape
