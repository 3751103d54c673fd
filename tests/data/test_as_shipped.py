"""Public data sets' layouts, each with a second input of its kind."""

import gzip

import numpy as np
import pytest
import torch
from sample_files import write_images, write_nifti

from heatproof.analyses.check.clean_labels import label_file
from heatproof.data.formats import cache
from heatproof.data.items import files_of, item_stamp
from heatproof.data.labels.multilabel import open_findings
from heatproof.data.labels.other_columns import other_columns
from heatproof.data.masks.sources import open_masks
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError

SPLITS = {"train": 5, "val": 2, "test": 3}


def opened(path, files=True, volumes=False, **options):
    return open_data(path, DataOptions(**options), files=files, volumes=volumes)


def listed(data, *parts):
    return {item.id: tuple(getattr(item, part) for part in parts) for item in data.items}


def table(root, text, name="labels.csv"):
    (root / name).write_text(text)
    return root / name


def stacked(
    path, shape, labels=1, save=np.savez_compressed, names="{}_images {}_labels", order="C"
):
    random, arrays = np.random.default_rng(0), {}
    for split, count in SPLITS.items():
        images, truth = names.format(split, split).split()
        arrays[images] = random.integers(0, 256, (count, *shape), np.uint8).copy(order)
        arrays[truth] = random.integers(0, 2, (count, labels), np.uint8)
    save(path, **arrays)
    return arrays


@pytest.mark.parametrize(
    ("shape", "more"),
    [
        ((20, 18), {}),
        ((20, 18, 3), {}),
        ((18, 19, 20), {}),
        ((20, 18), {"save": np.savez, "names": "x_{} y_{}"}),
        ((3, 20, 18), {"order": "F"}),
    ],
)
def test_one_archive_is_a_data_set(tmp_path, shape, more):
    arrays = list(stacked(tmp_path / "d.npz", shape, **more).values())
    data = opened(tmp_path / "d.npz", volumes=shape == (18, 19, 20))
    assert len(data.items) == 10 and not data.skipped
    for item in data.items:
        split, number = item.id.split("/")
        images, labels = arrays[2 * list(SPLITS).index(split) :][:2]
        image = images[int(number)]
        image = image.transpose(2, 0, 1) if shape[-1] == 3 else image
        assert (item.split, item.label, item.group) == (split, str(labels[int(number), 0]), None)
        np.testing.assert_allclose(data.read(item).pixels.squeeze(), image / 255, atol=1e-6)
    assert listed(opened(tmp_path / "d.npz", files=False), "label") == listed(data, "label")


@pytest.mark.parametrize("in_memory", [100, 10**6])
def test_an_array_is_unpacked_once_until_its_file_changes(tmp_path, monkeypatch, in_memory):
    sizes, unpacked = [], cache.unpacked
    monkeypatch.setattr(cache, "_MAX_BYTES_IN_MEMORY", in_memory)
    monkeypatch.setattr(cache, "unpacked", lambda *a: sizes.append(a[1]) or unpacked(*a))
    stacked(tmp_path / "d.npz", (20, 18))
    data = opened(tmp_path / "d.npz")
    assert all(data.read(item).pixels.any() for item in data.items)
    assert sorted(sizes) == [2 * 360, 3 * 360, 5 * 360]
    before = item_stamp(data.items[0])
    np.savez(tmp_path / "d.npz", test_images=np.zeros((3, 20, 18), np.uint8))
    assert before != item_stamp(data.items[0]) and not data.read(data.items[0]).pixels.any()
    with pytest.raises(UsageError, match="these lie in one"):
        files_of(data.items[0])


def test_several_labels_in_an_archive_follow_the_models_outputs(tmp_path):
    truth = stacked(tmp_path / "d.npz", (20, 18), labels=3)["test_labels"]
    _, found = open_findings(tmp_path / "d.npz", DataOptions(), ["Mass", "Edema", "Hernia"], None)
    np.testing.assert_array_equal(found.truth(["test/0", "test/1", "test/2"]), truth)
    one = opened(tmp_path / "d.npz", output="2")
    assert other_columns(one).columns.empty
    assert [item.label for item in one.items[:3]] == [
        "2" if own else "not 2" for own in truth[:, 2]
    ]


def test_one_case_with_its_label_is_no_data_set(tmp_path):
    np.savez(tmp_path / "a.npz", image=np.zeros((3, 20, 18), np.uint8), label=[0, 1, 0])
    assert list(listed(opened(tmp_path))) == list(listed(opened(tmp_path / "a.npz"))) == ["a.npz"]


def test_other_arrays_are_columns_and_a_table_may_name_the_entries(tmp_path):
    images = np.zeros((3, 20, 18), np.uint8)
    np.savez(tmp_path / "d.npz", images=images, labels=[0, 1, 1], patient_id=[7, 7, 9])
    expected = {"0": ("0", "7"), "1": ("1", "7"), "2": ("1", "9")}
    assert listed(opened(tmp_path / "d.npz"), "label", "group") == expected
    data = opened(table(tmp_path, "image,label\n2,a\n0,b\n"), images=str(tmp_path / "d.npz"))
    assert listed(data, "label") == {"0": ("b",), "2": ("a",)}


@pytest.mark.parametrize(
    "text",
    [
        "id_code,diagnosis\n000c14,2\n001639,0\n",
        "id,Aufnahme,diagnosis\n41,000c14,2\n42,001639,0\n",
        "age,scan,diagnosis\n7,000c14,2\n61,001639,0\n",
    ],
)
def test_the_image_column_is_the_one_that_names_the_files(tmp_path, text):
    names = ("train_images/000c14.png", "train_images/001639.png", "test_images/8.png")
    data = opened(table(write_images(tmp_path, *names), text, "train.csv"))
    assert listed(data, "label") == {names[0]: ("2",), names[1]: ("0",)}


def test_a_name_in_two_splits_folders_is_that_of_the_tables_split(tmp_path):
    write_images(tmp_path, "train_images/aa.png", "train_images/bb.png", "test_images/aa.png")
    data = opened(table(tmp_path, "id_code,diagnosis\naa,1\nbb,0\n", "train.csv"))
    assert list(listed(data)) == ["train_images/aa.png", "train_images/bb.png"]


def test_without_images_the_column_headed_as_an_id_names_them(tmp_path):
    data = opened(table(tmp_path, "diagnosis,id_code\n1,aa\n0,bb\n"), files=False)
    assert listed(data, "label") == {"aa": ("1",), "bb": ("0",)}


@pytest.mark.parametrize(
    ("heading", "given"), [("patientId", True), ("patientId", False), ("Fall", False)]
)
def test_one_table_holds_labels_and_boxes(tmp_path, heading, given):
    write_images(tmp_path, "images/a-1.png", "images/b-2.png", size=(20, 20))
    rows = "b-2,,,,,0\na-1,2.0,3.0,4.0,5.0,1\na-1,10.0,10.0,2.0,2.0,1\n"
    path = table(tmp_path, f"{heading},x,y,width,height,Target\n{rows}")
    data = opened(path, image_column=heading if given else None)
    assert listed(data, "label") == {"images/a-1.png": ("1",), "images/b-2.png": ("0",)}
    masks, expected = open_masks(path, data.items, read=data.read), torch.zeros(20, 20, dtype=bool)
    expected[3:8, 2:6] = expected[10:12, 10:12] = True
    assert torch.equal(masks.of("images/a-1.png").read(data.items[0], (20, 20)), expected)
    assert masks.of("images/b-2.png") is None


def test_a_boxs_edge_is_not_taken_for_a_numbered_file(tmp_path):
    write_images(tmp_path, "1.png", "2.png")
    path = table(tmp_path, "patientId,x,y,width,height,Target\n1,1,1,2,2,1\n2,2,1,1,2,1\n")
    masks = open_masks(path, opened(path, image_column="patientId").items)
    assert masks.of("2.png").boxes == (((2, 1, 3, 3), None),)


def test_the_labels_without_leaks_keep_out_one_image_of_a_folder(tmp_path):
    write_images(tmp_path, "p1/a.png", "p1/b.png", "p2/c.png")
    options = {"image_column": "patient"}
    data = opened(table(tmp_path, "patient,label\np1,x\np2,y\n"), **options)
    (tmp_path / "clean.csv").write_bytes(label_file(data, {"p1/b.png"}))
    for given in (options, {}):
        again = listed(opened(tmp_path / "clean.csv", **given), "label", "group")
        assert again == {"p1/a.png": ("x", "p1"), "p2/c.png": ("y", "p2")}


STUDIES = (
    "files/p10/p10000032/s50414267/a.jpg",
    "files/p10/p10000032/s50414267/b.jpg",
    "files/p10/p10000032/s53189527/c.jpg",
    "files/p11/p11000011/s51029426/d.jpg",
    "files/p11/p11000011/s59999999/e.jpg",
)


@pytest.mark.parametrize("more", [{}, {"image_column": "study_id"}, {"files": False}])
def test_each_image_gets_its_studys_label_and_patient(tmp_path, more):
    text = (
        "subject_id,study_id,Edema,Fracture\n10000032,50414267,1.0,\n10000032,53189527,,1.0\n"
        "11000011,51029426,-1.0,0.0\n12000012,52000000,0.0,\n"
    )
    path = write_images(tmp_path, *STUDIES) / "chexpert.csv.gz"
    path.write_bytes(gzip.compress(text.encode()))
    data = opened(path, output="Edema", blank_labels="negative", **more)
    labels, patients = ["Edema", "Edema", "not Edema", None], [*["10000032"] * 3, "11000011"]
    assert [(i.id, i.label, i.group) for i in data.items] == [
        *zip(STUDIES[:4], labels, patients, strict=True)
    ]
    unlisted = [STUDIES[4]] if more.get("files", True) else []
    assert [entry.path for entry in data.skipped] == ["chexpert.csv.gz, line 5", *unlisted]


@pytest.mark.parametrize(
    ("text", "folders"),
    [
        ("patient_id,age,label\n1,40,a\n2,50,b\n", ("1", "2")),
        ("patient_id,age,label\n1,2,a\n2,1,b\n", ("patient1", "patient2")),
        ("Fall,grade\nA7,a\nB8,b\n", ("scans/A7/t1", "scans/B8/B8")),
        ("patient,study,label\n1,1,a\n2,1,b\n", ("p1/study1", "p2/study1")),
    ],
)
def test_each_image_gets_its_patients_label(tmp_path, text, folders):
    names = [f"{folder}/{name}.png" for folder in folders for name in ("1", "2")]
    write_images(tmp_path, *names, f"{folders[0]}/1_mask.png")
    data = opened(table(tmp_path, text))
    assert listed(data, "label") == {n: (label,) for n, label in zip(names, "aabb", strict=True)}
    first, same, second, _ = (item.group for item in data.items)
    assert None is not first == same != second


@pytest.mark.parametrize(
    "text", ["id,label\n1,a\n2,b\n", "scan,site,label\nx,fold1,a\ny,fold1,b\nz,fold2,a\n"]
)
def test_a_column_that_fits_folders_by_chance_labels_nothing(tmp_path, text):
    write_images(tmp_path, "fold1/a.png", "fold2/b.png")
    with pytest.raises(UsageError, match="--image-column"):
        opened(table(tmp_path, text))


@pytest.mark.parametrize(
    ("shape", "image", "mask"), [((18, 19, 20), "voxel", "seg"), ((19, 20), "ct", "mask")]
)
def test_one_array_of_a_case_is_the_image_and_another_its_mask(tmp_path, shape, image, mask):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    inside = np.zeros(shape, bool)
    inside[..., 3:9, 5:8] = True
    for name in ("candidate1", "candidate2"):
        np.savez(tmp_path / name, **{mask: inside, image: values})
    write_images(tmp_path, "plot.png")
    path, volumes = table(tmp_path, "name,label\ncandidate1,0\ncandidate2,1\n"), len(shape) == 3
    data = opened(path, volumes=volumes, array=image)
    np.testing.assert_allclose(data.read(data.items[0]).pixels[0], values / 255, atol=1e-6)
    masks = open_masks(tmp_path, data.items, read=data.read, volumes=volumes)
    np.testing.assert_array_equal(masks.of("candidate1.npz").read(data.items[0], shape), inside)
    with pytest.raises((UsageError, ImageError), match=f"--array {image}"):
        unchosen = opened(path, volumes=volumes)
        unchosen.read(unchosen.items[0])


SCAN = np.array([[-0.7, 0, 0, 90], [0, 0.7, 0, -120], [0, 0, 2.5, 30], [0, 0, 0, 1]])


def cropped(root, affine, corner, shift, volumes):
    """A crop of 6 x 7 x 8 whose values are its mask's, and the mask of the whole scan."""
    whole = np.zeros((20, 21, 22), np.uint8)
    whole[4:8, 1:9, 9:13] = 1
    where = tuple(slice(at + 2, at + 2 + side) for at, side in zip(corner, (6, 7, 8), strict=True))
    moved = np.eye(4)
    moved[:3, 3] = shift
    for name, values, own in (
        ("scans", np.pad(whole, 2)[where], moved),
        ("masks", whole, np.eye(4)),
    ):
        (root / name).mkdir()
        write_nifti(root / name / "a.nii.gz", values * np.float32(1), affine @ own)
    data = opened(root / "scans", volumes=volumes, intensity_range=(0, 1))
    return data, open_masks(root / "masks", data.items, read=data.read, volumes=volumes)


@pytest.mark.parametrize("volumes", [True, False])
@pytest.mark.parametrize(
    ("affine", "corner"), [(SCAN, (3, 5, 7)), (SCAN, (3, -2, 7)), (np.eye(4), (3, 5, 7))]
)
def test_the_mask_of_a_whole_scan_is_laid_on_its_crop(tmp_path, affine, corner, volumes):
    data, masks = cropped(tmp_path, affine, corner, corner, volumes)
    expected = [data.read(item).pixels[0] > 0.5 for item in data.items]
    assert any(own.any() for own in expected)
    for item, own in zip(data.items, expected, strict=True):
        assert torch.equal(masks.of(item.id).read(item, own.shape), own)


@pytest.mark.parametrize("volumes", [True, False])
@pytest.mark.parametrize("shift", [(0, 0, 0), (40, 5, 7)])
def test_a_crop_with_a_false_affine_is_refused_on_opening(tmp_path, shift, volumes):
    with pytest.raises(UsageError, match="true affine"):
        cropped(tmp_path, SCAN, (3, 5, 7), shift, volumes)
