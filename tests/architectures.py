"""Small members of many architecture families, with seeded random weights.

Each function in `ARCHITECTURES` is also a factory for the command line:
`--model tests/architectures.py:timm_vit --size 64`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps

import timm
import torch
import torchvision.models as tv
from torch import nn

CLASSES = 10


@dataclass(frozen=True)
class Architecture:
    """`layer`, `layout` and `prefix` are what one would give the grad-cam package by hand."""

    build: Callable[[], nn.Module]
    size: int
    layer: str
    grid: int
    layout: str = "NCHW"
    prefix: int = 0
    shrinks_mosaics: bool = False


ARCHITECTURES: dict[str, Architecture] = {}


def architecture(*facts, **more):
    def register(build):
        @wraps(build)
        def seeded():
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                return _lively(build())

        ARCHITECTURES[build.__name__] = Architecture(seeded, *facts, **more)
        return seeded

    return register


@torch.no_grad()
def _lively(model):
    """Fresh models have heads and branches of zeros, and signals that die on the way."""
    for name, weight in model.named_parameters():
        if weight.ndim in (2, 4) and name.endswith("weight"):
            weight.normal_(0, (1.5 / weight[0].numel()) ** 0.5)
        elif weight.ndim == 1 and "bias" not in name:
            weight.fill_(1)
        elif weight.ndim == 1:
            weight.normal_(0, 0.05)
    return model.eval()


_timm = partial(timm.create_model, num_classes=CLASSES)
_SMALL_VIT = {"img_size": 64, "depth": 2, "embed_dim": 48, "num_heads": 3}
_SMALL_HF_VIT = {
    "image_size": 64,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 96,
}


def _hugging_face(family, head="ForImageClassification", **settings):
    import transformers

    config = getattr(transformers, f"{family}Config")(num_labels=CLASSES, **settings)
    return getattr(transformers, family + head)(config)


def _narrow_head(build, features):
    """AlexNet and VGG keep a hundred million weights in their heads."""
    with torch.device("meta"):
        model = build()
    model.classifier = nn.Sequential(
        nn.Dropout(), nn.Linear(features, 64), nn.ReLU(True), nn.Linear(64, CLASSES)
    )
    return model.to_empty(device="cpu")


@architecture(128, "features", 3)
def torchvision_alexnet():
    return _narrow_head(tv.alexnet, 256 * 36)


@architecture(64, "features", 2)
def torchvision_vgg16():
    widths = [width if width == "M" else width // 8 for width in tv.vgg.cfgs["D"]]
    return _narrow_head(lambda: tv.VGG(tv.vgg.make_layers(widths), init_weights=False), 64 * 49)


@architecture(96, "layer4", 3)
def torchvision_resnet():
    return tv.ResNet(tv.resnet.BasicBlock, [1, 1, 1, 1], num_classes=CLASSES)


@architecture(64, "features", 4)
def torchvision_densenet():
    return tv.DenseNet(8, (2, 2, 2), 16, num_classes=CLASSES)


@architecture(96, "features", 3)
def torchvision_mobilenet():
    return tv.mobilenet_v3_small(num_classes=CLASSES, width_mult=0.5)


@architecture(96, "conv5", 3)
def torchvision_shufflenet():
    return tv.ShuffleNetV2([1, 2, 1], [8, 16, 32, 64, 96], num_classes=CLASSES)


@architecture(64, "classifier.2", 3)
def torchvision_squeezenet():
    return tv.squeezenet1_1(num_classes=CLASSES)


@architecture(64, "encoder.layers.encoder_layer_1.ln_1", 4, "tokens", 1)
def torchvision_vit():
    return tv.VisionTransformer(64, 16, 2, 3, 48, 96, num_classes=CLASSES)


@architecture(64, "permute", 8)
def torchvision_swin():
    return tv.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4], num_classes=CLASSES)


@architecture(96, "layer4", 3)
def timm_resnet():
    return _timm("resnet10t", channels=(16, 24, 32, 48))


@architecture(96, "bn2", 3)
def timm_efficientnet():
    return _timm("test_efficientnet")


@architecture(96, "stages", 3)
def timm_convnext():
    return _timm("convnext_atto", depths=(1, 1, 1, 1), dims=(16, 24, 32, 48), conv_mlp=False)


@architecture(96, "s4", 3)
def timm_regnet():
    return _timm("regnety_002")


@architecture(64, "blocks.1.norm1", 4, "tokens", 1)
def timm_vit():
    return _timm("vit_tiny_patch16_224", **_SMALL_VIT)


@architecture(64, "blocks.1.norm1", 16, "tokens", 1)
def timm_vit_16x16():
    return _timm("vit_tiny_patch16_224", **_SMALL_VIT, patch_size=4)


@architecture(64, "blocks.1.norm1", 4, "tokens", 5)
def timm_vit_registers():
    return _timm("vit_tiny_patch16_224", **_SMALL_VIT, reg_tokens=4, no_embed_class=True)


@architecture(64, "blocks.1.norm1", 4, "tokens", 2)
def timm_deit_distilled():
    return _timm("deit_tiny_distilled_patch16_224", **_SMALL_VIT)


@architecture(64, "norm", 8, "NHWC")
def timm_swin():
    sizes = {"embed_dim": 16, "depths": (2, 2), "num_heads": (2, 2), "window_size": 4}
    return _timm("swin_tiny_patch4_window7_224", img_size=64, **sizes)


@architecture(64, "blocks.1", 4, "tokens")
def timm_xcit():
    return _timm("xcit_nano_12_p16_224", depth=2, embed_dim=32)


@architecture(512, "blocks.1", 32, "tokens")
def timm_xcit_512():
    return _timm("xcit_small_12_p16_224", depth=2, embed_dim=32)


@architecture(64, "norm", 4, "tokens", shrinks_mosaics=True)
def timm_mixer():
    return timm.models.MlpMixer(CLASSES, img_size=64, num_blocks=2, embed_dim=48)


@architecture(96, "resnet.encoder.stages.3", 3)
def hf_resnet():
    return _hugging_face("ResNet", embedding_size=16, hidden_sizes=[16, 32, 32, 48], depths=[1] * 4)


@architecture(96, "convnext.encoder.stages.3", 3)
def hf_convnext():
    return _hugging_face("ConvNext", hidden_sizes=[16, 24, 32, 48], depths=[1] * 4)


@architecture(64, "vit.layers.1.layernorm_before", 4, "tokens", 1)
def hf_vit():
    return _hugging_face("ViT", **_SMALL_HF_VIT)


@architecture(64, "deit.layers.1.layernorm_before", 4, "tokens", 2)
def hf_deit_distilled():
    return _hugging_face("DeiT", "ForImageClassificationWithTeacher", **_SMALL_HF_VIT)


@architecture(64, "swin.layernorm", 8, "tokens")
def hf_swin():
    sizes = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4}
    return _hugging_face("Swin", image_size=64, **sizes)
