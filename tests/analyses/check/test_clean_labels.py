import numpy as np
import pytest
from sample_files import write_images, write_nifti

from heatproof.analyses.check.clean_labels import label_file
from heatproof.data.labels.label_files import WITHOUT_LEAKS
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data


def cleaned(source, root, leaked, **options):
    """The file's lines, once it has read back as the same items with nothing skipped."""
    data = open_data(source, DataOptions(**options))
    file = root.parent / WITHOUT_LEAKS
    file.write_bytes(label_file(data, leaked))
    again = open_data(file, DataOptions(**{**options, "images": str(root)}))
    assert again.items == [item for item in data.items if item.id not in leaked]
    assert not again.skipped and all(n in data.notes or "the column" in n for n in again.notes)
    return file.read_text("utf-8-sig").splitlines()


@pytest.fixture
def root(tmp_path):
    write_images(tmp_path / "data", "cat/a.png", "cat/b.png", "dog/-c.png", "dog/d.png")
    return tmp_path / "data"


def test_every_column_and_cell_stays(root):
    (root / "labels.csv").write_text(
        "File;dx;set;patient;note;note;Edema\na;cat;train_set;1.0;=1+1;x,y;-1\n"
        "b;cat;test_set;1;;;0\n-c;dog;test_set;007;;z;\n"
    )
    assert cleaned(root / "labels.csv", root, {"cat/b.png"}) == [
        "File,dx,set,patient,note,note,Edema",
        'a,cat,train_set,1.0,\'=1+1,"x,y",-1',
        "'-c,dog,test_set,007,,z,",
    ]


def test_folders_get_made_up_columns(root):
    assert cleaned(root, root, {"cat/a.png"})[:2] == ["image,label", "cat/b.png,cat"]


@pytest.mark.parametrize(
    ("train", "test", "header"),
    [
        ("cat/a.png\ndog/d.png", "cat/a.png\ncat/b.png", "image,split,label"),
        ("cat/a.png 0\ndog/d.png 1", "cat/a.png 0\ncat/b.png 0", "image,label,split"),
        ("file,dx,age\na,0,7\nd,1,8", "image,class\na,0\nb,0", "image,class,split,age"),
    ],
)
def test_split_lists_become_one_file(root, train, test, header):
    (root / "train.txt").write_text(train)
    (root / "test.txt").write_text(test)
    lines = cleaned(root, root, {"cat/a.png (test)"}, images=str(root))
    assert (lines[0], len(lines)) == (header, 4)


def test_a_volume_that_loses_a_slice_is_listed_by_slice(root):
    for name in "vw":
        write_nifti(root / f"{name}.nii.gz", np.arange(48.0).reshape(4, 4, 3))
    (root / "labels.csv").write_text("image,label\nv,x\nw,y\n")
    lines = cleaned(root / "labels.csv", root, {"w.nii.gz#1"})
    assert lines[1:] == ["v,x", "w.nii.gz#0,y", "w.nii.gz#2,y"]
