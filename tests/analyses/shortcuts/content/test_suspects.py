import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from heatproof.analyses.shortcuts.cohort import across_units, confused_pairs
from heatproof.analyses.shortcuts.content.suspects import (
    hold_out,
    worst_first,
)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2)), min_size=1, max_size=150))
def test_units_are_held_out_whole_whatever_their_order(rows):
    images = pd.DataFrame(rows, columns=["unit", "truth"]).astype({"unit": str})
    held = hold_out(images, 10, seed=0)
    assert not set(images["unit"][held]) & set(images["unit"][~held])
    assert np.array_equal(hold_out(images[::-1], 10, seed=0)[::-1], held)
    for _, own in images.groupby("truth"):
        if own["unit"].nunique() >= 9:
            assert own["unit"][~held[own.index]].nunique() >= 3


def test_a_third_of_each_class_is_held_out_between_the_bounds():
    truths = np.repeat(range(5), [8, 9, 20, 60, 300])
    images = pd.DataFrame({"unit": np.arange(len(truths)).astype(str), "truth": truths})
    assert np.bincount(truths, hold_out(images, 48, seed=0)).tolist() == [0, 6, 10, 20, 48]


def test_every_patient_comes_once_before_any_comes_twice():
    images = pd.DataFrame({"unit": ["many"] * 50 + list("abc"), "pixel_hash": range(53)})
    assert sorted(across_units(images, 5, seed=0)["unit"]) == [*"abc", "many", "many"]


def test_pairs_are_ranked_by_the_probability_lost_per_image():
    images = pd.DataFrame(
        [(0, 1, 0.5), (0, 2, 0.1), (0, 1, 0.4), (0, 1, 1.0), (1, 0, 0.6), (2, 0, 0.99)],
        columns=["truth", "rival", "truth_probability"],
    )
    assert confused_pairs(images) == [(0, 1), (1, 0), (2, 0), (0, 2)]
    assert confused_pairs(images, target=2) == [(2, 0), (2, 1)]
    assert confused_pairs(images[:0]) == confused_pairs(images[:0], target=2) == []
    assert worst_first(images[:4], target=1).index.tolist() == [2, 0, 3, 1]
