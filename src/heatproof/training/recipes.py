"""How a model is trained: the defaults, the named recipes and the user's changes to them."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from torch import nn

from heatproof.errors import UsageError
from heatproof.flags import require_count

_WARM_UP = 0.15
_CONVOLUTIONAL_RATE = 2e-3
_TRANSFORMER_RATE = 1e-4
_VOXELS_PER_BATCH = 2**21
_MOST_VOLUMES = 8


@dataclass(frozen=True)
class Recipe:
    """`preprocess` None is the model's own framing; `learning_rate` None suits its family."""

    model: str = "resnet18.a1_in1k"
    size: tuple[int, ...] = (224, 224)
    preprocess: str | None = None
    epochs: int = 5
    batch_size: int = 32
    learning_rate: float | None = None
    validation: float = 0.15
    random_split: bool = False
    schedule: str = "cosine"
    # The furthest that a training image is moved, as a share of its side.
    shift: float = 1 / 16
    weight_decay: float = 0.01
    # No epoch is kept that ends within this share of the training.
    choose_after: float = 0

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)
        require_count("batch_size", self.batch_size)
        rate, share = self.learning_rate, self.validation
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise UsageError(f"--learning-rate is {rate!r}; give a number above 0, such as 0.001.")
        if not (isinstance(share, Real) and 0 < share < 1):
            raise UsageError(f"--validation is {share!r}; give a share between 0 and 1, like 0.15.")

    def fitted_to(self, module: nn.Module) -> "Recipe":
        """With a learning rate. Networks with layer norms lose what they know at a CNN's rate."""
        if self.learning_rate is not None:
            return self
        delicate = any(isinstance(layer, nn.LayerNorm) for layer in module.modules())
        return replace(self, learning_rate=_TRANSFORMER_RATE if delicate else _CONVOLUTIONAL_RATE)

    def rate_at(self, done: float) -> float:
        """The learning rate when the share `done` of the training has passed."""
        assert self.learning_rate is not None
        if self.schedule == "constant":
            return self.learning_rate
        if done < _WARM_UP:
            return self.learning_rate * done / _WARM_UP
        return self.learning_rate * (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


RECIPES = {
    "thesis": Recipe(
        model="xcit_small_12_p16_224",
        size=(512, 512),
        preprocess="pad",
        epochs=50,
        batch_size=8,
        learning_rate=1e-5,
        random_split=True,
        schedule="constant",
        shift=0,
    ),
}


def choose_recipe(name: str | None, **changes: Any) -> Recipe:
    """The recipe of that name, or the default one, with the `changes` that are not None."""
    if name is not None and name not in RECIPES:
        raise UsageError(f"unknown recipe {name!r}; use {', '.join(RECIPES)}, or leave it out.")
    given = {key: value for key, value in changes.items() if value is not None}
    if len(size := given.get("size", ())) == 3:
        batch_size = min(max(_VOXELS_PER_BATCH // math.prod(size), 2), _MOST_VOLUMES)
        given = {"model": "monai:resnet10", "batch_size": batch_size, **given}
    return replace(Recipe() if name is None else RECIPES[name], **given)
