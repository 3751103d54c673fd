import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import dicom_item, oriented, write_dicom, write_dicom_bits, write_nifti

from heatproof.data.masks.sources import open_masks
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import ImageError

INSIDE = np.zeros((4, 6), bool)
INSIDE[:2, 3:5] = True
LESION = np.zeros((6, 7, 8), "u1")
LESION[1:3, 2:5, 4:7] = 1
AFFINE = np.array([[2, 0, 0, -30], [0, 2, 0, 11], [0, 0, 3, 5], [0, 0, 0, 1.0]])


@pytest.fixture
def root(tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    return tmp_path


def laid(root, axis=None):
    data = open_data(root / "images", DataOptions(slice_axis=axis))
    masks = open_masks(root / "masks", data.items, slice_axis=axis)
    return [masks.of(i.id).read(i, tuple(data.read(i).pixels.shape[1:])) for i in data.items]


@pytest.mark.parametrize(
    ("stored", "tag"), [(INSIDE, {}), (np.rot90(INSIDE), {}), (INSIDE[::-1], {"exif": oriented(4)})]
)
def test_a_mask_of_a_photo_that_is_stored_on_its_side(root, stored, tag):
    Image.new("L", (4, 6)).save(root / "images/a.jpg", exif=oriented(6))
    Image.fromarray(stored).save(root / "masks/a.png", **tag)
    assert np.array_equal(laid(root), [INSIDE])


def test_a_mask_that_fits_both_ways_up_is_refused(root):
    Image.new("L", (6, 4)).save(root / "images/a.jpg", exif=oriented(3))
    Image.fromarray(INSIDE).save(root / "masks/a.png")
    with pytest.raises(ImageError, match="EXIF orientation"):
        laid(root)


def test_a_stack_has_a_mask_for_each_slice(root):
    stack = np.stack([INSIDE, INSIDE[::-1]])
    tifffile.imwrite(root / "images/a.tif", stack.astype("u2"), photometric="minisblack")
    tifffile.imwrite(root / "masks/a.tif", stack.astype("u1"), imagej=True, truncate=True)
    assert np.array_equal(laid(root), stack)
    tifffile.imwrite(root / "masks/a.tif", INSIDE)
    with pytest.raises(ImageError, match="1 slices for a volume of 2"):
        laid(root)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("kind", ["reordered", "cropped", "finer", "identity", "scaled"])
def test_a_nifti_mask_is_laid_by_its_affine(root, kind, axis):
    nibabel = pytest.importorskip("nibabel")
    write_nifti(root / "images/a.nii.gz", LESION, AFFINE)
    mask = nibabel.Nifti1Image(LESION, AFFINE)
    if kind == "reordered":
        mask = mask.as_reoriented([[2, -1], [0, 1], [1, -1]])
    elif kind == "cropped":
        mask = mask.slicer[1:4, 1:5, 3:7]
    elif kind == "finer":
        halve = nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
        mask = nibabel.Nifti1Image(np.kron(LESION, np.ones((2, 2, 2), "u1")), AFFINE @ halve)
    elif kind == "identity":
        mask = nibabel.Nifti1Image(LESION, np.eye(4))
    else:
        mask = nibabel.Nifti1Image(LESION * 100 + 10, AFFINE)
        mask.header.set_slope_inter(0.01, -0.0999)
    nibabel.save(mask, root / "masks/a.nii.gz")
    assert np.array_equal(laid(root, axis), [s.T[::-1] for s in np.moveaxis(LESION, axis, 0)])


def test_a_nifti_mask_with_no_orientation_follows_its_images_voxels(root):
    nibabel = pytest.importorskip("nibabel")
    write_nifti(root / "images/a.nii", LESION, AFFINE)
    nibabel.save(nibabel.Nifti1Image(LESION, None), root / "masks/a.nii")
    assert np.array_equal(laid(root), LESION.T[:, ::-1])


@pytest.mark.parametrize("affine", [AFFINE + np.eye(4, k=3) * 4, np.diag([-1, -1, 1, 1.0])])
def test_a_nifti_mask_that_lies_elsewhere_is_refused(root, affine):
    write_nifti(root / "images/a.nii", LESION, AFFINE)
    write_nifti(root / "masks/a.nii", LESION, affine)
    with pytest.raises(ImageError, match="affine"):
        laid(root)


def test_a_nifti_mask_of_a_picture_is_refused(root):
    Image.new("L", (6, 6)).save(root / "images/a.png")
    write_nifti(root / "masks/a.nii", LESION[:, :6, 4])
    with pytest.raises(ImageError, match="only one of image and mask is NIfTI"):
        laid(root)


def drawn_on(frame, uid="1.2.3"):
    source = dicom_item(ReferencedSOPInstanceUID=uid, ReferencedFrameNumber=frame + 1)
    return dicom_item(DerivationImageSequence=[dicom_item(SourceImageSequence=[source])])


def test_a_dicom_segmentation_is_laid_by_its_references(root):
    write_dicom(root / "images/a.dcm", np.zeros((3, 4, 6), "u2"))

    def segment(uid):
        write_dicom_bits(
            root / "masks/a.dcm",
            np.stack([INSIDE, INSIDE[::-1], INSIDE[:, ::-1]]),
            SOPClassUID="1.2.840.10008.5.1.4.1.1.66.4",
            PerFrameFunctionalGroupsSequence=[drawn_on(frame, uid) for frame in (2, 0, 2)],
        )

    segment("1.2.3")
    assert np.array_equal(laid(root), [INSIDE[::-1], INSIDE & False, INSIDE | INSIDE[:, ::-1]])
    segment("1.2.4")
    with pytest.raises(ImageError, match="do not refer to this image"):
        laid(root)


def test_a_dicom_mask_in_another_plane_is_refused(root):
    for folder, sign in [("images", 1), ("masks", -1)]:
        plane = [sign, 0, 0, 0, 1, 0]
        write_dicom(root / folder / "a.dcm", INSIDE.astype("u1"), ImageOrientationPatient=plane)
    with pytest.raises(ImageError, match="orientation in the patient"):
        laid(root)


def test_hippocampus_masks(real_data):
    nibabel = pytest.importorskip("nibabel")
    name = "hippocampus_001.nii.gz"
    data = open_data(real_data / "hippocampus/images" / name)
    masks = open_masks(real_data / "hippocampus/masks", data.items)
    volume = nibabel.as_closest_canonical(nibabel.load(real_data / "hippocampus/masks" / name))
    for item in data.items:
        expected = volume.get_fdata()[..., item.frame].T[::-1] > 0
        assert np.array_equal(masks.of(item.id).read(item, expected.shape), expected)
