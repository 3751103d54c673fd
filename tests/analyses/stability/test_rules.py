import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_consensus import combine

import heatproof as hp
from heatproof.analyses.stability import RULES
from heatproof.analyses.stability.rules import SampleSet
from heatproof.analyses.stability.scores import label_free_scores, rule_outcome

CASES = json.loads((Path(__file__).parents[2] / "fixtures/consensus.json").read_text())


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", CASES)
def test_worked_cases(name, rule):
    case, expected = CASES[name], CASES[name]["expected"][rule]
    result = hp.consensus(case["heatmaps"], case["probabilities"], case["label"], rule)
    if expected is None:
        assert result is None
        return
    assert (result.order, result.areas) == (expected["order"], expected["areas"])
    assert (result.flag, result.reference) == (case["flag"], case["reference"])
    assert result.probabilities.tolist() == pytest.approx(expected["probabilities"], abs=1e-6)
    assert result.margin == pytest.approx(expected["margin"], abs=1e-6)
    assert float(result.heatmap.sum()) == pytest.approx(expected["heatmap_sum"], abs=1e-4)


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.integers(1, 11),
    st.sampled_from([None, 0, 2]),
    st.sampled_from(RULES),
    st.sampled_from([1e-3, 0.3, 50]),
    st.sampled_from(["plain", "empty map", "twins"]),
)
def test_rules_equal_a_plain_loop(seed, count, label, rule, noise, quirk):
    random = np.random.default_rng(seed)
    h = random.random((9, 13)) + noise * random.random((count, 9, 13))
    p = random.dirichlet([3, 2, 2], count)
    if quirk != "plain":
        h[count // 2] = 0 if quirk == "empty map" else h[-1]
    result, expected = hp.consensus(h, p, label, rule), combine(h, p, label, rule)
    if expected is None:
        assert result is None
        return
    assert result.order == expected[2]
    np.testing.assert_allclose(result.heatmap, expected[0], rtol=1e-6)
    np.testing.assert_allclose(result.probabilities, expected[1], rtol=1e-6)
    assert result.regions.keys() == expected[3].keys()
    for name, region in expected[3].items():
        np.testing.assert_array_equal(result.regions[name], region, name)


@pytest.mark.parametrize("rule", RULES)
def test_float32_maps_give_the_plain_loop_s_answer(rule):
    random = np.random.default_rng(0)
    h = (0.99 * random.random((150, 150)) + 0.01 * random.random((11, 150, 150))).astype("f4")
    p = np.array([[0.7, 0.3]] * 8 + [[0.4, 0.6]] * 3)
    result = hp.consensus(torch.from_numpy(h), p, 0, rule)
    heatmap, _, order, regions = combine(h.astype(float), p, 0, rule)
    assert result.order == order
    np.testing.assert_allclose(result.heatmap, heatmap, atol=3e-7)
    for name, region in regions.items():
        assert (result.regions[name].numpy() != region).sum() <= 1, name


@pytest.mark.parametrize(("peak", "count"), [(1, 11), (1, 301), (1000, 11)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rounding_draws_no_region_and_the_input_is_untouched(peak, count, dtype):
    one = peak * torch.rand(32, 32, dtype=dtype, generator=torch.Generator().manual_seed(0))
    maps = one.expand(count, 32, 32).clone()
    before = maps.clone()
    result = hp.consensus(maps, torch.tensor([0.7, 0.3]).expand(count, 2))
    assert set(result.areas.values()) == {0}
    assert torch.equal(maps, before)


def test_a_move_between_wrong_classes_is_a_flip_but_no_flag():
    result = hp.consensus(np.ones((2, 2, 2)), [[0.1, 0.6, 0.3], [0.1, 0.3, 0.6]], label=0)
    assert (result.flag, result.flipped) == (0, True)


def test_discarding_equals_combining_the_agreeing_samples_alone():
    case = CASES["correct, flag 1"]
    h, p = np.array(case["heatmaps"]), np.array(case["probabilities"])
    kept = p.argmax(1) == case["label"]
    result = hp.consensus(h, p, case["label"], discard_dissent=True)
    np.testing.assert_allclose(result.heatmap, combine(h[kept], p[kept], 1, "rep")[0], rtol=1e-6)
    assert hp.consensus(h[~kept], p[~kept], case["label"], discard_dissent=True) is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((3, 4, 4)), np.ones((2, 2))), "samples"),
        ((np.ones((2, 4, 4)), np.ones((2, 2)), 5), "class index"),
        ((np.ones((2, 4, 4)), np.ones((2, 2)), None, "mean"), "unknown rule"),
        ((np.full((2, 4, 4), np.nan), np.ones((2, 2))), "NaN"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(hp.HeatproofError, match=cause):
        hp.consensus(*arguments)


def test_label_free_scores_follow_their_formulas():
    case = CASES["one dissenting pass"]
    h, p = np.array(case["heatmaps"]), np.array(case["probabilities"])
    same_class = h[p.argmax(1) == p[0].argmax()].reshape(5, -1)
    entropy = -(p.mean(0) * np.log(p.mean(0))).sum()
    assert label_free_scores(SampleSet(h, p)) == pytest.approx(
        {
            "predicted": 0,
            "confidence": p[0].max(),
            "vote_share": 5 / 6,
            "entropy": entropy,
            "mutual_information": entropy + (p * np.log(p)).sum(1).mean(),
            "map_correlation": np.corrcoef(same_class)[np.triu_indices(5, 1)].mean(),
            "spread": np.sqrt(same_class.var(0).mean()),
            "flipped": True,
            "empty_maps": 0,
        }
    )


@pytest.mark.parametrize(
    ("maps", "second"),
    [(np.zeros((2, 3, 3)), [0.8, 0.2]), (np.eye(3)[None] * [[[1]], [[2]]], [0.2, 0.8])],
)
def test_map_scores_are_missing_for_empty_maps_or_a_lone_baseline(maps, second):
    scores = label_free_scores(SampleSet(maps, [[0.9, 0.1], second]))
    assert np.isnan([scores["map_correlation"], scores["spread"]]).all()


@pytest.mark.parametrize(
    ("passes", "conforms"),
    [([0.3, 0.6, 0.1], 1), ([0.1, 0.6, 0.3], 0), ([0.9, 0.05, 0.05], 1), ([0.34, 0.33, 0.33], 0)],
)
def test_conformity_of_a_misclassified_image(passes, conforms):
    samples = SampleSet(np.ones((2, 2, 2)), [[0.2, 0.7, 0.1], passes])
    outcome = rule_outcome(samples, 0, "rep", False)
    assert outcome["conforms"] == conforms
    assert outcome["margin_change"] == pytest.approx(100 * (abs(outcome["margin"]) - 0.5) / 0.5)
