"""A quick rating spends its further images where they can change the verdict or the advice."""

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from time_savers import no_guesses, no_near_copies  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.focus import by_class, costly, work
from heatproof.analyses.focus.faithfulness import in_rounds
from heatproof.evidence import rounds


def lags(rows):
    return by_class.lagging_on_images(rows, rows["lead"])


def sampled(leads, **options):
    """The leads are those of four classes in turn."""
    places = np.arange(96)
    images = pd.DataFrame({"id": places, "unit": places, "class": places % 4, "lead": leads})
    samples = [images[:count] for count in rounds.sizes(8, 96)]
    return in_rounds(
        samples, lambda rows: rows, lambda rows: [lag.class_ for lag in lags(rows)], **options
    )


def test_only_a_class_that_lags_gets_more_images_and_fails_as_on_them_all():
    leads = np.tile([0.5, 0.5, 0.5, 0], 24) + np.random.default_rng(0).normal(0, 0.02, 96)
    narrow, whole = sampled(leads, narrows=True), sampled(leads, narrows=False)
    assert narrow.rows["class"].value_counts(sort=False).tolist() == [2, 2, 2, 24]
    assert narrow.even["id"].tolist() == list(range(8)) and len(whole.even) == 96
    [ours], [theirs] = lags(narrow.rows), lags(whole.rows)
    assert ours.fails and theirs.fails and (ours.low, ours.high) == (theirs.low, theirs.high)


def test_a_lucky_first_round_is_undone_by_the_further_images():
    leads = np.append([0.5, 0.5, 0.5, 0, 0.5, 0.5, 0.5, 0.1], np.full(88, -0.3))
    assert sampled(leads, narrows=True).even["lead"].mean() < 0


def by_tile(network, x, target):
    """It knows which tile holds the class, and nothing of where in it."""
    with torch.no_grad():
        maps = network.module[:4](x)[:, int(target)]
    tiles = torch.nn.functional.avg_pool2d(maps, 8)
    return (tiles + tiles.mean() + 1e-3).repeat_interleave(8, 1).repeat_interleave(8, 2)


@pytest.mark.parametrize(
    ("methods", "images", "status"),
    [(["gradcam", by_tile], 16, "unrated"), ([by_tile], 45, "unfaithful")],
)
def test_an_unsettled_method_gets_all_rounds_unless_a_trusted_one_is_ahead(
    tmp_path, monkeypatch, methods, images, status
):
    summary = preset_rating(tmp_path, monkeypatch, methods)
    assert summary["faithfulness"][-1]["images"] == images
    assert summary["verdict"]["methods"][-1]["status"] == status


def test_a_slow_method_that_has_failed_draws_no_curves_and_the_run_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "is_slow", lambda method: True)
    summary = preset_rating(tmp_path, monkeypatch, ["gradcam", everywhere])
    judged = summary["verdict"]["methods"][-1]
    assert judged["tests"]["focus"] is False and "faithfulness" not in judged["tests"]
    [reason] = [one["reason"] for one in summary["not_run"] if one["analysis"] == "faithfulness"]
    assert reason.startswith("everywhere") and "had failed another test" in reason


def everywhere(network, x, target):
    return torch.ones_like(x[:, 0])


@pytest.mark.parametrize(
    ("cheap", "dear", "rated"),
    [
        ("gradcam", everywhere, ["gradcam"]),
        ("gradcam", "hirescam", ["gradcam", "hirescam"]),
        (everywhere, "gradcam", ["everywhere", "gradcam"]),
    ],
)
def test_a_costly_method_is_rated_unless_it_is_clearly_behind_the_advised_one(
    tmp_path, monkeypatch, cheap, dear, rated
):
    name = getattr(dear, "__name__", dear)
    monkeypatch.setattr(costly, "is_costly", lambda method: method.name.startswith(name))
    summary = preset_rating(tmp_path, monkeypatch, [cheap, dear])
    assert [entry["method"] for entry in summary["focus"]] == rated
    assert summary["verdict"]["advised"] == "gradcam"
    reasons = [one["reason"] for one in summary["not_run"] if one["analysis"] == "focus"]
    assert len(reasons) == 2 - len(rated)
    assert all("behind gradcam on 4 mosaics (Focus 0.50 against" in one for one in reasons)


def preset_rating(folder, monkeypatch, methods):
    """As if the preset had chosen the methods, and not the user."""
    run = work.run
    monkeypatch.setattr(work, "run", lambda options, bench, masks: run(options, bench, masks, ()))
    options = {"only": "focus", "preset": "quick", "method": methods, **QUIET}
    data = toy.write(folder / "images", 15)
    return hp.audit(data, toy.classifier(), out=folder / "run", **options).summary
