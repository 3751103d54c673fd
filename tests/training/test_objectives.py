import math

import pytest
import torch
from torch import nn

from heatproof.errors import UsageError
from heatproof.models.run.outputs import Decision
from heatproof.training.objectives import Objective, read_targets, untrained

AGES = [str(age) for age in range(20, 60)]


def targets(task, labels, stated=None, validation=()):
    return read_targets(task, labels, validation, stated, "age")


def softplus(z):
    return math.log1p(math.exp(z))


def test_the_losses_are_those_of_the_papers():
    z, grade = torch.tensor([[2.0, -0.5, -1.0]]), torch.tensor([1])
    # Grade 1 is above the first step only. CORN never asks it about the third.
    conditional = softplus(-2) + softplus(-0.5)
    assert Objective("ordinal").loss(z, grade) == pytest.approx(conditional + softplus(-1))
    assert Objective("ordinal-conditional").loss(z, grade) == pytest.approx(conditional)
    assert Objective("ordinal").marks(z, torch.tensor([3])) == [2]
    number, said = Objective("regression", spread=4), torch.tensor([[50.0], [41.0]])
    assert number.loss(said, torch.tensor([42.0, 43.0])) == pytest.approx((4 + 0.25) / 2)
    assert number.marks(said, torch.tensor([42.0, 43.0])) == [8, 2]


@pytest.mark.parametrize("task", ["ordinal", "ordinal-conditional"])
def test_a_model_of_grades_starts_at_their_shares(task):
    network = nn.Linear(1, 1 if task == "ordinal" else 2, bias=False)
    grades = dict(enumerate([0] * 6 + [1] + [2] * 3))
    model, _ = untrained(network, targets(task, "012"), grades, {})
    shares = Decision(task=task).logits(model(torch.zeros(1, 1))).softmax(1)
    assert shares[0].tolist() == pytest.approx([0.6, 0.1, 0.3], abs=1e-6)


def test_grades_go_by_size_or_as_stated():
    assert targets("ordinal", ["10", "9", "-1"]).names == ["-1", "9", "10"]
    words = ["mild", "none", "severe"]
    with pytest.raises(UsageError, match="in which order"):
        targets("ordinal", words)
    assert targets("ordinal", words, ["none", "mild", "severe"]).truths["mild"] == 1
    with pytest.raises(UsageError, match="each of those once"):
        targets("ordinal", words, ["none", "mild"])


def test_many_numbers_are_asked_about_and_each_answer_works():
    with pytest.raises(UsageError, match="40 different numbers, from 20 to 59"):
        targets(None, AGES)
    assert targets(None, AGES[:10]).task is None
    assert targets("classes", AGES).task is None
    assert targets("ordinal", AGES).names == AGES
    number = targets("regression", AGES, validation=["61.5"])
    assert (number.names, number.truths["61.5"]) == (["age"], 61.5)
    assert [number.strata(AGES).count(str(fifth)) for fifth in range(5)] == [8] * 5
