import traceback

import numpy as np
import pytest
from sample_files import PATIENT, RAMP, dicom_item, write_dicom, write_dicom_bits

from heatproof.data.facts import describe
from heatproof.data.images import read_image
from heatproof.data.sources import open_data
from heatproof.errors import ImageError

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid
CT = {"RescaleSlope": 10, "RescaleIntercept": -100, "WindowCenter": [20, 0], "WindowWidth": [81, 9]}
UNITS = RAMP * 10 - 100


def table(entries, first, bits):
    made = pydicom.Dataset()
    made.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    made.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [made]


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian],
)
def test_rescale_then_window_then_inversion(tmp_path, syntax):
    # Large enough for its pixels to be left on disk when the header is read.
    stored = np.tile(RAMP, (50, 50)).astype("i2")
    path = write_dicom(tmp_path / "IM1", stored, "MONOCHROME1", syntax, **CT)
    window = np.clip((UNITS - 19.5) / 80 + 0.5, 0, 1)
    assert np.allclose(read_image(path)[0, :4, :6], 1 - window, atol=1e-6)
    ranged = read_image(path, intensity_range=(-100, 300))
    assert np.allclose(ranged[0, :4, :6], 1 - RAMP / 40, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("SIGMOID", 1 / (1 + np.exp(-4 * (UNITS - 20) / 81))),
        ("LINEAR_EXACT", np.clip((UNITS - 20) / 81 + 0.5, 0, 1)),
    ],
)
def test_other_window_functions(tmp_path, function, expected):
    path = write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), VOILUTFunction=function, **CT)
    assert np.allclose(read_image(path), expected, atol=1e-6)


def test_lookup_tables_follow_one_another(tmp_path):
    path = write_dicom(
        tmp_path / "a.dcm",
        RAMP.astype("u2"),
        ModalityLUTSequence=table(np.arange(20) * 40, 2, 16),
        VOILUTSequence=table(np.arange(800) // 4, 0, 8),
    )
    assert np.allclose(read_image(path), np.clip(RAMP - 2, 0, 19) * 10 / 255)


def test_palette_and_ybr(tmp_path):
    fields = {}
    for name, step in [("Red", 1000), ("Green", 0), ("Blue", 2000)]:
        fields[f"{name}PaletteColorLookupTableDescriptor"] = [24, 0, 16]
        fields[f"{name}PaletteColorLookupTableData"] = (RAMP * step).astype("<u2").tobytes()
    path = write_dicom(tmp_path / "a.dcm", RAMP.astype("u1"), "PALETTE COLOR", **fields)
    assert np.allclose(read_image(path) * 65535, [RAMP * 1000, RAMP * 0, RAMP * 2000])
    red = np.full((4, 6, 3), (76, 85, 255), "u1")
    shown = read_image(write_dicom(tmp_path / "b.dcm", red, "YBR_FULL"))
    assert np.allclose(shown[:, 0, 0], (1, 0, 0), atol=0.01)


def test_each_frame_is_an_item_with_its_own_window_and_no_patient_field(tmp_path):
    windows = [
        dicom_item(
            FrameVOILUTSequence=[dicom_item(WindowCenter=top / 2 + 0.5, WindowWidth=top + 1)]
        )
        for top in (100, 200)
    ]
    frames = np.stack([RAMP, RAMP + 50]).astype("u2")
    write_dicom(tmp_path / "1.2.840", frames, PerFrameFunctionalGroupsSequence=windows)
    data = open_data(tmp_path)
    assert [(item.id, item.group) for item in data.items] == [
        ("1.2.840#0", "1.2.840"),
        ("1.2.840#1", "1.2.840"),
    ]
    first, second = map(data.read, data.items)
    assert np.allclose(first.pixels, RAMP / 100) and np.allclose(second.pixels, (RAMP + 50) / 200)
    assert PATIENT not in repr((data, first, describe(first)))


def test_a_file_without_preamble(tmp_path):
    whole = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", RAMP.astype("u2")))
    pydicom.dcmwrite(
        tmp_path / "b.dcm", dicom_item(**{e.keyword: e.value for e in whole}), implicit_vr=True
    )
    assert np.allclose(read_image(tmp_path / "b.dcm"), RAMP / 23)


@pytest.mark.parametrize("value", [b"MONOCHROME2 ", b"1234567.8901", b"1.2.840.10008.1.2.1\0"])
def test_a_name_that_has_run_into_another_field_is_not_quoted(tmp_path, value, recwarn):
    path = write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), RescaleSlope="1234567.8901")
    name = PATIENT.encode().ljust(len(value))[: len(value)]
    path.write_bytes(path.read_bytes().replace(value, name))
    with pytest.raises(ImageError) as caught:
        read_image(path)
    said = traceback.format_exception(caught.value) + [str(each.message) for each in recwarn]
    assert PATIENT[:8] not in "".join(said)


def test_a_missing_decoder_comes_with_its_command(tmp_path):
    if pydicom.pixels.get_decoder(uid.JPEGLosslessSV1).is_available:
        pytest.skip("a decoder for lossless JPEG is installed")
    path = write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), syntax=uid.JPEGLosslessSV1)
    with pytest.raises(ImageError, match=r"JPEG Lossless.*pip install python-gdcm"):
        read_image(path)


@pytest.mark.parametrize("fields", [{"NumberOfFrames": 10**6}, {"Rows": 60000, "Columns": 60000}])
def test_limits(tmp_path, fields):
    with pytest.raises(ImageError, match="limit of"):
        read_image(write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), **fields), frame=0)


@pytest.mark.parametrize(
    ("mode", "fields"),
    [
        ("MONOCHROME2", [("PixelPaddingValue", "SS", -2000)]),
        ("MONOCHROME2", [("PixelPaddingValue", "US", 2**16 - 2000)]),
        ("MONOCHROME1", [("PixelPaddingValue", "SS", -9), ("PixelPaddingRangeLimit", "SS", -3000)]),
    ],
)
def test_padding_is_black_and_tissue_spans_the_greys(tmp_path, mode, fields):
    stored = np.pad(RAMP * 8, 1, constant_values=-2000).astype("i2")
    written = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", stored, mode))
    for field in fields:
        written.add_new(*field)
    written.save_as(tmp_path / "a.dcm")
    tissue = RAMP / 23 if mode == "MONOCHROME2" else 1 - RAMP / 23
    assert np.allclose(read_image(tmp_path / "a.dcm"), np.pad(tissue, 1), atol=1e-6)


def test_frames_of_one_bit_that_start_inside_a_byte(tmp_path):
    frames = np.random.default_rng(0).random((4, 3, 5)) < 0.5
    path = write_dicom_bits(tmp_path / "a.dcm", frames)
    assert np.array_equal([read_image(path, frame=index)[0] for index in range(4)], frames)


@pytest.mark.parametrize(
    ("stored", "fields"),
    [((RAMP - 10).astype("i2"), {}), (RAMP.astype("u2"), {"RescaleIntercept": -10})],
)
def test_a_voi_table_that_starts_below_zero_in_implicit_vr(tmp_path, stored, fields):
    voi = table(np.arange(24) * 100, 2**16 - 10, 12)
    syntax = uid.ImplicitVRLittleEndian
    path = write_dicom(tmp_path / "a.dcm", stored, syntax=syntax, VOILUTSequence=voi, **fields)
    assert np.allclose(read_image(path), RAMP * 100 / 4095)


def test_an_inverse_presentation_inverts_once(tmp_path):
    for mode in ("MONOCHROME1", "MONOCHROME2"):
        path = write_dicom(tmp_path / "a", RAMP.astype("u2"), mode, PresentationLUTShape="INVERSE")
        assert np.allclose(read_image(path), 1 - RAMP / 23, atol=1e-6)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian])
def test_frames_in_other_syntaxes(tmp_path, syntax):
    frames = np.tile([RAMP, 23 - RAMP], (1, 50, 50)).astype("u2")
    path = write_dicom(tmp_path / "a.dcm", frames, syntax=syntax)
    assert np.allclose([read_image(path, frame=index)[0] for index in (0, 1)], frames / 23)


def test_a_big_endian_palette_is_its_little_endian_twin(real_data):
    names = ("OBXXXX1A.dcm", "OBXXXX1A_expb.dcm")
    little, big = (read_image(real_data / "formats/dicom" / name) for name in names)
    assert np.array_equal(little, big)
