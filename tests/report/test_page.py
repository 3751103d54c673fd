import json
import random
import re
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest
from huge_run import grow
from report_runs import CLASSES, SECRET, copy_of

from heatproof.api import reporting
from heatproof.api.reporting import notebook_html, write_report
from heatproof.errors import HeatproofError
from heatproof.store.folder import RunFolder

# The questions of a comparison and of a review are tested with their pages.
SECTIONS = {
    "audit": "data performance heatmaps stability shortcuts cases paper",
    "check": "data heatmaps stability shortcuts cases paper",
}


def page_of(folder, **options):
    return write_report(folder, **options).read_text("utf-8")


def words_of(page):
    text = re.sub(r"<(script|style|svg).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    return " ".join(unescape(text).split())


@pytest.mark.parametrize("name", ["audit", "check", "unlabelled", "models", "settings", "review"])
def test_each_kind_of_run_has_its_sections_links_and_figures(reports, name):
    folder, page = RunFolder(reports(name).parent), reports(name).read_text("utf-8")
    sections = re.findall(r'<section id="(\S+)" class="question"', page)
    assert sections[-1] == "paper"
    assert name not in SECTIONS or sections == SECTIONS[name].split()
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"=]+)"', page)) <= set(ids)
    figures = [
        name for name in reporting.figures(folder) if not re.match(r"(case|review)-\d", name)
    ]
    assert re.findall(r'id="figure-([^"]+)"', page) == figures
    assert not re.search(r"\b(nan|None|inf)\b", words_of(page))
    assert "://" not in page
    assert folder.manifest["command"] in words_of(page)
    assert SECRET in page
    assert (folder.path / "summary.md").read_text("utf-8").startswith("### heatproof: ")


def test_the_same_run_gives_the_same_file_whatever_the_users_style(runs, reports, tmp_path):
    folder, first = copy_of(runs["models"], tmp_path / "run"), reports("models").read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert write_report(folder, tmp_path / "elsewhere" / "a.html").read_bytes() == first
        assert matplotlib.rcParams["text.usetex"]
    assert not (folder.path / "report.html").exists()


def test_the_label_informed_consensus_is_marked(runs, tmp_path, no_charts):
    folder = copy_of(runs["audit"], tmp_path / "run", study=None)
    rows = folder.table("uncertainty").query("configuration == 'gradcam 0.05 rep'")
    network, unaided, informed = (
        (rows[column] == rows["label"]).sum()
        for column in ("predicted", "consensus_class", "informed_class")
    )
    page = page_of(folder, no_images=True)
    words = words_of(page)
    assert f"alone gets {network} right, and the consensus without labels {unaided}." in words
    assert f"{informed} of 54 match the label. The label steered this result, so it is not" in words
    assert "study" in folder.table_names()
    assert 'id="study"' not in page


def test_a_notebook_gets_the_answers_as_text(runs):
    html = notebook_html(runs["audit"])
    assert "Is the data sound?" in html
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert html.count("<li>") == 3
    assert not re.search("<b>|<script|<style", html)


def test_a_huge_run_stays_under_10_mb_and_says_what_it_leaves_out(runs, tmp_path):
    folder = copy_of(runs["audit"], tmp_path / "run")
    grow(folder, images=25_000)
    path = write_report(folder)
    assert path.stat().st_size < 10_000_000
    words = words_of(path.read_text("utf-8"))
    for admission in (
        "that matter most of 25,0",  # Its lists add a few training images.
        "To keep the file small",
        "Left out to keep this file small",
        "The 12 of 1,000 classes with the most errors",
        "The first 50 of 5,000 rows; summary.json in the run's folder has them all",
        "The first 24 of 500",
    ):
        assert admission in words
    assert (folder.path / "summary.md").stat().st_size < 4_000


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:2]):
            yield (*path, key)
            yield from places(inner, (*path, key))


def survives(path, **options):
    """Whether a report was written. The only other end allowed is a one-line error."""
    try:
        page = page_of(RunFolder(path), **options)
    except HeatproofError as error:
        assert "\n" not in str(error)
        return False
    assert CLASSES[0] not in page
    return True


@pytest.mark.parametrize("name", ["audit", "models", "review"])
def test_an_edited_summary_gives_a_report_or_a_named_error(runs, tmp_path, no_charts, name):
    path, rng, ends = copy_of(runs[name], tmp_path / "run").path, random.Random(0), set()
    for trial in range(40):
        if trial >= 6 and len(ends) == 2:
            break
        file = path / ("summary.json" if trial % 5 else "manifest.json")
        original = file.read_text()
        edited = inner = json.loads(original)
        *route, last = rng.choice(list(places(edited)))
        for key in route:
            inner = inner[key]
        inner[last] = rng.choice([None, CLASSES[0], [], {}, [1], {"a": 1}, -1, 1e308, 10**400])
        file.write_text(json.dumps(edited))
        ends.add(survives(path, no_images=name == "audit"))
        file.write_text(original)
    assert ends == {True, False}


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("tables/review.parquet", lambda path: path.unlink()),
        ("tables/review.parquet", lambda path: path.write_bytes(path.read_bytes()[:99])),
        ("tables/risk_coverage.parquet", lambda path: pd.DataFrame({"a": [1]}).to_parquet(path)),
        ("pictures/classification/scans-0.npz", lambda path: path.write_bytes(b"PK")),
        ("pictures/classification/scans-0.npz", lambda path: np.savez(path, other=1)),
        (
            "pictures/classification/scans-0.npz",
            lambda path: np.savez(path, image=np.zeros((4, 4))),
        ),
    ],
)
def test_a_damaged_file_is_a_named_error_and_the_old_report_stays(runs, tmp_path, file, damage):
    path = copy_of(runs["review"], tmp_path / "run").path
    (path / "report.html").write_text("old")
    damage(path / file)
    assert not survives(path)
    assert (path / "report.html").read_text() == "old"


@pytest.mark.parametrize(("first_step", "warned"), [(0.21, True), (0.8, False)])
def test_curves_of_a_model_that_any_blur_breaks_are_called_uninformative(
    runs, tmp_path, no_charts, first_step, warned
):
    folder = copy_of(runs["audit"], tmp_path / "run")
    summary = folder.summary()
    for entry in summary["faithfulness"]:
        entry["deletion_curve"] = [0.9, first_step, *[0.2] * 9]
    folder.write_summary(summary)
    assert ("says little about the methods" in words_of(page_of(folder, no_images=True))) == warned
