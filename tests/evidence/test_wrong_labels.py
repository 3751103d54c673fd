import numpy as np
import pytest
from scipy.linalg import hadamard

from heatproof.evidence import label_probes
from heatproof.evidence.wrong_labels import doubt_labels, estimated_wrong, probability_wrong

pytestmark = pytest.mark.filterwarnings("error")


def clusters(sizes, apart=8.0, features=16):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=(len(labels), features))
    return x + apart * hadamard(features)[labels] / np.sqrt(features), labels


def doubts_of(x, labels):
    return doubt_labels(x, labels, np.arange(len(labels)))


@pytest.mark.parametrize("sizes", [[60, 60], [150, 25], [12] * 16])
def test_changed_labels_are_doubted_and_no_others(sizes):
    x, labels = clusters(sizes)
    given = labels.copy()
    given[[0, -1]] = labels[[-1, 0]]
    found = doubts_of(x, given)
    assert (found.doubted == (given != labels)).all()
    assert (found.suggested == labels).all()
    assert not doubts_of(x, labels).doubted.any()


def test_classes_along_one_feature_are_told_apart():
    labels = np.repeat([3, 5, 8, 9], 30)
    x = np.random.default_rng(0).normal(labels, 0.05)[:, None] * [1e6, 0]
    given = np.where(np.arange(120) == 0, 5, labels)
    assert np.flatnonzero(doubts_of(x, given).doubted).tolist() == [0]


@pytest.mark.parametrize("sizes", [[200, 200], [380, 20]])
def test_hard_cases_are_not_called_wrong(sizes):
    assert doubts_of(*clusters(sizes, apart=0.8)).doubted.mean() <= 0.01


@pytest.mark.parametrize("spread", [0, 1])
def test_embeddings_that_say_nothing_cannot_tell(spread):
    x, labels = clusters([150, 150], apart=0)
    found = doubts_of(spread * x, labels)
    assert not found.can_tell and not found.doubted.any()
    assert found.balanced_accuracy == pytest.approx(0.5, abs=0.07)


def test_copies_do_not_vouch_for_each_other():
    x, labels = clusters([30, 30])
    labels[0] = 1
    units = np.repeat([f"p{number}" for number in range(60)], 4)
    found = doubt_labels(x.repeat(4, 0), labels.repeat(4), units)
    assert np.flatnonzero(found.doubted).tolist() == [0, 1, 2, 3]
    assert (units[found.neighbours] != units[:, None]).all()


def test_what_cannot_be_judged_keeps_its_label():
    x, labels = clusters([20, 30, 30])
    x[25] = np.nan
    found = doubt_labels(x, labels, np.where(labels == 0, 0, np.arange(80)))
    left = np.flatnonzero(~found.judged)
    assert left.tolist() == [*range(20), 25]
    assert (found.suggested == labels).all() and not found.score[left].any()
    assert (found.neighbours[left] == -1).all()
    assert (labels[found.neighbours] == labels[:, None])[found.judged].all()


@pytest.mark.parametrize("sizes", [[0], [20], [20, 1]])
def test_without_two_classes_nothing_is_judged(sizes):
    found = doubts_of(*clusters(sizes))
    assert found.balanced_accuracy is None and not found.judged.any()


def test_a_rare_class_is_among_few_references(monkeypatch):
    monkeypatch.setattr(label_probes, "_REFERENCES", 50)
    x, labels = clusters([150, 150, 6])
    found = doubts_of(x, labels)
    assert len(np.unique(found.neighbours)) <= 50
    assert (labels[found.neighbours[:, 0]] == labels).all() and not found.doubted.any()


def test_the_count_and_the_score_by_hand():
    first = np.array([0.9, 0.9, 0.9, 0.1, 0.5, 0.5, 0.2, 0.2])
    probabilities, given = np.column_stack([first, 1 - first]), np.repeat([0, 1], [6, 2])
    # The means are 0.63 and 0.8. Four of the first label's six count, one for the other class.
    assert estimated_wrong(probabilities, given) == round(6 / 4)
    score = probability_wrong(probabilities, given, np.array([0.05, 0.05]))
    assert score[3] == pytest.approx(0.9 * 0.05 / (0.9 * 0.05 + 0.1 * 0.95))
