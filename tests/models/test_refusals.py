"""Each refusal of a model names what it was given, and its advice leads to the right scores."""

import pickle
import re
import sys
import zipfile
from pathlib import Path

import joblib
import pytest
import skops.io
import torch
import transformers
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from small_classifiers import Small, noise

import heatproof as hp
from heatproof.errors import UsageError

X = noise(2, 3, 32, 32)
TRAINED = Small(seed=1)
FACTORY = "net.py:build"
SIZES = {"image_size": 32, "hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
ONNX = b"\x08\x09\x12\x07pytorch"


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text("from small_classifiers import Small as build")
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path)


def state_dict(path):
    torch.save(TRAINED.state_dict(), path)


def whole_model(path):
    """Of a class that only its training script had."""
    model = Small(seed=1)
    model.__class__ = sys.modules[__name__].Net = type("Net", (Small,), {})
    torch.save(model, path)
    del sys.modules[__name__].Net


def shards(path):
    weights = list(TRAINED.state_dict().items())
    for number, part in enumerate([weights[:2], weights[2:]], 1):
        save_file(dict(part), f"out/model-0000{number}-of-00002.safetensors")
    Path("out/model.safetensors.index.json").write_text("{}")


def trainer_checkpoint(path):
    save_file(TRAINED.state_dict(), "out/model.safetensors")
    for name in ("optimizer.pt", "rng_state.pth", "training_args.bin"):
        torch.save({}, f"out/{name}")


def vit(*folders):
    torch.manual_seed(0)
    for folder in folders:
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**SIZES)).eval()
        model.save_pretrained(folder, max_shard_size="20KB")
    return lambda x: model(x).logits


def traced(path):
    torch.jit.trace(TRAINED, X).save(path)


def exported(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/archive_format", "pt2")


def keras(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.weights.h5", "")


def holding(content):
    return lambda path: Path(path).write_bytes(content)


def as_written(message):
    """The flags in the message, with the factory wherever it leaves the architecture to us."""
    flags = dict(re.findall(r"--(model|weights) (\S*/\S+|out\S*)", message))
    return hp.load_model(
        flags.get("model", FACTORY),
        weights=flags.get("weights"),
        allow_pickle="--allow-pickle" in message,
    )


def with_the_opt_in(message):
    assert "--allow-pickle" in message
    return hp.load_model(FACTORY, weights="out/m.pt", allow_pickle=True)


def by_its_state_dict(message):
    code = re.search(r"torch\S+", message.rpartition(":")[2])[0]
    torch.save(eval(code, {"torch": torch, "FILE": "out/m.pt"}), "w.pt")
    return hp.load_model(FACTORY, weights="w.pt")


def protocol_4(path):
    torch.save(TRAINED.state_dict(), path, pickle_protocol=4)


STEPS = ("out/checkpoint-900", "out/checkpoint-1000")
FOLLOWED = [
    ("model", "out/m.pt", state_dict, "weights, not an architecture", as_written),
    ("model", "out/best", state_dict, "weights, not an architecture", as_written),
    ("model", "out/m.pt", whole_model, "whole pickled model", as_written),
    ("weights", "out/m.pt", whole_model, "whole pickled model", with_the_opt_in),
    ("weights", "out/m.pt", protocol_4, "only be read by unpickling", with_the_opt_in),
    ("model", "out/m.pt", traced, "TorchScript", by_its_state_dict),
    ("weights", "out/m.pt", traced, "TorchScript", by_its_state_dict),
    ("model", "out", shards, "no config.json", as_written),
    ("weights", "out/model.safetensors.index.json", shards, "not a file of weights", as_written),
    ("model", "./out", trainer_checkpoint, "no config.json", as_written),
    ("weights", "out", trainer_checkpoint, "not a file of weights", as_written),
    ("model", "out", lambda _: vit(*STEPS), "folders of their own", as_written),
    ("weights", "out", lambda _: vit(*STEPS), "folders of their own", as_written),
    ("weights", "out", vit, "a whole model", as_written),
    ("model", "out/config.json", lambda _: vit("out"), "file of a model's folder", as_written),
]


def refusal(flag, path, kind):
    with pytest.raises(UsageError, match=kind) as refused:
        hp.load_model(path) if flag == "model" else hp.load_model(FACTORY, weights=path)
    return str(refused.value)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*pickle protocol")
@pytest.mark.parametrize(("flag", "path", "write", "kind", "follow"), FOLLOWED)
def test_the_advice_leads_to_the_model(flag, path, write, kind, follow):
    model = write(path) or TRAINED
    loaded = follow(refusal(flag, path, kind))
    torch.testing.assert_close(loaded.predict(X), model(X).softmax(1))


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("head.pkl", lambda head, path: Path(path).write_bytes(pickle.dumps(head))),
        ("head.joblib", lambda head, path: joblib.dump(head, path, compress=3)),
        ("head.sav", joblib.dump),
        ("head.skops", skops.io.dump),
    ],
)
def test_a_backbone_and_a_head_are_each_told_of_the_other(path, write):
    backbone = transformers.ViTModel(transformers.ViTConfig(**SIZES)).eval()
    backbone.save_pretrained("out")
    features = backbone(X).last_hidden_state[:, 0].detach()
    write(head := LogisticRegression().fit(features, ["a", "b"]), path)
    assert "--head" in refusal("model", "out", "backbone")
    assert "--head" in refusal("model", path, "scikit-learn")
    pickled = not path.endswith("skops")
    loaded = hp.load_model("out", head=path, features="token", size=32, allow_pickle=pickled)
    assert loaded.predict(X).numpy() == pytest.approx(head.predict_proba(features), abs=1e-4)


def test_a_segmentation_model_is_audited_once_it_is_wrapped():
    sizes = {"num_encoder_blocks": 1, "hidden_sizes": [4], "decoder_hidden_size": 4}
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(**sizes))
    model.eval().save_pretrained("out")
    assert "wraps this" in refusal("model", "out", "segmentation model")

    class Pooled(torch.nn.Sequential):
        def forward(self, x):
            return self[0](x).logits.mean((2, 3))

    scores = hp.Classifier(Pooled(model), size=32).predict(X)
    torch.testing.assert_close(scores, model(X).logits.mean((2, 3)).softmax(1))


def test_an_open_clip_folder_is_named():
    Path("out/open_clip_config.json").write_text("{}")
    refusal("model", "out", "open_clip model.*--head")


@pytest.mark.parametrize("flag", ["model", "weights"])
@pytest.mark.parametrize(
    ("path", "write", "kind"),
    [
        ("m.pt2", exported, "is a torch.export file"),
        ("m.onnx", holding(ONNX), "is an ONNX file"),
        ("m.bin", holding(ONNX), "is an ONNX file"),
        ("m.h5", holding(b"\x89HDF\r\n\x1a\n"), "is a Keras.*--predictions"),
        ("m.keras", keras, "is a Keras"),
        ("m.tflite", holding(b"\x1c\0\0\0TFL3"), "TensorFlow"),
        ("out", lambda _: Path("out/saved_model.pb").touch(), "TensorFlow"),
        ("m.pt", holding(b"version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
    ],
)
def test_what_is_no_pytorch_model_is_named(flag, path, write, kind):
    write(path)
    refusal(flag, path, kind)
