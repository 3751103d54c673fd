"""The figures for numbers and grades, against scikit-learn, SciPy and formulas written out."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from heatproof.agreement import BY_NAME, OF_GRADES, Pairs
from heatproof.stats import interval, paired_change

PEERS = {
    "mae": metrics.mean_absolute_error,
    "rmse": lambda t, p: metrics.mean_squared_error(t, p) ** 0.5,
    "r2": metrics.r2_score,
    "bias": lambda t, p: np.mean(p - t),
    "lower_limit": lambda t, p: np.mean(p - t) - 1.96 * np.std(p - t, ddof=1),
    "upper_limit": lambda t, p: np.mean(p - t) + 1.96 * np.std(p - t, ddof=1),
    "slope": lambda t, p: stats.linregress(p, t).slope,
    "correlation": lambda t, p: stats.pearsonr(p, t)[0],
    "mae_of_mean": lambda t, p: metrics.mean_absolute_error(t, np.full(len(t), t.mean())),
    "rmse_of_mean": lambda t, p: np.std(t),
    "kappa": lambda t, p: metrics.cohen_kappa_score(t, p, weights="quadratic", labels=range(5)),
    "grade_error": metrics.mean_absolute_error,
}


def drawn(name, count=2000, seed=0):
    """Skewed numbers; or grades, of which the middle one is in neither labels nor predictions."""
    random = np.random.default_rng(seed)
    truth = random.gamma(2, size=count)
    predicted = 0.7 * truth + 0.8 + random.normal(0, 0.6, count)
    if BY_NAME[name] not in OF_GRADES:
        return truth, predicted
    grades = np.array([0, 1, 3, 4])
    return tuple(grades[np.digitize(side, [1, 2, 3])] for side in (truth, predicted))


def measured(name, truth, predicted, unit=None):
    unit = np.arange(len(truth)) if unit is None else unit
    return BY_NAME[name].of(Pairs(np.array(truth, float), np.array(predicted, float), unit, 5))


def estimated(name, truth, predicted, unit=None):
    unit = np.arange(len(truth)) if unit is None else unit
    return interval(measured(name, truth, predicted, unit), unit, BY_NAME[name].scale)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_figure_is_its_peers_and_moves_with_an_image_as_its_influence_says(name):
    truth, predicted = drawn(name)
    found = measured(name, truth, predicted)
    assert found.value == pytest.approx(PEERS[name](truth, predicted))
    moves = [
        found.value - PEERS[name](np.delete(truth, at), np.delete(predicted, at)) for at in range(6)
    ]
    assert found.influence[:6] == pytest.approx(moves, abs=0.05 * found.influence.std())


@pytest.mark.parametrize("name", BY_NAME)
def test_copies_of_a_patients_image_do_not_narrow_an_interval(name):
    truth, predicted = drawn(name, 200)
    alone = estimated(name, truth, predicted)
    copied = estimated(name, truth.repeat(4), predicted.repeat(4), np.arange(200).repeat(4))
    assert alone.low < alone.mean < alone.high
    assert copied.high - copied.low == pytest.approx(alone.high - alone.low, rel=0.02)


def test_a_constant_prediction_has_no_slope_and_no_skill():
    truth, _ = drawn("mae", 50)
    for name in ("slope", "correlation"):
        assert measured(name, truth, [0.1] * 50).reason == "every image has the same prediction"
    assert estimated("r2", truth, [truth.mean()] * 50).mean == pytest.approx(0)
    kappa = estimated("kappa", drawn("kappa", 50)[0], [1] * 50)
    assert kappa.low < kappa.mean == pytest.approx(0)
    assert measured("r2", [2.0] * 50, truth).reason == "every image has the same label"


def test_no_interval_has_zero_width_or_passes_a_bound():
    grades = np.arange(20) % 5
    kappa, error = (estimated(name, grades, grades) for name in ("kappa", "grade_error"))
    assert kappa.low < kappa.mean == kappa.high == 1
    assert 0 == error.low == error.mean < error.high
    assert np.isnan(estimated("mae", grades, grades).high)
    one_miss = grades + 3 * (np.arange(20) == 0)
    assert estimated("mae", grades, one_miss).low > 0
    assert estimated("r2", grades, one_miss).high < 1


def test_a_change_may_be_of_more_than_one_grade():
    truth, unit = np.arange(100) % 2, np.arange(100)
    first, second = (measured("grade_error", truth, p) for p in (truth, truth + 2 + unit // 50))
    change = paired_change(first, second, unit, "bounded")
    assert 2 < change.low < change.mean == pytest.approx(2.5)
