"""From a decoded image to the tensor that the network takes, and back to a picture."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from operator import mul
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from heatproof.data.formats.decoding import LUMA, check_range
from heatproof.data.geometry.framing import on_canvas, volume_geometry
from heatproof.data.geometry.measuring import WarpFinder
from heatproof.data.geometry.space import Space, read_orientation
from heatproof.data.geometry.transforms import Files, by_affines, run_transform
from heatproof.data.geometry.warps import Warp
from heatproof.errors import HeatproofError, ImageError, UsageError, first_line
from heatproof.limits import MAX_INPUT_VOXELS, MAX_PIXELS
from heatproof.seeds import digest
from heatproof.shapes import Size, sides
from heatproof.spatial import INTERPOLATIONS, Geometry, resize

MODES = ("crop", "resize", "pad")
# Not for users to choose: the model's own library frames the image.
PUBLISHED = "published"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_FLAT = 1e-6
_SHOWN_SHARE = 0.998
_LONGEST_ASPECT = 16


@dataclass(frozen=True)
class InputSpec:
    """What a network takes for one image: channels, and a spatial size of any rank."""

    channels: int
    size: Size

    @classmethod
    def of(cls, batch: Tensor) -> "InputSpec":
        return cls(batch.shape[1], tuple(batch.shape[2:]))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, *self.size)

    def like(self, shape: Sequence[int]) -> "InputSpec":
        """One of this rank for an image or a batch of `shape`."""
        channels, *size = shape[-len(self.shape) :]
        return InputSpec(channels, tuple(size))

    def stretched(self, *factors: int) -> "InputSpec":
        """With its last sides multiplied by `factors`."""
        kept, last = self.size[: -len(factors)], self.size[-len(factors) :]
        return InputSpec(self.channels, (*kept, *map(mul, last, factors)))


@dataclass(frozen=True)
class Example:
    """An image `x` as the network takes it, with the way there from its file's grid.

    Where someone else's code made `x`, that way is measured when it is needed. An
    `ImageError` says if it cannot be known.
    """

    x: Tensor
    locate: Callable[[], Geometry | Warp]
    # `x` before it was normalised, unless a transform made it.
    framed: Tensor | None = None

    def place(self, mask: Tensor) -> Tensor:
        """A mask of the file, moved to where the model sees those pixels."""
        return self.locate().apply(mask[None].float())[0] >= 0.5

    def to_file(self, heatmap: Tensor) -> Tensor:
        """A map of `x`, however coarse, on the file's grid; 0 where the model did not look."""
        geometry = self.locate()
        return geometry.undo(resize(heatmap, geometry.size))


@dataclass(frozen=True)
class Framer:
    """A library's own code, where no description of ours gives its result.

    `function` takes an RGB picture to (3, H, W) before normalisation, and `settings` identify it.
    """

    name: str
    settings: str
    function: Callable[[Image.Image], Tensor] = field(compare=False, repr=False)

    def __call__(self, image: Tensor) -> Tensor:
        levels = (image * 255).round().byte().expand(3, -1, -1).permute(1, 2, 0)
        try:
            return self.function(Image.fromarray(levels.contiguous().numpy()))
        except Exception as error:
            raise ImageError(f"the model's {self.name} failed: {first_line(error)}") from error


@dataclass(frozen=True)
class Preprocessing:
    """How images reach one model. Sizes are (height, width), or (depth, height, width)."""

    size: Size = (224, 224)
    mode: str = "resize"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    channels: int = 3
    interpolation: str = "bilinear"
    # `crop` resizes to size / crop_share, keeping the image's shape unless `squash`, and
    # takes the centre. Libraries differ on where an odd pixel of margin goes.
    crop_share: float = 0.875
    squash: bool = False
    floor_margin: bool = False
    blue_first: bool = False
    transform: Callable[[str], Any] | None = None
    # `published` takes the framer's result where that has `size`, and is `crop` elsewhere.
    framer: Framer | None = None
    # Whether `prepare` takes it at any size. A run needs one size, so `example` never does.
    own_sizes: bool = False
    # Each channel of each image gets mean 0 and deviation 1, instead of `mean` and `std`.
    z_score: bool = False
    # For volumes: where the model's axes run, and its voxels' size in millimetres.
    orientation: str | None = None
    spacing: tuple[float, ...] | None = None
    # The --intensity-range that it was trained with. Readers apply it, unless given another.
    window: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES and not (self.mode == PUBLISHED and self.framer):
            raise UsageError(f"unknown preprocessing {self.mode!r}; use {', '.join(MODES)}.")
        if self.interpolation not in INTERPOLATIONS:
            raise UsageError(f"unknown interpolation {self.interpolation!r}; use bilinear.")
        if min(self.size) < 1 or math.prod(self.size) > MAX_PIXELS or not 0 < self.crop_share <= 2:
            raise UsageError(f"{sides(self.size)} is not a usable input size; give one like 224.")
        self._check_volume_options()
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels) or not np.isfinite(values).all():
                raise UsageError(
                    f"{name} is {_listed(values)}, but the model takes {self.channels} "
                    "channel(s); give one number, or one for each channel."
                )
        if min(self.std) <= 0:
            raise UsageError(f"std is {_listed(self.std)}; give numbers above 0.")

    def _check_volume_options(self) -> None:
        if not self.volumes and (self.orientation or self.spacing):
            raise UsageError(
                "--orientation and --spacing are for a model of volumes; give --size three "
                "numbers, such as 32x64x64."
            )
        if self.volumes and math.prod(self.size) > MAX_INPUT_VOXELS:
            raise UsageError(
                f"{sides(self.size)} is past the limit of {MAX_INPUT_VOXELS:,} voxels for a "
                "model's input."
            )
        if self.spacing is None:
            return
        if len(self.spacing) != 3 or not all(0 < side < math.inf for side in self.spacing):
            raise UsageError(
                f"the spacing is {_listed(self.spacing)}; give millimetres, such as 1 or 3x1x1."
            )
        if self.mode == "resize":
            raise UsageError("--preprocess resize would undo --spacing; leave one of them out.")

    @property
    def volumes(self) -> bool:
        return len(self.size) == 3

    @property
    def spec(self) -> InputSpec:
        return InputSpec(self.channels, self.size)

    def example(
        self, image: Tensor, path: Files | None = None, space: Space | None = None
    ) -> Example:
        """One image (C, *grid) in [0, 1] as the network takes it, with its geometry."""
        if self.transform is None:
            framed, locate = self._frame(image, space)
            return Example(self.normalise(framed), locate, framed)
        if path is None:
            raise UsageError("this model's transform reads files; give it paths, not pixels.")
        x, affine = run_transform(self.transform, path, len(self.size))
        if x.shape != self.spec.shape:
            raise ImageError(
                f"the transform gave shape {tuple(x.shape)}, not {self.spec.shape}; "
                "make it give every image one size, and name that with --size."
            )
        if self.volumes:
            return Example(x, partial(by_affines, image, space, x, affine))
        return Example(x, partial(self._measured, path, image, x))

    def prepare(
        self, image: Tensor, path: Files | None = None, space: Space | None = None
    ) -> Tensor:
        if self.own_sizes and self.mode == PUBLISHED and self.framer:
            return self.normalise(self._with_channels(self.framer(image)))
        return self.example(image, path, space).x

    def frame(self, image: Tensor, space: Space | None = None) -> Tensor:
        """The part of `image` that the model sees, at its size and channels, in [0, 1]."""
        return self._frame(image, space)[0]

    def normalise(self, framed: Tensor) -> Tensor:
        framed = framed.flip(-3) if self.blue_first else framed
        if self.z_score:
            axes = tuple(range(-len(self.size), 0))
            deviation, mean = torch.std_mean(framed, axes, correction=0, keepdim=True)
            return (framed - mean) / torch.where(deviation > _FLAT, deviation, 1)
        return (framed - self._per_channel(self.mean, framed)) / self._per_channel(self.std, framed)

    def display(self, x: Tensor) -> np.ndarray:
        """A prepared tensor (C, *grid) of any size in 8-bit colour (*grid, 3).

        Channels that are no colours, such as MRI sequences, show as their first.
        """
        x = x.detach().float().cpu().nan_to_num(0, 0, 0)
        known = self.transform is None and not self.z_score and len(x) == self.channels
        if known:
            x = x * self._per_channel(self.std, x) + self._per_channel(self.mean, x)
        x = x.flip(0) if self.blue_first else x
        x = x if len(x) == 3 and not self.volumes else x[:1]
        if not known:
            # A few bright voxels, as of a vessel, would leave the rest of a volume dark.
            high = x.flatten().kthvalue(math.ceil(_SHOWN_SHARE * x.numel())).values
            high = high if self.volumes and high > x.min() else x.max()
            x = (x - x.min()) / (high - x.min()).clamp_min(1e-12)
        levels = (x.clamp(0, 1) * 255).round().byte()
        return levels.expand(3, *x.shape[1:]).movedim(0, -1).contiguous().numpy()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A transform is recorded by name, and never loaded from it."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        del values["own_sizes"]
        if self.framer is not None:
            values["framer"] = f"{self.framer.name} (version {digest(self.framer.settings)[:8]})"
        values["transform"] = self._transform_name()
        version = getattr(self.transform, "version", None)
        if version is not None:  # so that a run notices an edited file
            values["transform"] += f" (version {version})"
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Preprocessing":
        try:
            if len(values["size"]) not in (2, 3):
                raise ValueError("a size has two or three numbers")
            orientation, spacing = values.get("orientation"), values.get("spacing")
            window = values.get("window") and tuple(map(float, values["window"]))
            check_range(window or None)
            return cls(
                window=window or None,
                size=tuple(int(side) for side in values["size"]),
                z_score=bool(values.get("z_score")),
                orientation=orientation and read_orientation(orientation),
                spacing=spacing and tuple(float(side) for side in spacing),
                mode=values["mode"],
                mean=tuple(float(value) for value in values["mean"]),
                std=tuple(float(value) for value in values["std"]),
                channels=int(values["channels"]),
                interpolation=values["interpolation"],
                crop_share=float(values["crop_share"]),
                squash=bool(values["squash"]),
                floor_margin=bool(values["floor_margin"]),
                blue_first=bool(values["blue_first"]),
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise HeatproofError(f"the stored preprocessing is damaged: {error}") from error

    def describe(self) -> str:
        size = sides(self.size)
        if self.transform is not None:
            return f"{self._transform_name()}, giving {size}"
        levels = (
            "z-scores" if self.z_score else f"mean {_listed(self.mean)}, std {_listed(self.std)}"
        )
        if self.volumes:
            steps = [
                f"axes {self.orientation or 'as stored'}",
                self.spacing and f"voxels of {sides(self.spacing)} mm",
                f"{'resize' if self.mode == 'resize' else 'centre crop or pad'} to {size}",
                levels,
            ]
            return ", ".join(step for step in steps if step)
        outer = self._size_before_crop()
        first = "resize to {} x {}".format(*outer) if self.squash else f"shorter side {min(outer)}"
        crop = f"{first}, centre crop {size}"
        geometry = {
            PUBLISHED: f"{self.framer and self.framer.name} where it gives {size}, else {crop}",
            "crop": crop,
            "resize": f"resize to {size}",
            "pad": f"pad to {size}",
        }[self.mode]
        colours = ", grey" if self.channels == 1 else ", BGR" if self.blue_first else ""
        return f"{geometry} ({self._interpolation}){colours}, {levels}"

    def _measured(self, path: Files, image: Tensor, x: Tensor) -> Warp:
        transform = self.transform
        assert transform is not None
        if not isinstance(path, str | Path):
            raise ImageError(
                "where a transform of several files moves their pixels cannot be measured."
            )
        return self._warp_finder.of_file(
            lambda file: run_transform(transform, file)[0], Path(path), image, x
        )

    def _per_channel(self, values: tuple[float, ...], like: Tensor) -> Tensor:
        return like.new_tensor(values).view(-1, *[1] * len(self.size))

    @cached_property
    def _warp_finder(self) -> WarpFinder:
        return WarpFinder()

    @property
    def _interpolation(self) -> str:
        return "bilinear" if self.mode == "pad" else self.interpolation

    def _transform_name(self) -> str | None:
        if self.transform is None:
            return None
        return getattr(self.transform, "__name__", type(self.transform).__name__)

    def _size_before_crop(self) -> tuple[int, int]:
        height, width = (int(side / self.crop_share + 1e-6) for side in self.size)
        return height, width

    def _frame(
        self, image: Tensor, space: Space | None
    ) -> tuple[Tensor, Callable[[], Geometry | Warp]]:
        if image.ndim != 1 + len(self.size):
            given, taken = (
                ("a flat image", "volumes") if self.volumes else ("a volume", "flat images")
            )
            raise ImageError(
                f"it is {given}, and a model of size {sides(self.size)} takes {taken}."
            )
        if self.mode == PUBLISHED and self.framer:
            theirs = self.framer(image)
            if theirs.shape[1:] == self.size:
                locate = partial(self._warp_finder.of_pixels, self.framer, image, theirs)
                return self._with_channels(theirs), locate
        geometry = self._geometry(image, space)
        levels = None if self.mode == "pad" or self.volumes else _as_bytes(image)
        if levels is None:
            framed = geometry.apply(image, self._interpolation).clamp(0, 1)
        else:  # through Pillow, so as to round as in training
            framed = geometry.apply(levels, self._interpolation) / 255
        return self._with_channels(framed), lambda: geometry

    def _with_channels(self, framed: Tensor) -> Tensor:
        if self.channels == 1 and len(framed) == 3 and not self.volumes:
            return (framed * self._per_channel(LUMA, framed)).sum(0, keepdim=True)
        # Grey stands in for colour, but one sequence cannot stand in for several.
        if len(framed) != self.channels and (len(framed), self.channels) != (1, 3):
            raise ImageError(
                f"the image has {len(framed)} channels and the model takes {self.channels}; "
                "repeat --image-column for each channel's file, or give a --transform."
            )
        return framed.expand(self.channels, *framed.shape[1:]).contiguous()

    def _geometry(self, image: Tensor, space: Space | None) -> Geometry:
        if self.volumes:
            placed = volume_geometry(tuple(image.shape[1:]), space, self.orientation, self.spacing)
            return placed.resized(self.size) if self.mode == "resize" else placed.centred(self.size)
        if self.mode == "pad":
            return on_canvas(image).resized(self.size)
        geometry = Geometry(tuple(image.shape[1:]))
        if self.mode == "resize":
            return geometry.resized(self.size)
        outer = self._size_before_crop()
        if not self.squash:
            # A thin strip would be enlarged to gigabytes, only for its centre to be kept.
            longest = _LONGEST_ASPECT * min(geometry.size) * max(outer) // min(outer)
            geometry = geometry.centred(tuple(min(side, longest) for side in geometry.size))
            height, width = geometry.size
            outer = (
                max(outer[0], outer[1] * height // width),
                max(outer[1], outer[0] * width // height),
            )
        return geometry.resized(outer).centred(self.size, self.floor_margin)


def _as_bytes(image: Tensor) -> Tensor | None:
    """`image` in 8 bits, unless that would lose something."""
    levels = (image * 255).add_(0.5).byte()
    return levels if torch.equal(levels / 255, image) else None


def _listed(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:.4g}" for value in values)
