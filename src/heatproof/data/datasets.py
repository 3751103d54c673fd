"""A PyTorch `Dataset` as a source of images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from heatproof.data.formats import pictures
from heatproof.data.formats.decoding import Range, check_size, from_bytes, to_unit_range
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
    if values.ndim != 2 and (values.ndim != 3 or values.shape[2] not in (1, 3)):
        raise _WrongFormError(f"the Dataset gives shape {values.shape}. Give 1 or 3 channels.")
    check_size(values.shape[1], values.shape[0])
    if values.dtype == np.uint8:
        pixels = from_bytes(values)
    elif values.dtype.kind != "f" or bounds is not None:
        pixels = to_unit_range(values, bounds)
    elif values.min() >= -1e-3 and values.max() <= 1 + 1e-3:
        pixels = to_unit_range(values, (0, 1))
    else:
        raise _WrongFormError(
            "the Dataset gives values outside [0, 1], and heatproof normalises images itself. "
            "Take Normalize out of its transform, or give intensity_range."
        )
    return Decoded(channels_first(pixels), "Dataset", str(values.dtype))


@dataclass(frozen=True)
class DatasetReader:
    dataset: Any
    intensity_range: Range | None

    def __call__(self, item: Item) -> Decoded:
        with image_errors():
            image, _ = _image_and_label(self.dataset[int(item.id)])
            return _decode(image, self.intensity_range)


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


def list_dataset(dataset: Any, intensity_range: Range | None) -> tuple[list[Item], DatasetReader]:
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
    reader = DatasetReader(dataset, intensity_range)
    try:
        first, again = ([reader(item).pixels for item in items[:3]] for _ in range(2))
    except _WrongFormError as error:
        raise UsageError(str(error)) from error
    except ImageError:
        return items, reader  # A broken image is the run's to list.
    if not all(map(torch.equal, first, again)):
        raise UsageError("the Dataset gives another image each time. Take out its augmentation.")
    return items, reader
