"""The verdict and the frame of the page, as a reader meets them in headless Chromium."""

import re
import shutil

import numpy as np
import pytest
from browsing import follow, settle
from report_runs import CLASSES, SECRET, copy_of

from heatproof.api.reporting import first_screen, source_of, verdict_of, write_report
from heatproof.report import charts
from heatproof.report.blocks import Chart, Fold, Gallery, Section, Tile
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.questions import DATA, HEATMAPS, OF_AN_AUDIT, PERFORMANCE, SHORTCUTS
from heatproof.report.rendering import report_html
from heatproof.report.verdict import Verdict
from heatproof.stats import Estimate

KINDS = ["audit", "check", "unlabelled", "models", "settings", "review"]
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 340, "height": 700}
# Those of charts too. Text that a style cuts off is counted as well.
WORDS_IN_VIEW = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), words = [];
    while (walker.nextNode()) {
        const range = document.createRange();
        range.selectNode(walker.currentNode);
        const {top, height} = range.getBoundingClientRect();
        const shows = walker.currentNode.parentElement.checkVisibility();
        if (shows && height && top < innerHeight) words.push(...`${range}`.split(/\\s+/));
    }
    return words.filter(word => /[\\p{L}\\p{N}]/u.test(word));
}"""
MISSED = Quantity.count(33, 99, "missed", "99 ill scans", estimate=Estimate(1 / 3, 0.25, 0.43))


def assert_fits(page):
    page.set_viewport_size(LAPTOP)
    assert 10 < len(page.evaluate(WORDS_IN_VIEW)) <= 150
    for part in page.locator(".card, .line, #verdict .maps").all():
        box = part.bounding_box()
        assert box["y"] + box["height"] <= 800
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def action(harm, status="warning", **more):
    return Action(harm, status, f"{status} {harm.name}", "Act.", **more)


def test_a_quantity_has_one_spelling_at_each_length():
    chance = Quantity("chance", Estimate(0.5), "", "percent")
    found = Quantity("sensitivity", Estimate(2 / 3, 0.571, 0.754), "99 scans", "percent", chance)
    assert (f"{found}", f"{found:interval}") == ("67%", "67% (57% to 75%)")
    assert f"{found:full}" == "sensitivity: 67% (57% to 75%), on 99 scans; chance: 50%"
    assert (f"{MISSED}", f"{MISSED:interval}") == ("33 of 99", "33 of 99 (33%, 25% to 43%)")


def test_actions_rank_by_status_then_harm_and_no_harm_takes_every_card():
    shortcuts = [action(Harm.SHORTCUT, size=size) for size in (0.1, 0.9, 0.5)]
    missed, leak = action(Harm.MISSED), action(Harm.LEAK, "serious")
    answers = [
        Answer(PERFORMANCE, "warning", "", "", [missed]),
        Answer(SHORTCUTS, "warning", "", "", shortcuts),
        Answer(DATA, "serious", "", "", [leak]),
    ]
    expected = [leak, shortcuts[1], missed, shortcuts[2], shortcuts[0]]
    assert Verdict.of(answers).actions == expected


def test_the_gravest_answer_speaks_for_its_question_and_a_remark_hides_nothing():
    passed, remark = Answer(DATA, "good", "Sound", "a"), Answer(DATA, "info", "", "b")
    leaks = Answer(DATA, "serious", "It leaks", "c", [action(Harm.LEAK, "serious")])
    (reply,) = Verdict.of([remark, passed, leaks]).replies
    assert (reply.status, reply.line, reply.texts) == ("serious", "It leaks", ["c", "a", "b"])
    unknown = Verdict.of([remark, Answer(DATA, "unmeasured", "", "d")])
    assert (unknown.replies[0].status, unknown.headline) == ("unmeasured", "Nothing was measured")


@pytest.mark.parametrize("kind", KINDS)
def test_every_action_and_line_keeps_to_its_limit(runs, kind):
    def words(text):
        return len(re.sub("|".join(map(re.escape, CLASSES)), "name", text).split())

    for answer in first_screen(runs[kind]):
        assert words(answer.line) <= 6, answer.line
        assert bool(answer.actions) == (answer.status in ("serious", "warning")), answer
        for one in answer.actions:
            assert words(one.sentence) <= 14, one.sentence
            assert words(one.todo) <= 8, one.todo


@pytest.mark.parametrize("options", [{}, {"no_images": True}], ids=["full", "for sharing"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_verdict_and_every_question_fit_one_screen(visit, reports, runs, kind, options):
    page, verdict = visit(reports(kind, **options)), verdict_of(runs[kind])
    assert_fits(page)
    assert page.locator(".line").count() == len(verdict.replies)
    assert page.locator(".card").count() == min(3, len(verdict.actions))
    if kind in ("audit", "unlabelled") and not options:
        assert page.locator("#verdict .maps img").count() > 0


def crowded(runs, tmp_path, actions, name):
    """The page of a verdict in which every text is at its limit, and has `name` in it."""

    def text(words):
        return " ".join([name, "33 of 99", *["wording"] * (words - 4)])

    def bars(brief=False):
        return charts.forest({"one group": MISSED, "the others": MISSED}, brief=brief)

    tiles = [Tile("", np.zeros((90, 30, 3), np.uint8))] * 4
    pictures = [Gallery(one, "", "", lambda: tiles, brief=text(5)) for one in ("a", "verdict-maps")]
    pictures.append(Chart("b", "", "", bars, lambda: bars(brief=True)))
    made = [Action(Harm.LEAK, "warning", text(14), text(8), MISSED, one) for one in "abcab"]
    answers = [Answer(question, "info", text(6), "") for question in OF_AN_AUDIT]
    answers.append(Answer(DATA, "warning", text(6), "", made[:actions]))
    sections = [
        Section(one, [Fold("Outer", [Fold("Inner", pictures)])] if one == HEATMAPS else [])
        for one in OF_AN_AUDIT
    ]
    heading = f"Audit of {name} on {name}", text(9)
    html = report_html(
        source_of(runs["check"]), heading, Verdict.of(answers), sections, (), None, {}
    )
    (path := tmp_path / "report.html").write_text(html, "utf-8")
    return path


@pytest.mark.parametrize(
    ("actions", "name"),
    [(0, "ill"), (1, "ill"), (2, "ill"), (5, "ill"), (5, "W" * 300), (5, "a long name " * 30)],
    ids=lambda value: str(value)[:6],
)
def test_the_screen_holds_whatever_the_names(visit, runs, tmp_path, actions, name):
    page = visit(crowded(runs, tmp_path, actions, name))
    assert_fits(page)
    assert page.locator(".line").count() == len(OF_AN_AUDIT)
    assert page.locator(".card").count() >= min(1, actions)
    assert page.locator("#data .action").count() == actions
    assert page.locator("#verdict .maps img").count() > 0


def test_a_card_lands_on_its_picture_below_the_bar_however_deeply_it_is_folded(
    visit, runs, tmp_path
):
    page = visit(crowded(runs, tmp_path, 1, "ill"))
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        follow(page.locator(".card .to-evidence"))
        bar = page.locator("nav").bounding_box()
        assert bar["y"] == 0
        assert bar["height"] <= page.locator("#figure-a").bounding_box()["y"] < size["height"] / 2
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = false)")


def test_a_figure_and_a_term_are_explained_where_they_stand(visit, runs, tmp_path):
    page = visit(crowded(runs, tmp_path, 1, "AUROC"))
    page.locator(".card h3 .term", has_text="33 of 99").hover()
    assert page.inner_text("#meaning") == "Missed: 33 of 99 (33%, 25% to 43%), on 99 ill scans."
    page.keyboard.press("Escape")
    assert page.is_hidden("#meaning")
    page.set_viewport_size(PHONE)
    page.locator(".card h3 .term", has_text="AUROC").focus()
    assert "0.5 is chance" in page.inner_text("#meaning")
    box = page.locator("#meaning").bounding_box()
    assert 0 <= box["x"] <= PHONE["width"] - box["width"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_phone_reaches_every_column_and_names_stay_text(visit, reports, kind):
    page = visit(reports(kind))
    unfold(page)
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    settle(page)
    assert page.evaluate(
        """() => [...document.querySelectorAll('.scroll')].every(frame =>
            frame.previousElementSibling.hidden === frame.scrollWidth <= frame.clientWidth + 1)"""
    )
    assert page.locator("table").count() == page.locator(".scroll > table").count()
    assert "`" not in page.inner_text("body")
    assert page.locator("b").count() == 0


def test_the_page_for_sharing_has_the_same_verdict_and_no_patient(visit, reports, runs):
    assert runs["audit"].table("index")["group"].str.contains(f"{SECRET}-patient").any()

    def statuses(page):
        return page.locator("#verdict .status").all_inner_texts()

    full = statuses(visit(reports("audit")))
    page = visit(reports("audit", no_images=True))
    assert statuses(page) == full
    assert page.locator(".card figure").count() > 0
    unfold(page)
    assert SECRET not in page.content()
    assert page.locator("img").count() == 0
    assert not re.search(r"[Tt]hese (patches|pictures)", page.inner_text("body"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_colour_of_text_has_the_contrast_that_wcag_asks_for(visit, reports, scheme):
    page = visit(reports("check"))
    page.emulate_media(color_scheme=scheme)

    def luminance(name):
        code = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")[1:]
        parts = np.array([*bytes.fromhex(code * (6 // len(code)))]) / 255
        linear = np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    grounds = np.array([luminance("paper"), luminance("wash")])
    for ink in map(luminance, ("ink", "quiet", "link", "good", "warning", "serious", "info")):
        assert np.maximum(ink / grounds, grounds / ink).min() >= 4.5


def test_the_closing_section_is_folded_until_it_is_printed_and_cites_what_ran(page, reports):
    assert len(page.inner_text("#paper").split()) < 80
    opened = page.locator("details[open]")
    at_first = opened.count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert opened.count() == page.locator("details").count()
    assert page.is_hidden("nav")
    section, paragraph = page.inner_text("#paper"), page.inner_text("#paper details p")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert opened.count() == at_first

    assert "resized to 32 \N{MULTIPLICATION SIGN} 32 pixels" in paragraph
    assert not re.search(r"--|=|\bTrue\b", paragraph)
    cited = re.findall(r"\(([\w-]+)(?: et al\.)?, (\d{4})\)", paragraph)
    assert {"Selvaraju", "Jiang", "Arias-Duart"} <= {author for author, _ in cited}
    for author, year in cited:
        assert re.search(rf"^{author}.*{year}", section, re.MULTILINE)
    assert "CLAIM 2024" in section
    other = re.search("<p>All analyses were run.*", reports("unlabelled").read_text("utf-8"))
    assert "Focus" not in other[0]


def test_the_demo_s_audit_and_repair_link_to_each_other(visit, runs, tmp_path, no_charts):
    audit, repair = (copy_of(runs["settings"], tmp_path / name) for name in ("run", "repair"))
    assert "../repair" not in write_report(audit).read_text("utf-8")
    (tmp_path / "demo.json").write_text("{}")
    first, second = write_report(audit), write_report(repair)
    page = visit(first)
    for name, other in (("Repair", second), ("Audit", first)):
        page.locator("nav .related", has_text=name).click()
        page.wait_for_url(other.as_uri())
    shutil.rmtree(repair.path)
    assert "../repair" not in write_report(audit).read_text("utf-8")
