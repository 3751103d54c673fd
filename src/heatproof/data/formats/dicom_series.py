"""DICOM slices as one volume, in the order of their positions: a folder's, or a file's frames.

No message holds a field of the header, but for positions and counts.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.data.formats import dicom
from heatproof.data.formats.decoding import TechnicalFields
from heatproof.data.formats.voxels import Voxels, flat_image
from heatproof.data.geometry.space import Space
from heatproof.errors import ImageError

# DICOM's axes run to the patient's left and back, and NIfTI's to the right and front.
_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_DIRECTION = 1e-3
# In millimetres; and the share of a step by which positions, often rounded, may stray.
_SAME_POSITION, _STRAY = 1e-3, 0.2
_MOST_SCOUT_SLICES = 9


@dataclass(frozen=True)
class Slice:
    """One frame. `directions` are those along a row and down a column.

    `spacing` is between slices, rows and columns. Any of the three may be unknown.
    """

    path: Path
    frame: int
    series: str
    number: int | None
    size: tuple[int, int]
    mode: str
    inverted: bool
    directions: tuple[float, ...] | None
    position: tuple[float, ...] | None
    spacing: tuple[float | None, ...]
    is_localiser: bool
    technical: TechnicalFields = ()


def _numbers(value: Any, count: int) -> tuple[float, ...] | None:
    try:
        numbers = np.array(value, float).reshape(count)
    except (TypeError, ValueError):
        return None
    return tuple(numbers.tolist()) if np.isfinite(numbers).all() else None


def slices_of(path: Path) -> list[Slice]:
    with dicom.opened(path) as file:
        return [_slice(path, file.dataset, frame) for frame in range(file.frames)]


def _slice(path: Path, dataset: Any, frame: int) -> Slice:
    directions, position = dicom.plane(dataset, frame)
    if frame and dicom.settings(dataset, frame, "PlanePositionSequence") is dataset:
        position = None  # A plain file of several frames gives only the first one's.
    measures = dicom.settings(dataset, frame, "PixelMeasuresSequence")
    steps = (_numbers(measures.get(name), 1) for name in ("SpacingBetweenSlices", "SliceThickness"))
    step = next((abs(found[0]) for found in steps if found and found[0]), None)
    within = _numbers(measures.get("PixelSpacing"), 2)
    number = _numbers(dataset.get("SeriesNumber"), 1)
    return Slice(
        path,
        frame,
        str(dataset.get("SeriesInstanceUID")),
        int(number[0]) if number else None,
        (dataset.Rows, dataset.Columns),
        dicom.colour_model(dataset),
        dicom.is_inverted(dataset),
        _numbers(directions, 6),
        _numbers(position, 3),
        (step, *(within if within and min(within) > 0 else (None, None))),
        dicom.is_localiser(dataset),
        dicom.technical_fields(dataset),
    )


def _parallel(one: Slice, other: Slice) -> bool:
    if one.directions is None or other.directions is None:
        return one.directions == other.directions
    pairs = zip(one.directions, other.directions, strict=True)
    return all(abs(ours - theirs) <= _SAME_DIRECTION for ours, theirs in pairs)


def _is_three_plane_view(stacks: list[list[Slice]]) -> bool:
    counts = [len(stack) for stack in stacks]
    return len(counts) == 3 and max(counts) <= min(sum(counts) / 2, _MOST_SCOUT_SLICES)


def split_series(slices: Iterable[Slice]) -> dict[int, list[Slice]]:
    """Slices that can form one volume, by their series' number, or else counted from 1.

    A scanner may put a screenshot into a series, so plane and size count too. Localisers are no
    volumes: those that say so, and a series of three planes of which none has most of the slices.
    """
    kinds: dict[tuple[Any, ...], list[list[Slice]]] = defaultdict(list)
    scans = (each for each in slices if not each.is_localiser)
    for each in sorted(scans, key=lambda each: (each.directions or (), each.position or ())):
        stacks = kinds[each.number or 0, each.series, each.size, each.mode, each.inverted]
        if stack := next((stack for stack in stacks if _parallel(stack[0], each)), None):
            stack.append(each)
        else:
            stacks.append([each])
    planes = [kinds[kind] for kind in sorted(kinds) if not _is_three_plane_view(kinds[kind])]
    found = [stack for stacks in planes for stack in stacks if len(stack) > 1]
    numbers = [stack[0].number or 0 for stack in found]
    distinct = len(set(numbers)) == len(found) and min(numbers, default=0) > 0
    return dict(zip(numbers if distinct else range(1, len(found) + 1), found, strict=True))


def plane_affine(first: Slice, step: np.ndarray | None = None) -> np.ndarray:
    """From (slice, row, column) to RAS. `step` leads to the next slice; by default the normal."""
    across, down = np.reshape(first.directions or (), (2, 3))
    normal = np.cross(across, down)
    if abs(np.linalg.norm(normal) - 1) > 0.01:
        raise ImageError("its slices' directions are not at right angles. Export it again.")
    affine = np.eye(4)
    within = down * (first.spacing[1] or 1), across * (first.spacing[2] or 1)
    affine[:3] = np.column_stack([normal if step is None else step, *within, first.position or ()])
    return _TO_RAS @ affine


def _in_order(slices: Sequence[Slice]) -> tuple[list[Slice], Space]:
    first = slices[0]
    if not all(_parallel(first, each) for each in slices):
        raise ImageError("its frames lie in several planes. Save each stack on its own.")
    if np.ptp([[side or 0 for side in each.spacing[1:]] for each in slices], axis=0).max() > 1e-3:
        raise ImageError("its slices differ in pixel spacing. Resample them onto one grid.")
    normal = (_TO_RAS @ plane_affine(first))[:3, 0]
    ordered = sorted(slices, key=lambda each: float(normal @ each.position))
    positions = np.array([each.position for each in ordered])
    heights = positions @ normal
    steps = np.diff(heights)
    if steps.min() < _SAME_POSITION:
        raise ImageError(
            f"a repeated position: several slices lie at {heights[steps.argmin()]:.6g} mm. "
            "Remove copies, and give each echo or time point a folder of its own."
        )
    usual = np.quantile(steps, 0.5, method="lower")
    if abs(steps[at := np.abs(steps - usual).argmax()] - usual) > _STRAY * usual:
        fault = "a gap" if steps[at] > usual else "uneven spacing"
        raise ImageError(
            f"{fault} between the slices at {heights[at]:.6g} and {heights[at + 1]:.6g} mm, where "
            f"others are {usual:.4g} mm apart. Add any missing slice, or resample the series."
        )
    # Under a tilted gantry this is not along the normal, and the affine keeps the shear.
    step = (positions[-1] - positions[0]) / len(steps)
    stray = positions - np.linspace(positions[0], positions[-1], len(positions))
    if np.linalg.norm(stray, axis=1).max() > usual / 2:
        raise ImageError("its slices do not lie evenly along one line. Resample the series.")
    return ordered, Space.of(plane_affine(ordered[0], step))


def voxels(slices: Sequence[Slice]) -> Voxels:
    """Axes (slice, row, column). Only one file's frames may keep their order for want of places."""
    first = slices[0]
    if len(slices) == 1:
        raise flat_image()
    space: Space | None = None
    if all(each.directions and each.position for each in slices):
        slices, space = _in_order(slices)
    elif any(each.path != first.path for each in slices):
        raise ImageError(
            "its slices do not say where they lie (ImagePositionPatient and "
            "ImageOrientationPatient), so their order is unknown. Save it as NIfTI."
        )
    elif all(first.spacing):
        space = Space.spaced([side or 1 for side in first.spacing])
    grid, grey = (len(slices), *first.size), first.mode in dicom.GREY

    def load() -> np.ndarray:
        values = np.empty((1 if grey else 3, *grid), np.uint8)
        for path, own in groupby(enumerate(slices), lambda entry: entry[1].path):
            with dicom.opened(path) as file:
                for place, each in own:
                    plane = dicom.measured(file, each.frame)
                    if plane.dtype != np.uint8 and values.dtype == np.uint8:
                        bytes_so_far, values = values, np.empty(values.shape, np.float32)
                        values[:, :place] = bytes_so_far[:, :place]
                    values[:, place] = plane if grey else np.moveaxis(plane, -1, 0)
        return values

    channels, inverted = 1 if grey else 3, grey and first.inverted
    return Voxels(grid, channels, space, "DICOM", first.mode, load, inverted, first.technical)
