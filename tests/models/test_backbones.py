import pytest
import timm
import torch
import torchvision
from torch import nn

import heatproof as hp


def dinov2():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.Dinov2Model(transformers.Dinov2Config(**sizes, image_size=32, patch_size=8))


class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = dinov2()

    def forward(self, x):
        return self.body(x)


def emptied():
    module = torchvision.models.shufflenet_v2_x0_5()
    module.fc = nn.Identity()
    return module


def cut():
    return nn.Sequential(*list(timm.create_model("test_resnet").children())[:-1])


@pytest.mark.parametrize("classes", [None, "a,b"])
@pytest.mark.parametrize(
    "build",
    [
        dinov2,
        Wrapped,
        emptied,
        cut,
        lambda: timm.create_model("test_vit", num_classes=0, img_size=32),
    ],
)
def test_a_network_with_no_head_is_refused_as_a_backbone(build, classes):
    with pytest.raises(hp.HeatproofError, match="a backbone"):
        hp.Classifier(build(), size=32, classes=classes).predict(torch.rand(1, 3, 32, 32))


@pytest.mark.parametrize(
    "build",
    [
        torchvision.models.squeezenet1_1,
        lambda: timm.create_model("test_convnext"),
        lambda: nn.Sequential(emptied(), nn.Linear(1024, 1000)),
    ],
)
def test_one_of_many_classes_is_not(build):
    assert len(hp.Classifier(build(), size=32).classes) == 1000
