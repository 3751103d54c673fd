import copy
import gc

import numpy as np
import pytest
import torch
from method_subjects import EVERY_METHOD, assert_same_maps, attribution, blobs, small_cnn
from torch import nn

import heatproof as hp
from heatproof.errors import UsageError

every_method = pytest.mark.parametrize("method", EVERY_METHOD)


@every_method
def test_a_batch_with_one_target_equals_one_image_at_a_time(method):
    model, x = small_cnn(), blobs(4)
    maps = hp.explain(model, x, method, 1)
    assert (maps.shape, maps.dtype) == ((4, 24, 32), torch.float32)
    alone = [hp.explain(model, image[None], method, [1], batch_size=3) for image in x]
    assert_same_maps(maps, torch.cat(alone))


@every_method
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_frozen_model_works_where_gradients_are_off(method, mode):
    expected = hp.explain(small_cnn(), blobs(1), method, 1)
    model = small_cnn().requires_grad_(False).train()
    with mode():
        maps = hp.explain(model, blobs(1), method, torch.tensor(1))
        assert not torch.is_grad_enabled()
    assert_same_maps(maps, expected)
    assert model.training
    assert not any(weight.requires_grad or weight.grad is not None for weight in model.parameters())


@every_method
@pytest.mark.parametrize("target", [0, 1])
def test_one_logit_is_explained_whole_and_negated_for_class_0(method, target):
    single, pair, x = small_cnn(classes=1), small_cnn(classes=2), blobs(2)
    with torch.no_grad():
        pair[-1].weight.copy_(torch.cat([-single[-1].weight, single[-1].weight]))
        pair[-1].bias.copy_(torch.cat([-single[-1].bias, single[-1].bias]))
    maps, expected = (hp.explain(model, x, method, target) for model in (single, pair))
    torch.testing.assert_close(maps, expected, rtol=1e-3, atol=1e-6)


@every_method
def test_a_half_precision_model_gives_float32_maps(method):
    half, x = small_cnn().bfloat16(), blobs(1).bfloat16()
    expected = hp.explain(copy.deepcopy(half).float(), x.float(), method, 1)
    assert_same_maps(hp.explain(half, x, method, 1), expected)


@every_method
def test_one_input_channel(method):
    model = small_cnn()
    model[0] = nn.Conv2d(1, 8, 3, 2, 1)
    maps = hp.explain(model, blobs(1)[:, :1], method)
    assert maps.shape == (1, 24, 32)
    assert maps.isfinite().all()


@pytest.mark.parametrize("method", ["gradcam", "gradcam++", "layercam", "hirescam"])
def test_no_positive_evidence_is_a_zero_map(method):
    model = small_cnn()
    with torch.no_grad():
        model[-1].weight[0] = -1
    assert torch.equal(hp.explain(model, blobs(1), method, 0), torch.zeros(1, 24, 32))


@every_method
def test_an_image_that_overflows_does_not_spoil_the_others(method):
    model, x = small_cnn(), blobs(2)
    x[0, :, 5, 5] = torch.inf
    found = attribution(model, x, method, torch.tensor([1, 1]))
    assert found.maps[0].isnan().all()
    assert_same_maps(found.maps[1:], attribution(model, x[1:], method, torch.tensor([1])).maps)


@pytest.mark.parametrize("method", ["gradcam", "lrp"])
def test_repeated_calls_and_an_exception_leave_nothing_behind(method):
    model, x = small_cnn(), blobs(1)

    def tensors_after(calls):
        for _ in range(calls):
            hp.explain(model, x, method)
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    before = tensors_after(1)
    assert tensors_after(5) <= before

    def interrupt(*_):
        raise KeyboardInterrupt

    with model[-1].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        hp.explain(model, x, method)
    assert not any(layer._forward_hooks for layer in model.modules())


def test_arrays_work_as_tensors_do():
    model, x = small_cnn(), blobs(2)
    flipped = x.double().numpy()[::-1]
    maps = hp.explain(model, flipped, "smoothgrad", np.array([2, 0], dtype=np.uint8))
    assert_same_maps(maps.flip(0), hp.explain(model, x, "smoothgrad", [0, 2]))


@pytest.mark.parametrize(
    ("x", "target", "message"),
    [
        (blobs(1)[0], None, "x has shape"),
        (blobs(1)[:0], None, "x has shape"),
        ("cat.png", None, "x is a str"),
        (blobs(1).byte(), None, "uint8"),
        (blobs(1) / 0, None, "image 0 of x holds NaN"),
        (blobs(1), 3, "no class 3"),
        (blobs(1), -1, "no class -1"),
        (blobs(1), 1.5, "not a class index"),
        (blobs(1), "cat", "not a class index"),
        (blobs(3), [0, 1], "for 3 images"),
    ],
)
def test_wrong_images_and_targets_are_named(x, target, message):
    with pytest.raises(UsageError, match=message):
        hp.explain(small_cnn(), x, target=target)
