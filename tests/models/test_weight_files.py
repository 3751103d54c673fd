import argparse
import collections
import contextlib
import dataclasses
import datetime
import enum
import functools
import pathlib
import re
import sys
import types

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from small_classifiers import Small, noise
from torch import nn
from torchvision.models import DenseNet

from heatproof.errors import UsageError
from heatproof.models.load.checkpoints import load_weights

X = noise(2, 3, 32, 32)
TRAINED = Small(seed=1)


class Settings(dict):
    pass


class History(list):
    pass


class Stage(enum.Enum):
    FIT = 1


class Measured(torch.Tensor):
    """As MONAI's MetaTensor."""


@dataclasses.dataclass(slots=True)
class Schedule:
    rate: float


VALUES = {
    "own classes": [Settings(a=Schedule(0.1)), History([1, 2]), {Stage.FIT: {Stage.FIT}}],
    "functions": functools.partial(torch.optim.Adam, lr=1),
    "tensor of a subclass": torch.ones(1).as_subclass(Measured),
    "scalar": np.float64(0.9),
    "arrays": [np.arange(3), np.array(["a"]), np.array([{}, None]), np.random.get_state()],
    "arguments": argparse.Namespace(rate=np.float32(1), data=pathlib.Path("scans")),
    "Windows path": pathlib.PureWindowsPath("C:/scans"),
    "history": collections.defaultdict(list, loss=[1.0]),
    "others": [datetime.datetime(2020, 1, 1), types.SimpleNamespace(a=1), collections.deque([1])],
    "version": torch.__version__,
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", VALUES)
def test_harmless_values_need_no_opt_in(tmp_path, name, zipped):
    content, model = {"model": TRAINED.state_dict(), "extra": VALUES[name]}, Small()
    torch.save(content, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    load_weights(model, tmp_path / "w.pt")
    assert torch.equal(model(X), TRAINED(X))


def test_layers_among_lightnings_hyperparameters_are_no_second_set(tmp_path):
    settings = Settings(net=Small(seed=2))
    content = {"state_dict": TRAINED.state_dict(), "hyper_parameters": settings, "f": nn.MSELoss()}
    torch.save(content, tmp_path / "w.ckpt")
    load_weights(model := Small(), tmp_path / "w.ckpt")
    assert torch.equal(model(X), TRAINED(X))


def test_fastais_checkpoint_without_fastcore(tmp_path, monkeypatch):
    foundation = types.ModuleType("fastcore.foundation")
    foundation.L = type("L", (), {"__module__": foundation.__name__})
    hypers = foundation.L()
    hypers.items = [{"wd": 0.01, "lr": np.float64(1e-3)}]
    opt = {"state": [{"grad_avg": torch.ones(2), "step": 9}], "hypers": hypers}
    with monkeypatch.context() as installed:
        for name in ("fastcore", foundation.__name__):
            installed.setitem(sys.modules, name, foundation)
        torch.save({"model": TRAINED.state_dict(), "opt": opt}, tmp_path / "w.pth")
    load_weights(model := Small(), tmp_path / "w.pth")
    assert torch.equal(model(X), TRAINED(X))


def test_a_function_that_a_file_names_is_not_called(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "touched",)

    torch.save({"model": TRAINED.state_dict(), "args": Touch()}, tmp_path / "w.pt")
    with contextlib.suppress(UsageError):
        load_weights(Small(), tmp_path / "w.pt")
    assert not (tmp_path / "touched").exists()


def test_numpy_1s_names_load_and_the_callers_safe_types_stay_as_they_were(tmp_path):
    path, content = tmp_path / "w.pt", {"model": TRAINED.state_dict(), "best": np.ones(2)}
    torch.save(content, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    with torch.serialization.safe_globals([np.dtype]):
        before = set(torch.serialization.get_safe_globals())
        load_weights(Small(), path)
        assert set(torch.serialization.get_safe_globals()) == before


def test_a_call_hidden_in_a_harmless_value_is_never_made(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    content = {"model": TRAINED.state_dict(), "args": argparse.Namespace(a=np.array([Touch()]))}
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(UsageError, match="--allow-pickle"):
        load_weights(Small(), tmp_path / "w.pt")
    assert not (tmp_path / "touched").exists()


def densenet(head=None):
    net = DenseNet(4, (2, 1), 8, num_classes=14).eval()
    net.classifier = head(net.classifier) if head else net.classifier
    return net


def chexnet():
    return nn.ModuleDict({"densenet121": densenet(lambda fc: nn.Sequential(fc, nn.Sigmoid()))})


def with_old_keys(module, prefix=""):
    return {
        prefix + re.sub(r"(denselayer\d+\.(norm|conv))([12])", r"\1.\3", key): value
        for key, value in module.state_dict().items()
        if "num_batches" not in key
    }


def test_old_densenet_keys(tmp_path):
    trained, model = densenet(), densenet()
    torch.save(with_old_keys(trained), tmp_path / "w.pth")
    load_weights(model, tmp_path / "w.pth")
    assert torch.equal(model(X), trained(X))


def test_chexnets_checkpoint_fills_its_own_class_and_a_plain_densenet(tmp_path):
    trained, own, plain = chexnet(), chexnet(), densenet()
    torch.save({"epoch": 14, "state_dict": with_old_keys(trained, "module.")}, tmp_path / "m.tar")
    load_weights(own, tmp_path / "m.tar")
    assert torch.equal(own.densenet121(X), trained.densenet121(X))
    notes = load_weights(plain, tmp_path / "m.tar")
    assert torch.equal(plain(X).sigmoid(), trained.densenet121(X))
    assert any("sigmoid" in note and "--output" in note for note in notes)


@pytest.mark.parametrize("before", [nn.Linear(12, 12), nn.BatchNorm1d(12, affine=False)])
def test_a_head_of_several_layers_is_not_taken_for_one(tmp_path, before):
    torch.save(densenet(lambda fc: nn.Sequential(before, fc)).state_dict(), tmp_path / "w.pt")
    with pytest.raises(UsageError, match="lacks 2"):
        load_weights(densenet(), tmp_path / "w.pt")


def test_older_transformers_keys_inside_the_users_own_module(tmp_path):
    sizes = {"image_size": 32, "hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    trained, fresh = (transformers.ViTModel(transformers.ViTConfig(**sizes)) for _ in range(2))
    trained.save_pretrained(tmp_path)
    saved = load_file(tmp_path / "model.safetensors")
    torch.save({"state_dict": {f"body.{k}": v for k, v in saved.items()}}, tmp_path / "w.ckpt")
    load_weights(nn.ModuleDict({"body": fresh}), tmp_path / "w.ckpt")
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict())
