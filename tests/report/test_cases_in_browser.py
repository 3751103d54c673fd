"""The list of cases and the viewer of one, in headless Chromium."""

import csv
import io
import shlex
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import toy
from browsing import follow
from PIL import Image
from report_runs import CLASSES, SECRET, classifier, copy_of, write_data

import heatproof as hp
from heatproof.analyses.stability import cases as stored_cases
from heatproof.analyses.stability import work
from heatproof.api import reporting
from heatproof.api.cases import cases_section
from heatproof.api.reporting import source_of, write_report
from heatproof.evidence import case_list
from heatproof.evidence.case_pictures import size_of
from heatproof.evidence.variations import change
from heatproof.pictures import encode
from heatproof.report import rendering
from heatproof.report.cases import CaseSet
from heatproof.report.page import Page
from heatproof.store.albums import album
from heatproof.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_charts")
MARKUP = "<b>bold</b> </script>"


def image(number):
    return f"images/{SECRET}-{number}.png"


@pytest.fixture
def rows(runs):
    return runs["audit"].table("uncertainty").query("configuration == 'gradcam 0.05 rep'")


@pytest.fixture(scope="module")
def partly_sampled(tmp_path_factory):
    """An audit that predicts 54 images, and has a budget for the maps and passes of few."""
    root = tmp_path_factory.mktemp("partly")
    labels = write_data(root / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "_QUICK_IMAGES", 8)
        patch.setitem(stored_cases._FORWARDS, "quick", 4)
        options = {"only": ["focus", "uncertainty"], "method": ["gradcam", "layercam"]}
        options |= {"mosaics_per_class": 4, "preset": "quick", "passes": 2, "progress": False}
        options |= {"vary": ["dropout", "input"], "report": False}
        run = hp.audit(labels, classifier(bias=4.0), out=root / "run", **options)
        assert run.summary["uncertainty"][0]["images"] == 8
        patch.setattr(rendering.Embedder, "svg", lambda *_, **__: "")
        run.write_report()
    return run


def listed(page):
    return page.locator("#case-list button").evaluate_all("all => all.map(one => one.title)")


def choose(page, **fields):
    page.evaluate("document.querySelector('#case-filters details').open = true")
    for name, value in fields.items():
        typed = name in ("search", "least", "most")
        (page.fill if typed else page.select_option)(f"#case-filters [name={name}]", value)


def place(page):
    """All that a reader has chosen."""
    fields = page.evaluate("[...new FormData(document.querySelector('#case-filters'))]")
    return fields, listed(page), page.inner_text("#case-title")


def downloaded(page):
    with page.expect_download() as download:
        page.click("#case-download")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def captions(page):
    return page.locator("#case-panels .tile").all_inner_texts()


def seen(tile):
    picture = Image.open(io.BytesIO(tile.locator(".stack").screenshot())).convert("RGB")
    return np.asarray(picture.resize((32, 32), Image.Resampling.BOX), float)


def test_every_predicted_image_is_listed_and_the_errors_lead_with_maps(visit, partly_sampled):
    page, rows = visit(partly_sampled.path / "report.html"), partly_sampled.table("predictions")
    wrong = set(rows["id"][rows["label"] != rows["predicted"]])
    assert sorted(listed(page)[: len(rows)]) == sorted(rows["id"])
    assert set(listed(page)[: len(wrong)]) == wrong
    assert len(wrong) > 8
    choose(page, list="wrong", kind="maps")
    assert set(listed(page)) == wrong
    assert f"Wrong predictions ({len(wrong)})" in page.inner_text("#case-filters [name=list]")


def test_a_case_without_maps_says_why_and_gives_the_command(visit, partly_sampled):
    mapped = set(partly_sampled.table("scan_maps")["id"])
    name = next(one for one in partly_sampled.table("predictions")["id"] if one not in mapped)
    page = visit(partly_sampled.path / "report.html", f"#case={quote(name)}")
    assert captions(page) == ["The scan"]
    assert "This image is none of those." in page.inner_text("#case-absent")
    command = shlex.split(page.inner_text("#case-absent code"))
    assert command[:4] == ["heatproof", "explain", "IMAGE", "--model"]
    assert "--passes" not in command
    page.locator("#case-list button").first.click()
    assert page.is_hidden("#case-absent")


def test_a_case_has_its_own_figure_under_every_variation(visit, partly_sampled):
    table = partly_sampled.table("stability").query("method == 'gradcam'")
    name = table.query("source == 'input'").nsmallest(1, "map_correlation")["id"].item()
    own = table[table["id"] == name].set_index("source")["map_correlation"]
    assert f"{own['input']:.2f}" != f"{own['dropout']:.2f}"
    page = visit(partly_sampled.path / "report.html", f"#case={quote(name)}")
    dropped, shifted = page.locator("#case-notes p").all_inner_texts()
    assert change("dropout") in dropped and f"{own['dropout']:.2f}" in dropped
    assert change("input") in shifted and f"{own['input']:.2f}" in shifted
    assert any(change("input") in caption for caption in captions(page))


def test_a_case_is_found_by_name_and_has_a_link(visit, reports):
    page, name = visit(reports("audit")), image(41)
    choose(page, search=" -41.PNG")
    assert listed(page) == [name]
    page.goto("about:blank")
    visit(reports("audit"), f"#case={quote(name, safe='')}")
    assert page.inner_text("#case-title") == name
    assert 0 <= page.locator("#case-title").bounding_box()["y"] < 300
    visit(reports("audit"), "#case=nowhere")
    assert listed(page) == []
    assert page.is_hidden("#case")


def test_the_address_is_the_state(page):
    start = place(page)
    choose(page, list="wrong", sort="name", least="0.1")
    first = place(page)
    page.locator("#case-list button").last.click()
    last, link = place(page), page.url
    assert start != first != last
    page.click("#case-title")
    assert (place(page), page.url) == (last, link)
    page.go_back()
    page.locator("#case-title", has_text=first[2]).wait_for()
    assert place(page) == first
    page.go_forward()
    page.locator("#case-title", has_text=last[2]).wait_for()
    follow(page.locator("nav a[href='#data']"))
    page.reload()
    assert place(page) == last
    page.goto("about:blank")
    page.goto(link)
    assert place(page) == last


def test_filters_keep_the_rows_that_the_table_says(page, rows):
    wrong = rows["label"] != rows["predicted"]
    choose(page, least="0")  # Training images have no prediction.
    filters = [("class", CLASSES[1], rows["label"] == CLASSES[1]), ("kind", "wrong", wrong)]
    for name, value, kept in filters:
        choose(page, **{name: value})
        assert sorted(listed(page)) == sorted(rows["id"][kept])
        choose(page, **{name: ""})
    choose(page, kind="right", least="0.6", most="0.95")
    kept = ~wrong & rows["confidence"].between(0.6, 0.95)
    assert sorted(listed(page)) == sorted(rows["id"][kept]) != []
    assert page.inner_text("#case-count").startswith(f"{kept.sum()} of ")
    choose(page, kind="", least="-1", most="", sort="doubtful")
    for score, sign in (("confidence", 1), ("entropy", -1), ("map_correlation", 1)):
        choose(page, score=score)
        assert (sign * np.diff(rows.set_index("id")[score][listed(page)]) > -2e-5).all()


def test_the_methods_stand_side_by_side_each_with_its_class_and_its_rating(visit, runs, tmp_path):
    verdict = runs["audit"].summary()["verdict"] | {"trusted": ["gradcam"]}
    audit = copy_of(runs["audit"], tmp_path / "run", verdict=verdict)
    review = hp.review(audit.path, max_error=0.15, out=tmp_path / "review")
    for report in (review.path / "report.html", write_report(audit)):
        page = visit(report, "#list=wrong")
        name = page.inner_text("#case-title")
        predicted = audit.table("predictions").set_index("id")["predicted"][name]
        tiles = page.locator("#case-panels .panel", has_text="Where the model").locator(".tile")
        assert tiles.all_inner_texts()[-2:] == [
            f"Grad-CAM for {predicted}\nTrusted method",
            f"LayerCAM for {predicted}\nNot a trusted method",
        ]
        assert len({tile.bounding_box()["y"] for tile in tiles.all()}) == 1
    scan, overlaid = seen(tiles.first), seen(tiles.last)
    page.fill("#case-opacity input", "0")
    assert np.abs(seen(tiles.last) - scan).mean() < 2
    page.fill("#case-opacity input", "100")
    assert np.abs(0.45 * seen(tiles.last) + 0.55 * scan - overlaid).mean() < 2
    # Regions are those of Grad-CAM's passes.
    marked = page.locator("#case .tile:has(.region)").all_text_contents()
    assert marked and all(text.startswith(f"Grad-CAM for {predicted}") for text in marked)


def test_any_list_is_whole_shows_its_other_images_and_downloads(visit, runs, tmp_path, monkeypatch):
    ids = [image(number) for number in (20, 10, 30)]
    planted = CaseSet(
        "planted",
        MARKUP,
        ids,
        remarks={ids[0]: MARKUP},
        beside={ids[0]: [(image(31), MARKUP), (image(8), "Unpictured")]},
        text=MARKUP,
        columns={"suggested": {ids[1]: "=1"}},
    )
    monkeypatch.setattr(reporting, "_TABLES", reporting._TABLES + Page(lists=[lambda _: planted]))
    page = visit(write_report(copy_of(runs["audit"], tmp_path / "run")), "#list=planted")
    assert listed(page) == ids
    assert page.locator("#case-list img").count() == 3
    assert captions(page)[:3] == [
        f"This image\nLabel: {CLASSES[2]}, split: test",
        f"{MARKUP}\nLabel: {CLASSES[1]}, split: test\n{image(31)}",
        f"Unpictured\nLabel: {CLASSES[2]}, split: train\n{image(8)}",
    ]
    pictures = page.locator("#case-panels .panel").first.locator("img")
    sources = pictures.evaluate_all("all => all.map(one => one.src)")
    assert len(sources) == len(set(sources)) == 2
    assert page.locator("#browser b").count() == 0
    assert [
        (row["rank"], row["image"], row["remark"], row["suggested"]) for row in downloaded(page)
    ] == [
        ("1", ids[0], MARKUP, ""),
        ("2", ids[1], "", "'=1"),
        ("3", ids[2], "", ""),
    ]
    choose(page, search="-41.png")
    page.click("#case-elsewhere")
    page.locator("#case-title", has_text=image(41)).wait_for()


def test_the_keyboard_moves_through_the_cases_and_ticks_them(page):
    names = listed(page)
    page.focus("#case-filters summary")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowUp", "x"):
        page.keyboard.press(key)
    assert page.inner_text("#case-title") == names[1]
    assert page.is_checked("[name=seen]")
    page.keyboard.press("End")
    assert page.inner_text("#case-title") == names[-1]


@pytest.mark.parametrize("width", [1280, 390])
def test_the_button_stays_under_the_pointer_and_a_double_click_ticks_one(visit, reports, width):
    page = visit(reports("review"), "#list=all")
    page.set_viewport_size({"width": width, "height": 600})
    names, button = listed(page), page.locator("#case-next")
    button.scroll_into_view_if_needed()
    for count in (1, 2):
        box = button.bounding_box()
        page.mouse.dblclick(box["x"] + 9, box["y"] + 9)
        assert button.bounding_box() == pytest.approx(box, abs=1)
        assert page.inner_text("#case-seen") == f"{count} ticked off."
        assert page.inner_text("#case-title") == names[count]
        page.locator("#case-panels .tile").last.evaluate("tile => tile.scrollIntoView()")
        page.wait_for_timeout(450)


def test_a_review_ranks_unsampled_and_skipped_images_too(visit, partly_sampled, tmp_path):
    review = hp.review(partly_sampled.path, max_error=0.3, out=tmp_path / "review")
    page, rows = (
        visit(review.path / "report.html", "#list=all"),
        partly_sampled.table("predictions"),
    )
    broken, *predicted = listed(page)
    assert broken == image("broken")
    assert "The run skipped it" in page.inner_text("#case-notes")
    assert sorted(predicted) == sorted(rows["id"])
    assert rows.set_index("id")["confidence"][predicted].is_monotonic_increasing


def test_ticks_and_notes_outlive_a_reload_and_download_with_the_verdict(visit, reports, runs):
    page, note = visit(reports("review"), "#list=all"), '=1+1, "猫"'
    names = listed(page)
    page.click("#case-next")
    page.fill("[name=note]", note)
    page.locator("#case-list input").nth(2).check()
    page.reload()
    assert (page.inner_text("#case-seen"), page.inner_text("#case-title")) == (
        "2 ticked off.",
        names[1],
    )
    rows = downloaded(page)
    verdicts = runs["review"].table("review").set_index("id")["review"]
    assert {row["image"]: row["verdict"] for row in rows} == {
        name: "needs a look" if needed else "accepted" for name, needed in verdicts.items()
    }
    marks = [(row["seen"], row["note"]) for row in rows[:4]]
    assert marks == [("yes", ""), ("no", f"'{note}"), ("yes", ""), ("no", "")]
    choose(page, kind="noted")
    assert listed(page) == [names[1]]
    assert visit(reports("audit")).inner_text("#case-seen") == "0 ticked off."


def test_no_mark_is_lost_between_two_tabs(browser, reports):
    with browser.new_context() as window:
        first, second = window.new_page(), window.new_page()
        for tab in (first, second):
            tab.goto(reports("review").as_uri() + "#list=all")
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


def test_a_report_for_sharing_still_lists_its_cases(visit, runs, reports):
    page = visit(reports("unlabelled", no_images=True))
    count = len(runs["unlabelled"].table("predictions"))
    assert listed(page) == [f"Image {number}" for number in range(1, count + 1)]
    assert "No label" in page.inner_text("#case-facts")
    assert page.locator("img").count() == 0
    assert page.is_hidden("#case-absent") and page.is_hidden("#case-cut")


def test_a_file_of_predictions_has_its_cases_too(visit, tmp_path):
    labels, predictions = tmp_path / "labels.csv", tmp_path / "predictions.csv"
    labels.write_text("image,label\na.png,ill\nb.png,ill\nc.png,well\nd.png,well\n")
    predictions.write_text("image,ill,well\na.png,.9,.1\nb.png,.2,.8\nc.png,.4,.6\nd.png,.6,.4\n")
    run = hp.audit(labels, only="evaluate", predictions=predictions, out=tmp_path / "run")
    page = visit(run.path / "report.html", "#list=wrong")
    assert listed(page) == ["b.png", "d.png"]
    assert "Predicted: well, with confidence 0.80." in page.inner_text("#case-facts")
    assert "no model" in page.inner_text("#case-absent")


def test_pictures_that_do_not_fit_are_on_pages_beside_the_report(
    visit, runs, tmp_path, monkeypatch
):
    monkeypatch.setattr(rendering, "CASE_BYTES", 50_000)
    for module in (case_list, rendering):
        monkeypatch.setattr(module, "CASES_A_PAGE", 20)
    folder = copy_of(runs["audit"], tmp_path / "run")
    page = visit(write_report(folder, tmp_path / "a #1.html", pages=True))
    assert "To keep the file small" in page.inner_text("#cases")
    names = listed(page)
    page.fill("[name=note]", "on another page")
    page.locator("#case-list button").nth(50).click()
    page.click("#case-page")
    page.wait_for_url("**/cases-3.html#*")
    assert page.inner_text("#case-title") == names[50]
    assert listed(page) == names[40:]
    assert page.is_visible("#case-panels .map >> nth=0") and page.is_hidden("#case-cut")
    notes = {row["image"]: row["note"] for row in downloaded(page) if row["note"]}
    assert notes == {names[0]: "on another page"}


def stretched(run, where, ids):
    folder = copy_of(run, where)
    rows = folder.table("predictions")
    more = rows.sample(len(ids), replace=True, random_state=0).assign(id=ids)
    pd.concat([rows, more]).to_parquet(folder.path / "tables/predictions.parquet")
    return RunFolder(folder.path)


def test_scans_shrink_until_all_fit_and_the_listed_ones_come_first(runs, tmp_path):
    ids = [f"more-{number}" for number in range(150)]
    folder = stretched(runs["audit"], tmp_path / "run", ids)
    scan = encode(np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8), "JPEG")
    table, files = album("more_scans", "check", ids, lambda _: {"image": scan})
    table.to_parquet(folder.path / "tables/more_scans.parquet")
    for name, make in files.items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        (folder.path / name).write_bytes(make())
    page = Page(lists=[lambda _: CaseSet("last", "Last", ids[-10:])])
    browser = cases_section(source_of(folder), page).blocks[0]
    for budget, all_fit in ((150 * len(scan), True), (300_000, False)):
        data = browser.contents(budget)
        pictured = {row[1] for row in data["rows"] if "scan" in data["pictures"].get(row[0], {})}
        assert size_of(data) < 1.01 * budget
        assert set(ids[-10:]) <= pictured
        assert (set(ids) <= pictured) == all_fit == (not data["note"])


def test_of_100_000_rows_all_are_searched_and_few_laid_out(visit, runs, tmp_path):
    ids = [f"p-{number}.dcm" for number in range(100_000)]
    page = visit(write_report(stretched(runs["audit"], tmp_path / "run", ids)))
    assert len(listed(page)) == 100
    choose(page, search=".dcm")
    assert page.inner_text("#case-count").startswith("100,000 of ")
    page.goto(page.url.partition("#")[0] + f"#case={ids[99_900]}")
    page.locator("#case-title", has_text=ids[99_900]).wait_for()
    assert ids[99_900] in listed(page) and len(listed(page)) <= 100


def test_the_images_of_every_held_out_split_are_listed_and_reviewed(visit, tmp_path):
    for split, count in (("train", 2), ("val", 3), ("test", 4)):
        toy.write(tmp_path / "data" / split, count, seed=count)
    (tmp_path / "data/test/red/4-000.png").rename(tmp_path / "data/test/green/wrong.png")
    options = {"method": "gradcam", "mosaics_per_class": 1, "passes": 2, "progress": False}
    run = hp.audit(tmp_path / "data", toy.classifier(), out=tmp_path / "run", **options)
    assert run.summary["data"]["split"] == "val"
    page = visit(run.path / "report.html")
    assert listed(page)[0] == "test/green/wrong.png"
    assert page.is_visible("#case-panels .map >> nth=0")
    choose(page, split="val")
    assert [name[:4] for name in listed(page)] == ["val/"] * 9
    review = hp.review(run, out=tmp_path / "review", report=False)
    assert dict(review.table("review")["split"].value_counts()) == {"test": 12, "val": 9}


def test_a_threshold_near_one_is_not_shown_as_one(visit, runs, tmp_path):
    folder = copy_of(runs["audit"], tmp_path / "run")
    for name in ("predictions", "uncertainty"):
        table = folder.table(name)
        table["confidence"] = 1 - (1 - table["confidence"].astype(float).clip(0, 0.99)) / 1e4
        table.to_parquet(folder.path / f"tables/{name}.parquet")
    review = hp.review(folder.path, max_error=0.15, out=tmp_path / "review")
    assert "is at least 0.9999" in visit(review.path / "report.html").inner_text("main")
