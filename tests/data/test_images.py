import hashlib
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sample_files import PATIENT, RAMP, write_dicom, write_nifti

from heatproof.data.images import count_frames, pixel_hash, read_image
from heatproof.errors import ImageError, UsageError


def test_hash_is_of_shape_and_values_and_ignores_repeated_channels():
    grey = torch.tensor(RAMP / 255, dtype=torch.float32)[None]
    expected = hashlib.sha256(b"(1, 4, 6)" + (RAMP / 255).astype("<f4").tobytes()).hexdigest()
    assert pixel_hash(grey) == pixel_hash(grey.expand(3, -1, -1)) == expected[:32]
    assert pixel_hash(grey.reshape(1, 6, 4)) != pixel_hash(grey)
    assert pixel_hash(torch.cat([grey, grey, grey / 2])) != pixel_hash(grey)


def test_errors_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    for name, cause in [("empty.png", "empty"), ("cut.jpg", "truncated"), ("no.png", "No such")]:
        with pytest.raises(ImageError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)
    with pytest.raises(UsageError, match="--intensity-range"):
        read_image(tmp_path / "cut.jpg", intensity_range=(5, 5))


@pytest.mark.parametrize(("name", "package"), [("a.dcm", "pydicom"), ("a.nii", "nibabel")])
def test_a_missing_extra_comes_with_its_command(tmp_path, monkeypatch, name, package):
    (tmp_path / name).write_bytes(b"x")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImageError, match=rf'{package}.*pip install ".\[medical\]"'):
        read_image(tmp_path / name)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return tmp_path_factory.mktemp("originals")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp", "dcm", "nii", "nii.gz"])
@given(
    changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4),
    kept=st.just(1.0) | st.floats(0, 1),
)
def test_damage_gives_an_image_or_a_named_error(originals, suffix, changes, kept):
    path = originals / f"a.{suffix}"
    if suffix == "dcm":
        write_dicom(path, RAMP.astype("u2"), WindowCenter=9, WindowWidth=9)
    elif "nii" in suffix:
        write_nifti(path, RAMP.astype("i2").reshape(2, 3, 4))
    else:
        Image.fromarray(RAMP.astype("u1")).save(path)
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[int(place * len(content))] = value
    path.write_bytes(content[: int(kept * len(content))])
    try:
        pixels = read_image(path, frame=count_frames(str(path)) - 1)
    except ImageError as error:
        assert "\n" not in str(error) and PATIENT[:3] not in str(error)
    else:
        assert pixels.dtype == torch.float32 and len(pixels) in (1, 3)
        assert pixels.min() >= 0 and pixels.max() <= 1


def test_public_exif_files_all_come_out_upright(real_data):
    first, *others = map(read_image, sorted((real_data / "formats/exif").glob("*.jpg")))
    assert len(others) == 4
    assert all((first - other).abs().mean() < 0.01 for other in others)


def test_public_png_files_are_their_stored_values_over_white(real_data):
    for path in sorted((real_data / "formats/png").glob("*.png")):
        image = Image.open(path)
        if image.mode == "I;16":
            shown = np.asarray(image)[..., None] / 65535
        else:
            colour, alpha = np.split(np.asarray(image.convert("RGBA")) / 255, [3], axis=2)
            shown = colour * alpha + 1 - alpha
        assert np.allclose(read_image(path).permute(1, 2, 0), shown, atol=1 / 255), path.name


def test_public_dicom_files_match_pydicom(real_data):
    pydicom = pytest.importorskip("pydicom")
    from pydicom import pixels

    paths = sorted((real_data / "formats/dicom").glob("*.dcm"))
    assert len(paths) >= 12
    # pydicom ignores the byte order of this one's palette. It is tested against its twin.
    for path in (path for path in paths if path.name != "OBXXXX1A_expb.dcm"):
        dataset = pydicom.dcmread(path)
        shown = pixels.pixel_array(dataset, index=0)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            shown = pixels.apply_color_lut(shown, dataset)
        elif shown.ndim == 2:
            shown = pixels.apply_voi_lut(pixels.apply_modality_lut(shown, dataset), dataset)
        sign = -1 if dataset.PhotometricInterpretation == "MONOCHROME1" else 1
        ours = read_image(path, frame=0).permute(1, 2, 0)
        assert sign * np.corrcoef(shown.ravel(), ours.flatten())[0, 1] > 0.99999, path.name
        assert ours.max() - ours.min() > 0.7
