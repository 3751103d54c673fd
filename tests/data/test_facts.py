import numpy as np
import pytest
from PIL import Image
from sample_files import RAMP, dicom_item, write_dicom, write_nifti
from sample_index import record, texture

from heatproof.data.facts import describe
from heatproof.data.images import decode


def test_a_record_is_small_and_holds_the_right_means():
    framed = np.pad(np.full((46, 92), 255, "u1"), ((2, 2), (4, 4)), constant_values=51)
    facts = record("a", Image.fromarray(framed))
    assert (facts["width"], facts["height"], facts["colour"]) == (100, 50, False)
    assert facts["brightness"] == pytest.approx(framed.mean() / 255)
    assert facts["border"] == pytest.approx(0.2)
    assert sum(len(v) if isinstance(v, str | bytes) else 8 for v in facts.values()) < 2048


def test_grey_saved_as_rgb_differs_only_in_mode():
    assert record("a", texture(0).convert("RGB")) == record("a", texture(0)) | {"mode": "RGB"}


def test_oblong_pixels_stay_as_stored_and_their_proportions_are_noted(tmp_path):
    values = RAMP.astype("u1")
    Image.fromarray(values).save(tmp_path / "a.png", dpi=(254, 127))
    shared = [dicom_item(PixelMeasuresSequence=[dicom_item(PixelSpacing=[3, 1.5])])]
    paths = [
        tmp_path / "a.png",
        write_nifti(tmp_path / "a.nii", values.T[..., None], np.diag([1, 2, 5, 1])),
        write_dicom(tmp_path / "a.dcm", values, PixelSpacing=[1, 0.5]),
        write_dicom(tmp_path / "b.dcm", values, PixelSpacing=[0, 0], ImagerPixelSpacing=[4, 2]),
        write_dicom(tmp_path / "c.dcm", values, PixelAspectRatio=[2, 1]),
        write_dicom(tmp_path / "d.dcm", values, SharedFunctionalGroupsSequence=shared),
    ]
    for facts in map(describe, map(decode, paths)):
        assert (facts["height"], facts["width"], facts["pixel_aspect"]) == (4, 6, 2)
    assert decode(write_dicom(tmp_path / "e.dcm", values)).aspect == 1
