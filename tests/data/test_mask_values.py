"""One object, stored in the ways that people store masks."""

import numpy as np
import pytest
import tifffile
from imagecodecs import png_encode
from PIL import Image
from sample_files import write_dicom, write_dicom_bits, write_images
from scipy import ndimage

from heatproof.data.masks.sources import open_masks
from heatproof.data.sources import open_data
from heatproof.errors import ImageError

ROWS, COLUMNS = np.mgrid[:48, :64]
RADIUS = np.hypot(ROWS - 20, COLUMNS - 38)
DISC = RADIUS < 13
OUTLINE = (RADIUS < 15) & ~DISC
HALVES = DISC * (1 + (COLUMNS > 38))
BLURRED = ndimage.gaussian_filter(DISC * 1.0, 1.5)


def two(outside, inside, dtype="u1"):
    return np.array([outside, inside], dtype)[DISC * 1]


def picture(values, suffix="png", **options):
    return lambda folder: Image.fromarray(values).save(folder / f"a.{suffix}", **options)


def palette(indices, colours, **options):
    def write(folder):
        image = Image.fromarray(indices.astype("u1"))
        image.putpalette([v for index in range(256) for v in colours.get(index, (0, 0, 0))])
        image.save(folder / "a.png", **options)

    return write


def tiff(values, **options):
    return lambda folder: tifffile.imwrite(folder / "a.tif", values, **options)


def dicom(values, *mode, **fields):
    return lambda folder: write_dicom(folder / "a.dcm", values, *mode, **fields)


def through_jpeg(folder):
    picture(two(0, 255), "jpg", quality=75)(folder.parent)
    Image.open(folder.parent / "a.jpg").save(folder / "a.png")


def in_parts(folder):
    Image.fromarray(HALVES == 1).save(folder / "a_mask.png")
    Image.fromarray(HALVES == 2).save(folder / "a_mask_1.png")


RED, WHITE, BLACK, PURPLE = (128, 0, 0), (255, 255, 255), (0, 0, 0), (68, 1, 84)
EXACT = {
    "palette, coloured background": palette(DISC, {0: PURPLE, 1: (253, 231, 36)}),
    "palette, object first": palette(~DISC, {0: WHITE, 1: BLACK}),
    "palette, red first on white": palette(~DISC, {0: RED, 1: WHITE}),
    "palette, black object": palette(DISC, {0: WHITE, 1: BLACK}),
    "palette, all black": palette(DISC, {}),
    "palette, 255 is the object": palette(DISC * 255, {255: WHITE}),
    "palette, clear background": palette(DISC, {0: WHITE, 1: RED}, transparency=0),
    "VOC": palette(DISC + OUTLINE * 255, {1: RED, 255: (224, 224, 192)}),
    "VOC in grey": picture((DISC * 15 + OUTLINE * 255).astype("u1")),
    "labels 1 and 2": picture(HALVES.astype("u1")),
    "labels 1 and 255": picture(np.array([0, 1, 255], "u1")[HALVES]),
    "labels 60 and 255": picture(np.array([0, 60, 255], "u1")[HALVES]),
    "labels from 1": picture(two(1, 2)),
    "many instances": picture((DISC * (1 + ROWS // 4 * 16 + COLUMNS // 4)).astype("u2")),
    "black on white": picture(two(255, 0)),
    "red on white": picture(two(WHITE, RED)),
    "matplotlib's colours": picture(two((*PURPLE, 255), (253, 231, 36, 255))),
    "half-clear paint": picture(two((255, 255, 255, 0), (255, 0, 0, 100))),
    "a clear hole": picture(two((0, 0, 0, 255), (0, 0, 0, 0))),
    "half-clear throughout": picture(two((0, 0, 0, 128), (255, 255, 255, 128))),
    "a clear margin": picture(np.dstack([two(0, 255), ((COLUMNS > 2) * 255).astype("u1")])),
    "1 bit": picture(DISC),
    "16-bit colour": lambda f: (f / "a.png").write_bytes(png_encode(two(BLACK, (1, 1, 1), "u2"))),
    "signed": tiff(two(-1, 1, "i1")),
    "probabilities": tiff(two(0.02, 0.9, "f4")),
    "NaN outside": tiff(two(np.nan, 1, "f8")),
    "white is zero": tiff(two(0, 255), photometric="miniswhite"),
    "white is zero, shown white on black": tiff(~DISC, photometric="miniswhite"),
    "MONOCHROME1": dicom(two(0, 1), "MONOCHROME1"),
    "a CT's rescale": dicom(two(0, 1, "u2"), RescaleSlope=1, RescaleIntercept=-1024),
    "rescaled to 0 and 1": dicom(two(1024, 1025, "u2"), RescaleSlope=1, RescaleIntercept=-1024),
    "a window": dicom(two(0, 1, "u2"), WindowCenter=40, WindowWidth=400),
    "1-bit DICOM": lambda folder: write_dicom_bits(folder / "a.dcm", DISC),
    "a file for each lesion": in_parts,
}
SOFT = {
    "blurred": picture(np.rint(BLURRED * 255).astype("u1")),
    "blurred floats": tiff(BLURRED.astype("f4")),
    "a soft brush": picture(np.dstack([two(0, 0), np.rint(BLURRED * 255).astype("u1")])),
    "JPEG": picture(two(0, 255), "jpg", quality=60),
    "JPEG, black on white": picture(two(255, 0), "jpg"),
    "JPEG, red": picture(two(BLACK, RED), "jpg"),
    "JPEG, two labels": picture(np.array([0, 100, 255], "u1")[HALVES], "jpg", quality=95),
    "JPEG saved as PNG": through_jpeg,
    "lossy WebP": picture(two(0, 255), "webp", quality=70),
}


def read_masks(tmp_path, write, names=("a.png",)):
    items = open_data(write_images(tmp_path / "images", *names, size=(64, 48))).items
    (tmp_path / "masks").mkdir()
    write(tmp_path / "masks")
    masks = open_masks(tmp_path / "masks", items)
    return (masks.of(item.id).read(item, DISC.shape).numpy() for item in items)


@pytest.mark.parametrize("kind", EXACT)
def test_the_same_pixels_however_they_are_stored(tmp_path, kind):
    assert np.array_equal(next(read_masks(tmp_path, EXACT[kind])), DISC)


@pytest.mark.parametrize("kind", SOFT)
def test_a_soft_edge_is_cut_in_its_middle(tmp_path, kind):
    inside = next(read_masks(tmp_path, SOFT[kind]))
    assert inside[RADIUS < 12].all() and not inside[RADIUS > 14].any()


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (picture((2 - DISC + OUTLINE).astype("u1")), "trimap"),
        (picture((ROWS * 2 + COLUMNS * 2).astype("u1")), "shades of a picture"),
        (tiff((13 - RADIUS).astype("f4") * 0.7), "logits or distances"),
        (picture((1 + (COLUMNS > 30)).astype("u1")), "none is plainly the background"),
    ],
)
def test_what_cannot_be_known_is_refused(tmp_path, write, cause):
    with pytest.raises(ImageError, match=cause):
        next(read_masks(tmp_path, write))


def test_a_thin_label_is_not_taken_for_a_soft_edge(tmp_path):
    labels = (DISC * 255 + (ROWS == 43) * 2).astype("u1")
    assert np.array_equal(next(read_masks(tmp_path, picture(labels))), labels > 0)


@pytest.mark.parametrize("white", [False, True])
def test_the_folder_settles_what_one_mask_cannot(tmp_path, white):
    objects = [DISC, DISC[::-1], DISC[:, ::-1], DISC[::-1, ::-1]]
    objects += [COLUMNS > 3, ROWS < 0, ROWS >= 0, ~DISC]

    def write(folder):
        for name, inside in enumerate(objects):
            Image.fromarray(inside ^ white).save(folder / f"{name}.png")

    found = read_masks(tmp_path, write, [f"{name}.png" for name in range(len(objects))])
    for inside in objects[:-1]:
        assert np.array_equal(next(found), inside)
    with pytest.raises(ImageError, match="in the other masks"):
        next(found)
