import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch import nn

from heatproof.terminal import Terminal
from heatproof.training.frozen import fit_linear
from heatproof.training.loop import TrainingData
from heatproof.training.objectives import Targets, untrained

COUNT = 120
FEATURES = np.random.default_rng(0).normal(size=(2 * COUNT, 30)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=(2 * COUNT, 3))


def fitted(task, names, truths, rows=FEATURES):
    """The outputs for all rows, and the penalty that was kept."""
    train, validation = (
        {at: truths[at].item() for at in side} for side in np.arange(2 * COUNT).reshape(2, -1)
    )
    head, features = nn.Linear(30, len(names)), torch.from_numpy(rows)
    model, objective = untrained(head, Targets(task, names, {}), train, {})
    examples = TrainingData(None, None, train, validation, objective=objective)
    history, best = fit_linear(model, head, features, examples, Terminal(False))
    assert 0 < history.index(best) < len(history) - 1
    return model(features).detach(), best["penalty"]


def test_a_head_of_classes_is_scikit_learns_logistic_regression():
    truths = (FEATURES[:, :3] + NOISE).argmax(1)
    logits, penalty = fitted(None, ["a", "b", "c"], truths)
    peer = LogisticRegression(C=1 / (penalty * COUNT), tol=1e-8)
    expected = peer.fit(FEATURES[:COUNT], truths[:COUNT]).predict_proba(FEATURES)
    np.testing.assert_allclose(logits.softmax(1), expected, atol=2e-3)


def test_classes_that_lie_far_apart_do_not_drive_the_penalty_to_nothing():
    truths = np.arange(2 * COUNT) % 2
    _, penalty = fitted(None, ["a", "b"], truths, FEATURES + 2 * truths[:, None].astype("f4"))
    assert penalty >= 0.01


def test_a_head_of_a_number_is_its_ridge_regression():
    truths = 3000 + 400 * (FEATURES[:, 0] + NOISE[:, 0])
    said, penalty = fitted("regression", ["volume"], truths)
    peer = Ridge(penalty * COUNT / 2).fit(FEATURES[:COUNT], truths[:COUNT])
    assert said[:, 0].numpy() == pytest.approx(peer.predict(FEATURES), abs=1)
