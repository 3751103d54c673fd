"""A mask must land on the object in the tensor that the user's transform really gave."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageFilter, ImageOps
from sample_files import write_dicom, write_nifti
from scipy import ndimage
from skimage.exposure import equalize_adapthist
from torchvision import transforms

from heatproof.data.images import read_image
from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import ImageError

SIZE = (64, 64)


def scene(shape=(150, 210), seed=0, border=0):
    """A textured ground below 130, and an L of 230 off the centre."""
    ground = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4)
    values = 40 + 90 * (ground - ground.min()) / np.ptp(ground)
    top, left, side = shape[0] // 4, shape[1] // 3, min(shape) // 4
    values[top : top + side, left : left + side // 2] = 230
    values[top : top + side // 2, left : left + side] = 230
    if border:
        values[:border] = values[:, -2 * border :] = 0
    return values.astype(np.uint8)


def saved(folder, name="a.png", mode="RGB", **options):
    Image.fromarray(scene(**options)).convert(mode).save(folder / name)
    return folder / name


def tensor(picture):
    return torch.tensor(np.atleast_3d(np.asarray(picture, np.float32))).permute(2, 0, 1)


def small(picture):
    return picture.resize(SIZE, Image.Resampling.BILINEAR)


def reading(change):
    return lambda path: tensor(change(Image.open(path)))


def preprocessing_for(transform, path):
    channels, *size = transform(str(path)).shape
    return Preprocessing(tuple(size), mean=(0,), std=(1,), channels=channels, transform=transform)


def placed(transform, path, preprocessing=None):
    """The object's mask, as heatproof reads the file, laid on the tensor."""
    image = read_image(path)
    example = (preprocessing or preprocessing_for(transform, path)).example(image, path)
    return example.place(image.mean(0) > 0.7 * image.max()).numpy()


def bright(x):
    return (x.mean(0) > 0.72 * x.mean(0).max()).numpy()


def assert_same_region(mask, expected):
    assert expected.sum() > 20
    assert (mask & expected).sum() / (mask | expected).sum() > 0.8
    assert np.allclose(ndimage.center_of_mass(mask), ndimage.center_of_mass(expected), atol=0.7)


MOVES = {
    "stretch": small,
    "nearest": lambda p: p.resize((48, 80), Image.Resampling.NEAREST),
    "enlarge": lambda p: p.resize((300, 260)),
    "centre crop": transforms.Compose([transforms.Resize(73), transforms.CenterCrop(64)]),
    "corner crop": lambda p: small(p.crop((40, 10, 170, 120))),
    "small window": lambda p: p.crop((76, 44, 100, 68)),
    "letterbox": lambda p: ImageOps.pad(p, SIZE, color=(90, 90, 90)),
    "edge padding": lambda p: small(transforms.Pad((0, 30), padding_mode="edge")(p)),
    "crop then pad": lambda p: small(ImageOps.expand(p.crop((80, 20, 200, 140)), 25)),
    "mirror": lambda p: small(ImageOps.mirror(p)),
    "upside down": lambda p: small(ImageOps.flip(p)),
    "quarter turn": lambda p: p.rotate(90, expand=True).resize((48, 72)),
    "transpose": lambda p: small(p.transpose(Image.Transpose.TRANSPOSE)),
    "slant": lambda p: small(p.rotate(20)),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_mask_follows_every_plain_move(tmp_path, name):
    moved = MOVES[name](Image.fromarray(scene() > 200).convert("RGB"))
    expected = np.asarray(moved)[..., 0] > 127
    assert (placed(reading(MOVES[name]), saved(tmp_path)) != expected).sum() < 0.1 * expected.sum()


TONES = {
    "grey": lambda p: p.convert("L"),
    "equalised": ImageOps.equalize,
    "locally equalised": lambda p: equalize_adapthist(np.asarray(p.convert("L"))),
    "threshold": lambda p: np.asarray(p) > 180,
    "low threshold": lambda p: np.asarray(p) > 70,
    "negative": ImageOps.invert,
    "standardised": lambda p: (np.asarray(p) - np.mean(p)) / np.std(p),
    "blurred": lambda p: p.filter(ImageFilter.GaussianBlur(1)),
    "HSV": lambda p: p.convert("HSV"),
}


@pytest.mark.parametrize("name", TONES)
def test_a_change_of_tone_moves_nothing(tmp_path, name):
    path, move = saved(tmp_path), MOVES["corner crop"]
    mask = placed(reading(lambda picture: TONES[name](move(picture))), path)
    assert_same_region(mask, bright(reading(move)(path)))


def turned_jpeg(folder):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(scene()).convert("RGB").save(folder / "a.jpg", exif=exif)
    return folder / "a.jpg"


def written(write, path, values, **options):
    write(path, values, **options)
    return path


def dicom_values(path):
    return pytest.importorskip("pydicom").dcmread(path).pixel_array


def nifti_values(path):
    return pytest.importorskip("nibabel").load(path).get_fdata().squeeze()


def grey(path):
    return np.asarray(Image.open(path).convert("L"))


DEEP = scene().astype(np.uint16) * 16
FILES = {
    "JPEG": (lambda f: saved(f, "a.jpg"), grey),
    "palette": (lambda f: saved(f, mode="P"), grey),
    "alpha": (lambda f: saved(f, mode="RGBA"), grey),
    "BMP": (lambda f: saved(f, "a.bmp"), grey),
    "WebP": (lambda f: saved(f, "a.webp"), grey),
    "colour TIFF": (lambda f: saved(f, "a.tif"), grey),
    "EXIF ignored": (turned_jpeg, grey),
    "EXIF obeyed": (turned_jpeg, lambda p: ImageOps.exif_transpose(Image.open(p)).convert("L")),
    "16-bit PNG": (lambda f: written(Image.fromarray(DEEP).save, f / "a.png", "PNG"), Image.open),
    "float TIFF": (
        lambda f: written(tifffile.imwrite, f / "a.tif", DEEP.astype(np.float32)),
        tifffile.imread,
    ),
    "DICOM": (
        lambda f: write_dicom(f / "a.dcm", DEEP, WindowCenter=2000, WindowWidth=4000),
        dicom_values,
    ),
    "NIfTI": (
        lambda f: write_nifti(f / "a.nii.gz", DEEP[..., None], np.diag([-1.0, 1, 1, 1])),
        nifti_values,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_probes_take_the_files_own_format_and_leave_nothing_beside_it(tmp_path, name):
    write, read = FILES[name]
    path = write(tmp_path)

    def transform(path):
        return tensor(small(Image.fromarray(np.asarray(read(path), np.float32)[10:, :-20])))

    assert_same_region(placed(transform, path), bright(transform(path)))
    assert list(tmp_path.iterdir()) == [path]


def test_an_equalised_jpeg(tmp_path):
    path, move = saved(tmp_path, "a.jpg", shape=(333, 500)), lambda p: ImageOps.pad(p, (224, 224))
    mask = placed(reading(lambda picture: ImageOps.equalize(move(picture))), path)
    assert_same_region(mask, bright(reading(move)(path)))


def around_the_brightest(picture):
    row, column = np.argwhere(np.asarray(picture.convert("L")) > 200).mean(0)
    return small(picture.crop((column - 40, row - 40, column + 40, row + 40)))


def without_a_grey_frame(picture):
    """Black and white stripes leave this alone, so only the real image gives it away."""
    framed = 0 < np.asarray(picture)[0, 0, 0] < 255
    return small(picture.crop((8, 6, 210, 150)) if framed else picture)


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: small(picture.crop(picture.getbbox())),
        around_the_brightest,
        without_a_grey_frame,
        transforms.RandomResizedCrop(64),
        lambda picture: small(transforms.Pad((0, 60), padding_mode="reflect")(picture)),
        lambda picture: np.ones(SIZE),
    ],
)
def test_what_no_one_geometry_explains_is_refused(tmp_path, change):
    torch.manual_seed(0)
    path = saved(tmp_path, border=0 if change is without_a_grey_frame else 12)
    with pytest.raises(ImageError, match=r"cannot follow the transform: .*stripes.*--preprocess"):
        placed(reading(change), path)


def test_a_transform_that_needs_a_file_beside_the_image_is_refused(tmp_path):
    path = saved(tmp_path)
    (tmp_path / "a.png.box").touch()

    def transform(path):
        with open(f"{path}.box"):  # noqa: PTH123
            return tensor(small(Image.open(path)))

    with pytest.raises(ImageError, match="fails on test stripes"):
        placed(transform, path)


def test_a_flip_that_goes_by_the_files_name_or_folder(tmp_path):
    def transform(path):
        picture = small(Image.open(path))
        return tensor(ImageOps.mirror(picture) if "left" in str(path) else picture)

    (tmp_path / "left").mkdir()
    paths = [saved(tmp_path, name) for name in ("right.png", "left.png", "left/a.png")]
    shared = preprocessing_for(transform, paths[0])
    for path in paths[:2]:
        assert_same_region(placed(transform, path, shared), bright(transform(path)))
    with pytest.raises(ImageError, match="does not show where"):
        placed(transform, paths[2], shared)


def test_files_of_one_shape_are_probed_once(tmp_path):
    calls = []

    def transform(path):
        calls.append(path)
        return reading(MOVES["letterbox"])(path)

    paths = [saved(tmp_path, f"{seed}.png", seed=seed) for seed in range(3)]
    shared = preprocessing_for(transform, paths[0])
    placed(transform, paths[0], shared)
    calls.clear()
    for path in paths[1:]:
        placed(transform, path, shared)
    assert calls == [str(path) for path in paths[1:]]
    tall = saved(tmp_path, shape=(200, 120))
    assert_same_region(placed(transform, tall, shared), bright(transform(tall)))


@pytest.mark.parametrize("filter_", [Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
def test_an_image_of_pure_noise(tmp_path, filter_):
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.png")
    transform = reading(lambda picture: picture.resize((32, 32), filter_))
    mask, expected = torch.zeros(96, 128), torch.zeros(32, 32, dtype=torch.bool)
    mask[12:48, 64:120] = expected[4:16, 16:30] = 1
    example = preprocessing_for(transform, path).example(read_image(path), path)
    assert torch.equal(example.place(mask), expected)


def test_a_map_goes_back_to_the_file(tmp_path):
    path = saved(tmp_path)
    transform = reading(lambda p: ImageOps.pad(p.crop((40, 10, 200, 120)).rotate(180), SIZE))
    example = preprocessing_for(transform, path).example(read_image(path), path)
    assert_same_region(example.to_file(example.x[0]).numpy() > 160, scene() > 200)
    shown = np.zeros((150, 210), bool)
    shown[10:120, 40:200] = True
    assert (example.to_file(torch.ones(7, 7)).numpy().round(3) != shown).mean() < 0.02
