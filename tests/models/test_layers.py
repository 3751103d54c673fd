import pytest
import timm
import torch
from architectures import ARCHITECTURES
from small_classifiers import Small, noise, opened
from torch import nn

from heatproof.errors import MethodError, UsageError
from heatproof.models.classifier import Classifier

X = noise(2, 3, 8, 12)


def read_layer(model, x, **options):
    with opened(model, x, **options) as network:
        return network.activations_and_gradients(x, torch.tensor([0]))[1:]


@pytest.mark.parametrize(
    "name",
    [
        "timm_vit",
        "timm_vit_16x16",
        "timm_vit_registers",
        "timm_deit_distilled",
        "timm_swin",
        "timm_convnext",
        "timm_xcit",
        "torchvision_vit",
        "torchvision_swin",
        "hf_vit",
        "hf_swin",
    ],
)
def test_an_object_in_one_corner_lights_that_corner(name):
    facts = ARCHITECTURES[name]
    x = noise(1, 3, facts.size, facts.size).repeat(2, 1, 1, 1)
    side = facts.size // 4
    x[1, :, :side, -side:] = 3 * noise(3, side, side, seed=1)
    maps, _ = read_layer(facts.build(), x)
    row, column = divmod(int((maps[1] - maps[0]).norm(dim=0).argmax()), facts.grid)
    assert max(row, facts.grid - 1 - column) < facts.grid / 3


@pytest.mark.parametrize(
    ("name", "options", "grid"),
    [
        ("vit_tiny_patch16_224", {"depth": 1, "img_size": (64, 96)}, (4, 6)),
        ("xcit_nano_12_p16_224", {"depth": 1}, (4, 6)),
        ("swin_tiny_patch4_window7_224", {"depths": (1, 1), "img_size": (64, 96)}, (8, 12)),
        ("test_convnext", {}, (2, 3)),
    ],
)
def test_a_wide_image_keeps_its_orientation(name, options, grid):
    maps, gradients = read_layer(timm.create_model(name, **options), noise(1, 3, 64, 96))
    assert maps.shape[2:] == gradients.shape[2:] == grid


def test_a_head_written_as_convolutions_is_not_read_on_a_larger_input():
    # Its 7 x 7 window would leave 2 x 2 of these 8 x 8 cells.
    model = timm.models.VGG([4, "M", 8], 3, mlp_ratio=1 / 256)
    maps, _ = read_layer(model, noise(1, 3, 16, 16))
    assert maps.shape[1:] == (8, 8, 8)


class ChannelsLast(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 8, 1), nn.LayerNorm(8), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.norm(self.conv(x).permute(0, 2, 3, 1)).mean((1, 2)))


def test_as_many_channels_as_rows_and_columns():
    model, x = ChannelsLast(), noise(1, 3, 8, 8)
    expected = model.norm(model.conv(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    torch.testing.assert_close(read_layer(model, x)[0], expected)
    torch.testing.assert_close(read_layer(model, x, layer="conv")[0], model.conv(x))


class TokensFirst(nn.Module):
    """Cuts its patches without a convolution, and keeps the batch second."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(48, 8), nn.Linear(8, 3)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, norm_first=True)

    def tokens(self, x):
        patches = self.embed(nn.functional.unfold(x, 4, stride=4).permute(2, 0, 1))
        return torch.cat([self.token.expand(1, len(x), 8), patches])

    def forward(self, x):
        return self.head(self.block(self.tokens(x))[0])


def test_tokens_first_and_no_convolution():
    model = TokensFirst()
    expected = model.block.norm1(model.tokens(X))[1:].permute(1, 2, 0).reshape(2, 8, 2, 3)
    torch.testing.assert_close(read_layer(model, X)[0], expected)


class Residual(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        torch.manual_seed(0)
        self.in_place = in_place
        self.conv, self.head = nn.Conv2d(3, 3, 3, padding=1), nn.Linear(3, 2)

    def forward(self, x):
        y = self.conv(self.conv(x))
        if self.in_place:
            y += x
        y = y.relu_() if self.in_place else (y + x).relu()
        return self.head(y.mean((2, 3)))


@pytest.mark.parametrize("in_place", [False, True])
def test_in_place_steps_after_a_module_that_is_called_twice(in_place):
    model = Residual(in_place)
    second = model.conv(model.conv(X))
    (gradient,) = torch.autograd.grad(
        model.head((second + X).relu().mean((2, 3)))[:, 0].sum(), second
    )
    torch.testing.assert_close(read_layer(model, X, layer="conv"), (second, gradient))


class FrozenBackbone(Small):
    def forward(self, x):
        with torch.no_grad():
            features = self.features(x).mean((2, 3))
        return self.head(features)


def test_no_grad_inside_the_forward_does_not_cut_the_map():
    torch.testing.assert_close(read_layer(FrozenBackbone(), X), read_layer(Small(), X))


def test_a_named_layer_is_used():
    model = Small()
    for name in ("features.0", "module.features.0"):
        maps, _ = read_layer(nn.DataParallel(model), X, layer=name)
        torch.testing.assert_close(maps, model.features[0](X))


@pytest.mark.parametrize(
    ("layer", "fault"),
    [
        ("blocks.1.nrom1", "no layer 'blocks.1.nrom1'"),
        ("blocks.1.norm2", "no gradient reaches"),
        ("head", "no spatial grid"),
    ],
)
def test_a_wrong_layer_gets_the_nearest_usable_ones(layer, fault):
    with pytest.raises(UsageError, match=fault) as raised:
        read_layer(ARCHITECTURES["timm_vit"].build(), noise(1, 3, 64, 64), layer=layer)
    offered = str(raised.value).partition("usable layers are ")[2]
    assert "blocks.1.norm2" not in offered
    assert layer == "head" or offered.startswith("blocks.1.norm1")


def test_a_head_of_zeros_gives_an_empty_map_until_it_is_trained():
    model, x = ARCHITECTURES["torchvision_vit"].build(), noise(1, 3, 64, 64)
    trained = model.heads.head.weight.data.clone()
    model.heads.head.weight.data.zero_()
    assert not read_layer(model, x)[1].any()
    model.heads.head.weight.data.copy_(trained)
    assert Classifier(model, size=64).layer == ARCHITECTURES["torchvision_vit"].layer


def test_a_model_without_a_grid_still_predicts():
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 12, 2))
    with opened(model, X) as network:
        assert network.layer_name is None
        torch.testing.assert_close(network(X), model(X))
        with pytest.raises(MethodError, match="use occlusion, intgrad"):
            network.activations(X)
