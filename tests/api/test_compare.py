import shutil

import pytest
import torch
import toy
from answers import answer, reply
from time_savers import no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.comparison.performance_page import BETTER
from heatproof.analyses.comparison.runs_page import RUNS
from heatproof.store.folder import RunFolder

SAMPLED = {"method": "gradcam", "passes": 3, **QUIET}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs of the toy model, and of one that is blind to blue."""
    root = tmp_path_factory.mktemp("runs")
    data, blind = toy.write(root / "data"), toy.build()
    with torch.no_grad():
        blind[-1].weight[2] *= -1
    options = {"only": ["uncertainty", "focus"], "mosaics_per_class": 12, **SAMPLED}
    for name, module in (("sound", toy.build()), ("blind", blind)):
        hp.audit(data, toy.classifier(module), out=root / name, **options)
    return root


def test_two_models_are_paired_image_by_image(runs):
    result = hp.compare(runs / "sound", runs / "blind", out=runs / "pair", report=False)
    models = result.summary["models"]
    assert (models["images"], models["newly_wrong"], models["newly_right"]) == (48, 16, 0)
    assert models["accuracy"]["difference"] == pytest.approx(-1 / 3)
    assert models["accuracy"]["high"] < 0
    changes = result.table("class_changes").set_index("class")["difference"]
    assert changes.to_dict() == {"blue": -1, "green": 0, "red": 0}
    assert models["maps"]["images"] == 32
    assert models["maps"]["correlation"] == pytest.approx(1)
    assert result.table("focus_changes").set_index("class")["difference"]["red"] == pytest.approx(0)


def test_one_model_s_runs_give_the_study(runs):
    options = {"only": "uncertainty", "dropout": 0.05, "rule": ["rep", "otp"], **SAMPLED}
    hp.audit(runs / "data", toy.classifier(), out=runs / "more", **options)
    result = hp.compare([runs / "sound", runs / "more"], out=runs / "study", report=False)
    assert result.summary["study"]["choices"][0]["question"] == "rule"
    assert result.table("study").groupby("configuration")["conforming"].sum().tolist() == [48] * 3


def test_runs_that_cannot_be_paired_are_refused(runs):
    other = toy.write(runs / "other data", 2, seed=5)
    hp.audit(other, toy.classifier(), out=runs / "other", only="check", **QUIET)
    with pytest.raises(hp.HeatproofError, match="share no image"):
        hp.compare(runs / "sound", runs / "other", out=runs / "never")
    with pytest.raises(hp.HeatproofError, match="nothing to compare"):
        hp.compare(runs / "sound", out=runs / "never")
    with pytest.raises(hp.HeatproofError, match="results of `audit`"):
        hp.compare(runs / "sound", runs / "blind", out=runs / "sound")


@pytest.mark.parametrize(
    ("model", "options", "name", "values"),
    [
        ({"std": 0.5}, {}, "std", ([0.3], [0.5])),
        ({}, {"intensity_range": (0, 100)}, "intensity_range", (None, [0, 100])),
    ],
)
def test_any_difference_is_allowed_and_listed(runs, tmp_path, model, options, name, values):
    options = {"only": "check", "limit": 6, **options, **QUIET}
    other = hp.audit(runs / "data", toy.classifier(**model), out=tmp_path / "b", **options)
    result = hp.compare(runs / "sound", other, out=tmp_path / "pair", report=False)
    found = {one["name"]: (one["first"], one["second"]) for one in result.summary["differences"]}
    assert (found[name], found["limit"]) == (values, (None, 6))
    assert name.replace("_", "-") in " ".join(reply(result, RUNS).texts)
    assert result.summary["models"]["unpaired"] == [42, 0]


def test_a_gain_on_the_whole_does_not_hide_a_class_that_is_lost(runs, tmp_path):
    """A knows only blue, and B all but blue."""
    folder = RunFolder(shutil.copytree(runs / "sound", tmp_path / "a"))
    table = folder.table("predictions").assign(predicted="blue")
    table.to_parquet(folder.path / "tables/predictions.parquet")
    result = hp.compare(folder.path, runs / "blind", out=tmp_path / "pair", report=False)
    assert result.summary["models"]["accuracy"]["low"] > 0
    said = answer(result, BETTER)
    assert said.status == "serious"
    assert said.actions[0].sentence == "B finds only 0.0% of blue cases; A found 100.0%."
    same = hp.compare(runs / "blind", runs / "blind", out=tmp_path / "same", report=False)
    assert same.summary["models"]["worse"] == []


def test_an_even_sample_is_compared_by_class_alone(runs, tmp_path):
    folder = RunFolder(shutil.copytree(runs / "sound", tmp_path / "a"))
    summary = folder.summary()
    summary["classification"]["at_random"] = False
    folder.write_summary(summary)
    result = hp.compare(folder.path, runs / "blind", out=tmp_path / "pair", report=False)
    assert result.summary["models"]["accuracy"] is None
    assert result.table("class_changes")["difference"].tolist() == [-1, 0, 0]
    assert "evenly" in answer(result, BETTER).text


def test_patients_that_only_one_run_knows_still_count_once(runs, tmp_path):
    folder = RunFolder(shutil.copytree(runs / "blind", tmp_path / "b"))
    table = folder.table("predictions")
    table.assign(unit=table["label"]).to_parquet(folder.path / "tables/predictions.parquet")
    models = hp.compare(runs / "sound", folder.path, out=tmp_path / "pair", report=False).summary[
        "models"
    ]
    assert (models["newly_wrong"], models["p"], models["worse"]) == (16, 1, [])
