"""The list of cases and the viewer of one, in headless Chromium."""

import csv
import io
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import toy
from PIL import Image
from report_runs import CLASSES, SECRET, classifier, copy_of, write_data

import heatproof as hp
from heatproof.analyses.stability import work
from heatproof.api.reporting import write_report
from heatproof.evidence import case_list
from heatproof.report import rendering
from heatproof.store.folder import RunFolder


@pytest.fixture
def rows(runs):
    return runs["audit"].table("uncertainty").query("configuration == 'gradcam 0.05 rep'")


@pytest.fixture(scope="module")
def partly_sampled(tmp_path_factory):
    """An audit that predicts 54 images, of which it samples 8."""
    root = tmp_path_factory.mktemp("partly")
    labels = write_data(root / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "_QUICK_IMAGES", 8)
        options = {"only": ["focus", "uncertainty"], "method": ["gradcam", "layercam"]}
        options |= {"mosaics_per_class": 4, "preset": "quick", "passes": 2, "progress": False}
        run = hp.audit(labels, classifier(bias=4.0), out=root / "run", **options)
    assert run.summary["uncertainty"][0]["images"] == 8
    return run


def listed(page):
    return page.locator("#case-list button").evaluate_all("all => all.map(one => one.title)")


def downloaded(page, button="#case-download"):
    with page.expect_download() as download:
        page.click(button)
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def seen(page, place="#case-stage"):
    picture = Image.open(io.BytesIO(page.locator(f"{place} .stack").screenshot())).convert("RGB")
    return np.asarray(picture.resize((32, 32), Image.Resampling.BOX), float)


def test_every_predicted_image_is_listed_and_the_errors_lead_with_maps(visit, partly_sampled):
    page, rows = visit(partly_sampled.path / "report.html"), partly_sampled.table("predictions")
    wrong = set(rows["id"][rows["label"] != rows["predicted"]])
    assert sorted(listed(page)) == sorted(rows["id"])
    assert set(listed(page)[: len(wrong)]) == wrong
    assert len(wrong) > 8
    for place in range(len(wrong)):
        page.locator("#case-list button").nth(place).click()
        assert page.is_visible("#case-stage .map")


def test_a_case_is_found_by_name_and_has_a_link(visit, reports):
    page, name = visit(reports("audit")), f"images/{SECRET}-41.png"
    page.fill("[name=search]", " -41.PNG")
    assert listed(page) == [name]
    link = page.get_attribute("#case-link", "href")
    assert link == f"#case={quote(name, safe='')}"
    page.goto("about:blank")
    visit(reports("audit"), link)
    assert page.inner_text("#case-title") == name
    assert 0 <= page.locator("#case-title").bounding_box()["y"] < 300


def test_filters_keep_the_rows_that_the_table_says(page, rows):
    wrong = rows["label"] != rows["predicted"]
    filters = [
        ("class", CLASSES[1], rows["label"] == CLASSES[1]),
        ("kind", "misclassified", wrong),
        ("kind", "correct", ~wrong),
        ("kind", "ruleError", rows["conforms"] == 0),
        ("kind", "flag", rows["flag"] == 1),
        ("kind", "flipped", rows["flipped"]),
    ]
    for name, value, kept in filters:
        page.select_option(f"[name={name}]", value)
        assert sorted(listed(page)) == sorted(rows["id"][kept])
        page.select_option(f"[name={name}]", "")
    page.select_option("[name=kind]", "correct")
    page.fill("[name=least]", "0.6")
    page.fill("[name=most]", "0.95")
    kept = ~wrong & rows["confidence"].between(0.6, 0.95)
    assert sorted(listed(page)) == sorted(rows["id"][kept]) != []
    assert page.inner_text("#case-count") == f"{kept.sum()} of 54 match."
    page.fill("[name=least]", "2")
    assert listed(page) == []
    assert page.is_hidden("#case")


def test_sorting_puts_the_doubtful_end_of_each_score_first(page, rows):
    by_id = rows.set_index("id")
    page.select_option("[name=sort]", "doubtful")
    for score, sign in (("confidence", 1), ("entropy", -1), ("map_correlation", 1)):
        page.select_option("[name=score]", score)
        assert (sign * np.diff(by_id[score][listed(page)]) > -2e-5).all()


def test_the_scan_shows_through_and_each_rated_method_has_a_map(page):
    page.select_option("[name=kind]", "passes")
    scan, overlaid = seen(page, "#case-scan"), seen(page)
    assert page.locator("#case-stage .region").count() == 0
    opacity, menu = "#case-controls [name=opacity]", "#case-controls [name=map]"
    page.fill(opacity, "0")
    assert np.abs(seen(page) - scan).mean() < 1
    page.fill(opacity, "100")
    assert np.abs(0.45 * seen(page) + 0.55 * scan - overlaid).mean() < 2
    names, maps = page.locator(f"{menu} option").all_inner_texts(), set()
    for name in ("gradcam", "layercam", "Pass 10"):
        page.select_option(menu, next(one for one in names if one.startswith(name)))
        maps.add(page.get_attribute("#case-stage .map", "src"))
    assert len(maps) == 3
    page.check("[name=regions]")
    assert page.is_visible("#case-stage .region")
    assert page.is_visible("#case-legend")


def test_the_keyboard_moves_through_the_cases_and_ticks_them(page):
    names = listed(page)
    page.focus("[name=sort]")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowUp", "x"):
        page.keyboard.press(key)
    assert page.inner_text("#case-title") == names[1]
    assert page.is_checked("[name=seen]")
    page.keyboard.press("End")
    assert page.inner_text("#case-title") == names[-1]


def test_a_review_ranks_unsampled_and_skipped_images_too(visit, partly_sampled, tmp_path):
    review = hp.review(partly_sampled.path, max_error=0.3, out=tmp_path / "review")
    page, rows = visit(review.path / "report.html"), partly_sampled.table("predictions")
    broken, *predicted = listed(page)
    assert broken == f"images/{SECRET}-broken.png"
    assert "The run skipped it" in page.inner_text("#case-facts")
    assert sorted(predicted) == sorted(rows["id"])
    assert rows.set_index("id")["confidence"][predicted].is_monotonic_increasing
    page.click("#case-next")
    assert page.locator("#case-scan img").bounding_box()["width"] >= 300


def test_a_threshold_near_one_is_not_shown_as_one(visit, runs, tmp_path):
    folder = copy_of(runs["audit"], tmp_path / "run")
    for name in ("predictions", "uncertainty"):
        table = folder.table(name)
        table["confidence"] = 1 - (1 - table["confidence"].astype(float).clip(0, 0.99)) / 1e4
        table.to_parquet(folder.path / f"tables/{name}.parquet")
    review = hp.review(folder.path, max_error=0.15, out=tmp_path / "review")
    assert "is at least 0.9999" in visit(review.path / "report.html").inner_text("#answers")


def test_ticks_and_notes_outlive_a_reload_and_download_as_text(visit, reports):
    page, note = visit(reports("review")), '=1+1, "猫"'
    names = listed(page)
    page.click("#case-next")
    page.fill("[name=note]", note)
    page.locator("#case-list input").nth(2).check()
    page.reload()
    assert page.inner_text("#case-seen") == "2 ticked off."
    rows = downloaded(page)
    assert [row["image"] for row in rows] == names
    marks = [(row["seen"], row["note"]) for row in rows[:4]]
    assert marks == [("yes", ""), ("no", f"'{note}"), ("yes", ""), ("no", "")]
    page.select_option("[name=kind]", "noted")
    assert listed(page) == [names[1]]
    assert visit(reports("audit")).inner_text("#case-seen") == "0 ticked off."


def test_no_mark_is_lost_between_two_tabs(browser, reports):
    with browser.new_context() as window:
        first, second = window.new_page(), window.new_page()
        for tab in (first, second):
            tab.goto(reports("review").as_uri())
        first.fill("[name=note]", "from the first")
        first.click("#case-next")
        second.locator("#case-seen", has_text="1 ticked off.").wait_for()
        second.locator("[name=note]").press("End")
        second.keyboard.type(", and second")
        second.locator("#case-list input").nth(2).check()
        first.locator("#case-seen", has_text="2 ticked off.").wait_for()
        for tab in (first, second):
            marks = [(row["seen"], row["note"]) for row in downloaded(tab)[:3]]
            assert marks == [("yes", "from the first, and second"), ("no", ""), ("yes", "")]


def test_a_report_for_sharing_still_lists_its_cases(visit, runs, tmp_path):
    page = visit(write_report(copy_of(runs["unlabelled"], tmp_path / "run"), no_images=True))
    count = len(runs["unlabelled"].table("predictions"))
    assert listed(page) == [f"Image {number}" for number in range(1, count + 1)]
    assert "It has no label." in page.inner_text("#case-facts")
    assert page.locator("img").count() == 0


def test_pictures_that_do_not_fit_are_on_pages_beside_the_report(
    visit, runs, tmp_path, monkeypatch
):
    monkeypatch.setattr(rendering, "CASE_BYTES", 40_000)
    for module in (case_list, rendering):
        monkeypatch.setattr(module, "CASES_A_PAGE", 20)
    folder = copy_of(runs["audit"], tmp_path / "run")
    page = visit(write_report(folder, tmp_path / "a #1.html", pages=True))
    assert "To keep the file small" in page.inner_text("#cases")
    names = listed(page)
    page.fill("[name=note]", "on another page")
    page.locator("#case-list button").last.click()
    assert page.is_hidden("#case-pictures")
    page.click("#case-page")
    page.wait_for_url("**/cases-3.html#*")
    assert page.inner_text("#case-title") == names[-1]
    page.select_option("[name=kind]", "pictured")
    assert listed(page) == names[40:]
    notes = {row["image"]: row["note"] for row in downloaded(page) if row["note"]}
    assert notes == {names[0]: "on another page"}


def test_of_100_000_rows_all_are_searched_and_few_laid_out(visit, runs, tmp_path):
    folder = copy_of(runs["audit"], tmp_path / "run")
    rows = folder.table("predictions")
    more = rows.sample(100_000 - len(rows), replace=True, random_state=0)
    more["id"] = [f"site-{number % 7}/patient-{number}/scan.dcm" for number in range(len(more))]
    pd.concat([rows, more]).to_parquet(folder.path / "tables/predictions.parquet")
    page = visit(write_report(RunFolder(folder.path)))
    assert page.inner_text("#case-count") == "100,000 of 100,000 match."
    assert len(listed(page)) == 100
    page.fill("[name=search]", "patient-99900/")
    assert listed(page) == ["site-3/patient-99900/scan.dcm"]


def test_the_images_of_every_held_out_split_are_listed_and_reviewed(visit, tmp_path):
    for split, count in (("train", 2), ("val", 3), ("test", 4)):
        toy.write(tmp_path / "data" / split, count, seed=count)
    (tmp_path / "data/test/red/4-000.png").rename(tmp_path / "data/test/green/wrong.png")
    options = {"method": "gradcam", "mosaics_per_class": 1, "passes": 2, "progress": False}
    run = hp.audit(tmp_path / "data", toy.classifier(), out=tmp_path / "run", **options)
    assert run.summary["data"]["split"] == "val"
    page = visit(run.path / "report.html")
    assert (len(listed(page)), listed(page)[0]) == (21, "test/green/wrong.png")
    assert page.is_visible("#case-stage .map")
    page.select_option("[name=split]", "val")
    assert [name[:4] for name in listed(page)] == ["val/"] * 9
    review = hp.review(run, out=tmp_path / "review", report=False)
    assert dict(review.table("review")["split"].value_counts()) == {"test": 12, "val": 9}


def test_doubted_labels_are_ticked_off_beside_their_neighbours(visit, tmp_path, no_charts):
    labels = toy.write_with_wrong_labels(tmp_path / "data")
    run = hp.audit(labels, toy.classifier(), out=tmp_path / "run", only="check", **toy.QUIET)
    page = visit(run.write_report())
    ranked = run.table("doubted_labels").head(4)
    assert sorted(listed(page)) == sorted(toy.WRONG_LABELS)
    assert page.locator("#case-neighbours img:visible").count() == 4
    first = listed(page)[0]
    assert f"it looks like {first.split('/')[0]}" in page.inner_text("#case-facts")
    page.click("#case-next")
    assert {
        (row["image"], row["label"], row["suggested"], row["seen"] == "yes")
        for row in downloaded(page, "#doubted-download")
    } == {(row.id, row.label, row.suggested, row.id == first) for row in ranked.itertuples()}
    page.select_option("[name=kind]", "")
    assert len(listed(page)) == 15 + 3

    shared = run.write_report(tmp_path / "shared.html", no_images=True)
    page = visit(shared)
    assert len(listed(page)) == 4
    assert "looks like Class" in page.inner_text("#case-facts")
    assert "data:image" not in page.inner_html("main") and "0-000" not in shared.read_text()
