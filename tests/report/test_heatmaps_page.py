"""The question of the heatmaps: its answer, its pictures and its rows for reviewers."""

import re
from pathlib import Path

import numpy as np
import pytest
from answers import answer as answer_to
from report_runs import CLASSES, copy_of

from heatproof.analyses.focus.answer_page import answer
from heatproof.api.reporting import source_of, write_report
from heatproof.evidence.typical_maps import verdict_maps
from heatproof.report.blocks import walk
from heatproof.report.questions import HEATMAPS
from heatproof.store.folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = {"gradcam": "Grad-CAM", "layercam": "LayerCAM"}


@pytest.fixture
def rewritten(runs, tmp_path, visit, no_charts):
    """Opens the page of the shared audit, with another summary."""
    return lambda summary: visit(write_report(copy_of(runs["audit"], tmp_path / "run", **summary)))


def judge(summary, **failed):
    """Each named method fails that test, and the others are trusted leaders."""
    for judged in summary["verdict"]["methods"]:
        test = failed.get(judged["method"])
        judged["tests"] = {name: name != test for name in judged["tests"]}
        judged |= {"status": "chance" if test else "leads", "lagging": []}
    trusted = [method for method in NAMES if method not in failed]
    advised = next(iter(trusted), None)
    summary["verdict"] |= {"trusted": trusted, "leaders": trusted, "advised": advised}
    return summary


def entry(summary, key, method="gradcam"):
    return next(one for one in summary[key] if one["method"] == method)


def test_a_sound_method_gives_nothing_to_act_on(summary):
    for found in answer(judge(summary)), answer(judge(summary, layercam="focus")):
        assert (found.status, found.line, found.actions) == ("good", "Use Grad-CAM", ())


def test_a_method_whose_maps_mostly_move_is_advised_with_that_said(summary):
    entry(summary, "stability")["holding"] = 0
    assert answer(judge(summary)).line == "Use Grad-CAM cautiously: see Stability"


@pytest.mark.parametrize(
    ("test", "key", "path", "chart"),
    [
        ("focus", "focus", ["mean"], "focus"),
        ("weights", "focus", ["randomised", "rank_correlation"], "randomization-likeness"),
        ("faithfulness", "faithfulness", ["gap", "lead"], "faithfulness"),
        ("localisation", "localisation", ["auprc", "mean"], "localisation"),
    ],
)
def test_a_failed_test_is_an_action_with_that_tests_figure(summary, test, key, path, chart):
    figure = entry(summary, key)
    for step in path:
        figure = figure[step]
    one = answer(judge(summary, gradcam=test))
    assert (one.status, one.line) == ("warning", "Use LayerCAM, not Grad-CAM")
    assert one.actions[0].picture == chart
    both = answer(judge(summary, gradcam=test, layercam=test))
    assert both.status == "serious"
    for [action] in one.actions, both.actions:
        assert f"{figure:.2f})" in action.sentence
        assert len(action.sentence.split()) <= 14 and len(action.todo.split()) <= 8


@pytest.mark.parametrize("weak", [False, True])
def test_methods_that_could_not_be_rated_are_neither_trusted_nor_blamed(summary, weak):
    methods = [
        {"method": m, "status": "unrated", "text": "", "tests": {"focus": None}} for m in NAMES
    ]
    summary["verdict"] |= {"trusted": [], "advised": None, "weak_model": weak, "methods": methods}
    assert (answer(summary).status, answer(summary).actions) == ("unmeasured", ())


def test_every_picture_says_its_method_and_its_class(page, runs):
    examples = runs["audit"].table("examples")
    captions = page.locator("#heatmaps [id^=figure-methods] .tile").all_text_contents()
    assert len(captions) == 3 * 3
    for bare, *maps in np.reshape(captions, (3, 3)):
        [target] = (row.target for row in examples.itertuples() if row.id in bare)
        said = {" ".join(caption.split()).partition(" Trusted")[0] for caption in maps}
        assert said == {f"{name} for {target}" for name in NAMES.values()}
    mosaic = page.locator("#figure-mosaic-best-1 .tile").all_text_contents()
    [target] = (name for name in CLASSES if name in mosaic[0])
    assert all(f"for {target}" in caption for caption in mosaic[1:])
    assert f"Grad-CAM for {examples['target'][0]}" in page.inner_text("#verdict .maps")


def test_the_first_screen_has_a_typical_map_with_its_masks_outline(runs):
    folder = runs["audit"]
    scores = folder.table("localisation").query("method == 'gradcam'").set_index("id")["auprc"]
    first, labels = folder.table("examples").iloc[0], folder.table("predictions").set_index("id")
    scores = scores[labels["label"][scores.index] == first["target"]]
    assert (scores < scores[first["id"]]).sum() == len(scores) // 2
    _, gallery = walk(verdict_maps(source_of(folder)))
    tile = gallery.tiles()[0]
    # The mask is a disc of radius 6 in 32 pixels.
    line = np.argwhere(tile.frames) * 32 / len(tile.image)
    assert np.linalg.norm(line - line.mean(0), axis=1) == pytest.approx(6, abs=0.8)


@pytest.mark.parametrize(
    "name", ["format-1", "format-2", "format-3", "release-0.2.0", "unlabelled"]
)
def test_any_run_with_a_map_has_one_for_the_first_screen(runs, name):
    folder = runs.get(name) or RunFolder(FIXTURES / name / "audit")
    _, gallery = walk(verdict_maps(source_of(folder)))
    assert re.fullmatch(r"\S+ for .+", gallery.brief) and gallery.tiles()
    assert not verdict_maps(source_of(folder, no_images=True))


def test_maps_that_are_not_trusted_say_so_on_the_first_screen(rewritten, summary):
    page = rewritten(judge(summary, gradcam="faithfulness", layercam="focus"))
    assert page.inner_text("#verdict .maps").strip().endswith(", not trusted")
    assert "Not trusted: does not beat chance" in page.inner_text("#figure-methods-1")


def test_only_a_method_that_does_equally_well_is_said_to(rewritten, summary):
    judge(summary)
    entry(summary, "focus")["mean"], entry(summary, "focus", "layercam")["mean"] = 0.8, 0.79
    assert "LayerCAM does equally well" in answer(summary).text
    behind = summary | {"verdict": summary["verdict"] | {"leaders": ["gradcam"]}}
    assert "equally" not in answer(behind).text
    entry(summary, "focus", "layercam")["mean"] = 0.6
    said = rewritten(summary).inner_text("#heatmaps")
    assert "LayerCAM can be trusted too" in said and "equally" not in said


def test_reviewers_get_the_figure_of_localisation_that_the_verdict_quotes(rewritten, summary):
    entry(summary, "localisation")["auprc"] |= {"mean": 0.123, "lead": -0.1, "low": -0.2}
    page = rewritten(judge(summary, gradcam="localisation", layercam="localisation"))
    assert "misses the finding (overlap 0.12)" in page.inner_text("#heatmaps .action")
    fold = page.locator("#paper details", has_text="For reviewers").first
    assert fold.get_attribute("open") is None
    assert "overlap with the finding: 0.12," in fold.text_content()


def test_masks_that_were_given_are_not_asked_for(rewritten, summary):
    def untested(reason):
        return summary | {
            "localisation": None,
            "not_run": [{"analysis": "localisation", "reason": reason}],
        }

    assert "--masks" in answer(untested("no masks were given. Add --masks.")).text
    reason = "fewer than two images in use have a mask that shows."
    page = rewritten(untested(reason))
    assert reason in page.inner_text("#heatmaps")
    assert "--masks" not in page.text_content("#heatmaps")


def test_the_worst_mosaic_is_the_worst_of_all(page, runs, summary):
    means = runs["audit"].table("focus").groupby("number")["focus"].mean()
    worst = next(one for one in summary["verdict"]["shown"] if one["end"] == "worst")
    assert worst["number"] == means.idxmin()
    assert f"of all {len(means)}" in page.inner_text("#heatmaps")


def test_empty_maps_are_an_action_with_their_list(runs, tmp_path, visit, no_charts):
    assert answer_to(runs["unlabelled"], HEATMAPS).actions == ()
    drawn = [runs["unlabelled"].summary()["explain"][0] | {"empty": 1}]
    folder = copy_of(runs["unlabelled"], tmp_path / "run", explain=drawn)
    rows = folder.table("overlays")
    rows.assign(empty=rows.index == 2).to_parquet(folder.path / "tables/overlays.parquet")
    page = visit(write_report(folder), "#list=empty-maps")
    assert f"finds nothing in 1 of {len(rows)} images" in page.inner_text("#heatmaps .action")
    assert page.locator("#case-list button").get_attribute("title") == rows["id"][2]
