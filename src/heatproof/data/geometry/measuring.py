"""Finding where someone else's preprocessing moves pixels, by passing stripes through it."""

import tempfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from heatproof.data.geometry.probe_files import ProbeFormat, probe_format
from heatproof.data.geometry.stripes import Stripes
from heatproof.data.geometry.warps import Warp
from heatproof.data.images import decode
from heatproof.errors import ImageError
from heatproof.shapes import Size
from heatproof.spatial import resample

_MOST_REMEMBERED = 64
_PREVIEW = 128
_NO_ONE_MAP = (
    "test stripes show that it does more than resize, crop, pad, flip and turn, "
    "or that it goes by content or by chance"
)

# A geometry, or why there is none.
WarpOrReason = Warp | str


@dataclass
class WarpFinder:
    """Measures one preprocessing once for each kind of file, and checks that on every image."""

    _known: dict[Hashable, WarpOrReason] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WarpFinder, ()  # Stages travel to workers often, and would carry all of it.

    def of_file(
        self, transform: Callable[[Path], Tensor], path: Path, image: Tensor, x: Tensor
    ) -> Warp:
        """The way from `image`, as heatproof reads `path`, to the `x` that `transform` gave."""
        try:
            like = probe_format(path)
        except Exception as error:
            raise _refusal(_cannot_imitate(error)) from None
        kind = (like.grid, like.layout, image.shape)
        return self._checked(
            kind, lambda: _through_files(transform, like, path.name, image, x), image, x
        )

    def of_pixels(self, frame: Callable[[Tensor], Tensor], image: Tensor, x: Tensor) -> Warp:
        """The way from `image` to the `x` that `frame` gave."""
        source = tuple(image.shape[1:])

        def measure() -> WarpOrReason:
            for stripes in _ever_finer(source, x):
                shown = [frame(torch.tensor(one)[None].float()) for one in stripes.patterns()]
                if found := stripes.read(shown):
                    return Warp(source, *found)
            return _NO_ONE_MAP

        return self._checked(source, measure, image, x)

    def _checked(
        self, kind: Hashable, measure: Callable[[], WarpOrReason], image: Tensor, x: Tensor
    ) -> Warp:
        found = self._known.get(kind)
        if isinstance(found, Warp):
            if found.explains(image, x):
                return found
            found = measure()  # This file's name or header may make the difference.
        elif found is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            found = self._known[kind] = measure()
        if isinstance(found, str):
            raise _refusal(found)
        if not found.explains(image, x):
            raise _refusal("this image does not show where test stripes of its size did")
        return found


def _ever_finer(grid: Size, x: Tensor) -> list[Stripes]:
    """Bands of two pixels of `x` or more; then finer ones, in case it shows a small part."""
    bits = max(2, min(4, min(x.shape[1:]).bit_length() - 2))
    return [Stripes(grid, bits), Stripes(grid, bits + 3)]


def _through_files(
    transform: Callable[[Path], Tensor], like: ProbeFormat, name: str, image: Tensor, x: Tensor
) -> WarpOrReason:
    """Our own reader sees each probe too, since it may turn a file that the transform does not."""
    source = tuple(image.shape[1:])
    for stripes in _ever_finer(like.grid, x):
        preview = tuple(min(side, max(_PREVIEW, 4 << stripes.bits)) for side in source)
        theirs, ours = [], []
        with tempfile.TemporaryDirectory(prefix="heatproof-") as folder:
            for number, pattern in enumerate(stripes.patterns()):
                # A path each, as a transform may remember what it has read.
                probe = Path(folder, str(number), name)
                probe.parent.mkdir()
                try:
                    like.write(pattern, probe)
                    ours.append(resample(decode(probe).pixels, preview))
                except Exception as error:
                    return _cannot_imitate(error)
                try:
                    theirs.append(transform(probe))
                except ImageError:
                    return "it fails on test stripes, saved like this file in another folder"
        if any(one.shape != x.shape for one in theirs):
            return _NO_ONE_MAP
        shown, read = stripes.read(theirs), stripes.read(ours)
        if shown and read:
            return Warp(source, read[0].inverse() @ shown[0], shown[1])
    return _NO_ONE_MAP


def _cannot_imitate(error: Exception) -> str:
    # Not the error's text, which may quote a DICOM header.
    return f"no test file like this one could be made ({type(error).__name__})"


def _refusal(cause: str) -> ImageError:
    return ImageError(
        f"masks cannot follow the transform: {cause}. Save images and masks already cropped, "
        "or describe it with --size, --mean, --std and --preprocess."
    )
