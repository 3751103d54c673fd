"""The report as a reader meets it, in headless Chromium."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from report_runs import CLASSES, SECRET
from time_savers import no_guesses  # noqa: F401

import heatproof as hp

KINDS = ["audit", "check", "unlabelled", "models", "settings", "review"]
FIGURE = re.compile(r"(?<![\w.])\d+(?:[.,]\d+)*%?")


@pytest.fixture(scope="module")
def read_only(browser, reports):
    """The audit's report, unfolded, for the tests that change nothing in it."""
    page = browser.new_page()
    page.goto(reports("audit").as_uri())
    unfold(page)
    return page


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def pixels(image):
    encoded = image.get_attribute("src").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), float)


def test_a_class_named_like_markup_is_shown_as_text(page):
    page.select_option("[name=class]", CLASSES[0])
    assert page.locator("b").count() == 0
    page.select_option("[name=kind]", "passes")
    unfold(page)
    for place in ("#answers", "#figure-confusion", "#case-list", "#case-facts", "#case-bars"):
        assert CLASSES[0] in page.inner_text(place)
    assert set(CLASSES) <= set(page.locator("#figure-focus-classes text").all_text_contents())


def test_the_worst_problem_comes_first_with_its_picture_and_its_words(read_only):
    page = read_only
    statuses = page.locator(".answer").evaluate_all("all => all.map(one => one.classList[1])")
    ranks = [{"serious": 0, "warning": 1, "unmeasured": 3}.get(status, 2) for status in statuses]
    assert ranks == sorted(ranks)
    assert ranks[0] == 0
    assert page.locator(".answer").first.locator("img").first.bounding_box()["y"] < 600
    said = " ".join(page.locator(".answer :is(h2, p)").all_inner_texts())
    assert not re.search(r"dissent|ReP|\bunits?\b", said)
    explained = " ".join(page.locator("#answers dt").all_inner_texts()).lower()
    for word in ("leaked", "shortcut", "dropout", "correlation", "focus"):
        assert word in said.lower()
        assert word in explained


@pytest.mark.parametrize("kind", KINDS)
def test_each_answer_links_to_a_section_with_its_figures_and_a_phone_reaches_every_column(
    visit, reports, kind
):
    page = visit(reports(kind))
    unfold(page)
    answers = page.locator(".answer").all()
    assert answers
    for answer in answers:
        link = answer.locator("a").first
        link.click()
        section = page.locator(link.get_attribute("href"))
        top = section.locator("> h2").bounding_box()["y"]
        assert page.locator("nav").bounding_box()["height"] <= top < page.viewport_size["height"]
        figures = FIGURE.findall(answer.locator("p").first.inner_text())
        assert set(figures) <= set(FIGURE.findall(section.inner_text())), answer.inner_text()

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.wait_for_function(
        """() => [...document.querySelectorAll('.scroll')].every(frame =>
            frame.previousElementSibling.hidden === frame.scrollWidth <= frame.clientWidth + 1)"""
    )
    assert page.locator(".sideways:visible").count() > 0 or kind == "check"
    assert page.locator("table").count() == page.locator(".scroll > table").count()
    assert "`" not in page.inner_text("main")


def test_leaked_images_stand_beside_their_twins_under_one_count(read_only):
    page = read_only
    tiles = page.locator("#figure-leaks .tile")
    assert tiles.count() == 6
    for tile in tiles.all():
        leaked, twin = sorted(map(int, re.findall(rf"{SECRET}-(\d+)", tile.inner_text())))[::-1]
        assert leaked == twin + 9
        pair = pixels(tile.locator("img"))
        side = len(pair)
        assert np.abs(pair[:, :side] - pair[:, -side:]).mean() < 4
    said = page.locator(".answer", has_text="Is the data sound?").locator("p").first.inner_text()
    assert re.findall(r"(\d+) (?:leaked|of (?:the )?\d+ test)", said) == ["6", "6"]


def test_the_worst_mosaic_is_the_worst_of_all(read_only, runs):
    means = runs["audit"].table("focus").groupby("number")["focus"].mean()
    worst = next(
        one for one in runs["audit"].summary()["verdict"]["shown"] if one["end"] == "worst"
    )
    assert worst["number"] == means.idxmin()
    assert f"of all {len(means)}" in read_only.inner_text("#rating")


def test_a_comparison_pictures_what_changed_and_repeats_both_runs_warnings(visit, reports, runs):
    page, changes = visit(reports("models")), runs["models"].table("changes")
    wrong = changes["id"][changes["change"] == "newly wrong"]
    captions = page.locator("#figure-newly-wrong .tile:has(img)").all_inner_texts()
    assert {caption.split("\n")[-1] for caption in captions} == set(wrong) != set()
    assert page.locator("#warnings h3").all_inner_texts() == ["A", "B"]
    assert page.locator("#warnings .finding", has_text="Is the data sound?").count() == 2


def test_the_methods_are_prose_of_what_ran_with_a_reference_for_each_citation(read_only, reports):
    paragraph = read_only.locator("#about > p").first.inner_text()
    section = read_only.inner_text("#about")
    assert "resized to 32 \N{MULTIPLICATION SIGN} 32 pixels" in paragraph
    assert not re.search(r"--|=|\bTrue\b", paragraph)
    cited = re.findall(r"\(([\w-]+)(?: et al\.)?, (\d{4})\)", paragraph)
    assert {"Selvaraju", "Jiang", "Arias-Duart"} <= {author for author, _ in cited}
    for author, year in cited:
        assert re.search(rf"^{author}.*{year}", section, re.MULTILINE)
    assert "CLAIM 2024" in section
    assert "TRIPOD+AI" in section
    other = re.search("<p>All analyses were run.*", reports("unlabelled").read_text("utf-8"))
    assert "Focus" not in other[0]


def test_print_opens_what_is_folded_and_closes_it_again(page):
    page.select_option("[name=kind]", "passes")
    opened = page.locator("details[open]")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert opened.count() == page.locator("details").count()
    assert page.is_hidden("nav")
    assert page.locator("[data-view=maps] .tile:visible").count() == 11
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert opened.count() == 0


def test_the_slices_of_a_volume_open_at_the_lesion_and_can_be_moved_through(visit, tmp_path):
    from sample_volumes import save_nifti
    from volume_models import PLAIN, Finder

    scan, model = save_nifti(tmp_path / "scan.nii", order="PIR"), hp.Classifier(Finder(), **PLAIN)
    options = {"only": "uncertainty", "dropout": 0.05, "target": 1, "progress": False}
    page = visit(hp.audit(scan, model, out=tmp_path / "run", **options).path / "report.html")
    page.locator("#slices output").first.filter(has_text="of 12").wait_for()
    page.select_option("#slices [name=map]", "")
    axial = page.locator("#slices .plane").first

    def bright():
        url = axial.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        return np.asarray(picture.convert("L")) > 200

    # The lesion lies to the patient's right, and towards the back.
    assert axial.locator(".side").all_inner_texts() == ["A", "P", "L", "R"]
    assert np.argwhere(bright()).mean(0) / bright().shape == pytest.approx([0.73, 0.75], abs=0.03)
    axial.locator("input").fill("10")
    assert not bright().any()
