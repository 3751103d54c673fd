import importlib.util
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.network import open_network
from heatproof.models.run.dropout import Dropout

SIZE = (8, 16, 24)


def blob(corner=(0, 1, 0), size=SIZE):
    """A volume with a bright block in one corner, and that corner's eighth of it."""
    ends = list(zip(corner, size, strict=True))
    x, octant = torch.zeros(1, 1, *size), torch.zeros(size, dtype=torch.bool)
    x[0, 0][tuple(slice(-n // 4, n) if far else slice(n // 4) for far, n in ends)] = 1
    octant[tuple(slice(n // 2, n) if far else slice(n // 2) for far, n in ends)] = True
    return x, octant


def positive(module):
    """With every weight above 0 and no bias, brightness is the evidence for any class."""
    torch.manual_seed(0)
    for name, weight in module.named_parameters():
        nn.init.zeros_(weight) if "bias" in name else nn.init.uniform_(weight, 0.1, 0.3)
    return module


class Net(nn.Module):
    def __init__(self, run, conv=nn.Conv3d, channels=1):
        super().__init__()
        self.body = nn.Sequential(conv(channels, 3, 2, 2), nn.ReLU(), conv(3, 5, 1), nn.ReLU())
        self.head, self.run = nn.Linear(5, 2), run

    def forward(self, x):
        return self.head(self.run(self.body, x))


def pool(maps):
    return maps.flatten(2).mean(2)


def over_slices(body, x, axis=2):
    slices = x.movedim(axis, 1).flatten(0, 1)
    return pool(body(slices)).unflatten(0, (len(x), -1)).amax(1)


def slices_first(body, x):
    return pool(body(x.movedim(2, 0).flatten(0, 1))).unflatten(0, (-1, len(x))).mean(0)


def one_case(body, x):
    return pool(body(x.squeeze(0).transpose(0, 1))).mean(0, keepdim=True)


VIEWS = {
    "plain": Net(lambda body, x: pool(body(x))),
    "flipped": Net(lambda body, x: pool(body(x.flip(2, 3)))),
    "turned": Net(lambda body, x: pool(body(x.permute(0, 1, 4, 2, 3).flip(2)))),
    "cropped": Net(lambda body, x: pool(body(x[:, :, :6, 6:, :16]))),
    "rolled": Net(lambda body, x: pool(body(x.roll(8, 4)))),
    "two views": Net(lambda body, x: pool(body(x)) + pool(body(x.flip(4)))),
    "slices": Net(over_slices, nn.Conv2d),
    "sagittal slices": Net(lambda body, x: over_slices(body, x, 4), nn.Conv2d),
    "slices first": Net(slices_first, nn.Conv2d),
    "slices in colour": Net(lambda b, x: over_slices(b, x.repeat(1, 3, 1, 1, 1)), nn.Conv2d, 3),
    "a loop of slices": Net(lambda b, x: sum(pool(b(one)) for one in x.unbind(2)), nn.Conv2d),
    "one case at a time": Net(one_case, nn.Conv2d),
    "squeezed": Net(
        lambda body, x: (
            functional.normalize(body(x).mean((2, 3, 4), True).squeeze(), dim=1) * 0
            + body(x).mean((2, 3, 4), True).squeeze()
        )
    ),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_blob_lights_its_own_corner(view):
    model = hp.Classifier(positive(VIEWS[view]), size=SIZE)
    x, octant = blob()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        heatmap = hp.explain(model, x, target=0)[0]
        samples = hp.sample(model, torch.cat([x, x]), dropout=0.05, passes=2, target=0)
    assert heatmap[octant].sum() > 0.95 * heatmap.sum() > 0
    assert samples.heatmaps.shape == (2, 3, *SIZE)
    torch.testing.assert_close(samples.heatmaps[1, 0], heatmap / heatmap.max())
    torch.testing.assert_close(model.predict(torch.cat([x, x]))[1:], model.predict(x))


def test_a_cell_that_mixes_two_places_gives_no_cam():
    model = positive(Net(lambda body, x: pool(body(x + x.flip(2)))))
    with pytest.raises(hp.HeatproofError, match="would misplace a CAM"):
        hp.explain(model, blob()[0], "gradcam")


def library_net(name):
    if name == "r3d_18":
        from torchvision.models.video import r3d_18

        return r3d_18(num_classes=2), 3
    pytest.importorskip("monai")
    from heatproof.models.load.monai_nets import build_monai

    return build_monai(f"monai:{name}", size=(32, 64, 96), channels=1, classes=2)[0], 1


@pytest.mark.parametrize(
    ("name", "layer", "size"),
    [
        (
            "DenseNet(init_features=4,growth_rate=4,block_config=(2,2))",
            "class_layers.relu",
            (16, 32, 48),
        ),
        ("resnet10(widen_factor=0.0625)", "layer4", (32, 48, 64)),
        (
            "SENet(block='se_resnet_bottleneck',layers=(1,1,1,1),groups=1,reduction=16,inplanes=8,input_3x3=False,downsample_kernel_size=1)",
            "layer4",
            (32, 64, 96),
        ),
        ("r3d_18", "layer4", (9, 24, 40)),
    ],
)
def test_library_networks_are_read_at_their_last_grid(name, layer, size):
    torch.manual_seed(0)
    module, channels = library_net(name)
    with open_network(hp.Classifier(module, size=size)) as network:
        assert network.spec.channels == channels
        assert (network.layer_name, network.warnings) == (layer, [])
        assert "lines up with the image" in network.notes[0]


@pytest.mark.skipif(not importlib.util.find_spec("einops"), reason="MONAI's ViT needs einops")
@pytest.mark.parametrize("cut", ["conv", "perceptron"])
def test_a_transformers_tokens_lie_on_their_patches(cut):
    torch.manual_seed(0)
    small = "hidden_size=12,mlp_dim=8,num_layers=2,num_heads=2,patch_size=4"
    model = hp.load_model(f"monai:ViT({small},proj_type='{cut}')", size=SIZE, classes="a,b")
    x, octant = blob()
    with open_network(model) as network:
        change = (network.activations(x)[1] - network.activations(0 * x)[1]).abs().sum(1)[0]
        assert network.warnings == []
        assert network.for_mosaics()[1]
    assert change.shape == (2, 4, 6)
    assert octant[::4, ::4, ::4].flatten()[change.argmax()]


def test_dropout_reaches_every_kind_of_layer_at_its_rate():
    layers = [nn.Conv3d(1, 4, 1), nn.Dropout3d(0.5), nn.ConvTranspose3d(4, 6, 2, 2)]
    module = positive(
        nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(6, 2))
    )
    x, seen = torch.ones(40, 1, 4, 6, 8), {}
    for place in range(3):
        module[place].register_forward_hook(
            lambda _, __, out, at=place: seen.update({at: out == 0})
        )
    passes = [("volume", number) for number in range(1, 41)]
    with open_network(hp.Classifier(module, size=(4, 6, 8))) as network:
        network.under(Dropout(0.1, 0), passes)(x)
        assert [float(seen[at].float().mean()) for at in (0, 2)] == pytest.approx(
            [0.1] * 2, abs=0.01
        )
        together = seen[2][7]
        network.under(Dropout(0.1, 0), passes[7:8])(x[:1])
        assert torch.equal(seen[2][0], together)
        network.under(Dropout(None, 0), passes)(x)
    channels = seen[1].flatten(2)
    assert torch.equal(channels.all(2), channels.any(2))
    assert float(channels.float().mean()) == pytest.approx(0.5, abs=0.12)


def test_a_mosaic_doubles_the_last_two_axes_and_a_fixed_size_shrinks():
    with open_network(hp.Classifier(VIEWS["plain"], size=SIZE)) as network:
        wide, shrunk = network.for_mosaics()
        assert (wide.spec.size, shrunk) == ((8, 32, 48), False)
        assert len(network.weight_blocks()) == 3
    fixed = nn.Sequential(nn.Conv3d(1, 2, 4, 4), nn.Flatten(), nn.Linear(2 * 2 * 4 * 6, 2))
    with open_network(hp.Classifier(fixed, size=SIZE)) as network:
        assert network.for_mosaics() == (network, True)


def with_planes(body, x):
    return pool(body(torch.cat([x, *[torch.ones_like(x[:, :1])] * 2], 1)))


@pytest.mark.parametrize(
    ("run", "first", "size", "channels"),
    [
        (lambda body, x: pool(body(x)), 13, 16, 13),
        (lambda body, x: pool(body(x)), 200, 16, 200),
        (lambda body, x: pool(body(x)), 4, SIZE, 4),
        (lambda body, x: pool(body(functional.pixel_unshuffle(x, 2))), 12, 16, 3),
        (lambda body, x: pool(body(functional.pixel_unshuffle(x, 2))), 4, 16, 1),
        (lambda body, x: pool(body(functional.pixel_unshuffle(x, 2))), 52, 16, 13),
        (lambda body, x: pool(body(x - torch.ones(13, 1, 1))), 13, 16, 13),
        (with_planes, 5, 16, 3),
        (with_planes, 3, SIZE, 1),
    ],
)
def test_the_channels_are_those_that_the_forward_takes(run, first, size, channels):
    model = hp.Classifier(Net(run, nn.Conv3d if size == SIZE else nn.Conv2d, first), size=size)
    x = model.prepare([torch.rand(channels, *model.size)])
    assert x.shape[1] == channels
    torch.testing.assert_close(model.predict(x), model.module(x).softmax(1))


def test_prepare_takes_volumes_in_every_form(tmp_path):
    model = hp.Classifier(Net(lambda body, x: pool(body(x)), channels=2), size=SIZE)
    volume = torch.rand(2, *SIZE, generator=torch.Generator().manual_seed(0))
    volume[:, 0, 0, :2] = torch.tensor([0.0, 1.0])
    for form in (volume, [volume.numpy()], volume[None], [volume.movedim(0, -1)]):
        torch.testing.assert_close(model.prepare(form), volume[None])
    files = tuple(tmp_path / f"{name}.npy" for name in "ab")
    for file, channel in zip(files, volume, strict=True):
        np.save(file, channel.numpy())
    torch.testing.assert_close(model.prepare([files]), volume[None], atol=0.02, rtol=0)


def test_the_wrong_rank_is_named():
    with pytest.raises(UsageError, match="--size 32x64x64"):
        hp.Classifier(VIEWS["plain"]).classes  # noqa: B018
    with pytest.raises(UsageError, match=r"takes volumes; give \(N, C, D, H, W\)"):
        hp.explain(hp.Classifier(VIEWS["plain"], size=SIZE), blob()[0][0])
