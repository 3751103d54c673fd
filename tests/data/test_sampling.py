from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatproof.data.items import Item
from heatproof.data.sampling import sample_at_random, sample_evenly
from heatproof.evidence.corpus import select
from heatproof.evidence.options import Scope

LABELS = st.lists(st.sampled_from(["a", "b", "c", None]), max_size=30)


def items_of(labels):
    return [Item(f"{n:06d}", None, label=label) for n, label in enumerate(labels)]


def counts(items):
    return Counter(item.label for item in items)


@pytest.mark.parametrize("sample", [sample_at_random, sample_evenly])
@given(LABELS, st.integers(1, 30))
def test_samples_are_nested_and_free_of_order(sample, labels, limit):
    items = items_of(labels)
    chosen = sample(items, limit, 0)
    assert len(chosen) == min(limit, len(items))
    assert set(chosen) <= set(sample(items, limit + 1, 0))
    assert chosen == sample(items[::-1], limit, 0)[::-1]


@pytest.mark.parametrize("sample", [sample_at_random, sample_evenly])
def test_the_seed_changes_the_sample(sample):
    items = items_of([None] * 50)
    assert sample(items, 5, 0) != sample(items, 5, 1)


@given(LABELS, st.integers(1, 30))
def test_an_even_sample_is_even(labels, limit):
    drawn = counts(sample_evenly(items_of(labels), limit, 0))
    for label, available in Counter(labels).items():
        assert drawn[label] >= min(available, max(drawn.values()) - 1)


def test_a_rare_class_keeps_its_share():
    items = items_of(["ill"] * 100 + ["well"] * 9_900)
    assert counts(sample_at_random(items, 2_000, 0)) == {"ill": 20, "well": 1_980}


def test_classes_too_rare_for_one_place_keep_their_share_together():
    items = items_of([*map(str, range(1_000)), *["common"] * 1_000])
    assert counts(sample_at_random(items, 400, 0))["common"] == pytest.approx(200, abs=20)


def test_unlabelled_items_do_not_crowd_out_the_labelled():
    items = items_of(["ill"] * 20 + ["well"] * 180 + [None] * 5_000)
    assert counts(sample_at_random(items, 200, 0)) == {"ill": 10, "well": 90, None: 100}


@pytest.mark.parametrize(("limit", "size"), [(None, 2_000), (200, 200)])
def test_a_split_has_one_sample_whichever_split_leads_the_run(limit, size):
    items = [
        Item(f"{split}/{n}", None, label="ill" if n < 30 else "well", split=split)
        for split in ("val", "test")
        for n in range(3_000)
    ]
    val, test = (
        select(SimpleNamespace(items=items), Scope(split=split, limit=limit), True, None)
        for split in (None, "test")
    )
    assert val.sample_of("test") == test.sample_of("test") == test.chosen
    assert counts(map(test.items.get, test.chosen)) == {"ill": size // 100, "well": size * 0.99}
    assert counts(map(test.items.get, test.even)) == {"ill": 30, "well": size - 30}
