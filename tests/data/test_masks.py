import pickle

import numpy as np
import pytest
from PIL import Image
from sample_files import write_images, write_nifti

from heatproof.data.masks.sources import open_masks
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import ImageError, UsageError

INSIDE = np.zeros((4, 6), bool)
INSIDE[1:3, 2:6] = True


@pytest.fixture
def items(tmp_path):
    (tmp_path / "masks/x").mkdir(parents=True)
    return open_data(write_images(tmp_path / "images", "x/a.jpg", "y/a.jpg")).items


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.png", INSIDE),
        ("a.png", INSIDE.astype("u1")),
        ("a_mask.tif", INSIDE.astype("u2") * 3),
        ("a.jpg", INSIDE.astype("u1") * 255),
        ("a.png", INSIDE[..., None] * np.array([0, 0, 128], "u1")),
        ("a.png", INSIDE[..., None] * np.array([0, 0, 0, 255], "u1")),
        ("a.png", INSIDE.repeat(3, 0).repeat(3, 1)),
    ],
)
def test_a_folder_that_mirrors_the_images(tmp_path, items, name, stored):
    Image.fromarray(stored).save(tmp_path / "masks/x" / name)
    masks = pickle.loads(pickle.dumps(open_masks(tmp_path / "masks", items)))
    assert [item.id in masks for item in items] == [True, False]
    assert np.array_equal(masks.of(items[0].id).read(items[0], (4, 6)), INSIDE)


def test_a_changed_mask_is_another_value_and_a_turned_one_is_refused(tmp_path, items):
    Image.fromarray(INSIDE).save(tmp_path / "masks/x/a.tif")
    masks = open_masks(tmp_path / "masks", items)
    before = masks.of(items[0].id)
    Image.fromarray(INSIDE.T).save(tmp_path / "masks/x/a.tif")
    assert masks.of(items[0].id) != before
    with pytest.raises(ImageError, match="4 x 6 and the image 6 x 4"):
        masks.of(items[0].id).read(items[0], (4, 6))


def test_one_mask_is_not_given_to_two_images(tmp_path, items):
    Image.fromarray(INSIDE).save(tmp_path / "masks/a.png")
    with pytest.raises(UsageError, match="several images"):
        open_masks(tmp_path / "masks", items)


def test_a_volumes_mask_is_cut_like_the_volume(tmp_path):
    (tmp_path / "masks").mkdir()
    volume = np.arange(60, dtype="u1").reshape(3, 4, 5)
    write_nifti(tmp_path / "masks/v_seg.nii.gz", (volume % 7 == 0).astype("u1"))
    options = DataOptions(slice_axis=1, intensity_range=(0, 100))
    data = open_data(write_nifti(tmp_path / "v.nii", volume), options)
    masks = open_masks(tmp_path / "masks", data.items, slice_axis=1)
    for item in data.items:
        values = (data.read(item).pixels[0] * 100).round()
        assert np.array_equal(masks.of(item.id).read(item, (5, 3)), values % 7 == 0)
    write_nifti(tmp_path / "masks/v_seg.nii.gz", volume[:, :2])
    with pytest.raises(ImageError, match="2 slices for a volume of 4"):
        masks.of(data.items[0].id).read(data.items[0], (5, 3))


def test_masks_of_absent_images_are_listed_in_one_line(tmp_path, items):
    write_images(tmp_path / "masks", "x/a.png", "x/a_left.png", "x/b.png")
    masks = open_masks(tmp_path / "masks", items)
    assert [entry.reason for entry in masks.skipped] == [
        "no image matches 2 of its masks: x/a_left.png, x/b.png."
    ]
    assert masks.findings == [] and masks.of("x/a.jpg", ()) is not None


def test_a_white_background_is_noted(tmp_path, items):
    Image.fromarray(~INSIDE).save(tmp_path / "masks/x/a.png")
    assert "255" in open_masks(tmp_path / "masks", items).notes[0]


def test_a_mask_named_like_another_image_is_no_part_of_this_ones(tmp_path):
    items = open_data(write_images(tmp_path / "images", "road.png", "road_seg2.png")).items
    masks = open_masks(write_images(tmp_path / "masks", "road.png", "road_seg2.png"), items)
    assert [masks.of(item.id).read(item, (4, 6)).any() for item in items] == [False, True]


def test_tumour_masks(real_data):
    items = open_data(real_data / "tumour-masks/images").items
    masks = open_masks(real_data / "tumour-masks/masks", items)
    assert sum(item.id in masks for item in items) == 150
    stored = Image.open((real_data / "tumour-masks/masks" / items[0].id).with_suffix(".png"))
    assert np.array_equal(
        masks.of(items[0].id).read(items[0], stored.size[::-1]), np.asarray(stored) == 255
    )
