"""A short run of the benchmark's simulation, with several images a patient."""

import runpy
from pathlib import Path

import pytest

SIMULATION = runpy.run_path(Path(__file__).parents[3] / "benchmarks/interval_coverage.py")


@pytest.mark.parametrize(("patients", "prevalence"), [(200, 0.3), (1000, 0.02)])
def test_intervals_hold_the_truth_95_times_in_100(patients, prevalence):
    covered = SIMULATION["coverage"](patients, prevalence, trials=400)
    assert covered.between(0.92, 0.99).all(), covered


def test_a_true_gap_is_named_and_a_false_one_seldom():
    assert SIMULATION["gaps_named"](300, 0.3, trials=60) <= 0.06
    assert SIMULATION["gaps_named"](600, 0.3, trials=10, harm=1.0) >= 0.9
