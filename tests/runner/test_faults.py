import errno
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import torch
import toy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from time_savers import few_cases, no_curves, no_guesses, no_near_copies  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.stability import stages as stability
from heatproof.analyses.stability import work
from heatproof.store.writer import write_run

pytestmark = pytest.mark.usefixtures("reading_threads")

OPTIONS = {"only": ["uncertainty", "focus"], "mosaics_per_class": 2}


def audit(data, out, model=None, **options):
    return hp.audit(data, model or toy.classifier(), out=out, **{**OPTIONS, **QUIET, **options})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("toy") / "images", 12, hard=2)


@pytest.fixture(scope="module")
def unbroken(data):
    return audit(data, data.parent / "unbroken").path


def test_a_killed_run_resumes_to_the_same_tables(data, unbroken, tmp_path):
    command = [sys.executable, "-m", "heatproof", "audit", data, *toy.FLAGS, "--out", tmp_path]
    command += ["--only", "uncertainty,focus", "--mosaics-per-class", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("parts/sample/*.parquet")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "summary.json").exists()
    with pytest.raises(hp.HeatproofError, match="has not finished"):
        hp.open_run(tmp_path)
    toy.assert_same_tables(audit(data, tmp_path).path, unbroken)


def test_a_full_disk_is_named_and_loses_nothing(data, unbroken, tmp_path, monkeypatch):
    def fsync(descriptor):
        if not left:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        left.pop()

    # Each try goes on from what the last one left.
    for writes in (0, 6, 19):
        left = [None] * writes
        with (
            monkeypatch.context() as patch,
            pytest.raises(hp.HeatproofError, match="No space left"),
        ):
            patch.setattr(os, "fsync", fsync)
            audit(data, tmp_path)
    toy.assert_same_tables(audit(data, tmp_path).path, unbroken)


def test_only_a_damaged_part_is_computed_again(data, unbroken, tmp_path, monkeypatch, capsys):
    out, drawn, draw = shutil.copytree(unbroken, tmp_path / "run"), [], stability.draw_samples
    part = max(out.glob("parts/sample/*.parquet"), key=os.path.getsize)
    part.write_bytes(part.read_bytes().replace(b"\x00", b"\x01", 1))
    monkeypatch.setattr(stability, "draw_samples", lambda *a: drawn.append(1) or draw(*a))
    toy.assert_same_tables(audit(data, out, progress=True).path, unbroken)
    assert len(drawn) == 1
    assert "is damaged" in capsys.readouterr().err


def test_files_that_break_vanish_or_change_are_listed_and_later_taken_in(tmp_path, monkeypatch):
    data, sample = toy.write(tmp_path / "data", 4), work.measure
    (data / "red/empty.png").touch()
    gone, changed = data / "red/0-001.png", data / "blue/0-002.png"

    def meddle(*arguments, **options):
        gone.unlink(missing_ok=True)
        shutil.copy(data / "blue/0-000.png", changed)
        return sample(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(work, "measure", meddle)
        summary = audit(data, tmp_path / "run").summary
    reasons = {entry["path"]: entry["reason"] for entry in summary["skipped"]}
    assert set(reasons) == {"red/empty.png", "red/0-001.png", "blue/0-002.png"}
    assert "changed during the run" in reasons["blue/0-002.png"]
    assert summary["uncertainty"][0]["images"] == 10
    toy.assert_same_tables(
        audit(data, tmp_path / "run").path, audit(data, tmp_path / "fresh").path, atol=1e-5
    )


def test_nan_for_one_image_skips_that_image(tmp_path):
    class Fragile(torch.nn.Module):
        def forward(self, x):
            return x / (x.amax((1, 2, 3), keepdim=True) > -0.9)

    data = toy.write(tmp_path / "data", 4)
    toy.Image.new("RGB", (32, 32)).save(data / "red/black.png")
    run = audit(data, tmp_path / "run", toy.classifier(torch.nn.Sequential(Fragile(), toy.build())))
    assert [entry["path"] for entry in run.summary["skipped"]] == ["red/black.png"]
    assert run.summary["classification"]["images"] == 12


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"seed": 1}, "seed was 0, is now 1"),
        ({"dropout": 0.005}, r"dropout was \[0.001\]"),
        ({"model": toy.classifier(size=24)}, "size was"),
        ({"method": "layercam"}, "method was"),
    ],
)
def test_another_setting_is_refused_by_name(data, unbroken, options, difference):
    before = (unbroken / "manifest.json").read_bytes()
    with pytest.raises(hp.HeatproofError, match=difference):
        audit(data, unbroken, **options)
    assert (unbroken / "manifest.json").read_bytes() == before


def test_hardware_is_no_setting_but_other_data_is(data, unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(hp.HeatproofError, match="other data"):
        audit(toy.write(tmp_path / "other", 2, seed=9), out)
    toy.assert_same_tables(audit(data, out, batch_size=2, device="cpu").path, unbroken)


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_is_not_ours_is_left_alone(data, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(hp.HeatproofError, match="left as it is"):
        audit(data, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_two_runs_on_one_folder_are_kept_apart(data, tmp_path):
    with write_run(tmp_path, "audit", {}), pytest.raises(hp.HeatproofError, match="another"):
        audit(data, tmp_path)


def test_a_newer_format_and_links_out_of_the_folder_are_refused(unbroken, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "run")
    (out / "tables/focus.parquet").unlink()
    (out / "tables/focus.parquet").symlink_to(unbroken / "tables/focus.parquet")
    with pytest.raises(hp.HeatproofError, match="outside the run folder"):
        hp.open_run(out).table("focus")
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(hp.HeatproofError, match="format version 99"):
        hp.open_run(out)


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=False), st.sampled_from(["cut", "flip", "remove"]))
def test_a_damaged_folder_gives_a_result_or_a_named_error(unbroken, random, harm):
    files = [p for p in sorted(unbroken.rglob("*.*")) if p.suffix in (".json", ".parquet")]
    path = random.choice(files + [unbroken / "manifest.json", unbroken / "summary.json"] * 5)
    whole = path.read_bytes()
    at = random.randrange(len(whole))
    flipped = whole[:at] + bytes([whole[at] ^ 1 << random.randrange(8)]) + whole[at + 1 :]
    path.unlink() if harm == "remove" else path.write_bytes(
        whole[:at] if harm == "cut" else flipped
    )
    try:
        assert toy.tables(unbroken)
        hp.compare(unbroken, unbroken, out=unbroken.parent / "compared", report=False)
        hp.review(unbroken, out=unbroken.parent / "reviewed", report=False)
    except hp.HeatproofError as error:
        assert "\n" not in str(error)
    finally:
        path.write_bytes(whole)
