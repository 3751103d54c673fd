import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageOps
from sample_index import index_of, picture, random_index, resaved, texture
from scipy.ndimage import gaussian_filter

from heatproof.data.copies.duplicates import find_copies
from heatproof.data.phantoms import draw_phantom
from heatproof.data.sources import open_data


def same(index):
    return pd.factorize(find_copies(index)[0])[0].tolist()


def test_resaved_and_resized_copies_join_their_original():
    rows = []
    for seed in range(5):
        image = texture(seed)
        copies = [image.convert("RGB"), resaved(image), image.resize((150, 120))]
        rows += [(f"{seed}-{n}", each) for n, each in enumerate([image, *copies])]
    assert same(index_of(*rows)) == np.repeat(range(5), 4).tolist()


def test_neighbouring_slices_are_not_copies():
    volume = gaussian_filter(np.random.default_rng(0).normal(size=(6, 96, 96)), (1.2, 2, 2))
    assert np.corrcoef(volume[0].ravel(), volume[1].ravel())[0, 1] > 0.9
    assert same(index_of(*((f"{n}.png", picture(volume[n])) for n in range(6)))) == [*range(6)]


def test_slices_of_one_file_are_not_near_copies():
    assert same(index_of(("v.nii#0", texture(0)), ("v.nii#1", resaved(texture(0))))) == [0, 1]


def test_a_small_lesion_on_a_shared_background_is_no_copy():
    marked = texture(0)
    ImageDraw.Draw(marked).rectangle((42, 42, 46, 46), fill=255)
    assert same(index_of(("a", texture(0)), ("b", marked))) == [0, 1]


def test_blank_images_are_nobodys_copies():
    blanks = [Image.new("L", (9, 9), shade) for shade in (0, 1, 0)]
    assert same(index_of(*zip("abc", blanks, strict=True))) == [0, 1, 2]


def with_noise(details, strength):
    values = np.array([np.frombuffer(detail, np.int8) for detail in details])
    noisy = values + np.random.default_rng(1).normal(0, 25 * strength, values.shape)
    return [row.tobytes() for row in noisy.round().clip(-127, 127).astype(np.int8)]


def test_the_index_finds_planted_pairs_close_to_the_threshold():
    index = random_index(3000)
    index.loc[2800:, "detail"] = with_noise(index["detail"][:200], 0.27)
    index.loc[2800:, "width"] = 999
    assert same(index) == [*range(2800), *range(200)]


def test_a_crowd_of_copies_is_one_set():
    index = random_index(2000)
    index["detail"] = with_noise([index["detail"][0]] * 2000, 0.02)
    assert set(same(index)) == {0}


def test_thin_dicom_slices_must_agree_more_than_pictures():
    index = random_index(2).assign(width=512, height=512)
    index.loc[1, "detail"] = with_noise(index["detail"][:1], 0.1)[0]
    assert same(index) == [0, 0]
    assert same(index.assign(format="DICOM")) == [0, 1]


def cropped(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


ALTERED = {
    "mirrored left-right": ImageOps.mirror,
    "mirrored up-down, then JPEG": lambda image: resaved(ImageOps.flip(image)),
    "2% off one side": lambda image: cropped(image, 0, 0, 0.02, 0),
    "3% off every side": lambda image: cropped(image, *[0.03] * 4),
    "10% off every side": lambda image: cropped(image, *[0.1] * 4),
    "uneven crop, resized back, JPEG": lambda image: resaved(
        cropped(image, 0.07, 0, 0.02, 0.09).resize(image.size)
    ),
    "cropped and mirrored": lambda image: ImageOps.mirror(cropped(image, 0.04, 0.06, 0, 0.03)),
}


@pytest.mark.parametrize("change", ALTERED)
def test_mirrored_and_cropped_copies_join_their_original(change):
    scans = [Image.fromarray(draw_phantom("ring", seed, size=128).image) for seed in range(3)]
    originals = [*scans, texture(0), texture(1)]
    images = [*originals, *map(ALTERED[change], originals)]
    assert same(index_of(*((str(n), image) for n, image in enumerate(images)))) == [*range(5)] * 2


def test_a_crop_is_found_among_more_images_than_a_search_meets():
    originals = [texture(seed).resize((48, 48)) for seed in range(600)]
    images = [*originals, *(cropped(image, 0.06, 0.02, 0, 0.08) for image in originals[:20])]
    sets = same(index_of(*((str(n), image) for n, image in enumerate(images))))
    assert sets == [*range(600), *range(20)]


def test_scans_of_different_heads_are_not_copies():
    scans = [(str(n), Image.fromarray(draw_phantom("healthy", n).image)) for n in range(150)]
    assert same(index_of(*scans)) == [*range(150)]


@pytest.mark.parametrize("noise", [0, 2, 8])
def test_plain_shapes_of_other_sizes_are_not_crops(noise):
    rng, distance = np.random.default_rng(0), np.hypot(*np.mgrid[-32:32, -32:32])
    discs = [40 + 150 * (distance < r) + rng.normal(0, noise, (64, 64)) for r in range(8, 24)]
    rows = [(str(n), Image.fromarray(disc.astype(np.uint8))) for n, disc in enumerate(discs)]
    assert same(index_of(*rows)) == [*range(16)]


CHANGES = {
    "JPEG at quality 75": resaved,
    "JPEG at quality 30": lambda image: resaved(image, 30),
    "224 x 224": lambda image: image.resize((224, 224)),
    "half size, then JPEG": lambda image: resaved(
        image.resize((image.width // 2, image.height // 2), Image.Resampling.BILINEAR)
    ),
    **ALTERED,
}


REAL = ["brain-mri", "cats-dogs"]


def copies_found(folder, count):
    items = open_data(folder).items
    chosen = items[:: len(items) // count][:count]
    images = {item.id: Image.open(item.path).convert("RGB") for item in chosen}
    originals, found = index_of(*images.items()), {}
    for change, apply in CHANGES.items():
        copies = index_of(*((f"copy of {key}", apply(image)) for key, image in images.items()))
        sets = find_copies(pd.concat([originals, copies]))[0]
        found[change] = int((sets[:count] == sets[count:]).sum())
    return found


@pytest.mark.parametrize("name", REAL)
def test_copies_of_real_images_are_found(real_data, name):
    assert min(copies_found(real_data / name, 30).values()) >= 27


if __name__ == "__main__":
    for name in REAL:
        for change, found in copies_found(Path(os.environ["HEATPROOF_DATA"], name), 100).items():
            print(f"{name}, {change}: {found} of 100")
