import pytest

from heatproof.errors import UsageError
from heatproof.task import Task, positive_by_name


def task(*classes, **told):
    return Task.of_classes(classes, lambda name, _: classes.index(name), **told)


@pytest.mark.parametrize(
    ("positive", "other"),
    [
        ("cancer", "healthy"),
        ("PNEUMONIA", "NORMAL"),
        ("malignant", "benign"),
        ("benign", "normal"),
        ("glioma", "no_tumor"),
        ("glioma", "notumor"),
        ("1", "0"),
        ("1.0", "0.0"),
        ("yes", "no"),
        ("True", "False"),
        ("0_covid", "1_Normal"),
        ("MildDemented", "NonDemented"),
        ("Parasitized", "Uninfected"),
        ("fractured", "nonfractured"),
        ("not healthy", "healthy"),
        ("unhealthy", "healthy"),
        ("non-Hodgkin", "healthy_control"),
        ("HER2 positive", "HER2-negative"),
    ],
)
def test_the_names_tell_the_positive_class_in_either_order(positive, other):
    assert positive_by_name([positive, other]) == 0
    assert positive_by_name([other, positive]) == 1


@pytest.mark.parametrize(
    "classes",
    [
        ("melanoma", "nevus"),
        ("1", "2"),
        ("nodule", "mass"),
        ("normal pressure hydrocephalus", "atrophy"),
        ("triple negative", "luminal"),
        ("healthy", "control"),
        ("cancer", "healthy", "cyst"),
    ],
)
def test_position_tells_nothing(classes):
    assert task(*classes).positive is None


def test_the_user_comes_before_the_names_and_those_before_a_single_logit():
    assert task("cancer", "healthy", positive_class="healthy").positive == 1
    assert task("cancer", "healthy", negative_classes=["cancer"]).positive == 1
    assert task("cancer", "healthy", lone_output=1).positive == 0
    assert task("melanoma", "nevus", lone_output=1).positive == 1
    assert task("not normal", "normal", lone_output=1, finding=True).positive == 1


@pytest.mark.parametrize(
    ("classes", "told", "words"),
    [
        ("ab", {"threshold": 0.3}, "for 'a' or for 'b'.*--positive-class"),
        ("abc", {"threshold": 0.3}, "needs two classes"),
        ("abc", {"positive_class": "a"}, "for two classes"),
        ("ab", {"positive_class": "a", "negative_classes": ["a"]}, "both"),
    ],
)
def test_what_cannot_be_settled_is_asked(classes, told, words):
    with pytest.raises(UsageError, match=words):
        task(*classes, **told)


def test_a_summary_gives_the_task_back_and_an_old_one_what_the_names_tell():
    told, model = task("a", "b", negative_classes=["b"], threshold=0.2), {"classes": ["a", "b"]}
    assert Task.of_summary({"model": model, "task": told.fields()}) == told
    assert Task.of_summary({"model": {"classes": ["cancer", "healthy"]}}).positive == 0
