"""A verdict holds for each class or names the one that fails, and rests on fair tests alone."""

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from answers import answer
from PIL import Image
from time_savers import no_charts, no_guesses  # noqa: F401
from torch import nn
from torch.nn import functional

import heatproof as hp
from heatproof.analyses.focus.by_class import lagging_on_images
from heatproof.models.network import open_network
from heatproof.report.questions import HEATMAPS


def failing(leads):
    rows = pd.DataFrame([(k, v) for k in leads for v in leads[k]], columns=["class", "lead"])
    lags = lagging_on_images(rows.assign(unit=rows.index), rows["lead"])
    return [lag.class_ for lag in lags if lag.fails]


@pytest.mark.parametrize(("classes", "images"), [(3, 2), (3, 4), (3, 6), (10, 5)])
def test_a_few_images_of_each_class_seldom_fail_a_sound_method(classes, images):
    random = np.random.default_rng(0)

    def sound():
        missed = random.random(images) < 0.15
        return np.where(missed, -0.05, 0.5) + random.normal(0, 0.1, images)

    trials = [failing({name: sound() for name in range(classes)}) for _ in range(100)]
    assert sum(map(bool, trials)) <= 2


@pytest.mark.parametrize(("lead", "failed"), [(-0.03, ["c"]), (0.15, [])])
def test_a_class_fails_if_it_has_no_lead_and_not_for_a_smaller_one(lead, failed):
    random = np.random.default_rng(0)
    for _ in range(20):
        means = {"a": 0.5, "b": 0.5, "c": lead}
        assert failing({k: random.normal(mean, 0.12, 20) for k, mean in means.items()}) == failed


def test_a_class_of_few_images_is_named_and_not_failed():
    rows = pd.DataFrame({"class": list("aaaabb"), "unit": range(6)})
    [lag] = lagging_on_images(rows, pd.Series([0.5, 0.4, 0.6, 0.5, 0, 0.01]))
    assert (lag.class_, lag.fails, lag.others) == ("b", False, 0.5)


def rate(tmp_path, model=None, **options):
    data = toy.write(tmp_path / "data", 20, masks=tmp_path / "masks")
    options = {"only": "focus", "preset": "quick", "progress": False, "report": False, **options}
    return hp.audit(data, model or toy.classifier(), out=tmp_path / "run", **options)


def test_masks_that_one_classes_maps_miss_fail_it_by_name(tmp_path):
    toy.write(tmp_path / "unused", 20, masks=tmp_path / "moved")
    for file in (tmp_path / "moved/green").iterdir():
        Image.fromarray(np.roll(np.asarray(Image.open(file)), 16, 0)).save(file)
    run = rate(tmp_path, method="gradcam", masks=tmp_path / "moved", report=True)
    assert run.summary["localisation"][1]["auprc"]["low"] > 0
    verdict, row = run.summary["verdict"], answer(run, HEATMAPS)
    assert (verdict["trusted"], verdict["looks_elsewhere_for"]) == ([], ["green"])
    assert row.status == "serious" and "outside the finding for green" in row.actions[0].sentence
    assert run.table("examples")["target"][0] == "green"
    assert "Not for green" in (run.path / "report.html").read_text()
    pooled, green, control = (
        line.get_xdata()[0] for line in run.figure("localisation").axes[0].lines[1::2]
    )
    assert green - control < 0.05 < pooled - control


def colour_map(network, x, target):
    with torch.no_grad():
        return network.module[:4](x)[:, int(target)]


def empty_for_blue(network, x, target):
    maps = colour_map(network, x, target)
    return torch.zeros_like(maps) if target == 2 else maps


def turned_for_red(network, x, target):
    """Within each tile, so that Focus cannot tell."""
    tiles = colour_map(network, x, target).unflatten(2, (-1, 8)).unflatten(1, (-1, 8))
    moved = tiles.roll((4, 4), (2, 4)) if target == 0 else tiles
    return moved.flatten(3).flatten(1, 2)


def test_focus_and_faithfulness_name_the_class_that_their_mean_hides(tmp_path):
    run = rate(tmp_path, method=[colour_map, empty_for_blue, turned_for_red])
    assert all(entry["low"] > 0.5 for entry in run.summary["focus"])
    assert all(entry["gap"]["low"] > 0 for entry in run.summary["faithfulness"][1:])
    judged = {entry["method"]: entry for entry in run.summary["verdict"]["methods"]}
    assert run.summary["verdict"]["trusted"] == ["colour_map"]
    assert not judged["colour_map"]["lagging"]
    assert "from chance for blue" in judged["empty_for_blue"]["text"]
    assert "a random map does for red" in judged["turned_for_red"]["text"]


def test_a_class_that_is_only_the_lack_of_the_others_is_named_and_fails_nothing(tmp_path):
    module = toy.build()
    with torch.no_grad():
        module[-1].weight[2] = 0
        module[-1].bias[2] = 5
    run = rate(tmp_path, toy.classifier(module), method="gradcam")
    assert run.summary["classification"]["accuracy"] == 1
    assert run.summary["verdict"]["trusted"] == ["gradcam"]
    assert "for blue, which had no fair test" in answer(run, HEATMAPS).text


class OneSize(nn.Module):
    """The toy network, which takes one size only, or else resizes what it gets."""

    def __init__(self, resizes):
        super().__init__()
        self.network, self.resizes = toy.build(), resizes

    def forward(self, x):
        x = functional.interpolate(x, toy.SIZE) if self.resizes else x
        return self.network(x.view(len(x), 3, toy.SIZE, toy.SIZE))


@pytest.mark.parametrize("resizes", [False, True])
def test_shrunk_mosaics_decide_nothing_and_the_other_tests_still_do(tmp_path, resizes):
    def lost_in_mosaics(network, x, target):
        maps = network.module.network[:4](x).detach()
        is_mosaic = (x.amax((2, 3)) > 1).sum() > 1
        return maps.sum(1) if is_mosaic else maps[:, int(target)]

    def upside_down(network, x, target):
        return -lost_in_mosaics(network, x, target)

    run = rate(tmp_path, toy.classifier(OneSize(resizes)), method=[lost_in_mosaics, upside_down])
    verdict = run.summary["verdict"]
    assert verdict["shrunk"] and run.summary["focus"][0]["mean"] == pytest.approx(0.5, abs=0.05)
    statuses = {entry["method"]: entry["status"] for entry in verdict["methods"]}
    assert statuses == {"lost_in_mosaics": "leads", "upside_down": "unfaithful"}
    assert "Focus does not count" in answer(run, HEATMAPS).text


def test_mosaics_of_volumes_are_shrunk_for_a_network_of_one_size():
    body = [nn.Conv3d(1, 2, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(2 * 4**3, 2)]
    with open_network(hp.Classifier(nn.Sequential(*body), size=(8, 8, 8))) as network:
        assert network.for_mosaics()[1]
