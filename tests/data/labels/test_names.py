"""A row, a box or a mask of one split never reaches an image of another."""

import pytest
from sample_files import write_images

from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.data.masks.sources import open_masks
from heatproof.data.sources import open_data
from heatproof.errors import UsageError


def matched(tmp_path, labelled, predicted):
    """Both are `name,split`."""
    (tmp_path / "l.csv").write_text(f"image,split,label\n{labelled},a\nboth.png,,b")
    (tmp_path / "p.csv").write_text(f"image,split,p\n{predicted},0.5\nboth.png,,0.5")
    items = open_data(tmp_path / "l.csv", files=False).items
    return not ProbabilityFile(tmp_path / "p.csv").rows_of(items)[1]


@pytest.mark.parametrize(
    ("labelled", "predicted", "expected"),
    [
        ("test/0.png,", "val/0.png,", False),
        ("turin/cat/0.png,", "milan/cat/0.png,", False),
        ("0.png,test", "/old/val/0.png,", False),
        ("0.png,test", "0.png,val", False),
        ("0.png,test", "data/test1/0.png,", True),
        ("0.png,test1", "test2/0.png,", False),
        ("test/0.png,", "0.png,", True),
        ("test/0.png,", "C:\\data\\test\\0.png,", True),
        ("0.png,val", "train_images/0.png,", True),
        ("0.png,Testing", "images/0.png,test", True),
    ],
)
def test_predictions(tmp_path, labelled, predicted, expected):
    assert matched(tmp_path, labelled, predicted) == expected


@pytest.mark.parametrize("name", ["val/0.png", "/old/val/0.png", "D:/internal_val/0.png"])
def test_boxes(tmp_path, name):
    items = open_data(write_images(tmp_path, "test/0.png") / "test").items
    (tmp_path / "b.csv").write_text(f"image,x,y,w,h\n{name},1,1,2,2")
    with pytest.raises(UsageError, match="no row names"):
        open_masks(tmp_path / "b.csv", items)
    (tmp_path / "b.csv").write_text("image,x,y,w,h\n/old/test/0.png,1,1,2,2")
    assert "0.png" in open_masks(tmp_path / "b.csv", items)


@pytest.mark.parametrize("folder", ["masks/{}", "{}_masks", "truth/{}/masks"])
def test_masks(tmp_path, folder):
    write_images(tmp_path, "d/test/0.png", *(f"{folder.format(s)}/0.png" for s in ("val", "test")))
    items = open_data(tmp_path / "d").items
    with pytest.raises(UsageError, match="no mask"):
        open_masks(tmp_path / folder.format("val"), items)
    assert "test/0.png" in open_masks(tmp_path / folder.format("test"), items)
