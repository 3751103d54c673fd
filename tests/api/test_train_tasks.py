"""Frozen backbones, grades, numbers and --inputs, from a label file to a folder that opens."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import heatproof as hp
from heatproof.models.classifier import details
from heatproof.training import frozen

GRADES = ["none", "mild", "severe"]
VOLUME = {"frozen": True, "task": "regression", "label_column": "volume", "inputs": ["dose"]}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The grade follows an image's brightness. So does the volume, which also follows the dose."""
    folder, draws = tmp_path_factory.mktemp("graded"), np.random.default_rng(0)
    level, dose = draws.uniform(size=(2, 60))
    rows = pd.DataFrame(
        {
            "image": [f"{at}.png" for at in range(60)],
            "split": ["train"] * 54 + ["test"] * 6,
            "grade": [GRADES[int(3 * one)] for one in level],
            "volume": 3000 + 500 * level + 500 * dose,
            "dose": 100 + 20 * dose,
        }
    )
    for name, one in zip(rows["image"], level, strict=True):
        pixels = 30 + 190 * one + draws.uniform(-30, 30, (32, 32))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
    rows.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "patch_size": 8}
    torch.manual_seed(0)
    module = transformers.Dinov2Model(transformers.Dinov2Config(image_size=32, **sizes))
    module.save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return folder


def train(table, out, model, **options):
    return hp.train(table, model, out=out, size=32, progress=False, device="cpu", **options)


def on_validation(table, folder, inputs=None):
    """The validation rows, the folder's predictions for them, and its record of the training."""
    split, rows = pd.read_parquet(folder / "split.parquet"), pd.read_csv(table)
    rows = rows[rows["image"].isin(split["id"][split["split"] == "val"])]
    model = hp.load_model(folder)
    x = model.prepare([table.parent / name for name in rows["image"]])
    said = model.predict(x, extra=inputs and rows[inputs].to_numpy()).numpy()
    return rows, said, json.loads((folder / "model.json").read_text())["training"]


@pytest.fixture(scope="module")
def volume_model(table, backbone, tmp_path_factory):
    source = shutil.copytree(backbone, tmp_path_factory.mktemp("gone") / "backbone")
    folder = train(table, tmp_path_factory.mktemp("model"), source, **VOLUME)
    shutil.rmtree(source)
    return folder


def test_a_frozen_model_gives_the_labels_units_from_image_and_inputs(table, backbone, volume_model):
    rows, said, record = on_validation(table, volume_model, ["dose"])
    error = np.abs(said[:, 0] - rows["volume"]).mean()
    assert error == pytest.approx(record["validation_error"], abs=0.01)
    assert error < 80  # Either half alone would leave 125.
    model = hp.load_model(volume_model)
    assert (model.classes, details(model).kind) == (["volume"], "number")
    kept = load_file(volume_model / "model.safetensors").values()
    for weight in load_file(backbone / "model.safetensors").values():
        assert any(torch.equal(weight, one) for one in kept)


def test_its_audit_needs_no_flag_and_takes_the_test_split(table, volume_model, tmp_path):
    quiet = {"only": "evaluate", "report": False, "progress": False}
    run = hp.audit(table, volume_model, label_column="volume", out=tmp_path, **quiet)
    assert run.summary["data"]["split"] == "test"
    predictions = run.table("predictions")
    assert (predictions["predicted"] - predictions["label"]).abs().mean() < 80


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("test_byobnet", {"task": "ordinal", "epochs": 4, "batch_size": 8, "inputs": ["dose"]}),
        ("test_vit", {"task": "ordinal-conditional", "frozen": True}),
    ],
)
def test_grades_are_learnt_in_their_order(table, tmp_path, model, options):
    stated = {"label_column": "grade", "classes": GRADES, "pretrained": False}
    folder = train(table, tmp_path, model, **stated, **options)
    rows, said, record = on_validation(table, folder, options.get("inputs"))
    error = np.abs(said.argmax(1) - rows["grade"].map(GRADES.index)).mean()
    assert error == pytest.approx(record["validation_error"])
    assert error < 0.4  # Always saying "mild" leaves 0.67.
    assert hp.load_model(tmp_path).classes == GRADES


def test_each_image_is_embedded_once_even_across_a_break(
    table, backbone, volume_model, tmp_path, monkeypatch
):
    features_of, sizes = frozen.features_of, []

    def broken_once(module, x):
        if len(sizes) == 1:
            sizes.append(0)
            raise KeyboardInterrupt
        sizes.append(len(x))
        return features_of(module, x)

    monkeypatch.setattr(frozen, "features_of", broken_once)
    monkeypatch.setattr(frozen, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(table, tmp_path, backbone, **VOLUME)
    resumed = train(table, tmp_path, backbone, **VOLUME)
    assert sizes == [27, 0, 27]
    first, second = ((one / "model.safetensors").read_bytes() for one in (volume_model, resumed))
    assert first == second


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("test_vit", {}, "54 different numbers"),
        ("test_vit", {"task": "number"}, "unknown task"),
        ("test_vit", {"frozen": True, "epochs": 2}, "leave out --epochs"),
        ("monai:resnet10", {"frozen": True, "task": "regression"}, "--frozen is for"),
    ],
)
def test_what_cannot_be_meant_is_refused(table, tmp_path, model, options, message):
    with pytest.raises(hp.HeatproofError, match=message):
        train(table, tmp_path, model, label_column="volume", **options)
