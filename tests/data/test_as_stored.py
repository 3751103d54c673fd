"""--as-stored gives the pixels of torchvision's loader, and masks follow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sample_files import oriented
from torchvision.datasets.folder import pil_loader
from torchvision.transforms.functional import to_tensor

from heatproof.data.facts import describe
from heatproof.data.masks.sources import open_masks
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data

NOISE = np.random.default_rng(0).integers(0, 256, (6, 10, 4), np.uint8)


@pytest.mark.parametrize(
    ("name", "mode", "saving", "differs"),
    [
        ("a.jpg", "RGB", {"exif": oriented(6)}, True),
        ("a.webp", "RGB", {"exif": oriented(3)}, True),
        ("a.png", "RGBA", {"exif": oriented(5)}, True),
        ("a.png", "LA", {}, True),
        ("a.png", "P", {"transparency": 3}, True),
        ("a.tif", "RGBA", {}, True),
        ("a.jpg", "RGB", {"exif": oriented(1)}, False),
        ("a.png", "RGB", {"transparency": (1, 2, 3)}, False),
    ],
)
def test_pixels_are_torchvisions(tmp_path, name, mode, saving, differs):
    Image.fromarray(NOISE).convert(mode).save(tmp_path / name, **saving)
    stored, shown = (open_data(tmp_path, DataOptions(as_stored=each)) for each in (True, False))
    item, expected = stored.items[0], to_tensor(pil_loader(tmp_path / name))
    for decoded in (stored.read(item), shown.read_other_way(item)):
        torch.testing.assert_close(decoded.pixels.expand(3, -1, -1), expected)
    assert torch.equal(shown.read(item).pixels, stored.read(item).pixels) != differs
    assert [describe(each.read(item))["differs_as_stored"] for each in (stored, shown)] == [
        differs
    ] * 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_and_boxes_stay_on_their_object(tmp_path, orientation):
    pixels = np.zeros((8, 12), np.uint8)
    pixels[1:3, 2:5] = 255
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / "a.png", exif=oriented(orientation))
    with Image.open(tmp_path / "images/a.png") as image:
        box = ",".join(map(str, ImageOps.exif_transpose(image).getbbox()))
    (tmp_path / "boxes.csv").write_text(f"image,x1,y1,x2,y2\na.png,{box}")
    data = open_data(tmp_path / "images", DataOptions(as_stored=True))
    for source in ("masks", "boxes.csv"):
        mask = open_masks(tmp_path / source, data.items, read=data.read).of("a.png")
        np.testing.assert_array_equal(mask.read(data.items[0], (8, 12)), pixels > 0)
