"""Every metric against scikit-learn or its formula, and every influence against a derivative."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from heatproof.metrics import BY_NAME, METRICS, Cases, balanced_accuracy, fitting_order, per_class
from heatproof.stats import interval, paired_change


def slope(y, p, d, w):
    fit = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky")
    return fit.fit(special.logit(p)[:, None], y, w).coef_[0, 0]


def intercept(y, p, d, w):
    def excess(a):
        return (w * (y - special.expit(a + special.logit(p)))).sum()

    return optimize.brentq(excess, -20, 20, xtol=1e-13)


def of_scores(function):
    return lambda y, p, d, w: function(y, p, sample_weight=w)


def of_calls(function, **options):
    return lambda y, p, d, w: function(y, d, sample_weight=w, **options)


REFERENCES = {
    "auroc": of_scores(metrics.roc_auc_score),
    "average_precision": of_scores(metrics.average_precision_score),
    "brier": of_scores(metrics.brier_score_loss),
    "calibration_slope": slope,
    "calibration_intercept": intercept,
    "sensitivity": of_calls(metrics.recall_score),
    "specificity": of_calls(metrics.recall_score, pos_label=0),
    "ppv": of_calls(metrics.precision_score),
    "npv": of_calls(metrics.precision_score, pos_label=0),
    "f1": of_calls(metrics.f1_score),
    "accuracy": of_calls(metrics.accuracy_score),
    "balanced_accuracy": of_calls(metrics.balanced_accuracy_score),
}


def draw(seed, count=80):
    """Overconfident probabilities, with ties."""
    random = np.random.default_rng(seed)
    truth = random.random(count) < 0.3
    shares = special.expit(3 * (truth + random.normal(-0.5, 1, count))).round(2).clip(0.01, 0.99)
    return Cases(truth, shares, shares >= 0.5, np.arange(count))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_a_metric_and_its_influences_equal_the_reference_s(metric, seed):
    cases = draw(seed)
    measure, weights = metric.of(cases), np.ones(80)

    def reference(weights):
        return REFERENCES[metric.name](cases.truth, cases.probability, cases.called, weights)

    assert measure.value == pytest.approx(reference(weights), abs=1e-6)
    nudge = 1e-4 * np.random.default_rng(seed).normal(size=80)
    moved = (reference(weights + nudge) - reference(weights - nudge)) / 2
    assert measure.influence @ nudge == pytest.approx(moved, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_no_interval_has_zero_width_though_nothing_is_wrong_or_changes(metric):
    truth = np.arange(24) % 2 == 0
    cases = Cases(truth, np.where(truth, 0.9, 0.1), truth, np.arange(24))
    measure = metric.of(cases)
    if metric.name == "calibration_slope":
        assert "part the classes" in measure.reason
        return
    for found in (
        interval(measure, cases.unit, metric.scale),
        paired_change(measure, measure, cases.unit, metric.scale),
    ):
        assert found.high - found.low > 0.05
        assert found.low <= found.mean <= found.high


def test_a_share_of_unrelated_images_gets_wilson_s_interval_and_copies_add_nothing():
    def sensitivity(repeats):
        unit = np.arange(20).repeat(repeats)
        cases = Cases(np.ones(len(unit), bool), np.zeros(len(unit)), unit < 15, unit)
        return interval(BY_NAME["sensitivity"].of(cases), unit, BY_NAME["sensitivity"].scale)

    assert (sensitivity(1).low, sensitivity(1).high) == pytest.approx((0.5313, 0.8881), abs=1e-4)
    assert sensitivity(10).low < sensitivity(1).low


def test_a_class_of_two_images_that_are_both_found_leaves_a_mean_uncertain():
    def width(ill):
        truth = np.arange(400) < ill
        cases = Cases(truth, truth * 1.0, truth | (np.arange(400) >= 360), np.arange(400))
        metric = BY_NAME["balanced_accuracy"]
        found = interval(metric.of(cases), cases.unit, metric.scale)
        return found.high - found.low

    assert width(2) > 0.3
    assert width(200) < 0.08


@given(st.integers(0, 10**6))
def test_per_class_results_match_scikit_learn(seed):
    truth, predicted = np.random.default_rng(seed).integers(0, 4, (2, 80))
    table = per_class(truth, predicted, list("abcd"))
    expected = metrics.precision_recall_fscore_support(truth, predicted)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "images"]].T, expected)
    assert balanced_accuracy(truth, predicted) == pytest.approx(expected[1].mean())


@given(st.permutations(range(5)), st.integers(2, 5))
def test_the_class_order_that_fits_is_found(outputs, present):
    truth, names = np.arange(present).repeat(5), list("abcde")
    found = fitting_order(truth, np.array(outputs)[truth], names)
    if list(outputs[:present]) == list(range(present)):
        assert found is None
    elif found:
        assert sorted(found[0]) == names
        assert [found[0][output] for output in outputs[:present]] == names[:present]
    else:
        assert np.mean(np.array(outputs[:present]) == np.arange(present)) >= 0.8
