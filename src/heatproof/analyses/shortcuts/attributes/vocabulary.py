"""The built-in phrases of vocabulary.toml, and which of them suit a set of images."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

# "A photo" says so little that it is near no image, so another kind must be nearer by this much.
_CLEARLY_NEARER = 0.03


@dataclass(frozen=True)
class Kind:
    """A kind of image. `phrases` has, under each thing's name, what is said of an image with it."""

    name: str
    neutral: str
    phrases: dict[str, str]


@cache
def kinds() -> list[Kind]:
    """One for each neutral phrase."""
    tables = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
    return [
        Kind(name, neutral, {thing: f"{neutral} {end}" for thing, end in table["things"].items()})
        for name, table in tables.items()
        for neutral in table["neutral"]
    ]


def kind_of(images: np.ndarray, embed: Callable[[Sequence[str]], np.ndarray]) -> Kind:
    """The one whose neutral phrase is nearest the images. They, and what `embed` gives, are unit
    vectors."""
    nearness = embed([kind.neutral for kind in kinds()]) @ images.mean(0)
    head_start = [_CLEARLY_NEARER if kind.name == "photo" else 0 for kind in kinds()]
    return kinds()[int(np.argmax(nearness + head_start))]
