import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
from small_classifiers import noise

from heatproof.errors import HeatproofError
from heatproof.models.classifier import details
from heatproof.models.load.folder import save_model
from heatproof.models.load.loading import build_backbone, load_model

CLASSES = ["007", "a, b", "脳"]
SPLIT = pd.DataFrame(
    {"id": ["01", "02"], "pixel_hash": ["0", "1"], "label": CLASSES[:2], "split": ["train", "val"]}
)


def save(folder, architecture="test_vit"):
    module, preprocessing = build_backbone(architecture, classes=3, size=(64, 64), pretrained=False)
    preprocessing = replace(preprocessing, mode="pad")
    save_model(
        folder,
        module.eval(),
        architecture=architecture,
        classes=CLASSES,
        preprocessing=preprocessing,
        split=SPLIT,
        training={"epochs": 1},
    )
    return module, preprocessing


@pytest.mark.parametrize("architecture", ["test_vit", "torchvision:squeezenet1_1"])
def test_a_saved_model_opens_as_it_was(tmp_path, architecture):
    module, preprocessing = save(tmp_path, architecture)
    classifier, x = load_model(tmp_path), noise(2, 3, 64, 64)
    torch.testing.assert_close(classifier.predict(x), module(x).softmax(1))
    assert classifier.classes == CLASSES
    assert (details(classifier).preprocessing, details(classifier).notes) == (preprocessing, [])
    pd.testing.assert_frame_equal(details(classifier).split, SPLIT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format 99.*upgrade"),
        ({"format": "other"}, "not written by"),
        ({"architecture": "net.py:build"}, "unknown model"),
        ({"architecture": "hf-hub:someone/model"}, "damaged"),
        ({"classes": 3}, "damaged"),
        ({"preprocessing": None}, "damaged"),
    ],
)
def test_a_description_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    save(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(HeatproofError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors", "split.parquet"])
def test_a_file_cut_short_is_named(tmp_path, name):
    save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    with pytest.raises(HeatproofError, match=name):
        load_model(tmp_path)
