"""The faster convolution against torch's own in float64, alone and inside a network."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import heatproof as hp
from heatproof.models.network import Hardware, open_network
from heatproof.models.run import winograd

# As a share of the largest output. Torch's own float32 is within 2e-6.
TOLERANCE = 1e-5
PLAIN = (1, 1), (1, 1), (1, 1), 1
SIDES = st.sampled_from([7, 8, 11, 14, 15, 16, 28, 31])


@pytest.fixture
def fast_calls(monkeypatch):
    calls, convolve = [], winograd._convolve
    monkeypatch.setattr(winograd, "_convolve", lambda *all: calls.append(1) or convolve(*all))
    return calls


def kernel(outputs=80, inputs=64):
    values = torch.randn(outputs, inputs, 3, 3, generator=torch.Generator().manual_seed(0))
    return nn.Parameter(values.contiguous(memory_format=torch.channels_last), False)


def assert_close(found, true, tolerance=TOLERANCE):
    assert found.shape == true.shape
    assert (found - true).abs().max() <= tolerance * true.abs().max()


@given(st.integers(4, 11), SIDES, SIDES, st.booleans(), st.sampled_from([0, 100]))
def test_it_gives_the_convolution(count, height, width, has_bias, offset):
    random = torch.Generator().manual_seed(count)
    x, weight = offset + torch.randn(count, 64, height, width, generator=random), kernel(64)
    bias = torch.randn(64, generator=random) if has_bias else None
    true = functional.conv2d(x[-2:].double(), weight.double(), padding=1)
    true += bias[:, None, None] if has_bias else 0
    assert winograd._gains(x)
    assert_close(winograd.Winograd([weight]).conv2d(x, weight, bias, *PLAIN)[-2:], true)


@pytest.mark.parametrize(
    "settings",
    [
        ((2, 2), (1, 1), (1, 1), 1),
        ((1, 1), (0, 0), (1, 1), 1),
        ((1, 1), (1, 1), (2, 2), 1),
        ((1, 1), (1, 1), (1, 1), 2),
    ],
)
def test_other_convolutions_are_left_to_torch(settings):
    x, weight = torch.randn(2, 64 * settings[-1], 16, 16), kernel()
    found = winograd.Winograd([weight]).conv2d(x, weight, None, *settings)
    assert torch.equal(found, functional.conv2d(x, weight, None, *settings))


@given(SIDES, SIDES)
def test_it_gives_the_gradient(height, width):
    random, weight = torch.Generator().manual_seed(height), kernel()
    x = torch.randn(4, 64, height, width, generator=random, requires_grad=True)
    above = torch.randn(4, 80, height, width, generator=random)
    output = winograd.Winograd([weight]).conv2d(x, weight, None, *PLAIN, gradients=True)
    assert output.grad_fn.name() == "_ConvolutionBackward"
    true = functional.conv_transpose2d(above[-1:].double(), weight.double(), padding=1)
    assert_close(torch.autograd.grad(output, x, above)[0][-1:], true)


def test_a_kernel_that_is_written_to_is_turned_again(fast_calls):
    x, weight = torch.randn(2, 64, 16, 16), kernel()
    fast = winograd.Winograd([weight])
    before = fast.conv2d(x, weight, None, *PLAIN)
    weight.neg_()
    assert_close(fast.conv2d(x, weight, None, *PLAIN), -before)
    assert len(fast_calls) == 2


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 64, 3, 2, 1), nn.ReLU()]
    for _ in range(4):
        layers += [nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(inplace=True)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3)]
    return hp.Classifier(nn.Sequential(*layers).eval(), size=32)


def test_logits_embeddings_and_passes_of_a_network_stay_as_they_are(model, fast_calls, monkeypatch):
    x = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))

    def results():
        with open_network(model, Hardware("cpu")) as network, torch.no_grad():
            found = network.scores_and_embeddings(x)
        return found, hp.sample(model, x, dropout=0.01, passes=2, target=1, device="cpu").heatmaps

    found, heatmaps = results()
    assert len(fast_calls) == 8
    monkeypatch.setattr(winograd, "_gains", lambda x: False)
    true, true_heatmaps = results()
    for pair in zip(found, true, strict=True):
        assert_close(*pair)
    assert_close(heatmaps, true_heatmaps, 1e-4)


def test_a_gradient_on_the_image_goes_through_torchs_own(model, fast_calls):
    x = torch.zeros(3, 3, 32, 32)
    with open_network(model, Hardware("cpu")) as network:
        assert network(x).requires_grad
    assert not fast_calls


def test_smoothgrad_takes_it_both_ways_and_keeps_its_map(model, fast_calls, monkeypatch):
    x = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    found = hp.explain(model, x, "smoothgrad", device="cpu")
    assert len(fast_calls) == 8
    monkeypatch.setattr(winograd, "_gains", lambda x: False)
    # A rounding may tip a ReLU, which changes one copy's gradient in a few pixels.
    assert_close(found, hp.explain(model, x, "smoothgrad", device="cpu"), 1e-2)
