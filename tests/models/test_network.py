import pytest
import torch
from architectures import ARCHITECTURES
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from small_classifiers import Small, noise, opened
from torch import nn

from heatproof.errors import HeatproofError, UsageError
from heatproof.models.network import Hardware
from heatproof.models.run.dropout import Dropout
from heatproof.models.run.hardware import plain_float32

X = noise(4, 3, 8, 12)
SHAPE = X.shape[1:]


def test_one_target_is_broadcast_and_none_is_each_rows_top_class():
    model = Small()
    model.head.bias.data = -model.head.weight @ model.features(X).mean((0, 2, 3))
    with opened(model, X) as network:
        logits, maps, broadcast = network.activations_and_gradients(X, torch.tensor([1]))
        own = network.activations_and_gradients(X, None)[2]
        torch.testing.assert_close(network.activations(X), (logits, maps))
    assert len(set(logits.argmax(1).tolist())) > 1
    torch.testing.assert_close(maps, model.features(X))
    torch.testing.assert_close(broadcast.sum((2, 3)), model.head.weight[[1] * 4])
    torch.testing.assert_close(own.sum((2, 3)), model.head.weight[logits.argmax(1)])


def test_no_graph_is_kept_below_the_layer():
    model, tracked = Small(), []
    with opened(model, X) as network:
        for layer in (model.features[3], model.head):
            layer.register_forward_hook(lambda _, x, output: tracked.append(output.requires_grad))
        network.activations_and_gradients(X.clone().requires_grad_(), None)
    assert tracked == [False, True]


@pytest.mark.parametrize("channels", [1, 5])
def test_a_bare_module_takes_the_callers_channels(channels):
    model, x = Small(channels=channels), noise(2, channels, 6, 10)
    with opened(model, x) as network:
        torch.testing.assert_close(network.activations(x), (model(x), model.features(x)))


def test_another_library_can_hook_the_users_layer_under_dropout():
    model, x = Small(), X[:1]
    with opened(model, x) as network:
        dropped = network.under(Dropout(0.3, 0), [("a", 1)])
        with GradCAM(dropped, [model.features]) as peer:
            peer(x, [ClassifierOutputTarget(0)])
            hooks = peer.activations_and_grads
            seen = (hooks.activations[0], hooks.gradients[0])
        _, maps, gradients = dropped.activations_and_gradients(x, torch.tensor([0]))
    torch.testing.assert_close(seen, (maps, gradients))
    assert not torch.allclose(maps, model.features(x))


class Viewed(Small):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(6 * 16 * 16, 3)

    def forward(self, x):
        return self.head(self.features(x).view(-1, 6 * 16 * 16))


@pytest.mark.parametrize(("build", "channels_last"), [(Small, True), (Viewed, False)])
def test_large_batches_go_channels_last_unless_the_model_cannot(build, channels_last):
    model, x = build(), noise(256, 3, 32, 32)
    with opened(model, x) as network:
        dropped = network.under(Dropout(0.1, 0), [("a", 1)])
        alone, _ = dropped.activations(x[:1])
        logits, maps = dropped.activations(x)
    assert maps.is_contiguous(memory_format=torch.channels_last) == channels_last
    torch.testing.assert_close(logits[:1], alone)


def test_a_model_that_flattens_gets_shrunk_mosaics():
    with opened(Viewed(), noise(1, 3, 32, 32)) as network:
        assert network.for_mosaics() == (network, True)


def test_a_transformer_inside_the_users_model_takes_whole_mosaics():
    model, x = (
        nn.Sequential(ARCHITECTURES["timm_swin"].build(), nn.Linear(10, 2)),
        noise(1, 3, 64, 64),
    )
    with opened(model, x) as network:
        large, shrinks = network.for_mosaics()
        assert not shrinks
        assert large.activations(x.repeat(1, 1, 2, 2))[1].shape[2:] == (16, 16)
        assert large.module[0].layers[0].blocks[0].window_size == (4, 4)
    assert model[0].patch_embed.img_size == (64, 64)


def test_an_enlarged_transformer_is_probed_once():
    model, calls = ARCHITECTURES["timm_vit"].build(), []
    model.register_forward_hook(lambda *_: calls.append(1))
    with opened(model, noise(1, 3, 64, 64)) as network:
        network.for_mosaics()
        calls.clear()
        assert not network.for_mosaics()[1]
    assert not calls


def test_torchvision_and_timm_vits_are_enlarged_alike():
    x, embeddings = noise(1, 3, 64, 64), []
    ours, peer = ARCHITECTURES["torchvision_vit"].build(), ARCHITECTURES["timm_vit"].build()
    peer.pos_embed.data = ours.encoder.pos_embedding.data
    for model, name in ((ours, "encoder.pos_embedding"), (peer, "pos_embed")):
        with opened(model, x) as network:
            embeddings.append(network.for_mosaics()[0].module.get_parameter(name).flatten())
    assert torch.corrcoef(torch.stack(embeddings))[0, 1] > 0.99


def test_randomising_goes_down_from_the_head_and_ends_with_every_weight():
    model, x = ARCHITECTURES["torchvision_resnet"].build(), noise(1, 3, 64, 64)
    model.bn1.running_mean.fill_(3)

    def changed(network):
        new = network.module.state_dict()
        return {key for key, old in model.state_dict().items() if not torch.equal(old, new[key])}

    with opened(model, x) as network:
        blocks = ["fc", "layer4", "layer3", "layer2", "layer1", "conv1 to bn1"]
        assert network.weight_blocks() == blocks
        top, whole = network.randomised(0, 2), network.randomised(0)
        assert {key.partition(".")[0] for key in changed(top)} == {"fc", "layer4"}
        kernels = {name for name, weight in model.named_parameters() if weight.ndim > 1}
        assert changed(whole) >= kernels | {"bn1.running_mean", "bn1.bias"}
        assert torch.equal(top.module.fc.weight, whole.module.fc.weight)
        assert not torch.equal(network.randomised(1).module.fc.weight, whole.module.fc.weight)


def test_both_heads_of_a_distilled_model_are_randomised_first():
    with opened(ARCHITECTURES["timm_deit_distilled"].build(), noise(1, 3, 64, 64)) as network:
        assert network.weight_blocks()[0] == "head and head_dist"


def sizes_of_batches(hardware, count, **options):
    with opened(Small(), X, hardware) as network:
        return network.in_batches(lambda rows: len(range(count)[rows]), count, SHAPE, **options)


def test_batches_follow_the_batch_size_and_the_memory_limit():
    assert sizes_of_batches(Hardware("cpu", batch_size=4), 10) == [4, 4, 2]
    assert sizes_of_batches(Hardware("cpu", max_memory=1), 3) == [1, 1, 1]
    assert sizes_of_batches(Hardware("cpu"), 0) == []
    limited = Hardware("cpu", max_memory=100 * X[0].nbytes)
    plain, with_graph = (sizes_of_batches(limited, 100, gradients=on)[0] for on in (False, True))
    assert 1 < with_graph < plain < 100


def test_batches_are_halved_when_memory_runs_out():
    attempts = []

    def work(rows, most=3):
        attempts.append(rows.stop - rows.start)
        if attempts[-1] > most:
            torch.empty(2**60, dtype=torch.uint8)
        return list(range(10)[rows])

    with opened(Small(), X, Hardware("cpu", batch_size=8)) as network:
        assert network.in_batches(work, 5, SHAPE) == [[0, 1], [2, 3], [4]]
        assert network.in_batches(work, 4, SHAPE) == [[0, 1], [2, 3]]
        assert attempts == [5, 2, 2, 1, 2, 2]
        with pytest.raises(HeatproofError, match="out of memory on a single input"):
            network.in_batches(lambda rows: work(rows, most=0), 4, SHAPE)
        with pytest.raises(RuntimeError, match="size"):
            network.in_batches(lambda rows: torch.ones(2) + torch.ones(3), 4, SHAPE)


@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_tf32_is_switched_off_and_back(precision):
    def switches():
        return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32

    torch.set_float32_matmul_precision(precision)
    try:
        with plain_float32(torch.device("cuda")):
            assert switches() == ("highest", False)
        assert switches() == (precision, True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_reduced_precision_is_close_but_only_on_request():
    model = Small()
    with opened(model, X, Hardware("cpu", "bfloat16")) as network:
        logits, maps, _ = network.under(Dropout(1e-9, 0), [("a", 1)]).activations_and_gradients(
            X, None
        )
    torch.testing.assert_close((logits, maps), (model(X), model.features(X)), atol=0.02, rtol=0.02)
    assert not torch.allclose(logits, model(X))
    with torch.autocast("cpu"), opened(model, X) as network:
        logits = network(X)
    torch.testing.assert_close(logits, model(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "unknown device 'gpu'"),
        ({"device": "cuda:99"}, "not available"),
        ({"precision": "int8"}, "float32, float16, bfloat16"),
        ({"batch_size": 0}, "1 or more"),
    ],
)
def test_wrong_hardware_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        sizes_of_batches(Hardware(**options), 1)
