import json

import pandas as pd
from sample_index import index_of, random_index, resaved, texture

from heatproof.analyses.check.checks import check_data
from heatproof.data.facts import describe
from heatproof.data.sources import open_data


def test_planted_faults():
    index = index_of(
        ("a.png", texture(0), "cat", "test", "p9"),
        ("b.png", texture(0), "cat", "train", "p1"),
        ("c.png", resaved(texture(0)), "cat", "test", None),
        ("d.png", texture(1), "dog", "test", "p1"),
        ("e.png", texture(2), "cat", "train", None),
        ("f.png", texture(2), "dog", "train", None),
        ("g.png", texture(3), "owl", "test", "p8"),
        ("h.png", texture(3), None, "val", "p7"),
    )
    result = check_data(index, seed=0)
    summary = json.loads(json.dumps(result.summary))
    assert (summary["images"], summary["distinct"], summary["near_copies"]) == (8, 5, 1)
    assert summary["leaked"] == {"exact": 1, "near": 1, "group": 1}
    assert (summary["conflicts"], summary["shared_held_out"]) == (2, 2)
    assert summary["classes_not_in_training"] == ["owl"]
    assert result.table["leak"].tolist() == ["exact", None, "near", "group", *[None] * 4]
    assert result.table["id"][result.table["keep"]].tolist() == ["b.png", "g.png", "h.png"]
    assert list(result.pairs.itertuples(index=False, name=None)) == [
        ("b.png", "a.png", "exact", True, False),
        ("b.png", "c.png", "near", True, False),
        ("e.png", "f.png", "exact", False, True),
        ("g.png", "h.png", "exact", True, False),
    ]
    texts = {finding["kind"]: finding["text"] for finding in summary["findings"]}
    assert texts["exact_leak"] == "1 of 5 held-out images has the same pixels as a training image."
    assert texts["imbalance"].endswith("cat, has 4 images and the smallest, owl, has 1.")
    assert ".png" not in str(summary) and "p1" not in str(summary)
    again = check_data(index[result.table["keep"]], seed=0).summary
    assert (again["leaked"], again["conflicts"]) == ({"exact": 0, "near": 0, "group": 0}, 0)


def test_what_cannot_be_checked_is_null():
    alone = check_data(index_of(("a", texture(0))), seed=0)
    assert alone.summary["leaked"] == {"exact": None, "near": None, "group": None}
    assert alone.summary["findings"] == [] and alone.pairs.empty
    split = random_index(4).assign(split=["train", "val"] * 2)
    assert check_data(split, seed=0).summary["leaked"] == {"exact": 0, "near": 0, "group": None}


def test_identical_images_make_one_pair_each():
    result = check_data(random_index(500).assign(pixel_hash="0", detail=bytes(512)), seed=0)
    assert (len(result.pairs), result.summary["blank"]) == (499, 500)


def summary_of(folder):
    data = open_data(folder)
    rows = [
        {"id": i.id, "label": i.label, "split": i.split, "group": None, **describe(data.read(i))}
        for i in data.items
    ]
    return check_data(pd.DataFrame(rows), seed=0).summary


def test_brain_mri(real_data):
    summary = summary_of(real_data / "brain-mri")
    assert (summary["images"], summary["distinct"], summary["leaked"]["exact"]) == (3264, 2870, 251)
    top = summary["metadata"][0]
    assert (top["feature"], top["class"], top["level"]) == ("size", "no_tumor", "serious")


def test_cats_and_dogs_raise_no_alarm(real_data):
    assert summary_of(real_data / "cats-dogs")["findings"] == []
