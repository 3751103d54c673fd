"""Laying a mask file on its image: by shape, EXIF orientation, affine or DICOM reference."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.data.formats import arrays, cache, dicom, nifti, pictures, tiff
from heatproof.data.formats.decoding import RawPixels, upright
from heatproof.data.geometry.space import in_millimetres
from heatproof.data.images import image_errors, is_dicom, is_nifti, read_grid
from heatproof.data.items import Item
from heatproof.data.masks.boxes import same_shape
from heatproof.data.masks.values import ZERO, Colour, mask_values
from heatproof.errors import ImageError
from heatproof.shapes import Size

_SEGMENTATIONS = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
ELSEWHERE = (
    "its affine puts it elsewhere than the image. Save both with their true affines, "
    "or resample it onto the image."
)
ONE_NIFTI = (
    "only one of image and mask is NIfTI, so nothing says how their axes correspond. "
    "Save both as NIfTI, or neither."
)


def is_segmentation(path: Path, frame: int | None = None) -> bool:
    if not is_dicom(path):
        return False
    with dicom.opened(path, frame) as file:
        return file.dataset.get("SOPClassUID") in _SEGMENTATIONS


def votes(path: Path, item: Item, axis: int | None) -> list[Colour]:
    """The background that the item's mask speaks for. One of a single value has no say."""
    with image_errors():
        stored, settled = _stored(path, item, axis)
        mask = mask_values(stored)
    return [] if mask.is_blank else [ZERO if settled else mask.surround() or ZERO]


def lay(
    path: Path, item: Item, axis: int | None, background: Colour, size: tuple[int, int]
) -> np.ndarray:
    """True inside the object, at the upright image's (height, width)."""
    with image_errors():
        stored, settled = _stored(path, item, axis)
        mask = (
            stored.values
            if settled
            else mask_values(stored).inside(background, is_slice=item.frame is not None)
        )
    if item.path and stored.orientation is None and not arrays.is_array(item.path):
        mask = _as_upright(mask, size, read_grid(Path(item.path), item.frame, axis).orientation)
    if not same_shape((mask.shape[0], mask.shape[1]), size):
        raise ImageError(
            f"it is {mask.shape[1]} x {mask.shape[0]} and the image {size[1]} x {size[0]}. "
            "Save the mask in the image's shape."
        )
    nearest = [
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(mask.shape, size, strict=True)
    ]
    return mask[np.ix_(*nearest)]


def _as_upright(mask: np.ndarray, size: tuple[int, int], orientation: int | None) -> np.ndarray:
    """A mask with no orientation was drawn on the stored image or the upright one."""
    turned = upright(mask, orientation)
    fitting = [each for each in (mask, turned) if same_shape((len(each), len(each[0])), size)]
    if len(fitting) == 2 and not np.array_equal(mask, turned):
        raise ImageError(
            "the image has an EXIF orientation, and the mask fits it both before and after. "
            "Save the image upright, or give the mask an orientation too."
        )
    return fitting[0] if fitting else mask


def _stored(path: Path, item: Item, axis: int | None) -> tuple[RawPixels, bool]:
    """The mask's numbers for this item, and whether they are already true and false."""
    image = Path(item.path) if item.path else None
    if image and is_nifti(path) != is_nifti(image):
        raise ImageError(ONE_NIFTI)
    if is_nifti(path):
        return RawPixels(_nifti_slice(path, image or path, item.frame, axis)), False
    if is_segmentation(path, item.frame):
        return RawPixels(_segments(path, image, item.frame)), True
    if image:
        _check_slices(_count(path, item.frame), 1 if item.frame is None else _count(image, 0))
    if is_dicom(path):
        if image and is_dicom(image):
            _check_plane(_plane(path, item.frame), _plane(image, item.frame))
        return dicom.stored(path, item.frame), False
    if arrays.is_array(path):
        return arrays.stored(arrays.as_mask(path)), False
    stored = tiff.stored(path, item.frame) if tiff.has_signature(path) else pictures.stored(path)
    # Many writers give every TIFF the default orientation, whatever it was drawn on.
    unsaid = stored.orientation == 1 and tiff.has_signature(path)
    return replace(stored, orientation=None) if unsaid else stored, False


def _count(path: Path, frame: int | None) -> int:
    if is_dicom(path):
        return dicom.count_frames(path, frame)
    return tiff.count_frames(path, frame) if tiff.has_signature(path) else 1


def _check_slices(in_mask: int, in_image: int) -> None:
    if in_mask != in_image:
        raise ImageError(f"{in_mask} slices for a volume of {in_image}. Resample it to match.")


def _is_placed(volume: nifti.NiftiVolume) -> bool:
    """The identity is what a script writes when it has no affine at hand."""
    header = volume.image.header
    coded = header["sform_code"] or header["qform_code"]
    return bool(coded) and not np.allclose(volume.image.affine, np.eye(4))


def nearest_voxels(
    to_image: np.ndarray, mask: Size, image: Size, *, mask_is_placed: bool, image_is_placed: bool
) -> list[np.ndarray] | None:
    """Along each of the image's axes, the mask's nearest index; None if it lies elsewhere.

    The mask may have other voxels. Either may be a crop of the other, if it is placed.
    """
    scale, shift = np.diag(to_image)[:3], to_image[:3, 3]
    tilt = np.abs(to_image[:3, :3] - np.diag(scale)) @ mask
    start, end = shift - scale / 2, shift + scale * (np.array(mask) - 0.5)
    # How far the mask stops short of each of the image's six faces, in the image's voxels.
    short = np.array([start + 0.5, np.array(image) - 0.5 - end])
    slack = np.maximum(scale, 1) / 2 + 0.01
    within, around = (short >= -slack).all(), (short <= slack).all()
    same_voxels = np.allclose([scale, shift], [np.ones(3), np.rint(shift)], rtol=0, atol=0.01)
    # A crop at the scan's edge may be padded.
    padded = same_voxels and mask_is_placed and (short < np.array(image) / 2).all()
    is_crop = image_is_placed and (padded or (around and (mask_is_placed or same_voxels)))
    is_part = mask != image and (is_crop or (within and mask_is_placed))
    if not ((tilt < 0.5).all() and ((within and around) or is_part)):
        return None
    return [
        np.floor((np.arange(side) - shift[each]) / scale[each] + 0.5).astype(int)
        for each, side in enumerate(image)
    ]


def require_own_affine(mask: np.ndarray, whole: Size, image: np.ndarray, part: Size) -> None:
    """Far more often than it is from the very corner, such a crop has kept its scan's affine."""
    cut = sum(own < side for own, side in zip(part, whole, strict=False))
    if cut > 1 and np.allclose(mask, image, atol=1e-3) and not np.allclose(image, np.eye(4)):
        raise ImageError(
            "the image is smaller and has the same affine, so nothing says where it was cut. "
            "Save the crop with its true affine, or crop the mask alike."
        )


def _nifti_slice(path: Path, image_path: Path, frame: int | None, axis: int | None) -> np.ndarray:
    """The mask's nearest voxel to each of the slice's, through the two affines."""
    image = nifti.open_volume(image_path, axis)
    mask = nifti.open_volume(path, image.plane)
    header = mask.image.header
    if not (header["sform_code"] or header["qform_code"]) and mask.image.shape == image.image.shape:
        # With no orientation of its own, it can only be meant voxel for voxel.
        return nifti.slice_values(path, replace(image, image=mask.image), frame)

    require_own_affine(mask.image.affine, mask.image.shape, image.image.affine, image.image.shape)
    units = nifti.unit_of(image.image), nifti.unit_of(mask.image)
    to_image = np.linalg.solve(
        in_millimetres(image.affine, units[0] or units[1]),
        in_millimetres(mask.affine, units[1] or units[0]),
    )
    nearest = nearest_voxels(
        to_image,
        mask.shape,
        image.shape,
        mask_is_placed=_is_placed(mask),
        image_is_placed=_is_placed(image),
    )
    if nearest is None:
        same_order = np.array_equal(mask.orientation, image.orientation)
        if not same_order or (_is_placed(mask) and _is_placed(image)):
            raise ImageError(ELSEWHERE)
        _check_slices(mask.shape[image.plane], image.shape[image.plane])
        return nifti.slice_values(path, mask, frame)

    up, across = image.shown_axes
    index = int(nearest[image.plane][frame or 0])
    if not 0 <= index < mask.shape[image.plane]:
        return np.zeros((image.shape[up], image.shape[across]))
    # A rim of zeros stands for all that lies outside a cropped mask.
    values = np.pad(nifti.slice_values(path, mask, index)[::-1], 1)
    rows, columns = (np.clip(nearest[each], -1, mask.shape[each]) + 1 for each in (up, across))
    return values[np.ix_(rows, columns)][::-1]


def _plane(path: Path, frame: int | None) -> list[Any]:
    with dicom.opened(path, frame) as file:
        return dicom.plane(file.dataset, frame or 0)


def _check_plane(mask: list[Any], image: list[Any]) -> None:
    for ours, theirs, slack in zip(mask, image, (0.01, 0.5), strict=True):
        if ours is not None and theirs is not None and np.abs(ours - theirs).max() > slack:
            raise ImageError(
                "its position or orientation in the patient is not the image's. "
                "Resample it onto the image."
            )


def _references(path: Path) -> dict[tuple[str, int | None], list[int]]:
    """A segmentation's frames, by the image and the frame that each was drawn on."""
    frames: dict[tuple[str, int | None], list[int]] = {}
    with dicom.opened(path, 0) as file:
        for index in range(file.frames):
            derivation = dicom.settings(file.dataset, index, "DerivationImageSequence")
            for source in derivation.get("SourceImageSequence") or []:
                numbers = source.get("ReferencedFrameNumber")
                for frame in [int(n) - 1 for n in np.ravel(numbers)] if numbers else [None]:
                    frames.setdefault((source.ReferencedSOPInstanceUID, frame), []).append(index)
    return frames


def _segments(path: Path, image: Path | None, frame: int | None) -> np.ndarray:
    """DICOM-SEG has a frame for each segment and slice, and leaves out the empty ones."""
    uid, plane = None, [None, None]
    if image and is_dicom(image):
        with dicom.opened(image, frame) as file:
            uid, plane = file.dataset.get("SOPInstanceUID"), dicom.plane(file.dataset, frame or 0)
    with cache.parsed(_references, path, frame) as references:
        own = references.get((str(uid), frame or 0), [])
        unnumbered = references.get((str(uid), None), [])
        known = bool(own or unnumbered) or any(source == uid for source, _ in references)
    if not known or (unnumbered and frame is not None):
        raise ImageError(
            "a DICOM segmentation whose frames do not refer to this image's. "
            "Export it as a mask of the image's shape."
        )
    with dicom.opened(path, 0) as file:
        dataset = file.dataset
        inside = np.zeros((dataset.Rows, dataset.Columns), bool)
        for index in own + unnumbered:
            _check_plane(dicom.plane(dataset, index), plane)
            inside |= file.frame(index) >= (dataset.get("MaximumFractionalValue") or 1) / 2
        return inside
