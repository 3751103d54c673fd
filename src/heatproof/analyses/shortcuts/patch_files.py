"""A user's own patches: small images, or small volumes, with pixels of the size of the data's."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box, random_box
from heatproof.analyses.shortcuts.cues.cue import is_picture
from heatproof.analyses.shortcuts.input_scale import z_scores
from heatproof.data.geometry.framing import volume_geometry
from heatproof.data.images import pixel_hash
from heatproof.data.sampling import sample_evenly
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.shapes import Size


@dataclass(frozen=True)
class OwnPatch:
    source: Indexed
    reader: Loader

    def pixels(self, loader: Loader) -> Tensor:
        """Along the axes that `loader` gives its model."""
        decoded, orientation = self.reader.decoded(self.source), loader.preprocessing.orientation
        if orientation is None:
            return decoded.pixels
        grid = tuple(decoded.pixels.shape[1:])
        return volume_geometry(grid, decoded.space, orientation, None).apply(decoded.pixels)

    def as_input(self, loader: Loader, host: Indexed, size: Size) -> Tensor:
        """At `size`, on the scale of the host's input."""
        ours = loader.preprocessing
        plain = replace(ours, mode="resize", size=size, orientation=None, spacing=None)
        if not ours.z_score:
            return plain.prepare(self.pixels(loader))
        whole = loader.decoded(host)
        scores = z_scores(plain.frame(self.pixels(loader)), ours.frame(whole.pixels, whole.space))
        return scores.flip(0) if ours.blue_first else scores

    def fitted(
        self, loader: Loader, host: Indexed, random: np.random.Generator
    ) -> tuple[Tensor, Box]:
        size = loader.preprocessing.size
        sides = np.maximum(enlargement(loader, host) * self.pixels(loader).shape[1:], 1)
        if len(size) == 2:
            sides *= min(1, *(np.array(size) / 2 / sides))
        else:  # it may go through every slice
            sides = np.minimum(sides, size)
        box = random_box(tuple(max(1, round(length)) for length in sides), size, random)
        return self.as_input(loader, host, box.size), box


def enlargement(loader: Loader, host: Indexed) -> np.ndarray:
    """How much the preprocessing enlarges an image, along each axis of the input."""
    example, decoded = loader.example(host)
    whole = tuple(decoded.pixels.shape[1:])
    if len(whole) == 3:
        return 1 / np.linalg.norm(example.locate().to_source[:3, :3], axis=0)
    # A library's own framing has no matrix, so a box in the middle is sent through.
    side = max(1, min(whole) // 2)
    probe = Box(tuple((length - side) // 2 for length in whole), (side, side))
    seen = example.place(probe.region(whole))
    return np.array([int(seen.any(1).sum()), int(seen.any(0).sum())]) / side


def read_patches(bench: Bench, folder: str | Path | None, most: int) -> list[OwnPatch]:
    preprocessing = bench.model.details.preprocessing
    pictures, data = open_data(folder, volumes=preprocessing.volumes), bench.corpus.data
    # A box of a scan is read as the scans are, with their window.
    read = data.read if preprocessing.volumes and data.items[0].path else pictures.read
    reader, patches = Loader(read, preprocessing), []
    unread = {entry.path: entry.reason for entry in pictures.skipped}
    for item in sample_evenly(pictures.items, most, bench.scope.seed):
        try:
            patch = OwnPatch(Indexed.of(item, pixel_hash(read(item).pixels)), reader)
            _check_kind(patch.pixels(reader), bench)
        except ImageError as error:
            unread[item.id] = str(error)
        else:
            patches.append(patch)
    if not patches:
        name, reason = next(iter(unread.items()))
        raise UsageError(f"no patch in {folder} could be read; {name}: {reason}")
    for name, reason in unread.items():
        bench.skip(f"patch {name}", reason)
    return patches


def _check_kind(pixels: Tensor, bench: Bench) -> None:
    spec = bench.loader.preprocessing.spec
    if pixels.ndim != len(spec.shape):
        raise ImageError("it is flat, and a model of volumes takes a box cut from a volume.")
    if (
        len(pixels) != spec.channels
        and not (is_picture(pixels.shape) and is_picture(spec.shape))
        and (len(pixels), spec.channels) != (1, 3)
    ):
        raise ImageError(
            f"it has {len(pixels)} channel(s) and the model takes {spec.channels}; cut it from "
            "all of them, and save it as one .npy file."
        )
