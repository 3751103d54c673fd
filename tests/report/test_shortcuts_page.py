"""The section on shortcuts, as a reader meets it."""

import re

import pytest
from report_runs import CLASSES, copy_of

from heatproof.analyses.shortcuts.page import PAGE
from heatproof.api.reporting import write_report

UNRESOLVED = {"kind": "mark", "effect": 0.21, "low": 0.06, "high": 0.36, "confirmed": False}


def answer(summary, **changes):
    (found,) = PAGE.first_screen(summary | changes)
    return found


@pytest.fixture
def with_cue(runs, summary, tmp_path, visit, no_charts):
    """The page of a run whose one cue is so changed. Its patches for that class have +0.42."""

    def page(**changes):
        cues = [summary["shortcuts"][0] | changes]
        return visit(write_report(copy_of(runs["audit"], tmp_path / "run", shortcuts=cues)))

    return page


def test_a_mark_has_one_figure_and_its_card_leads_to_the_two_answers(with_cue):
    page = with_cue(kind="mark", effect=0.37, low=0.2, high=0.55)
    card = page.locator(".card", has_text="A mark alone raises the model's probability of")
    assert f"{CLASSES[0]} by 0.37." in card.inner_text() and "0.81" not in card.inner_text()
    assert card.locator("img").count() == 2
    text = page.locator("#shortcuts").text_content()
    assert "0.37 (0.20 to 0.55), on 20 images" in text and "0.42" not in text
    assert card.locator("a.to-evidence").first.get_attribute("href") == "#figure-shortcut-1-case"
    assert "With the mark: 0.81" in page.locator("#figure-shortcut-1-case").inner_text()


def test_an_unresolved_mark_is_a_warning_on_the_first_screen(with_cue):
    page = with_cue(**UNRESOLVED)
    line = page.locator(".line", has_text="Shortcuts").inner_text()
    assert "May rely on a mark" in line and "Look closer" in line
    action = page.locator("#shortcuts .action").inner_text()
    assert "A mark may raise" in action and "by 0.21." in action
    assert not re.search("No(ne| shortcut) was", page.locator("#shortcuts").text_content())


def test_with_no_shortcut_it_says_plainly_what_was_tried(with_cue):
    page = with_cue(**UNRESOLVED | {"effect": 0.02, "low": -0.03, "high": 0.07})
    assert page.locator("#shortcuts .action").count() == 0
    text = page.locator("#shortcuts .answer").inner_text()
    assert "searched for marks, such as letters or rulers, and for differences in tone" in text
    assert "less than about 0.3 could be missed" in text
    assert not re.search(r"\b(cue|pull|margin|among|Good news)\b", text)


def test_a_page_for_sharing_points_to_no_picture_that_it_lacks(visit, reports):
    section = visit(reports("audit", no_images=True)).locator("#shortcuts")
    assert section.locator("img").count() == 0
    assert section.locator("#figure-shortcut-1-case svg").count() == 1
    pointing = r"(?i)these (patches|images|are)|outlined|by the pictures|they share"
    assert not re.search(pointing, section.text_content())


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"kind": "mark"}, "serious"),
        ({"kind": "tone"}, "warning"),
        (UNRESOLVED, "warning"),
        (UNRESOLVED | {"expected": True}, "info"),
        (UNRESOLVED | {"low": -0.01}, "info"),
        (UNRESOLVED | {"effect": 0.08}, "info"),
    ],
)
def test_a_cue_is_an_action_only_if_it_is_confirmed_or_surely_there(summary, changes, status):
    found = answer(summary, shortcuts=[summary["shortcuts"][0] | changes])
    assert found.status == status and bool(found.actions) == (status != "info")


def test_strong_patches_are_no_verdict_and_are_not_called_nothing(summary):
    assert answer(summary, shortcuts=[], bias=[]).text.startswith("No shortcut was found.")
    found = answer(summary, shortcuts=[])
    assert found.status == "info" and "for you to judge" in found.text
    assert answer(summary, shortcuts=None).status == "unmeasured"
