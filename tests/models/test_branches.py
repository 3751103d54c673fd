"""Models whose evidence takes several ways, or whose layer does not line up with the image."""

import pytest
import torch
import toy
from architectures import ARCHITECTURES
from matplotlib.text import Text
from method_subjects import assert_same_maps, attribution
from small_classifiers import noise, opened
from torch import nn
from torch.nn import functional

import heatproof as hp
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import get_method
from heatproof.spatial import resize

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CAMS = ["gradcam", "gradcam++", "layercam", "hirescam", "scorecam", "scorecam-fast"]
RED, GREEN = (..., slice(4, 12), slice(20, 28)), (..., slice(20, 28), slice(12, 20))
X = torch.zeros(1, 3, 32, 32)
X[:, 0][RED] = X[:, 1][GREEN] = 1


class Colours(nn.Module):
    """Its channels are the red and the green of each cell, and class 0 weighs their means."""

    def __init__(self, red=20.0, green=0.0, stride=2):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 2, stride, stride, bias=False), nn.ReLU())
        self.head = nn.Linear(2, 2, bias=False)
        kernel = torch.eye(2, 3)[..., None, None] / stride**2
        self.features[0].weight.data = kernel.repeat(1, 1, stride, stride)
        self.head.weight.data = torch.tensor([[red, green], [0.0, 0.0]])

    def top(self, features):
        return self.head(features.mean((2, 3)))

    def forward(self, x):
        return self.top(self.features(x))


class Built(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.run = forward
        for name, part in ({"net": Colours()} | parts).items():
            self.add_module(name, part)

    def forward(self, x):
        return self.run(self, x)


def ensemble(stride=2):
    return Built(lambda m, x: (m.net(x) + m.other(x)) / 2, other=Colours(0, 2, stride))


def share(maps, square=RED, margin=2):
    rows, columns = (slice(side.start - margin, side.stop + margin) for side in square[1:])
    return float(maps[..., rows, columns].sum() / maps.sum())


def rotated(x):
    turn = torch.tensor([[0.8, -0.6, 0], [0.6, 0.8, 0]]).expand(len(x), 2, 3)
    at = functional.affine_grid(turn, x.shape, align_corners=False)
    return functional.grid_sample(x, at, align_corners=False)


def halved(x):
    return functional.interpolate(x, scale_factor=0.5, mode="bilinear")


def tiles(x):
    return x.unfold(2, 16, 16).unfold(3, 16, 16).permute(0, 2, 3, 1, 4, 5).reshape(-1, 3, 16, 16)


def feature_halves(m, x):
    left, right = m.net.features(x).chunk(2, 3)
    return m.net.top(m.part(left)) + m.net.top(m.part(right))


VIEWS = {
    "flip averaged": lambda m, x: (m.net(x) + m.net(x.flip(3))) / 2,
    "four rotations": lambda m, x: sum(m.net(x.rot90(k, (2, 3))) for k in range(4)) / 4,
    "flips in the batch": lambda m, x: sum(m.net(torch.cat([x, x.flip(3), x.flip(2)])).chunk(3)),
    "flips stacked by image": lambda m, x: (
        m.net(torch.stack([x, x.flip(2)], 1).flatten(0, 1)).view(len(x), 2, -1).mean(1)
    ),
    "tiles": lambda m, x: m.net(tiles(x)).view(len(x), -1, 2).mean(1),
    "flipped tiles": lambda m, x: (
        m.net(tiles(torch.cat([x, x.flip(3)]))).view(2, len(x), -1, 2).mean((0, 2))
    ),
    "two scales": lambda m, x: m.net(x) + m.net(halved(x)),
    "global and local": lambda m, x: m.net(halved(x)) + m.net(x[..., :16, 16:]),
    "left and right": lambda m, x: m.net(x[..., :16].flip(3)) + m.net(x[..., 16:]),
    "halves of the features": feature_halves,
    "features summed unaligned": lambda m, x: m.net.top(
        m.part(m.net.features(x) + m.net.features(x.flip(3)))
    ),
    "transposed": lambda m, x: m.net(x.transpose(2, 3)),
    "rolled": lambda m, x: m.net(x.roll((8, 10), (2, 3))),
    "cropped and enlarged": lambda m, x: m.net(resize(x[..., 2:18, 14:30], (32, 32))),
    "padded": lambda m, x: m.net(functional.pad(x, (0, 16, 12, 4))),
    "rotated": lambda m, x: m.net(rotated(x)),
    "every other pixel, flipped": lambda m, x: m.net(x[..., ::2, ::2].flip(2)),
    "features flipped": lambda m, x: m.net.top(m.part(m.net.features(x).flip(2))),
}


@pytest.mark.parametrize("method", ["gradcam", "layercam", "hirescam"])
@pytest.mark.parametrize("stride", [2, 1, 4])
def test_an_ensembles_map_is_the_sum_of_its_members_whatever_their_grids(method, stride):
    maps = hp.explain(ensemble(stride), X, method, 0)
    assert (share(maps), share(maps, GREEN)) == pytest.approx((20 / 22, 2 / 22), abs=1e-4)


@pytest.mark.parametrize("method", ["scorecam", "scorecam-fast"])
def test_score_cam_takes_one_softmax_over_the_channels_of_all_members(method):
    model = ensemble()
    masks = resize(model.net.features(X)[0], (32, 32))[:, None]
    red, green = model(X * masks)[:, 0].softmax(0).tolist()
    maps = hp.explain(model, X, method, 0)
    assert (share(maps), share(maps, GREEN)) == pytest.approx((red, green), abs=1e-4)


@pytest.mark.parametrize("view", VIEWS)
def test_every_cam_lies_on_the_object_however_the_model_views_it(view):
    model = Built(VIEWS[view], part=nn.ReLU())
    x = torch.cat([X * torch.tensor([1, 0, 0])[:, None, None], X.flip(2)])
    for method in CAMS:
        maps = hp.explain(model, x, method, 0)
        assert share(maps[0]) > 0.97, method
        assert maps[0][RED].mean() > 0.7 * maps[0].max(), method
    assert_same_maps(hp.explain(model, x, target=0)[:1], hp.explain(model, x[:1], target=0))


@pytest.mark.parametrize("view", ["flip averaged", "flips in the batch", "global and local"])
def test_dropout_passes_and_mosaics_are_laid_too(view):
    model = Built(VIEWS[view])
    samples = hp.sample(model, X, dropout=0.1, passes=3, target=0).heatmaps[0]
    assert min(map(share, samples)) > 0.98
    assert not torch.equal(samples[1], samples[2])
    with opened(model, X) as network:
        large, shrinks = network.for_mosaics()
        mosaic = functional.pad(X, (0, 32, 0, 32))
        maps = attribute(large, get_method("gradcam"), mosaic, torch.tensor([0]), [0]).maps
    assert not shrinks
    assert share(resize(maps, (64, 64))) > 0.98


def test_a_crop_of_fixed_size_gets_shrunk_mosaics():
    with opened(Built(lambda m, x: m.net(x[..., 2:30, 2:30])), X) as network:
        assert network.for_mosaics()[1]
        assert "77% of the input" in network.notes[0]


@pytest.mark.parametrize("name", ["timm_resnet", "timm_vit", "timm_swin"])
def test_a_real_backbone_on_two_views_gives_its_own_two_maps(name):
    net, size = ARCHITECTURES[name].build(), ARCHITECTURES[name].size
    x = noise(2, 3, size, size)
    first, second = (hp.explain(net, view, "layercam", 1) for view in (x, x.flip(3)))
    for view in ("flip averaged", "in the batch"):
        run = VIEWS.get(view, lambda m, x: sum(m.net(torch.cat([x, x.flip(3)])).chunk(2)) / 2)
        maps = hp.explain(Built(run, net=net), x, "layercam", 1)
        assert_same_maps(maps, (first + second.flip(2)) / 2)


def test_a_cnn_and_a_transformer_are_each_read_at_their_usual_layer():
    parts = {"net": ARCHITECTURES["timm_resnet"].build(), "vit": ARCHITECTURES["timm_vit"].build()}
    model = hp.Classifier(Built(lambda m, x: m.net(x) + m.vit(x), **parts), size=64)
    assert model.layer == ["net.layer4", "vit.blocks.1.norm1"]
    hp.explain(model, noise(1, 3, 64, 64))


def test_a_pooled_skip_from_an_earlier_stage_gets_its_share():
    def run(m, x):
        early = m.net.features(x)
        return m.other.top(m.late(early)) + m.net.top(early)

    maps = hp.explain(Built(run, other=Colours(0, 2), late=nn.AvgPool2d(2)), X, target=0)
    assert (share(maps), share(maps, GREEN)) == pytest.approx((20 / 22, 2 / 22), abs=1e-4)


def test_named_layers_are_summed_and_a_missing_branch_is_named():
    both = hp.Classifier(ensemble(), layer=["net.features", "other.features"], size=32)
    assert both.layer == hp.Classifier(ensemble(), size=32).layer
    assert share(hp.explain(both, X, target=0)) == pytest.approx(20 / 22, abs=1e-4)
    one = hp.Classifier(ensemble(), layer=["other.features"], size=32)
    assert one.layer == "other.features"
    with pytest.warns(UserWarning, match=r"around layer other.features, through net.features"):
        hp.explain(one, X)
    shared = hp.Classifier(Built(VIEWS["flip averaged"]), layer="net.features.0")
    assert share(hp.explain(shared, X, target=0)) == pytest.approx(1)


def test_named_layers_in_a_row_each_get_the_whole_gradient():
    model = hp.Classifier(Colours(), layer=["features.0", "features"])
    assert_same_maps(hp.explain(model, X, "hirescam", 0), 2 * hp.explain(Colours(), X, target=0))


def gated(m, x):
    features = m.net.features(x)
    return m.net.top(features * m.gate(features))


def brightest_half(m, x):
    top = 16 * int(x[:, 0, 16:].sum() > x[:, 0, :16].sum()) + int(x.max() > 1)
    return m.net(x[..., top : top + 15, :])


def transformed(m, x):
    theta = torch.eye(2, 3) + x.mean((1, 2, 3))[:, None, None]
    at = functional.affine_grid(theta, x.shape, align_corners=False)
    return m.net(functional.grid_sample(x, at, align_corners=False))


UNSETTLED = {
    "a pixel statistic": (lambda m, x: m.net(x) + x.mean((2, 3))[:, :2], "around layer"),
    "a count of pixels": (lambda m, x: m.net(x) + (x > 0.8).float().mean((2, 3))[:, :2], "around"),
    "a detached member": (lambda m, x: m.net(x) + m.other(x).detach(), "around layer"),
    "a spectrum": (lambda m, x: m.net(torch.fft.fft2(x).abs()), "no fixed part"),
    "a chosen crop": (brightest_half, "no fixed part"),
    "a spatial transformer": (transformed, "no fixed part"),
    "a mirror image added": (lambda m, x: m.net(x + x.flip(3)), "different parts"),
}


def with_gate(run):
    gate = nn.Sequential(nn.Conv2d(2, 1, 1), nn.Sigmoid())
    gate[0].weight.data.fill_(1)
    return Built(run, other=Colours(0, 2), gate=gate)


@pytest.mark.parametrize("case", UNSETTLED)
def test_what_cannot_be_settled_gets_occlusion_and_no_cam(case):
    run, message = UNSETTLED[case]
    model = with_gate(run)
    assert_same_maps(hp.explain(model, X), hp.explain(model, X, "occlusion"))
    for method in ("gradcam", "scorecam"):
        with pytest.raises(hp.HeatproofError, match=f"{message}.*intgrad"):
            hp.explain(model, X, method)
    assert hp.Classifier(model, size=32).layer is None


def test_every_default_draws_occlusion_where_a_cam_would_be_misplaced(tmp_path):
    model = toy.classifier(Built(lambda m, x: m.net(x + x.flip(3)), net=toy.build()))
    data = toy.write(tmp_path / "data", 1)
    options = {"only": ["explain", "uncertainty"], "limit": 1, "passes": 2, "dropout": 0.05}
    summary = hp.audit(data, model, out=tmp_path / "run", **options, **toy.QUIET).summary
    drawn = [entry["method"] for entry in summary["explain"] + summary["uncertainty"]]
    assert drawn == ["occlusion", "occlusion"]
    figure = hp.show(model, next(data.glob("*/*.png")))
    assert any("occlusion" in text.get_text() for text in figure.findobj(Text))
    passes = (hp.sample(model, X, *named, dropout=0.1, passes=1) for named in ([], ["occlusion"]))
    assert torch.equal(*(one.heatmaps for one in passes))


def test_a_model_that_flips_images_at_random_gets_no_cam():
    model = Built(lambda m, x: m.net(x if torch.rand(()) < 0.5 else x.flip(3)))
    with pytest.raises(hp.HeatproofError, match="no fixed part"):
        hp.explain(model, X, "gradcam")


def test_a_gate_is_not_read_unless_it_is_named():
    assert share(hp.explain(with_gate(gated), X, "hirescam", 0)) == pytest.approx(1)
    with opened(with_gate(gated), X, layer="gate") as network:
        assert "Layer gate is a gate" in network.warnings[0]


def with_context(m, x):
    mean = x.mean((2, 3), keepdim=True)
    return torch.cat([x, resize(mean, x.shape[2:]), mean.repeat(1, 1, *x.shape[2:])], 1)


SOUND = {
    "off by under a cell": lambda: [nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Conv2d(4, 5, 3, 2)],
    "padded apart": lambda: [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 3, 3, 2)] * 3,
    "reflected": lambda: [nn.Conv2d(3, 3, 3, 2, 1, padding_mode="reflect")] * 4,
    "circular": lambda: [nn.Conv2d(3, 3, 3, 2, 1, padding_mode="circular")] * 4,
    "down and up": lambda: [nn.Conv2d(3, 8, 4, 4), nn.PixelShuffle(2), nn.ConvTranspose2d(2, 3, 2)],
    "strided": lambda: [nn.Conv2d(3, 3, 4, 4), Built(lambda m, x: x[..., ::2, 1::2]), nn.ELU()],
    "global context": lambda: [nn.Conv2d(3, 3, 2, 2), Built(with_context), nn.Conv2d(9, 4, 1)],
    "resized": lambda: [nn.Upsample(20), nn.InstanceNorm2d(3), nn.Conv2d(3, 4, 3, 2, 1)],
}


@pytest.mark.parametrize("case", SOUND)
def test_a_plain_model_keeps_its_own_grid(case):
    torch.manual_seed(0)
    body = nn.Sequential(*SOUND[case]())
    model, x = nn.Sequential(body, nn.AdaptiveAvgPool2d(1), nn.Flatten()), noise(1, 3, 32, 32)
    body[-1].register_forward_hook(lambda layer, inputs, output: output + 1)
    maps = attribution(model, x, "gradcam", torch.tensor([0])).maps
    assert_same_maps(maps * maps.numel(), body(x)[:, 0].relu().detach())
    hp.explain(model, x)
