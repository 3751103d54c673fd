import copy
import gc
import weakref
from contextlib import nullcontext

import pytest
import torch
from small_classifiers import Small, noise, opened
from torch import nn

from heatproof.errors import UsageError
from heatproof.models.run.dropout import Dropout

X = noise(2, 3, 8, 12)


def cam(model, x=X):
    with opened(model, x) as network:
        _, maps, gradients = network.activations_and_gradients(x, torch.tensor([1]))
    return (maps * gradients).sum(1)


def everything_about(model):
    return [
        {
            "attributes": {name: id(value) for name, value in vars(layer).items()},
            "hooks": len(layer._forward_hooks) + len(layer._forward_pre_hooks),
            "tensors": [
                (id(t), t.requires_grad, id(t.grad), t.dtype, t.stride(), t.tolist())
                for t in (*layer.parameters(False), *layer.buffers(False))
            ],
        }
        for layer in model.modules()
    ]


class Restless(Small):
    """Keeps a count and its last input, and writes to that input."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.last = x
        return super().forward(x.mul_(2))


@pytest.mark.parametrize("caller", [nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_module_comes_back_as_it_was_given(caller, frozen):
    model = Restless().train().requires_grad_(not frozen)
    model.head.eval()
    model.head.weight.grad = torch.ones(3, 6)
    before = everything_about(model)
    with caller():
        x, grad_mode = X.clone(), torch.is_grad_enabled()
        torch.testing.assert_close(cam(model, x), cam(Small(), 2 * X))
        with opened(model, x) as network:
            network.under(Dropout(0.1, 0), [("a", 1)])(x).sum().backward()
            network.randomised(0)(x)
        assert torch.is_grad_enabled() == grad_mode
    assert torch.equal(x, X)
    assert everything_about(model) == before


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        model = Small()
    torch.testing.assert_close(cam(model), cam(Small()))


def test_an_exception_half_way_leaves_nothing_behind():
    def fail_on_three_rows(z):
        assert len(z) != 3, "half way"
        return z

    model = Small(finish=fail_on_three_rows).train()
    before = everything_about(model)
    with pytest.raises(AssertionError, match="half way"):
        cam(model, noise(3, 3, 8, 12))
    assert everything_about(model) == before
    assert not torch.overrides._get_current_function_mode_stack()


def test_a_hundred_calls_keep_no_tensor_and_probe_once():
    model, outputs = Small(), []
    model.features.register_forward_hook(lambda _, x, output: outputs.append(weakref.ref(output)))
    cam(model)
    outputs.clear()
    for _ in range(100):
        cam(model)
    assert len(outputs) == 100
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None
    assert all(output() is None for output in outputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_float_type_gives_float32(dtype):
    model = Small().to(dtype)
    torch.testing.assert_close(cam(model, X), cam(copy.deepcopy(model).float()))
    assert cam(model, X.to(dtype)).dtype == torch.float32
    assert model.head.weight.dtype == dtype


def refuse_to_compile(graph, inputs):
    raise AssertionError("a compiled forward would hide the layers")


def test_wrappers_are_seen_through():
    in_place, inside = Small(), Small()
    in_place.compile(backend=refuse_to_compile)
    inside.features = torch.compile(inside.features, backend=refuse_to_compile)
    compiled = torch.compile(Small(), backend=refuse_to_compile)
    for model in (nn.DataParallel(Small()), compiled, nn.DataParallel(compiled), in_place, inside):
        torch.testing.assert_close(cam(model), cam(Small()))


@pytest.mark.filterwarnings("ignore:.*jit")
def test_torchscript_is_refused():
    with pytest.raises(UsageError, match="TorchScript"):
        cam(torch.jit.trace(Small(), X))
