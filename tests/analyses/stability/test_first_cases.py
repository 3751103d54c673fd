"""The cases that a reader opens first have maps and passes, and change no figure."""

import shutil

import nibabel
import numpy as np
import pytest
import toy
from time_savers import no_guesses, no_near_copies  # noqa: F401
from torch import nn

import heatproof as hp
from heatproof.pictures import decode
from heatproof.store.albums import MOVED_MAPS, SCAN_MAPS, Album
from heatproof.store.folder import RunFolder

SAMPLE = 6


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    data = toy.write(root / "images", 20, hard=2)
    for own, other in (("red", "green"), ("green", "blue"), ("blue", "red")):
        sorted((data / own).glob("[0-9]*"))[-1].rename(data / other / "mislabelled.png")
    for number in range(20):
        shutil.copy(data / "green/mislabelled.png", data / f"green/copy-{number}.png")
    options = {"only": "uncertainty", "preset": "quick", "vary": "dropout,input", "passes": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.analyses.stability.work._QUICK_IMAGES", SAMPLE)
        patch.setattr("heatproof.analyses.stability.cases._CASES", 6)
        return hp.audit(data, toy.classifier(), out=root / "run", **options, **toy.QUIET)


def test_the_surest_error_of_each_class_and_the_least_sure_case_have_passes_and_maps(run):
    images = run.table("predictions")
    errors = images[images["label"] != images["predicted"]]
    first = images.loc[[*errors.groupby("label")["log_odds"].idxmax(), images["log_odds"].idxmin()]]
    pictured = run.table("cases").merge(images, on="id")
    assert set(pictured["pixel_hash"][:4]) == set(first["pixel_hash"])
    assert pictured["pixel_hash"].is_unique
    tested = run.table("case_stability").groupby("id")["variation"].agg(list)
    folder = RunFolder(run.path)
    maps, moved = (Album(folder, name).of(pictured["id"]) for name in (SCAN_MAPS, MOVED_MAPS))
    for name in pictured["id"][:4]:
        assert tested[name] == ["0.001", "input"]
        assert (
            np.abs(
                decode(moved[name]["map"]) - decode(maps[name]["map/gradcam"]).astype(int)
            ).mean()
            < 2
        )
        assert not np.array_equal(moved[name]["moved/input"], moved[name]["map"])


def test_the_chosen_cases_enter_no_figure(run):
    cases = run.table("case_stability")
    drawn = cases[cases["at_random"]]
    assert drawn["id"].nunique() == SAMPLE < cases["id"].nunique()
    assert run.table("stability")["id"].tolist() == drawn["id"].tolist()
    for entry in run.summary["stability"]:
        own = drawn[drawn["source"] == entry["source"]]
        assert entry["images"] == SAMPLE
        assert entry["map_correlation"] == pytest.approx(own["map_correlation"].mean())
    assert {entry["images"] for entry in run.summary["uncertainty"][0]["errors_found"]} <= {SAMPLE}


def test_the_least_sure_fifth_is_counted_over_every_prediction(run):
    images = run.table("predictions").sort_values("log_odds")
    wrong, look = images["label"] != images["predicted"], run.summary["second_look"]
    assert (look["images"], look["unsure"]) == (80, 16)
    assert (look["errors"], look["found"]) == (wrong.sum(), wrong[:16].sum())


def test_a_volumes_planes_show_its_mask_in_outline(tmp_path):
    mask = np.zeros((16, 16, 16), np.float32)
    mask[4:12, 4:12, 4:12] = 1
    for folder in ("scans", "masks"):
        (tmp_path / folder).mkdir()
        nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), tmp_path / folder / "one.nii")
    layers = nn.Conv3d(1, 2, 2, 2), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten()
    net = nn.Sequential(*layers, nn.Linear(2, 2))
    for weights in net.parameters():
        nn.init.constant_(weights, 0.1)
    model = hp.Classifier(net, classes=["a", "b"], size=mask.shape, mean=0, std=1)

    def colour(name, **options):
        options |= {"only": "uncertainty", "vary": "input", "passes": 1, "label_column": "none"}
        run = hp.audit(tmp_path / "scans", model, out=tmp_path / name, **options, **toy.QUIET)
        planes = Album(RunFolder(run.path), SCAN_MAPS).of(["one.nii"])["one.nii"]["image/gradcam"]
        return np.ptp(decode(planes), axis=2).max()

    assert colour("bare") < 10 < 50 < colour("outlined", masks=tmp_path / "masks")
