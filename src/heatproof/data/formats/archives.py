"""The arrays in NumPy's files, without pickle.

A part of an archive has a path of its own: `case.npz/voxel.npy` is one of its arrays, and
`data.npz/test_images/12.npy` is one entry along an array's first axis.
"""

import math
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from heatproof.data.formats import cache
from heatproof.errors import ImageError, some
from heatproof.shapes import Size

_PART = re.compile(r"(.+\.npz)[/\\]([^/\\]+)(?:[/\\]([0-9]+))?\.npy", re.IGNORECASE | re.DOTALL)


class Header(NamedTuple):
    shape: Size
    is_fortran: bool
    dtype: np.dtype


class Part(NamedTuple):
    """Without an `array`, the whole file."""

    file: Path
    array: str | None = None
    position: int | None = None

    def __str__(self) -> str:
        inside = [str(step) for step in (self.array, self.position) if step is not None]
        return os.sep.join([str(self.file), *inside]) + (".npy" if inside else "")  # noqa: PTH118


def is_archive(path: str | Path) -> bool:
    return str(path).lower().endswith(".npz")


def part_of(path: str | Path) -> Part:
    match = _PART.fullmatch(str(path))
    if not match or Path(match[1]).is_dir():
        return Part(Path(path))
    return Part(Path(match[1]), match[2], int(match[3]) if match[3] else None)


def _header(file: IO[bytes]) -> Header:
    first = npy.read_magic(file) == (1, 0)
    return Header(*(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file))


def headers(path: Path) -> dict[str, Header]:
    """Of each array in an archive, by its name."""
    found = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    found[name.removesuffix(".npy")] = _header(file)
    return found


@contextmanager
def _opened(part: Part) -> Iterator[IO[bytes]]:
    if part.array is None:
        with part.file.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(part.file) as archive:
        if f"{part.array}.npy" not in archive.namelist():
            names = some(map(repr, headers(part.file)))
            raise ImageError(f"it has no array {part.array!r}. Give --array one of {names}.")
        with archive.open(f"{part.array}.npy") as member:
            yield member


@dataclass(frozen=True)
class _Unpacker:
    array: str | None

    def __call__(self, path: Path) -> np.ndarray:
        with _opened(Part(path, self.array)) as file:
            shape, is_fortran, dtype = _header(file)
            content = cache.unpacked(file, math.prod(shape) * dtype.itemsize)
        return content.view(dtype).reshape(shape, order="F" if is_fortran else "C")


def header(part: Part) -> Header:
    with _opened(part) as file:
        whole = _header(file)
    return whole if part.position is None else whole._replace(shape=whole.shape[1:])


def load(part: Part) -> np.ndarray:
    """A packed array cannot be entered in the middle, so it is unpacked once for all entries."""
    if part.position is None:
        with _opened(part) as file:
            return npy.read_array(file, allow_pickle=False)
    with cache.parsed(_Unpacker(part.array), part.file, part.position) as whole:
        return np.array(whole[part.position])
