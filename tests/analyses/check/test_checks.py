import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sample_index import index_of, random_index, resaved, texture

from heatproof.analyses.check.work import check_data
from heatproof.data.copies.related import relate
from heatproof.data.facts import describe
from heatproof.data.sources import open_data
from heatproof.files import plain


def summary_of(index):
    return plain(check_data(index, seed=0)[0])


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
    check, table, pairs = check_data(index, seed=0)
    summary = plain(check)
    assert (summary["images"], summary["distinct"], summary["near_copies"]) == (8, 5, 1)
    assert summary["leaked"] == {"exact": 1, "near": 1, "group": 1}
    assert (summary["conflicts"], summary["shared_held_out"]) == (2, 2)
    assert summary["classes_not_in_training"] == ["owl"]
    assert table["leak"].tolist() == ["exact", None, "near", "group", *[None] * 4]
    assert table["id"][table["keep"]].tolist() == ["b.png", "g.png", "h.png"]
    assert list(pairs.itertuples(index=False, name=None)) == [
        ("b.png", "a.png", "exact", True, False),
        ("b.png", "c.png", "near", True, False),
        ("e.png", "f.png", "exact", False, True),
        ("g.png", "h.png", "exact", True, False),
    ]
    texts = {finding["kind"]: finding["text"] for finding in summary["findings"]}
    assert summary["leaked_images"] == 3
    assert texts["exact_leak"].startswith("3 of 5 held-out images are leaked. Of these, 1 has the")
    assert texts["near_leak"].startswith("Of the 3 leaked held-out images, 1 has a near copy")
    assert texts["imbalance"].endswith("cat, has 4 images and the smallest, owl, has 1.")
    assert ".png" not in str(summary) and "p1" not in str(summary)
    again = summary_of(index[table["keep"]])
    assert (again["leaked"], again["conflicts"]) == ({"exact": 0, "near": 0, "group": 0}, 0)


def test_what_cannot_be_checked_is_null():
    alone, _, pairs = check_data(index_of(("a", texture(0))), seed=0)
    assert plain(alone.leaked) == {"exact": None, "near": None, "group": None}
    assert alone.leaked_images is None
    assert alone.findings == [] and pairs.empty
    split = random_index(4).assign(split=["train", "val"] * 2)
    assert summary_of(split)["leaked"] == {"exact": 0, "near": 0, "group": None}


def test_identical_images_make_one_pair_each():
    assert len(check_data(random_index(500).assign(pixel_hash="0"), seed=0)[2]) == 499


def test_a_related_index_is_not_searched_again():
    index = index_of(("a", texture(0), "x", "train"), ("b", resaved(texture(0)), "x", "test"))
    first, again = (check_data(i, seed=0) for i in (index, relate(index).drop(columns="detail")))
    assert first[0] == again[0] and first[2].equals(again[2])


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("shades", [[0], [9], [0, 1, 3]])
def test_blank_slices_relate_nobody(shades, grouped):
    empty = Image.fromarray(np.resize(np.uint8(shades), (32, 32)))
    rows = [
        (f"{p}-{n}", image, f"c{p % 2}", "train" if p < 8 else "test", f"p{p}" if grouped else None)
        for p in range(12)
        for n, image in enumerate([texture(p), empty])
    ]
    index = relate(index_of(*rows))
    check, _, pairs = check_data(index, seed=0)
    assert index["unit"].nunique() == (12 if grouped else 24)
    assert (check.leaked_images, check.conflicts, check.blank) == (0, 0, 12)
    assert [finding.kind for finding in check.findings] == ["blank"]
    assert pairs.empty


def test_chained_patients_do_not_hide_a_site():
    patient = np.arange(400) // 4
    index = random_index(400).assign(group=patient.astype(str), label=(patient % 2).astype(str))
    index["column:site"] = np.where((patient % 2 == 0) ^ (patient % 20 < 2), "A", "B")
    # Each patient's last image is the first of the next.
    index.loc[3:398:4, "pixel_hash"] = index["pixel_hash"][4::4].to_numpy()
    summary = summary_of(index)
    top = summary["metadata"][0]
    assert (top["feature"], top["level"]) == ("column:site", "serious")
    assert top["class_balanced_accuracy"] == pytest.approx(0.9)
    assert summary["chains"] == [{"split": None, "groups": 100, "units": 1}]
    assert "chained" in {finding["kind"] for finding in summary["findings"]}


def test_a_class_of_copies_is_said_to_be_untested():
    index = random_index(40)
    index.loc[index["label"] == "c1", "pixel_hash"] = "0"
    [text] = [f["text"] for f in summary_of(index)["findings"] if "c1" in f["text"]]
    assert "too few" in text


def test_every_image_under_two_labels():
    index = random_index(30)
    twins = index.assign(id=index["id"] + "2", label=index["label"].map({"c0": "c1", "c1": "c0"}))
    summary = summary_of(pd.concat([index, twins]))
    assert summary["conflicts"] == 60
    assert {finding["kind"] for finding in summary["findings"]} == {"conflict", "duplicates"}


def summary_of_folder(folder, wanted=""):
    data = open_data(folder)
    rows = [
        {"id": i.id, "label": i.label, "split": i.split, "group": None, **describe(data.read(i))}
        for i in data.items
        if re.search(wanted, i.id)
    ]
    return summary_of(pd.DataFrame(rows))


def test_brain_mri(real_data):
    folder, wanted = real_data / "brain-mri", r"[05]\)"
    summary, training, held_out = summary_of_folder(folder, wanted), [], []
    for item in open_data(folder).items:
        if re.search(wanted, item.id):
            pixels = hash(Image.open(item.path).convert("RGB").tobytes())
            (training if item.split == "train" else held_out).append(pixels)
    assert summary["images"] == len(training + held_out)
    assert summary["distinct"] == len({*training, *held_out})
    assert summary["leaked"]["exact"] == sum(pixels in training for pixels in held_out) > 0
    top = summary["metadata"][0]
    assert (top["feature"], top["class"], top["level"]) == ("size", "no_tumor", "serious")


def test_cats_and_dogs_raise_no_alarm(real_data):
    summary = summary_of_folder(real_data / "cats-dogs", r"\D\d*[04]\.jpg")
    # dog.74.jpg and dog.180.jpg are one photo, framed a little differently.
    assert [finding["kind"] for finding in summary["findings"]] == ["duplicates"]
    assert (summary["near_copies"], summary["leaked_images"]) == (1, 0)
