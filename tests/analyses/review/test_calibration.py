import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from heatproof.analyses.review.binomial import effective_size, fewest_images
from heatproof.analyses.review.calibration import calibrate, calibrate_on

# Doubt is uniform on [0, 1]: the chance of an error at a doubt, and the error rate up to it.
WORLDS = {
    "rising": (lambda d: 0.3 * d, lambda t: 0.15 * t),
    "just too high": (lambda d: 0.051 + 0 * d, lambda t: 0.051),
    "easy": (lambda d: 0.5 * d**8, lambda t: 0.5 * t**8 / 9),
}


def images(count, **columns):
    rows = {"label": "well", "predicted": "well", "log_odds": 2.0, "split": "test"}
    rows |= {"unit": np.arange(count), "pixel_hash": np.arange(count), "seen": None, "leak": None}
    return pd.DataFrame(rows | columns)


def threshold(rows):
    return calibrate_on(rows, "confidence", 0.05, 0.95).threshold


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([1] * 80, 80), ([100] * 7, 7), ([20] + [1] * 980, 1000 / ((20 * 20 + 30) / 50))],
)
def test_what_images_of_patients_are_worth(sizes, expected):
    units = np.arange(len(sizes)).repeat(sizes)
    assert effective_size(units, np.ones(len(units)), 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("errors", range(14, 20))
def test_for_unrelated_images_the_test_is_the_exact_binomial(errors):
    found = calibrate(np.zeros(500), np.arange(500) < errors, 0.05, 0.95)
    assert (found is not None) == (binom.cdf(errors, 500, 0.05) <= 0.05)


@pytest.mark.parametrize(("patients", "promised"), [(10, False), (58, False), (59, True)])
def test_many_images_of_few_patients_promise_nothing(patients, promised):
    rows = images(100 * patients, unit=np.arange(patients).repeat(100))
    assert (threshold(rows) is not None) == promised


def test_the_errors_of_patients_with_many_images_count_in_full():
    """1% of the patients are missed, and they have 17% of the images."""
    unit = np.arange(4000).repeat([20] * 40 + [1] * 3960)
    rows = images(len(unit), unit=unit, label=np.where(unit < 40, "ill", "well"))
    assert threshold(rows) is None
    assert threshold(rows.assign(predicted=rows["label"])) is not None


@pytest.mark.parametrize("leaked", [190, 200])
def test_a_class_keeps_its_share_when_its_images_leak(leaked):
    """The ill are 10%, and are missed unless the model was trained on their copy."""
    place = np.arange(2000)
    rows = images(
        2000,
        label=np.where(place < 200, "ill", "well"),
        predicted=np.where(place < leaked, "ill", "well"),
        leak=np.where(place < leaked, "group", None),
    )
    assert threshold(rows) is None
    assert threshold(rows.assign(predicted=rows["label"], leak=rows["leak"][:100])) is not None


def test_log_odds_part_images_whose_confidence_rounds_to_one():
    odds = np.arange(20.0, 420)
    rows = images(400, confidence=1.0, log_odds=odds, label=np.where(odds < 60, "ill", "well"))
    assert threshold(rows.assign(log_odds=20.0)) is None
    assert 45 < -threshold(rows).doubt < 65


def simulate(world, trials=500, images=500):
    """How often the promise of 5% at 95% is broken, and the mean share accepted."""
    random, (chance, risk) = np.random.default_rng(0), WORLDS[world]
    broken, shares = 0, []
    for _ in range(trials):
        doubts = random.random(images)
        found = calibrate(doubts, random.random(images) < chance(doubts), 0.05, 0.95)
        broken += found is not None and risk(found.doubt) > 0.05
        shares.append(found.doubt if found else 0)
    return broken / trials, np.mean(shares)


@pytest.mark.parametrize("world", WORLDS)
def test_the_promise_is_kept(world):
    broken, accepted = simulate(world)
    assert broken <= 0.05
    assert world != "easy" or accepted > 0.5


def test_too_few_images_promise_nothing_and_a_missing_score_is_never_accepted():
    assert 0.95**59 < 0.05 < 0.95**58
    assert fewest_images(0.05, 0.95) == 59
    assert calibrate(np.arange(58.0), np.zeros(58, bool), 0.05, 0.95) is None
    found = calibrate(np.append(np.arange(59.0), np.inf), np.zeros(60, bool), 0.05, 0.95)
    assert (found.doubt, found.accepted) == (58, 59)
