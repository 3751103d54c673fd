"""Each refusal of a table says what it met, and its advice works when it is followed."""

import numpy as np
import pytest
from sample_files import write_images

from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import UsageError
from heatproof.flags import dashed

GOOD = "image,label\na,x\nb,y\n"
FINDINGS = "image,Mass,Edema\na,1,1\nb,0,1\n"

# The table, its options, what the refusal says, and the options that it leads to.
OPTIONS = [
    ("left,right,label\na,c,x\nb,d,y\n", {}, "'left', 'right' could", {"image_column": "left"}),
    (
        "image,file,label\na.png,c.png,x\nb.png,d.png,y\n",
        {},
        "the images",
        {"image_column": "file"},
    ),
    ("x,a.png,c.png\ny,b.png,d.png\n", {}, "'2', '3'", {"image_column": "2", "label_column": "1"}),
    ("scan,label\ne,x\nf,y\n", {}, "none of the columns", {"images": "../elsewhere"}),
    ("image,label\ne,x\nf,y\n", {}, "no row of labels.csv names", {"images": "../elsewhere"}),
    (GOOD, {"images": "labels.csv"}, "is not a folder", {"images": "scans"}),
    (GOOD, {"image_column": "scan"}, "one of 'image', 'label'", {"image_column": "image"}),
    (GOOD, {"group": "folder"}, "no column 'folder'", {"group": "label"}),
    (GOOD, {"columns": ("site",)}, "no column 'site'", {"columns": ("label",)}),
    (GOOD, {"output": "xx"}, "nearest labels are x", {"output": "x"}),
    (GOOD, {"blank_labels": "skip"}, "are for 0s and 1s", {"output": "x"}),
    (GOOD, {"split_role": ("a=test",)}, "Leave it out", {"split_role": ()}),
    (GOOD, {"label_pattern": "(z)"}, "such as a.png", {"label_pattern": "(.)"}),
    (GOOD, {"array": "voxel"}, "Leave it out", {"array": None}),
    ("image,label,dx\na,x,u\nb,y,v\n", {}, "could hold the labels", {"label_column": "dx"}),
    ("image,grade,age\na,x,3\nb,y,4\n", {}, "any of 'grade', 'age'", {"label_column": "none"}),
    ("image,Mass,Edema\na,1,-1\nb,0,1\n", {}, "any of 'Mass'", {"output": "Mass"}),
    ("image,label\na,\nb,NA\n", {}, "no row has a label", {"label_column": "none"}),
    ("image,set,split\na,val,val\nb,test,val\n", {}, "the splits", {"split_column": "set"}),
    ("image,patient,subject\na,1,1\nb,2,2\n", {}, "the patients", {"group": "patient"}),
    ("image,label,patient\na,x,1.2E+11\nb,y,7\n", {}, "has rounded", {"group": "none"}),
    ("image,split\na,turin\nb,test\n", {}, "turin=test", {"split_role": ("turin=test",)}),
    ("image,split\na,turin\nb,test\n", {}, "does not tell", {"split_column": "none"}),
    (FINDINGS, {}, "with --output Mass", {"output": "Mass"}),
    (FINDINGS, {"output": "all"}, "with --output Edema", {"output": "Edema"}),
    ("image,Mass\na,1\nb,\n", {"output": "Mass"}, "more blanks", {"blank_labels": "negative"}),
    (
        "image,dr\na,1\nb,4\n",
        {"output": "dr"},
        "not 0 or 1",
        {"output": None, "label_column": "dr"},
    ),
]
# The table, what the refusal says, and the table as it is mended by that.
EDITS = [
    ("", "is empty", GOOD),
    ("image,label\n", "a header and no rows", GOOD),
    ("image,label,label\na,x,x\nb,y,y\n", "could hold the labels", GOOD),
    ("image,label\na,x,z\nb,y\n", "Put quotes round", 'image,label\na,"x,z"\nb,y\n'),
    ('image,label\na.png,"x\nb.png,y\n', "Close or remove the quote", GOOD),
    ("image,label\na,x\na,y\nb,y\n", "keep one label per image", GOOD),
    ("image,patient\na,1\na,2\nb,3\n", "Keep one of its rows", "image,patient\na,1\nb,3\n"),
    ("image,label\na,é\nb,y\n".encode("cp1252"), "Save it as UTF-8", "image,label\na,é\nb,y\n"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("refusals")
    write_images(root, "elsewhere/e.png", "elsewhere/f.png")
    write_images(root / "data", *(f"scans/{name}.png" for name in "abcd"))
    return root / "data"


@pytest.fixture
def read(root, monkeypatch):
    monkeypatch.chdir(root)

    def read(text, options):
        (root / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_data("labels.csv", DataOptions(**options))

    return read


@pytest.mark.parametrize(("text", "options", "said", "advised"), OPTIONS)
def test_the_advised_option_works(read, text, options, said, advised):
    with pytest.raises(UsageError, match=said) as refusal:
        read(text, options)
    assert dashed(next(iter(advised))) in str(refusal.value)
    assert len(read(text, options | advised).items) == 2


@pytest.mark.parametrize(("text", "said", "mended"), EDITS)
def test_the_advised_edit_works(read, text, said, mended):
    with pytest.raises(UsageError, match=said):
        read(text, {})
    assert len(read(mended, {}).items) == 2


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("a.parquet", "table .* as CSV"),
        ("a.tar.gz", "packed folder"),
        ("a.h5", "one .npz, as train_images"),
        ("a.xls", "as .xlsx"),
        ("a.csv.gz", "no gzip file"),
    ],
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(tmp_path, name, said):
    (tmp_path / name).write_text("something")
    with pytest.raises(UsageError, match=said):
        open_data(tmp_path / name, DataOptions(label_column="label"))


def advised_data(source, **options):
    with pytest.raises(UsageError) as refusal:
        open_data(source, DataOptions(**options))
    named = next(word for word in str(refusal.value).split() if word.startswith(str(source)))
    return open_data(named.rstrip("."), DataOptions(**options))


def test_a_folder_leads_to_the_table_or_the_archive_in_it(tmp_path):
    (write_images(tmp_path / "one", "a.png", "b.png") / "train.csv").write_text(GOOD)
    assert len(advised_data(tmp_path / "one", label_column="label").items) == 2
    (tmp_path / "two").mkdir()
    np.savez(tmp_path / "two/d.npz", test_images=np.zeros((3, 20, 20)), test_labels=[0, 1, 0])
    assert len(advised_data(tmp_path / "two").items) == 3


def test_the_advice_on_an_archive_works(tmp_path):
    np.savez(path := tmp_path / "d.npz", images=np.zeros((2, 20, 21, 22)), labels=np.ones((2, 3)))
    with pytest.raises(UsageError, match="--output a number from 0 to 2"):
        open_data(path, DataOptions(output="Mass"))
    with pytest.raises(UsageError, match=r"holds volumes .* --size 20x21x22"):
        open_data(path, DataOptions(output="2"))
    assert len(open_data(path, DataOptions(output="2"), volumes=True).items) == 2


def test_rounded_ids_in_folders_names_need_not_be_patients(tmp_path):
    write_images(tmp_path, "x/1.2E+11/a.png", "y/7/b.png")
    with pytest.raises(UsageError, match="--group none"):
        open_data(tmp_path, DataOptions(group="folder"))
    assert [item.group for item in open_data(tmp_path, DataOptions(group="none")).items] == [
        None
    ] * 2
