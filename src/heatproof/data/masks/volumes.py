"""Laying a mask volume on its image's stored grid: by the affines, or else voxel for voxel."""

from pathlib import Path

import numpy as np
import torch

from heatproof.data.formats import arrays, dicom, dicom_series
from heatproof.data.formats.decoding import RawPixels
from heatproof.data.formats.volumes import UNTURNED, open_voxels, turned_onto
from heatproof.data.formats.voxels import Voxels
from heatproof.data.images import image_errors, is_nifti
from heatproof.data.items import Item
from heatproof.data.masks.files import (
    ELSEWHERE,
    ONE_NIFTI,
    is_segmentation,
    nearest_voxels,
    require_own_affine,
)
from heatproof.data.masks.values import SMALL_LABELS, ZERO, mask_values
from heatproof.errors import ImageError
from heatproof.shapes import Size, sides


def lay(path: Path, item: Item, grid: Size) -> np.ndarray:
    """True inside the object."""
    with image_errors():
        # An array says nothing of where it lies.
        image = open_voxels(item.path) if item.path and not arrays.is_array(item.path) else None
        if path.is_file() and is_segmentation(path):
            return _segments(path, image)
        mask = open_voxels(str(arrays.as_mask(path)))
        if image and image.space and mask.space and image.space.oriented and mask.space.oriented:
            require_own_affine(mask.space.affine, mask.grid, image.space.affine, grid)
            turn, to_image = turned_onto(mask, image)
            nearest = nearest_voxels(
                to_image,
                turn.size(mask.grid),
                grid,
                mask_is_placed=_is_placed(mask),
                image_is_placed=_is_placed(image),
            )
            if nearest is not None:
                return _resampled(turn.apply(torch.from_numpy(_inside(mask))).numpy(), nearest)
            # `turned_onto` also leaves a mask unturned whose axes match none of the image's.
            oblique = sorted(np.abs(to_image[:3, :3]).argmax(axis=1)) != [0, 1, 2]
            if oblique or turn != UNTURNED or (_is_placed(mask) and _is_placed(image)):
                raise ImageError(ELSEWHERE)
        if item.path and is_nifti(Path(item.path)) != (mask.format == "NIfTI"):
            raise ImageError(ONE_NIFTI)
        if mask.grid != grid:
            raise ImageError(
                f"it is {sides(mask.grid)} and the image {sides(grid)}. "
                "Save the mask in the image's shape."
            )
        return _inside(mask)


def _is_placed(volume: Voxels) -> bool:
    """The identity is what a script writes when it has no affine at hand."""
    return volume.space is not None and not np.allclose(volume.space.affine, np.eye(4))


def _resampled(inside: np.ndarray, nearest: list[np.ndarray]) -> np.ndarray:
    # A rim of zeros stands for all that lies outside a cropped mask.
    places = [np.clip(at, -1, side) + 1 for at, side in zip(nearest, inside.shape, strict=True)]
    return np.pad(inside, 1)[np.ix_(*places)]


def _inside(mask: Voxels) -> np.ndarray:
    marked = np.stack([_marked(channel) for channel in mask.load()])
    # In a one-hot mask every voxel has one channel, and the first is the background.
    one_hot = len(marked) > 1 and (marked.sum(axis=0, dtype=np.uint8) == 1).all()
    return np.asarray(marked[int(one_hot) :].any(axis=0))


def _marked(values: np.ndarray) -> np.ndarray:
    """As `mask_values` reads a flat mask. Plain labels, the usual case, need none of its copies."""
    high = values.max()
    if values.min() == 0 and (
        (high < SMALL_LABELS and not any((plane % 1).any() for plane in values))
        or (values.flat[0] == 0 and ((values == 0) | (values == high)).all())
    ):
        return values > 0
    mask = mask_values(RawPixels(values.reshape(-1, values.shape[-1])))
    return mask.inside(ZERO, is_slice=True).reshape(values.shape)


def _segments(path: Path, image: Voxels | None) -> np.ndarray:
    """DICOM-SEG has a frame for each segment and slice, and leaves out the empty ones."""
    frames = dicom_series.slices_of(path)
    placed = all(frame.directions and frame.position for frame in frames)
    if not (placed and image and image.space and image.space.oriented):
        raise ImageError(
            "a DICOM segmentation is laid by position, which it or its image does not give. "
            "Export it as a mask of the image's shape."
        )
    inside = np.zeros(image.grid, bool)
    with dicom.opened(path) as file:
        half = (file.dataset.get("MaximumFractionalValue") or 1) / 2
        for frame in frames:
            to_image = np.linalg.solve(image.space.affine, dicom_series.plane_affine(frame))
            steps = to_image[:3, 1:]
            drift = np.abs(steps - np.rint(steps)) @ [*frame.size, 1]
            rows, columns = np.nonzero(file.frame(frame.frame) >= half)
            places = np.rint(steps).astype(int) @ [rows, columns, np.ones_like(rows)]
            on_grid = drift.max() < 0.25 and (np.abs(np.rint(steps[:, :2])).sum(axis=0) == 1).all()
            if not (on_grid and ((places.T >= 0) & (image.grid > places.T)).all()):
                raise ImageError(ELSEWHERE)
            inside[tuple(places)] = True
    return inside
