"""What a forward returns and does besides giving logits."""

import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
from method_subjects import EVERY_METHOD, blobs
from small_classifiers import Small, opened
from torch import nn
from torch.nn import functional
from torch.utils import checkpoint as checkpointing
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import heatproof as hp
from heatproof.errors import MethodError, UsageError
from heatproof.models.run.borrowing import borrow
from heatproof.models.run.hardware import repeatable_convolutions
from heatproof.spatial import blur

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = blobs(2, (16, 16))


class Varied(Small):
    """`Small`, with spare heads and a forward of the test's own."""

    def __init__(self, forward):
        super().__init__()
        self.run, self.wide, self.second, self.aux = forward, *(nn.Linear(6, n) for n in (8, 3, 3))
        self.generator = np.random.default_rng(0)

    def forward(self, x):
        return self.run(self, x)


def returning(pack):
    return Varied(lambda m, x: pack(m, f := m.features(x).mean((2, 3)), m.head(f)))


@pytest.mark.parametrize(
    "pack",
    [
        lambda m, f, z: (f, z),
        lambda m, f, z: [z, f],
        lambda m, f, z: (functional.normalize(f), z),
        lambda m, f, z: (f.detach(), z, z.softmax(1), z.amax(1), z.argmax(1)),
        lambda m, f, z: {"out": f, "prediction": z},
        lambda m, f, z: SimpleNamespace(hidden=[f], result=(z,)),
        lambda m, f, z: (f, (f[:, None] * m.head.weight).sum(2) + m.head.bias),
        lambda m, f, z: (m.aux(f), z),
        lambda m, f, z: {"aux_logits": m.second(f), "final": z},
    ],
)
def test_the_logits_are_told_from_features_and_side_heads(pack):
    torch.testing.assert_close(hp.Classifier(returning(pack)).predict(X), Small()(X).softmax(1))
    torch.testing.assert_close(hp.explain(returning(pack), X), hp.explain(Small(), X))


def test_sibling_heads_are_told_by_the_class_count_or_else_named():
    model = returning(lambda m, f, z: (m.wide(f), z))
    with pytest.raises(UsageError, match="give --classes"):
        hp.Classifier(model).predict(X)
    named = hp.Classifier(model, classes="a,b,c")
    torch.testing.assert_close(named.predict(X), Small()(X).softmax(1))
    with pytest.warns(UserWarning, match="several heads"):
        hp.explain(returning(lambda m, f, z: (z, m.second(f))), X)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m, x: x + 0.1 * torch.randn_like(x), "from torch"),
        (lambda m, x: x.flip(3) if random.random() < 0.2 else x, "from Python's random"),
        (lambda m, x: x * np.random.uniform(0.5, 2), "from NumPy"),
        (lambda m, x: x.flip(3) if m.generator.random() < 0.3 else x, "is random"),
    ],
)
def test_noise_in_the_forward_is_named_and_never_counted_as_dropout(change, cause):
    model = Varied(lambda m, x: m.logits(change(m, x)))
    with pytest.raises(MethodError, match=f"{cause}.*effect of dropout"):
        hp.sample(model, X)
    with opened(model, X) as network:
        assert cause in network.warnings[0]


def test_a_draw_that_changes_nothing_is_no_noise():
    model = Varied(lambda m, x: m.logits(x if torch.rand(()) < 2 else -x))
    torch.testing.assert_close(hp.sample(model, X).heatmaps, hp.sample(Small(), X).heatmaps)


def test_dropout_that_was_left_on_is_switched_off_and_named():
    model = Varied(lambda m, x: m.logits(functional.dropout(x, 0.5, training=True)))
    with opened(model, X) as network:
        torch.testing.assert_close(network(X), Small()(X))
        assert "leaves dropout on" in network.notes[1]
    with opened(nn.Sequential(nn.Dropout(), Small()), X) as network:
        assert len(network.notes) == 1


def test_a_declared_regression_gives_its_number():
    model = Small(classes=1)
    model.config = SimpleNamespace(problem_type="regression")
    torch.testing.assert_close(hp.Classifier(model).predict(X), model.eval()(X))


def assert_same_results(model, twin, methods):
    for method in methods:
        ours, theirs = (
            hp.sample(one, X[:1], method, dropout=0.1, passes=1) for one in (model, twin)
        )
        assert torch.equal(ours.heatmaps, theirs.heatmaps), method


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize(
    "wrap", [checkpoint, lambda body, x, **how: checkpoint_sequential(body, 2, x, **how)]
)
def test_a_checkpointed_model_gives_its_plain_twins_maps(wrap, reentrant):
    original = checkpointing.CheckpointFunction
    body = partial(wrap, use_reentrant=reentrant)
    model = Varied(lambda m, x: m.head(body(m.features, x).mean((2, 3))))
    assert_same_results(model, Small(), EVERY_METHOD)
    assert checkpointing.CheckpointFunction is original


def test_a_memory_efficient_densenet_gives_its_plain_twins_maps():
    build = partial(torchvision.models.DenseNet, 4, (2,), 8, num_classes=3)
    model, twin = build(memory_efficient=True), build()
    twin.load_state_dict(model.state_dict())
    assert_same_results(model, twin, ["gradcam", "lrp", "intgrad:steps=2"])


@pytest.mark.parametrize(
    "run", [lambda m, x: 0 * m.logits(x) + m.head.bias, lambda m, x: m.head.bias.expand(len(x), 3)]
)
def test_constant_scores_are_a_warning_and_no_error(run):
    model = Varied(run)
    for method in EVERY_METHOD:
        with pytest.warns(UserWarning, match="same scores"):
            maps = hp.explain(model, X[:1], method)
        assert method.startswith("scorecam") or not maps.any(), method
    with pytest.warns(UserWarning, match="same scores"):
        assert not hp.sample(model, X).heatmaps.any()


def test_a_model_that_only_the_probes_leave_cold_is_not_called_constant():
    hp.explain(Varied(lambda m, x: m.logits((x - 50).relu())), X * 100)


class TwoInputs(Small):
    def forward(self, x, age):
        return self.logits(x) + age


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TwoInputs(), r"second input \(age\).*--inputs.*extra="),
        (
            nn.Sequential(nn.Conv3d(1, 2, 3), nn.AdaptiveAvgPool3d(1), nn.Flatten()),
            "volumes.*32x64x64",
        ),
        (
            nn.Sequential(nn.Conv3d(2, 3, 3), nn.AdaptiveAvgPool3d(1), nn.Flatten()),
            "volumes.*32x64x64",
        ),
    ],
)
def test_a_model_of_other_inputs_is_refused_by_that(model, message):
    with pytest.raises(UsageError, match=message) as raised:
        hp.explain(model, X)
    assert "Check --size" not in str(raised.value)


def test_tensors_in_tuples_and_lists_go_to_the_device_and_come_back():
    model = Small()
    model.statistics = kept = (torch.zeros(3), [torch.ones(3), "std"])
    with borrow(model, torch.device("meta")):
        mean, (std, name) = model.statistics
        assert (mean.is_meta, std.is_meta, name) == (True, True, "std")
    assert model.statistics is kept
    assert not kept[1][0].is_meta


def test_cudnn_is_deterministic_for_a_while(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)
    with repeatable_convolutions(torch.device("cuda")):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


@pytest.mark.skipif(not torch.mps.device_count(), reason="needs Apple's GPU")
def test_mps_blurs_to_any_grid_and_runs_every_method():
    torch.testing.assert_close(blur(X.to("mps"), (5, 5)).cpu(), blur(X, (5, 5)))
    for method in EVERY_METHOD:
        ours, theirs = (hp.explain(Small(), X, method, device=where) for where in ("mps", "cpu"))
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-2)
