import pytest
import torch
from method_subjects import (
    assert_same_maps,
    attribution,
    blobs,
    least_correlation,
    photographs,
    pretrained_resnet,
    small_cnn,
)
from torch.nn import functional

import heatproof as hp
from heatproof.methods.scorecam_fast import estimate_scores


def written_out(features, model, x, target):
    with torch.no_grad():
        channels = torch.stack([c for c in features(x)[0] if c.max() > c.min()])
        masks = functional.interpolate(channels[:, None], x.shape[-2:], mode="bilinear")
        masks = torch.stack([(m - m.min()) / (m.max() - m.min()) for m in masks])
        weights = torch.cat([model(x * part)[:, target] for part in masks.split(64)]).softmax(0)
    return (weights[:, None, None] * channels).sum(0).relu()[None]


def test_the_fast_map_matches_the_formula_on_a_photograph():
    model, x = pretrained_resnet(), photographs(96)[1:]
    net = model.module.eval()
    target = int(net(x).argmax())
    expected = written_out(net.forward_features, net, x, target)
    rows = []
    with net.register_forward_hook(lambda _, inputs, output: rows.append(len(output))):
        fast = attribution(model, x, "scorecam-fast")
    assert least_correlation(fast.maps, expected) >= 0.99
    assert sum(rows) < 128
    assert 0 < fast.errors[0] <= 0.002


def test_2048_channels_go_in_chunks_of_any_size():
    model, x = small_cnn(channels=2048), blobs(1, (12, 16))
    expected = written_out(model[:4], model, x, 1)
    rows = []
    model.register_forward_hook(lambda _, inputs, output: rows.append(len(output)))
    for size in (7, 100):
        maps = attribution(model, x, "scorecam", torch.tensor([1]), batch_size=size).maps
        assert_same_maps(maps, expected)
        assert max(rows) == size


@pytest.mark.parametrize("method", ["scorecam", "scorecam-fast"])
def test_constant_channels_alone_give_an_empty_map(method):
    model = small_cnn()
    with torch.no_grad():
        model[2].weight.zero_()
    with pytest.warns(UserWarning, match="same scores"):
        assert not hp.explain(hp.Classifier(model, layer="3"), blobs(1), method).any()


def test_no_tolerance_makes_the_fast_method_exact():
    model, x = small_cnn(channels=150), blobs(1)
    fast = attribution(model, x, "scorecam-fast:tolerance=0")
    assert_same_maps(fast.maps, attribution(model, x, "scorecam").maps, 1e-5)
    assert fast.errors[0] == 0


def test_scores_that_masks_do_not_predict_cost_more_forwards():
    channels = torch.rand(300, 3, 3, generator=torch.Generator().manual_seed(0))

    def forwards(score):
        return len(estimate_scores(channels, score, 0.002).scored)

    smooth = forwards(lambda masks: masks.mean((1, 2)))
    erratic = forwards(lambda masks: 3 * (1e4 * masks[:, 0, 0]).sin())
    assert smooth == 56
    assert erratic > 2 * smooth


def test_the_fast_method_keeps_the_variation_under_dropout():
    model, x = small_cnn(channels=200), blobs(1)
    with torch.no_grad():
        model[-1].weight *= 300  # as in a trained model, a few channels then take all the weight
    exact, fast = (
        hp.sample(model, x, method, dropout=0.02, passes=6, target=0).heatmaps[0]
        for method in ("scorecam", "scorecam-fast")
    )
    assert 0.75 < (fast.var(0).mean() / exact.var(0).mean()).sqrt() < 1.25
    # It moves where the exact map moves; only roughly, since most channels are not scored again.
    assert least_correlation(fast - fast.mean(0), exact - exact.mean(0)) > 0.7
