import pytest
import torch
from method_subjects import EVERY_METHOD, assert_same_maps, blobs, small_cnn
from torch import nn

import heatproof as hp
from heatproof.analyses.stability.sampling import draw_samples, pass_logits
from heatproof.errors import UsageError
from heatproof.methods.registry import get_method
from heatproof.models.network import open_network
from heatproof.models.run.dropout import Dropout


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_samples_depend_on_the_image_and_the_seed_alone(method):
    model, x = small_cnn(channels=80), blobs(3)

    def sample(images, **options):
        return hp.sample(model, images, method, dropout=0.02, passes=2, target=1, **options)

    together, reordered = sample(x), sample(x[[2, 0]], batch_size=5)
    assert_same_maps(reordered.heatmaps, together.heatmaps[[2, 0]])
    torch.testing.assert_close(reordered.probabilities, together.probabilities[[2, 0]])
    other = sample(x[:1], seed=1)
    assert torch.allclose(other.probabilities[0, 0], together.probabilities[0, 0])
    assert not torch.allclose(other.heatmaps[0, 1:], together.heatmaps[0, 1:], atol=1e-3)


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_the_baseline_is_the_network_as_it_is(method):
    model, x = small_cnn(), blobs(1)
    samples = hp.sample(model, x, method, dropout=0.02, passes=1, target=1)
    positive = hp.explain(model, x, method, 1).relu()
    expected = ((positive - positive.min()) / (positive.max() - positive.min())).nan_to_num()
    torch.testing.assert_close(samples.heatmaps[:, 0], expected, rtol=0, atol=1e-3)
    torch.testing.assert_close(samples.probabilities[:, 0], model(x).softmax(1).detach())


def test_every_forward_of_a_pass_sees_that_passes_mask():
    seen = []

    def repeated(network, x, target):
        seen.append(torch.cat([network(x), network(x.repeat(3, 1, 1, 1))]).detach().softmax(1))
        return x

    model, x = small_cnn(), blobs(1)
    hp.sample(model, x, repeated, dropout=0.1, passes=3, device="cpu")
    batched = hp.sample(model, x, "gradcam", dropout=0.1, passes=3).probabilities[0]
    torch.testing.assert_close(torch.stack(seen), batched[:, None].expand(4, 4, 3))


def test_each_sample_explains_the_class_that_it_predicts():
    model, x = small_cnn(), blobs(1)
    with torch.no_grad():
        model[-1].bias -= model(x)[0]  # a tie, which dropout tips either way
        model[-1].bias[0] += 1e-4
    with open_network(hp.Classifier(model), example=x) as network:
        draws = (x, ["image"], Dropout(0.05, 0), 10)
        free = draw_samples(network, get_method("layercam"), *draws)
        classes = pass_logits(network, *draws)[0].argmax(1)
        assert torch.equal(classes, free.logits.argmax(1))
        assert len(classes.unique()) > 1
        for target in classes.unique():
            fixed = draw_samples(network, get_method("layercam"), *draws, target[None])
            assert_same_maps(free.maps[classes == target], fixed.maps[classes == target])


def test_own_dropout_uses_the_models_sites():
    layers, x = list(small_cnn()), blobs(1)
    model = nn.Sequential(*layers[:-1], nn.Dropout(0.5), layers[-1])
    assert len(hp.sample(model, x, dropout="own").probabilities[0].unique(dim=0)) == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropout": 0}, "identical"),
        ({"dropout": 1e-12}, "identical"),
        ({"dropout": "own"}, "no dropout of its own"),
        ({"dropout": 1}, r"not in \[0, 1\)"),
        ({"dropout": -0.1}, r"not in \[0, 1\)"),
        ({"dropout": float("nan")}, r"not in \[0, 1\)"),
        ({"dropout": "0.1"}, r"not in \[0, 1\)"),
        ({"passes": 0}, "from 1 to 1,000"),
        ({"passes": 1001}, "from 1 to 1,000"),
        ({"passes": 2.5}, "whole number"),
    ],
)
def test_settings_that_cannot_vary_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        hp.sample(small_cnn(), blobs(1), **options)


def test_a_blank_image_whose_passes_are_identical_is_not_an_error():
    model = small_cnn()
    model[0].bias = model[2].bias = None
    samples = hp.sample(model, torch.zeros(1, 3, 24, 32))
    assert not samples.heatmaps.any()
    assert len(samples.probabilities[0].unique(dim=0)) == 1
