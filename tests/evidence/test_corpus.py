"""Every command means the same by "related" and by "seen in training"."""

import shutil

import pandas as pd
import pytest
import toy
from PIL import Image
from toy import QUIET

import heatproof as hp
from heatproof.cli.conditions import Condition
from heatproof.data.copies.related import history


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Of 30 validation images, 4 are copies of training images and 2 are enlarged ones."""
    root = tmp_path_factory.mktemp("leaky")
    toy.write(root / "train", 40)
    toy.write(root / "val", 8, seed=1)
    for number, path in enumerate(sorted(root.glob("train/red/*"))[:6]):
        if number < 4:
            shutil.copy(path, root / f"val/red/copy-{number}.png")
        else:
            Image.open(path).resize((64, 64), Image.BICUBIC).save(
                root / f"val/red/big-{number}.png"
            )
    return root


def leakage(run):
    return {e["value"]: e["images"] for e in run.summary["classification"]["slices"]}


@pytest.mark.parametrize("options", [{"limit": 5}, {"preset": "quick"}])
@pytest.mark.parametrize("model", [None, toy.classifier()])
def test_no_cap_hides_a_leak(data, tmp_path, monkeypatch, options, model):
    monkeypatch.setattr("heatproof.evidence.corpus.QUICK_IMAGES", 5)
    check = hp.audit(data, model, out=tmp_path, only="check", **options, **QUIET).summary["check"]
    assert (check["images"], check["leaked"]["exact"], check["leaked_images"]) == (150, 4, 6)


def test_the_check_the_accuracy_the_review_and_the_page_count_the_same_leaks(data, tmp_path):
    options = {"passes": 2, "dropout": 0.05, "progress": False}
    alone = hp.audit(data, toy.classifier(), out=tmp_path / "a", only="uncertainty", **options)
    both = hp.audit(data, toy.classifier(), out=tmp_path / "b", only="check", progress=False)
    assert leakage(alone) == leakage(both) == {"leaked": 6, "unseen": 24}
    assert both.summary["check"]["leaked_images"] == 6
    review = hp.review(alone, out=tmp_path / "c", report=False).summary["review"]
    assert (review["left_out"]["leaked"], review["calibration_images"]) == (6, 24)
    answer = (both.path / "summary.md").read_text()
    assert "6 of 30 validation images have a copy in training" in answer
    assert "on 24 validation images" in answer


def test_what_was_not_compared_with_the_training_images_is_not_unseen(data, tmp_path):
    quick = {"size": 32, "epochs": 1, "pretrained": False, "progress": False}
    model = hp.train(data, "test_byobnet", out=tmp_path / "model", **quick)
    run = hp.audit(data, model, out=tmp_path / "run", only="explain", **QUIET)
    assert leakage(run) == {"leaked": 4, "unchecked": 26}
    for text in ("check.leaked.exact>9", "classification.slices.unseen.accuracy<0"):
        assert "not a number that this run measured" in Condition.parse(text).failure(run.summary)


def test_near_copies_are_one_unit_and_never_share_the_mosaics(data, tmp_path):
    options = {"only": "focus", "split": "all", "mosaics_per_class": 30, **QUIET}
    run = hp.audit(data, toy.classifier(), out=tmp_path, **options)
    units = run.table("predictions").set_index("id")["unit"]
    assert units.nunique() == 144
    tiles = pd.unique(run.table("mosaics").filter(like="tile_").to_numpy().ravel())
    assert units[tiles].is_unique


def test_images_that_chose_the_epoch_count_as_training_for_the_test_split_alone():
    rows = [
        # pixels, copy set, the data's split, the model's, seen, leak
        ("a", 0, "train", "train", "train", None),
        ("b", 1, "train", "val", "val", None),
        ("c", 0, "train", "val", "val", "near"),
        ("b", 1, "test", "test", "val", "exact"),
        ("d", 1, "test", "test", None, "near"),
        ("e", 2, "test", "test", None, None),
        ("elsewhere", 3, "test", "test", "train", "exact"),
    ]
    names = ["pixel_hash", "copy_set", "split", "model", "seen", "leak"]
    table = pd.DataFrame(rows, columns=names).assign(blank=False, group=None)
    record = table.dropna(subset="seen")[["pixel_hash", "seen"]].rename(columns={"seen": "split"})
    found = history(table, table["model"], record)
    for name in ("seen", "leak"):
        assert found[name].fillna("").tolist() == table[name].fillna("").tolist()
