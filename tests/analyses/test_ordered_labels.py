"""Shortcuts, checks, comparisons and repairs where the label is a number or a grade."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from answers import answer
from PIL import Image
from scipy.special import expit
from sklearn.metrics import cohen_kappa_score
from torch import nn
from toy import QUIET

import heatproof as hp
from heatproof.analyses.check.numbers import look_like_numbers
from heatproof.errors import UsageError
from heatproof.report.questions import SHORTCUTS

COUNT = 160
RANDOM = np.random.default_rng(0)
IDS = [f"{number}.png" for number in range(COUNT)]
AGE = RANDOM.uniform(20, 80, COUNT).round(1)
AT_A = RANDOM.random(COUNT) < expit((AGE - 50) / 12)
SITE = np.where(AT_A, "a", "b")
SOUND = 50 + 0.7 * (AGE - 50) + RANDOM.normal(0, 3, COUNT)
BIASED = SOUND + 8 * AT_A
GRADES = ["none", "mild", "moderate", "severe"]


def grade(values):
    return np.digitize(values, [35, 50, 65])


def evaluated(root, name, labels, predicted, **options):
    columns = {"image": IDS, "label": labels, "site": SITE, "age_months": 12 * AGE}
    pd.DataFrame(columns).to_csv(root / f"{name}-labels.csv", index=False)
    pd.DataFrame({"image": IDS, "prediction": predicted}).to_csv(root / f"{name}.csv", index=False)
    options |= {"only": "evaluate", "predictions": root / f"{name}.csv", "out": root / name}
    return hp.audit(root / f"{name}-labels.csv", **options, **QUIET)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By kind: the biased model's run, and the sound one's."""
    root, names = tmp_path_factory.mktemp("ordered"), np.array(GRADES)
    models, graded = {"biased": BIASED, "sound": SOUND}, {"task": "ordinal", "classes": GRADES}
    return {
        "number": [evaluated(root, n, AGE, own, task="regression") for n, own in models.items()],
        "grades": [
            evaluated(root, f"{n}-grades", names[grade(AGE)], names[grade(own)], **graded)
            for n, own in models.items()
        ],
    }


def site(run):
    return next(row for row in run.summary["shortcuts"] if row["attribute"] == "site")


@pytest.mark.parametrize("kind", ["number", "grades"])
def test_a_predictions_file_confirms_only_the_biased_model(runs, kind):
    biased, sound = runs[kind]
    assert site(biased)["confirmed"]
    assert not site(sound)["confirmed"]
    assert "repair" not in str(answer(biased, SHORTCUTS).actions)


def test_a_number_in_other_units_is_no_shortcut_and_no_search_is_claimed(runs):
    sound = runs["number"][1]
    [left] = sound.summary["attribute_search"]["not_tested"]
    assert (left["attribute"], left["reason"]) == ("age_months", "refines")
    text = answer(sound, SHORTCUTS).text
    assert "The pictures were not searched" in text
    assert "No shortcut was found" not in text


def test_a_page_for_sharing_keeps_the_order_of_ranges_and_not_their_ends(runs):
    biased = runs["number"][0]
    page = biased.write_report(no_images=True).read_text()
    assert re.search(r"range [234] or higher", page)
    assert not any(cell["class"] in page for cell in site(biased)["cells"])


def test_two_runs_of_a_number_are_paired(runs, tmp_path):
    run = hp.compare(*runs["number"], out=tmp_path / "out", report=False)
    [figures] = run.summary["performance"].values()
    gain = np.abs(SOUND - AGE).mean() - np.abs(BIASED - AGE).mean()
    assert figures["mae"]["difference"] == pytest.approx(gain)
    moved = run.table("moved")
    assert set(moved["id"][: AT_A.sum()]) == set(np.array(IDS)[AT_A])
    assert moved["difference"][0] == pytest.approx(-8)
    [change] = run.summary["shortcut_changes"]
    pulls = [site(one)["pull"] for one in runs["number"]]
    assert [change[side]["pull"] for side in ("first", "second")] == pulls


def test_two_runs_of_grades_are_paired(runs, tmp_path):
    run = hp.compare(*runs["grades"], out=tmp_path / "out", report=False)
    [figures] = run.summary["performance"].values()
    first, second = (
        cohen_kappa_score(grade(AGE), grade(own), weights="quadratic") for own in (BIASED, SOUND)
    )
    assert figures["kappa"]["difference"] == pytest.approx(second - first)
    moved = run.table("moved").set_index("id").loc[IDS]
    assert moved["difference"].tolist() == (grade(SOUND) - grade(BIASED)).tolist()


def test_runs_of_different_kinds_are_not_compared(runs, tmp_path):
    with pytest.raises(UsageError, match="the first predicts a number, and the second grades"):
        hp.compare(runs["number"][0], runs["grades"][0], out=tmp_path / "out")


@pytest.mark.parametrize(("kind", "name"), [("number", "a number"), ("grades", "grades")])
def test_repair_refuses_before_it_opens_anything(runs, tmp_path, kind, name):
    with pytest.raises(UsageError, match=f"classes and findings only, .* is of {name}"):
        hp.repair("no such data", "no such model", cues=runs[kind][0], out=tmp_path / "out")


def test_only_a_fraction_tells_that_many_labels_are_a_number():
    assert look_like_numbers(pd.Series(AGE.astype(str)))
    assert not look_like_numbers(pd.Series(np.arange(1000).astype(str)))
    assert not look_like_numbers(pd.Series(["0", "0.5", "1", "2"]))


def reads_red_and_blue():
    """The red level is the age, and site a's images are bluer."""
    colours, head = nn.Conv2d(3, 3, 1, bias=False), nn.Linear(3, 1, bias=False)
    colours.weight.data, head.weight.data = (
        torch.eye(3)[..., None, None],
        torch.tensor([[255.0, 0, 51]]),
    )
    return nn.Sequential(colours, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def write_images(root):
    """Two have a copy: one with its age spelt otherwise, and one with another age."""
    random = np.random.default_rng(1)
    for name, age, at_a in zip(IDS, AGE, AT_A, strict=True):
        pixels = random.normal((age, 128, 30 + 40 * at_a), (4, 40, 4), (16, 16, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name)
    table = pd.DataFrame({"image": IDS, "label": AGE.astype(str), "site": SITE})
    for name, age in {"0.png": f"{AGE[0]:.3f}", "1.png": str(AGE[1] + 30)}.items():
        (root / f"copy-{name}").write_bytes((root / name).read_bytes())
        table.loc[len(table)] = f"copy-{name}", age, "a"
    table.to_csv(root / "labels.csv", index=False)
    return root / "labels.csv"


def test_a_model_of_a_number_is_checked_and_tested(tmp_path):
    model = hp.Classifier(reads_red_and_blue(), task="regression", size=16, mean=0, std=1)
    labels, options = write_images(tmp_path), {"out": tmp_path / "run", **QUIET}
    run = hp.audit(labels, model, only=["check", "bias"], columns=["site"], **options)
    assert site(run)["confirmed"]
    assert site(run)["effect"] == pytest.approx(8, abs=1.5)
    assert "shortcut_search" in {entry["analysis"] for entry in run.summary["not_run"]}
    check, table = run.summary["check"], run.table("check")
    assert not check["classes"]
    assert check["spreads"][0]["least"] == AGE.min()
    assert set(table["id"][table["conflict"]]) == {"1.png", "copy-1.png"}
    assert "column:site" in {one["feature"] for one in check["metadata"] if one["level"]}
    with pytest.raises(UsageError, match="--words needs classes"):
        hp.audit(labels, model, only="bias", columns=["site"], words="a ruler", **options)
