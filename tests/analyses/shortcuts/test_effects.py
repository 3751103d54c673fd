"""The one test's interval and p-value, against SciPy and against simulation."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from heatproof.analyses.shortcuts import swaps, testing
from heatproof.analyses.shortcuts.content_findings import content_effect
from heatproof.analyses.shortcuts.swaps import effect_of


def judged(gaps, candidates=1, blocks=None):
    blocks = range(len(gaps)) if blocks is None else blocks
    results = pd.DataFrame({"with_cue": gaps, "control": 0.0, "block": blocks})
    return content_effect(testing.Tested(None, [], results, candidates))


def test_the_interval_is_students_over_blocks_and_covers_when_donors_differ():
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        gaps = 0.3 + random.normal(0, 0.1, 12).repeat(4) + random.normal(0, 0.1, 48)
        results = pd.DataFrame({"with_cue": gaps, "control": 0, "block": np.arange(48) // 4})
        effect = effect_of(results)
        covered += effect.low < 0.3 < effect.high
    expected = stats.ttest_1samp(gaps.reshape(12, 4).mean(1), 0).confidence_interval(1 - 0.05 / 3)
    assert (effect_of(results, 3).low, effect_of(results, 3).high) == pytest.approx(expected)
    assert covered >= 0.92 * 300


@given(st.integers(0, 2**32), st.integers(6, 24), st.integers(1, 6))
def test_p_is_students_and_never_below_that_of_the_signs(seed, count, candidates):
    gaps = np.random.default_rng(seed).normal(0.05, 0.05, count)
    surest = max(stats.ttest_1samp(gaps, 0).pvalue, stats.binomtest(count, count).pvalue)
    assert judged(gaps, candidates).p == pytest.approx(min(1, candidates * surest))


def test_more_images_of_the_same_blocks_add_no_certainty():
    gaps = np.random.default_rng(0).normal(0.1, 0.2, 8)
    often = judged(gaps.repeat(20), blocks=np.arange(8).repeat(20))
    assert vars(often) == pytest.approx(vars(judged(gaps)))


def test_three_blocks_give_no_interval():
    effect = judged([0.9, 0.8, 0.7] * 5, blocks=[0, 1, 2] * 5)
    assert math.isnan(effect.low) and not effect.confirmed


def test_a_certain_but_negligible_rise_is_not_confirmed():
    effect = judged(np.linspace(0.001, 0.002, 24))
    assert effect.low > 0 and not effect.confirmed


@pytest.mark.parametrize(
    ("gap", "count", "confirmed"), [(1, 5, False), (1, 9, True), (0, 9, False)]
)
def test_equal_gaps_are_judged_by_their_signs(gap, count, confirmed):
    effect = judged([float(gap)] * count)
    assert effect.confirmed == confirmed
    assert effect.p == pytest.approx(stats.binomtest(count, count).pvalue if gap else 1)


@pytest.mark.parametrize(("count", "skew"), [(4, 1), (8, 1), (24, 6)])
def test_swapping_patch_and_control_at_random_seldom_confirms_anything(count, skew):
    random = np.random.default_rng(count)
    gaps = random.uniform(0.5, 1, count) ** skew
    assert judged(gaps).confirmed == (count > 5)
    signs = random.choice([-1, 1], (150, count))
    assert sum(judged(gaps * own).confirmed for own in signs) <= 0.05 * 150


def test_screening_passes_what_whole_swaps_would_and_runs_no_needless_control(monkeypatch):
    random, asked = np.random.default_rng(0), []
    # Cues that take an image all the way or not at all, on none of the images to most of them.
    with_cue = (random.random((40, 10)) < np.linspace(0, 0.8, 40)[:, None] ** 2) * 0.9 + 0.02
    control = random.random((40, 10)) * random.choice([0, 0.6], (40, 1))
    values = {"with_cue": with_cue, "control": control}

    def run_swaps(cohort, tests, title, arms):
        asked.extend(tests * len(arms))
        blocks = {"block": range(10)}
        return [pd.DataFrame({arm: values[arm][own[0]] for arm in arms} | blocks) for own in tests]

    monkeypatch.setattr(swaps, "run_swaps", run_swaps)
    effects, forwards = swaps.effects_from(0.08, None, [[at] * 10 for at in range(40)], "")
    whole = (with_cue - control).mean(1)
    assert effects == pytest.approx({at: whole[at] for at in np.flatnonzero(whole >= 0.08)})
    assert forwards == 10 * len(asked) == 400 + 10 * (with_cue.mean(1) >= 0.08).sum() < 800
