"""What a GPU's time would go on, counted on a pretended one: calls, transfers and waits."""

import pytest
import torch
import toy
from pretend_gpu import DEVICE, PretendGpu
from small_classifiers import noise
from time_savers import no_charts, no_guesses  # noqa: F401

import heatproof as hp
from heatproof.methods import explaining
from heatproof.models.run import engine
from heatproof.models.run.dropout import Dropout, PassMasks, Site
from heatproof.models.run.interception import CONVOLUTION, Call
from heatproof.runner import stage

X = noise(12, 3, toy.SIZE, toy.SIZE)


def sample(model, x, **options):
    return hp.sample(model, x, dropout=0.05, passes=3, target=1, **options).heatmaps


def explain(model, x, **options):
    return hp.explain(model, x, target=1, **options)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(
        engine, "choose_device", lambda name: torch.device("cpu") if name == "cpu" else DEVICE
    )
    return PretendGpu()


def images_sent(gpu):
    return sum(shape[0] for shape in gpu.sent if shape[1:] == X.shape[1:])


@pytest.mark.parametrize(("work", "rows"), [(sample, 4), (explain, 1)])
def test_only_the_calls_grow_with_the_batches_and_nothing_with_their_size(gpu, work, rows):
    model, counts, calls = toy.classifier(), {}, []
    model.module.register_forward_pre_hook(lambda module, inputs: calls.append(len(inputs[0])))
    expected = work(toy.classifier(), X, device="cpu")
    with gpu:
        work(model, X[:1])  # probes the model
        for images, together in ((2, 2), (12, 12), (12, 3)):
            gpu.reset()
            calls.clear()
            found = work(model, X[:images], batch_size=together * rows)
            torch.testing.assert_close(found, expected[:images], atol=1e-4, rtol=1e-4)
            assert calls == [together * rows] * (images // together)
            assert images_sent(gpu) == images
            # The raw maps, the logits, and the maps that the device has enlarged.
            assert [shape[-1] for shape in gpu.fetched] == [8, 3, toy.SIZE]
            counts[images, together] = gpu.waits, len(gpu.sent), gpu.kernels
    assert counts[2, 2] == counts[12, 12]
    assert counts[12, 3][0] == counts[12, 12][0]


def test_maps_enlarged_a_few_at_a_time_are_the_same(monkeypatch):
    whole = sample(toy.classifier(), X[:5])
    monkeypatch.setattr(explaining, "_VALUES_AT_ONCE", 2 * whole[0].numel())
    assert torch.equal(sample(toy.classifier(), X[:5]), whole)


def test_a_stage_waits_only_for_the_results_of_a_whole_part(gpu, tmp_path, monkeypatch):
    compute, seen = stage._compute, {}

    def counted(work, network, subjects, loaded):
        gpu.reset()
        outcomes = compute(work, network, subjects, loaded)
        seen.setdefault(work.name, (len(subjects), images_sent(gpu), gpu.waits))
        return outcomes

    monkeypatch.setattr(stage, "_compute", counted)
    data, options = toy.write(tmp_path / "images", 3), {"passes": 3, "dropout": 0.05, **toy.QUIET}
    options |= {"only": ["uncertainty", "explain"], "batch_size": 4}
    with gpu:
        hp.audit(data, toy.classifier(), out=tmp_path / "run", **options)
    assert seen["predict"] == (9, 9, 3)
    assert seen["sample"] == seen["explain"] == (9, 9, 2)


@pytest.mark.parametrize(
    ("layout", "kernels"), [(torch.channels_last, 2), (torch.contiguous_format, 7)]
)
def test_a_dropout_site_takes_few_kernels_and_no_wait(gpu, layout, kernels):
    call, passes = Call(0, CONVOLUTION), [("a", number) for number in range(5)]
    with gpu:
        output = torch.ones(5, 4, 5, 6, device=DEVICE).contiguous(memory_format=layout)
        masks = PassMasks([Site(call, 1, 120)], Dropout(0.1, 0), passes, DEVICE)
        before = gpu.kernels.total()
        masks.apply(call, output)
    assert (gpu.kernels.total() - before, len(gpu.sent), gpu.waits) == (kernels, 2, 0)
