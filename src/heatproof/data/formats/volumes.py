"""Any volume as a whole, and whether two of them lie on one grid."""

from pathlib import Path

import numpy as np
import pandas as pd

from heatproof.data.formats import arrays, dicom, dicom_series, nifti, pictures, series, tiff
from heatproof.data.formats.voxels import Voxels, flat_image
from heatproof.data.geometry.space import in_millimetres
from heatproof.errors import ImageError, UsageError, some
from heatproof.shapes import Turn, sides

# In voxels, anywhere in the volume. Headers hold rounded numbers.
_ROUNDING = 0.05
UNTURNED = Turn((0, 1, 2))


def open_voxels(path: str) -> Voxels:
    """By the header alone. `path` is a file, or a series as `series.py` names it."""
    file = Path(path)
    if series.is_series(path):
        return dicom_series.voxels(series.slices_in(path))
    if file.name.lower().endswith(tuple(nifti.SUFFIXES)):
        return nifti.voxels(file)
    if arrays.is_array(file):
        return arrays.voxels(file)
    if file.suffix.lower() in dicom.SUFFIXES or dicom.has_signature(file):
        return dicom_series.voxels(dicom_series.slices_of(file))
    if tiff.has_signature(file):
        return tiff.voxels(file)
    pictures.grid(file)  # Raises for what is no picture either.
    raise flat_image()


def turned_onto(other: Voxels, first: Voxels) -> tuple[Turn, np.ndarray]:
    """What turns `other` to the axes of `first`, and the matrix from its indices then to those."""
    if other.space is None or first.space is None:
        return UNTURNED, np.eye(4)
    # A NIfTI that names no unit, as a script's mask, has the affine of the one that it goes with.
    affines = [
        in_millimetres(own.affine, None if own.unit or kind != "NIfTI" else theirs.unit)
        for own, kind, theirs in (
            (first.space, first.format, other.space),
            (other.space, other.format, first.space),
        )
    ]
    matrix = np.linalg.solve(*affines)
    order = np.abs(matrix[:3, :3]).argmax(axis=1).tolist()
    if sorted(order) != [0, 1, 2]:
        return UNTURNED, matrix
    flipped = tuple(axis for axis, own in enumerate(order) if matrix[axis, own] < 0)
    turn = Turn(tuple(order), flipped)
    return turn, matrix @ turn.to_source(other.grid)


def same_grid(other: Voxels, first: Voxels) -> Turn:
    """What lays `other` on `first` voxel for voxel; an error if that takes more than a turn."""
    remedy = "Resample the files of a case onto one grid."
    kinds = {(each.space.oriented if each.space else None) for each in (other, first)}
    if len(kinds) > 1 and (True in kinds or other.format != first.format):
        raise ImageError(f"only one of it and the first file says where its voxels lie. {remedy}")
    turn, matrix = turned_onto(other, first)
    if (grid := turn.size(other.grid)) != first.grid:
        raise ImageError(
            f"its grid is {sides(grid)} and the first file's {sides(first.grid)}. {remedy}"
        )
    if (np.abs(matrix - np.eye(4)) @ [*first.grid, 1]).max() > _ROUNDING:
        raise ImageError(f"its affine puts it on another grid than the first file's. {remedy}")
    return turn


def require_one_axis_order(index: pd.DataFrame, trained: pd.DataFrame | None = None) -> None:
    """For volumes that reach a model as they are stored, where DICOM and NIfTI rarely agree.

    `trained` is the record of the model's training images, if it kept one.
    """
    if "axes" not in index:
        return
    learnt = set(trained["axes"].dropna()) if trained is not None and "axes" in trained else set()
    # An order that the model was trained on is no surprise to it.
    if learnt and set(index["axes"].dropna()) <= learnt:
        return
    examples = index.groupby(index["axes"].fillna("unknown"))["id"].min()
    orders = some(f"{axes} as in {name}" for axes, name in examples.items())
    if len(learnt) == 1:
        raise UsageError(
            f"the model was trained on volumes whose axes run {min(learnt)}, and these run "
            f"{orders}. Give --orientation {min(learnt)}."
        )
    if len(examples) > 1:
        remedy = "Give --orientation the order that the model takes, such as RAS"
        if "unknown" in examples:
            remedy = "Save them all in one format"
        raise UsageError(
            f"the volumes' axes run in different orders: {orders}. {remedy}. "
            "If training took each as it is stored, give --as-stored."
        )
