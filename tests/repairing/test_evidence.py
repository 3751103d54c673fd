"""Real evidence for a cue, on scores and answers whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from heatproof.analyses.shortcuts.cues.cue import Side
from heatproof.repairing.evidence import real_evidence, sorted_by_cue

COUNT = 200
ILL = np.repeat([False, True], COUNT)
SCANS = [SimpleNamespace(name=at) for at in range(2 * COUNT)]


def planted(share, distance, seed=0):
    """Who has the cue: `share` of the healthy, and all but that of the ill. And their scores."""
    has = (np.arange(2 * COUNT) % COUNT < share * COUNT) != ILL
    return has, (has - 0.5) * distance + np.random.default_rng(seed).normal(size=len(has))


def model(chances):
    rows = pd.DataFrame({"id": range(len(ILL)), "truth": ILL, "predicted": chances > 0.5})
    details = SimpleNamespace(details=SimpleNamespace(output=None))
    bench = SimpleNamespace(model=details, predict=lambda some: some)
    return SimpleNamespace(rows=rows, bench=bench, chances=lambda names, target: chances[names])


def witness(scores, before, after):
    cue = SimpleNamespace(scores=lambda scans: scores[[scan.name for scan in scans]])
    side = Side(SCANS[COUNT:], SCANS[:COUNT])
    return real_evidence([model(before), model(after)], cue, side, 1, effect=0.9)


def test_real_images_that_break_the_link_settle_a_true_cure():
    has, scores = planted(0.15, 8)
    found, counts = witness(scores, has * 1.0, ILL * 1.0)
    assert found.settles and [way.accuracy.mean for way in found.wrong_class] == [0, 1]
    assert (counts.source_with, counts.target_without) == pytest.approx((30, 30), abs=1)


def test_images_that_only_resemble_the_cue_settle_nothing():
    # The new model still goes by the true cue, which hardly any of the look-alikes has.
    has, scores = planted(0.005, 1.5)
    found, counts = witness(scores, (scores > 0) * 1.0, has * 1.0)
    assert all(row.before.holds and row.after.high < 0.1 for row in found.rows)
    assert len(found.rows) == 2 and counts.doubtful and not found.settles


def test_look_alikes_that_stand_apart_but_hardly_moved_the_old_model_settle_nothing():
    looks, scores = planted(0.15, 8)
    found, counts = witness(scores, 0.7 * ILL + 0.3 * looks, ILL * 1.0)
    assert found.rows[0].before.holds and counts.doubtful and not found.settles


def test_a_small_effect_that_decides_every_answer_is_no_cure():
    has, scores = planted(0.15, 8)
    found, _ = witness(scores, has * 1.0, 0.48 + 0.04 * has)
    assert found.wrong_class[1].is_poor and not found.settles


@pytest.mark.parametrize("distance", [0.5, 1, 2, 3])
def test_the_tail_of_a_class_never_passes_for_counterexamples(distance):
    for seed in range(50):
        scores = planted(0, distance, seed)[1]
        assert not sorted_by_cue(scores[~ILL], scores[ILL])[2]
