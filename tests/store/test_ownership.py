"""Only a file that we wrote, that is unchanged and that is no input is replaced or removed."""

import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
import toy
from time_savers import no_charts, no_curves, no_guesses, no_near_copies  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.cli.main import main
from heatproof.runner.runner import Runner
from heatproof.store.ownership import why_page_stays, write_page

FIXTURES = Path(__file__).parents[1] / "fixtures"
LABELS = "labels-without-leaks.csv"


@pytest.fixture
def data(tmp_path):
    return toy.write(tmp_path / "images", 3)


@pytest.fixture
def checked(data, tmp_path):
    return hp.audit(data, out=tmp_path / "run", progress=False).path


@pytest.fixture
def no_work(monkeypatch):
    """Call it, and from then on a command fails the test as soon as it reads an image."""
    return lambda: monkeypatch.setattr(Runner, "run", lambda *_: pytest.fail("work was begun"))


def audit(data, out, only, **options):
    return hp.audit(data, toy.classifier(), out=out, only=only, **QUIET | options)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def append(path, text="my own words\n"):
    path.write_bytes(path.read_bytes() + text.encode())
    return path.read_bytes()


def predictions_of(data, file, share=0.8):
    rows = [
        {"image": f"{path.parent.name}/{path.name}"}
        | {f"prob_{c}": share if c == path.parent.name else (1 - share) / 2 for c in toy.CLASSES}
        for path in sorted(data.glob("*/*.png"))
    ]
    file.parent.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(file, index=False)
    return file


@pytest.mark.parametrize("flags", [[], ["--no-images"]])
def test_a_report_does_not_replace_the_user_s_own(checked, tmp_path, capsys, flags):
    mine = tmp_path / "thesis/report.html"
    mine.parent.mkdir()
    mine.write_text("<!DOCTYPE html><title>My thesis</title></html>")
    before = contents(tmp_path)
    assert main(["report", str(checked), "--out", str(mine.parent), *flags]) != 0
    assert "was not written by heatproof" in " ".join(capsys.readouterr().err.split())
    assert contents(tmp_path) == before
    mine.unlink()
    assert [main(["report", str(checked), "--out", str(mine.parent)]) for _ in "12"] == [0, 0]


@pytest.mark.parametrize("name", ["summary.md", "report.html", "report-with-images.html"])
def test_an_edited_page_stops_a_report_and_an_audit(data, checked, no_work, name):
    run = hp.open_run(checked)
    run.write_report(no_images=True)
    run.write_report()
    append(checked / name)
    before = contents(checked)
    no_work()
    for command in (
        lambda: run.write_report(no_images=True),
        lambda: hp.audit(data, out=checked, **QUIET),
    ):
        with pytest.raises(hp.HeatproofError, match=f"{name} was changed"):
            command()
        assert contents(checked) == before


def test_a_page_is_ours_until_one_byte_of_it_changes(tmp_path):
    write_page(page := tmp_path / "a.html", "<p>95%</p>")
    assert why_page_stays(page) is None
    page.write_bytes(page.read_bytes().replace(b"95", b"96"))
    assert "changed" in why_page_stays(page)


def test_pages_of_earlier_releases_are_redrawn_unless_they_were_added_to(checked):
    text = (checked / "report.html").read_text("utf-8")
    (checked / "report.html").write_text(text[: text.rindex("\n<!-- heatproof")], "utf-8")
    old = (
        b"### heatproof: Checks of images\n\n- **Is the data sound?** (passed) Yes.\n\n"
        b"Ranges in brackets are 95% intervals.\n"
    )
    (checked / "summary.md").write_bytes(old)
    assert why_page_stays(checked / "report.html") is None
    hp.open_run(checked).write_report()
    (checked / "summary.md").write_bytes(old + b"Reviewed on Monday.\n")
    with pytest.raises(hp.HeatproofError, match=r"summary\.md"):
        hp.open_run(checked).write_report()


@pytest.mark.parametrize("no_images", [True, False])
def test_a_report_written_elsewhere_leaves_the_run_as_it_is(checked, tmp_path, no_images):
    before = contents(checked)
    hp.open_run(checked).write_report(tmp_path / "elsewhere.html", no_images=no_images)
    assert contents(checked) == before
    assert b"images" in before[checked / "summary.md"]


def test_a_report_is_not_written_into_another_run(data, checked, tmp_path):
    other = hp.audit(data, out=tmp_path / "other", **QUIET)
    with pytest.raises(hp.HeatproofError, match="another run"):
        other.write_report(checked / "report.html")


def test_edited_labels_given_as_the_data_stay(data, checked, no_work):
    labels = checked / LABELS
    labels.write_bytes(mine := b"".join(labels.read_bytes().splitlines(keepends=True)[:-1]))
    for _ in range(2):
        run = audit(labels, checked, "evaluate", images=data)
        assert (run.summary["check"], run.summary["data"]["listed"]) == (None, 8)
        assert labels.read_bytes() == mine
    no_work()
    with pytest.raises(hp.HeatproofError, match=f"{LABELS} was changed"):
        hp.audit(data, out=checked, **QUIET)


def test_an_input_stays_though_it_is_unchanged(data, checked, no_work):
    ours = (checked / LABELS).read_bytes()
    audit(checked / LABELS, checked, "evaluate", images=data)
    no_work()
    with pytest.raises(hp.HeatproofError, match="is an input"):
        hp.audit(checked / LABELS, images=data, out=checked, **QUIET)
    assert (checked / LABELS).read_bytes() == ours


@pytest.mark.parametrize(
    ("only", "file"),
    [
        ("evaluate", "paper/performance.tex"),
        ("evaluate", "tables/performance.csv"),
        ("explain", "overlays/gradcam/red/0-000.png.png"),
        ("explain", "exports/gradcam/red/0-000.png.png"),
    ],
)
def test_an_edited_result_stops_its_command_and_outlasts_its_data(
    data, tmp_path, monkeypatch, only, file
):
    out = audit(data, tmp_path / "run", only, export=only == "explain").path
    mine = append(out / file)
    with monkeypatch.context() as patch, pytest.raises(hp.HeatproofError, match="was changed"):
        patch.setattr(Runner, "run", lambda *_: pytest.fail("work was begun"))
        audit(data, out, only)
    (data / "blue/0-002.png").unlink()
    assert hp.audit(data, out=out, **QUIET).summary[only] is None
    assert (out / file).read_bytes() == mine
    (out / file).rename(tmp_path / "mine")
    assert audit(data, out, only).summary[only]


@pytest.mark.parametrize("file", ["paper/performance.md", "tables/curves.csv"])
def test_the_user_s_file_is_not_taken_for_a_new_result(data, checked, file):
    (checked / file).parent.mkdir(exist_ok=True)
    (checked / file).write_text("mine")
    with pytest.raises(hp.HeatproofError, match="not written by heatproof"):
        audit(data, checked, "evaluate")
    assert (checked / file).read_text() == "mine"
    assert hp.open_run(checked).summary["check"]


def test_an_edited_summary_is_neither_replaced_nor_built_on(data, checked):
    mine = append(checked / "summary.json", "\n")
    with pytest.raises(hp.HeatproofError, match="Undo that"):
        audit(data, checked, "evaluate")
    assert (checked / "summary.json").read_bytes() == mine


def test_a_damaged_table_is_mended_by_the_same_command(data, checked):
    (checked / "tables/check.parquet").write_bytes(b"PAR1")
    assert len(hp.audit(data, out=checked, **QUIET).table("check")) == 9


@pytest.mark.parametrize("edited", [True, False])
def test_labels_of_format_1_count_as_edited_if_newer_than_the_summary(tmp_path, edited):
    old = shutil.copytree(FIXTURES / "format-1", tmp_path / "old")
    os.utime(old / "audit" / LABELS, (0, time.time() + 60 if edited else 0))
    hp.audit(old / "images", old / "model", out=old / "audit", only="evaluate", **QUIET)
    assert (old / "audit" / LABELS).exists() == edited


@pytest.mark.parametrize("only", ["check", "evaluate"])
def test_the_evaluation_of_a_file_is_not_replaced_by_an_audit(data, tmp_path, only):
    file, out = predictions_of(data, tmp_path / "p.csv"), tmp_path / "run"
    hp.audit(data, only="evaluate", predictions=file, out=out, **QUIET)
    before = contents(out)
    with pytest.raises(hp.HeatproofError, match="predictions file"):
        hp.audit(data, toy.classifier() if only == "evaluate" else None, only=only, out=out)
    assert contents(out) == before


def test_results_of_other_files_or_runs_are_not_replaced(data, tmp_path):
    files = [predictions_of(data, tmp_path / name / "p.csv") for name in "abc"]
    runs = [
        hp.audit(data, only="evaluate", predictions=f, out=f.parent / "run", **QUIET) for f in files
    ]
    with pytest.raises(hp.HeatproofError, match="would replace"):
        hp.audit(data, only="evaluate", predictions=files[1], out=runs[0].path, **QUIET)
    for _ in range(2):
        hp.compare(runs[0], runs[1], out=tmp_path / "both", report=False)
    with pytest.raises(hp.HeatproofError, match="would replace"):
        hp.compare(runs[0], runs[2], out=tmp_path / "both", report=False)


@pytest.mark.parametrize(
    ("only", "flag", "home"),
    [("explain", "export", "exports"), ("focus", "save_mosaics", "mosaics")],
)
def test_what_was_asked_for_once_stays_while_it_is_right(tmp_path, only, flag, home):
    data, out = toy.write(tmp_path / "images", 4), tmp_path / "run"
    audit(data, out, only, mosaics_per_class=2, **{flag: True})
    before = contents(out / home)
    assert before
    audit(data, out, only, mosaics_per_class=2)
    assert contents(out / home) == before
    (data / "red/0-000.png").unlink()
    audit(data, out, only, mosaics_per_class=2)
    assert not (out / home).exists()
