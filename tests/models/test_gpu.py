import pytest
import torch
from architectures import ARCHITECTURES
from small_classifiers import Small, noise, opened

from heatproof.models.classifier import Classifier
from heatproof.models.network import Hardware
from heatproof.models.run.dropout import Dropout

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

PASSES = [("a", 0), ("a", 1), ("b", 1), ("b", 2)]
NAMES = [name for name in ARCHITECTURES if not name.startswith("hf_")]


def sampled(name, hardware):
    facts = ARCHITECTURES[name]
    x = noise(len(PASSES), 3, facts.size, facts.size)
    with opened(facts.build(), x, hardware) as network:
        dropped = network.under(Dropout(0.02, 0), PASSES)
        results = dropped.activations_and_gradients(x, torch.tensor([1]))
        assert {(part.device, part.dtype) for part in results} == {(network.device, torch.float32)}
    return [part.cpu() for part in results]


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", NAMES)
def test_the_same_masks_and_maps_as_on_the_cpu(name):
    on_gpu, on_cpu = sampled(name, Hardware("cuda")), sampled(name, Hardware("cpu"))
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert relative_error(found, expected) < 1e-4  # TF32 would give about 1e-3


@pytest.mark.parametrize("name", ["torchvision_resnet", "timm_vit", "timm_xcit_512"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float16", 0.02), ("bfloat16", 0.1)])
def test_reduced_precision_stays_close(name, precision, tolerance):
    reduced, full = sampled(name, Hardware("cuda", precision)), sampled(name, Hardware("cuda"))
    for found, expected in zip(reduced, full, strict=True):
        assert 1e-5 < relative_error(found, expected) < tolerance


@pytest.mark.parametrize("name", ["timm_vit", "timm_swin", "torchvision_vit", "timm_xcit"])
def test_mosaics_and_random_weights_match_the_cpu(name):
    x, logits = noise(1, 3, 128, 128), []
    for device in ("cuda", "cpu"):
        with opened(ARCHITECTURES[name].build(), x[..., :64, :64], Hardware(device)) as network:
            large, shrinks = network.for_mosaics()
            assert not shrinks
            logits.append(large.randomised(0, 2).activations(x)[0].cpu())
    assert relative_error(*logits) < 1e-4


@pytest.mark.parametrize(("home", "device"), [("cpu", "auto"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_the_module_is_handed_back_on_its_device(home, device):
    model, x = Small().to(home), noise(2, 3, 8, 8)
    places = [tensor.data_ptr() for tensor in model.state_dict().values()]
    with opened(
        torch.nn.DataParallel(model) if home == "cuda" else model, x, Hardware(device)
    ) as network:
        assert network.device.type == ("cpu" if device == "cpu" else "cuda")
        torch.testing.assert_close(network(x).cpu(), Small()(x))
    torch.testing.assert_close(Classifier(model).predict(x), Small()(x).softmax(1))
    assert [tensor.data_ptr() for tensor in model.state_dict().values()] == places


def test_the_callers_tf32_choice_is_overridden_and_put_back():
    expected, before = sampled("timm_vit", Hardware("cpu")), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        assert relative_error(sampled("timm_vit", Hardware("cuda"))[1], expected[1]) < 2e-5
        assert torch.get_float32_matmul_precision() == "high"
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision(before)


def test_a_batch_that_outgrows_the_device_is_halved():
    x, third = noise(8, 3, 8, 8), torch.cuda.mem_get_info()[0] // 3

    with opened(Small(), x, Hardware("cuda", batch_size=8)) as network:

        def work(rows):
            torch.empty(len(x[rows]), third, dtype=torch.uint8, device="cuda")
            return network.activations(x[rows])[0].cpu()

        parts = network.in_batches(work, len(x), x.shape[1:])
    torch.cuda.empty_cache()
    assert [len(part) for part in parts] == [2, 2, 2, 2]
    torch.testing.assert_close(torch.cat(parts), Small()(x))


def test_a_repeated_pass_never_waits_for_the_device():
    x = noise(4, 3, 96, 96).cuda()
    with opened(ARCHITECTURES["torchvision_resnet"].build(), x, Hardware("cuda")) as network:
        dropped = network.under(Dropout(0.01, 0), PASSES)
        first = dropped.activations_and_gradients(x, None)
        torch.cuda.set_sync_debug_mode("error")
        try:
            second = dropped.activations_and_gradients(x, None)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(second, first)
