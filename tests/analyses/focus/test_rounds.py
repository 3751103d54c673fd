"""Stopping early: the intervals still cover, and the verdict is that of the whole sample."""

import numpy as np
import pandas as pd
import pytest
import toy
from time_savers import no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.evidence import rounds
from heatproof.evidence.mosaics.dealing import build_mosaics
from heatproof.evidence.mosaics.focus import TILES, UNITS, mosaic_mean
from heatproof.stats import mean_interval


def sampled(estimate_at, first, last, line):
    for count in rounds.sizes(first, last):
        if rounds.is_settled(estimate := estimate_at(count), line):
            break
    return rounds.reported(estimate, count < last)


def focus_coverage(truth, trials):
    """Each image helps as a target tile and distracts as another one."""
    random, covered = np.random.default_rng(0), 0
    mosaics = build_mosaics([str(label) for label in range(10) for _ in range(50)], 12, 0)
    tiles = np.array([mosaic.tiles for mosaic in mosaics])
    table = pd.DataFrame(np.hstack([tiles, tiles]), columns=TILES + UNITS)
    for _ in range(trials):
        helps, distracts = random.normal(0, 0.04, (2, 500))[:, tiles]
        effects = np.where([mosaic.is_target for mosaic in mosaics], helps, distracts).sum(1)
        scores = pd.Series(truth + effects + random.normal(0, 0.04, len(table)))
        found = sampled(lambda n, scores=scores: mosaic_mean(table, scores[:n]), 24, 120, 0.5)
        covered += found.low <= truth <= found.high
    return covered / trials


def lead_coverage(truth, trials):
    leads = truth + np.random.default_rng(0).normal(0, 0.3, (trials, 96))
    found = [sampled(lambda n, own=own: mean_interval(own[:n]), 8, 96, 0) for own in leads]
    return np.mean([one.low <= truth <= one.high for one in found])


@pytest.mark.parametrize(
    ("coverage", "truth"), [(focus_coverage, 0.54), (lead_coverage, 0), (lead_coverage, 0.15)]
)
def test_intervals_cover_the_truth_where_stopping_is_most_a_matter_of_luck(coverage, truth):
    assert coverage(truth, 400) >= 0.92


def test_a_clear_method_stops_with_the_scores_that_it_has_alone_and_in_full(tmp_path, monkeypatch):
    data, methods = toy.write(tmp_path / "images", 20), ["gradcam", "layercam", "gradcam++"]

    def rate(name, method, **options):
        options |= {"only": "focus", "preset": "quick", "method": method, **QUIET}
        return hp.audit(data, toy.classifier(), out=tmp_path / name, **options)

    together, alone = rate("together", methods), rate("alone", "layercam", batch_size=3)
    monkeypatch.setattr(rounds, "STRICTNESS", 1e9)
    whole = rate("whole", methods)
    assert [run.summary["focus"][0]["mosaics"] for run in (together, whole)] == [24, 120]
    assert together.summary["verdict"]["trusted"] == whole.summary["verdict"]["trusted"] != []
    scores = [
        run.table("focus").query("method == 'layercam'")["focus"][:24]
        for run in (together, alone, whole)
    ]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-6)


if __name__ == "__main__":
    for truth in (0.5, 0.52, 0.54, 0.56, 0.6, 0.8):
        print(f"Focus {truth}: {focus_coverage(truth, 2000):.1%}")
    for truth in (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5):
        print(f"lead {truth}: {lead_coverage(truth, 2000):.1%}")
