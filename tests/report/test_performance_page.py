"""What a reader sees of performance, and what a paper gets."""

import re

import numpy as np
import pandas as pd
import pytest
from answers import reply
from browsing import follow
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from toy import QUIET

import heatproof as hp
from heatproof.analyses.performance.misses import missed
from heatproof.evidence.figures import figure_without_leaks
from heatproof.report.page import Harm
from heatproof.report.questions import PERFORMANCE
from heatproof.stats import wilson
from heatproof.task import Task

CLASSES = np.array(["benign", "malignant", "normal"])
DRAWN = ("subgroups-2", "roc")


def evaluate(root, labels, predictions, **options):
    images = {"image": [f"{at}.png" for at in range(len(labels["label"]))]}
    pd.DataFrame(images | labels).to_csv(root / "labels.csv", index=False)
    pd.DataFrame(images | predictions).to_csv(root / "p.csv", index=False)
    options |= {"predictions": root / "p.csv", "out": root / "run", **QUIET}
    return hp.audit(root / "labels.csv", only="evaluate", **options)


@pytest.fixture(scope="module")
def breast(tmp_path_factory, no_paper_figures):
    """Of 220 benign, 99 malignant and 81 normal images, it errs on 0, 33 and 50. The 33 are all of
    site B's malignant ones. Each `reader` has ten images."""
    truth = np.repeat([0, 1, 2], [220, 99, 81])
    called, site = truth.copy(), np.where(np.arange(400) % 3, "A", "B")
    called[220:253], called[319:369] = 0, 0
    site[220:319] = np.repeat(["B", "A"], [33, 66])
    sure = np.linspace(0.9, 0.5, 400)[:, None]
    chances = np.where(np.eye(3)[called], sure, (1 - sure) / 2)
    labels = {"label": CLASSES[truth], "site": site, "reader": [f"r{n % 40}" for n in range(400)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "heatproof.analyses.performance.paper._drawn",
            lambda chart: no_paper_figures(chart) if chart.name in DRAWN else None,
        )
        predictions = dict(zip(CLASSES, chances.T, strict=True))
        root = tmp_path_factory.mktemp("breast")
        run = evaluate(root, labels, predictions, columns=["site", "reader"])
    return run, run.write_report()


def test_missed_cancers_lead_and_every_one_is_listed_surest_first(breast, visit):
    page = visit(breast[1])
    cards = page.locator(".card h3").all_inner_texts()
    assert cards[0] == "The model misses 33 of 99 malignant cases."
    assert "normal" not in cards[1]
    assert (
        "The model gets 50 of 81 normal cases wrong." in page.locator("#performance").text_content()
    )
    follow(page.locator(".card a.to-cases").first)
    listed = page.locator("#case-list button").evaluate_all("all => all.map(one => one.title)")
    assert listed == [f"{at}.png" for at in range(220, 253)]


def test_each_measure_has_its_own_baseline_and_the_sample_is_named(breast, visit):
    text = visit(breast[1]).locator("#performance .answer").first.inner_text()
    balanced = (1 + 66 / 99 + 31 / 81) / 3
    assert re.search(
        rf"accuracy is {balanced:.1%} \(.*?\) on 400 images; guessing gets 33.3%", text
    )
    assert re.search(
        rf"is {317 / 400:.1%} \(.*?\); always naming the commonest class gets 55.0%", text
    )


def test_a_gap_s_link_lands_on_its_figure_and_small_groups_take_one_sentence(breast, visit):
    run, report = breast
    gap = next(one for one in reply(run, PERFORMANCE).actions if one.picture == "subgroup-1")
    page = visit(report)
    follow(page.locator(".card", has_text="where site is “B”").locator("a.to-evidence"))
    chart = page.locator("#figure-subgroup-1")
    assert 0 <= chart.bounding_box()["y"] < 300
    assert f"{gap.quantity:interval}" in chart.text_content()
    assert set(run.table("subgroup_errors")["id"]) == {f"{at}.png" for at in range(220, 253)}
    text = page.locator("#performance").text_content()
    assert "By reader: the groups are too small to tell" in text
    assert "r39" not in text


def test_a_paper_gets_each_group_s_row_and_figures_that_name_their_class(breast):
    paper = breast[0].path / "paper"
    rows = pd.read_csv(paper / "subgroups.csv").set_index(["Group", "Class"])
    assert rows.loc[("B", "malignant"), "Positive"] == 33
    assert re.fullmatch(r"0.000 \(0.000 to 0.104\)†", rows.loc[("B", "malignant"), "Sensitivity"])
    assert r"0.104)\dag{}" in (paper / "subgroups.tex").read_text()
    for name in DRAWN:
        assert "malignant" in (paper / f"{name}.svg").read_text(encoding="utf-8")
    assert pd.read_csv(paper / "performance.csv")["Calibration intercept"].iloc[-1] == "\N{EN DASH}"


@pytest.mark.parametrize(
    ("name", "found", "images", "is_missed"),
    [
        ("malignant", 66, 99, True),
        ("malignant", 85, 99, False),
        ("malignant", 7, 9, False),
        ("normal", 66, 99, False),
        ("normal", 40, 99, True),
    ],
)
def test_a_disease_is_held_to_more_than_its_absence(name, found, images, is_missed):
    task = Task("classes", tuple(CLASSES))
    assert any(missed(task, name, wilson(found / images, images), images)) == is_missed


def cohort(root, split, signal, **more):
    """The probabilities are calibrated wherever the `signal` is 4."""
    ill = np.arange(len(split)) % 2 == 1
    odds = 4 * (signal * (ill - 0.5) + np.random.default_rng(0).normal(size=len(ill)))
    labels = {"label": np.where(ill, "ill", "healthy"), "split": split, **more}
    return evaluate(root, labels, {"ill": expit(odds)}), ill, odds


@pytest.mark.parametrize("signal", [4, 1.5])
def test_a_sound_model_has_no_action_until_it_does_worse_on_an_external_split(tmp_path, signal):
    split = np.repeat(["test", "external_test"], 300)
    found = reply(cohort(tmp_path, split, np.where(split == "test", 4, signal))[0], PERFORMANCE)
    if signal == 4:
        assert (found.status, found.actions) == ("info", [])
    else:
        [worse] = (one for one in found.actions if one.picture == "splits")
        assert worse.sentence.startswith(
            "The model does worse on the external_test images: AUROC 0.8"
        )
        assert worse.harm == Harm.MISSED


def test_figures_without_leaks_stand_beside_the_others_and_each_has_one_interval(
    tmp_path, visit, no_charts
):
    split, patient = np.repeat(["train", "test"], [20, 60]), np.r_[:20, :60]
    run, ill, odds = cohort(tmp_path, split, np.where(patient < 20, 4, 1), patient=patient)
    figure = figure_without_leaks(run.summary)
    assert figure.estimate.mean == pytest.approx(roc_auc_score(ill[40:], odds[40:]))
    assert figure.baseline.estimate.mean == pytest.approx(roc_auc_score(ill[20:], odds[20:]))
    text = visit(run.write_report()).locator("#performance").text_content()
    assert f"With the leaked images, AUROC is {figure.baseline}." in text
    assert "20 of 60 test images have leaked" in text
    quoted = re.findall(rf"{figure} \(.*?\)", text)
    assert len(quoted) > 1 and set(quoted) == {f"{figure:interval}"}
    whole = run.summary["performance"]["test"]
    assert whole["auroc"] == whole["ill"]["auroc"]
    assert whole["calibration_intercept"]["estimate"] is None
