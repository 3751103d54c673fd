"""A whole data set in one .npz, as MedMNIST ships it: `train_images`, `train_labels` and so on."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heatproof.data.formats import archives, arrays
from heatproof.data.formats.archives import Header, Part
from heatproof.data.images import image_errors
from heatproof.data.items import Item
from heatproof.data.labels.tables import Table
from heatproof.data.labels.text_files import require_small
from heatproof.data.splits import names_a_split
from heatproof.errors import ImageError, UsageError, some
from heatproof.shapes import Size, sides

_IMAGE_WORDS = {"images", "image", "imgs", "img", "volumes", "data", "x"}
_LABEL_WORDS = {"labels", "label", "targets", "target", "y"}


@dataclass(frozen=True)
class Stack:
    """An array of images. `columns` names, by heading, the arrays with an entry for each."""

    array: str
    split: str
    count: int
    shape: Size
    columns: dict[str, str]

    def name(self, position: int) -> str:
        return f"{self.split}/{position}" if self.split else str(position)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _stack(name: str, headers: dict[str, Header]) -> Stack | None:
    shape, split = headers[name].shape, [word for word in _words(name) if word not in _IMAGE_WORDS]
    if len(shape) < 3 or len(split) == len(_words(name)):
        return None
    columns = {}
    for other, header in headers.items():
        words = [word for word in _words(other) if word not in split]
        is_label = len(words) == 1 and words[0] in _LABEL_WORDS
        fits = header.shape[:1] == shape[:1] and len(header.shape) <= (2 if is_label else 1)
        if fits and set(split) <= set(_words(other)) and (is_label or header.dtype != object):
            columns["label" if is_label else "_".join(words)] = other
    stack = Stack(name, "_".join(split), shape[0], shape[1:], columns)
    # One case may have `image` and `label` of three channels and three classes.
    is_many = name.lower().endswith("s") or stack.count > arrays.MOST_CHANNELS
    return stack if names_a_split(stack.split) or ("label" in columns and is_many) else None


def stacks_in(path: Path) -> list[Stack]:
    """None in an archive of one case, nor in any other file."""
    with suppress(ImageError), image_errors():  # Reading it will say why.
        headers = archives.headers(path) if archives.is_archive(path) else {}
        return [stack for name in headers if (stack := _stack(name, headers))]
    return []


def holds_volumes(path: Path) -> bool:
    return any(not arrays.may_be_flat(stack.shape) for stack in stacks_in(path))


def entries(path: Path, volumes: bool) -> list[Item]:
    """The images, without labels."""
    stacks = stacks_in(path)
    for stack in stacks:
        size = "x".join(map(str, stack.shape[:3]))
        if not volumes and not arrays.may_be_flat(stack.shape):
            raise UsageError(
                f"{path.name} holds volumes of {sides(stack.shape)}. Give a 3-D model, and "
                f"--size three numbers, such as --size {size}."
            )
        try:
            with image_errors():
                first = Path(str(Part(path, stack.array, 0)))
                arrays.voxels(first) if volumes else arrays.grid(first)
        except ImageError as error:
            raise UsageError(f"{path.name}, each entry of {stack.array!r}: {error}") from error
    return [
        Item(stack.name(position), str(Part(path, stack.array, position)))
        for stack in stacks
        for position in range(stack.count)
    ]


def _cells(path: Path, array: str) -> np.ndarray:
    """As text, with a row for each image."""
    header = archives.header(Part(path, array))
    if header.dtype.kind not in "biufSU":
        raise UsageError(
            f"{path.name}: the array {array!r} holds Python objects, which are never unpickled. "
            "Save it as numbers or text."
        )
    require_small(path, int(np.prod(header.shape)) * header.dtype.itemsize)
    try:
        with image_errors():
            values = archives.load(Part(path, array))
            return values.astype(str).reshape(len(values), -1)
    except ImageError as error:
        raise UsageError(f"{path.name}, array {array!r}: {error}") from error


def label_table(path: Path, outputs: Sequence[str], output: str | None) -> Table:
    """Several labels for an image have no names: they are the model's `outputs`, or numbered."""
    stacks = [stack for stack in stacks_in(path) if stack.count]
    if len({stack.split for stack in stacks}) < len(stacks):
        names = some(repr(stack.array) for stack in stacks)
        raise UsageError(f"{path.name}: each of {names} could hold the images. Keep one a split.")
    parts = []
    for stack in stacks:
        columns = {"image": [stack.name(position) for position in range(stack.count)]}
        columns |= {"split": [stack.split] * stack.count} if stack.split else {}
        for heading, array in stack.columns.items():
            cells = _cells(path, array).T.tolist()
            headings = [heading] if len(cells) == 1 else _named(path, len(cells), outputs, output)
            columns = dict(zip(headings, cells, strict=True)) | columns
        parts.append(columns)
    header = list(dict.fromkeys(["image", *(name for columns in parts for name in columns)]))
    rows = [
        list(row)
        for stack, columns in zip(stacks, parts, strict=True)
        for row in zip(*(columns.get(name, [""] * stack.count) for name in header), strict=True)
    ]
    if not rows:
        raise UsageError(f"{path.name} holds no images: its arrays are empty.")
    others = {"image", "split", *(name for stack in stacks for name in stack.columns)}
    findings = tuple(at for at, name in enumerate(header) if name not in others)
    lines = list(range(1, len(rows) + 1))
    return Table(path.name, header, True, rows, lines, ",", images=0, findings=findings)


def _named(path: Path, count: int, outputs: Sequence[str], output: str | None) -> list[str]:
    # A model that was trained on one of them has two outputs: `3` and `not 3`.
    has_all = len(outputs) == count and f"not {output}" not in outputs
    names = list(outputs) if has_all else [str(number) for number in range(count)]
    if output is not None and output not in (*names, "all"):
        raise UsageError(
            f"{path.name} has {count} labels for each image, and no names for them. Give --output "
            f"a number from 0 to {count - 1}, or a model with {count} outputs in their order."
        )
    return names
