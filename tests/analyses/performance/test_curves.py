"""The curves' intervals, against a formula and against a known truth."""

import numpy as np
import pytest
from scipy.special import expit, ndtr, ndtri
from scipy.stats import binomtest

from heatproof.analyses.performance.curves import class_curves

APART, PREVALENCE = 1.5, 0.3


def curves(random, patients, images):
    """Scores are normal, and a patient's images share most of their noise."""
    unit = np.arange(patients).repeat(images)
    ill = (random.random(patients) < PREVALENCE)[unit]
    noise = 0.8 * random.normal(size=patients)[unit] + 0.6 * random.normal(size=len(unit))
    odds = APART * (APART * ill + noise) - APART**2 / 2 + np.log(PREVALENCE / (1 - PREVALENCE))
    return ill, odds, {name: rest for name, *rest in class_curves(ill, expit(odds), odds, unit)}


def test_a_bin_of_unrelated_images_has_wilson_s_interval():
    ill, odds, found = curves(np.random.default_rng(0), 200, 1)
    _, _, low, high = found["calibration"]
    counts = ill[np.argsort(odds)].reshape(10, 20).sum(1)
    wanted = [binomtest(count, 20).proportion_ci(method="wilson") for count in counts]
    assert np.c_[low, high] == pytest.approx(np.array(wanted), abs=1e-6)


def test_the_bands_cover_the_true_curves_where_patients_have_several_images():
    random, covered = (
        np.random.default_rng(0),
        {"roc": [], "precision_recall": [], "calibration": []},
    )
    for _ in range(60):
        found = curves(random, 150, 4)[2]
        for name, hits in covered.items():
            x, _, low, high = np.array(found[name])[:, abs(found[name][0] - 0.5) < 0.45]
            alarms = ndtr(ndtri(x) - APART) * (1 - PREVALENCE)
            truth = {
                "roc": ndtr(APART + ndtri(x)),
                "precision_recall": x * PREVALENCE / (x * PREVALENCE + alarms),
                "calibration": x,
            }[name]
            hits += [*((low <= truth) & (truth <= high))]
    for name, hits in covered.items():
        assert 0.91 < np.mean(hits) < 0.99, name
