"""Models, images and comparisons for the tests of heatmap methods."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import heatproof as hp
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import METHOD_NAMES, get_method
from heatproof.models.load.libraries import DownloadError
from heatproof.models.network import Hardware, open_network

_CHEAP = {"lime": "lime:samples=40", "intgrad": "intgrad:steps=8"}
EVERY_METHOD = [_CHEAP.get(name, name) for name in METHOD_NAMES]


def small_cnn(channels=12, classes=3, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, channels, 3, 2, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)),
    ).eval()


def blobs(count, size=(24, 32), seed=0):
    """Smooth random images, in which superpixels and masks have something to find."""
    coarse = torch.randn(count, 3, 5, 5, generator=torch.Generator().manual_seed(seed))
    return nn.functional.interpolate(coarse, size, mode="bicubic")


@cache
def pretrained_resnet():
    try:
        return hp.load_model("resnet18.a1_in1k")
    except DownloadError as error:
        pytest.skip(f"resnet18.a1_in1k cannot be downloaded: {error}")


def photographs(size):
    """Two photographs that ship with scikit-image, prepared for ImageNet models."""
    from skimage import data

    images = [
        torch.tensor(image).permute(2, 0, 1) / 255 for image in (data.chelsea(), data.coffee())
    ]
    x = pretrained_resnet().prepare(images)
    return nn.functional.interpolate(x, size, mode="bilinear", antialias=True)


def attribution(model, x, method, targets=None, **hardware):
    classifier = model if isinstance(model, hp.Classifier) else hp.Classifier(model)
    with open_network(classifier, Hardware(device="cpu", **hardware), x[:1]) as network:
        return attribute(network, get_method(method), x, targets, [0] * len(x))


def least_correlation(ours, theirs):
    pairs = zip(np.asarray(ours), np.asarray(theirs), strict=True)
    return np.min([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs])


def assert_same_maps(ours, theirs, tolerance=1e-3):
    assert theirs.abs().max() > 0
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * float(theirs.abs().max()))
