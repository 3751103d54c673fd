import pytest
import timm
import torch
import torchvision
from method_subjects import (
    assert_same_maps,
    attribution,
    blobs,
    least_correlation,
    photographs,
    pretrained_resnet,
    small_cnn,
)
from torch import nn

import heatproof as hp
from heatproof.errors import MethodError
from heatproof.methods.registry import get_method
from heatproof.models.network import open_network
from heatproof.models.run.dropout import Dropout


def test_timm_resnet_matches_zennit_on_torchvision_resnet():
    from zennit import composites, layer, rules, types
    from zennit.torchvision import ResNetCanonizer

    model, x = pretrained_resnet(), photographs(96)
    twin = torchvision.models.resnet18().eval()
    twin.load_state_dict(model.module.state_dict())
    black, white = (
        model.prepare([torch.full((3, 9, 9), level)])[..., :1, :1] for level in (0.0, 1.0)
    )
    composite = composites.SpecialFirstLayerMapComposite(
        layer_map=[
            (types.Activation, rules.Pass()),
            (types.BatchNorm, rules.Pass()),
            ((layer.Sum, types.AvgPool), rules.Norm()),
            (types.Convolution, rules.ZPlus(zero_params="bias")),
            (nn.Linear, rules.Epsilon()),
        ],
        first_map=[(types.Convolution, rules.ZBox(black, white, zero_params="bias"))],
        canonizers=[ResNetCanonizer()],
    )
    inputs = x.clone().requires_grad_()
    with composite.context(twin) as modified:
        logits = modified(inputs)
        start = logits.detach() * nn.functional.one_hot(logits.argmax(1), 1000)
        expected = torch.autograd.grad(logits, inputs, start)[0].sum(1)
    found = attribution(model, x, "lrp")
    assert least_correlation(found.maps, expected) >= 0.99
    torch.testing.assert_close(found.maps.sum((1, 2)), expected.sum((1, 2)), rtol=0.01, atol=0)


def test_a_bias_that_turns_the_logit_negative_leaves_the_map_as_it_was():
    model, x = small_cnn(), blobs(2)
    before = hp.explain(model, x, "lrp", target=1)
    with torch.no_grad():
        model[-1].bias -= 100
    torch.testing.assert_close(hp.explain(model, x, "lrp", target=1), before)


def test_a_batch_norm_after_a_linear_layer_equals_the_folded_layer():
    *body, head = small_cnn()
    norm, x = nn.BatchNorm1d(head.out_features).eval(), blobs(2)
    norm.running_mean.fill_(-5)
    norm.weight.data[1] = -2
    split = nn.Sequential(*body, head, norm).eval()
    folded = nn.Sequential(*body, nn.utils.fuse_linear_bn_eval(head.eval(), norm))
    for target in (0, 1):
        maps = [hp.explain(model, x, "lrp", target=target) for model in (split, folded)]
        torch.testing.assert_close(*maps)
    assert attribution(hp.Classifier(split), x, "lrp").errors.max() < 0.01


def test_a_head_written_as_convolutions_equals_its_linear_layers():
    torch.manual_seed(0)
    model, x = timm.models.VGG([4, "M", 8], 3, mlp_ratio=1 / 64).eval(), blobs(2, (14, 14))
    layers = []
    for convolution in (model.pre_logits.fc1, model.pre_logits.fc2):
        weight, bias = convolution.weight.data.flatten(1), convolution.bias.data.normal_(std=0.1)
        linear = nn.Linear(*weight.T.shape)
        linear.load_state_dict({"weight": weight, "bias": bias})
        layers += [linear, nn.ReLU()]
    twin = nn.Sequential(model.features, nn.Flatten(), *layers, model.head.fc).eval()
    found, expected = (attribution(hp.Classifier(one), x, "lrp") for one in (model, twin))
    assert_same_maps(found.maps, expected.maps)
    assert found.errors.max() < 0.01


def as_linear(layer):
    if not isinstance(layer, nn.Conv2d):
        return layer
    linear = nn.Linear(layer.weight[0].numel(), len(layer.weight))
    linear.load_state_dict({"weight": layer.weight.flatten(1), "bias": layer.bias})
    return linear


@pytest.mark.parametrize("form", ["over the grid", "after pooling", "before pooling"])
def test_a_hand_written_head_of_convolutions_equals_its_linear_layers(form):
    torch.manual_seed(0)
    body, x = [nn.Conv2d(3, 6, 3, stride=3), nn.ReLU()], blobs(2, (12, 12))
    pool, last = nn.AdaptiveAvgPool2d(1), nn.Conv2d(6, 3, 1)
    before, head = {
        "over the grid": ([], [nn.Conv2d(6, 6, 4), nn.ReLU(), last]),
        "after pooling": ([pool], [nn.Conv2d(6, 6, 1), nn.ReLU(), last]),
        "before pooling": ([], [last]),
    }[form]
    model = nn.Sequential(*body, *before, *head, nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    before = [pool] if form == "before pooling" else before
    twin = nn.Sequential(*body, *before, nn.Flatten(), *map(as_linear, head)).eval()
    found, expected = (attribution(hp.Classifier(one), x, "lrp") for one in (model, twin))
    assert_same_maps(found.maps, expected.maps)


def test_cams_read_the_features_under_a_head_that_slides():
    layers = [nn.Conv2d(3, 4, 3, stride=2), nn.ReLU(), nn.Conv2d(4, 16, 7), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Conv2d(16, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    assert [hp.Classifier(model, size=size).layer for size in (15, 24)] == ["1", "1"]


ARCHITECTURES = {
    "alexnet": torchvision.models.alexnet,
    "vgg": lambda: timm.models.VGG(
        [8, "M", 16, 16, "M", 8, "M"], 10, mlp_ratio=1 / 32, norm_layer=nn.BatchNorm2d
    ),
    "torchvision resnet": lambda: torchvision.models.ResNet(
        torchvision.models.resnet.BasicBlock, [1, 1, 1, 1]
    ),
    "timm resnet": lambda: timm.create_model("resnet10t", zero_init_last=False),
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2, 2), 16),
    "timm convnext": lambda: timm.models.ConvNeXt(
        depths=(1, 1, 1, 1), dims=(16, 32, 32, 64), ls_init_value=0.5
    ),
    "torchvision convnext": lambda: torchvision.models.ConvNeXt(
        [
            torchvision.models.convnext.CNBlockConfig(*sizes)
            for sizes in ((16, 32, 2), (32, None, 2))
        ],
        layer_scale=0.5,
    ),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_relevance_is_conserved_with_and_without_dropout(name):
    torch.manual_seed(0)
    model, x = ARCHITECTURES[name]().eval(), blobs(1, (64, 64)).expand(2, -1, -1, -1)
    biases = [layer.bias.data for layer in model.modules() if isinstance(layer, nn.Linear)]
    for bias in biases:
        bias.normal_(std=0.1)
    assert attribution(hp.Classifier(model), x[:1], "lrp").errors.max() < 0.02
    # Without biases to keep a share, the map itself sums to the logit.
    for bias in biases:
        bias.zero_()
    with open_network(hp.Classifier(model), example=x[:1]) as network:
        bound = network.under(Dropout(0.001, 0), [("image", 0), ("image", 1)])
        found = get_method("lrp").run(bound, x, None, 0).on_cpu()
        torch.testing.assert_close(found.logits, bound(x).detach().cpu())
    gaps = (found.maps.sum((1, 2)) / found.logits.amax(1) - 1).abs()
    assert gaps.max() < 0.02
    torch.testing.assert_close(found.errors, gaps, rtol=0, atol=1e-4)
    assert not torch.equal(*found.maps)


def test_a_batch_norm_is_folded_even_with_negative_scales_and_dropout_between():
    plain, x = small_cnn(), blobs(2)
    norm = nn.BatchNorm2d(12)
    with torch.no_grad():
        norm.weight.copy_(torch.tensor([2.0, -1.0] * 6))
    split = nn.Sequential(*plain[:3], norm, *plain[3:]).eval()
    folded = nn.Sequential(*plain[:2], nn.utils.fuse_conv_bn_eval(plain[2], norm), *plain[3:])
    for rows in (1, 16):
        maps = [
            hp.sample(model, x, "lrp", dropout=0.01, passes=2, target=1, batch_size=rows).heatmaps
            for model in (split, folded)
        ]
        assert_same_maps(*maps)


class Between(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x):
        return self.step(x)


def test_steps_before_the_first_convolution_are_followed_back():
    model, x = small_cnn(), blobs(1)
    flipping = nn.Sequential(Between(lambda x: x.flip(3)), *model)
    assert_same_maps(hp.explain(flipping, x.flip(3), "lrp").flip(2), hp.explain(model, x, "lrp"))


def test_an_in_place_activation_equals_its_twin():
    layers, x = list(small_cnn()), blobs(1)
    maps = [
        hp.explain(nn.Sequential(layers[0], nn.SiLU(inplace), *layers[2:]), x, "lrp")
        for inplace in (True, False)
    ]
    assert_same_maps(*maps)


def test_a_final_softmax_is_left_out():
    model, x = small_cnn(), blobs(1)
    squashed = nn.Sequential(*model, nn.Softmax(1))
    assert_same_maps(hp.explain(squashed, x, "lrp"), hp.explain(model, x, "lrp"))


@pytest.mark.parametrize(
    ("step", "name"),
    [(torch.sin, "sin"), (lambda x: x / (x + 1), "div of two"), (torch.sqrt, "sqrt")],
)
def test_an_unknown_operation_is_refused_by_name(step, name):
    layers, x = list(small_cnn()), blobs(1)
    model = nn.Sequential(*layers[:2], Between(step), *layers[2:])
    with pytest.raises(MethodError, match=f"no rule for {name}"):
        hp.explain(model, x, "lrp")
    assert hp.explain(model, x, "layercam").any()
