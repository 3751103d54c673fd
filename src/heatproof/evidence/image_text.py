"""Images and phrases as unit vectors of one space. Each is embedded once in a run folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.models.load.image_text import ImageTextModel
from heatproof.runner.keys import unkeyed
from heatproof.runner.runner import Records
from heatproof.runner.stage import Stage
from heatproof.store.parts import Record

# Of a volume.
SLICES = 3


def pictures_of(pixels: Tensor) -> list[np.ndarray]:
    """The whole file as uint8 (h, w, 3), or a volume's middle slice along each axis. Channels that
    are no colours are shown by the first."""
    shown = pixels if len(pixels) == 3 else pixels[:1].expand(3, *pixels.shape[1:])
    planes = [shown]
    if pixels.ndim == 4:
        planes = [shown.select(axis, shown.shape[axis] // 2) for axis in (1, 2, 3)]
    levels = ((plane.clamp(0, 1) * 255).round().to(torch.uint8) for plane in planes)
    return [plane.permute(1, 2, 0).contiguous().numpy() for plane in levels]


def embed_images(
    model: ImageTextModel, images: list[Indexed], pictures: list[np.ndarray]
) -> np.ndarray:
    """A row for each of `pictures`, which is of the image at its place."""
    return model.of_pictures(pictures)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class _Subject:
    """Its record outlasts the command, though it is of no image of the data."""

    name: str
    content: str
    image: Indexed | None = unkeyed(default=None)


@dataclass(frozen=True)
class _ImageStage(Stage):
    model: ImageTextModel
    loader: Loader = unkeyed()

    name = "words-images"
    forwards = 0
    stays_here = True
    per_part = 8

    def load(self, subject: Any) -> tuple[Indexed, list[np.ndarray]]:
        image = getattr(subject, "image", subject)
        return image, pictures_of(self.loader.pixels(image))

    def compute(self, network: Any, subjects: list[Any], loaded: list[Any]) -> list[Record]:
        images = [image for image, own in loaded for _ in own]
        found = unit(embed_images(self.model, images, [one for _, own in loaded for one in own]))
        return [{"vector": unit(own.mean(0))} for own in np.split(found, len(loaded))]


@dataclass(frozen=True)
class _TextStage(Stage):
    model: ImageTextModel

    name = "words-texts"
    forwards = 0
    stays_here = True
    per_part = 32

    def load(self, subject: _Subject) -> str:
        return subject.content

    def compute(self, network: Any, subjects: list[Any], loaded: list[str]) -> list[Record]:
        return [{"vector": vector} for vector in unit(self.model.of_texts(loaded))]


@dataclass(frozen=True)
class _Picture:
    picture: np.ndarray

    name = "a patch"


@dataclass(frozen=True)
class _PictureStage(Stage):
    model: ImageTextModel

    name = "words-pictures"
    forwards = 0
    stays_here = True
    per_part = 8

    def load(self, subject: _Picture) -> np.ndarray:
        return subject.picture

    def compute(self, network: Any, subjects: list[Any], loaded: list[Any]) -> list[Record]:
        return [{"vector": vector} for vector in unit(self.model.of_pictures(loaded))]


def _stacked(records: Records, names: Sequence[str]) -> tuple[pd.Index, np.ndarray]:
    found = dict(records.or_fail("no image could be embedded"))
    places = sorted(found)
    return pd.Index(names).take(places), np.array([found[place]["vector"] for place in places])


def image_vectors(
    bench: Bench, model: ImageTextModel, images: Sequence[Indexed], outside: Loader | None = None
) -> tuple[pd.Index, np.ndarray]:
    """The names of those that could be read, and a row for each. `outside` reads images that are
    not the data's."""
    subjects = [_Subject(o.name, o.pixel_hash, o) for o in images] if outside else images
    records = bench.run(_ImageStage(model, outside or bench.loader), subjects, "Embedding images")
    return _stacked(records, [image.name for image in images])


def picture_vectors(
    bench: Bench, model: ImageTextModel, pictures: Sequence[np.ndarray]
) -> np.ndarray:
    """For uint8 (h, w, 3) pictures that are no file."""
    records = bench.run(_PictureStage(model), map(_Picture, pictures), "Embedding patches")
    return _stacked(records, [_Picture.name] * len(pictures))[1]


def text_vectors(bench: Bench, model: ImageTextModel, texts: Sequence[str]) -> np.ndarray:
    subjects = [_Subject("phrase", text) for text in texts]
    return _stacked(bench.run(_TextStage(model), subjects, "Embedding phrases"), texts)[1]
