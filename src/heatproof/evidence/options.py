"""The options that several analyses share. Importing them loads no heavy library."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.errors import UsageError
from heatproof.flags import (
    Flag,
    comma_separated,
    count_flag,
    distinct,
    numbers,
    option,
    path_flag,
    several,
    text_or_none,
)

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method

PRESETS = ("quick", "full")


def _count(name: str, help: str, **more: Any) -> Any:
    return option(replace(count_flag(name, help), **more))


@dataclass(frozen=True)
class Scope:
    """What holds for every analysis of one command. `only` is empty in a whole audit."""

    only: tuple[str, ...] = option(
        Flag(
            "only",
            list[str],
            "The analyses to run.",
            "A,B",
            comma_separated,
            default=(),
            record=None,
            shareable=True,
        )
    )
    preset: str = option(
        Flag(
            "preset",
            str,
            "`quick` caps every sample; `full` uses every image.",
            "quick|full",
            default="",
            record=None,  # Each analysis keeps its own.
            shareable=True,
        )
    )
    seed: int = option(
        Flag(
            "seed",
            int,
            "Decides every random draw (default 0).",
            "N",
            default=0,
            shareable=True,
            lists_images=True,
        )
    )
    split: str | None = option(
        Flag("split", str, "The split to use, or `all`.", "NAME", lists_images=True)
    )
    limit: int | None = _count(
        "limit", "At most this many images of a split, drawn at random.", lists_images=True
    )
    # Only an analysis that `uses_task` keeps these two among its settings.
    positive_class: str | None = option(
        Flag(
            "positive_class",
            str,
            "Of two classes, the one that sensitivity, thresholds and curves are for.",
            "CLASS",
            check=text_or_none,
            shareable=True,
            names_classes=True,
        )
    )
    negative_class: tuple[str, ...] = option(
        Flag(
            "negative_class",
            list[str],
            "A class that is an absence, such as `healthy`. Repeatable.",
            "CLASS",
            default=(),
            check=lambda names: distinct(names, str),
            shareable=True,
            names_classes=True,
        )
    )
    predictions: str | Path | None = option(
        Flag(
            "predictions",
            str,
            "Your own probabilities: evaluated alone, or held against the model's.",
            "CSV",
            record=None,
        )
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "only", distinct(self.only))
        object.__setattr__(self, "preset", self.preset or ("full" if self.only else "quick"))
        if self.preset not in PRESETS:
            raise UsageError(f"unknown preset {self.preset!r}; use {' or '.join(PRESETS)}.")
        if not isinstance(self.seed, Integral):
            raise UsageError(f"the seed is {self.seed!r}; give a whole number.")

    def cap(self, quick: int, cost: float = 1) -> int | None:
        """How many items to take: `quick` of cost 1 in that preset, else all of them."""
        return max(4, math.ceil(quick / cost)) if self.preset == "quick" else None


@dataclass(frozen=True)
class Workers:
    workers: int | None = _count(
        "workers", "Spread the work over this many processes.", record=None
    )
    ray_address: str | None = option(
        Flag(
            "ray_address",
            str,
            "Join a Ray cluster that shares this file system.",
            "HOST:PORT",
            record=None,
        )
    )

    @property
    def wanted(self) -> bool:
        return (self.workers or 1) > 1 or self.ray_address is not None


def _methods(given: Any) -> tuple["Method", ...]:
    if not several(given):
        return ()
    from heatproof.methods.registry import get_method

    named: dict[str, Method] = {}
    for method in map(get_method, several(given)):
        if named.setdefault(method.name, method) != method:
            raise UsageError(f"two methods are called {method.name}; give each its own __name__.")
    return tuple(named.values())


METHOD = Flag(
    "method",
    list[str],
    "gradcam, gradcam++, layercam, hirescam, finercam, scorecam, scorecam-fast, lrp, "
    "smoothgrad, intgrad, lime or occlusion. Repeatable.",
    "NAME",
    default="gradcam",
    check=_methods,
    record=lambda methods: [method.name for method in methods],
    shareable=True,
)
TARGET = Flag(
    "target",
    str,
    "Explain this class; with --patches, the class to test.",
    "CLASS",
    shareable=True,
    names_classes=True,
)
NPZ = Flag("npz", bool, "Also write each image's maps as numbers.", default=False)
EXPORT = Flag(
    "export",
    bool,
    "Also write maps on each file's own grid: NIfTI for volumes, PNG for images.",
    default=False,
    record=None,
)
EXPECTED = Flag(
    "expected",
    list[str],
    "A kind of cue, or an attribute such as age, that is rightly part of the task: shown, never "
    "confirmed. Repeatable.",
    "NAME",
    check=lambda given: distinct(given, str),
    binds=False,
)
MASKS = path_flag("masks", "A folder of masks, or a CSV of boxes.", "PATH")
BOX_SIZE = Flag(
    "box_size",
    str,
    "The size of the images that the boxes were drawn on, if not the files' own.",
    "SIDE|H,W",
    numbers(float),
    shareable=True,
)
