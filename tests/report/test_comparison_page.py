"""A comparison as its reader meets it."""

import pytest
from browsing import follow
from report_runs import CLASSES, copy_of

from heatproof.analyses.comparison.page import PAGE
from heatproof.analyses.comparison.performance_page import answer
from heatproof.api.reporting import write_report
from heatproof.report.verdict import Verdict

LOSS = {"first": 0.67, "second": 0.29, "difference": -0.38, "low": -0.5, "high": -0.26}


def effect(mean):
    return {"effect": mean, "low": mean - 0.05, "high": mean + 0.05}


def shortcut(kind, status, first, second):
    change = {"kind": kind, "target": CLASSES[0], "description": f"a {kind}", "status": status}
    return change | {"first": first, "second": second, "confirmed": status in ("stays", "new")}


def with_a_loss(runs, name="malignant", gain=0.1):
    """B is right more often, and finds far less of one class."""
    models = runs["models"].summary()["models"]
    models["accuracy"] |= {"difference": gain, "low": gain - 0.05, "high": gain + 0.05}
    return {"models": models | {"worse": [LOSS | {"class": name, "images": 99}]}}


def test_a_lost_class_comes_first_and_the_shortcuts_stand_side_by_side(visit, runs, tmp_path):
    changes = [
        shortcut("tone", "gone", effect(0.3), effect(0.01)),
        shortcut("mark", "stays", effect(0.41), effect(0.37)),
    ]
    planted = with_a_loss(runs) | {"shortcut_changes": changes}
    page = visit(write_report(copy_of(runs["models"], tmp_path / "run", **planted)))
    first = page.locator(".card h3").first.inner_text()
    assert first == "B finds only 29.0% of malignant cases; A found 67.0%."
    assert "on 99 malignant images" in page.inner_text("#performance")
    follow(page.locator(".card", has_text="B still takes the mark").locator("a.to-evidence"))
    assert 0 < page.locator("#figure-cue-changes").bounding_box()["y"] < 200
    drawn = page.locator("#figure-cue-changes text").all_text_contents()
    assert {"+0.41 \N{RIGHTWARDS ARROW} +0.37", "+0.30 \N{RIGHTWARDS ARROW} +0.01"} <= set(drawn)
    rows = page.locator("#shortcuts tbody tr").all_inner_texts()
    assert "Still there" in rows[0] and "Went away" in rows[1]


def test_every_changed_prediction_is_listed_and_pictured(visit, reports, runs):
    page, changes = visit(reports("models")), runs["models"].table("changes")
    changed = changes[changes["change"] != "same"]
    assert set(runs["models"].table("scans")["id"]) == set(changed["id"]) != set()
    for kind, rows in changed.groupby("change"):
        follow(page.locator(f"#cases a[href='#list={kind.replace(' ', '-')}']").first)
        page.locator("#case-list button").last.click()
        names = page.locator("#case-list button").evaluate_all("all => all.map(one => one.title)")
        assert sorted(names) == sorted(rows["id"])
        assert page.locator("#case img").first.is_visible()


def test_the_likeness_of_the_maps_names_its_sample_among_those_that_agree(visit, reports, runs):
    page, changes = visit(reports("models")), runs["models"].table("changes")
    same = changes[changes["predicted_first"] == changes["predicted_second"]]
    mapped = same["map_correlation"].count()
    said = " ".join(page.locator("#heatmaps .answer").all_inner_texts())
    assert f"on {mapped} sampled images of the {len(same)} where both" in said
    assert "Grad-CAM: A, then B" in page.inner_text("#verdict .maps")
    assert page.locator("#runs details:has(.finding)").count() == 2


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.02, 0.2, "good"), (-0.2, -0.02, "serious"), (-0.1, 0.1, "info"), (None, None, "info")],
)
def test_a_model_is_called_better_only_when_that_is_clear(runs, low, high, expected):
    models = runs["models"].summary()["models"] | {"worse": []}
    models["accuracy"] |= {"low": low, "high": high}
    assert answer({"models": models}).status == expected


def test_more_false_alarms_rank_below_missed_cases(runs):
    for name, status in (("normal", "warning"), ("malignant", "serious")):
        assert answer(with_a_loss(runs, name) | {"healthy_classes": ["normal"]}).status == status


def test_a_fault_of_a_alone_is_no_serious_fault_of_b(runs):
    summary = runs["models"].summary()
    warning = {"topic": "", "status": "serious", "text": "", "advice": ""}
    for warnings, status in ((([warning], []), "warning"), (([], [warning]), "serious")):
        for run, own in zip(summary["runs"], warnings, strict=True):
            run["warnings"] = own
        replies = Verdict.of(PAGE.first_screen(summary)).replies
        assert next(one for one in replies if one.question.anchor == "runs").status == status
