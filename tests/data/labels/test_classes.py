import pytest

from heatproof.data.labels.classes import distinct_names, match_classes
from heatproof.errors import UsageError


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["dog"], ["cat", "dog"], [1]),
        (["No_Tumor", "GLIOMA"], ["glioma", "no tumor"], [1, 0]),
        (["1", "2", "10"], ["1", "10", "2"], [0, 2, 1]),
        (["2", "0.0"], ["a", "b", "c"], [2, 0]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["0.0", "1.0"], ["0", "1"], [0, 1]),
        (["0,0", "1.000000e+00"], ["1", "0"], [1, 0]),
        (["-1.0", "1.0"], ["-1", "1"], [0, 1]),
        (["TRUE", "FALSE"], ["True", "False"], [0, 1]),
        (["True", "False"], ["0", "1"], [1, 0]),
        (["True", "False"], ["benign", "malignant"], [1, 0]),
        (["yes", "no"], ["1", "0"], [0, 1]),
        (["yes", "no"], ["tumor", "no_tumor"], [0, 1]),
        (["Y", "N"], ["negative", "positive"], [1, 0]),
    ],
)
def test_by_name_or_number(labels, classes, expected):
    assert match_classes(labels, classes) == dict(zip(labels, expected, strict=True))


def test_by_alias_where_names_repeat():
    classes, aliases = ["crane", "crane"], [["n02012849"], ["n03126707"]]
    assert match_classes(["n03126707"], classes, aliases) == {"n03126707": 1}
    with pytest.raises(UsageError, match="several"):
        match_classes(["crane"], classes, aliases)


@pytest.mark.parametrize("classes", [["crane", "dog", "crane"], ["crane (0)", "dog", "crane (2)"]])
def test_a_name_that_repeats(classes):
    assert distinct_names(classes) == ["crane (0)", "dog", "crane (2)"]
    labels = {"dog": 1, "2": 2, "crane (0)": 0}
    assert match_classes(labels, classes) == labels
    with pytest.raises(UsageError, match=r"'crane' names several.*\(0, 2\)"):
        match_classes(["crane", "dog"], classes)


def test_distinct_names_never_collide():
    assert len(set(distinct_names(["a", "a", "a (0)"]))) == 3


def test_one_truth_value_with_unnamed_outputs():
    assert match_classes(["True"], ["0", "1"], named=False) == {"True": 1}


def test_unnamed_outputs_take_image_folder_order_only_if_counts_agree():
    outputs = ["0", "1", "2"]
    assert match_classes(["2", "10", "1"], outputs, named=False) == {"1": 0, "10": 1, "2": 2}
    assert match_classes(["2", "0"], outputs, named=False) == {"0": 0, "2": 2}
    with pytest.raises(UsageError, match=r"2 classes.*3 unnamed.*--classes"):
        match_classes(["cat", "dog"], outputs, named=False)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["cat", "dgo"], ["cat", "dog"]),
        (["1", "2"], ["a", "b"]),
        (["0"], ["5", "7"]),
        (["True"], ["a", "b", "c"]),
        (["N", "Y"], ["a", "b"]),
        (["a", "1"], ["a", "b"]),
    ],
)
def test_never_by_position(labels, classes):
    with pytest.raises(UsageError, match="no class for"):
        match_classes(labels, classes)
