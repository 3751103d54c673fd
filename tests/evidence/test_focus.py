import math

import numpy as np
import pandas as pd
import pytest
import torch

import heatproof as hp
from heatproof.evidence.mosaics.dealing import LAYOUTS, build_mosaics
from heatproof.evidence.mosaics.focus import TILES, UNITS, mosaic_mean


def test_focus_counts_positive_relevance_row_by_row():
    heatmap = torch.tensor([[1.0, 2], [3, -4]]).repeat_interleave(2, 0).repeat_interleave(3, 1)
    assert hp.focus_score(heatmap, [False, True, False, True]) == pytest.approx(2 / 6)
    assert hp.focus_score(np.ones((7, 7)), [True, True, False, False]) == 0.5
    assert math.isnan(hp.focus_score(-heatmap.abs(), [True, False, False, True]))
    with pytest.raises(hp.HeatproofError, match="four booleans"):
        hp.focus_score(heatmap, [0, 3])


def test_focus_matches_quantus():
    quantus = pytest.importorskip("quantus")
    maps = np.random.default_rng(0).normal(size=(6, 1, 16, 16)).astype(np.float32)
    marks = [[int(place in pair) for place in range(4)] for pair in LAYOUTS.values()]
    theirs = quantus.Focus(normalise=False, abs=False, disable_warnings=True)(
        model=torch.nn.Identity().eval(),
        x_batch=maps.repeat(3, 1),
        y_batch=np.zeros(6, int),
        a_batch=maps,
        custom_batch=marks,
        channel_first=True,
    )
    ours = [hp.focus_score(heatmap[0], mark) for heatmap, mark in zip(maps, marks, strict=True)]
    assert ours == pytest.approx(theirs, abs=1e-6)


def mosaic_table(classes, images, per_class, per_patient=1):
    mosaics = build_mosaics([str(c) for c in range(classes) for _ in range(images)], per_class, 0)
    tiles = np.array([mosaic.tiles for mosaic in mosaics])
    table = pd.DataFrame(np.hstack([tiles, tiles // per_patient]), columns=TILES + UNITS)
    return table, np.array([mosaic.is_target for mosaic in mosaics])


def coverage(per_patient, trials):
    """Each image, or patient, helps as a target tile and distracts as another one."""
    random = np.random.default_rng(1)
    table, is_target = mosaic_table(10, 50, 100, per_patient)
    units, covered = table[UNITS].to_numpy(), 0
    for _ in range(trials):
        helps, distracts = random.normal(0, 0.04, (2, 500))
        effects = np.where(is_target, helps[units], distracts[units]).sum(1)
        estimate = mosaic_mean(table, pd.Series(0.7 + effects + random.normal(0, 0.04, len(table))))
        covered += estimate.low <= 0.7 <= estimate.high
    return covered / trials


@pytest.mark.parametrize("per_patient", [1, 2])
def test_the_interval_covers_the_truth_when_mosaics_share_images(per_patient):
    assert 0.92 <= coverage(per_patient, 400) <= 0.98


def test_few_images_give_no_interval_and_undefined_mosaics_are_left_out():
    table, _ = mosaic_table(3, 13, 20)
    estimate = mosaic_mean(table.assign(focus=[0.25, 0.75, np.nan] * 20))
    assert estimate.mean == 0.5
    assert math.isnan(estimate.low)


if __name__ == "__main__":
    for per_patient in (1, 2):
        print(f"{per_patient} image(s) a patient: {coverage(per_patient, 1000):.1%} covered")
