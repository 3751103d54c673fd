"""An option is declared once, and a folder that holds results takes no other value of it."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toy
from toy import QUIET

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.flags import flags_of
from heatproof.session import request
from heatproof.store.differences import differences


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused_both_ways(tmp_path, run, name, **option):
    """`run` takes the folder and further options."""
    for first, second in (({}, option), (option, {})):
        out = tmp_path / f"{name}-{len(first)}"
        run(out, **first)
        before = contents(out)
        with pytest.raises(UsageError, match=f"other settings .*{name} was"):
            run(out, **second)
        assert contents(out) == before


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    root = toy.write(tmp_path_factory.mktemp("images"), 3)
    rows = [f"{p.relative_to(root)},{p.parent.name},{n}" for n, p in enumerate(root.rglob("*.png"))]
    (root / "labels.csv").write_text("\n".join(["image,label,age", *rows]))
    return root / "labels.csv"


def with_age():
    module = toy.build()
    forward = module.forward
    module.forward = lambda x, age=None: forward(x) * (1 if age is None else 1 + age / 10)
    return module


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("z-score", {"z_score": True}),
        ("inputs", {"inputs": "age"}),
        ("intensity-range", {"intensity_range": (0, 200)}),
        ("negative-class", {"negative_class": "red"}),
        ("seed", {"seed": 1}),
    ],
)
def test_adding_or_dropping_an_option_is_refused(table, tmp_path, name, option):
    def run(out, **more):
        scale = {} if "z_score" in more else {"mean": 0.3, "std": 0.3}
        reading = {"classes": toy.CLASSES, "size": toy.SIZE, "preprocess": "resize", **scale}
        hp.audit(table, with_age(), out=out, only="evaluate", **reading, **more, **QUIET)

    refused_both_ways(tmp_path, run, name, **option)


@pytest.mark.parametrize("option", [{"orientation": "LPS"}, {"spacing": 3}, {"z_score": True}])
def test_so_is_an_option_of_volumes(tmp_path, option):
    from sample_volumes import save_nifti, scan
    from volume_models import PLAIN, Finder

    for seed in range(2):
        save_nifti(tmp_path / f"scans/{seed}.nii.gz", scan(seed))

    def run(out, **more):
        reading = {"classes": PLAIN["classes"], "size": PLAIN["size"], "preprocess": "crop"}
        reading |= {} if "z_score" in more else {"mean": 0, "std": 1}
        hp.audit(tmp_path / "scans", Finder(), out=out, only="explain", **reading, **more, **QUIET)

    refused_both_ways(tmp_path, run, next(iter(option)).replace("_", "-"), **option)


def test_an_option_of_one_analysis_does_not_bind_another(table, tmp_path):
    given = {"out": tmp_path, "mosaics_per_class": 2, "passes": 2, **QUIET}
    hp.audit(table, toy.classifier(), only="focus", negative_class="red", **given)
    run = hp.audit(table, toy.classifier(), only="uncertainty", **given)
    assert set(run.table("mosaics")["target"]) == {"green", "blue"} and run.summary["stability"]


def test_every_option_that_changes_results_is_in_the_manifest(table, tmp_path):
    hp.audit(table, toy.classifier(), out=tmp_path, only="evaluate", **QUIET)
    settings = json.loads((tmp_path / "manifest.json").read_text())["settings"]
    kept = {name for section in settings.values() for name in section}
    shared = request.option_groups()[: -len(request.ANALYSES)]
    assert {flag.name for flag in flags_of(*shared) if flag.record} <= kept


def test_unset_and_absent_are_one_value_and_zero_is_another():
    stored = {"z_score": False, "inputs": [], "slice_axis": None, "seed": 0}
    assert differences(stored, {"seed": 0, "spacing": None}) == []
    found = differences(stored, {"seed": 0, "slice_axis": 0, "spacing": (1, 1, 1)})
    assert list(map(str, found)) == ["slice-axis (not set, 0)", "spacing (not set, [1, 1, 1])"]


def test_keywords_show_in_the_signature_and_a_misspelt_one_is_named():
    assert {"weights", "z_score"} <= inspect.signature(hp.load_model).parameters.keys()
    with pytest.raises(UsageError, match="no option zscore; the nearest are z_score"):
        hp.Classifier(toy.build(), zscore=True)


NEW_OPTION = """    warmth: float | None = option(Flag("warmth", float, "A new option.", "T"))\n"""
ITS_USE = """
import inspect, json, sys, toy
import heatproof as hp
from heatproof.cli.main import main
from heatproof.models.classifier import details

data, out = sys.argv[1:]
for build in (hp.load_model, hp.Classifier):
    assert "warmth" in inspect.signature(build).parameters
for model in (hp.load_model(toy.MODEL, warmth=2), hp.Classifier(toy.build(), warmth=2)):
    assert details(model).options.warmth == 2
assert details(details(hp.load_model(toy.MODEL, warmth=2)).recipe()).options.warmth == 2
hp.audit(data, toy.MODEL, out=out, only="evaluate", warmth=2, **toy.OPTIONS, **toy.QUIET)
assert json.load(open(f"{out}/manifest.json"))["settings"]["model"]["warmth"] == 2
sys.exit(main(["evaluate", data, *toy.FLAGS, "--out", out, "--warmth", "3"]))
"""


def test_a_new_option_of_the_model_is_one_line(table, tmp_path):
    source = shutil.copytree(Path(hp.__file__).parent, tmp_path / "heatproof") / "models/options.py"
    before = "    output: "
    source.write_text(source.read_text().replace(before, NEW_OPTION + before))
    done = subprocess.run(
        [sys.executable, "-c", ITS_USE, table, tmp_path / "run"],
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(toy.__file__).parent)])},
        capture_output=True,
        text=True,
    )
    assert "warmth was 2, is now 3.0" in " ".join(done.stderr.split()), done.stderr
    assert done.returncode != 0
