import numpy as np
import pandas as pd
import pytest

from heatproof.analyses.review.calibration import calibrate, fewest_images
from heatproof.evidence.doubt import DOUBT, risk_coverage

# Doubt is uniform on [0, 1]: the chance of an error at a doubt, and the error rate up to it.
WORLDS = {
    "rising": (lambda d: 0.3 * d, lambda t: 0.15 * t),
    "just too high": (lambda d: 0.051 + 0 * d, lambda t: 0.051),
    "easy": (lambda d: 0.5 * d**8, lambda t: 0.5 * t**8 / 9),
}


def simulate(world, trials=1000, images=500):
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


def test_risk_against_coverage_shares_the_errors_among_ties():
    images = pd.DataFrame({"label": "a", "predicted": list("baaa")} | dict.fromkeys(DOUBT, 1.0))
    images["confidence"] = [0.5, 0.9, 0.8, 0.7]
    risk = risk_coverage(images).groupby("score")["risk"].apply(list)
    assert risk["confidence"] == [0, 0, 0, 0.25]
    assert risk["spread"] == [0.25] * 4
