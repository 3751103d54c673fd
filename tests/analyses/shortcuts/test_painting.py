"""The test without the finding, held to models that need the finding and models that do not."""

import numpy as np
import planted_volumes
import pytest
import torch
from PIL import Image
from planted_scans import CLASSES, QUIET, SIDE, Reader, reader, write
from sklearn.metrics import roc_auc_score

import heatproof as hp
from heatproof.store.folder import RunFolder


@pytest.fixture(autouse=True)
def without_swaps(monkeypatch, without_content):
    monkeypatch.setattr("heatproof.analyses.shortcuts.work._search_kinds", lambda *_: None)
    monkeypatch.setattr("heatproof.analyses.shortcuts.work.search_attributes", lambda *_: [])


def with_masks(root, classes=CLASSES, count=30):
    """A letter on most lesions' images. Only those have masks."""
    data = write(root / "data", ["mark"], (0.1, 0.9), count, classes=classes)
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[14:34, 14:34] = 255
    (root / "masks" / classes[1]).mkdir(parents=True)
    for path in (data / classes[1]).iterdir():
        Image.fromarray(mask).save(root / "masks" / classes[1] / path.name)
    return root


def painted(root, model, out, **options):
    run = hp.audit(
        root / "data", model, masks=root / "masks", out=out, only="bias", **QUIET | options
    )
    return run, (run.summary["without_finding"] or [None])[0]


@pytest.fixture(scope="module")
def lettered(tmp_path_factory):
    return with_masks(tmp_path_factory.mktemp("lettered"))


def test_a_model_of_the_letter_does_as_well_without_the_lesion(lettered, tmp_path):
    model = reader("mark")
    run, found = painted(lettered, model, tmp_path)
    assert (found["target"], found["images"], found["verdict"]) == ("lesion", 60, "not needed")
    files = sorted(lettered.glob("data/*/*.png"))
    scores = model.predict(model.prepare(map(Image.open, files)))[:, 1]
    truth = roc_auc_score([path.parent.name == "lesion" for path in files], scores)
    assert found["auroc"]["mean"] == pytest.approx(truth, abs=1e-3)
    assert found["auroc_painted"]["mean"] == pytest.approx(truth, abs=0.05)
    assert found["painted_share"] == pytest.approx(26**2 / SIDE**2)
    for tiles in RunFolder(run.path).arrays(f"pictures/bias/{found['picture']}").values():
        assert not np.ptp(tiles[:, 14:34, 14:34], axis=(1, 2)).any()


def test_a_model_of_the_lesion_needs_it(lettered, tmp_path):
    _, found = painted(lettered, reader("lesion"), tmp_path)
    assert found["verdict"] == "needed" and found["auroc"]["mean"] > 0.95
    assert found["auroc_painted"]["mean"] == pytest.approx(0.5, abs=0.1)


def test_the_paint_cannot_tell_a_class_by_its_place(tmp_path):
    """Each class has its finding on its own side, and the model sees only which side is bright."""
    random = np.random.default_rng(0)
    for name, left in (("left", 4), ("right", 32)):
        for at in range(30):
            mask, side = np.zeros((SIDE, SIDE), np.uint8), random.integers(4, 12)
            mask[20 : 20 + side, left : left + side] = 255
            image = np.maximum(mask, random.integers(0, 90, mask.shape, np.uint8))
            for folder, pixels in (("data", image), ("masks", mask)):
                (tmp_path / folder / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(tmp_path / folder / name / f"{at}.png")

    class Sides(Reader):
        def lesion(self, x):
            return (x[..., 24:] - x[..., :24]).mean((1, 2, 3))

    model = hp.Classifier(Sides("lesion"), classes=["left", "right"], size=SIDE, mean=0, std=1)
    _, found = painted(tmp_path, model, tmp_path / "run")
    assert found["auroc"]["mean"] == 1 and found["verdict"] == "needed"
    assert found["auroc_painted"]["low"] < 0.5 < found["auroc_painted"]["high"]


def test_a_class_with_no_masks_may_have_a_finding_unless_the_user_denies_it(tmp_path):
    classes = ["nevus", "melanoma"]
    root, model = with_masks(tmp_path, classes, 16), reader("mark", classes=classes)
    _, found = painted(root, model, tmp_path / "first")
    assert (found["verdict"], found["unmasked"]) == ("unclear", ["nevus"])
    _, found = painted(root, model, tmp_path / "second", negative_class="nevus")
    assert found["verdict"] == "not needed"


def test_too_few_masks_are_said(tmp_path):
    run, found = painted(with_masks(tmp_path, count=10), reader("mark"), tmp_path / "run")
    reasons = {one["analysis"]: one["reason"] for one in run.summary["not_run"]}
    assert found is None and "needs 12 images" in reasons["without_finding"]


def test_a_volume_is_painted_too(tmp_path):
    data = planted_volumes.write(tmp_path / "data", ["cube"], count=28)
    mask = np.zeros(planted_volumes.SIZE, np.uint8)
    mask[4:10, 8:16, 8:16] = 1
    (tmp_path / "masks/lesion").mkdir(parents=True)
    for path in (data / "lesion").iterdir():
        np.save(tmp_path / "masks/lesion" / path.name, mask)

    class Bright(planted_volumes.Reader):
        def lesion(self, x):
            return torch.amax(x[:, 4:10, 8:16, 8:16], (1, 2, 3)) - 0.6

    for reading, verdict in (("mark", "not needed"), ("lesion", "needed")):
        model = hp.Classifier(Bright(reading), **planted_volumes.READING)
        _, found = painted(tmp_path, model, tmp_path / reading, **planted_volumes.AS_STORED)
        assert found["verdict"] == verdict
