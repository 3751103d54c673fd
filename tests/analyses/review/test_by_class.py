import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import binom

from heatproof.analyses.review.calibration import calibrate_on
from heatproof.analyses.review.missed import bound_class
from heatproof.analyses.review.prevalence import worst_mix
from heatproof.evidence.shift.sides import Side


def cases(seed, count, prevalence=0.05, ill_logit=1.0):
    """The logit is normal, around -2.5 for the well."""
    random = np.random.default_rng(seed)
    ill = random.random(count) < prevalence
    logits = np.where(ill, ill_logit, -2.5) + random.normal(size=count)
    rows = {"label": np.where(ill, "ill", "well"), "predicted": np.where(logits > 0, "ill", "well")}
    rows |= {"log_odds": abs(logits), "unit": np.arange(count), "pixel_hash": np.arange(count)}
    return pd.DataFrame(rows).assign(split="test", seen=None, leak=None)


def test_as_many_misses_pass_as_the_binomial_allows():
    rows = cases(0, 500, prevalence=1)
    passed = ~bound_class(rows, "ill", 0.02, 0.95).holds_back(rows)
    misses = (passed & (rows["predicted"] != "ill")).sum()
    assert binom.cdf(misses, 500, 0.02) <= 0.05 < binom.cdf(misses + 1, 500, 0.02)


def test_a_patients_images_count_once_towards_a_class():
    rows = cases(0, 1000, prevalence=1).assign(unit=np.arange(1000) // 10)
    found = calibrate_on(rows, "confidence", 0.2, 0.95, {"ill": 0.02})
    assert (found.bounds[0].worth, found.threshold) == (100, None)


def test_the_bound_on_missed_cases_holds_and_most_cases_are_accepted():
    broken, accepted = [], []
    for seed in range(20):
        rows = cases(seed, 5000)
        found = calibrate_on(rows, "confidence", 0.05, 0.95, {"ill": 0.02})
        broken.append(ndtr(-1 - found.bounds[0].log_odds) > 0.02)
        accepted.append(found.accepts(rows).mean())
    assert sum(broken) <= 1
    assert np.mean(accepted) > 0.7


@pytest.mark.parametrize("prevalence", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("sign", ["prediction", "embedding"])
def test_the_worst_mix_follows_the_true_one(prevalence, sign):
    sides = []
    for seed, share in enumerate([0.05, prevalence]):
        rows = cases(seed, 2000, share, 1.0 if sign == "prediction" else -2.5)
        embeddings = np.random.default_rng(seed + 2).normal(size=(2000, 8))
        embeddings[:, 0] += np.where(rows["label"] == "ill", 4, 0)
        true = (rows["label"] == "ill").mean()
        rows = rows.assign(label=None) if seed else rows
        sides.append(Side(rows, embeddings if sign == "embedding" else None))
    mix = worst_mix(*sides, pd.Series({"ill": 0.5, "well": -0.05}), 0.95)
    assert -0.005 < mix["ill"] - true < 0.1 * true + 0.03


@pytest.mark.parametrize(("ill_logit", "promised"), [(1.0, True), (-2.5, False)])
def test_a_class_that_could_rise_unseen_voids_the_promise(ill_logit, promised):
    rows, new = cases(2, 2000, 0.03, ill_logit), cases(1, 500, 0.08, ill_logit)
    rows, new = rows.assign(log_odds=2.0), new.assign(log_odds=2.0)
    found = calibrate_on(rows, "confidence", 0.05, 0.95)
    mix = worst_mix(Side(rows), Side(new.assign(label=None)), found.harm, 0.95)
    assert found.threshold is not None
    assert (found.with_threshold([mix]).threshold is not None) == promised
