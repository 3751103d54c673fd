import json
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.classifier import has_random_weights
from heatproof.models.load.loading import build_backbone
from heatproof.models.load.monai_nets import build_monai

pytest.importorskip("monai")

DENSE = "monai:densenet(init_features=8,growth_rate=4,block_config=(2,2))"
RESIDUAL = "monai:ResNet10(widen_factor=0.125)"


@pytest.mark.parametrize(("name", "size"), [(DENSE, (16, 24, 32)), (RESIDUAL, (32, 48, 64))])
def test_gradcam_is_monais_and_the_formulas(name, size):
    from monai.visualize import GradCAM

    model = hp.load_model(name, size=size, classes="a,b,c")
    coarse = torch.randn(1, 1, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    x, module, seen = functional.interpolate(coarse, size, mode="trilinear"), model.module, []
    ours = torch.cat([hp.explain(model, x, target=target) for target in range(3)])
    target = int(ours.flatten(1).std(1).argmax())
    with module.get_submodule(model.layer).register_forward_hook(
        lambda *call: seen.append(call[2])
    ):
        (gradient,) = torch.autograd.grad(module(x)[0, target], seen)
    cam = (gradient.mean((2, 3, 4), True) * seen[0]).sum(1, True).relu()
    written = functional.interpolate(cam, size, mode="trilinear")
    # MONAI's backward hook cannot sit on a ReLU that works in place.
    for layer in module.modules():
        layer.inplace = False
    theirs = GradCAM(module, model.layer, postprocessing=lambda cam: cam)(x, class_idx=target)
    for reference in (written, theirs):
        assert np.corrcoef(ours[target].ravel(), reference.detach().ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    "name", [DENSE, RESIDUAL, "monai:Classifier(channels=(2,4),strides=(2,2))"]
)
@pytest.mark.parametrize("size", [(16, 16, 24), (16, 24)])
def test_arguments_and_weights_each_rebuild_the_network(tmp_path, name, size):
    module, arguments = build_monai(name, size=size, channels=4, classes=3)
    stored = json.loads(json.dumps(arguments))
    again, same = build_monai(
        name.partition("(")[0], size=size, channels=4, classes=3, arguments=stored
    )
    again.load_state_dict(module.state_dict())
    assert same == arguments == stored
    torch.save({"model": module.state_dict()}, tmp_path / "best.pt")
    model = hp.load_model(name, weights=tmp_path / "best.pt", size=size)
    x = model.prepare([torch.rand(4, *size)])
    torch.testing.assert_close(model.predict(x), again.eval()(x).softmax(1))


def test_random_weights_are_noted_and_a_backbone_takes_its_channels():
    assert has_random_weights(hp.load_model(DENSE, size=32, classes="a,b"))
    module, fed = build_backbone(DENSE, classes=5, size=(8, 16, 16), pretrained=True, channels=2)
    assert module.eval()(torch.rand(1, *fed.spec.shape)).shape == (1, 5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("densenet122", "nearest are .*DenseNet121"),
        ("UNet", "no classifier"),
        ("resnet10(pretrained=True)", "nothing is downloaded"),
        ("resnet10(pretrained='weights.pt')", "nothing is downloaded"),
        ("resnet10(widen_factor=abs(1))", "plain values"),
        ("resnet10(**{'pretrained': True})", "no argument"),
        ("resnet10(1)", "plain values"),
        ("resnet10(act='torch.nn.ReLU')", "not the name of an option"),
        ("resnet10(widen=2)", "nearest are .*widen_factor"),
        ("resnet10(spatial_dims=2)", "leave that argument out"),
        ("resnet10(widen_factor=100)", "weights; ask for fewer"),
        ("DenseNet(block_config=(100000,))", "blocks"),
        ("DenseNet(act='none')", "cannot build"),
    ],
)
def test_what_cannot_be_built_is_refused(name, message):
    with pytest.raises(UsageError, match=message):
        hp.load_model(f"monai:{name}", size="8x8x8", classes="a,b")


def test_stored_arguments_are_checked_like_typed_ones():
    with pytest.raises(UsageError, match="nothing is downloaded"):
        build_monai(RESIDUAL, size=(8, 8, 8), channels=1, classes=2, arguments={"pretrained": 1})


def test_a_missing_size_or_package_is_named(monkeypatch):
    with pytest.raises(UsageError, match="--size 32x64x64"):
        hp.load_model(DENSE, classes="a,b")
    monkeypatch.setitem(sys.modules, "monai.networks", None)
    with pytest.raises(UsageError, match=r"heatproof\[monai\]"):
        hp.load_model(DENSE, size=32, classes="a,b")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("resnet18(shortcut_type=B)", {"shortcut_type": "B"}),
        ("resnet10(shortcut_type='A', no_max_pool=true)", {"shortcut_type": "A", "no_max_pool": 1}),
        ("resnet10(act=(relu,{inplace:False}))", {"act": ["relu", {"inplace": False}]}),
        ("resnet10(widen_factor=1e-1,conv1_t_size=(3,3))", {"conv1_t_size": [3, 3]}),
        ("EfficientNetBN(model_name=efficientnet-b1)", {"model_name": "efficientnet-b1"}),
    ],
)
def test_arguments_as_a_shell_leaves_them(name, read):
    with torch.device("meta"):
        _, arguments = build_monai(f"monai:{name}", size=(32, 32), channels=1, classes=2)
    assert {key: arguments[key] for key in read} == read
