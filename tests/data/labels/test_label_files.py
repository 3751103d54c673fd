import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import write_images, write_nifti

from heatproof.data.items import choose_split
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import UsageError


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("labelled")
    write_images(root, "x/0007.png", "x/0008.png", "y/0008.png", "y/my scan.JPG")

    def read(text, **options):
        (root / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_data(root / "labels.csv", DataOptions(**options))

    return read


def labels(data):
    return [item.label for item in data.items]


@pytest.mark.parametrize(
    "name",
    ["0007", "0007.png", "x\\0007.png", "./x/0007.png", "X/0007.PNG", "C:\\old\\x\\0007.png"],
)
def test_ways_to_name_an_image(read, name):
    (item,) = read(f"id,label\n{name},cat\n").items
    assert (item.id, item.label) == ("x/0007.png", "cat")


def test_folders_label_a_list_unless_one_holds_every_image(read):
    assert labels(read("image\nx/0007.png\ny/0008.png\n")) == ["x", "y"]
    assert labels(read("image\nx/0007.png\nx/0008.png\n")) == [None, None]


def test_unmatched_rows_and_files_are_listed(read):
    data = read("id,label\n7,a\n0008,a\nmy scan,a\nz/0007.png,a\n")
    assert [item.id for item in data.items] == ["y/my scan.JPG"]
    reasons = {entry.path: entry.reason for entry in data.skipped}
    assert set(reasons) == {"7", "0008", "z/0007.png", "y/0008.png"}
    assert "zeros" in reasons["7"] and "2 images" in reasons["0008"]
    assert "no row" in reasons["y/0008.png"]


def test_splits_groups_and_columns(read):
    text = "File,Class,Subset,Patient ID,Site\n0008,x,Training,01,A\n0008,y,VALIDATION,NA,B\n"
    items = read(text, columns=("site",)).items
    assert [(i.id, i.label, i.split, i.group, i.columns) for i in items] == [
        ("x/0008.png", "x", "train", "01", (("site", "A"),)),
        ("y/0008.png", "y", "val", None, (("site", "B"),)),
    ]


def test_a_file_in_two_splits_is_two_items_and_a_repeated_row_one(read):
    data = read("id,label,split\n0007,a,test\n0007,a,train\n0007,a,train\n")
    assert [(i.id, i.split) for i in data.items] == [
        ("x/0007.png", "train"),
        ("x/0007.png (test)", "test"),
    ]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x/0007.png\ny/my scan.JPG\n", {}, ["x", "y"]),
        ("x/0007.png 1\ny/my scan.JPG 0\n", {}, ["1", "0"]),
        ("image,breed\n0007,pug\nmy scan,\n", {}, ["pug", None]),
        ("image,MEL,NV\n0007,0.0,1.0\nmy scan,1.0,0.0\n", {}, ["NV", "MEL"]),
        ("a,b,c\n0007,p,q\n", {"image_column": "a", "label_column": "c"}, ["q"]),
        ("0007.png,p,q\n", {"label_column": "3"}, ["q"]),
        ("image,a,b\n0007,p,q\n", {"label_column": "none"}, [None]),
    ],
)
def test_where_labels_come_from(read, text, options, expected):
    assert labels(read(text, **options)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Image Index,Finding Labels\n0007,Edema|Mass\nmy scan,Edema\n",
        "image,Edema,Mass\n0007,1,1\nmy scan,1,0\n",
        "image,label\n0007,Edema\n0007,Mass\nmy scan,Edema\n",
    ],
)
def test_several_labels_need_an_output(read, text):
    assert labels(read(text, output="Mass")) == ["Mass", "not Mass"]
    with pytest.raises(UsageError, match=r"several labels \(Edema, Mass\).*--output"):
        read(text)


def test_an_uncertain_finding_is_no_label(read):
    assert labels(read("image,Mass\n0007,-1\nmy scan,1\n", output="Mass")) == [None, "Mass"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("image,label,class\n0007,a,b\n", {}, "'label', 'class'.*--label-column"),
        ("image,age,sex\n0007,3,f\n", {}, "'age', 'sex'.*--label-column"),
        ("image,label\n0007,\n", {}, "no row has a label"),
        ("scan,mask,label\n0007.png,m.png,a\n", {}, "'scan', 'mask'.*--image-column"),
        ("image,label,patient,group\n0007,a,1,2\n", {}, "--group"),
        ("image,label\n0007,a\n", {"group": "who"}, "no column 'who'.*'image', 'label'"),
        ("image,label\nnothing,a\n", {}, "--images"),
        ("image,Mass\n0007,big\n", {"output": "Mass"}, "line 2: 'big'"),
    ],
)
def test_doubt_names_the_flag(read, text, options, message):
    with pytest.raises(UsageError, match=message):
        read(text, **options)


def test_a_row_may_name_a_volume_or_one_slice(tmp_path):
    write_nifti(tmp_path / "v.nii", np.zeros((2, 2, 3), "u1"))
    (tmp_path / "a.csv").write_text("image,label\nv.nii#1,ill\nv.nii,well\nv.nii#9,ill\n")
    data = open_data(tmp_path / "a.csv")
    assert [(i.id, i.label, i.group) for i in data.items] == [
        (f"v.nii#{frame}", label, "v.nii") for frame, label in enumerate(["well", "ill", "well"])
    ]
    assert "no frame 9" in data.skipped[0].reason


PIECES = st.sampled_from([*',;\t\n\r"\0 #|\\', "0007", ".png", "image", "label", "é", "a" * 300])


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9), PIECES), max_size=6))
def test_damage_gives_items_or_a_named_error(read, edits):
    text = "image,label,split\n0007,a,train\ny/0008.png,b,val\nmy scan,a,test\n"
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    try:
        data = read(text)
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        assert len({item.id for item in data.items}) == len(data.items)
        assert all(data.read(item).pixels.shape == (1, 4, 6) for item in data.items)


def test_mame(real_data, tmp_path):
    path = real_data / "lists/mame/MAMe_dataset.csv"
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    for row in rows:
        (tmp_path / row["Image file"]).touch()
    data = open_data(path, DataOptions(images=str(tmp_path)))
    assert {(i.id, i.label, i.split) for i in data.items} == {
        (row["Image file"], row["Medium"], row["Subset"]) for row in rows
    }


def test_chest_xray(real_data):
    path = real_data / "chest-xray/Data_Entry_2017_v2020.csv"
    data = open_data(path, DataOptions(output="Cardiomegaly"))
    assert {(i.id, i.label == "Cardiomegaly", i.group) for i in data.items} == {
        (f"images/{row['Image Index']}", "Cardiomegaly" in row["Finding Labels"], row["Patient ID"])
        for row in csv.DictReader(path.read_text().splitlines())
    }


@pytest.mark.parametrize("pair", [("1", "1.0"), ("big cat", "big\xa0cat")])
def test_two_forms_of_one_label_are_one_class(read, pair):
    assert labels(read("id,label\n0007,{}\nmy scan,{}\n".format(*pair))) == [pair[0]] * 2


def test_an_id_that_pandas_wrote_as_a_float(tmp_path):
    (write_images(tmp_path, "7.png") / "a.csv").write_text("id,label\n7.0,cat\n")
    assert labels(open_data(tmp_path / "a.csv")) == ["cat"]


def test_mit67(real_data, tmp_path):
    folder = real_data / "lists/mit67"
    expected = set()
    for split in ("train", "test"):
        for line in (folder / f"{split.title()}Images.txt").read_text().splitlines():
            (tmp_path / line).parent.mkdir(exist_ok=True)
            (tmp_path / line).touch()
            expected.add((line, line.split("/")[0], split))
    options = DataOptions(images=str(tmp_path))
    assert {(i.id, i.label, i.split) for i in open_data(folder, options).items} == expected
    assert len(open_data(folder / "TestImages.txt", options).items) == 1340


def test_patients_that_pandas_wrote_as_floats(read):
    data = read("id,label,patient\n0007,a,1.0\nx/0008,a,1\nmy scan,a,None\n")
    assert [item.group for item in data.items] == ["1", "1", None]


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (("train_set", "test_set"), ["train", "test"]),
        (("Training", "holdout"), ["train", "holdout"]),
        (("trainset", "Validation Data"), ["train", "val"]),
    ],
)
def test_splits_mean_the_same_in_a_column_as_on_folders(read, tmp_path, names, splits):
    write_images(tmp_path, *(f"{name}/a/{n}.png" for n, name in enumerate(names)))
    table = read("id,label,split\n0007,a,{}\nmy scan,a,{}\n".format(*names))
    for items in (table.items, open_data(tmp_path).items):
        assert [choose_split(items, name)[0] for name in names] == splits
        assert choose_split(items, None)[0] == splits[1]


def test_a_part_of_a_split_can_be_asked_for(read):
    items = read("id,label,split\n0007,a,train_a\nmy scan,a,train_b\n").items
    assert choose_split(items, "train_b") == ("train", items[1:])
    assert choose_split(items, "train") == ("train", items)
