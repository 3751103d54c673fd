import json
import shutil
from functools import partial

import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import heatproof as hp
from heatproof.data.phantoms import write_phantoms
from heatproof.models.classifier import details
from heatproof.training import loop
from heatproof.training.recipes import choose_recipe

CLASSES = ["cyst", "ring"]
SMALL = {"model": "test_byobnet", "size": 32, "preprocess": "resize", "epochs": 3, "batch_size": 8}


def train(data, out, **options):
    quiet = {"pretrained": False, "progress": False, "device": "cpu"}
    return hp.train(data, out=out, **(SMALL | quiet | options))


def record(folder):
    return json.loads((folder / "model.json").read_text())["training"]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def interrupt(monkeypatch, data, out, after, **options):
    """Stop training, as Ctrl-C does, once `after` batches are done."""
    shifted, calls = loop.shifted, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) > after:
            raise KeyboardInterrupt
        return shifted(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "shifted", counted)
        train(data, out, **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, {"train": 14, "test": 2}, classes=CLASSES, size=32)
    return folder


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    return train(data, tmp_path_factory.mktemp("model"))


def test_the_folder_predicts_as_its_best_epoch_did(data, trained):
    split = pd.read_parquet(trained / "split.parquet")
    assert split["id"].str.startswith("train/").all()
    held = split[split["split"] == "val"]
    assert held["label"].value_counts().to_dict() == {"cyst": 3, "ring": 3}
    history = pd.read_csv(trained / "history.csv")
    ranked = history.sort_values(
        ["validation_accuracy", "validation_loss"], ascending=[False, True]
    )
    best = ranked.iloc[0]
    assert record(trained)["best_epoch"] == best["epoch"]
    model = hp.load_model(trained)
    assert model.classes == CLASSES
    chances = model.predict(model.prepare([hp.read_image(data / name) for name in held["id"]]))
    truth = torch.tensor([CLASSES.index(label) for label in held["label"]])
    loss = -chances[range(6), truth].log().mean().item()
    assert loss == pytest.approx(best["validation_loss"], abs=1e-4)
    assert Image.open(trained / "curves.png").width > 500
    assert not (trained / "checkpoint.safetensors").exists()


# An epoch has three batches.
@pytest.mark.parametrize(("after", "seconds"), [(1, 1e9), (4, 1e9), (2, 0), (7, 0)])
def test_resuming_ends_with_the_same_weights(data, trained, tmp_path, monkeypatch, after, seconds):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
    interrupt(monkeypatch, data, tmp_path, after)
    assert (tmp_path / "checkpoint.safetensors").exists() == (after > 1)
    with pytest.raises(hp.HeatproofError, match="has not finished"):
        hp.load_model(tmp_path)
    assert weights(train(data, tmp_path)) == weights(trained)
    assert (tmp_path / "history.csv").read_text() == (trained / "history.csv").read_text()


def test_a_damaged_checkpoint_is_named(data, tmp_path, monkeypatch):
    interrupt(monkeypatch, data, tmp_path, 4)
    (tmp_path / "checkpoint.safetensors").write_bytes(b"cut short")
    with pytest.raises(hp.HeatproofError, match=r"checkpoint\.safetensors is damaged"):
        train(data, tmp_path)


def test_changed_settings_and_data_are_refused_by_name(data, trained):
    before = weights(trained)
    with pytest.raises(hp.HeatproofError, match="batch-size was 8, is now 4"):
        train(data, trained, batch_size=4)
    with pytest.raises(hp.HeatproofError, match=r"data was 28 images.*is now 4 images"):
        train(data / "test", trained)
    assert weights(train(data, trained)) == before


@pytest.mark.parametrize("name", ["notes.txt", "model.json"])
def test_a_foreign_folder_is_left_alone(data, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(hp.HeatproofError, match="left as it is"):
        train(data, tmp_path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "{}")]


def test_copies_and_groups_stay_together_and_broken_files_are_listed(tmp_path):
    rows = [("broken.png", "cyst", "nobody")]
    for place, name in enumerate(write_phantoms(tmp_path, 8, classes=CLASSES)):
        label, copy = name.split("/")[0], name.replace(".png", ".jpg")
        Image.open(tmp_path / name).save(tmp_path / copy, quality=98)
        rows += [(name, label, f"patient{place // 2}"), (copy, label, f"other{place}")]
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    labels = pd.DataFrame(rows, columns=["image", "label", "patient"])
    labels.to_csv(tmp_path / "labels.csv", index=False)
    options = {"group": "patient", "validation": 0.25, "epochs": 1}
    folder = train(tmp_path / "labels.csv", tmp_path / "whole", **options)
    split = pd.read_parquet(folder / "split.parquet")
    patient = split["id"].str[-8:-4].astype(int) // 2
    assert (split.groupby(["label", patient])["split"].nunique() == 1).all()
    assert record(folder)["validation_images"] == 8
    assert [entry["path"] for entry in record(folder)["skipped"]] == ["broken.png"]
    parted = train(tmp_path / "labels.csv", tmp_path / "parted", random_split=True, **options)
    assert "flatters the validation figures" in record(parted)["notes"][-1]


def test_the_datas_own_validation_split_is_used(data, tmp_path):
    shutil.copytree(data, tmp_path / "data")
    (tmp_path / "data/test").rename(tmp_path / "data/val")
    training = record(train(tmp_path / "data", tmp_path / "model", epochs=1))
    assert (training["train_images"], training["validation_images"]) == (28, 4)


def test_weights_start_the_training_under_a_new_head(data, tmp_path):
    donor = timm.create_model("test_byobnet", num_classes=7).state_dict()
    save_file(donor, tmp_path / "donor.safetensors")
    options = {"weights": tmp_path / "donor.safetensors", "learning_rate": 1e-9, "epochs": 1}
    result = load_file(train(data, tmp_path / "model", **options) / "model.safetensors")
    torch.testing.assert_close(result["stem.conv.weight"], donor["stem.conv.weight"])
    assert len(result["head.fc.weight"]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "--epochs is 0"),
        ({"validation": 15}, "--validation is 15"),
        ({"learning_rate": 1e30}, "diverged"),
        ({"recipe": "mine"}, "unknown recipe"),
        ({"limit": 1}, "--limit leaves no image"),
        ({"epoch": 2}, "no option epoch"),
    ],
)
def test_bad_options_are_named(data, tmp_path, options, message):
    with pytest.raises(hp.HeatproofError, match=message):
        train(data, tmp_path, **options)


def test_a_failed_download_names_both_ways_round_it(data, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(hp.HeatproofError, match=r"xcit_small.*--weights.*--no-pretrained"):
        hp.train(data, recipe="thesis", out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_thesis_recipe_trains_xcit_for_uncertainty(data, tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1, embed_dim=32))
    quick = {"size": 64, "epochs": 1, "limit": 12, "pretrained": False, "progress": False}
    folder = hp.train(data, recipe="thesis", out=tmp_path / "model", **quick)
    names = ("model", "preprocess", "batch_size", "learning_rate", "random_split")
    settings = [record(folder)["settings"][name] for name in names]
    assert settings == ["xcit_small_12_p16_224", "pad", 8, 1e-5, True]
    options = {"only": "uncertainty", "passes": 2, "report": False, "progress": False}
    run = hp.audit(data, folder, out=tmp_path / "run", split="val", **options)
    assert run.summary["uncertainty"][0]["images"] == record(folder)["validation_images"] == 2


@pytest.mark.parametrize(("side", "batch_size"), [(16, 8), (80, 4), (128, 2)])
def test_volumes_get_a_3d_network_and_batches_that_fit(side, batch_size):
    recipe = choose_recipe(None, size=(side,) * 3)
    assert (recipe.model, recipe.batch_size) == ("monai:resnet10", batch_size)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_resuming_on_a_gpu_ends_with_the_same_weights(data, tmp_path, monkeypatch):
    unbroken = train(data, tmp_path / "unbroken", device="cuda")
    interrupt(monkeypatch, data, tmp_path / "resumed", 4, device="cuda")
    assert weights(train(data, tmp_path / "resumed", device="cuda")) == weights(unbroken)


def test_every_image_under_two_labels_is_noted(tmp_path):
    write_phantoms(tmp_path / "data", 8, classes=["cyst"], size=32)
    shutil.copytree(tmp_path / "data/cyst", tmp_path / "data/ring")
    notes = record(train(tmp_path / "data", tmp_path / "model", epochs=1))["notes"]
    assert any("16 of 16 images have a copy with another label" in note for note in notes)


def test_blank_slices_do_not_join_patients(tmp_path):
    rows = ["image,label,patient"]
    for number, name in enumerate(write_phantoms(tmp_path, 6, classes=["cyst", "ring"], size=32)):
        Image.new("L", (32, 32)).save(tmp_path / f"{number}.png")
        rows += [f"{image},{name[:4]},{number}" for image in (name, f"{number}.png")]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    training = record(train(tmp_path / "labels.csv", tmp_path / "model", epochs=1))
    assert training["validation_images"] == 4
    assert not any("copy" in note for note in training["notes"])


def test_transform_input_survives_training(data, tmp_path, monkeypatch):
    start, learnt = loop.fit, []
    monkeypatch.setattr(
        "heatproof.api.train.fit",
        lambda module, *rest, **options: learnt.append(module) or start(module, *rest, **options),
    )
    model = hp.load_model(train(data, tmp_path, model="torchvision:googlenet", epochs=1, limit=8))
    assert model.module.transform_input == learnt[0].transform_input
    assert not any("transform_input" in note for note in details(model).notes)


def test_training_twice_in_the_datas_folder_learns_the_same_classes(data, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(data, tmp_path / "copy"))
    first, second = (train(".", None, epochs=1, seed=seed) for seed in (0, 1))
    assert first != second and (first / "curves.png").exists()
    assert list(hp.load_model(second).classes) == CLASSES
    assert record(second)["train_images"] == record(first)["train_images"]
