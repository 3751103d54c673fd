"""An image that has been indexed, and the way to load it as a network takes it."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from heatproof.data.frames import KeptFrames
from heatproof.data.images import Decoded, pixel_hash
from heatproof.data.items import Item, files_of, item_stamp
from heatproof.data.masks.sources import Mask
from heatproof.data.preprocessing import Example, Preprocessing
from heatproof.errors import ImageError, UsageError
from heatproof.evidence.index_stage import Reader
from heatproof.evidence.viewing import scan_of, view_of
from heatproof.runner.keys import unkeyed
from heatproof.views import View

# One for the process, since a worker gets its `Loader` anew with each part. It holds 660 photos
# of 224 x 224 pixels.
KEPT_FRAMES = KeptFrames(96 * 2**20)


@dataclass(frozen=True, slots=True)
class Indexed:
    """An image, known by the pixels that it had when it was indexed. It carries no label."""

    name: str
    pixel_hash: str
    item: Item = unkeyed()
    # Only for a transform, which reads the file itself and so may see more than its pixels.
    file_stamp: str | None = None
    # A pixel's height over its width.
    aspect: float = 1.0
    mask: Mask | None = None
    # Of a volume: a digest of where its voxels lie.
    space: str | None = None
    # The model's second input.
    extra: tuple[float, ...] = ()

    @classmethod
    def of(
        cls,
        item: Item,
        pixel_hash: str,
        transformed: bool = False,
        aspect: float = 1.0,
        space: str | None = None,
    ) -> "Indexed":
        stamp = item_stamp(item) if transformed else None
        return cls(item.id, pixel_hash, item.bare(), stamp, aspect, space=space, extra=item.extra)


@dataclass(frozen=True)
class Loader:
    read: Reader = field(compare=False)  # `unkeyed`, which mypy would take for a default
    preprocessing: Preprocessing

    def decoded(self, image: Indexed) -> Decoded:
        decoded = self.read(image.item)
        if pixel_hash(decoded.pixels) != image.pixel_hash:
            raise ImageError("it changed during the run. Run the command again to take it in.")
        return decoded

    def pixels(self, image: Indexed) -> Tensor:
        return self.decoded(image).pixels

    def example(self, image: Indexed) -> tuple[Example, Decoded]:
        """The image as the network takes it, and as its file has it."""
        require_whole_files(self.preprocessing, [image.item])
        key, decoded = self._key(image), self.decoded(image)
        files = files_of(image.item) if self.preprocessing.transform else None
        example = self.preprocessing.example(decoded.pixels, files, decoded.space)
        if key and example.framed is not None:
            KEPT_FRAMES.keep(key, example.framed)
        return example, decoded

    def input(self, image: Indexed) -> Tensor:
        framed = KEPT_FRAMES.get(self._key(image))
        if framed is None:
            return self.example(image)[0].x
        return self.preprocessing.normalise(framed.contiguous())

    def _key(self, image: Indexed) -> Hashable:
        """Changes with its files. None where only preparing it again would show a change."""
        stamp = None if self.preprocessing.transform else item_stamp(image.item)
        return stamp and (stamp, image.item, image.pixel_hash, self.preprocessing)

    def borrowed(self, image: Indexed) -> Tensor:
        """`input`, for a subject of another name, whose failure must say which image it was."""
        try:
            return self.input(image)
        except ImageError as error:
            raise ImageError(f"{image.name}: {error}") from error

    def input_and_mask(self, image: Indexed) -> tuple[Tensor, np.ndarray | None]:
        """The input, and the image's mask (if it has one) through the same geometry."""
        if image.mask is None:
            return self.input(image), None
        example, decoded = self.example(image)
        mask = image.mask.read(image.item, tuple(decoded.pixels.shape[1:]))
        return example.x, example.place(mask).numpy()

    def view(self, image: Indexed, x: Tensor, focus: Any = None) -> View:
        """How to show its input `x`: in true proportions, and a volume through `focus`'s peak."""
        if self.preprocessing.volumes or image.aspect != 1:
            with suppress(ImageError):  # The file may have gone.
                example, decoded = self.example(image)
                return view_of(example, decoded.pixels, decoded.space, image.aspect, focus)
        return View.plain(tuple(x.shape[1:]), focus)

    def input_and_scan(self, image: Indexed) -> tuple[Tensor, np.ndarray]:
        """The input, and a picture of it that is as sharp as the file allows."""
        example, decoded = self.example(image)
        view = view_of(example, decoded.pixels, decoded.space, image.aspect)
        return example.x, scan_of(self.preprocessing, example, decoded.pixels, view)

    def picture(self, image: Indexed, x: Tensor, focus: Any = None) -> np.ndarray:
        """Its input `x` as uint8 (h, w, 3)."""
        return self.view(image, x, focus).picture(self.preprocessing.display(x))


def require_whole_files(preprocessing: Preprocessing, items: Iterable[Item]) -> None:
    """A transform is given a path, which says nothing of a slice or of a Dataset's image."""
    if preprocessing.transform is None:
        return
    remedy = "or describe it with --size, --mean, --std and --preprocess."
    for item in items:
        if item.path is None:
            raise UsageError(
                f"a --transform reads files, and a Dataset has none. Give their folder, {remedy}"
            )
        if item.frame is not None:
            raise UsageError(
                f"a --transform reads a whole file, and {item.id} is one slice of a stack. "
                f"Save each slice as its own file, {remedy}"
            )
