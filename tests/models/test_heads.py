"""Embeddings against each model's own features. test_architectures.py has the libraries' models."""

import pytest
import torch
from small_classifiers import Small, noise
from torch import nn
from torch.nn import functional

from heatproof.models.classifier import Classifier
from heatproof.models.network import Hardware, open_network

X, W = noise(5, 3, 8, 8), noise(3, 6, seed=1)


class Model(nn.Module):
    """`finish` takes the model and the image to the scores."""

    def __init__(self, finish):
        super().__init__()
        self.body, self.other = Small().features, Small(seed=1)
        self.head, self.hidden, self.last = nn.Linear(6, 3), nn.Linear(6, 6), nn.Linear(6, 6)
        self.dense, self.covering = nn.Conv2d(6, 3, 1), nn.Conv2d(6, 3, 4)
        self.findings = nn.ModuleList(nn.Linear(6, 1) for _ in range(3))
        self.bare, self.finish = nn.Parameter(W.clone()), finish
        self.eval()

    def pooled(self, x):
        return self.body(x).mean((2, 3))

    def tokens(self, x):
        return self.body(x).flatten(2).permute(2, 0, 1)

    def forward(self, x):
        return self.finish(self, x)


def unit(features):
    return functional.normalize(features, dim=-1)


POOLED = Model.pooled
# The forward, the embedding and the head's names.
HEADS = {
    "linear": (lambda m, x: m.head(m.pooled(x)).softmax(1), POOLED, ["head"]),
    "mlp of one width": (
        lambda m, x: m.last(m.hidden(m.pooled(x)).tanh()),
        lambda m, x: m.hidden(m.pooled(x)).tanh(),
        ["last"],
    ),
    "functional": (lambda m, x: functional.linear(m.pooled(x), weight=m.bare), POOLED, ["bare"]),
    "matmul": (lambda m, x: m.pooled(x) @ m.bare.T, POOLED, ["bare"]),
    "einsum": (lambda m, x: torch.einsum("nf,kf->nk", m.pooled(x), m.bare), POOLED, ["bare"]),
    "prototypes": (lambda m, x: -torch.cdist(m.pooled(x), m.bare), POOLED, ["bare"]),
    "cosine": (
        lambda m, x: 9 * functional.linear(unit(m.pooled(x)), unit(m.bare)),
        lambda m, x: unit(m.pooled(x)),
        [],
    ),
    "convolution": (lambda m, x: m.dense(m.body(x)).relu().mean((2, 3)), POOLED, ["dense"]),
    "kernel over the grid": (
        lambda m, x: m.covering(m.body(x)).flatten(1),
        lambda m, x: m.body(x).flatten(1),
        ["covering"],
    ),
    "tokens first": (lambda m, x: m.head(m.tokens(x)).mean(0), POOLED, ["head"]),
    "loop": (lambda m, x: torch.cat([m.head(m.pooled(one[None])) for one in x]), POOLED, ["head"]),
    "one at a time": (lambda m, x: m.head(m.pooled(x).view(6))[None], POOLED, ["head"]),
    "two views": (
        lambda m, x: m.head(m.pooled(x)) + m.head(m.pooled(x.flip(3))),
        lambda m, x: (m.pooled(x) + m.pooled(x.flip(3))) / 2,
        ["head"],
    ),
    "ensemble": (
        lambda m, x: (m.head(m.pooled(x)).softmax(1) + m.other(x).softmax(1)) / 2,
        lambda m, x: torch.cat([m.pooled(x), m.other.features(x).mean((2, 3))], 1),
        ["head", "other.head"],
    ),
    "a head for each finding": (
        lambda m, x: (f := m.pooled(x), torch.cat([head(f) for head in m.findings], 1))[1],
        POOLED,
        ["findings.0", "findings.1", "findings.2"],
    ),
    "side head": (lambda m, x: {"logits": m.head(m.pooled(x)), "y": m.other(x)}, POOLED, ["head"]),
    "detached backbone": (lambda m, x: m.head(m.pooled(x).detach()), POOLED, ["head"]),
    "some of the classes": (lambda m, x: m.head(m.pooled(x))[:, :2], POOLED, ["head"]),
    "no head": (
        lambda m, x: -(m.pooled(x)[:, None] - W).square().sum(2),
        lambda m, x: m.body[:3](x).mean((2, 3)),
        ["body.3"],
    ),
    "vmap": (
        lambda m, x: torch.vmap(m.head)(m.pooled(x)),
        lambda m, x: m.body[:3](x).mean((2, 3)),
        ["body.3"],
    ),
    "no weights": (lambda m, x: x.mean((2, 3)), lambda m, x: x.mean((2, 3)), []),
}


def embedded(module, x, extra=None, hardware=Hardware("cpu")):  # noqa: B008
    classifier = Classifier(module, size=x.shape[2:])
    typical = None if extra is None else extra[0]
    with open_network(classifier, hardware, x, typical) as network, torch.no_grad():
        return *network.given(extra).scores_and_embeddings(x)[:2], network.head


@pytest.mark.parametrize("kind", HEADS)
def test_the_embedding_is_what_goes_into_the_head(kind):
    forward, expected, names = HEADS[kind]
    module = Model(forward)
    _, embeddings, head = embedded(module, X)
    torch.testing.assert_close(embeddings, expected(module, X))
    assert head == names


def test_a_second_input_is_part_of_it_where_the_head_takes_that():
    module, ages = Model(None), noise(5, 2)
    module.head = nn.Linear(8, 3)
    module.forward = lambda x, age: module.head(torch.cat([module.pooled(x), age], 1))
    scores, embeddings, _ = embedded(module, X, ages)
    torch.testing.assert_close(embeddings[:, 6:], ages)
    torch.testing.assert_close(module.head(embeddings), scores)


def test_a_monai_network_of_volumes():
    from monai.networks.nets import DenseNet

    module = DenseNet(3, 1, 2, init_features=4, growth_rate=4, block_config=(1, 1)).eval()
    x = noise(2, 1, 16, 16, 16)
    _, embeddings, head = embedded(module, x)
    torch.testing.assert_close(embeddings, module.features(x).relu().mean((2, 3, 4)))
    assert head == ["class_layers.out"]


def test_half_precision_gives_float32():
    module = Model(HEADS["mlp of one width"][0])
    _, embeddings, _ = embedded(module, X, hardware=Hardware("cpu", "bfloat16"))
    expected = HEADS["mlp of one width"][1](module, X)
    torch.testing.assert_close(embeddings, expected, atol=0.02, rtol=0)


def test_a_flattened_grid_is_averaged_down():
    x = noise(2, 3, 64, 64)
    _, embeddings, _ = embedded(nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2)), x)
    torch.testing.assert_close(embeddings, x.view(2, -1, 2).mean(2))


def test_a_forward_that_takes_another_way_has_scores_and_no_embedding():
    module = Model(lambda m, x: m.head(m.pooled(x)) if x.min() > -9 else m.other(x))
    scores, embeddings, _ = embedded(module, X - 20)
    torch.testing.assert_close(scores, module.other(X - 20))
    assert embeddings.shape == (5, 6) and embeddings.isnan().all()
