import random
from functools import partial

import numpy as np
import pytest
import torch
from method_subjects import assert_same_maps, blobs, least_correlation, small_cnn

import heatproof as hp
from heatproof.errors import MethodError
from heatproof.methods.registry import get_method


def noise(network, x, target, scale=1):
    return scale * (torch.rand(x[:, 0].shape).numpy() + np.random.rand(32) + random.random())


def test_a_function_is_seeded_by_image_and_leaves_the_callers_generators_alone():
    model, x = small_cnn(), blobs(3)

    def draws_after(work):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        work()
        return torch.rand(1).item(), np.random.rand(), random.random()

    assert draws_after(lambda: hp.explain(model, x, noise)) == draws_after(lambda: None)
    maps = hp.explain(model, x, noise)
    assert torch.equal(hp.explain(model, x[2:], noise)[0], maps[2])
    assert not torch.equal(maps[0], maps[1])
    assert not torch.equal(hp.explain(model, x, noise, seed=1), maps)


def test_the_name_follows_the_function():
    assert get_method(partial(noise, scale=2)).name == get_method(noise).name == "noise"


def test_channels_are_summed_and_a_coarse_grid_is_enlarged():
    model, x = small_cnn(), blobs(2)
    assert_same_maps(hp.explain(model, x, lambda network, x, target: x), x.sum(1))
    flat = hp.explain(model, x, lambda network, x, target: target.reshape(1, 1, 1), [1, 2])
    assert_same_maps(flat, torch.tensor([1.0, 2.0])[:, None, None].expand(2, 24, 32))


def test_captum_and_grad_cam_methods_plug_in():
    from captum.attr import InputXGradient
    from pytorch_grad_cam import LayerCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    def input_times_gradient(network, x, target):
        return InputXGradient(network).attribute(x.requires_grad_(), target=target)

    def peer_layercam(network, x, target):
        with LayerCAM(network, [network.module.get_submodule(network.layer_name)]) as cam:
            return cam(x, [ClassifierOutputTarget(int(index)) for index in target])

    model, x = small_cnn(), blobs(2).requires_grad_()
    expected = (x * torch.autograd.grad(model(x)[:, 1].sum(), x)[0]).sum(1).detach()
    assert_same_maps(hp.explain(model, x, input_times_gradient, 1), expected)
    own = hp.explain(model, x, "layercam")
    assert least_correlation(hp.explain(model, x, peer_layercam), own) > 0.999
    assert all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda network, x, target: None, "returned NoneType"),
        (lambda network, x, target: x[0, 0], "returned shape"),
        (lambda network, x, target: x[:, 0].mT, "returned shape"),
        (lambda network, x, target: x.permute(0, 2, 3, 1), "returned shape"),
        (lambda network, x, target: x / 0, "NaN or infinity"),
        (lambda x: x, "raised TypeError"),
    ],
)
def test_a_wrong_result_is_the_methods_error(function, message):
    with pytest.raises(MethodError, match=message):
        hp.explain(small_cnn(), blobs(1), function)
