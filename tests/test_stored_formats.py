"""Folders that released versions wrote. They are never rewritten: see docs/contributing.md."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import write_stored_runs
from scipy.special import expit
from time_savers import no_charts, no_guesses  # noqa: F401
from write_stored_runs import QUIET

import heatproof as hp
from heatproof.store.folder import VERSION, RunFolder

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("*/*/manifest.json"))
AUDITS = [path for path in RUNS if path.name == "audit"]
RELEASES = sorted(path.parent for path in FIXTURES.glob("*/second"))  # By write_stored_runs.py


def named(path):
    return path.relative_to(FIXTURES).as_posix()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(entry, (*path, key))
    else:
        yield path, value


@pytest.fixture
def their_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stored_runs.write_data()


@pytest.mark.parametrize("stored", RUNS, ids=named)
def test_a_stored_run_opens_whole_and_is_not_written_to(stored):
    before, run = contents(stored), hp.open_run(stored)
    written = leaves(json.loads((stored / "summary.json").read_text()))
    now = dict(leaves(run.summary))
    lost = {path for path, value in written if now.get(path) != value}
    # These two say the same in other places or words.
    assert {path[-1] for path in lost} <= {"patients_left_out", "text"}
    copies = sorted((stored / "tables").glob("*.csv"))
    assert [path.stem for path in copies] == sorted(run.tables)
    for path in copies:
        table, copy = run.table(path.stem), pd.read_csv(path)
        assert (list(table)[: copy.shape[1]], len(table)) == (list(copy), len(copy))
        numbers = table[list(copy)].select_dtypes("number")
        pd.testing.assert_frame_equal(numbers, copy[list(numbers)], check_dtype=False)
    assert contents(stored) == before


@pytest.mark.parametrize("stored", RUNS, ids=named)
def test_the_report_of_a_stored_run_draws(stored, tmp_path):
    run = hp.open_run(shutil.copytree(stored, tmp_path / "run"))
    assert "</html>" in run.write_report().read_text()
    shared = run.write_report(no_images=True).read_text()
    assert "</html>" in shared
    assert "-0001.png" not in shared and "/001.png" not in shared


@pytest.mark.parametrize("stored", AUDITS, ids=named)
def test_what_old_formats_lack_is_worked_out(stored):
    run = hp.open_run(stored)
    predictions, data = run.table("predictions"), run.summary["data"]
    assert expit(predictions["log_odds"]).tolist() == pytest.approx(predictions["confidence"])
    assert RunFolder(stored).table("predictions", ["id", "log_odds"]).shape == (data["images"], 2)
    assert (run.summary["check"]["leaked_images"] or 0) == run.table("check")["leak"].count()
    assert run.summary["stability"][0]["images"] == run.table("uncertainty")["id"].nunique()


@pytest.mark.parametrize("stored", AUDITS, ids=named)
def test_a_stored_run_is_compared_and_reviewed_as_it_was(stored, tmp_path):
    jobs = [("compare", "study", hp.compare), ("review", "review", hp.review)]
    for kind, table, job in jobs:
        again = job(stored, out=tmp_path / kind, report=False).table(table)
        before = pd.read_parquet(stored.parent / f"{kind}/tables/{table}.parquet")
        # A release's review is of its second run.
        if kind == "compare" or stored.parent not in RELEASES:
            pd.testing.assert_frame_equal(again[list(before)], before)


@pytest.mark.parametrize("stored", RELEASES, ids=named)
def test_two_stored_models_are_compared_as_they_were(stored, tmp_path):
    both = hp.compare(stored / "audit", stored / "second", out=tmp_path / "a", report=False)
    then = hp.open_run(stored / "compare-models").summary["models"]
    for key in ("images", "changed", "newly_wrong", "newly_right", "maps"):
        assert dict(leaves(then[key])).items() <= dict(leaves(both.summary["models"][key])).items()
    files = hp.compare(stored / "audit", stored / "predictions", out=tmp_path / "b", report=False)
    assert len(files.table("performance_changes"))


def test_a_sample_that_was_even_over_the_classes_promises_nothing(tmp_path):
    even = hp.open_run(FIXTURES / "release-0.2.0/second")
    assert even.summary["classification"]["at_random"] is False
    review = hp.review(even, max_error=0.9, confidence=0.5, out=tmp_path, report=False)
    assert review.summary["review"]["threshold"] is None


@pytest.mark.usefixtures("their_data")
@pytest.mark.parametrize("stored", RELEASES, ids=named)
def test_a_command_leaves_an_old_folder_in_today_s_format_with_what_it_kept(stored):
    old = hp.open_run(stored / "audit")
    shutil.copytree(old.path, "run")
    run = hp.audit("labels.csv", columns=["site"], out="run", **QUIET)
    folder = RunFolder(run.path)
    assert folder.manifest["format_version"] == VERSION
    for key in ("classification", "evaluate", "focus", "stability", "shortcuts", "bias"):
        assert run.summary[key] == old.summary[key]
    assert set(run.tables) == {*old.tables, "cohort"}
    for name in ("predictions", "probabilities", "uncertainty"):
        pd.testing.assert_frame_equal(folder.stored_table(name), old.table(name))
        assert list(pd.read_csv(f"run/tables/{name}.csv")) == list(old.table(name))
    # All is still known to be ours, so it can be made anew.
    options = {"columns": ["site"], "only": "evaluate", "preset": "quick", **QUIET}
    hp.audit("labels.csv", write_stored_runs.fooled(), out="run", **options)


@pytest.mark.usefixtures("their_data")
@pytest.mark.parametrize("stored", RELEASES, ids=named)
def test_the_kept_runs_of_single_outputs_are_raised_too(stored):
    shutil.copytree(stored / "outputs", "run")
    options = {"output": ["dark", "light"], "only": "evaluate", "limit": 4, **QUIET}
    hp.audit("findings.csv", write_stored_runs.fooled(), out="run", **options)
    kept, old = RunFolder("run/outputs/dark"), hp.open_run(stored / "outputs/outputs/dark")
    assert (kept.manifest["format_version"], kept.summary()) == (VERSION, old.summary)
    pd.testing.assert_frame_equal(kept.stored_table("predictions"), old.table("predictions"))


def test_a_stored_model_predicts_as_it_did():
    stored = FIXTURES / "format-1"
    model, then = (
        hp.load_model(stored / "model"),
        hp.open_run(stored / "audit").table("predictions"),
    )
    now = model.predict(model.prepare([stored / "images" / name for name in then["id"]]))
    assert now.amax(1).tolist() == pytest.approx(then["confidence"].tolist(), abs=1e-3)
    assert [model.classes[index] for index in now.argmax(1)] == then["predicted"].tolist()


def test_a_stored_frozen_model_of_grades_with_inputs_predicts_as_it_did():
    pytest.importorskip("transformers")
    folder = Path(__file__).parent / "fixtures/model-format-3"
    model = hp.load_model(folder / "model")
    now = model.predict(model.prepare([folder / "scan.png"]), extra=[120])[0]
    then = json.loads((folder / "scan.json").read_text())
    assert dict(zip(model.classes, now.tolist(), strict=True)) == pytest.approx(then, abs=1e-4)


def test_a_stored_model_of_volumes_predicts_as_it_did():
    pytest.importorskip("monai")
    folder = Path(__file__).parent / "fixtures/model-format-2"
    model = hp.load_model(folder / "model")
    now = model.predict(model.prepare([folder / "scan.nii.gz"]))[0]
    assert now.tolist() == pytest.approx(json.loads((folder / "scan.json").read_text()), abs=1e-4)
