import pytest
import torch
from architectures import ARCHITECTURES
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from small_classifiers import Small, noise, opened
from torch import nn

from heatproof.errors import UsageError
from heatproof.models.run.dropout import Dropout, PassMasks, Site, sites_in_use
from heatproof.models.run.interception import CONVOLUTION, LINEAR, Call

X = noise(2, 3, 8, 12)
CPU = torch.device("cpu")
CONV, DENSE = Call(0, CONVOLUTION), Call(1, LINEAR)


def masks_of(passes, rate=0.1, seed=0, layout=torch.contiguous_format):
    """What two sites do to ones: (N, 4, 5, 6) from a convolution, and (7, N, 9) tokens first."""
    masks = PassMasks([Site(CONV, 1, 120), Site(DENSE, 7, 9)], Dropout(rate, seed), passes, CPU)
    maps = masks.apply(CONV, torch.ones(len(passes), 4, 5, 6).contiguous(memory_format=layout))
    tokens = masks.apply(DENSE, torch.ones(7, len(passes), 9))
    return torch.cat([maps.flatten(1), tokens.transpose(0, 1).flatten(1)], dim=1)


@pytest.mark.parametrize("rate", [0.001, 0.05, 0.5, 0.9])
def test_each_element_is_dropped_independently_at_the_rate(rate):
    masks = masks_of([("a", number) for number in range(1, 4001)], rate)
    dropped = masks == 0
    torch.testing.assert_close(masks, ~dropped / (1 - rate))
    assert stats.binomtest(int(dropped.sum()), dropped.numel(), rate).pvalue > 1e-3
    # Over elements, and over passes, the counts vary as binomial ones do.
    for axis, tolerance in ((0, 0.35), (1, 0.1)):
        expected = dropped.shape[axis] * rate * (1 - rate)
        assert dropped.sum(axis).float().var() == pytest.approx(expected, rel=tolerance)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3)), min_size=1, max_size=6),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_a_mask_ignores_batch_position_and_memory_format(passes, layout):
    alone = torch.cat([masks_of([one]) for one in passes])
    assert torch.equal(masks_of(passes, layout=layout), alone)


def test_seed_content_and_pass_each_change_the_mask():
    masks = torch.cat([masks_of([("a", 1), ("a", 2), ("b", 1)]), masks_of([("a", 1)], seed=1)])
    assert len(masks.unique(dim=0)) == 4
    assert (masks_of([("a", 0)]) == 1).all()
    assert (masks_of([("a", 1)], rate=0) == 1).all()


def test_a_pass_equals_the_network_with_its_masks_written_out():
    model, masks = Small(), []
    first, norm, _, second, _ = model.features

    def note_mask(layer, inputs, output):
        masks.append((output != 0) / 0.8)

    with opened(model, X) as network:
        x = X.clone().requires_grad_()
        with first.register_forward_hook(note_mask), second.register_forward_hook(note_mask):
            logits = network.under(Dropout(0.2, 0), [("a", 1)])(x)
        (gradient,) = torch.autograd.grad(logits[:, 0].sum(), x)
    assert all(torch.equal(mask[0], mask[1]) and not mask.all() for mask in masks)
    hidden = norm(first(x) * masks[0]).relu()
    expected = model.head((second(hidden) * masks[1]).relu().mean((2, 3)))
    torch.testing.assert_close(logits, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected[:, 0].sum(), x)[0])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("torchvision_vit", 1 + 2 * 3),  # patches; attention as one, and two linears a block
        ("torchvision_swin", 1 + 4 * 4 + 1),  # functional qkv and projection; one merge
        ("timm_deit_distilled", 1 + 2 * 4),  # neither head
        ("hf_deit_distilled", 1 + 2 * 6),
        ("timm_xcit", 4 + 2 * 6 + 2 * 6),  # not the projection of the positions
        ("torchvision_squeezenet", 1 + 8 * 3),  # not the convolution that gives the scores
    ],
)
def test_sites_are_the_weighted_layers_but_not_heads_or_constants(name, count):
    x = noise(1, 3, 64, 64)
    with opened(ARCHITECTURES[name].build(), x) as network:
        sites = network._engine.trace(network.spec).sites
    assert len(sites_in_use(sites, Dropout(0.1, 0))) == count


class OwnDropout(nn.Module):
    """Each of its scores is one input element, so the masks can be read off."""

    def __init__(self):
        super().__init__()
        self.elements, self.channels = nn.Dropout(0.25, inplace=True), nn.Dropout2d(0.5)

    def forward(self, x):
        always_on = nn.functional.dropout(x, 0.1)
        return torch.cat([self.elements(x), self.channels(x), always_on], 1).flatten(1)


def test_a_models_own_sites_and_rates():
    x = torch.ones(400, 3, 4, 4)
    with opened(OwnDropout(), x) as network, torch.no_grad():
        assert (network(x) == 1).all()
        own = network.under(Dropout(None, 0), [("a", number + 1) for number in range(400)])
        elements, channels, functional = own(x).view(400, 3, 3, 16).unbind(1)
    for masks, rate in ((elements, 0.25), (channels, 0.5), (functional, 0.1)):
        torch.testing.assert_close(masks, (masks != 0) / (1 - rate))
        assert (masks == 0).float().mean() == pytest.approx(rate, abs=0.04)
    assert (channels == channels[..., :1]).all()
    assert not (elements == elements[..., :1]).all()


def test_own_dropout_needs_a_model_that_has_some():
    with opened(Small(), X) as network, pytest.raises(UsageError, match="no dropout of its own"):
        network.under(Dropout(None, 0), [("a", 1)])


@pytest.mark.parametrize("rate", [-0.1, 1, float("nan")])
def test_a_rate_outside_the_range_is_refused(rate):
    with pytest.raises(UsageError, match=r"outside \[0, 1\)"):
        Dropout(rate, 0)
