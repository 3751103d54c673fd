import os
import pickle
import sys

import pytest
from sample_files import write_images

from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import UsageError

LAYOUTS = {
    "flat": {"a.png": (None, None), "b.JPG": (None, None)},
    "classes": {"cat/a.png": ("cat", None), "dog/p1/b.png": ("dog", None)},
    "splits": {"Training/x/a.png": ("x", "train"), "Testing/y/a.png": ("y", "test")},
    "other splits": {
        "train/x/a.png": ("x", "train"),
        "validation/x/a.png": ("x", "val"),
        "external/x/a.png": ("x", "external"),
    },
    "archive": {"d/seg_train/seg_train/x/a.png": ("x", "train"), "d/test/a.png": (None, "test")},
    "splits inside classes": {"x/train/a.png": ("x", "train"), "y/val/a.png": ("y", "val")},
    "a class named train": {"train/a.png": ("train", None), "bus/a.png": ("bus", None)},
    "kaggle": {
        "train/cat.12.jpg": ("cat", "train"),
        "train/dog.1.jpg": ("dog", "train"),
        "test1/1.jpg": (None, "test"),
    },
    "numbered scans": {"scan.1.png": (None, None), "scan.2.png": (None, None)},
    "odd names": {"=1+1/脳 (1).png": ("=1+1", None), "<b>x/a#1.png": ("<b>x", None)},
    "case": {
        "train/cat/a.png": ("cat", "train"),
        "train/cat/b.png": ("cat", "train"),
        "val/Cat/a.png": ("cat", "val"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, layout):
    data = open_data(write_images(tmp_path, *layout))
    assert [(item.id, (item.label, item.split)) for item in data.items] == sorted(layout.items())
    assert pickle.loads(pickle.dumps(data.read))(data.items[0]).pixels.shape == (1, 4, 6)


def test_litter_is_ignored_and_loops_end(tmp_path):
    write_images(tmp_path, "x/a.png", "__MACOSX/x/a.png", "x/._a.png", ".git/a.png")
    for name in (".DS_Store", "Thumbs.db", "scan.npy"):
        (tmp_path / "x" / name).write_text("?")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    (tmp_path / "x/gone.png").symlink_to("nowhere")
    (tmp_path / "y").symlink_to("x")
    data = open_data(tmp_path)
    assert [item.id for item in data.items] == ["x/a.png", "y/a.png"]
    assert [entry.path for entry in data.skipped] == ["x/gone.png", "y/gone.png"]
    assert data.notes == ["Files that are not images were left out: 2 .npy."]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_gets_a_printable_id(tmp_path):
    data = open_data(write_images(tmp_path, os.fsdecode(b"caf\xe9.png")))
    assert data.items[0].id == r"caf\xe9.png"
    assert data.read(data.items[0]).format == "PNG"


def test_labels_and_groups_from_names_or_folders(tmp_path):
    write_images(tmp_path, "x/p1/ill_07.png", "x/p2/well_08.png")

    def read(**options):
        return [(i.label, i.group) for i in open_data(tmp_path, DataOptions(**options)).items]

    assert read(label_pattern="^([a-z]+)_") == [("ill", None), ("well", None)]
    assert read(label_pattern=r"_(?P<group>\d+)") == [("x", "07"), ("x", "08")]
    assert read(group="folder") == [("x", "p1"), ("x", "p2")]
    assert read(label_column="none") == [(None, None)] * 2
    assert read(label_pattern="^([a-z]+)_", output="ILL") == [("ILL", None), ("not ILL", None)]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing", {}, "does not exist"),
        ("empty", {}, "no images in empty"),
        ("paired", {}, "--masks"),
        ("data", {"group": "patient"}, "--group folder"),
        ("data", {"group": "folder"}, "each class one patient"),
        ("data", {"split_column": "fold"}, "--split-column is for a label file"),
        ("data", {"label_pattern": "(z)"}, "matches no file name"),
        ("data", {"label_pattern": "("}, "not a regular expression"),
        ("data", {"label_pattern": "a"}, "brackets"),
        ("data", {"slice_axis": 3}, "--slice-axis"),
        ("data", {"output": "cot"}, "nearest labels are cat"),
    ],
)
def test_wrong_use(tmp_path, source, options, message):
    write_images(tmp_path, "data/cat/a.png", "paired/images/a.png", "paired/masks/a.png")
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match=message):
        open_data(tmp_path / source, DataOptions(**options))
