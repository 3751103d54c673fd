import numpy as np
import pytest
from sample_files import write_nifti

from heatproof.data.images import read_image
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import ImageError

# Axes towards the right, the front and the top of the body.
BODY = np.arange(60, dtype="i2").reshape(3, 4, 5)
# The same body stored as (top to bottom, right to left, back to front).
SHUFFLED = BODY[::-1, :, ::-1].transpose(2, 0, 1)
SHUFFLED_AFFINE = np.array([[0, -1, 0, 0], [0, 0, 1, 0], [-1, 0, 0, 0], [0, 0, 0, 1.0]])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_slices_are_anatomical_whatever_the_stored_order(tmp_path, name, axis):
    for stored, affine in [(BODY, None), (SHUFFLED, SHUFFLED_AFFINE), (BODY[..., None], None)]:
        path = write_nifti(tmp_path / f"{stored.shape}{name}", stored, affine)
        data = open_data(path, DataOptions(slice_axis=axis, intensity_range=(0, 100)))
        assert [item.frame for item in data.items] == list(range(BODY.shape[axis]))
        for item in data.items:
            expected = BODY.take(item.frame, axis).T[::-1]
            assert np.allclose(data.read(item).pixels[0] * 100, expected)
        assert ["sagittal", "coronal", "axial"][axis] in data.notes[0]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_the_header_scales_the_values(tmp_path, name):
    nibabel = pytest.importorskip("nibabel")
    volume = nibabel.Nifti1Image(BODY, np.eye(4))
    volume.header.set_slope_inter(2, -10)
    nibabel.save(volume, tmp_path / name)
    pixels = read_image(tmp_path / name, frame=1, intensity_range=(-10, 190))
    assert np.allclose(pixels[0] * 100, BODY[..., 1].T[::-1])


def test_one_slice_is_an_image_and_a_series_is_refused(tmp_path):
    assert read_image(write_nifti(tmp_path / "flat.nii", BODY[0])).shape == (1, 5, 4)
    with pytest.raises(ImageError, match="each 3-D volume"):
        read_image(write_nifti(tmp_path / "series.nii", np.zeros((2, 2, 2, 3))), frame=0)
