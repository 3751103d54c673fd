import pytest
import torch
from safetensors.torch import save_file
from small_classifiers import Small, noise
from torchvision.models.resnet import BasicBlock, ResNet

from heatproof.errors import UsageError
from heatproof.models.load.checkpoints import load_weights

X = noise(2, 3, 8, 8)
TRAINED, AVERAGED = Small(seed=1), Small(seed=2)


def under(prefix, model=TRAINED):
    return {prefix + key: value for key, value in model.state_dict().items()}


@pytest.fixture
def load(tmp_path):
    def load(content, model=None, **options):
        torch.save(content, tmp_path / "best.ckpt")
        model = model or Small()
        return model, " ".join(load_weights(model, tmp_path / "best.ckpt", **options))

    return load


@pytest.mark.parametrize(
    "content",
    [
        under(""),
        under("module."),
        under("_orig_mod."),
        under("module._orig_mod.net."),
        {"model_state_dict": under(""), "optimizer": {"state": {0: {"step": torch.ones(())}}}},
        {key: value for key, value in under("").items() if "num_batches" not in key},
    ],
)
def test_the_one_prefix_that_covers_the_model_is_stripped(load, content):
    assert torch.equal(load(content)[0](X), TRAINED(X))


def test_a_lightning_checkpoint_with_a_loss_of_its_own(load):
    state = under("net.") | {"criterion.weight": torch.ones(3)}
    model, notes = load({"epoch": 3, "state_dict": state, "optimizer_states": [{"state": {}}]})
    assert torch.equal(model(X), TRAINED(X))
    assert "does not use: state_dict.criterion.weight." in notes


def test_safetensors(tmp_path):
    save_file(under("model."), tmp_path / "w.safetensors")
    model = Small()
    load_weights(model, tmp_path / "w.safetensors")
    assert torch.equal(model(X), TRAINED(X))


def test_the_head_and_the_stem_are_sized_from_the_weights(load):
    other = Small(classes=7, channels=1, seed=1)
    model, notes = load(other.state_dict())
    assert torch.equal(model(X[:, :1]), other(X[:, :1]))
    assert (model.head.out_features, model.features[0].in_channels) == (7, 1)
    assert "7 outputs" in notes


@pytest.mark.parametrize(
    ("content", "raw", "averaged"),
    [
        (
            {"state_dict": under(""), "state_dict_ema": under("", AVERAGED)},
            "state_dict",
            "state_dict_ema",
        ),
        ({"state_dict": under("net.") | under("ema.module.", AVERAGED)}, "net.", "ema.module"),
        (under("") | under("ema.", AVERAGED), "", "ema"),
    ],
)
def test_raw_and_averaged_weights_need_a_choice(load, content, raw, averaged):
    with pytest.raises(UsageError, match=r"2 sets of weights.*ema.*--weights-prefix"):
        load(content)
    assert torch.equal(load(content, prefix=raw)[0](X), TRAINED(X))
    assert torch.equal(load(content, prefix=averaged)[0](X), AVERAGED(X))
    with pytest.raises(UsageError, match="no full weights under 'teacher'"):
        load(content, prefix="teacher")


def test_weights_that_do_not_fit_are_an_error(load):
    with pytest.raises(UsageError, match=r"lacks 1 of the model's 10 weights \(head.bias\)"):
        load({key: value for key, value in under("net.").items() if key != "net.head.bias"})
    with pytest.raises(UsageError, match=r"features.3.weight has shape \(6, 4, 1, 1\)"):
        load(under("") | {"features.3.weight": torch.ones(6, 4, 1, 1)})
    with pytest.raises(UsageError, match=r"layers that the model lacks \(layer1.1"):
        load(ResNet(BasicBlock, [2, 1, 1, 1]).state_dict(), ResNet(BasicBlock, [1, 1, 1, 1]))


@pytest.mark.parametrize("content", [TRAINED, {"net": TRAINED, "loss": torch.nn.MSELoss()}])
def test_unpickling_needs_the_opt_in(load, content):
    with pytest.raises(UsageError, match="--allow-pickle"):
        load(content)
    assert torch.equal(load(content, allow_pickle=True)[0](X), TRAINED(X))


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>", b"PK\x03\x04 cut short"])
def test_a_damaged_file_gets_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=rf"^cannot read {name}: [^\n]*wrote\.$"):
        load_weights(Small(), tmp_path / name)
