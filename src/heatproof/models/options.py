"""How a model is loaded, fed and run. Each field is a flag, a keyword and a setting of the run.

Importing this loads no heavy library.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatproof.data.options import OUTPUT
from heatproof.errors import UsageError
from heatproof.flags import Flag, numbers, option, unless_alone
from heatproof.task import KINDS

Size = int | Sequence[int] | str
Numbers = float | Sequence[float] | str
Transform = Callable[[str], Any] | str

# What a head may take from a backbone. Of those that a backbone has, the first is its usual one.
FEATURES = {
    "projected": "the image's embedding in the space that it shares with text",
    "pooled": "the backbone's pooled output",
    "token": "the class token",
    "mean": "the mean of the patches",
    "mean-all": "the mean of all tokens",
    "token+mean": "the class token and the mean of the patches, joined",
}
# Before one of those: scaled to length 1.
UNIT = "unit-"

_PRECISIONS = ("float32", "float16", "bfloat16")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def _threshold(given: float | None) -> float | None:
    if given is not None and not 0 < given < 1:
        raise UsageError(f"the threshold is {given}; give a probability between 0 and 1.")
    return given


def _channel_order(given: str | None) -> str | None:
    if given is not None and str(given).lower() not in ("rgb", "bgr"):
        raise UsageError(f"unknown channel order {given!r}; use rgb or bgr.")
    return given and given.lower()


def _task(given: str | None) -> str | None:
    if given is not None and str(given).lower() not in KINDS:
        raise UsageError(
            f"unknown task {given!r}; use {', '.join(KINDS)}, or leave --task out for classes."
        )
    return given and given.lower()


TASK = Flag(
    "task",
    str,
    "For a model of grades (cumulative or conditional logits) or of a number.",
    "|".join(KINDS),
    check=_task,
    shareable=True,
)


def _features(given: str | None) -> str | None:
    if given is not None and str(given).lower().removeprefix(UNIT) not in FEATURES:
        raise UsageError(
            f"unknown features {given!r}; use {', '.join(FEATURES)}, "
            f"with {UNIT} before it if they were scaled to length 1."
        )
    return given and given.lower()


def _template(given: str | None) -> str | None:
    if given is not None and not (isinstance(given, str) and "{}" in given):
        raise UsageError(
            f"--prompts is {given!r}; give a text with {{}} for the class, as 'a photo of a {{}}'."
        )
    return given


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)i?b?", text.strip().lower())
    if not match:
        raise ValueError(text)
    return int(float(match[1]) * _UNITS[match[2]])


def _numbers(name: str, help: str, metavar: str, kind: type = float) -> Flag:
    return Flag(name, str, help, metavar, numbers(kind), shareable=True)


@dataclass(frozen=True)
class FramingOptions:
    """How an image or a volume is fitted to the input. `train` takes these too."""

    size: Size | None = option(
        _numbers("size", "The input's size; three numbers for volumes.", "SIDE|HxW|DxHxW", int)
    )
    preprocess: str | None = option(
        Flag(
            "preprocess",
            str,
            "How an image is fitted to the input.",
            "crop|resize|pad",
            record=None,  # The preprocessing keeps it, as its mode.
            shareable=True,
        )
    )
    z_score: bool = option(
        Flag("z_score", bool, "Normalise each image by its own mean and deviation.", default=False)
    )
    orientation: str | None = option(
        Flag(
            "orientation",
            str,
            "Where a volume's axes must run; by default as stored.",
            "RAS",
            shareable=True,
        )
    )
    spacing: Numbers | None = option(
        _numbers("spacing", "Resample volumes to voxels of this size.", "MM|DxHxW")
    )


@dataclass(frozen=True)
class ModelOptions(FramingOptions):
    """The keywords of `Classifier`."""

    classes: Sequence[str] | str | Path | None = option(
        Flag("classes", str, "Class names in the model's order, or a file of them.", "A,B,C")
    )
    head: Any = option(
        Flag("head", str, "A linear head for a backbone: tensors, or skops.", "FILE", record=None)
    )
    features: str | None = option(
        Flag(
            "features",
            str,
            "What the head was fitted on, such as token, mean or unit-pooled.",
            "NAME",
            check=_features,
            shareable=True,
        )
    )
    layer: str | Sequence[str] | None = option(
        Flag("layer", list[str], "A layer that CAMs read, or one a branch; found unaided.", "NAME")
    )
    mean: Numbers | None = option(
        _numbers("mean", "Normalisation mean, for pixels in 0 to 1.", "R,G,B")
    )
    std: Numbers | None = option(_numbers("std", "Normalisation deviation.", "R,G,B"))
    channel_order: str | None = option(
        Flag(
            "channel_order",
            str,
            "The order of the colours that the model takes.",
            "rgb|bgr",
            check=_channel_order,
            record=None,  # The preprocessing keeps it.
            shareable=True,
        )
    )
    transform: Transform | None = option(
        Flag("transform", str, "Your own function from a path to a tensor.", "file.py:function")
    )
    task: str | None = option(TASK)
    output: str | int | None = option(OUTPUT)
    threshold: float | None = option(
        Flag(
            "threshold",
            float,
            "The probability from which the positive class is called.",
            "P",
            check=_threshold,
            shareable=True,
        )
    )


@dataclass(frozen=True)
class WeightOptions:
    """The further keywords of `load_model`. A run keeps a digest of the weights, not these."""

    weights: Any = option(
        Flag(
            "weights",
            list[str],
            "A safetensors file or a checkpoint; one for each training.",
            "FILE",
            unless_alone,
            record=None,
        )
    )
    weights_prefix: str | None = option(
        Flag(
            "weights_prefix",
            str,
            "Which set of weights to take from a checkpoint.",
            "PREFIX",
            record=None,
        )
    )
    prompts: str | None = option(
        Flag(
            "prompts",
            str,
            "Make SigLIP or CLIP a classifier, as in 'a photo of a {}'.",
            "TEMPLATE",
            check=_template,
            record=None,
        )
    )
    allow_pickle: bool = option(
        Flag(
            "allow_pickle",
            bool,
            "Read a checkpoint or a head that holds Python objects. It can run code.",
            default=False,
            record=None,
        )
    )


@dataclass(frozen=True)
class Hardware:
    """`max_memory` bounds the bytes that one batch takes, besides the weights."""

    device: str = option(
        Flag(
            "device",
            str,
            "auto (default), cpu, cuda, cuda:N or mps.",
            "DEVICE",
            default="auto",
            check=str,
            record=None,
            shareable=True,
        )
    )
    precision: str = option(
        Flag(
            "precision",
            str,
            "float32 (default), float16 or bfloat16.",
            "TYPE",
            default="float32",
            shareable=True,
        )
    )
    batch_size: int | None = option(
        Flag("batch_size", int, "Images in one forward.", "N", record=None, shareable=True)
    )
    max_memory: int | None = option(
        Flag(
            "max_memory",
            str,
            "The most memory that one batch may take.",
            "4GB",
            _bytes,
            record=None,
            shareable=True,
        )
    )

    def __post_init__(self) -> None:
        if self.precision not in _PRECISIONS:
            raise UsageError(f"unknown precision {self.precision!r}; use {', '.join(_PRECISIONS)}.")
        if self.batch_size is not None and self.batch_size < 1:
            raise UsageError(f"the batch size is {self.batch_size}; give 1 or more.")
        if self.max_memory is not None and self.max_memory < 1:
            raise UsageError(f"the memory limit is {self.max_memory} bytes; give more than 0.")
