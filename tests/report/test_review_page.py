"""A review as its reader meets it."""

import csv
import re

import pytest
from browsing import follow
from report_runs import copy_of

import heatproof as hp
from heatproof.analyses.review.page import PAGE
from heatproof.report.verdict import Verdict

SHIFT = {"verdict": "shifted", "reference_images": 48, "new_images": 30, "has_embeddings": False}
RARE = {"class": "ill", "share": 0.02, "log_odds": None, "worth": 9, "needed": 183}


def verdict(runs, **changes):
    summary = runs["review"].summary()
    summary["review"] |= changes
    return Verdict.of(PAGE.first_screen(summary))


def test_with_a_threshold_the_first_screen_has_the_promise_and_the_queue(visit, reports, runs):
    page, rows = visit(reports("review")), runs["review"].table("review")
    waiting = list(rows["id"][rows["review"]])
    screen = page.inner_text("#verdict")
    assert f"{1 - len(waiting) / 55:.0%} accepted, at most 15% wrong" in screen
    assert f"{len(waiting)} of 55 need a look" in screen
    assert "That includes 1 that the run skipped." in page.inner_text("#cases .answer")
    assert "Grad-CAM for the prediction, trusted" in page.inner_text("#verdict .maps")

    follow(page.locator("#cases a[href='#list=queue']").first)
    buttons = page.locator("#case-list button")
    assert buttons.evaluate_all("all => all.map(one => one.title)") == waiting
    page.select_option("#case-filters [name=list]", "all")
    with page.expect_download() as download:
        page.click("#case-download")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        verdicts = {row["image"]: row["verdict"] for row in csv.DictReader(file)}
    assert verdicts == {id: "needs a look" if id in waiting else "accepted" for id in rows["id"]}


def test_the_risk_chart_names_its_samples_and_ends_where_the_queue_does(visit, reports, runs):
    rows = runs["review"].table("review").dropna(subset="predicted")
    wrong, result = rows["label"] != rows["predicted"], runs["review"].summary()["review"]
    said = visit(reports("review")).inner_text("#figure-accepted-errors")
    assert f"reviewed images, {wrong.sum()} of {len(rows)} are wrong" in said
    assert re.search(rf"calibration images, \d+ of {result['calibration_images']} are wrong", said)
    _, queue, _, ring = hp.open_run(runs["review"].path).figure("accepted-errors").axes[0].lines
    assert queue.get_xydata()[-1] == pytest.approx([1, wrong.mean()])
    at = result["calibration_accepted"], result["calibration_errors"]
    assert at in runs["review"].table("thresholds").itertuples(index=False)
    assert ring.get_xydata()[0] == pytest.approx([at[0] / 48, at[1] / at[0]])


def test_a_map_in_the_queue_says_its_class_and_that_its_method_is_not_trusted(
    visit, runs, tmp_path, no_charts
):
    audit = runs["audit"].summary()["verdict"] | {"trusted": []}
    run = copy_of(runs["audit"], tmp_path / "run", verdict=audit)
    review = hp.review(run.path, max_error=0.15, out=tmp_path / "review")
    first = review.table("review").dropna(subset="predicted").iloc[0]
    page = visit(review.path / "report.html", f"#list=queue&case={first['id']}")
    assert "not a trusted method" in page.inner_text("#verdict .maps")
    tile = page.locator("#case-panels .tile", has_text="Grad-CAM").first.inner_text()
    assert f"Grad-CAM for {first['predicted']}" in tile and "Not a trusted method" in tile


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"shifted": True, "shift": SHIFT}, "clearly unlike the labelled ones"),
        ({"even_sample": True}, "lost the true mix"),
        ({"broken": {"accepted": 40, "errors": 17}}, "17 of 40 accepted"),
        ({"rise": {"class": "ill", "calibration": 0.1, "most": 0.3}}, "too much ill"),
        ({"max_missed": [RARE]}, "takes 183 labelled cases; there are 9"),
        ({"calibration_worth": 3, "needed": 59}, "takes 59 labelled images"),
        ({}, "cannot be held to 15% errors"),
    ],
)
def test_without_a_threshold_the_cause_comes_first(runs, changes, words):
    assert verdict(runs).actions == []
    cause, every = verdict(runs, threshold=None, to_review=55, **changes).actions
    assert words in cause.sentence and "55 images need a look" in every.sentence
    assert (cause.status == "serious") == ("shift" in changes)
    assert len(cause.sentence.split()) <= 14 and len(cause.todo.split()) <= 8


def test_the_line_on_missed_cases_is_of_a_disease(runs):
    missed = [
        {"class": name, "cases": 20, "share": share, "low": 0, "high": 0.4}
        for name, share in (("healthy", 0.2), ("ill", 0.1))
    ]
    line = verdict(runs, missed=missed, healthy_classes=["healthy"]).replies[1].line
    assert line == "2 of 20 labelled ill cases"
