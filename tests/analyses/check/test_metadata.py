import numpy as np
import pytest
from sample_index import random_index

from heatproof.analyses.check.metadata import metadata_shortcuts
from heatproof.data.copies.related import relate
from heatproof.files import plain


def scores(index, sets=None):
    related = relate(index) if sets is None else relate(index).assign(copy_set=sets)
    return {record.feature: plain(record) for record in metadata_shortcuts(related, 0)}


def test_a_planted_rule_scores_what_arithmetic_says():
    index = random_index(400, classes=4)
    # Four in five of c2, and no other image, come from site B.
    index["column:site"] = np.where((index["label"] == "c2") & (index.index >= 80), "B", "A")
    site = scores(index)["column:site"]
    assert site["class_balanced_accuracy"] == pytest.approx((0.8 + 1) / 2)
    assert site["balanced_accuracy"] == pytest.approx((0.8 + 3 * (1 / 3)) / 4)
    assert (site["class"], site["chance"], site["level"]) == ("c2", 0.25, "serious")


@pytest.mark.parametrize(
    ("column", "values", "features"),
    [
        ("width", np.arange(900, 1050), {"size", "shape"}),
        ("format", "JPEG", {"format"}),
        ("colour", True, {"mode"}),
        ("border", np.linspace(2, 3, 150), {"border"}),
        ("column:age", [str(60 + n / 10) for n in range(150)], {"column:age"}),
    ],
)
def test_each_feature_is_found_and_no_other(column, values, features):
    index = random_index(300)
    index["column:age"] = [str(n / 10) for n in range(300)]
    index.loc[index["label"] == "c1", column] = values
    assert {name for name, r in scores(index).items() if r["level"] == "serious"} == features


@pytest.mark.parametrize("by", ["group", "copies"])
def test_memorising_a_patient_or_a_copy_does_not_count(by):
    index = random_index(600)
    patient = np.arange(600) % 60
    index["column:device"] = patient.astype(str)
    assert scores(index)["column:device"]["class_balanced_accuracy"] == 1
    apart = scores(index.assign(group=patient)) if by == "group" else scores(index, patient)
    assert apart["column:device"]["class_balanced_accuracy"] == 0.5


@pytest.mark.parametrize(("count", "classes"), [(12, 2), (60, 2), (600, 100)])
def test_luck_raises_no_alarm(count, classes):
    for seed in range(5):
        records = scores(random_index(count, classes, seed)).values()
        assert [record["level"] for record in records] == [None] * 6


def test_too_little_data_is_not_scored():
    assert scores(random_index(8)) == scores(random_index(50, classes=1)) == {}
