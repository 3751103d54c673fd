"""Whole volumes: each format's values and place, and the items that folders and tables give."""

import pickle

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from sample_files import PATIENT, write_dicom, write_images, write_nifti
from sample_volumes import (
    AFFINE,
    LESION_MM,
    ORDERS,
    reordered,
    save_enhanced,
    save_nifti,
    save_series,
    scan,
)

from heatproof import limits
from heatproof.data.images import read_image, read_volume
from heatproof.data.items import files_of, item_stamp
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError

nibabel = pytest.importorskip("nibabel")
STACK = np.arange(5 * 18 * 20, dtype=np.uint16).reshape(5, 18, 20)


def opened(source, **options):
    return open_data(source, DataOptions(**options), volumes=True)


def lesion_at(decoded):
    centre = np.argwhere(decoded.pixels[0].numpy() == 1).mean(axis=0)
    return (decoded.space.affine @ [*centre, 1])[:3]


def close(pixels, expected):
    assert pixels.dtype == torch.float32
    np.testing.assert_allclose(pixels.numpy(), expected, atol=1e-6, strict=False)
    assert pixels.shape == expected.shape


def test_nifti_is_read_as_stored_in_every_axis_order(tmp_path):
    for order in ORDERS:
        decoded = read_volume(save_nifti(tmp_path / f"{order}.nii.gz", order=order))
        close(decoded.pixels, reordered(scan(), order)[0][None] / 1000)
        assert decoded.space.axes == order
        np.testing.assert_allclose(lesion_at(decoded), LESION_MM)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_channels_slope_and_window(tmp_path, name):
    values = np.stack([scan(), 3 * scan(1) - 50], axis=-1)
    image = nibabel.Nifti1Image(values, AFFINE)
    image.header.set_slope_inter(2, -100)
    nibabel.save(image, tmp_path / name)
    close(read_volume(tmp_path / name).pixels, np.stack([scan(), scan(1)]) / 1000)
    windowed = (np.moveaxis(values, -1, 0) * 2 - 100 - 200) / 400
    close(read_volume(tmp_path / name, (200, 600)).pixels, windowed.clip(0, 1))


def test_nifti_without_codes_has_only_a_spacing(tmp_path):
    image = nibabel.Nifti1Image(scan(), None)
    image.header.set_zooms((1.5, 1, 3))
    nibabel.save(image, tmp_path / "a.nii")
    space = read_volume(tmp_path / "a.nii").space
    assert (space.oriented, space.spacing) == (False, (1.5, 1, 3))


def test_bytes_and_numbers_that_are_not_finite(tmp_path):
    close(
        read_volume(write_nifti(tmp_path / "a.nii", STACK.astype("u1") // 2)).pixels,
        (STACK[None] % 256 // 2) / 255,
    )
    values = np.array([np.nan, np.inf, -np.inf, 2, 4, 3, 2, 2], "f4").reshape(2, 2, 2)
    pixels = read_volume(write_nifti(tmp_path / "b.nii", values)).pixels
    assert pixels.flatten().tolist() == [0, 1, 0, 0, 1, 0.5, 0, 0]


@pytest.mark.parametrize("order", ["SPL", "IPL", "LIP", "AIL", "RAS"])
def test_dicom_is_ordered_by_position(tmp_path, order):
    save_series(tmp_path / "series", order=order, WindowCenter=40, WindowWidth=80)
    for path in (tmp_path / "series", save_enhanced(tmp_path / "one.dcm", order=order)):
        decoded = read_volume(path)
        assert decoded.space.axes[1:] == order[1:]
        close(decoded.space.turn_to("RAS").apply(decoded.pixels), scan()[None] / 1000)
        np.testing.assert_allclose(lesion_at(decoded), LESION_MM, atol=1e-4)


def test_a_tilted_gantry_stays_in_the_affine(tmp_path):
    tilted = AFFINE.copy()
    tilted[1, 2] = 0.8
    save_series(tmp_path, affine=tilted)
    expected = tilted @ np.linalg.solve(AFFINE, [*LESION_MM, 1])
    np.testing.assert_allclose(lesion_at(read_volume(tmp_path)), expected[:3], atol=1e-4)


def test_monochrome1_is_inverted_and_padding_black(tmp_path):
    values = scan()
    values[0] = -2000
    path = save_enhanced(tmp_path / "a.dcm", values, PhotometricInterpretation="MONOCHROME1")
    close(read_volume(path, (0, 1000)).pixels, 1 - reordered(values, "SPL")[0][None].clip(0) / 1000)
    path = save_enhanced(tmp_path / "b.dcm", values)
    dataset = pytest.importorskip("pydicom").dcmread(path)
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    dataset.save_as(path)
    close(read_volume(path).pixels, reordered(values, "SPL")[0][None].clip(0) / 1000)


def test_a_gap_and_a_repeated_position_are_named(tmp_path):
    files = save_series(tmp_path / "a")
    (tmp_path / "a/again.dcm").write_bytes(files[2].read_bytes())
    with pytest.raises(ImageError, match="repeated position: several slices lie at -1 mm"):
        read_volume(tmp_path / "a")
    (tmp_path / "a/again.dcm").unlink()
    files[3].unlink()
    with pytest.raises(ImageError, match=r"gap between the slices at -1 and 5 mm.* 3 mm") as caught:
        read_volume(tmp_path / "a")
    assert PATIENT not in str(caught.value)


def test_a_damaged_end_slice_is_not_left_out_silently(tmp_path):
    last = save_series(tmp_path)[-1]
    report = pytest.importorskip("pydicom").Dataset()
    report.SOPClassUID, report.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.88.11", "1.2.3"
    report.save_as(tmp_path / "report.dcm", implicit_vr=True, enforce_file_format=True)
    assert read_volume(tmp_path).pixels.shape == (1, 12, 24, 20)
    for length in (400, 0):
        last.write_bytes(last.read_bytes()[:length])
        with pytest.raises(ImageError, match=rf"{last.name}: .* Replace or remove"):
            read_volume(tmp_path)


def test_slices_without_positions_are_never_ordered_by_name(tmp_path):
    for number in range(3):
        write_dicom(tmp_path / f"{number}.dcm", STACK[number], InstanceNumber=number)
    with pytest.raises(ImageError, match="order is unknown"):
        read_volume(tmp_path)


def test_plain_multi_frame_dicom_keeps_its_order(tmp_path):
    place = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    path = write_dicom(tmp_path / "a.dcm", STACK, PixelSpacing=[1, 2], SliceThickness=4, **place)
    decoded = read_volume(path)
    close(decoded.pixels, STACK[None] / STACK.max())
    assert (decoded.space.oriented, decoded.space.spacing) == (False, (4, 1, 2))


def test_tiff_stacks_with_channels_and_spacing(tmp_path):
    both = np.stack([STACK, STACK[::-1]])
    tifffile.imwrite(tmp_path / "plain.tif", STACK, photometric="minisblack")
    plain = read_volume(tmp_path / "plain.tif")
    close(plain.pixels, STACK[None] / STACK.max())
    assert plain.space is None
    said = {"axes": "ZCYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite(
        tmp_path / "ij.tif", both.swapaxes(0, 1), imagej=True, resolution=(2, 1), metadata=said
    )
    said = {"axes": "CZYX", "PhysicalSizeZ": 3, "PhysicalSizeY": 1, "PhysicalSizeX": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", both, metadata=said)
    for name in ("ij.tif", "a.ome.tif"):
        decoded = read_volume(tmp_path / name)
        close(decoded.pixels, both / STACK.max())
        assert decoded.space.spacing == pytest.approx((0.003, 0.001, 0.0005))
    tifffile.imwrite(tmp_path / "time.tif", both, imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(ImageError, match="time points"):
        read_volume(tmp_path / "time.tif")


def test_arrays(tmp_path):
    both = np.stack([scan(), scan(1)])
    np.save(tmp_path / "one.npy", np.asfortranarray(scan().astype(">f8")))
    close(read_volume(tmp_path / "one.npy").pixels, scan()[None] / 1000)
    np.save(tmp_path / "first.npy", both)
    np.savez_compressed(tmp_path / "last.npz", image=np.moveaxis(both, 0, -1), mask=scan(), age=3)
    for name in ("first.npy", "last.npz"):
        decoded = read_volume(tmp_path / name)
        close(decoded.pixels, both / 1000)
        assert decoded.space is None


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": np.zeros((2, 8, 8, 2))}, "first or last"),
        ({"a": np.zeros((20, 20, 20, 20), "u1")}, "at most 16 channels"),
        ({"a": np.full((2, 2, 2), None)}, "array of objects"),
        ({"a": STACK, "b": STACK}, "'a', 'b' could be the image"),
        ({"a": np.zeros((8, 8, 3), "u1")}, "flat image"),
    ],
)
def test_arrays_in_doubt_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ImageError, match=rf"a\.npz: .*{cause}"):
        read_volume(tmp_path / "a.npz")


def test_flat_arrays_count_only_where_there_is_no_other_image(tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    close(read_image(tmp_path / "a.npy"), np.stack([STACK[0] / STACK[0].max()] * 5))
    assert [item.id for item in open_data(tmp_path).items] == ["a.npy"]
    images = open_data(write_images(tmp_path, "b.png"))
    assert [item.id for item in images.items] == ["b.png"]
    assert images.notes == ["Files that are not images were left out: 1 .npy."]


def test_too_many_voxels_are_refused_by_the_header(tmp_path, monkeypatch):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(UsageError, match="2000 x 2000 x 2000 is more than the limit"):
        opened(tmp_path)
    monkeypatch.setattr(limits, "MAX_VOXELS", scan().size)
    with pytest.raises(ImageError, match="in 2 channels is more than the limit"):
        read_volume([save_nifti(tmp_path / "a.nii")] * 2)


def test_class_folders_of_series(tmp_path):
    save_series(tmp_path / "ill/p1")
    write_dicom(tmp_path / "ill/p1/scout.dcm", STACK[0])
    save_series(tmp_path / "well/p2", scan(1), number=3)
    save_series(tmp_path / "well/p2", scan(2), number=7)
    save_nifti(tmp_path / "well/p3.nii")
    write_images(tmp_path, "well/photo.png")
    images = opened(tmp_path)
    assert [(item.id, item.label) for item in images.items] == [
        ("ill/p1", "ill"),
        ("well/p2#series3", "well"),
        ("well/p2#series7", "well"),
        ("well/p3.nii", "well"),
    ]
    assert [entry.path for entry in images.skipped] == ["ill/p1/scout.dcm", "well/photo.png"]
    assert all("a flat image" in entry.reason for entry in images.skipped)
    read = pickle.loads(pickle.dumps(images.read))
    close(read(images.items[2].bare()).pixels, reordered(scan(2), "SPL")[0][None] / 1000)
    assert files_of(images.items[0]) == str(tmp_path / "ill/p1")
    with pytest.raises(ImageError, match="several series"):
        files_of(images.items[1])
    assert [item.id for item in opened(tmp_path / "ill/p1").items] == ["p1"]
    (tmp_path / "well/p3.nii").unlink()
    assert [item.group for item in opened(tmp_path, group="folder").items] == ["p1", "p2", "p2"]
    with pytest.raises(UsageError, match="--slice-axis"):
        opened(tmp_path, slice_axis=0)


def test_class_folders_with_the_slices_of_many_series(tmp_path):
    for number, label in enumerate(["ill", "ill", "well", "well"], 1):
        save_series(tmp_path / label, scan()[:, :, :3], number=number)
    assert [item.label for item in opened(tmp_path).items] == ["ill", "ill", "well", "well"]


def test_rows_name_series_folders(tmp_path):
    for folder, number in [("p1", 1), ("p2", 2), ("p2", 3), ("p3", 4), ("p3", 5)]:
        save_series(tmp_path / "scans" / folder, scan()[:, :, :3], number=number)
    for start in ("", "scans/"):
        rows = f"path,label\n{start}p1,a\n{start}p2,b\n{start}p3#series5,c\n"
        (tmp_path / "labels.csv").write_text(rows)
        assert [(i.id, i.label, i.group) for i in opened(tmp_path / "labels.csv").items] == [
            ("scans/p1", "a", None),
            ("scans/p2#series2", "b", "scans/p2"),
            ("scans/p2#series3", "b", "scans/p2"),
            ("scans/p3#series5", "c", None),
        ]


def case(root, second, age="61"):
    (root / "labels.csv").write_text(f"t1;t2;age;outcome\nt1.nii;{second};{age};ill\n")
    save_nifti(root / "t1.nii")
    return DataOptions(image_column=["t1", "t2"], inputs=["age"])


def test_the_files_of_a_case_are_turned_to_the_first(tmp_path):
    slices = save_series(tmp_path / "t2", scan(1))
    images = open_data(tmp_path / "labels.csv", case(tmp_path, "t2", "61,5"), volumes=True)
    (item,) = images.items
    assert (item.label, item.extra, images.skipped) == ("ill", (61.5,), [])
    close(images.read(item.bare()).pixels, np.stack([scan(), scan(1)]) / 1000)
    assert files_of(item) == [str(tmp_path / "t1.nii"), str(tmp_path / "t2")]
    before = item_stamp(item)
    assert item_stamp(item) == before
    slices[5].write_bytes(slices[5].read_bytes() + bytes(2))
    assert item_stamp(item) != before


@pytest.mark.parametrize(
    ("values", "shift", "cause"),
    [(scan()[:-1], 0, "grid is 19 x 24 x 12"), (scan(), 0.5, "affine puts it on another grid")],
)
def test_channels_on_other_grids_are_refused(tmp_path, values, shift, cause):
    save_nifti(tmp_path / "t2.nii", values, "SLA", AFFINE + shift * np.eye(4, k=3))
    options = case(tmp_path, "t2.nii")
    images = open_data(tmp_path / "labels.csv", options, volumes=True)
    with pytest.raises(ImageError, match=rf"its channel t2\.nii: its {cause}"):
        images.read(images.items[0])
    with pytest.raises(UsageError, match=cause):
        open_data(tmp_path / "labels.csv", options)


def test_flat_channels(tmp_path):
    save_nifti(tmp_path / "t2.nii", scan(1), "SLA")
    images = open_data(tmp_path / "labels.csv", case(tmp_path, "t2.nii"))
    alone = [read_image(tmp_path / name, frame=8) for name in ("t1.nii", "t2.nii")]
    item = next(item for item in images.items if item.frame == 8)
    assert torch.equal(images.read(item).pixels, torch.cat(alone))
    Image.new("RGB", (6, 4), (0, 51, 102)).save(tmp_path / "colour.png")
    Image.new("RGB", (6, 4), "white").save(tmp_path / "depth.png")
    (tmp_path / "labels.csv").write_text("a,b,label\ncolour,depth,x\n")
    images = open_data(tmp_path / "labels.csv", DataOptions(image_column=("a", "b")))
    assert images.read(images.items[0]).pixels[:, 0, 0].tolist() == pytest.approx([0, 0.2, 0.4, 1])


@pytest.mark.parametrize("age", ["", "NA", "old", "inf"])
def test_an_input_must_be_a_number(tmp_path, age):
    with pytest.raises(UsageError, match=r"line 2: .*column 'age'"):
        open_data(tmp_path / "labels.csv", case(tmp_path, "t1.nii", age), volumes=True)
    with pytest.raises(UsageError, match="--inputs is for a label file"):
        opened(tmp_path, inputs=("age",))


def test_a_dataset_of_volumes():
    volumes = torch.rand(3, 2, 6, 8, 4, generator=torch.Generator().manual_seed(0))
    images = opened(torch.utils.data.TensorDataset(volumes, torch.tensor([0, 1, 0])))
    assert [item.label for item in images.items] == ["0", "1", "0"]
    assert torch.equal(images.read(images.items[1]).pixels, volumes[1])
