"""Maps of networks whose cells are not where plain upsampling puts them, or do not count alike."""

import numpy as np
import pytest
import torch
import toy
from PIL import Image
from small_classifiers import opened
from torch import nn
from torch.nn import functional

import heatproof as hp
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import get_method
from heatproof.spatial import resize

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CAMS = ["gradcam", "gradcam++", "layercam", "hirescam", "finercam", "scorecam", "scorecam-fast"]


def blurring(*layers, rank=2):
    """Class 0 is the mean of an image that went through `layers`, whose kernels are tents."""
    for layer in (layer for layer in layers if hasattr(layer, "weight")):
        tents = [torch.bartlett_window(side + 2, False)[1:-1] for side in layer.kernel_size]
        kernel = torch.stack(torch.meshgrid(tents, indexing="ij")).prod(0)
        layer.weight.data, layer.bias = (kernel / kernel.sum())[None, None], None
    head = nn.Linear(1, 2, bias=False)
    head.weight.data = torch.tensor([[100.0], [0]])
    pool = nn.AdaptiveAvgPool2d(1) if rank == 2 else nn.AdaptiveAvgPool3d(1)
    return nn.Sequential(nn.Sequential(*layers, nn.ReLU()), pool, nn.Flatten(), head)


def convolutions(count, *arguments, kind=nn.Conv2d, **options):
    return [kind(1, 1, *arguments, **options) for _ in range(count)]


def spot(size, at):
    x = torch.zeros(1, 1, *size)
    x[(0, 0, *(slice(place - 1, place + 2) for place in at))] = 0.5
    x[(0, 0, *at)] = 1
    return x


def peak(heatmap):
    return tuple(map(int, np.unravel_index(int(heatmap.argmax()), heatmap.shape)))


# Each with the side of its cells.
UNPADDED = {
    "plain": (lambda: convolutions(4, 5), 1),
    "dilated": (lambda: [*convolutions(1, 7), *convolutions(2, 3, dilation=2)], 1),
    "along one axis": (lambda: convolutions(3, (1, 7)), 1),
    "pooled": (lambda: [*convolutions(1, 6), nn.AvgPool2d(2), *convolutions(2, 3)], 2),
    "strided": (lambda: [*convolutions(1, 7, 2), *convolutions(1, 5)], 2),
    "padded too much": (lambda: convolutions(2, 3, padding=5), 1),
    "shrunk and grown": (
        lambda: [*convolutions(2, 7), *convolutions(2, 7, kind=nn.ConvTranspose2d)],
        1,
    ),
}


@pytest.mark.parametrize("case", UNPADDED)
def test_every_cam_of_an_unpadded_network_peaks_on_the_object(case):
    layers, cell = UNPADDED[case]
    model = blurring(*layers())
    for size, at in (((64, 64), (10, 10)), ((48, 80), (30, 67))):
        for method in CAMS:
            found = peak(hp.explain(model, spot(size, at), method, 0)[0])
            assert found == pytest.approx(at, abs=cell // 2), method


def test_a_cell_lies_over_the_centre_of_the_pixels_that_reach_it():
    # Each pooling drops a last row, so the grid is not centred on the image.
    layers = [one for _ in range(3) for one in (*convolutions(1, 4), nn.AvgPool2d(2))]
    model, x = blurring(*layers), torch.ones(1, 1, 84, 84, requires_grad=True)
    cells = model[0](x)[0, 0]
    with opened(model, x.detach()) as network:
        placement = network.branches(x.detach())[1][0].placement
    for cell in ((0, 0), (3, 6)):
        seen = torch.autograd.grad(cells[cell], x, retain_graph=True)[0][0, 0].nonzero().float()
        lit = torch.zeros_like(cells)
        lit[cell] = 1
        laid = placement.lay(lit[None, None], (84, 84))[0, 0]
        centre = (laid.nonzero() * laid[laid > 0][:, None]).sum(0) / laid.sum()
        assert centre.tolist() == pytest.approx(seen.mean(0).tolist(), abs=0.1)


def test_an_unpadded_network_of_volumes():
    model = blurring(*convolutions(2, (3, 5, 7), kind=nn.Conv3d), rank=3)
    x = spot((16, 24, 32), (4, 17, 8))
    for method in ("gradcam", "scorecam"):
        assert peak(hp.explain(model, x, method, 0)[0]) == (4, 17, 8)


def test_dropout_passes_mosaics_and_a_users_own_cam_are_laid_alike():
    model, x = blurring(*convolutions(4, 5)), spot((64, 64), (10, 10))
    samples = hp.sample(model, x, dropout=0.001, passes=3, target=0).heatmaps[0]
    assert {peak(one) for one in samples} == {(10, 10)}
    own = hp.explain(model, x, lambda network, x, target: network.module[0](x))
    assert peak(own[0]) == (10, 10)
    with opened(model, x) as network:
        large, shrunk = network.for_mosaics()
        mosaic = spot((128, 128), (10, 117))
        maps = attribute(large, get_method("gradcam"), mosaic, torch.tensor([0]), [0]).maps
    assert not shrunk and peak(resize(maps[0], (128, 128))) == (10, 117)


def test_the_export_of_an_unpadded_network_lies_on_the_object(tmp_path):
    pixels = spot((64, 64), (10, 50))[0, 0].numpy().repeat(3, 0).repeat(3, 1)
    Image.fromarray((255 * pixels).astype(np.uint8)).save(tmp_path / "scan.png")
    model = hp.Classifier(blurring(*convolutions(4, 5)), size=64, mean=0, std=1)
    options = {"only": "explain", "export": True, "out": tmp_path / "run", **toy.QUIET}
    [file] = hp.audit(tmp_path / "scan.png", model, **options).path.glob("exports/*/*.png")
    assert peak(np.asarray(Image.open(file))) == pytest.approx((31, 151), abs=1)


def test_a_rim_does_not_turn_a_constant_map_into_a_square():
    maps = hp.explain(blurring(*convolutions(4, 5)), torch.ones(1, 1, 32, 32), target=0)
    assert maps.min() == pytest.approx(maps.max()) and maps.min() > 0


class Attending(nn.Module):
    """Red is evidence for class 0, but only where there is green too does attention go."""

    def __init__(self, pool):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 3, 4, 4, bias=False), nn.ReLU())
        self.features[0].weight.data = torch.eye(3)[..., None, None].repeat(1, 1, 4, 4) / 16
        self.gate, self.score = nn.Conv2d(3, 1, 1), nn.Linear(3, 1)
        self.head, self.pool = nn.Linear(3, 2, bias=False), pool
        self.head.weight.data = torch.tensor([[5.0, 0, 0], [0, 0, 5]])
        for layer in (self.gate, self.score):
            layer.weight.data = torch.tensor([0.0, 16, 0]).view_as(layer.weight)
            layer.bias.data.fill_(-10)

    def forward(self, x):
        features = self.features(x)
        return self.head(self.pool(self, features, features.flatten(2).transpose(1, 2)))


def by_query(m, features, tokens):
    query = m.score.weight.expand(len(tokens), 1, 1, 3)
    keys = tokens[:, None].contiguous()
    return functional.scaled_dot_product_attention(query, keys, keys, scale=1)[:, 0, 0]


POOLS = {
    "softmax": lambda m, f, t: (f.flatten(2) * m.gate(f).flatten(2).softmax(2)).sum(2),
    "sigmoid": lambda m, f, t: (f * m.gate(f).sigmoid()).sum((2, 3)),
    "over tokens": lambda m, f, t: (m.score(t).softmax(1).transpose(1, 2) @ t)[:, 0],
    "a learnt query": by_query,
}
ATTENDED, SHUT = (..., slice(4, 12), slice(20, 28)), (..., slice(20, 28), slice(4, 12))
TWO_SQUARES = torch.zeros(1, 3, 32, 32)
TWO_SQUARES[:, :2][ATTENDED], TWO_SQUARES[:, 0][SHUT] = 1, 2


@pytest.mark.parametrize("pool", POOLS)
def test_no_cam_lights_what_attention_shuts(pool):
    model = Attending(POOLS[pool])
    drawn = [hp.explain(model, TWO_SQUARES, method, 0) for method in (None, *CAMS)]
    drawn += hp.sample(model, TWO_SQUARES, dropout=0.02, passes=2, target=0).heatmaps[0]
    for maps in drawn:
        assert maps[SHUT].sum() < 1e-3 * maps[ATTENDED].sum()


@pytest.mark.parametrize("pool", POOLS)
def test_grad_cam_under_attention_is_each_cells_share_of_the_logit(pool):
    model = Attending(POOLS[pool])
    x = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    features = model.features(x)
    scores = model.gate(features).flatten(1)
    weights = scores.sigmoid() if pool == "sigmoid" else scores.softmax(1)
    shares = 5 * features[:, 0] * weights.view(2, 8, 8)
    torch.testing.assert_close(shares.sum((1, 2)), model(x)[:, 0])
    torch.testing.assert_close(hp.explain(model, x, target=0), resize(shares, (32, 32)))
