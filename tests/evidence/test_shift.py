"""The test for new data, on planted truths."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from heatproof.evidence.shift.page import shift_blocks, shift_text
from heatproof.evidence.shift.results import Shift
from heatproof.evidence.shift.sides import Side
from heatproof.evidence.shift.strange import strange_images
from heatproof.evidence.shift.testing import find_shift
from heatproof.files import plain, typed
from heatproof.store.folder import RunFolder

WIDTH = 16


def side(seed, patients=200, each=1, moved=0.0, ill=0.3, sure=0.0, **columns):
    """Every side has the same file and unit names. `moved` is added to the first feature."""
    random, count = np.random.default_rng(seed), patients * each
    looks = random.normal(size=(patients, WIDTH))
    looks[:, 0] += moved
    rows = pd.DataFrame(
        {
            "id": [f"{at}.png" for at in range(count)],
            "unit": [f"{at // each}.png" for at in range(count)],
            "pixel_hash": [f"{seed}-{at}" for at in range(count)],
            "predicted": np.where(random.random(patients) < ill, "ill", "well").repeat(each),
            "log_odds": random.normal(3 + sure, 1, patients).repeat(each),
            **columns,
        }
    )
    return Side(rows, looks.repeat(each, 0) + random.normal(0, 0.01, (count, WIDTH)))


def joined(*sides):
    rows = [one.rows.assign(unit=f"{at}/" + one.rows["unit"]) for at, one in enumerate(sides)]
    return Side(pd.concat(rows, ignore_index=True), np.vstack([one.embeddings for one in sides]))


def test_moved_embeddings_are_shifted_by_as_much_as_was_planted():
    reference, new = side(0, 500), side(1, 500, moved=1.5)
    found = find_shift(reference, new)
    assert found.shifted and found.signs == ["probe"]
    assert found.probe.mean == pytest.approx(norm.cdf(1.5 / 2**0.5), abs=0.03)
    for one, ids, way in (reference, found.typical_reference, -1), (new, found.typical_new, 1):
        assert (way * (one.embeddings[one.rows["id"].isin(ids), 0] - 0.75) > 2).all()
    assert typed(Shift, plain(found)) == found


@pytest.mark.parametrize("each", [1, 30])
def test_the_same_kind_of_images_is_alike_however_many_a_patient_has(each):
    found = [find_shift(side(seed, 40, each), side(seed + 99, 40, each)) for seed in range(8)]
    assert [one.verdict for one in found].count("alike") >= 7
    assert not any({"probe", "part"} & set(one.signs) for one in found)
    assert np.mean([one.probe.mean for one in found]) == pytest.approx(0.5, abs=0.06)


def test_a_clear_but_slight_difference_is_no_shift():
    found = find_shift(side(0, 4000), side(1, 4000, moved=0.2))
    assert found.probe.low > 0.5 and found.verdict == "alike"


def test_a_small_part_from_elsewhere_is_a_shift():
    found = find_shift(side(0, 2000), joined(side(1, 1800), side(2, 200, moved=6)))
    assert found.signs == ["part"]
    assert found.part.mean == pytest.approx(0.1, abs=0.025)


def test_images_on_both_sides_neither_make_nor_hide_a_shift():
    reference = side(0, 1000)
    same = find_shift(reference, reference)
    assert same.verdict == "alike" and same.probe.mean == pytest.approx(0.5)
    assert find_shift(reference, joined(reference, side(1, 100))).verdict == "alike"
    assert find_shift(reference, joined(reference, side(1, 40, moved=3))).shifted


@pytest.mark.parametrize(("change", "sign"), [({"sure": -1}, "confidence"), ({"ill": 0.6}, "mix")])
def test_without_embeddings_the_predictions_are_compared_and_it_says_so(change, sign):
    reference = replace(side(0), embeddings=None)
    found = find_shift(reference, side(1, **change))
    assert found.signs == [sign] and found.probe is None
    alike = find_shift(reference, side(1))
    assert alike.verdict == "alike" and "no embeddings" in shift_text(alike, "old", "new")
    assert strange_images(reference, side(1)) is None


@pytest.mark.parametrize(("patients", "each"), [(0, 1), (1, 300), (12, 1), (12, 20)])
def test_few_patients_cannot_show_that_nothing_changed(patients, each):
    few = side(1, patients, each)
    assert find_shift(side(0), few).verdict == find_shift(few, side(0)).verdict == "too_few"
    assert strange_images(few, side(0)) is None


def test_it_names_what_differs_and_shares_no_value():
    files = {
        "width": 64,
        "height": 64,
        "colour": False,
        "mode": "L",
        "column:sex": ["f", "m"] * 100,
    }
    reference = side(0, **files, format="PNG", **{"column:site": "Graz"})
    new = side(1, ill=0.7, **files, format=["JPEG"] * 160 + ["PNG"] * 40, **{"column:site": "Linz"})
    found = find_shift(reference, new)
    ill = [f"{(one.rows['predicted'] == 'ill').mean():.0%}" for one in (reference, new)]
    assert [row[0] for row in shift_blocks(found, "old", "new", dict)[0].rows] == [
        "site: Linz",
        "The file's format: JPEG",
        "Predicted as ill",
    ]
    shared = shift_blocks(found, "old", "new", None)
    assert [row[1:] for row in shared[0].rows] == [["0%", "100%"], ["0%", "80%"], ill]
    assert "Linz" not in str(shared)


@pytest.mark.parametrize("each", [1, 8])
def test_far_images_are_strange_and_other_patients_are_not(each):
    strange = strange_images(side(0, each=each), joined(side(1, 300), side(2, 10, moved=12)))
    assert strange[300:].all() and strange[:300].mean() <= 0.03


def test_missing_embeddings_show_nothing():
    unknown = replace(side(1), embeddings=np.full((200, WIDTH), np.nan))
    found = find_shift(side(0), unknown)
    assert found.verdict == "alike" and not found.has_embeddings
    assert not strange_images(side(0), unknown).any()


@pytest.mark.parametrize("lean", [-9, 9])
def test_a_phrase_may_be_commoner_on_either_side(lean):
    scores = np.linspace(0, 1, 200)
    sides = [side(at, **{"phrase:1:a ruler: long": scores + at * lean}) for at in (0, 1)]
    [found] = find_shift(*sides).contrasts
    assert (found.attribute, found.values) == ("a ruler: long", ["high"])
    assert (found.reference, found.new) == (lean < 0, lean > 0)


def test_a_released_run_is_like_itself():
    folder = RunFolder(Path(__file__).parents[1] / "fixtures/release-0.2.0/audit")
    own = Side.of_run(folder, folder.table("predictions")["id"])
    found = find_shift(own, own)
    assert found.verdict == "alike" and not found.has_embeddings
    assert found.confidence.mean == pytest.approx(0.5)
