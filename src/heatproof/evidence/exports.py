"""Maps on their source file's own grid, which any viewer lays on the scan."""

import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageColor
from torch import Tensor

from heatproof.data.formats.decoding import medical_package
from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError, UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.report.tiles import REGION_COLOURS
from heatproof.runner.stage import Stage
from heatproof.store.folder import file_name, file_path
from heatproof.store.parts import Record

# The values of an export of regions, from 1.
REGION_LABELS = ("agreement", "dissent", "overlap")

# Gives an image's map on the input's grid: floats in [0, 1], or region labels; None for none.
Drawing = Callable[[], Tensor | None]


@dataclass(frozen=True)
class _UnseenStage(Stage):
    """The share of each file that lies outside the model's input."""

    loader: Loader

    name = "unseen"
    forwards = 0

    def load(self, subject: Indexed) -> Record:
        example, _ = self.loader.example(subject)
        seen = example.to_file(torch.ones(example.x.shape[1:])) > 0
        return {"unseen": 1 - int(seen.sum()) / seen.numel()}

    def compute(self, network: Any, subjects: list[Indexed], loaded: list[Record]) -> list[Record]:
        return loaded


def export(
    bench: Bench, kinds: Mapping[str, Mapping[str, Drawing]], findings: Findings
) -> dict[str, Any]:
    """Add exports/KIND/ID for each kind and image id, and return the summary's entry."""
    if bench.loader.preprocessing.volumes:
        medical_package("nibabel")
    images = bench.indexed(dict.fromkeys(name for maps in kinds.values() for name in maps))
    records = bench.run(_UnseenStage(bench.loader), images, "Finding each file's grid")
    unseen = records.or_fail("no map can be exported", UsageError).table()["unseen"]
    names = export_names(bench.corpus.index["id"], bench.loader.preprocessing.volumes)
    for image in (images[place] for place in unseen.index):
        for kind, maps in kinds.items():
            if image.name in maps:
                path = f"exports/{file_name(kind)}/{names[image.name]}"
                findings.files[path] = partial(_file, bench.loader, image, maps[image.name])
    return {"images": len(unseen), "unseen": unseen.mean(), "most_unseen": unseen.max()}


def export_names(ids: Iterable[str], volumes: bool) -> dict[str, str]:
    """A NIfTI's own ending is not repeated, unless another id could then take that name."""
    paths = {name: file_path(name) for name in ids}
    if not volumes:
        return {name: f"{path}.png" for name, path in paths.items()}
    stems = {name: re.sub(r"(?i)(?<=[^/])\.nii(\.gz)?$", "", path) for name, path in paths.items()}
    claims = Counter(one.casefold() for name in paths for one in {paths[name], stems[name]})
    return {
        name: (stem if claims[stem.casefold()] == 1 else paths[name]) + ".nii.gz"
        for name, stem in stems.items()
    }


def _file(loader: Loader, image: Indexed, draw: Drawing) -> bytes | None:
    if (values := draw()) is None:
        return None
    try:
        example, decoded = loader.example(image)
    except ImageError:
        return None  # It went between the stage and now.
    is_map = values.is_floating_point()
    if is_map:
        levels = example.to_file(values).mul_(255).round_().clamp_(0, 255).byte()
    else:
        levels = torch.zeros(decoded.pixels.shape[1:], dtype=torch.uint8)
        for label in values.unique().tolist()[::-1]:
            levels[example.to_file((values == label).float()) > 0.5] = label
    if levels.ndim == 3:
        return _nifti(levels.numpy(), decoded.space, is_map)
    return _png(levels.numpy(), None if is_map else REGION_LABELS)


def _nifti(levels: np.ndarray, space: Space | None, is_map: bool) -> bytes:
    """A header of its own, since the source's may describe the patient."""
    volume = medical_package("nibabel").Nifti1Image(levels, space.affine if space else np.eye(4))
    volume.header.set_xyzt_units("mm")
    if space and space.oriented:
        volume.set_sform(space.affine, "scanner")
        # A qform cannot hold a shear, such as a tilted gantry's.
        volume.set_qform(space.affine, "scanner")
        if not np.allclose(volume.get_qform(), space.affine, atol=1e-3):
            volume.set_qform(None, "unknown")
    else:
        volume.set_sform(None, "unknown")
    if is_map:
        volume.header.set_slope_inter(1 / 255, 0)
        volume.header["cal_max"] = 1
    else:
        volume.header.set_intent("label")
    return gzip.compress(volume.to_bytes(), 3, mtime=0)


def _png(levels: np.ndarray, labels: Sequence[str] | None) -> bytes:
    picture, content = Image.fromarray(levels), io.BytesIO()
    if labels:
        colours = ["black", *(REGION_COLOURS[label] for label in labels)]
        picture.putpalette([level for colour in colours for level in ImageColor.getrgb(colour)])
    picture.save(content, "PNG", compress_level=3)
    return content.getvalue()
