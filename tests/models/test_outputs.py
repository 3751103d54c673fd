from collections import namedtuple
from types import SimpleNamespace

import pytest
import torch
from small_classifiers import Small, noise, opened
from torch import nn
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.class_names import published_names
from heatproof.models.classifier import Classifier

X = noise(4, 3, 8, 12)
Named = namedtuple("Named", "features logits")

FINISHES = {
    "dict": lambda z: {"features": z * 2, "logits": z},
    "dict of one": lambda z: {"anything": z, "name": "text"},
    "tuple": lambda z: (z, z * 2),
    "loss first": lambda z: (z.sum(), z),
    "named tuple": lambda z: Named(z * 2, z),
    "object": lambda z: SimpleNamespace(loss=None, logits=z),
    "trailing ones": lambda z: z[:, :, None, None],
    "squeezed": lambda z: z.squeeze(),
    "softmax module": nn.Softmax(1),
    "softmax method": lambda z: z.softmax(-1),
    "log-softmax": lambda z: nn.functional.log_softmax(z, dim=1),
    "log of softmax": lambda z: torch.softmax(z, 1).log(),
    "softmax in a dict": lambda z: {"probs": z.softmax(1), "other": z.sigmoid()},
}


@pytest.mark.parametrize("finish", FINISHES)
@pytest.mark.parametrize("rows", [1, 4])
def test_the_logits_are_found_and_explained(finish, rows):
    model, x = Small(finish=FINISHES[finish]), X[:rows]
    with opened(model, x) as network:
        logits, _, gradients = network.activations_and_gradients(x, torch.tensor([2]))
    torch.testing.assert_close(logits, model.logits(x))
    torch.testing.assert_close(gradients.sum((2, 3)), model.head.weight[2].expand(rows, -1))
    torch.testing.assert_close(Classifier(model).predict(x), model.logits(x).softmax(1))


@pytest.mark.parametrize(
    ("classes", "finish"),
    [
        (3, lambda z: (z.softmax(1) + (5 * z).softmax(1)) / 2),
        (3, lambda z: z.exp() / z.exp().sum(1, keepdim=True)),
        (1, lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1)),
        (2, lambda z: z.softmax(1)[:, 1:]),
        (1, lambda z: (z.sigmoid() + (5 * z).sigmoid()) / 2),
    ],
)
def test_probabilities_made_another_way_are_not_squashed_again(classes, finish):
    model = Small(classes, finish=finish)
    own = model(X)
    torch.testing.assert_close(Classifier(model).predict(X)[:, -own.shape[1] :], own)


def test_a_sigmoid_that_only_gates_the_scores_is_left_alone():
    model = Small(finish=lambda z: z * z.sigmoid())
    with opened(model, X) as network:
        torch.testing.assert_close(network(X), model(X))


@pytest.mark.parametrize(
    "finish", [None, lambda z: z[:, 0], nn.Sigmoid(), lambda z: z.sigmoid_().squeeze(1)]
)
def test_one_logit_is_two_classes(finish):
    model = Small(classes=1, finish=finish)
    z = model.logits(X)[:, 0]
    target = torch.tensor([0, 1, 1, 0])
    sign = 2.0 * target - 1
    with opened(model, X) as network:
        logits, _, gradients = network.activations_and_gradients(X, target)
        whole = network.explaining(target)(X)
        through_bound = network.explaining(target).activations_and_gradients(X, target)[2]
    for scores in (logits, whole):
        torch.testing.assert_close(scores.softmax(1)[:, 1], z.sigmoid())
    torch.testing.assert_close(whole[range(4), target], sign * z)
    torch.testing.assert_close(gradients.sum((2, 3)), sign[:, None] * model.head.weight)
    torch.testing.assert_close(through_bound, gradients)


@pytest.mark.parametrize("finish", [None, nn.Sigmoid()])
def test_one_of_fourteen_outputs_with_its_threshold(finish):
    model, names = Small(classes=14, finish=finish), [f"Finding {n}" for n in range(14)]
    own = model.logits(X)[:, 5].sigmoid().detach()
    classifier = Classifier(model, classes=names, output="finding 5")
    assert classifier.classes == ["not Finding 5", "Finding 5"]
    torch.testing.assert_close(classifier.predict(X)[:, 1], own)

    threshold = float(own.mean())
    moved = Classifier(model, output=5, threshold=threshold).predict(X)
    assert moved.argmax(1).tolist() == (own > threshold).tolist()
    odds = own / (1 - own) * (1 - threshold) / threshold
    torch.testing.assert_close(moved[:, 1], odds / (1 + odds))


def test_a_threshold_moves_the_decision_and_leaves_the_logits():
    model = Small(classes=1)
    model.head.bias.data += 2
    own = model(X)[:, 0].sigmoid().detach()
    threshold = float(own.mean())
    decided = (own > threshold).long()
    with opened(model, X, threshold=threshold) as network, torch.no_grad():
        logits, decision = network(X), network.decision
    torch.testing.assert_close(logits.softmax(1)[:, 1], own)
    assert decision.classes(logits).tolist() == decided.tolist() != logits.argmax(1).tolist()
    shifted = decision.probabilities(logits)
    torch.testing.assert_close(decision.own(shifted)[:, 1], own)
    assert decision.own(shifted.numpy())[:, 1] == pytest.approx(own.numpy())
    for method in ("gradcam", "scorecam", "lrp"):
        torch.testing.assert_close(
            hp.explain(Classifier(model, threshold=threshold), X, method),
            hp.explain(model, X, method, decided),
        )


def test_an_output_name_that_repeats_is_refused_with_both_indices():
    with pytest.raises(UsageError, match="outputs 0 and 2 are each named 'crane'"):
        Classifier(Small(), classes=published_names(["crane", "dog", "crane"]), output="crane")


def test_independent_outputs_never_get_a_silent_softmax():
    with pytest.raises(UsageError, match=r"14 independent outputs.*--output"):
        Classifier(Small(classes=14, finish=nn.Sigmoid())).predict(X)
    with pytest.raises(UsageError, match="not independent"):
        Classifier(Small(finish=nn.Softmax(1)), output=1).predict(X)
    declared = Small(classes=14)
    declared.config = SimpleNamespace(problem_type="multi_label_classification")
    with pytest.raises(UsageError, match="--output"):
        Classifier(declared).predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": 3}, "no output 3; use 0 to 2"),
        ({"output": "Edma", "classes": "Edema,Mass,Nodule"}, "nearest are Edema"),
        ({"threshold": 0.3}, "needs two classes"),
        ({"threshold": 1.0}, "between 0 and 1"),
        ({"classes": "a,b"}, "3 outputs but 2 class names"),
    ],
)
def test_a_decision_that_does_not_fit_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        Classifier(Small(), **options).predict(X)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=2), "detection"),
        (lambda: lraspp_mobilenet_v3_large(weights_backbone=None), "segmentation"),
        (lambda: Small(finish=lambda z: {"logits": z, "pred_boxes": z}), "detection"),
        (lambda: Small(finish=lambda z: {"colour": z, "shape": z}), "holding colour, shape"),
        (lambda: Small(finish=lambda z: z.argmax(1)), "whole numbers"),
        (lambda: Small(finish=lambda z: z.mean(0)), "one row for each"),
        (lambda: Small(channels=4), r"fails on a batch of 3 x 32 x 32.*channels"),
    ],
)
def test_what_is_not_a_classifier_is_refused_by_name(build, message):
    with pytest.raises(UsageError, match=message):
        Classifier(build()).predict(noise(1, 3, 32, 32))
