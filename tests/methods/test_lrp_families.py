"""LRP on small members of the families that have attention or gates."""

from functools import partial

import pytest
import timm
import torch
import torchvision.models as tv
from architectures import ARCHITECTURES, _hugging_face, _lively
from method_subjects import assert_same_maps, blobs

import heatproof as hp
from heatproof.methods.registry import get_method
from heatproof.models.network import Hardware, open_network
from heatproof.models.run.dropout import Dropout

LRP = get_method("lrp")
CPU = Hardware(device="cpu")


def monai(name, *args, **settings):
    return getattr(pytest.importorskip("monai.networks.nets"), name)(*args, **settings)


def monai_vit(**settings):
    sizes = {"hidden_size": 24, "mlp_dim": 48, "num_layers": 2, "num_heads": 2}
    head = {"classification": True, "post_activation": ""}
    return monai("ViT", 3, (32, 32, 32), 8, **sizes, **head, **settings)


LISTED = [
    *("timm_vit", "timm_vit_registers", "timm_deit_distilled", "timm_swin", "timm_xcit"),
    *("timm_efficientnet", "timm_regnet", "torchvision_vit", "torchvision_swin"),
    *("torchvision_mobilenet", "hf_vit", "hf_deit_distilled", "hf_swin"),
]
_NARROW = {"depths": (1, 1, 1, 1), "dims": (16, 24, 32, 48)}
_BLOCK = tv.efficientnet.MBConvConfig
FLAT = {
    "timm_convnext_v2": partial(timm.create_model, "convnextv2_atto", **_NARROW),
    "timm_seresnet": partial(timm.create_model, "seresnet18", layers=(1, 1, 1, 1)),
    "torchvision_efficientnet": lambda: tv.EfficientNet(
        [_BLOCK(1, 3, 1, 16, 8, 1), _BLOCK(4, 3, 2, 8, 16, 2)], 0.2
    ),
    "hf_efficientnet": partial(
        _hugging_face, "EfficientNet", width_coefficient=0.25, depth_coefficient=0.2, hidden_dim=320
    ),
    "hf_regnet": partial(_hugging_face, "RegNet", hidden_sizes=[64, 64], depths=[1, 1]),
    "hf_convnext_v2": partial(
        _hugging_face, "ConvNextV2", hidden_sizes=_NARROW["dims"], depths=_NARROW["depths"]
    ),
}
SOLID = {
    "monai_seresnet": partial(monai, "SEResNet50", (1, 1, 1, 1), spatial_dims=3, in_channels=3),
    "monai_efficientnet": partial(
        monai, "EfficientNetBN", "efficientnet-b0", pretrained=False, spatial_dims=3
    ),
    "monai_vit": monai_vit,
    "monai_vit_perceptron": partial(monai_vit, proj_type="perceptron"),
}

# A depthwise filter has so few terms that none may be positive, and its relevance is then lost.
LOSSES = {
    **dict.fromkeys(("timm_xcit", "hf_efficientnet", "hf_convnext_v2"), 0.1),
    **dict.fromkeys(("timm_efficientnet", "torchvision_mobilenet", "timm_convnext_v2"), 0.25),
    "monai_efficientnet": 0.6,
}


def subject(name):
    torch.manual_seed(0)
    if name in SOLID:
        return _lively(SOLID[name]()), torch.randn(1, 3, 32, 32, 32)
    if name in FLAT:
        return _lively(FLAT[name]()), blobs(1, (64, 64))
    return ARCHITECTURES[name].build(), blobs(1, (64, 64))


@pytest.mark.parametrize("name", [*LISTED, *FLAT, *SOLID])
def test_maps_come_with_their_error_in_dropout_passes_and_on_mosaics(name):
    module, x = subject(name)
    with open_network(hp.Classifier(module, size=x.shape[2:]), CPU, x) as network:
        bound = network.under(Dropout(0.001, 0), [("image", 0), ("image", 1)])
        twice = torch.cat([x, x])
        found = LRP.run(bound, twice, None, 0).on_cpu()
        torch.testing.assert_close(found.logits, bound(twice).detach(), rtol=1e-3, atol=1e-4)
        assert found.maps.shape[1:] == x.shape[2:]
        assert not torch.equal(*found.maps)
        assert found.errors.max() < LOSSES.get(name, 0.02)
        assert_same_maps(found.maps[:1], LRP.run(network, x, None, 0).maps, 0.01)
        wide, shrunk = network.for_mosaics()
        mosaic = x if shrunk else x.tile(2, 2)
        found = LRP.run(wide, mosaic, None, 0)
        assert found.maps.shape[1:] == mosaic.shape[2:]
        assert found.errors.max() < LOSSES.get(name, 0.02)
