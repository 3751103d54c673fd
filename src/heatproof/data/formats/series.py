"""A folder of DICOM slices as the path of a volume: `scan`, or `scan#series3` among several."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from heatproof.data.formats import archives, dicom, dicom_series
from heatproof.data.formats.dicom_series import Slice
from heatproof.errors import ImageError, some

MARK = "#series"


def split_series(path: str) -> tuple[str, int | None]:
    """The folder and the number in `scan#series3`."""
    match = re.fullmatch(rf"(.+){MARK}([0-9]{{1,12}})", path, re.DOTALL)
    return (match[1], int(match[2])) if match and not os.path.lexists(path) else (path, None)


def is_series(path: str) -> bool:
    return os.path.isdir(split_series(path)[0])  # noqa: PTH112 (Path's raises for a long name)


def files_in(path: str) -> list[Path]:
    """Every file that may be part of the image at `path`."""
    if not is_series(path):
        return [archives.part_of(path).file]
    folder = Path(split_series(path)[0])
    return sorted(file for file in folder.glob("[!.]*") if file.is_file())


def find_series(folder: str, files: Iterable[Path]) -> tuple[dict[str, list[Slice]], list[str]]:
    """The series that a folder's `files` form, by path; and what is wrong with unread files."""
    slices, faults = [], []
    for file in files:
        with suppress(OSError):
            if file.name.lower() != "dicomdir" and dicom.is_slice_file(file):
                try:
                    frames = dicom_series.slices_of(file)
                except ImageError as error:
                    faults += [] if dicom.is_document(file) else [f"{file.name}: {error}"]
                else:
                    slices += frames if len(frames) == 1 else []
    found = dicom_series.split_series(slices)
    names = [folder] if len(found) == 1 else [f"{folder}{MARK}{number}" for number in found]
    return dict(zip(names, found.values(), strict=True)), faults


def slices_in(path: str) -> list[Slice]:
    folder = split_series(path)[0]
    found, faults = find_series(folder, files_in(path))
    if faults:
        # It may be the first or the last slice, whose loss leaves no gap.
        raise ImageError(f"{faults[0]} Replace or remove that file.")
    if path in found:
        return found[path]
    if found:
        names = some(Path(name).name for name in found)
        raise ImageError(f"the folder holds the series {names}. Name one of them.")
    raise ImageError("the folder holds no series of DICOM slices.")
