"""The answers on stability and on the cases to look at, and the evidence that they point to."""

import re
import shutil

import pytest
import torch
import toy
from browsing import follow
from time_savers import few_cases, no_guesses, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.analyses.stability import answer_page, second_look_page
from heatproof.evidence.doubt import ScoreAuroc
from heatproof.evidence.doubt_page import best_score

SAMPLE = 24


def grating(network, x, target):
    """Dropout cannot move it, and a shift must."""
    return x[:, int(target)].relu() * (torch.arange(x.shape[-1]).to(x) % 2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("moves")
    data = toy.write(root / "images", 30, hard=9)
    (data / "red/0-029.png").rename(data / "green/mislabelled.png")
    shutil.copy(data / "green/mislabelled.png", data / "green/copy.png")
    options = {"only": "uncertainty", "preset": "quick", "vary": "dropout,input", "passes": 2}
    with pytest.MonkeyPatch.context() as patch:
        # A function of the user's counts as three forwards.
        patch.setattr("heatproof.analyses.stability.work._QUICK_IMAGES", 3 * SAMPLE)
        patch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)
        patch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
        patch.setattr("heatproof.report.charts._drawn", {})
        return hp.audit(
            data, toy.classifier(), out=root / "run", method=grating, progress=False, **options
        )


def listed(page):
    return page.locator("#case-list button").evaluate_all("all => all.map(one => one.title)")


def test_the_answer_leads_to_the_maps_that_move_under_the_source_that_it_names(visit, run):
    rows = run.table("stability").query("source == 'input'").sort_values("map_correlation")
    moving = rows[rows["map_correlation"] < 0.9]
    worst = f"{moving['map_correlation'].iloc[0]:.2f}"
    page = visit(run.path / "report.html")
    card = page.locator(".card", has_text="heatmaps")
    sentence = f"A slight shift of the image changes {len(moving)} of {SAMPLE} grating heatmaps."
    assert card.locator("h3").inner_text() == sentence
    follow(card.locator("a.to-evidence"))
    picture = page.locator("#stability figure").first
    assert page.url.endswith("#figure-moves") and picture.get_attribute("id") == "figure-moves"
    caption = f"grating for {moving['predicted'].iloc[0]}\nmap correlation {worst}"
    assert caption in picture.inner_text() and "shifted slightly" in picture.inner_text()
    assert not page.locator("#figure-confusion-consensus").is_visible()
    follow(card.locator("a.to-cases"))
    page.wait_for_selector(f"#case-notes >> text=map correlation is {worst}")
    assert sorted(listed(page)) == sorted(moving["id"])


def test_the_charts_of_cases_name_their_samples_and_agree_with_the_list(visit, run):
    images = run.table("predictions").set_index("id")
    wrong = images["label"] != images["predicted"]
    page = visit(run.path / "report.html", "#list=unsure")
    unsure = listed(page)
    assert sorted(unsure) == sorted(images["log_odds"].nsmallest(19).index)
    caught = f"{wrong[unsure].sum()} of {wrong.sum()}"
    said = page.locator("#cases .answer").first.inner_text()
    assert f"the 19 least sure of 91 predictions would catch {caught} errors" in said
    assert "All 91 audited images" in page.locator("#figure-second-look").text_content()
    assert f"{SAMPLE} sampled images" in page.locator("#figure-risk-coverage").text_content()


@pytest.mark.parametrize("name", ["wrong", "unsure"])
def test_the_first_case_of_a_list_has_maps_and_every_variation(visit, run, name):
    page = visit(run.path / "report.html", f"#list={name}")
    page.wait_for_selector("#case-panels >> text=Does the map hold still?")
    assert re.search("noise.*shifted", page.locator("#case-notes").inner_text(), re.DOTALL)
    assert {"green/copy.png", "green/mislabelled.png"} != set(listed(page)[:2])


def edited(summary, **changes):
    summary["stability"][:] = [summary["stability"][0] | {"moving_classes": []} | changes]
    summary["uncertainty"][:] = [summary["uncertainty"][0] | changes]
    return summary


@pytest.mark.parametrize(
    ("images", "holding", "unmeasured", "status", "line"),
    [
        (54, 52, 0, "info", "Dropout changes 2 of 54 heatmaps"),
        (54, 30, 0, "warning", "Dropout changes 24 of 54 heatmaps"),
        (54, 30, 24, "warning", "Many heatmaps are blank"),
        (54, 0, 54, "unmeasured", ""),
        (9, 7, 0, "info", "Only 9 images tested"),
        (9, 0, 0, "warning", "Dropout changes 9 of 9 heatmaps"),
    ],
)
def test_a_stable_map_never_passes(summary, images, holding, unmeasured, status, line):
    counts = {"images": images, "holding": holding, "unmeasured": unmeasured}
    correlation = None if unmeasured == images else 0.95
    answer = answer_page.answer(edited(summary, map_correlation=correlation, **counts))
    assert (answer.status, answer.line) == (status, line)
    assert ("can be wrong" in answer.text) == (status == "info")
    assert len(answer.actions) == (status == "warning")


def test_steady_maps_of_a_method_that_failed_its_rating_are_a_warning(summary):
    edited(summary, holding=54, map_correlation=0.99)["uncertainty"][0]["warning"] = "It is blind."
    (action,) = answer_page.answer(summary).actions
    assert (action.status, action.detail) == ("warning", "It is blind.")


def test_a_class_whose_maps_move_is_named_with_its_own_count(summary):
    edited(summary, holding=50, map_correlation=0.95)
    summary["stability"][0]["moving_classes"] = [{"place": 1, "images": 5, "holding": 1}]
    (action,) = answer_page.answer(summary).actions
    assert action.sentence.endswith(f"4 of 5 heatmaps of {summary['model']['classes'][1]}.")


@pytest.mark.parametrize(
    ("images", "flipped", "status"), [(54, 5, "info"), (54, 6, "warning"), (9, 2, "info")]
)
def test_many_predictions_that_change_are_a_warning(summary, images, flipped, status):
    answers = second_look_page.answers(edited(summary, images=images, flipped=flipped))
    assert answers[1].status == status


@pytest.mark.parametrize(("low", "helps"), [(0.5, True), (0.1, False)])
def test_the_least_sure_are_advised_only_if_they_beat_a_random_pick(summary, low, helps):
    summary["second_look"] |= {"errors": 10, "found": 4, "low": low}
    answer = second_look_page.answers(summary)[0]
    assert ("uncertain" in answer.line, "at random" in answer.text) == (helps, not helps)


@pytest.mark.parametrize(
    ("spread", "confidence", "words"),
    [
        (0.70, 0.90, "Plain confidence finds the errors best, with AUROC 0.90 (0.85 to 0.95)"),
        (0.90, 0.90, "Plain confidence finds the errors best"),
        (0.92, 0.90, "plain confidence is not clearly behind, at 0.90"),
        (0.90, 0.70, "Map spread finds the errors best"),
        (0.52, 0.51, "No score clearly finds the errors"),
    ],
)
def test_the_best_score_is_set_against_plain_confidence(spread, confidence, words):
    found = [
        ScoreAuroc(name, 100, value, value - 0.05, value + 0.05)
        for name, value in (("spread", spread), ("confidence", confidence))
    ]
    assert words in best_score(sorted(found, key=lambda entry: -entry.auroc))
