"""A head that is read from a module, and written into a copy, against that module's forward."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import heatproof as hp
from heatproof.models.variants import with_module
from heatproof.repairing.head_weights import read_head, with_head

IMAGES = torch.randn(24, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Net(nn.Module):
    def __init__(self, head, pools=True, temperature=1):
        super().__init__()
        self.body, self.head = nn.Conv2d(3, 6, 3), head
        self.pools, self.temperature = pools, temperature

    def forward(self, x):
        grid = self.body(x).relu()
        return self.head(grid.mean((2, 3)) if self.pools else grid) / self.temperature


class SideBySide(nn.ModuleList):
    def forward(self, x):
        return torch.cat([layer(x) for layer in self], 1)


class Ensemble(nn.ModuleList):
    def forward(self, x):
        return sum(layer(x) for layer in self)


class Product(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(6, 6))

    def forward(self, x):
        return x @ self.matrix


def convolution(pool):
    return Net(nn.Sequential(nn.Conv2d(6, 3, 1), pool(1), nn.Flatten()), pools=False)


def read(build, **options):
    torch.manual_seed(0)
    model = hp.Classifier(build().eval(), size=8, **options)
    with torch.no_grad():
        embeddings = model.module.body(IMAGES).relu().mean((2, 3)).numpy()
    return model, embeddings, read_head(model, embeddings, log_odds(model))


def log_odds(model):
    return model.predict(IMAGES).double().logit().numpy()


def changed(head):
    random = np.random.default_rng(0)
    step = random.normal(size=len(head.bias)) if head.has_bias else 0
    weights = head.weights + random.normal(size=head.weights.shape)
    return replace(head, weights=weights, bias=head.bias + step)


FIRST = {"threshold": 0.7, "classes": ["malignant", "benign"]}
KINDS = {
    "three classes": (lambda: Net(nn.Linear(6, 3)), {}),
    "a softmax": (lambda: Net(nn.Sequential(nn.Linear(6, 3), nn.Softmax(1))), {}),
    "one logit and a threshold": (lambda: Net(nn.Linear(6, 1)), {"threshold": 0.2}),
    "a threshold for the first": (lambda: Net(nn.Linear(6, 2)), FIRST),
    "one output of four": (lambda: Net(nn.Linear(6, 4)), {"output": 2}),
    "a layer for each": (lambda: Net(SideBySide(nn.Linear(6, 1) for _ in "abc")), {"output": 1}),
    "no bias": (lambda: Net(nn.Linear(6, 2, bias=False)), {}),
    "a temperature": (lambda: Net(nn.Linear(6, 3), temperature=2.5), {}),
    "a convolution": (lambda: convolution(nn.AdaptiveAvgPool2d), {}),
    "a square matrix product": (lambda: Net(Product()), {}),
}


@pytest.mark.parametrize(("build", "options"), KINDS.values(), ids=KINDS)
def test_the_copy_answers_as_the_new_head_does_and_the_original_as_before(build, options):
    model, embeddings, old = read(build, **options)
    new = changed(old)
    mended = with_module(model, with_head(model, old, new))
    assert log_odds(mended) == pytest.approx(new.log_odds(embeddings), abs=1e-3)
    assert log_odds(model) == pytest.approx(old.log_odds(embeddings), abs=1e-3)
    assert list(mended.module.state_dict()) == list(model.module.state_dict())


@pytest.mark.parametrize("kind", ["one output of four", "a layer for each"])
def test_other_outputs_stay_as_they_were(kind):
    build, options = KINDS[kind]
    model, _, old = read(build, **options)
    differs = with_head(model, old, changed(old))(IMAGES) != model.module(IMAGES)
    assert differs.any(0).nonzero().flatten().tolist() == [options["output"]]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: convolution(nn.AdaptiveMaxPool2d), "not one linear layer"),
        (lambda: Net(Ensemble(nn.Linear(6, 2) for _ in "ab")), "not one linear layer"),
        (lambda: Net(nn.utils.parametrizations.weight_norm(nn.Linear(6, 2))), "weights of its own"),
    ],
)
def test_a_model_without_such_a_head_says_why(build, reason):
    assert reason in read(build)[2]
