import json
import pickle
import shutil
import socket

import huggingface_hub
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from small_classifiers import Small, noise

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.classifier import details, has_random_weights

X = noise(2, 3, 32, 32)
SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = {**SIZES, "image_size": 32, "patch_size": 8, "intermediate_size": 24}
LAYERS = {"target_modules": ["q_proj", "v_proj"]}
TUNED = {**LAYERS, "modules_to_save": ["classifier"]}


@pytest.fixture(autouse=True)
def no_host_is_contacted(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(host))


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """A classifier of four classes, and its backbone alone."""
    folder = tmp_path_factory.mktemp("bases")
    torch.manual_seed(0)
    config = transformers.ViTConfig(**VIT, id2label=dict(enumerate("wxyz")))
    model = transformers.ViTForImageClassification(config)
    for name, module in {"classifier": model, "backbone": model.vit}.items():
        module.save_pretrained(folder / name)
        transformers.ViTImageProcessor(size=32, image_mean=[0.3] * 3).save_pretrained(folder / name)
    return folder


def tuned(base, config, folder, classes=3):
    if not isinstance(base, torch.nn.Module):
        base = transformers.AutoModelForImageClassification.from_pretrained(
            base, num_labels=classes, ignore_mismatched_sizes=True
        )
    model = peft.get_peft_model(base, config).eval()
    for weight in filter(lambda one: one.requires_grad, model.parameters()):
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


def edit(folder, **changes):
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_same(classifier, model):
    theirs = model(X)
    logits = getattr(theirs, "logits", theirs)
    torch.testing.assert_close(classifier.predict(X), logits.softmax(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(**TUNED),
        peft.LoraConfig(**TUNED, use_dora=True, use_rslora=True, bias="all"),
        peft.LoraConfig(**TUNED, init_lora_weights="pissa"),
        peft.AdaLoraConfig(**TUNED, total_step=1),
        peft.LoHaConfig(**TUNED),
        peft.LoKrConfig(**TUNED),
        peft.IA3Config(**TUNED, feedforward_modules=[]),
        peft.OFTConfig(**TUNED, oft_block_size=4),
        peft.HRAConfig(**TUNED),
        peft.VeraConfig(**TUNED),
        peft.FourierFTConfig(**TUNED, n_frequency=20),
        peft.LNTuningConfig(target_modules=["layernorm_after"], modules_to_save=["classifier"]),
    ],
    ids=lambda config: config.peft_type.value,
)
@pytest.mark.filterwarnings("ignore:.*PiSSA")
def test_each_kind_gives_pefts_probabilities(bases, tmp_path, config):
    model = tuned(bases / "classifier", config, tmp_path)
    assert_same(hp.load_model(tmp_path), model)


@pytest.mark.parametrize("base", ["classifier", "backbone"])
def test_the_head_the_names_and_the_preprocessing(bases, tmp_path, base):
    model = tuned(bases / base, peft.LoraConfig(**TUNED), tmp_path)
    loaded = hp.load_model(tmp_path)
    assert (loaded.classes, loaded.size) == (["0", "1", "2"], (32, 32))
    assert details(loaded).published.mean == (0.3,) * 3
    assert_same(pickle.loads(pickle.dumps(details(loaded).recipe))(), model)
    model.config.id2label = dict(enumerate("abc"))
    model.config.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size=32, image_mean=[0.7] * 3).save_pretrained(tmp_path)
    loaded = hp.load_model(tmp_path)
    assert (loaded.classes, details(loaded).published.mean) == (["a", "b", "c"], (0.7,) * 3)
    assert_same(loaded, model)


def test_an_adapter_that_transformers_4_named(bases, tmp_path):
    config = peft.LoraConfig(**TUNED, alpha_pattern={"v_proj": 30}, rank_pattern={"q_proj": 2})
    model = tuned(bases / "classifier", config, tmp_path)
    weights = load_file(file := tmp_path / "adapter_model.safetensors")
    for new, old in [("t.l", "t.encoder.l"), ("layers", "layer")] + [
        (f"{name[0]}_proj", f"attention.{name}") for name in ("query", "value")
    ]:
        weights = {key.replace(new, old): value for key, value in weights.items()}
    save_file(weights, file)
    edit(tmp_path, target_modules=["query", "value"], task_type="IMAGE_CLASSIFICATION")
    edit(tmp_path, alpha_pattern={"value": 30}, rank_pattern={"query": 2})
    assert_same(hp.load_model(tmp_path), model)


def test_a_head_that_was_not_saved_is_never_random(bases, tmp_path):
    model = tuned(bases / "classifier", peft.LoraConfig(**LAYERS), tmp_path, classes=4)
    assert_same(loaded := hp.load_model(tmp_path), model)
    assert loaded.classes == list("wxyz")
    assert "holds no head" in details(loaded).notes[0]
    with pytest.raises(UsageError, match=r"no head.*4 outputs, not 2.*modules_to_save"):
        hp.load_model(tmp_path, classes="a,b")
    with pytest.raises(UsageError, match=r"would be random.*modules_to_save"):
        hp.load_model(bases / "backbone", weights=tmp_path)


def test_a_hub_id_is_only_looked_for_in_the_cache(bases, tmp_path, monkeypatch):
    model = tuned(bases / "classifier", peft.LoraConfig(**TUNED), folder := tmp_path / "lora")
    edit(folder, base_model_name_or_path="lab/vit")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UsageError, match=r"give --model hf:lab/vit --weights .*lora$"):
        hp.load_model(folder)
    cached = tmp_path / "models--lab--vit"
    shutil.copytree(bases / "classifier", cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    assert_same(hp.load_model(folder), model)


def test_an_adapter_by_its_hub_id(bases, tmp_path, monkeypatch):
    cached = tmp_path / "models--lab--lora"
    model = tuned(bases / "classifier", peft.LoraConfig(**TUNED), cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert_same(loaded := hp.load_model("hf:lab/lora"), model)
    assert details(loaded).name == "hf:lab/lora"


def test_a_base_that_has_moved(bases, tmp_path):
    model = tuned(bases / "classifier", peft.LoraConfig(**TUNED), tmp_path)
    edit(tmp_path, base_model_name_or_path=f"./{bases.name}/classifier")
    assert_same(hp.load_model(tmp_path), model)
    edit(tmp_path, base_model_name_or_path="/content/vit")
    with pytest.raises(UsageError, match=r"not at /content/vit.*--weights"):
        hp.load_model(tmp_path)
    for weights in (tmp_path, tmp_path / "adapter_model.safetensors"):
        assert_same(hp.load_model(bases / "classifier", weights=weights), model)


def test_an_adapter_on_the_users_own_network(tmp_path):
    (tmp_path / "net.py").write_text(
        "from small_classifiers import Small\nfrom torch import nn\n"
        "def trained(): return Small(seed=1)\n"
        "def random(): return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(4, 2))\n"
    )
    base = Small(seed=1)
    layer = next(name for name, one in base.named_modules() if isinstance(one, torch.nn.Conv2d))
    model = tuned(base, peft.LoraConfig(target_modules=[layer]), tmp_path)
    with pytest.raises(UsageError, match="names no base model"):
        hp.load_model(tmp_path)
    assert_same(loaded := hp.load_model(f"{tmp_path}/net.py:trained", weights=tmp_path), model)
    assert not has_random_weights(loaded)
    with pytest.raises(UsageError, match=r"no head.*random weights"):
        hp.load_model(f"{tmp_path}/net.py:random", weights=tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "XLORA"}, "of the kind XLORA"),
        ({"target_modules": ["q_proj"]}, "does not fit"),
        ({"target_modules": ["q_proj", "k_proj", "v_proj"]}, "does not fit"),
        ({"base_model_name_or_path": "net.py:build"}, "not at net.py:build"),
    ],
)
def test_an_adapter_is_loaded_whole_or_not_at_all(bases, tmp_path, changes, message):
    tuned(bases / "classifier", peft.LoraConfig(**TUNED), tmp_path)
    edit(tmp_path, **changes)
    with pytest.raises(UsageError, match=message):
        hp.load_model(tmp_path)


@pytest.mark.parametrize("task", [None, "SEQ_CLS"])
def test_a_live_model_has_the_maps_of_its_saved_form(bases, tmp_path, task):
    model = tuned(bases / "classifier", peft.LoraConfig(**TUNED, task_type=task), tmp_path)
    live, saved = hp.Classifier(model, size=32), hp.load_model(tmp_path)
    assert_same(live, model.get_base_model())
    maps = hp.explain(saved, X, target=0)
    assert maps.any()
    torch.testing.assert_close(hp.explain(live, X, target=0), maps, atol=1e-3, rtol=0)
