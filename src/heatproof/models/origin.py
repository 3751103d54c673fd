"""What a loader hands to `Classifier` beside the module."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from heatproof.data.preprocessing import Preprocessing
from heatproof.models.class_names import ClassNames

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Origin:
    """What a loader knows about a model beyond its module."""

    name: str
    preprocessing: Preprocessing | None = None
    class_names: ClassNames | None = None
    notes: list[str] = field(default_factory=list)
    channels: int | None = field(default=None, kw_only=True)
    # A value of `--task`.
    task: str | None = field(default=None, kw_only=True)
    split: "pd.DataFrame | None" = None
    recipe: Callable[..., Any] | None = None  # builds the `Classifier` again
    signature: int | None = None  # of the module that the recipe builds
    # Whether the weights are the user's, so that `preprocessing` is only the architecture's.
    own_weights: bool = False
    as_stored: bool = False
    # The columns of --inputs that `train` was given.
    inputs: tuple[str, ...] = ()
    # Whether some weights were drawn at random. It may build the module again.
    is_random: Callable[[], bool] | None = None
