"""Dropout ends early in a whole quick audit, and only where it adds nothing to the shifts."""

import numpy as np
import pandas as pd
import pytest
import toy
from answers import answer
from scipy import stats
from time_savers import few_cases, no_guesses, no_near_copies  # noqa: F401
from torch import nn

import heatproof as hp
from heatproof.analyses.stability.settling import adds_nothing
from heatproof.report.questions import CASES


def rows(count, flipped=0, moved=0, patients=None):
    places = np.arange(count)
    correlation = np.where(places < moved, 0.5, 0.99)
    units = places * (patients or count) // count
    return pd.DataFrame(
        {"flipped": places < flipped, "map_correlation": correlation, "unit": units}
    )


@pytest.mark.parametrize("change", ["flipped", "moved"])
def test_the_chance_of_ending_early_is_high_for_a_steady_model_and_low_for_a_shaky_one(change):
    steady = rows(100)
    first, second = (
        np.array([adds_nothing(rows(n, **{change: k}), steady) for k in range(n + 1)])
        for n in (25, 50)
    )
    counts = np.arange(26)
    ends = first[:, None] | second[counts[:, None] + counts]

    def chance(share):
        each = stats.binom.pmf(counts, 25, share)
        return each @ ends @ each

    assert chance(0.02) > 0.99
    assert chance(0.2) < 0.05
    assert chance(0.3) < 0.002


def test_dropout_may_end_on_many_changes_only_if_shifts_have_clearly_no_fewer():
    assert not adds_nothing(rows(25, moved=5), rows(100, moved=20))
    assert adds_nothing(rows(25, moved=5), rows(100, moved=60))
    assert not adds_nothing(rows(25, flipped=5), rows(100, moved=60))
    assert not adds_nothing(rows(25, moved=25), rows(100, moved=95))


def test_few_patients_or_blank_maps_settle_nothing():
    assert adds_nothing(rows(25), rows(100))
    assert not adds_nothing(rows(25, patients=4), rows(100))
    assert not adds_nothing(rows(25).assign(map_correlation=np.nan), rows(100))


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    root = tmp_path_factory.mktemp("settling")
    data = toy.write(root / "images", 12, hard=1)

    def run(name, module=None, **options):
        return hp.audit(data, toy.classifier(module), out=root / name, **options, **toy.QUIET)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("focus", "shortcuts"):
            patch.setattr(f"heatproof.analyses.{name}.work.obstacle", lambda: "not needed here.")
        yield run


def sizes(run):
    return {entry["source"]: entry["images"] for entry in run.summary["stability"]}


def test_a_steady_models_dropout_ends_early_and_its_cases_keep_their_maps(audit, tmp_path):
    early, whole = audit("early"), audit("whole", limit=36)
    assert sizes(early) == {"dropout": 25, "input": 36}
    assert sizes(whole) == {"dropout": 36, "input": 36}
    table = early.table("uncertainty").set_index("id")
    same = whole.table("uncertainty").set_index("id").loc[table.index]
    assert table["map_correlation"].to_numpy() == pytest.approx(same["map_correlation"], abs=1e-5)
    entry = early.summary["uncertainty"][0]
    plain = stats.ttest_1samp(table["map_correlation"], 0).confidence_interval()
    assert entry["low"] < plain.low
    assert early.table("cases")["id"].tolist() == whole.table("cases")["id"].tolist()
    assert len(early.table("scan_maps")) == 36
    both = hp.compare([early, audit("other", _shaky())], out=tmp_path / "both", report=False)
    assert both.table("changes")["map_correlation"].count() == 36


def _shaky():
    """Its logits carry two large terms that cancel, unless dropout takes one."""
    net = toy.build()
    wide, back = nn.Linear(6, 1_006), nn.Linear(1_006, 3)
    for layer in (wide, back):
        nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    wide.weight.data[:6].fill_diagonal_(1)
    wide.bias.data[6:] = 32
    back.weight.data[:, :6] = net[-1].weight.data
    back.weight.data[0, 6::2], back.weight.data[0, 7::2] = 1, -1
    return nn.Sequential(*net[:-1], wide, back).eval()


def test_a_model_that_only_dropout_upsets_is_sampled_to_the_end_and_warned_of(audit):
    run = audit("other", _shaky())
    assert sizes(run) == {"dropout": 36, "input": 36}
    assert answer(run, CASES).line.startswith("Dropout changes")
