"""The test of attributes where the label is a grade or a number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.ordered import GradedCases, NumberCases
from heatproof.evidence.attributes.testing import put_to_test

GRADES = ["none", "mild", "moderate", "severe"]
# None of these sees the attribute.
SOUND = {
    "leans to the mean": lambda truth, noise: 0.6 * truth + 0.4 * noise,
    "flattens": lambda truth, noise: np.tanh(1.5 * truth) + 0.1 * noise,
    "errs unevenly": lambda truth, noise: truth + 0.3 * np.expm1(noise * np.tanh(truth)),
    "is exact": lambda truth, noise: truth,
}


def draw(count, seed=0):
    """A label, an attribute that goes with it, and noise."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=count)
    return truth, random.random(count) < expit(2 * truth), random.normal(size=count)


def listed(truth):
    ids = np.arange(len(truth)).astype(str)
    return pd.DataFrame({"id": ids, "unit": ids, "split": None, "truth": truth})


def row_for(truth, has, answers, grades=None):
    rows = listed(truth)
    if grades:
        cases = GradedCases.of(rows, rows, grades, answers, answers.round().clip(0, 3))
    else:
        cases = NumberCases.of(rows, rows, answers)
    site = Attribute("site", "column", pd.Series(np.where(has, "a", "b"), rows["id"]))
    [tested], _ = put_to_test([site], cases)
    return tested.row


@pytest.mark.parametrize("model", SOUND.values(), ids=SOUND)
def test_a_sound_model_of_a_number_is_cleared_and_a_biased_one_confirmed(model):
    truth, has, noise = draw(2000)
    answers = model(truth, noise)
    sound, biased = row_for(truth, has, answers), row_for(truth, has, answers + 0.5 * has)
    assert sound.verdict == "not_followed"
    assert biased.confirmed
    assert biased.groups == ["a"]
    assert biased.effect == pytest.approx(0.5, abs=0.06)


def test_an_error_that_leans_to_the_mean_does_not_hide_a_pull():
    truth, has, noise = draw(400)
    answers = 0.4 * truth + 0.2 * noise + 0.3 * has
    assert roc_auc_score(has, answers - truth) < 0.5
    row = row_for(truth, has, answers)
    assert row.confirmed
    inside = has & (truth <= np.quantile(truth, 0.25))
    assert row.cells[0].error == pytest.approx(np.abs(answers - truth)[inside].mean())


def test_false_alarms_for_a_number_are_as_rare_as_the_interval_says():
    truth, _, _ = draw(240)
    rows = listed(truth)
    cases, random, pulls = NumberCases.of(rows, rows, truth), np.random.default_rng(1), []
    for _ in range(200):
        own = replace(cases, log_odds=SOUND["flattens"](truth, random.normal(size=240))[:, None])
        has = random.random(240) < expit(2 * truth)
        pulls.append(Comparison.of(has, own.strata(1), np.arange(240)).auroc(own.pulled(1)))
    assert np.mean([pull.low > 0.5 for pull in pulls]) <= 0.05
    assert np.mean([pull.mean for pull in pulls]) == pytest.approx(0.5, abs=0.015)


def test_an_attribute_that_is_a_range_of_the_number_cannot_be_tested():
    truth, _, noise = draw(2000)
    assert row_for(truth, truth > 0.3, truth + noise).verdict == "untestable"


def test_the_pull_for_grades_is_that_of_the_expected_grade_within_each_true_one():
    severity, has, noise = draw(1200)
    truth = np.digitize(severity, [0, 0.7, 1.4])
    sound = 0.5 + 0.6 * truth + 0.3 * noise
    assert row_for(truth, has, sound, GRADES).verdict == "not_followed"
    answers = sound + 0.3 * has
    row = row_for(truth, has, answers, GRADES)
    each = [truth == grade for grade in range(4)]
    areas = [roc_auc_score(has[own], answers[own]) for own in each]
    weights = [min(has[own].sum(), (~has[own]).sum()) for own in each]
    assert row.confirmed
    assert row.pull == pytest.approx(np.average(areas, weights=weights))
    cut = GRADES.index(row.target.removesuffix(" or higher"))
    assert row.auroc == pytest.approx(roc_auc_score(truth >= cut, answers))
