"""A PyTorch `Dataset` as a source of images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from heatproof.data.formats import arrays, pictures
from heatproof.data.formats.decoding import Range, check_size, from_bytes, to_unit_range
from heatproof.data.formats.voxels import Voxels, flat_image, unit_channels
from heatproof.data.geometry.space import Space
from heatproof.data.images import Decoded, channels_first, image_errors
from heatproof.data.items import Item
from heatproof.errors import ImageError, UsageError, first_line


class _WrongFormError(ImageError):
    """Not one broken image: the Dataset gives its images in a form that cannot be used."""


def _image_and_label(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping):
        if "image" not in entry:
            raise UsageError("the Dataset gives dicts without an 'image'. Use that key.")
        return entry["image"], entry.get("label")
    if isinstance(entry, tuple | list):
        return entry[0], entry[1] if len(entry) > 1 else None
    return entry, None


def _decode(image: Any, bounds: Range | None) -> Decoded:
    if isinstance(image, Image.Image):
        check_size(*image.size)
        return Decoded(channels_first(pictures.to_pixels(image, bounds)), "Dataset", image.mode)
    values = image.detach().cpu().numpy() if torch.is_tensor(image) else np.asarray(image)
    if values.ndim == 3 and values.shape[0] in (1, 3):
        values = values.transpose(1, 2, 0)
    elif values.ndim != 2 and (values.ndim != 3 or values.shape[2] not in (1, 3)):
        values = np.moveaxis(_channels_first(image, values, 2), 0, -1)
    check_size(values.shape[1], values.shape[0])
    if values.dtype == np.uint8:
        pixels = from_bytes(values)
    else:
        pixels = to_unit_range(values, bounds or _own_range(values))
    return Decoded(channels_first(pixels), "Dataset", str(values.dtype))


def _decode_volume(image: Any, bounds: Range | None) -> Decoded:
    values = image.detach().cpu().numpy() if torch.is_tensor(image) else np.asarray(image)
    if isinstance(image, Image.Image) or values.ndim == 2:
        raise flat_image()
    values = _channels_first(image, values, 3)
    # MONAI's tensors carry an affine, which is the identity where it is unknown.
    affine = np.asarray(getattr(image, "affine", np.eye(4)), float)
    space = Space.of(affine) if affine.shape == (4, 4) and (affine != np.eye(4)).any() else None
    volume = Voxels(values.shape[1:], len(values), space, "Dataset", str(values.dtype), values.copy)
    pixels = unit_channels(volume.load(), bounds or _own_range(values))
    return Decoded(pixels, volume.format, volume.mode, space=space)


def _channels_first(image: Any, values: np.ndarray, rank: int) -> np.ndarray:
    try:
        # A tensor's channels come first, unless only its last axis is short enough.
        if torch.is_tensor(image) and values.ndim == rank + 1 and len(values) <= values.shape[-1]:
            return values
        return arrays.with_channels_first(values, rank)
    except ImageError as error:
        wanted = "(C, H, W)" if rank == 2 else "(C, D, H, W)"
        raise _WrongFormError(
            f"the Dataset gives shape {values.shape}. Give tensors of {wanted}."
        ) from error


def _own_range(values: np.ndarray) -> Range | None:
    if values.dtype.kind != "f":
        return None
    if values.min() >= -1e-3 and values.max() <= 1 + 1e-3:
        return 0, 1
    raise _WrongFormError(
        "the Dataset gives values outside [0, 1], and heatproof normalises images itself. "
        "Take Normalize out of its transform, or give intensity_range."
    )


@dataclass(frozen=True)
class DatasetReader:
    dataset: Any
    intensity_range: Range | None
    volumes: bool = False

    def __call__(self, item: Item) -> Decoded:
        with image_errors():
            image, _ = _image_and_label(self.dataset[int(item.id)])
            return (_decode_volume if self.volumes else _decode)(image, self.intensity_range)


def _label(value: Any, classes: Any) -> str | None:
    if isinstance(value, torch.Tensor | np.ndarray | np.generic | list | tuple):
        values = value.reshape(-1).tolist() if hasattr(value, "reshape") else value
        if len(values) != 1:
            raise UsageError(
                f"the Dataset gives {len(values)} numbers as a label. Give one class per image; "
                "for one output of a multi-label task, give its 0 or 1."
            )
        value = values[0]
    if isinstance(value, int | float) and float(value).is_integer():
        index = int(value)
        return str(classes[index] if 0 <= index < len(classes) else index)
    return None if value is None else str(value)


def _targets(dataset: Any) -> list[Any]:
    """Labels without loading images, where the data set keeps a list of them."""
    if isinstance(dataset, torch.utils.data.Subset):
        inner = _targets(dataset.dataset)
        return [inner[index] for index in dataset.indices]
    listed = getattr(dataset, "targets", ())
    if len(listed) == len(dataset) and getattr(dataset, "target_transform", None) is None:
        return list(listed)
    return [_image_and_label(dataset[index])[1] for index in range(len(dataset))]


def _classes(dataset: Any) -> Any:
    if isinstance(dataset, torch.utils.data.Subset):
        return _classes(dataset.dataset)
    relabelled = getattr(dataset, "target_transform", None) is not None
    return () if relabelled else getattr(dataset, "classes", ())


def list_dataset(
    dataset: Any, intensity_range: Range | None, volumes: bool = False
) -> tuple[list[Item], DatasetReader]:
    """Ids are positions, padded so that they sort in order."""
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise UsageError(
            f"cannot read images from a {type(dataset).__name__}. Give a path, or a Dataset "
            "with a length (of a DataLoader, its .dataset)."
        )
    classes = _classes(dataset)
    try:
        items = [
            Item(f"{position:07d}", None, label=_label(target, classes))
            for position, target in enumerate(_targets(dataset))
        ]
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the Dataset failed to give its labels: {first_line(error)}") from error
    reader = DatasetReader(dataset, intensity_range, volumes)
    try:
        first, again = ([reader(item).pixels for item in items[:3]] for _ in range(2))
    except _WrongFormError as error:
        raise UsageError(str(error)) from error
    except ImageError:
        return items, reader  # A broken image is the run's to list.
    if not all(map(torch.equal, first, again)):
        raise UsageError("the Dataset gives another image each time. Take out its augmentation.")
    return items, reader
