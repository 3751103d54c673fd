"""Where the object is in each image: a folder of masks, or a table of boxes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from heatproof.data.folders import absolute, find_images
from heatproof.data.formats import archives, arrays
from heatproof.data.formats.decoding import ImageGrid, unturned
from heatproof.data.formats.series import files_in
from heatproof.data.images import Decoded, ignored_orientation, image_errors, read_grid
from heatproof.data.items import Item, Skipped
from heatproof.data.labels import tables
from heatproof.data.labels.names import in_another_split, without_suffix
from heatproof.data.masks import files as mask_files
from heatproof.data.masks import volumes as mask_volumes
from heatproof.data.masks.boxes import Boxes, Placed, Size, draw, read_boxes
from heatproof.data.masks.values import ZERO, Colour
from heatproof.data.sources import FileReader
from heatproof.errors import ImageError, UsageError, some
from heatproof.files import checksum, stamp

_MASK_WORD = re.compile(r"[_.-](mask|seg|segmentation)(?P<part>[_.-]?\d+)?$", re.IGNORECASE)
_SAMPLE_MASKS = 25


@dataclass(frozen=True)
class Mask:
    """One image's boxes, or its mask's files, known by their `content` wherever they lie."""

    boxes: tuple[Placed, ...] = ()
    content: tuple[str | None, ...] = ()
    slice_axis: int | None = None
    background: Colour = ZERO
    files: tuple[str, ...] = field(default=(), compare=False)
    # Whether the image is read without its EXIF orientation. Masks and boxes are laid upright.
    as_stored: bool = False

    def read(self, item: Item, size: Sequence[int]) -> Tensor:
        """True inside the object, on the decoded image's grid: for a volume, as it is stored."""
        orientation = None
        if self.as_stored and item.path and len(size) == 2:
            orientation = ignored_orientation(Path(item.path))
            size = ImageGrid.of_stored(size[0], size[1], orientation).size
        grid, plane = tuple(size), (size[0], size[1])
        inside = draw(self.boxes, plane) if len(grid) == 2 else np.zeros(grid, bool)
        for file in map(Path, self.files):
            try:
                if len(grid) == 2:
                    inside |= mask_files.lay(file, item, self.slice_axis, self.background, plane)
                else:
                    inside |= mask_volumes.lay(file, item, grid)
            except ImageError as error:
                raise ImageError(f"its mask {file.name}: {error}") from error
        return torch.from_numpy(np.ascontiguousarray(unturned(inside, orientation)))


@dataclass(frozen=True)
class Masks:
    """`skipped` lists the masks and boxes that belong to no image or to several."""

    skipped: list[Skipped]
    _boxes: Boxes = field(default_factory=Boxes)
    _files: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _slice_axis: int | None = None
    _background: Colour = ZERO
    _as_stored: bool = False
    # By path and stamp. The slices of a volume share one file.
    _contents: dict[tuple[str, str | None], str] = field(default_factory=dict)

    @property
    def findings(self) -> list[str]:
        """The labels that a table gives its boxes, sorted."""
        return self._boxes.findings

    @property
    def notes(self) -> list[str]:
        if self._background == ZERO:
            return []
        value = ", ".join(f"{number:g}" for number in self._background)
        return [f"The masks' background is taken to be {value}, which most have round their rim."]

    def __contains__(self, name: str) -> bool:
        return name in self._files or name in self._boxes.by_image

    def of(self, name: str, wanted: Collection[str] | None = None) -> Mask | None:
        """The mask of the image with this id. A labelled box counts only if it is `wanted`."""
        if files := self._files.get(name):
            content = tuple(self._content(str(each)) for file in files for each in files_in(file))
            return Mask((), content, self._slice_axis, self._background, files, self._as_stored)
        boxes = tuple(
            box
            for box, finding in self._boxes.by_image.get(name, ())
            if wanted is None or finding is None or finding in wanted
        )
        return Mask(boxes, as_stored=self._as_stored) if boxes else None

    def _content(self, file: str) -> str | None:
        key = file, stamp(file)
        if key not in self._contents:
            with suppress(OSError):  # Reading it will say why.
                self._contents[key] = checksum(Path(file).read_bytes())
        return self._contents.get(key)


def _is_numbered(mask: Item) -> bool:
    word = _MASK_WORD.search(without_suffix(mask.id))
    return bool(word and word["part"])


def _may_mask(mask: Item, item: Item) -> bool:
    """No file is its own mask, but an archive may hold both."""
    with suppress(ImageError), image_errors():  # A broken image is the run's to list.
        return mask.path != item.path or arrays.holds_its_mask(Path(str(mask.path)))
    return False


def _match(
    folder: Path, items: Sequence[Item], volumes: bool
) -> tuple[dict[str, tuple[str, ...]], list[Skipped]]:
    """Pair each image with the masks whose whole path from `folder` ends the image's own."""
    listing = find_images(folder, volumes=volumes)
    own = {item.path for item in items}
    listing.items += [file for file in listing.arrays if file.path in own]
    masks = defaultdict(list)
    in_folder = {mask.path for mask in listing.items}
    taken = {without_suffix(Path(i.path or i.id).name) for i in items if i.path not in in_folder}
    for mask in sorted(listing.items, key=lambda mask: mask.id):
        stem = without_suffix(mask.id)
        # Where an image is named `road_seg2`, that mask is no part of the one of `road`.
        for name in {stem, stem if Path(stem).name in taken else _MASK_WORD.sub("", stem)}:
            masks[name].append(mask)
    claims = defaultdict(list)
    seen: set[str | None] = {path for item in items for path in item.paths}
    for item in items:
        parts = without_suffix(Path(item.path or item.id).as_posix()).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        fitting = ([m for m in masks.get(tail, []) if _may_mask(m, item)] for tail in tails)
        found = next(filter(None, fitting), [])
        if in_another_split(folder.parts, item):
            continue
        seen.update(mask.path for mask in found)
        whole = [mask for mask in found if not _is_numbered(mask)]
        if len(whole) > 1:
            reason = f"both {whole[0].id} and {whole[1].id} could be its mask. Keep one."
            listing.skipped.append(Skipped(item.id, reason))
        elif found:
            claims[tuple(found)].append(item)
    files = {}
    for claimed, owners in claims.items():
        if len({item.path or item.id for item in owners}) > 1:
            reason = "several images have this mask's name. Put it in folders like its image's."
            listing.skipped.append(Skipped(claimed[0].id, reason))
        else:
            files.update({item.id: tuple(str(mask.path) for mask in claimed) for item in owners})
    if files and (strays := sorted(mask.id for mask in listing.items if mask.path not in seen)):
        reason = f"no image matches {len(strays):,} of its masks: {some(strays)}."
        listing.skipped.append(Skipped(folder.name, reason))
    return files, listing.skipped


def _usual_background(
    files: dict[str, tuple[str, ...]], items: Sequence[Item], axis: int | None
) -> Colour:
    """One mask cannot tell a white background from a large object, but a folder of them can."""
    masked = [item for item in items if item.id in files]
    votes: Counter[Colour] = Counter()
    for item in masked[:: math.ceil(len(masked) / _SAMPLE_MASKS)]:
        with suppress(ImageError):  # Reading it will say why.
            votes.update(mask_files.votes(Path(files[item.id][0]), item, axis))
    return next((colour for colour, count in votes.items() if 2 * count > votes.total()), ZERO)


def _checked_size(box_size: float | Sequence[float] | None) -> Size | None:
    if box_size is None:
        return None
    sides = np.ravel(box_size)
    if sides.dtype.kind not in "iuf" or len(sides) not in (1, 2) or not 0 < sides.min() < math.inf:
        raise UsageError(f"--box-size takes one side, or a height and a width, not {box_size}.")
    return float(sides[0]), float(sides[-1])


def open_masks(
    source: str | Path,
    items: Sequence[Item],
    *,
    slice_axis: int | None = None,
    box_size: float | Sequence[float] | None = None,
    read: Callable[[Item], Decoded] | None = None,
    volumes: bool = False,
) -> Masks:
    """Find the items' masks.

    Args:
        slice_axis: The one that the data was opened with.
        box_size: The (height, width), or the side of the square, that boxes refer to.
        read: The data's reader, which also gives the size of an image that has no file.
        volumes: As the data was opened.
    """

    def grid_of(item: Item) -> ImageGrid | None:
        with suppress(ImageError):  # A broken image is the run's to list.
            # Only the reader knows which array of an archive is the image.
            if item.path and not (read and archives.is_archive(item.path)):
                return read_grid(Path(item.path), item.frame, slice_axis)
            if read:
                _, height, width = read(item).pixels.shape
                return ImageGrid((height, width))
        return None

    path, size = absolute(source), _checked_size(box_size)
    as_stored = isinstance(read, FileReader) and read.as_stored
    if tables.is_table(path):
        if volumes:
            raise UsageError(
                "a table of boxes is for flat images, and the model takes volumes. "
                "Give --masks a folder with a mask volume for each."
            )
        boxes = read_boxes(path, items, size, grid_of)
        return Masks(boxes.skipped, boxes, _as_stored=as_stored)
    if not path.is_dir():
        raise UsageError(f"--masks {path} is not a folder of masks or a CSV of boxes. Give either.")
    if size:
        raise UsageError("--box-size is for a table of boxes, not a folder. Leave it out.")
    files, skipped = _match(path, items, volumes)
    if not files:
        example = f" The mask of {items[0].id} has that path, with any ending." if items else ""
        if items and archives.is_archive(items[0].id):
            example += " Beside the image in its own file, it is the array named 'mask' or 'seg'."
        why = f" {skipped[0].path}: {skipped[0].reason}" if skipped else example
        raise UsageError(f"no mask in {path} matches an image.{why}")
    background = ZERO if volumes else _usual_background(files, items, slice_axis)
    masks = Masks(skipped, Boxes(), files, slice_axis, background, as_stored)
    if read:
        _require_one_that_fits(masks, [item for item in items if item.id in files], read)
    return masks


def _require_one_that_fits(
    masks: Masks, items: list[Item], read: Callable[[Item], Decoded]
) -> None:
    """A fault that the masks share must not wait for the end of the run."""
    faults = []
    for item in items[:: math.ceil(len(items) / _SAMPLE_MASKS)]:
        with suppress(ImageError):  # A broken image is the run's to list.
            size, mask = read(item).pixels.shape[1:], masks.of(item.id)
            assert mask is not None
            try:
                mask.read(item, size)
                return
            except ImageError as error:
                faults.append(f"{item.id}: {error}")
    if faults:
        raise UsageError(f"no mask that was tried fits its image; {faults[0]}")
