"""Is the data sound? The answer, and the page as a reader meets it."""

import base64
import csv
import io
import re
import shutil

import numpy as np
import pytest
import toy
from browsing import follow
from PIL import Image
from report_runs import CLASSES, SECRET
from time_savers import no_guesses  # noqa: F401

import heatproof as hp
from heatproof.analyses.check.answer_page import answer
from heatproof.report.rendering import Embedder

CONFLICTS, COPIES = 22, 16


def downloaded(page):
    with page.expect_download() as download:
        page.click("#case-download")
    with download.value.path().open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def beside(page):
    return page.locator("#case-panels > *", has_text="Beside other images").first.locator(".tile")


@pytest.fixture
def sound(summary):
    """The shared audit, with its faults taken out."""
    summary["classification"]["slices"] = []
    check = summary["check"]
    check |= {"findings": [], "listed": 63, "leaked": {"exact": 0, "near": 0, "group": 0}}
    check |= {"leaked_images": 0, "metadata": [check["metadata"][0] | {"level": None}]}
    return summary | {"labels": None}


def test_data_passes_only_when_every_check_could_run(sound):
    assert (answer(sound).status, answer(sound).actions) == ("good", ())
    gaps = [
        ({"leaked": {"exact": None, "near": None, "group": None}}, "Leaks were not checked"),
        ({"leaked": {"exact": 0, "near": 0, "group": None}}, "--group"),
        ({"metadata": []}, "Metadata was not checked"),
        ({"listed": 100_000}, "Of 100,000 images listed, 63 were checked"),
    ]
    for change, words in gaps:
        said = answer(sound | {"check": sound["check"] | change})
        assert said.status == "info" and words in said.text and len(said.line.split()) <= 6
    not_run = [{"analysis": "check", "reason": "it rained."}]
    assert answer(sound | {"check": None, "not_run": not_run}).text == "Not measured: it rained."


@pytest.mark.parametrize(("copies", "status"), [(1, "info"), (175, "warning")])
def test_many_copies_ask_for_action_and_a_stray_one_does_not(sound, copies, status):
    finding = {"kind": "duplicates", "level": "note", "text": "", "advice": ""}
    counts = {"images": 780, "listed": 780, "splits": {}, "exact_copies": 0, "near_copies": copies}
    assert (
        answer(sound | {"check": sound["check"] | counts | {"findings": [finding]}}).status
        == status
    )


def test_a_leak_that_only_the_model_knows_of_is_an_action(sound, runs):
    sound["classification"] = runs["audit"].summary()["classification"]
    (action,) = answer(sound).actions
    assert action.sentence == "6 of 54 test images have a copy in training."


def test_a_report_with_leaks_has_their_pictures_count_and_the_figures_without(page, runs):
    card = page.locator(".card", has_text="6 of 54 test images have a copy in training.")
    pair = card.locator("img").get_attribute("src").partition(",")[2]
    pair = np.asarray(Image.open(io.BytesIO(base64.b64decode(pair))), float)
    assert np.abs(pair[:, : len(pair)] - pair[:, -len(pair) :]).mean() < 4
    rows = runs["audit"].table("predictions")
    right = (rows["label"] == rows["predicted"])[rows["leak"].isna()]
    actions = " ".join(page.locator("#data .action").all_inner_texts())
    assert re.search(rf"Without them, accuracy is {right.mean():.1%} \(.*\) on 48 test", actions)
    assert f"Image size alone identifies {CLASSES[2]}" in actions
    follow(card.locator(".to-cases"))
    assert page.locator("#case-list button").count() == 6
    number = int(re.search(r"-(\d+)\.png", page.inner_text("#case-title"))[1])
    assert f"split: train\nimages/{SECRET}-{number - 9}.png" in beside(page).nth(1).inner_text()


def test_the_report_shows_the_flow_and_the_cases_and_shares_only_the_flow(visit, reports):
    page = visit(reports("check"), "#figure-flow")
    assert re.findall(r"\d+", page.locator("#figure-flow svg").text_content()) == ["64", "1", "63"]
    assert page.locator("#paper summary", has_text="Table of the cases").count() == 1
    page = visit(reports("audit", no_images=True), "#list=leaks")
    assert page.locator("#case-list button").count() == 6
    assert page.locator("#figure-flow").count() == 1
    assert "Table of the cases" not in page.content() and SECRET not in page.content()


@pytest.fixture(scope="module")
def with_copies(tmp_path_factory):
    """Training images only, and no model: 11 pairs under two labels, and 5 under one."""
    root = tmp_path_factory.mktemp("copies")
    toy.write(root / "data/train", 16)
    for number, path in enumerate(sorted(root.glob("data/train/red/*"))):
        shutil.copy(path, root / f"data/train/{'blue' if number < 11 else 'red'}/copy-{number}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Embedder, "svg", lambda *_: "")
        return hp.audit(root / "data", out=root / "run", progress=False).path / "report.html"


def test_copies_are_on_the_first_screen_and_have_one_figure(visit, with_copies):
    page = visit(with_copies)
    assert f"{COPIES} duplicates" in page.locator(".line", has_text="Data").inner_text()
    assert re.search(
        r"Labelled (red|blue) \(left\), (?!\1)\w+ \(right", page.inner_text("#verdict")
    )
    text = page.locator("#data").text_content()
    assert set(re.findall(r"(\d+) of 64", text)) == {str(CONFLICTS), str(COPIES), "0"}
    assert "distinct" not in text
    follow(page.locator("#data .action", has_text="are copies").get_by_text("See the picture"))
    assert page.locator("#figure-copies img").first.is_visible()


def test_every_conflict_is_listed_beside_its_copy_with_both_labels(visit, with_copies):
    page = visit(with_copies, "#list=conflicts")
    names = {row["image"] for row in downloaded(page)}
    assert len(names) == CONFLICTS and {f"train/blue/copy-{n}.png" for n in range(11)} < names
    page.locator("#case-list button").last.click()
    captions = beside(page).all_inner_texts()
    assert {re.search(r"Label: (\w+)", one)[1] for one in captions} == {"red", "blue"}
    assert beside(page).locator("img").count() == 2
    page.select_option("#case-filters [name=list]", "copies")
    assert len(downloaded(page)) == COPIES


def test_doubted_labels_stand_beside_their_neighbours(visit, tmp_path, no_charts):
    toy.write_with_wrong_labels(tmp_path)
    options = {"out": tmp_path / "run", "only": "check", "progress": False}
    run = hp.audit(tmp_path / "planted.csv", toy.classifier(), **options)
    page = visit(run.path / "report.html")
    follow(page.locator(".card", has_text="4 of 60 labels look wrong.").locator(".to-cases"))
    suggested = {row["image"]: row["suggested"] for row in downloaded(page)}
    assert suggested == {name: name.split("/")[0] for name in toy.WRONG_LABELS}
    true = suggested[page.inner_text("#case-title")]
    _, *others = beside(page).all_inner_texts()
    assert len(others) == 4 and all(f"Label: {true}" in one for one in others)
    assert beside(page).locator("img").count() == 5
