import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from sample_files import RAMP

from heatproof import limits
from heatproof.data.images import count_frames, read_image
from heatproof.errors import ImageError


@pytest.mark.parametrize(
    ("name", "dtype", "step"),
    [
        ("a.png", "<u2", 2000),
        ("twelve-bits.png", "<u2", 170),
        ("a.tif", "<u2", 2000),
        ("big-endian.tif", ">u2", 2000),
        ("a.tif", "<i4", 100_000),
        ("a.tif", "<f4", 0.001),
    ],
)
def test_deep_grey_is_scaled_by_its_extremes_or_a_given_range(tmp_path, name, dtype, step):
    Image.fromarray(((RAMP + 1) * step).astype(dtype)).save(tmp_path / name)
    assert np.allclose(read_image(tmp_path / name), RAMP[None] / 23, atol=1e-6)
    ranged = read_image(tmp_path / name, intensity_range=(0, 10 * step))
    assert np.allclose(ranged, np.minimum((RAMP + 1) / 10, 1), atol=1e-6)


def test_floats_that_are_not_finite_do_not_set_the_scale(tmp_path):
    Image.fromarray(np.array([[np.nan, 2, 3, 4, np.inf]], "f4")).save(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif").flatten().tolist() == [0, 0, 0.5, 1, 1]


def test_a_deep_tiff_where_zero_is_white(tmp_path):
    Image.fromarray(RAMP.astype("u2")).save(tmp_path / "a.tif", tiffinfo={262: 0})
    assert np.allclose(read_image(tmp_path / "a.tif"), 1 - RAMP / 23, atol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, RAMP[:, ::-1]), (3, RAMP[::-1, ::-1]), (6, np.rot90(RAMP)), (8, np.rot90(RAMP, -1))],
)
def test_exif_orientation(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored.astype("u1")).save(tmp_path / f"a.{suffix}", exif=exif)
    assert np.allclose(read_image(tmp_path / f"a.{suffix}")[0] * 255, RAMP)


@pytest.mark.parametrize(
    ("name", "mode", "stored", "shown"),
    [
        ("a.png", "P", (255, 0, 51), (255, 0, 51)),
        ("a.gif", "P", (255, 0, 51), (255, 0, 51)),
        ("a.png", "RGBA", (255, 0, 0, 51), (255, 204, 204)),
        ("a.png", "LA", (0, 0), (255,)),
        ("a.png", "1", 1, (255,)),
        ("a.JPEG", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("a.JPG", "L", 51, (51,)),
        ("a.bmp", "RGB", (10, 20, 30), (10, 20, 30)),
        ("a.webp", "RGB", (10, 20, 30), (10, 20, 30)),
    ],
)
def test_colour_modes(tmp_path, name, mode, stored, shown):
    Image.new(mode, (6, 4), stored).save(tmp_path / name, lossless=True)
    pixels = read_image(tmp_path / name)
    assert pixels.shape == (len(shown), 4, 6)
    assert np.allclose(pixels[:, 0, 0] * 255, shown, atol=1)


def test_a_tiff_stack_is_a_volume_and_a_pyramid_is_not(tmp_path):
    first, *rest = (Image.new("L", (6, 4), shade) for shade in (0, 51, 102))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    rest[0].save(tmp_path / "pyramid.tif", save_all=True, append_images=[first.resize((3, 2))])
    assert count_frames(str(tmp_path / "stack.tif")) == 3
    assert np.allclose(read_image(tmp_path / "stack.tif", frame=1), 0.2)
    assert np.allclose(read_image(tmp_path / "pyramid.tif"), np.full((1, 4, 6), 0.2))
    for frame in (None, 3, -1):
        with pytest.raises(ImageError, match="0 to 2"):
            read_image(tmp_path / "stack.tif", frame=frame)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [12_500, 100_000])
def test_too_many_pixels_are_refused_by_the_header(tmp_path, side):
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(ImageError, match=f"limit of {limits.MAX_PIXELS:,} pixels"):
        read_image(tmp_path / "a.pgm")


@pytest.mark.parametrize("kind", ["profile", "text"])
def test_a_png_with_megabytes_of_notes(tmp_path, kind):
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "x" * 2**21, zip=True)
    notes = {"icc_profile": bytes(2**21)} if kind == "profile" else {"pnginfo": text}
    Image.fromarray(RAMP.astype("u1")).save(tmp_path / "a.png", **notes)
    assert np.allclose(read_image(tmp_path / "a.png") * 255, RAMP)
