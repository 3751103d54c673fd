import pytest

from heatproof.data.items import Item
from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.errors import UsageError

ITEMS = [Item(name, f"/data/{name}") for name in ("a/1.png", "a/2.png", "b/2.png")]


def read(tmp_path, text, classes=("cat", "dog")):
    (tmp_path / "p.csv").write_text(text)
    return ProbabilityFile(tmp_path / "p.csv").by_image(ITEMS, classes, [["n01"], ["n02"]])


@pytest.mark.parametrize(
    "text",
    [
        "image,cat,dog\na/1.png,0.25,0.75\nother.png,1,0\n",
        ",Dog,label,Cat,path\n0,0.75,dog,0.25,data/a/1.png\n",
        "id;prob_cat;prob_dog\n1;0,25;0,75\n",
        "image,n02,n01\n1.png,0.75,0.25\n",
        "image,p_0,p_1\n1.png,0.25,0.75\n",
        "image,cat\n1.png,0.25\n",
        "image,probability\n1.png,0.75\n",
    ],
)
def test_probabilities_come_in_the_models_order(tmp_path, text):
    assert {name: list(p) for name, p in read(tmp_path, text).items()} == {"a/1.png": [0.25, 0.75]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,cat,dog\n1.png,2.5,-1\n", "line 2.*softmax"),
        ("image,cat,dog\n1.png,0.9,0.9\n", "sum to 1"),
        ("image,cat,dog\n1.png,nan,1\n", "not a number"),
        ("image,cat,dog\n2.png,0,1\n", "could be a/2.png, b/2.png"),
        ("image,cat,dog\n9.png,0,1\n", "no row names"),
        ("image,cat,dog\n1.png,0,1\n1.png,1,0\n", "line 3.*different"),
        ("image,dog,score\n1.png,1,0.7\n", "'dog', 'score'"),
        ("image,fox,owl\n1.png,0,1\n", "no column for the class 'cat'"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("header", ["crane,dog,crane", "crane (0),dog,crane (2)", "0,1,2"])
@pytest.mark.parametrize("classes", [("crane", "dog", "crane"), ("crane (0)", "dog", "crane (2)")])
def test_class_names_that_repeat(tmp_path, header, classes):
    found = read(tmp_path, f"image,{header}\n1.png,0.1,0.2,0.7\n", classes)
    assert list(found["a/1.png"]) == [0.1, 0.2, 0.7]


def test_one_column_serves_two_classes_only(tmp_path):
    with pytest.raises(UsageError, match="'owl'"):
        read(tmp_path, "image,cat,dog\n1.png,0,1\n", ("cat", "dog", "owl"))
