import numpy as np
import pytest
from sample_volumes import (
    AFFINE,
    LESION,
    ORDERS,
    reordered,
    save_enhanced,
    save_nifti,
    save_series,
    scan,
)

from heatproof.data.masks.sources import open_masks
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError


def laid(root):
    images = open_data(root / "images", volumes=True)
    masks = open_masks(root / "masks", images.items, volumes=True)
    (item,) = images.items
    return masks.of(item.id).read(item.bare(), images.read(item).pixels.shape[1:]).numpy()


def test_a_mask_in_any_axis_order_is_laid_by_the_affines(tmp_path):
    save_nifti(tmp_path / "images/a.nii", order="PIR")
    for order in ORDERS:
        save_nifti(tmp_path / "masks/a_seg.nii", LESION, order)
        assert np.array_equal(laid(tmp_path), reordered(LESION, "PIR")[0])


@pytest.mark.parametrize("kind", ["NIfTI", "series", "segmentation"])
def test_masks_of_a_series(tmp_path, kind):
    save_series(tmp_path / "images/p1")
    (tmp_path / "masks").mkdir()
    if kind == "NIfTI":
        save_nifti(tmp_path / "masks/p1.nii.gz", LESION)
    elif kind == "series":
        save_series(tmp_path / "masks/p1", LESION, "IAL")
    else:
        kind = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.66.4"}
        save_enhanced(tmp_path / "masks/p1.dcm", LESION.astype("u1"), frames=[9, 7, 8], **kind)
    assert np.array_equal(laid(tmp_path), reordered(LESION, "SPL")[0])


@pytest.mark.parametrize(
    "values",
    [LESION * 255, LESION * 0.8 + 0.1, LESION * 2.0, np.stack([~LESION, LESION])],
    ids=["white", "probabilities", "labels", "one-hot"],
)
def test_what_a_mask_marks(tmp_path, values):
    for folder, array in (("images", scan()), ("masks", values)):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", array)
    assert np.array_equal(laid(tmp_path), LESION)


def test_a_cropped_mask_is_laid_and_a_moved_one_refused(tmp_path):
    save_nifti(tmp_path / "images/a.nii")
    moved = AFFINE + 10 * 1.5 * np.eye(4, k=3)
    save_nifti(tmp_path / "masks/a.nii", LESION[10:], "LSA", moved)
    assert np.array_equal(laid(tmp_path), LESION)
    save_nifti(tmp_path / "masks/a.nii", LESION, "LSA", moved)
    with pytest.raises(ImageError, match=r"its mask a\.nii: its affine puts it elsewhere"):
        laid(tmp_path)
    save_nifti(tmp_path / "masks/a.nii", LESION[1:], affine=np.eye(4))
    with pytest.raises(ImageError, match="it is 19 x 24 x 12 and the image 20 x 24 x 12"):
        laid(tmp_path)


def test_boxes_are_refused(tmp_path):
    images = open_data(save_nifti(tmp_path / "a.nii"), volumes=True)
    with pytest.raises(UsageError, match="boxes is for flat images"):
        open_masks(tmp_path / "boxes.csv", images.items, volumes=True)
