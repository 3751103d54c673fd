import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from heatproof.analyses.focus.faithfulness import blurred, curves, random_map
from heatproof.analyses.focus.localisation import on_mask
from heatproof.analyses.focus.road import imputed
from heatproof.models.network import open_network
from heatproof.spatial import resize


@given(st.integers(0, 10**6))
def test_localisation_matches_its_definitions(seed):
    random = np.random.default_rng(seed)
    heatmap, mask = random.normal(size=(12, 9)).round(1), random.random((12, 9)) < 0.3
    assert on_mask(heatmap, mask) == pytest.approx(
        {
            "inside": heatmap[mask & (heatmap > 0)].sum() / heatmap[heatmap > 0].sum(),
            "pointing": mask[heatmap == heatmap.max()].mean(),
            "auprc": average_precision_score(mask.ravel(), heatmap.ravel()),
        }
    )


def test_curves_match_a_loop_over_the_hottest_pixels():
    model = toy.classifier()
    x = model.prepare([toy.draw(np.random.default_rng(0), 1)[0]])[0]
    heatmap = torch.randperm(1024, generator=torch.Generator().manual_seed(0)).view(32, 32)
    with open_network(model) as network:
        result = curves(network, x, heatmap.float(), 1, seed=0)
    for step in range(11):
        hottest = 1023 - heatmap < step * 102.4
        pair = [torch.where(hottest, blurred(x), x), torch.where(hottest, x, blurred(x))]
        expected = model.predict(torch.stack(pair))[:, 1].tolist()
        assert result[:, step].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_road_fills_in_what_the_grad_cam_package_does(share):
    from pytorch_grad_cam.metrics.road import NoisyLinearImputer

    x = toy.classifier().prepare([toy.draw(np.random.default_rng(0), 1)[0]])[0, :, :, :24]
    heatmap = resize(random_map(0), x.shape[1:])
    removed = heatmap > heatmap.quantile(1 - share)
    difference = imputed(x, removed, 0) - NoisyLinearImputer(noise=0)(x, (~removed).float())
    assert not difference[:, ~removed].any()
    assert difference[:, removed].std() == pytest.approx(0.01, rel=0.1)


def test_road_fills_a_hole_in_a_volume_with_the_slope_around_it():
    x = torch.from_numpy(np.indices((8, 10, 12))).float()
    removed = torch.zeros(8, 10, 12, dtype=torch.bool)
    removed[2:6, 1:7, 3:10] = True
    torch.testing.assert_close(imputed(x * ~removed, removed, 0), x, atol=0.05, rtol=0)
