"""Stability under other inputs and other trainings, with cases that must hold and must not."""

from itertools import combinations

import lesion_models
import numpy as np
import pandas as pd
import pytest
import torch
import toy
from answers import answer
from safetensors.torch import save_file
from time_savers import few_cases, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.stability.sampling import Jitter, moved_back, overlap
from heatproof.analyses.stability.scores import between_images
from heatproof.analyses.stability.summary import _moving_classes
from heatproof.report.questions import CASES, STABILITY

SEEDS = (0, 4, 6)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return lesion_models.write(tmp_path_factory.mktemp("lesions"), count=10)


def between(scans, out, seeds, **options):
    files = [out.with_name(f"{out.name}-{place}.safetensors") for place in range(len(seeds))]
    for file, seed in zip(files, seeds, strict=True):
        save_file(lesion_models.trained(seed).module.state_dict(), file)
    model = f"{lesion_models.__file__}:build"
    options |= {"only": "uncertainty", "weights": files, **lesion_models.OPTIONS, **QUIET}
    return hp.audit(scans, model, out=out, **options)


def correlation(first, second):
    first, second = (np.asarray(one).clip(0).ravel() for one in (first, second))
    return np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else 0


@pytest.mark.parametrize("method", ["gradcam", "intgrad:steps=2"])
def test_three_trainings_correlate_as_written_out_and_are_not_called_stable(
    scans, tmp_path, method
):
    run = between(scans, tmp_path / "run", SEEDS, method=method, dropout=0.01, passes=2)
    models = [lesion_models.trained(seed) for seed in SEEDS]
    x = models[0].prepare(sorted(scans.glob("*/*.png")))
    maps = [hp.explain(model, x, method, models[0].predict(x).argmax(1)) for model in models]
    shown = [n for n in range(len(x)) if any(one[n].max() > 0 for one in maps)]
    expected = np.mean([correlation(a[n], b[n]) for n in shown for a, b in combinations(maps, 2)])
    dropout, weights = run.summary["stability"]
    assert (weights["source"], weights["samples"], weights["images"]) == ("weights", 3, 20)
    assert weights["map_correlation"] == pytest.approx(expected, abs=1e-4)
    assert weights["low"] < expected < 0.9 and dropout["map_correlation"] > expected
    others = [correlation(a, b) for a, b in combinations(maps[0], 2) if a.max() > 0 and b.max() > 0]
    assert weights["control"] == pytest.approx(np.mean(others), abs=0.005)
    (action,) = answer(run, STABILITY).actions
    assert action.sentence.startswith("Training the model again changes")
    (first,) = run.summary["uncertainty"]
    assert first["source"] == "dropout" and first == first | dropout
    every = run.table("stability")
    assert run.table("uncertainty").equals(every[every["source"] == "dropout"])


def test_one_training_twice_holds_and_can_be_reviewed(scans, tmp_path):
    run = between(scans / "lesion", tmp_path / "run", (0, 0), vary="weights", npz=True)
    assert run.summary["stability"][0]["map_correlation"] == pytest.approx(1)
    row = answer(run, STABILITY)
    assert row.status == "info" and "Not tested: noise inside the model" in row.text
    assert np.load(run.path / "samples/gradcam-weights/0.png.npz")["heatmaps"].shape == (2, 32, 32)
    labelled = between(scans, tmp_path / "other", (0, 1), vary="weights")
    assert (
        len(
            hp.review(
                labelled, score="map_correlation", out=tmp_path / "review", report=False
            ).table("review")
        )
        == 20
    )


def test_weights_cannot_vary_with_one_training(scans, tmp_path):
    with pytest.raises(hp.HeatproofError, match="needs several trainings"):
        hp.audit(
            scans,
            lesion_models.trained(),
            only="uncertainty",
            vary="weights",
            out=tmp_path,
            **QUIET,
        )


def centre(network, x, target):
    steps = torch.linspace(-1, 1, x.shape[-1]) ** 2
    return torch.exp(-2 * (steps[:, None] + steps))[None]


def colour(network, x, target):
    return torch.nn.functional.avg_pool2d(x[:, int(target)].relu(), 3, 1, 1)


def grating(network, x, target):
    return colour(network, x, target) * (torch.arange(x.shape[-1]).to(x) % 2)


@pytest.mark.parametrize(
    ("method", "status"), [(colour, "info"), (grating, "warning"), (centre, "serious")]
)
def test_a_map_must_follow_a_shifted_image_and_differ_between_images(tmp_path, method, status):
    data = toy.write(tmp_path / "images", 4)
    options = {"only": "uncertainty", "vary": ["input"], "method": method, **QUIET}
    run = hp.audit(data, toy.classifier(), out=tmp_path / "run", **options)
    assert answer(run, STABILITY).status == status
    assert (run.summary["stability"][0]["control"] > 0.99) == (method is centre)
    assert run.table("uncertainty")["uncertainty_agree"].gt(0).all()


@pytest.mark.parametrize("size", [(40, 64), (24, 32, 40)])
def test_a_shifted_image_is_moved_back_onto_itself(size):
    ramps = torch.from_numpy(np.indices(size)).float()
    rows, moves = Jitter(0).samples(ramps, "ramps", 6)
    for axis, side in enumerate(size):
        gaps = (rows[1:, axis] - ramps[axis])[:, *overlap(size)].flatten(1).mean(1).abs()
        assert 0.01 * side < gaps.max() < 0.031 * side
        back = (moved_back(rows[:, axis], moves) - ramps[axis])[:, *overlap(size)]
        assert back.flatten(1).mean(1).abs().max() < 0.06


def test_the_control_leaves_out_pairs_of_one_patient():
    maps = np.random.default_rng(0).integers(0, 255, (5, 50), np.uint8)
    units = ["a", "a", "b", "c", "c"]
    pairs = [(a, b) for a, b in combinations(range(5), 2) if units[a] != units[b]]
    expected = np.mean([np.corrcoef(maps[a], maps[b])[0, 1] for a, b in pairs])
    assert between_images(zip(units, maps, strict=True)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("moving", "units", "named"),
    [(5, range(100), [1]), (1, range(100), []), (5, [0] * 5 + [*range(5, 100)], [])],
)
def test_a_rare_class_whose_maps_move_is_named(moving, units, named):
    place = np.arange(100)
    rows = pd.DataFrame({"unit": units, "predicted": np.where(place < 5, "ill", "well")})
    rows["map_correlation"] = np.where(place < moving, 0.3, 0.99)
    assert [one.place for one in _moving_classes(rows, ["well", "ill"])] == named


@pytest.mark.parametrize(("hard", "status"), [(0, "info"), (6, "warning")])
def test_borderline_predictions_are_a_warning(tmp_path, hard, status):
    data = toy.write(tmp_path / "images", 6, seed=1, hard=hard)
    options = {"only": "uncertainty", "dropout": 0.05, "passes": 3, **QUIET}
    run = hp.audit(data, toy.classifier(), out=tmp_path / "run", **options)
    assert answer(run, CASES).status == status
