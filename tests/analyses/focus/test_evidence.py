import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from heatproof.analyses.focus.faithfulness import blurred, curves
from heatproof.analyses.focus.localisation import localisation
from heatproof.analyses.focus.verdict import verdict
from heatproof.models.network import open_network


@given(st.integers(0, 10**6))
def test_localisation_matches_its_definitions(seed):
    random = np.random.default_rng(seed)
    heatmap, mask = random.normal(size=(12, 9)).round(1), random.random((12, 9)) < 0.3
    assert localisation(heatmap, mask) == pytest.approx(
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


def rated(method, mean, alike=0.0):
    bounds = {"mean": mean, "low": mean - 0.05, "high": mean + 0.05, "seconds_per_mosaic": 1}
    return {"method": method, "randomised": {"rank_correlation": alike}, **bounds}


@pytest.mark.parametrize(
    ("low", "winner", "leaders"), [(0.01, "a", ["a"]), (-0.01, None, ["a", "b"])]
)
def test_a_winner_is_named_only_where_the_paired_interval_allows(low, winner, leaders):
    difference = {"first": "b", "second": "a", "low": -0.1, "high": -low}
    result = verdict([rated("b", 0.85), rated("a", 0.9)], [difference], weak=False)
    assert (result["winner"], result["leaders"]) == (winner, leaders)


def test_neither_a_weak_model_nor_a_method_that_ignores_the_weights_gives_a_leader():
    assert verdict([rated("a", 0.9)], [], weak=True)["leaders"] == []
    assert verdict([rated("a", 0.9, alike=0.95)], [], weak=False)["leaders"] == []
