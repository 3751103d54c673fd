"""Whether a model's scores follow from its input: they may be random, or never change."""

import math
import random
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError
from heatproof.models.run.engine import Engine
from heatproof.models.run.tracing import probe_image

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
# An augmentation may act only now and then, and a draw may have no effect at all.
_REPEATS_AFTER_A_DRAW = 24
_IMAGES = 6
_SMALL_SIDE = 32
_ROUNDING = 1e-4

CONSTANT = (
    "The model gave the same scores for every probe image, so its heatmaps show nothing; "
    "check that its weights are loaded and its head is trained."
)


@dataclass(frozen=True)
class Behaviour:
    """`noise` says what makes the scores vary from one call to the next."""

    noise: str | None = None
    constant: bool = False


def find_behaviour(engine: Engine, spec: InputSpec) -> Behaviour:
    if spec in engine.probes.found:
        return engine.probes.found[spec]

    def scores(image: int, seed: int) -> Tensor:
        with torch.no_grad():
            x = engine.place(probe_image(spec, engine.device, image))
            return engine.scores(x, seed=seed, probing=True)

    draws = engine.trace(spec).draws
    held = (value for layer in engine.module.modules() for value in vars(layer).values())
    may_draw = draws or any(isinstance(value, _GENERATORS) for value in held)
    if not may_draw and _plain_when_small(engine, spec):
        return engine.probes.found.setdefault(spec, Behaviour())
    first, behaviour = scores(0, 0), Behaviour()
    repeats = range(1, 1 + (_REPEATS_AFTER_A_DRAW if may_draw else 1))
    if any(differ(scores(0, seed), first) for seed in repeats):
        cause = f"draws random numbers from {' and '.join(draws)}" if draws else "is random"
        behaviour = Behaviour(
            f"the model's forward {cause} even in evaluation mode, as noise or augmentation "
            "does, so one image gets other scores each time"
        )
    elif all(torch.equal(scores(image, 0), first) for image in range(1, _IMAGES)):
        return Behaviour(constant=True)  # not kept: weights can be filled in without a trace
    return engine.probes.found.setdefault(spec, behaviour)


def _plain_when_small(engine: Engine, spec: InputSpec) -> bool:
    """A large volume's forward takes seconds, and its behaviour shows as well on a small one."""
    small = InputSpec(spec.channels, tuple(min(side, _SMALL_SIDE) for side in spec.size))
    if len(spec.size) == 3 and math.prod(spec.size) >= 8 * math.prod(small.size):
        with suppress(UsageError):
            return find_behaviour(engine, small) == Behaviour()
    return False


def differ(first: Tensor, second: Tensor) -> bool:
    """By more than rounding. NaN differs from nothing."""
    return bool((first - second).abs().max() > _ROUNDING * second.abs().max())
