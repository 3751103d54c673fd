import copy

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, CLASSES
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

from heatproof.models.classifier import Classifier
from heatproof.models.network import Hardware, open_network
from heatproof.models.run.dropout import Dropout

CPU = Hardware("cpu")


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        output = self.model(x)
        return getattr(output, "logits", output)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def case(request):
    facts = ARCHITECTURES[request.param]
    x = torch.randn(2, 3, facts.size, facts.size, generator=torch.Generator().manual_seed(1))
    return facts, Classifier(facts.build(), size=facts.size), x


def assert_alike(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=2e-4 * float(second.abs().max()))


def test_gradcam_matches_the_grad_cam_package_set_up_by_hand(case):
    facts, classifier, x = case
    x = x[:1]
    with open_network(classifier, CPU) as network:
        assert (network.layer_name, network.warnings) == (facts.layer, [])
        assert network.notes[0].endswith("lines up with the image.")
        _, maps, gradients = network.activations_and_gradients(
            x.repeat(3, 1, 1, 1), torch.arange(3)
        )
    assert maps.shape[2:] == (facts.grid, facts.grid)
    ours = (gradients.mean((2, 3), keepdim=True) * maps).sum(1, keepdim=True).relu()
    target = int((ours > 0).sum((1, 2, 3)).argmax())
    ours = nn.functional.interpolate(ours, facts.size, mode="bilinear")[target]

    def reshape(output):
        if facts.layout == "tokens":
            output = output[:, facts.prefix :].unflatten(1, (facts.grid, facts.grid))
        return output if facts.layout == "NCHW" else output.permute(0, 3, 1, 2)

    twin = copy.deepcopy(classifier.module)
    layer = twin.get_submodule(facts.layer)
    with GradCAM(Logits(twin), [layer], reshape_transform=reshape) as peer:
        layer.register_forward_hook(lambda _, inputs, output: output.clone())  # in-place ReLUs
        theirs = peer(x, [ClassifierOutputTarget(target)])
    assert np.corrcoef(ours.flatten(), theirs.flatten())[0, 1] >= 0.999


def test_the_embedding_is_the_librarys_own_and_gives_the_logits(case):
    _, classifier, x = case
    module = classifier.module
    with open_network(classifier, CPU) as network, torch.no_grad():
        scores, embeddings, middle = network.scores_and_embeddings(x)
        assert_alike(middle[-1:], network.scores_and_embeddings(x[-1:])[2])
        heads = [module.get_submodule(name) for name in network.head]
    assert len(heads) == (2 if "Distilled" in str(type(module)) or hasattr(module, "deit") else 1)
    if isinstance(heads[0], nn.Conv2d):
        return assert_alike(embeddings, module.features(x).mean((2, 3)).detach())
    pairs = zip(heads, embeddings.chunk(len(heads), 1), strict=True)
    assert_alike(torch.stack([head(own) for head, own in pairs]).mean(0), scores)
    if hasattr(module, "forward_head") and len(heads) == 1:
        with torch.no_grad():
            own = module.forward_head(module.forward_features(x), pre_logits=True)
        assert_alike(embeddings, own)


def test_a_dropout_pass_is_the_same_alone_and_in_any_batch(case):
    _, classifier, x = case
    dropout = Dropout(0.02, seed=0)
    with torch.no_grad():
        plain = Logits(classifier.module)(x[:1])
    with open_network(classifier, CPU) as network, torch.no_grad():
        alone = network.under(dropout, [("a", 1)])(x[:1])
        mixed = network.under(dropout, [("b", 1), ("a", 0), ("a", 1)])(x[[1, 0, 0]])
        shared = network.under(dropout, [("a", 1)])(x[[1, 0]])
    assert_alike(mixed[2:], alone)
    assert_alike(shared[1:], alone)
    assert_alike(mixed[1:2], plain)
    assert (alone - plain).abs().max() > 2e-3 * plain.abs().max()


def test_mosaics_and_random_weights(case):
    facts, classifier, x = case
    if facts.size == 512:
        pytest.skip("the same architecture is tested at 64")
    x = x[:1]
    with open_network(classifier, CPU) as network, torch.no_grad():
        before = network(x)
        large, shrinks = network.for_mosaics()
        assert shrinks == facts.shrinks_mosaics
        mosaic = x if shrinks else x.repeat(1, 1, 2, 2)
        logits, maps, _ = large.activations_and_gradients(mosaic, None)
        assert logits.shape == (1, CLASSES)
        assert large.branches(mosaic)[1][0].placement.is_plain
        assert maps.shape[-1] // facts.grid == (1 if shrinks else 2)

        assert 2 <= len(large.weight_blocks()) <= 6
        head_only, head_maps = large.randomised(0, 1).activations(mosaic)
        scrambled, new_maps = large.randomised(0).activations(mosaic)
        assert not torch.allclose(head_only, logits)
        if not facts.layer.startswith("classifier"):
            assert_alike(head_maps, maps)
        assert scrambled.isfinite().all()
        assert abs(np.corrcoef(new_maps.flatten(), maps.flatten())[0, 1]) < 0.6
        assert_alike(network(x), before)
