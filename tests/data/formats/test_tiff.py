import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from sample_files import RAMP, oriented

from heatproof.data.images import count_frames, decode, read_image
from heatproof.errors import ImageError

COLOURS = np.random.default_rng(0).integers(0, 256, (4, 6, 4), "u1")
STACK = np.stack([RAMP + 10 * index for index in range(5)]).astype("u1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ((RAMP * 300 - 900).astype("i2"), {"byteorder": ">", "compression": "zlib"}),
        ((RAMP / 7).astype("f4"), {"byteorder": ">", "compression": "lzw"}),
        ((RAMP * 300).astype("u2"), {"byteorder": ">", "compression": "zlib", "predictor": True}),
        (RAMP.astype("u4") * 180_000_000, {}),
        ((RAMP * 10 - 120).astype("i1"), {}),
        (RAMP.astype("f2"), {}),
        (RAMP.astype("f8"), {"bigtiff": True, "tile": (16, 16)}),
    ],
)
def test_deep_grey(path, values, options):
    tifffile.imwrite(path, values, **options)
    assert np.allclose(read_image(path), RAMP / 23, atol=1e-6)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_eight_bits_have_exactly_the_pixels_of_the_same_png(path, mode, compression):
    image = Image.fromarray(COLOURS if "A" in mode else COLOURS[..., :3]).convert(mode)
    image.save(path, compression=compression)
    twin = image.convert("RGB") if mode in ("CMYK", "YCbCr") else image
    twin.save(path.with_suffix(".png"))
    slack = 2 / 255 if mode == "YCbCr" else 0
    assert (read_image(path) - read_image(path.with_suffix(".png"))).abs().max() <= slack


def test_planes_and_deep_colour(path):
    planes = COLOURS[..., :3].transpose(2, 0, 1)
    for values in (planes, planes.astype("u2") * 257, planes.astype("f4") / 255):
        tifffile.imwrite(path, values, photometric="rgb", planarconfig="separate")
        assert np.allclose(read_image(path), planes / 255)


def test_twelve_bits_of_colour_are_not_near_black(path):
    tifffile.imwrite(path, np.dstack([RAMP * 170] * 3).astype("u2"), photometric="rgb")
    assert np.allclose(read_image(path), RAMP / 23)


def test_jpeg_inside(path):
    red = np.full((16, 16, 3), (200, 30, 30), "u1")
    tifffile.imwrite(path, red, photometric="rgb", compression="jpeg")
    assert np.allclose(read_image(path)[:, 0, 0] * 255, red[0, 0], atol=2)


def test_white_is_zero(path):
    for values, expected in [(RAMP.astype("u1"), 1 - RAMP / 255), (RAMP > 9, RAMP <= 9)]:
        tifffile.imwrite(path, values, photometric="miniswhite")
        assert np.allclose(read_image(path), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_turns_the_pixels_and_their_proportions(path, orientation):
    tag = (274, "H", 1, orientation)
    tifffile.imwrite(path, STACK[0], extratags=[tag], resolution=(200, 100))
    Image.fromarray(STACK[0]).save(path.with_suffix(".png"), exif=oriented(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path.with_suffix(".png"))))
    assert np.allclose(read_image(path) * 255, expected)
    assert decode(path).aspect == (2 if orientation < 5 else 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "compression": "zlib"},
    ],
)
def test_stacks(path, options):
    tifffile.imwrite(path, STACK.astype("u2"), **options)
    assert count_frames(str(path)) == 5
    found = [read_image(path, frame=index, intensity_range=(0, 100))[0] for index in range(5)]
    assert np.allclose(found, STACK / 100)
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(ImageError, match="damaged"):
        count_frames(str(path))


@pytest.mark.parametrize("flag", [0, 1])
def test_previews_are_not_slices(path, flag):
    with tifffile.TiffWriter(path) as file:
        for values in STACK[:2]:
            file.write(values[::2, ::2], subfiletype=flag, metadata=None)
            file.write(values, metadata=None)
    assert count_frames(str(path)) == 2
    assert np.allclose(read_image(path, frame=1) * 255, STACK[1])


def test_many_bands_are_refused(path):
    tifffile.imwrite(path, STACK, photometric="minisblack", planarconfig="separate")
    with pytest.raises(ImageError, match="5 bands"):
        read_image(path)
