import pytest
import torch
import toy
from toy import QUIET

import heatproof as hp


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs of the toy model, and of one that is blind to blue."""
    root = tmp_path_factory.mktemp("runs")
    data, blind = toy.write(root / "data"), toy.build()
    with torch.no_grad():
        blind[-1].weight[2] *= -1
    options = {"only": ["uncertainty", "focus"], "mosaics_per_class": 12, **QUIET}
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
    options = {"only": "uncertainty", "dropout": 0.05, "rule": ["rep", "otp"], **QUIET}
    hp.audit(runs / "data", toy.classifier(), out=runs / "more", **options)
    result = hp.compare([runs / "sound", runs / "more"], out=runs / "study", report=False)
    assert result.summary["study"]["choices"][0]["question"] == "rule"
    assert result.table("study").groupby("configuration")["conforming"].sum().tolist() == [48] * 3


def test_runs_that_cannot_be_paired_are_refused(runs):
    other = toy.write(runs / "other data", 2, seed=5)
    hp.audit(other, toy.classifier(), out=runs / "other", only="explain", **QUIET)
    with pytest.raises(hp.HeatproofError, match="share no image"):
        hp.compare(runs / "sound", runs / "other", out=runs / "never")
    with pytest.raises(hp.HeatproofError, match="nothing to compare"):
        hp.compare(runs / "sound", out=runs / "never")
    with pytest.raises(hp.HeatproofError, match="results of `audit`"):
        hp.compare(runs / "sound", runs / "blind", out=runs / "sound")
