"""New heads on planted embeddings, judged on fresh cases in which the link is broken."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from heatproof.models.run.outputs import Decision
from heatproof.repairing.head_weights import LinearHead, Place
from heatproof.repairing.new_heads import new_head
from heatproof.repairing.rating import Cells, rate
from heatproof.repairing.regressions import Regressions

FEATURES = 24


def planted(count, link, shares=(0.5, 0.5), values=(2,), subject=1.2, seed=0):
    """Each class, and each value of each attribute, moves one feature. With the chance `link`,
    an attribute's value is the class's own."""
    random = np.random.default_rng(seed)
    truth, axes = random.choice(len(shares), count, p=shares), np.eye(FEATURES)
    x, attributes = random.normal(3, size=(count, FEATURES)) + subject * axes[truth], []
    for place, size in enumerate(values):
        codes = np.where(random.random(count) < link, truth % size, random.choice(size, count))
        x += 2.5 * axes[6 + 6 * place + codes]
        attributes.append(codes)
    return x, truth, attributes


def fitted(x, truth, **more):
    probe = LogisticRegression(max_iter=500).fit(x, truth)
    rows = np.array([[-0.5], [0.5]]) if len(probe.coef_) == 1 else np.eye(len(probe.coef_))
    return LinearHead(rows @ probe.coef_, rows @ probe.intercept_, **more)


def repaired(old, x, truth, attributes):
    return new_head(old, x, truth, np.arange(len(x)), attributes)


def pulls(head, x, truth, attributes):
    odds = head.log_odds(x)
    return [
        roc_auc_score(codes[truth == own] == own % (codes.max() + 1), odds[truth == own, own])
        for codes in attributes
        for own in np.unique(truth)
    ]


@pytest.mark.parametrize(
    "kind", [{}, {"values": (2, 2)}, {"shares": (0.3, 0.3, 0.4), "values": (5,)}], ids=str
)
def test_the_pull_goes_and_the_subject_stays(kind):
    x, truth, attributes = planted(1200, 0.7, **kind)
    old, fresh = fitted(x, truth), planted(3000, 0, seed=1, **kind)
    new = repaired(old, x, truth, attributes)
    assert min(pulls(old, *fresh)) > 0.7
    assert pulls(new.head, *fresh) == pytest.approx([0.5] * len(pulls(old, *fresh)), abs=0.08)
    # Two features of unit noise, each moved by 1.2, allow an AUROC of 0.88.
    assert roc_auc_score(fresh[1] == 1, new.head.log_odds(fresh[0])[:, 1]) > 0.84
    assert new.chosen.passed and new.chosen in new.tried


def test_a_further_attribute_that_shows_only_as_the_subject_is_left_and_that_is_said():
    x, truth, [codes] = planted(1200, 0.7)
    new = repaired(
        fitted(x, truth),
        x,
        truth,
        [codes, (x[:, 1] - x[:, 0] > np.random.default_rng(2).normal(0, 2, 1200)) * 1],
    )
    x, truth, attributes = planted(3000, 0, seed=1)
    assert pulls(new.head, x, truth, attributes) == pytest.approx([0.5, 0.5], abs=0.08)
    assert roc_auc_score(truth, new.head.log_odds(x)[:, 1]) > 0.84
    assert "1 of 2 attributes" in new.chosen.words


def test_an_empty_cell_and_unknown_values():
    x, truth, [codes] = planted(1500, 0.6)
    kept = (truth == 0) | (codes == 1)
    x, truth, codes = x[kept], truth[kept], codes[kept]
    codes[::4] = -1
    new = repaired(fitted(x, truth), x, truth, [codes])
    assert pulls(new.head, *planted(3000, 0, seed=1)) == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize(
    ("shares", "decision"),
    [((0.5, 0.5), Decision()), ((0.9, 0.1), Decision()), ((0.7, 0.3), Decision(threshold=0.3))],
)
def test_probabilities_are_calibrated(shares, decision):
    x, truth, attributes = planted(2000, 0.7, shares)
    new = repaired(fitted(x, truth, decision=decision), x, truth, attributes)
    x, truth, _ = planted(6000, 0, shares, seed=1)
    chances = softmax(new.head.logits(x), 1)[:, 1]
    for part in np.array_split(np.argsort(chances), 4):
        assert chances[part].mean() == pytest.approx(truth[part].mean(), abs=0.06)


def test_a_class_that_the_data_lacks_keeps_its_row_and_its_cases():
    kind = {"shares": (0.3, 0.3, 0.4), "subject": 3}
    x, truth, [codes] = planted(1500, 0.7, **kind)
    old, kept = fitted(x, truth), truth < 2
    new = repaired(old, x[kept], truth[kept], [codes[kept]]).head
    assert (new.weights[2] == old.weights[2]).all() and new.bias[2] == old.bias[2]
    x, truth, _ = planted(2000, 0, seed=1, **kind)
    assert all((new.logits(x[truth == own]).argmax(1) == own).mean() > 0.9 for own in range(3))


def test_without_a_bias_the_weights_stand_in_for_it():
    x, truth, attributes = planted(1000, 0.7)
    place = Place("weight", None, slice(None), None, False)
    old = LinearHead(fitted(x, truth).weights, np.zeros(2), place=place)
    new = repaired(old, x, truth, attributes).head
    x, truth, attributes = planted(3000, 0, seed=1)
    assert not new.bias.any()
    assert pulls(new, x, truth, attributes) == pytest.approx([0.5, 0.5], abs=0.08)
    assert (new.logits(x).argmax(1) == truth).mean() > 0.75


def test_no_head_will_do_where_the_embedding_has_only_the_attribute():
    x, truth, attributes = planted(1500, 0.7, subject=0)
    assert repaired(fitted(x, truth), x, truth, attributes).chosen.passed is False


def test_an_unbroken_link_or_one_class_is_refused():
    x, truth, attributes = planted(60, 1)
    old = fitted(x, truth)
    assert "both with the attribute and without" in repaired(old, x, truth, attributes)
    assert "both with the attribute and without" in repaired(old, x, truth, [np.full(60, -1)])
    assert "one class" in repaired(old, x, np.zeros(60, int), attributes)


@pytest.mark.parametrize("features", [1, FEATURES])
@pytest.mark.parametrize("count", [4, 40])
def test_few_images_or_dead_features_give_finite_weights(count, features):
    x = np.random.default_rng(0).normal(size=(count, features))
    x[:, 0], truth = 0, np.arange(count) % 2
    old = LinearHead(np.ones((2, features)), np.zeros(2))
    new = repaired(old, x, truth, [np.arange(count) // 2 % 2]).head
    assert np.isfinite(new.logits(x)).all()


def test_a_regression_is_scikit_learns_ridge_and_never_sees_an_images_own_patient():
    x, truth, _ = planted(90, 0)
    unit, weight, targets = np.arange(90) // 10, np.linspace(0.5, 1.5, 90), truth[:, None] * 1.0
    [scores] = Regressions(x, weight, unit, truth).fit(targets, np.empty((90, 0)), 2)
    standard = (x - x.mean(0)) / x.std(0)
    for rows, ours in ((unit >= 0, x @ scores.weights + scores.bias), (unit != 3, scores.unseen)):
        ridge = Ridge(2 * FEATURES).fit(standard[rows], truth[rows], weight[rows])
        assert ours[unit == 3, 0] == pytest.approx(standard[unit == 3] @ ridge.coef_, abs=1e-4)


def test_a_rating_has_the_pull_and_the_worst_cell():
    x, truth, [codes] = planted(400, 0.6)
    odds = fitted(x, truth).log_odds(x)
    rated = rate("old", "", odds, truth, np.arange(400), [codes])
    areas = [roc_auc_score(codes[truth == own], odds[truth == own, 1]) for own in (0, 1)]
    smaller = [np.bincount(codes[truth == own]).min() for own in (0, 1)]
    right, cell = odds.argmax(1) == truth, 2 * truth + codes
    assert rated.pull == pytest.approx(np.average(areas, weights=smaller))
    assert rated.worst_group == pytest.approx(min(right[cell == one].mean() for one in range(4)))
    assert rated.passed is False
    weights = Cells.of(truth, [codes]).weights()
    assert np.bincount(cell, weights) == pytest.approx([100] * 4, rel=0.06)
