import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sample_files import oriented, write_images

from heatproof.data.masks.sources import open_masks
from heatproof.data.sources import open_data
from heatproof.errors import UsageError

INSIDE = np.zeros((4, 6), bool)
INSIDE[1:3, 2:6] = True


@pytest.fixture
def items(tmp_path):
    return open_data(write_images(tmp_path / "images", "x/a.jpg", "y/a.jpg")).items


def boxes(tmp_path, items, text, **options):
    (tmp_path / "boxes.csv").write_text(text)
    return open_masks(tmp_path / "boxes.csv", items, **options)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("image,x,y,width,height\nx/a.jpg,2,1,4,2\ny/a.jpg,,,,\n", None),
        ("image,x,y,w,h\nx/a.jpg,2,1,4,2\ny/a.jpg,NA,N/A,nan,-\ny/a.jpg,0,0,0,0\n", None),
        ("filename,width,height,xmin,ymin,xmax,ymax\nx/a.jpg,6,4,2,1,6,3\n", None),
        ("filename,width,height,xmin,ymin,xmax,ymax\nx/a.jpg,60,40,20,10,60,30\n", None),
        ("filename,width,height,xmin,ymin,xmax,ymax\nx/a.jpg,4,2,2,1,6,3\n", None),
        ("id;x1;y1;x2;y2\nx/a;2,2;1;4;3\nx/a;4;1;7;3\n", None),
        ("id,x0,y0,x1,y1\nx/a,2,1,6,3\n", None),
        ("id,bbox_x,bbox_y,bbox_width,bbox_height\nx/a,2,1,4,2\n", None),
        ("id,x_center,y_center,w,h\nx/a,0.667,0.5,0.667,0.5\n", 1),
        ("Image Index,Finding Label,Bbox [x,y,w,h],,,\nx/a.jpg,Mass,200,150,400,300\n", 600),
        ("id,x,y,w,h\nx/a,20,10,40,20\n", (40, 60)),
    ],
)
def test_one_box_however_it_is_written(tmp_path, items, text, size):
    masks = boxes(tmp_path, items, text, box_size=size)
    assert [item.id in masks for item in items] == [True, False] and not masks.skipped
    assert np.array_equal(masks.of("x/a.jpg").read(items[0], (4, 6)), INSIDE)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x/a,0.1,0.2,0.5,0.5", "--box-size 1"),
        ("x/a,2,1,4,2\ny/a,0.1,0.2,0.5,0.5", "line 3.*--box-size 1"),
        ("x/a,1,1,0,2", "no area"),
        ("x/a,1,NA,2,2", "not a number"),
        ("x/a,2,1,4,2\ny/a,90,1,9,2", "line 3.*image of 6 x 4.*--box-size"),
        ("x/a,2,1,4,2\nabsent,90,1,9,2", "line 3.*--box-size"),
        ("x/a,-9,1,4,2", "--box-size"),
    ],
)
def test_one_box_on_another_scale_refuses_the_file(tmp_path, items, rows, message):
    with pytest.raises(UsageError, match=message):
        boxes(tmp_path, items, f"image,x,y,w,h\n{rows}\n")


@pytest.mark.parametrize("size", [0, (1, 2, 3), "big", float("nan"), 3])
def test_a_size_that_cannot_be_right(tmp_path, items, size):
    with pytest.raises(UsageError, match="--box-size"):
        boxes(tmp_path, items, "image,x,y,w,h\nx/a,2,1,4,2\n", box_size=size)


def test_the_images_of_a_dataset_are_measured_too(tmp_path):
    data = open_data([np.zeros((4, 6), "u1")] * 2)
    with pytest.raises(UsageError, match="--box-size"):
        boxes(tmp_path, data.items, "id,x,y,w,h\n0,2,1,4,2\n1,90,1,9,2\n", read=data.read)


def test_only_the_wanted_findings_count(tmp_path, items):
    rows = "x/a,Mass,2,1,4,2\nx/a,Edema,0,0,2,4\ny/a,,2,1,4,2\ny/a,Normal,,,,\n"
    masks = boxes(tmp_path, items, f"image,label,x,y,w,h\n{rows}")
    assert masks.findings == ["Edema", "Mass"]
    assert np.array_equal(masks.of("x/a.jpg", {"Mass"}).read(items[0], (4, 6)), INSIDE)
    assert masks.of("x/a.jpg").read(items[0], (4, 6)).sum() == 16
    assert masks.of("x/a.jpg", ["Hernia"]) is None and masks.of("x/a.jpg", ()) is None
    assert masks.of("y/a.jpg", ()) == masks.of("x/a.jpg", {"Mass"})


def test_rows_of_absent_images_are_listed_in_one_line(tmp_path, items):
    rows = "".join(f"{name}.png,2,1,4,2\n" for name in range(2000))
    (entry,) = boxes(tmp_path, items, f"image,x,y,w,h\nx/a.jpg,2,1,4,2\n{rows}").skipped
    assert "2,000" in entry.reason and "0.png" in entry.reason and len(entry.reason) < 120


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_a_photo_that_is_stored_on_its_side(tmp_path, orientation):
    stored = np.zeros((60, 40), bool)
    stored[45:58, 5:15] = True
    Image.fromarray(stored).save(tmp_path / "a.png", exif=oriented(orientation))
    data = open_data(tmp_path / "a.png")
    text = "image,x,y,w,h\na,5,45,10,13\n"
    with pytest.raises(UsageError, match="EXIF"):
        boxes(tmp_path, data.items, text)
    mask = boxes(tmp_path, data.items, text, box_size=(60, 40)).of("a.png")
    assert np.array_equal(mask.read(data.items[0], (40, 60)), data.read(data.items[0]).pixels[0])


def test_nih_boxes_as_shipped(real_data):
    items = {item.id: item for item in open_data(real_data / "chest-xray/images").items}
    path = real_data / "chest-xray/BBox_List_2017.csv"
    with pytest.raises(UsageError, match="--box-size"):
        open_masks(path, list(items.values()))
    masks = open_masks(path, list(items.values()), box_size=1024)
    assert "Infiltrate" in masks.findings and not masks.skipped
    hearts = pd.read_csv(path).query("`Finding Label` == 'Cardiomegaly'")
    assert sum(masks.of(name, ["Cardiomegaly"]) is not None for name in items) == len(hearts) == 3
    for name, _, x, y, w, h, *_ in hearts.to_numpy():
        rows, columns = np.nonzero(masks.of(name).read(items[name], (320, 320)).numpy())
        found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert np.allclose(found, np.array([x, y, x + w, y + h]) * 320 / 1024, atol=0.5)
