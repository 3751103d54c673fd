"""Where the object is in each image: a folder of masks, or a table of boxes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from heatproof.data.boxes import Box, read_boxes
from heatproof.data.folders import absolute, find_images
from heatproof.data.formats import nifti, pictures
from heatproof.data.formats.decoding import check_size
from heatproof.data.images import count_frames, decode, image_errors, image_suffix, is_dicom
from heatproof.data.items import Item, Skipped
from heatproof.data.labels import tables
from heatproof.data.labels.names import without_suffix
from heatproof.errors import ImageError, UsageError
from heatproof.files import checksum

_MASK_WORD = re.compile(r"[_.-](mask|seg|segmentation)$", re.IGNORECASE)
_SHAPE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Mask:
    """One image's boxes, or its mask's file, which is known by its `content` wherever it lies."""

    boxes: tuple[Box, ...] = ()
    content: str | None = None
    slice_axis: int | None = None
    file: str = field(default="", compare=False)

    def read(self, item: Item, size: tuple[int, int]) -> Tensor:
        """True inside the object, at the decoded image's (height, width)."""
        if not self.file:
            return torch.from_numpy(_draw(self.boxes, size))
        try:
            with image_errors():
                file, axis = self.file, self.slice_axis
                if item.frame is not None:
                    _check_slices(count_frames(file, axis), count_frames(str(item.path), axis))
                mask = _inside(Path(file), item.frame, axis)
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from error
        return torch.from_numpy(_fit(mask, size))


@dataclass(frozen=True)
class Masks:
    """`skipped` lists the masks that could belong to several images, or the reverse."""

    _files: dict[str, str]
    _boxes: dict[str, list[Box]]
    _slice_axis: int | None
    skipped: list[Skipped]
    # The slices of a volume share one file.
    _contents: dict[str, str | None] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self._files or name in self._boxes

    def of(self, name: str) -> Mask | None:
        """The mask of the image with this id."""
        if name not in self._files:
            return Mask(tuple(self._boxes[name])) if name in self._boxes else None
        file = self._files[name]
        if file not in self._contents:
            with suppress(OSError):  # Reading it will say why.
                self._contents[file] = checksum(Path(file).read_bytes())
        return Mask((), self._contents.get(file), self._slice_axis, file)


def _check_slices(in_mask: int, in_image: int) -> None:
    if in_mask != in_image:
        raise ImageError(f"{in_mask} slices for a volume of {in_image}. Resample it to match.")


def _draw(boxes: Sequence[Box], size: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(size, dtype=bool)
    height, width = size
    for left, top, right, bottom in boxes:
        # Annotation tools overshoot the edge by a pixel or two; more means another scale.
        if right > 1.05 * width + 2 or bottom > 1.05 * height + 2:
            raise ImageError(
                f"a box reaches to ({right:g}, {bottom:g}) in an image of {width} x {height}. "
                "Give boxes in this image's pixels."
            )
        x0, y0, x1, y1 = (max(0, int(edge + 0.5)) for edge in (left, top, right, bottom))
        mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
    return mask


def _inside(path: Path, frame: int | None, axis: int | None) -> np.ndarray:
    """Any value but 0 is inside, so that 0/1 masks and maps of several labels both work."""
    if image_suffix(path.name) in nifti.SUFFIXES:
        return nifti.slice_values(path, frame, axis) > 0
    if not is_dicom(path):
        with pictures.open_picture(path) as image:
            check_size(*image.size)
            if image.has_transparency_data and frame is None:
                # Drawn on a clear layer: what is painted is inside, whatever its colour.
                painted = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))[..., -1] > 0
                if not painted.all():
                    return painted
    decoded = decode(path, frame, axis, (0, 1))
    values = decoded.pixels.numpy().max(axis=0)
    if decoded.format == "JPEG":
        # JPEG leaves faint ripples round every edge.
        return values > values.max() / 2
    return values > 0


def _fit(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    (rows, columns), (height, width) = mask.shape, size
    if abs(rows * width / (columns * height) - 1) > _SHAPE_TOLERANCE:
        raise ImageError(
            f"its mask is {columns} x {rows} and the image {width} x {height}. "
            "Save the mask in the image's shape."
        )
    nearest = [
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(mask.shape, size, strict=True)
    ]
    return mask[np.ix_(*nearest)]


def _match(folder: Path, items: Sequence[Item]) -> tuple[dict[str, str], list[Skipped]]:
    """Pair each image with the mask whose whole path from `folder` ends the image's own."""
    listing = find_images(folder)
    masks = defaultdict(list)
    for mask in listing.items:
        stem = without_suffix(mask.id)
        for name in {stem, _MASK_WORD.sub("", stem)}:
            masks[name].append(mask)
    claims = defaultdict(list)
    for item in items:
        parts = without_suffix(Path(item.path or item.id).as_posix()).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = [mask for tail in tails for mask in masks.get(tail, []) if mask.path != item.path]
        if len(found) > 1 and found[0].id.count("/") == found[1].id.count("/"):
            reason = f"both {found[0].id} and {found[1].id} could be its mask. Keep one."
            listing.skipped.append(Skipped(item.id, reason))
        elif found:
            claims[found[0]].append(item)
    files = {}
    for mask, owners in claims.items():
        if len({item.path or item.id for item in owners}) > 1:
            reason = "several images have this mask's name. Put it in folders like its image's."
            listing.skipped.append(Skipped(mask.id, reason))
        else:
            files.update({item.id: str(mask.path) for item in owners})
    return files, listing.skipped


def open_masks(
    source: str | Path, items: Sequence[Item], *, slice_axis: int | None = None
) -> Masks:
    """Find the items' masks. `slice_axis` is the one that the data was opened with."""
    path = absolute(source)
    if path.suffix.lower() in tables.SUFFIXES | tables.SPREADSHEETS:
        return Masks({}, read_boxes(path, items), slice_axis, [])
    if not path.is_dir():
        raise UsageError(f"--masks {path} is not a folder of masks or a CSV of boxes. Give either.")
    files, skipped = _match(path, items)
    if not files:
        example = f" The mask of {items[0].id} has that path, with any ending." if items else ""
        why = f" {skipped[0].path}: {skipped[0].reason}" if skipped else example
        raise UsageError(f"no mask in {path} matches an image.{why}")
    return Masks(files, {}, slice_axis, skipped)
