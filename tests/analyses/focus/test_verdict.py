"""Which method is trusted, for models that must have one and models that must not."""

from dataclasses import replace
from types import SimpleNamespace

import lesion_models
import numpy as np
import pytest
import torch
import toy
from answers import answer
from time_savers import few_cases, no_charts, no_guesses, no_near_copies  # noqa: F401
from torch import nn
from toy import QUIET

import heatproof as hp
from heatproof.analyses.focus.results import FocusDifference, FocusResults, PairedLead, Verdict
from heatproof.analyses.focus.verdict import judge
from heatproof.evidence.analysis import Findings
from heatproof.report.questions import HEATMAPS, STABILITY
from heatproof.report.references import method_name


def rated(method, mean, alike=0.0, forwards=1):
    random = SimpleNamespace(rank_correlation=alike, rank_high=alike + 0.1)
    bounds = {"mean": mean, "low": mean - 0.05, "high": mean + 0.05}
    return SimpleNamespace(
        method=method, randomised=random, forwards=forwards, lagging=[], **bounds
    )


def verdict(ratings, differences=(), weak=False, faithfulness=None, localisation=None):
    mosaics = Verdict(weak, differences, 1, 100, shrunk=False, shown=[], shown_among=0)
    return judge(FocusResults(ratings, mosaics, faithfulness, localisation), {})


@pytest.mark.parametrize(
    ("lead", "reach", "winner", "advised"),
    [(0.05, 0.01, "a", "a"), (0.05, 0.06, None, "b"), (0.004, 0.001, None, "b")],
)
def test_a_winner_needs_a_clear_lead_and_among_equals_the_cheapest_is_advised(
    lead, reach, winner, advised
):
    pair = FocusDifference("b", "a", 100, -lead, -lead - reach, reach - lead)
    result = verdict([rated("b", 0.9 - lead), rated("a", 0.9, forwards=5)], [pair], weak=False)
    assert (result.trusted, result.winner, result.advised) == (["a", "b"], winner, advised)


@pytest.mark.parametrize(
    ("focus", "alike", "gap", "auprc", "status"),
    [
        (0.9, 0, 0.2, 0.2, "leads"),
        (0.52, 0, 0.2, 0.2, "chance"),
        (0.9, 0.95, 0.2, 0.2, "ignores_weights"),
        (0.9, 0.65, 0.2, 0.2, "unrated"),
        (0.9, 0, 0.01, 0.2, "unfaithful"),
        (0.9, 0, 0.2, 0.01, "off_mask"),
    ],
)
def test_one_failed_test_costs_a_method_its_trust(focus, alike, gap, auprc, status):
    def beside_control(measure, lead):
        own = {measure: PairedLead(lead, 0, lead, lead - 0.05, lead + 0.05)}
        return [SimpleNamespace(method="a", control=False, lagging=[], **own)]

    leads = beside_control("gap", gap), beside_control("auprc", auprc)
    result = verdict([rated("a", focus, alike)], [], False, *leads)
    assert result.methods[0].status == status
    assert result.trusted == result.leaders == (["a"] if status == "leads" else [])
    assert not result.looks_elsewhere


def test_a_weak_model_gives_no_trusted_method():
    assert verdict([rated("a", 0.9)], [], weak=True).trusted == []


@pytest.mark.parametrize("reads_letter", [False, True])
def test_a_model_that_reads_a_letter_looks_elsewhere_and_a_sound_one_does_not(
    tmp_path, reads_letter
):
    scans, model = (
        lesion_models.write(tmp_path, lettered=reads_letter),
        lesion_models.trained(0, reads_letter),
    )
    options = {
        "method": ["gradcam", "hirescam", "layercam", "lrp"],
        "mosaics_per_class": 24,
        "masks": tmp_path / "masks",
    }
    run = hp.audit(scans, model, only="focus", out=tmp_path / "run", **options, **QUIET)
    assert run.summary["classification"]["accuracy"] > 0.95
    result, row = run.summary["verdict"], answer(run, HEATMAPS)
    assert bool(result["trusted"]) == bool(result["advised"]) != reads_letter
    assert (
        ("looks elsewhere" in row.text)
        == any("shortcut" in one.detail for one in row.actions)
        == reads_letter
    )
    assert row.status == ("serious" if reads_letter else "good")
    sizes = run.summary["localisation"][1]["sizes"]
    assert [part["size"] for part in sizes] == ["small", "medium", "large"]
    assert (
        sum(part["images"] for part in sizes) == 40
        and sizes[0]["mask_share"] < sizes[2]["mask_share"]
    )


def test_a_sound_model_of_a_rare_finding_is_rated_though_it_never_names_it(tmp_path):
    module = lesion_models.build()
    module.load_state_dict(lesion_models.trained().module.state_dict())
    with torch.no_grad():
        module[-1].weight /= 10
        module[-1].bias.copy_(torch.tensor([4.0, 0]))
    options = {"only": "focus", "method": "gradcam", "mosaics_per_class": 12}
    options |= lesion_models.OPTIONS | QUIET
    run = hp.audit(lesion_models.write(tmp_path, count=24), module, out=tmp_path / "run", **options)
    assert run.summary["classification"]["accuracy"] == 0.5
    assert not run.summary["verdict"]["weak_model"]


class Counter(nn.Module):
    """No layer, and no gradient."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3, bias=False)
        self.head.weight.data = 0.1 * torch.eye(3)

    def forward(self, x):
        return self.head((x > 1).float().sum((2, 3)))


def test_a_model_with_no_layer_gets_a_trusted_method_which_is_sampled_and_shown(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("heatproof.analyses.shortcuts.work.run", lambda: Findings())
    run = hp.audit(
        toy.write(tmp_path / "images"),
        toy.classifier(Counter()),
        out=tmp_path / "run",
        passes=2,
        progress=False,
    )
    assert run.summary["verdict"]["trusted"] == ["occlusion"]
    assert [(e["method"], e["source"]) for e in run.summary["stability"]] == [
        ("occlusion", "input")
    ]


@pytest.mark.parametrize("named", [[], ["gradcam"], ["gradcam", "layercam"]])
def test_the_advised_method_is_shown_unless_only_others_were_named(tmp_path, monkeypatch, named):
    monkeypatch.setattr("heatproof.analyses.shortcuts.work.run", lambda: Findings())
    monkeypatch.setattr("heatproof.analyses.focus.faithfulness.run", lambda *_: ([], set(), set()))
    monkeypatch.setattr(
        "heatproof.analyses.focus.work.judge", lambda *a: replace(judge(*a), advised="layercam")
    )
    options = {"limit": 9, "mosaics_per_class": 1, "passes": 2, "dropout": 0.05, **QUIET}
    options |= {"method": named} if named else {}
    run = hp.audit(
        toy.write(tmp_path / "images", 3), toy.classifier(), out=tmp_path / "run", **options
    )
    shown = [(entry["method"], entry["shown"]) for entry in run.summary["uncertainty"]]
    both = [("gradcam", False), ("layercam", True)]
    assert shown == ([("gradcam", True)] if named == ["gradcam"] else both)
    assert answer(run, STABILITY).text.startswith(method_name(shown[-1][0]))
    assert np.unique(run.table("stability")["source"]).tolist() == ["dropout", "input"]


class UpsetByBlur(nn.Module):
    """The toy network, which gives up once any part of the image is perfectly smooth."""

    def __init__(self):
        super().__init__()
        self.network = toy.build()

    def forward(self, x):
        smooth = (x.diff(2).abs().amax(1) < 1e-5).float().mean((1, 2))
        return self.network(x) * (smooth < 0.02)[:, None]


@pytest.mark.parametrize(
    ("module", "asked", "used", "status"),
    [
        (toy.build, "auto", "blur", "leads"),
        (UpsetByBlur, "auto", "road", "leads"),
        (UpsetByBlur, "blur", "blur", "unrated"),
    ],
)
def test_a_model_that_any_blur_upsets_does_not_fail_a_sound_method(
    tmp_path, module, asked, used, status
):
    data, model = toy.write(tmp_path / "data"), toy.classifier(module().eval())
    options = {"only": "focus", "method": "gradcam", "preset": "quick", "removal": asked}
    summary = hp.audit(data, model, out=tmp_path / "run", **options, **QUIET).summary
    assert summary["faithfulness"][0]["removal"] == used
    assert summary["verdict"]["methods"][0]["status"] == status
