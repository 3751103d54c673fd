"""Each warning on a model's accuracy has a case that must raise it, and one that must not."""

import numpy as np
import pytest
import torch
import toy
from answers import reply
from time_savers import few_cases, no_charts  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.stability import stages
from heatproof.api.reporting import verdict_of
from heatproof.cli.main import main
from heatproof.report.questions import PERFORMANCE, SET_UP
from heatproof.store.folder import RunFolder


class Brightness(torch.nn.Module):
    def __init__(self, cut):
        super().__init__()
        self.cut, self.mean = cut, torch.nn.Conv2d(3, 1, 1)
        self.mean.weight.data.fill_(1 / 3)
        self.mean.bias.data.zero_()

    def forward(self, x):
        return 20 * (self.mean(x).mean((2, 3)) - self.cut)


def rare_disease(tmp_path, cut, telling=True):
    """10 of 100 images are ill. If `telling`, those are the brightest."""
    levels = np.linspace(0.2, 0.8, 100)
    ill = np.arange(100) >= 90 if telling else np.arange(100) % 10 == 4
    noise = 0.1 * torch.rand(100, 3, 8, 8, generator=torch.Generator().manual_seed(0)) - 0.05
    images = torch.tensor(levels).float()[:, None, None, None] + noise - noise.mean((1, 2, 3), True)
    data = torch.utils.data.TensorDataset(images, torch.tensor(ill).long())
    model = hp.Classifier(Brightness(cut), size=8, mean=0, std=1)
    return hp.audit(data, model, out=tmp_path, only="check", **QUIET)


@pytest.mark.parametrize(("cut", "accuracy"), [(0.797, "91"), (0.9, "90")])
def test_a_model_that_seldom_names_a_rare_class_is_set_against_its_like(tmp_path, cut, accuracy):
    run = rare_disease(tmp_path, cut)
    found = reply(run, PERFORMANCE)
    assert run.summary["classification"]["warning"] is None
    assert found.texts[0].startswith(f"Accuracy is {accuracy}")
    assert "commonest class gets 90" in found.texts[0]
    assert found.status == "serious"


def test_one_that_cannot_rank_the_rare_class_either_is_near_chance(tmp_path):
    warning = rare_disease(tmp_path, 0.9, telling=False).summary["classification"]["warning"]
    assert "accuracy is 50%, near chance (50%)" in warning


@pytest.mark.parametrize(("split", "warned"), [("all", True), ("val", False)])
def test_training_images_among_the_figures_are_named(tmp_path, split, warned):
    toy.write(tmp_path / "data/train", 3)
    toy.write(tmp_path / "data/val", 2, seed=1)
    options = {"out": tmp_path / "run", "only": "check", "split": split, **QUIET}
    run = hp.audit(tmp_path / "data", toy.classifier(), **options)
    assert ("9 training images" in str(reply(run, PERFORMANCE))) == warned
    assert any("9 training images" in note for note in run.summary["notes"]) == warned


@pytest.mark.parametrize("labelled", [True, False])
def test_constant_outputs_give_a_report_that_says_so(tmp_path, labelled):
    data, module = toy.write(tmp_path / "data", 10), toy.build()
    module[-1].weight.data.zero_()
    options = {"out": tmp_path / "run", "mosaics_per_class": 2, "passes": 2, "progress": False}
    run = hp.audit(data if labelled else data / "red", toy.classifier(module), **options)
    first = verdict_of(RunFolder(run.path)).actions[0]
    assert (first.status, first) == ("serious", reply(run, SET_UP).actions[0])
    assert "gives every image the same answer" in first.sentence
    assert first.sentence in (run.path / "report.html").read_text()


@pytest.mark.parametrize("labelled", [True, False])
def test_a_method_that_fails_on_single_images_leaves_the_others_rated(tmp_path, labelled):
    data = toy.write(tmp_path / "data", 3, masks=tmp_path / "masks")

    def wide_only(network, x, target):
        return x[:, 0, :, 40].expand(1, 64, 64)

    place = "" if labelled else "red"
    options = {
        "only": "focus",
        "masks": tmp_path / "masks" / place,
        "mosaics_per_class": 1,
        **QUIET,
    }
    methods = [wide_only, "gradcam"]
    run = hp.audit(data / place, toy.classifier(), out=tmp_path / "run", method=methods, **options)
    assert [entry["method"] for entry in run.summary["localisation"]] == ["average mask", "gradcam"]
    assert [entry["method"] for entry in run.summary["faithfulness"]] == ["random map", "gradcam"]
    reasons = {entry["analysis"]: entry["reason"] for entry in run.summary["not_run"]}
    assert reasons["localisation"].startswith("wide_only: ")


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't allocate memory")])
def test_a_lack_of_memory_is_named_in_a_folder_that_was_only_looked_at(
    tmp_path, monkeypatch, capsys, error
):
    def exhaust(*arguments):
        raise error

    monkeypatch.setattr(stages, "draw_samples", exhaust)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/.DS_Store").touch()
    data = str(toy.write(tmp_path / "data", 1))
    assert main(["uncertainty", data, *toy.FLAGS, "--out", str(tmp_path / "run")]) == 1
    assert "ran out of memory" in capsys.readouterr().err.splitlines()[-1]


class Mirrored(torch.nn.Module):
    def __init__(self, blend):
        super().__init__()
        self.blend, self.first, self.second = blend, toy.build(), toy.build()

    def forward(self, x):
        return self.first(x + x.flip(3)) if self.blend else self.first(x) + self.second(x.flip(3))


@pytest.mark.parametrize("blend", [True, False])
def test_where_the_probe_of_the_layer_cannot_settle_no_cam_is_drawn(tmp_path, blend):
    data, model = toy.write(tmp_path / "data", 2), toy.classifier(Mirrored(blend))
    run = hp.audit(data, model, out=tmp_path / "run", only="explain", progress=False)
    assert run.summary["explain"][0]["method"] == ("occlusion" if blend else "gradcam")
    layers = "at the layers named first.3 and second.3." in (run.path / "report.html").read_text()
    assert layers != blend


def test_copies_of_one_mistake_are_pictured_once(tmp_path):
    data = toy.write(tmp_path / "images", 4)
    first, second = sorted(folder for folder in data.iterdir() if folder.is_dir())[:2]
    mislabelled = sorted(first.iterdir())[0]
    for name in "abc":
        (second / f"copy-{name}.png").write_bytes(mislabelled.read_bytes())
    run = hp.audit(data, toy.classifier(), only="check", out=tmp_path / "run", **QUIET)
    predictions = run.table("predictions")
    assert (predictions["label"] != predictions["predicted"]).sum() == 3
    assert sum(len(axes.images) for axes in run.figure("mistakes").axes) == 1
