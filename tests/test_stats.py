import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as peer
from sklearn.metrics import roc_auc_score

from heatproof import stats

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 4))
def test_linked_variance_is_the_sum_over_linked_pairs(seed, width):
    random = np.random.default_rng(seed)
    residuals, units = random.normal(size=15), random.integers(0, 25, (15, width))
    pairs = [(a, b) for a in range(15) for b in range(15) if set(units[a]) & set(units[b])]
    expected = max(sum(residuals[a] * residuals[b] for a, b in pairs), (residuals**2).sum())
    assert stats.linked_variance(residuals, units) == pytest.approx(expected)


@given(seeds)
def test_intervals_of_independent_rows_match_scipy(seed):
    values = np.random.default_rng(seed).normal(size=30)
    mean, share = stats.mean_interval(values), stats.share_interval(values > 0)
    assert (mean.low, mean.high) == pytest.approx(peer.ttest_1samp(values, 0).confidence_interval())
    wilson = peer.binomtest(int((values > 0).sum()), 30).proportion_ci(method="wilson")
    assert (share.low, share.high) == pytest.approx(wilson, abs=1e-4)


def test_copies_do_not_narrow_an_interval():
    values, units = np.random.default_rng(0).normal(size=30), np.arange(30).repeat(5)
    assert stats.mean_interval(values.repeat(5), units).low == pytest.approx(
        stats.mean_interval(values).low
    )
    copied = stats.share_interval(values.repeat(5) > 0, units)
    assert 0 <= stats.share_interval(values > 0).low - copied.low < 0.01


@given(seeds)
def test_auroc_matches_scikit_learn_and_delong_written_out(seed):
    random = np.random.default_rng(seed)
    positive = np.arange(60) < 20
    scores = (random.normal(size=60) + 0.3 * positive).round(1)
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    error = np.sqrt(wins.mean(1).var(ddof=1) / 20 + wins.mean(0).var(ddof=1) / 40)
    result = stats.auroc(scores, positive)
    assert result.mean == pytest.approx(roc_auc_score(positive, scores))
    assert result.low == pytest.approx(result.mean - 1.96 * error)


def test_holm():
    assert stats.holm([0.01, 0.04, 0.03, 0.5]).tolist() == pytest.approx([0.04, 0.09, 0.09, 0.5])
