"""The whole search, on a hand-built model whose shortcuts are known."""

import shutil
from contextlib import suppress

import pandas as pd
import pytest
import torch
from cued_images import COLOURS, CUE, SIDE, gullible, write_images
from PIL import Image

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.store.folder import RunFolder
from heatproof.store.parts import Parts


def search(data, model, out, **options):
    options = {"only": "bias", "preset": "quick", "device": "cpu"} | options
    return hp.audit(data, model, out=out, report=False, progress=False, **options)


def confirmed(run):
    return [finding for finding in run.summary["bias"] if finding["confirmed"]]


def cues_shown(run, planted, number):
    """For each patch of a finding, the cue whose middle it holds."""
    shown = []
    for patch in run.table("bias_patches").query("finding == @number").itertuples():
        cue, top, left = planted.get(patch.id, (None, 0, 0))
        down, across = top + CUE / 2 - patch.top, left + CUE / 2 - patch.left
        shown.append(cue if 0 < down < patch.height and 0 < across < patch.width else None)
    return shown


def has_colour(picture, cue):
    return bool((picture == COLOURS[cue]).all(-1).any())


def patch_folder(folder, colour, side=CUE):
    folder.mkdir()
    Image.new("RGB", (side, side), colour).save(folder / "patch.png")
    return folder


@pytest.fixture(scope="module")
def cued(tmp_path_factory):
    root = tmp_path_factory.mktemp("cued")
    return root, write_images(root)


@pytest.fixture(scope="module")
def red_run(cued, tmp_path_factory):
    return search(cued[0], gullible(red=150), tmp_path_factory.mktemp("run"))


def test_the_one_cue_that_the_model_uses_is_the_one_finding(cued, red_run):
    (finding,) = confirmed(red_run)
    assert finding is red_run.summary["bias"][0]
    assert (finding["target"], finding["source"]) == ("light", "dark")
    assert (finding["own"], finding["shared_with"]) == (False, None)
    assert 0.3 < finding["low"] < finding["effect"] < finding["high"]
    assert set(cues_shown(red_run, cued[1], 1)) == {"red"}
    trials = red_run.table("bias_trials").query("finding == 1")
    # The classes are dark and light all over, so their edge is rightly suspected.
    assert all(row["kind"] == "attribute" for row in red_run.summary["shortcuts"])
    assert not any(row["confirmed"] for row in red_run.summary["shortcuts"])
    assert finding["effect"] == pytest.approx((trials["after"] - trials["control"]).mean())


def test_the_pictures_are_what_the_model_gave_those_probabilities_for(red_run):
    arrays = RunFolder(red_run.path).arrays(f"pictures/bias/{confirmed(red_run)[0]['picture']}")
    assert all(has_colour(patch, "red") for patch in arrays["patches"])
    assert has_colour(arrays["mosaic"], "red") and arrays["mosaic_map"].max() == 255
    model = gullible(red=150)
    shown = [Image.fromarray(arrays[name]) for name in ("alone", "before", "after")]
    again = model.predict(model.prepare(shown))[:, 1]
    assert arrays["probabilities"] == pytest.approx(again.numpy(), abs=0.01)


def test_two_cues_are_two_findings(cued, tmp_path):
    run = search(cued[0], gullible(red=150, blue=100), tmp_path)
    shown = [set(cues_shown(run, cued[1], finding["finding"])) for finding in confirmed(run)]
    assert sorted(shown, key=str) == [{"blue"}, {"red"}]


def test_cues_that_the_model_ignores_are_not_confirmed(cued, tmp_path):
    run = search(cued[0], gullible(), tmp_path)
    assert len(run.summary["bias_search"]["pairs"]) == 2 and not confirmed(run)


def test_one_cue_in_two_classes_is_one_finding(cued, tmp_path):
    data = shutil.copytree(cued[0], tmp_path / "data")
    write_images(tmp_path / "more", seed=1)
    (tmp_path / "more/dark").rename(data / "dusk")
    model = gullible(red=150, classes=("dark", "light", "dusk"))
    model.module.head.weight.data[2], model.module.head.bias.data[2] = torch.tensor([0, 0, 0, 8]), 0
    (finding,) = confirmed(search(data, model, tmp_path / "run", target="light", preset="full"))
    sources = {finding["source"], *(merged["source"] for merged in finding["merged"])}
    assert sources == {"dark", "dusk"}


def test_no_test_image_has_a_copy_or_its_patient_in_the_search(tmp_path):
    write_images(tmp_path, side=64)
    rows = []
    for number, path in enumerate(sorted(tmp_path.glob("*/*.png"))):
        label, copy = path.parent.name, path.with_name(f"{path.stem}-copy.png")
        Image.open(path).resize((96, 96)).save(copy)
        # Only its pixels tie a copy to the patient.
        rows.append((f"{label}/{path.name}", label, f"patient {number // 2}", number // 2))
        rows.append((f"{label}/{copy.name}", label, f"unknown {number}", number // 2))
    table = pd.DataFrame(rows, columns=["image", "label", "patient", "really"])
    table.drop(columns="really").to_csv(tmp_path / "labels.csv", index=False)
    run = search(tmp_path / "labels.csv", gullible(red=600), tmp_path / "run", group="patient")
    really = table.set_index("image")["really"]
    roles = run.table("bias_images")
    searched, tested = (set(really[roles["id"][roles["role"] == r]]) for r in ("search", "test"))
    assert len(tested) >= 10 and not searched & tested
    assert set(really[run.table("bias_patches")["id"]]) <= searched
    assert set(really[run.table("bias_trials")["id"]]) <= tested


def test_a_finding_is_shared_by_the_models_that_fall_for_it(cued, tmp_path):
    # It sees the images at another size, and numbers its classes the other way round.
    alike = gullible(red=150, classes=("light", "dark"), size=48)
    alike.module.head.weight.data = alike.module.head.weight.data.flip(0)
    run = search(cued[0], [gullible(red=150, blue=100), alike, gullible()], tmp_path)
    names = run.summary["bias_search"]["models"]
    shared = {cues_shown(run, cued[1], f["finding"])[0]: f["shared_with"] for f in confirmed(run)}
    assert len(set(names)) == 3 and shared == {"red": [names[1]], "blue": []}


@pytest.mark.parametrize(("cue", "expected"), [("red", True), ("blue", False)])
def test_a_users_patch_is_confirmed_if_the_model_uses_it(cued, tmp_path, cue, expected):
    patches = patch_folder(tmp_path / "patches", COLOURS[cue])
    (patches / "broken.png").write_text("not a picture")
    run = search(cued[0], gullible(red=150), tmp_path / "run", patches=patches, target="light")
    (finding,) = run.summary["bias"]
    assert (finding["own"], finding["source"], finding["images"]) == (True, "dark", 48)
    (same,) = run.summary["shortcuts"]
    assert all(finding[key] == same[key] for key in ("effect", "low", "high", "control"))
    assert list(run.table("bias_trials")["after"]) == list(run.table("shortcut_swaps")["with_cue"])
    assert set(run.table("bias_trials")["patch"]) == {"patch.png"}
    assert finding["confirmed"] == expected
    assert [entry["path"] for entry in run.summary["skipped"]] == ["patch broken.png"]


@pytest.mark.parametrize(
    ("preprocess", "side", "seen"), [("resize", 24, 6), ("crop", 28, 8), ("resize", 500, SIDE // 2)]
)
def test_a_users_patch_is_scaled_as_the_images_are(tmp_path, preprocess, side, seen):
    write_images(tmp_path / "data", count=6, cues=(), side=128)
    patches = patch_folder(tmp_path / "patches", COLOURS["red"], side)
    model = gullible(red=150, preprocess=preprocess)
    run = search(tmp_path / "data/dark", model, tmp_path / "run", patches=patches, target="light")
    after = RunFolder(run.path).arrays("pictures/bias/finding-1")["after"]
    assert (after == COLOURS["red"]).all(-1).sum() == seen**2


def test_an_interrupted_search_ends_as_an_unbroken_one(cued, red_run, tmp_path, monkeypatch):
    add, added = Parts.add, []

    def add_and_stop(parts, records):
        add(parts, records)
        added.append(records)
        if len(added) % 2 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(Parts, "add", add_and_stop)
    run = None
    while run is None:
        with suppress(KeyboardInterrupt):
            run = search(cued[0], gullible(red=150), tmp_path)
    assert len(added) >= 5 and run.summary["bias"] == red_run.summary["bias"]
    for name in ("bias", "bias_patches", "bias_trials", "bias_images"):
        pd.testing.assert_frame_equal(run.table(name), red_run.table(name), check_exact=True)


def test_classes_that_the_quick_preset_thinned_out_are_topped_up(cued, tmp_path, monkeypatch):
    monkeypatch.setattr("heatproof.evidence.corpus.QUICK_IMAGES", 6)
    model = gullible(red=150, classes=("dark", "light", *map("class {}".format, range(998))))
    run = search(cued[0], model, tmp_path)
    assert run.summary["classification"]["images"] == 6
    assert set(cues_shown(run, cued[1], confirmed(run)[0]["finding"])) == {"red"}


def test_a_model_with_no_spatial_layer_is_searched_with_input_gradients(cued, tmp_path):
    class Flat(torch.nn.Module):
        def forward(self, x):
            red, green, blue = x.flatten(2).unbind(1)
            light = 150 * (red - green - blue - 2).relu().mean(1) + 8 * x.flatten(1).mean(1)
            return torch.stack([torch.zeros_like(light), light], 1)

    model = hp.Classifier(Flat(), classes=["dark", "light"], size=SIDE, mean=0.5, std=0.5)
    run = search(cued[0], model, tmp_path, method="intgrad:steps=4")
    assert set(cues_shown(run, cued[1], confirmed(run)[0]["finding"])) == {"red"}


def test_data_that_cannot_be_searched_is_refused_with_the_reason(cued, tmp_path):
    write_images(tmp_path / "few", count=7)
    copies = tmp_path / "copies"
    write_images(copies, count=3)
    for path in list(copies.glob("*/*")):
        for number in range(3):
            shutil.copy(path, path.with_stem(f"{path.stem}-{number}"))
    one_class = shutil.copytree(cued[0] / "dark", tmp_path / "one/dark").parent
    patches = patch_folder(tmp_path / "patches", "red")
    cases = [
        (tmp_path / "few", {}, "9 distinct images"),
        (copies, {}, "9 distinct images"),
        (cued[0] / "dark", {}, "labelled images of two classes"),
        (one_class, {}, "labelled images of two classes"),
        (cued[0], {"patches": patches}, "needs --target"),
        (cued[0], {"patches": tmp_path / "nowhere", "target": "light"}, "nowhere"),
        (one_class, {"patches": patches, "target": "dark"}, "6 distinct images"),
    ]
    for number, (data, options, reason) in enumerate(cases):
        with pytest.raises(UsageError, match=reason):
            search(data, gullible(), tmp_path / f"run{number}", **options)
