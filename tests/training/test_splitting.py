from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatproof.data.items import Item
from heatproof.errors import UsageError
from heatproof.training.splitting import choose_images, hold_out


def held_out(labels, units, share=0.15, seed=0):
    return hold_out([f"{row}.png" for row in range(len(labels))], labels, units, share, seed)


def test_the_thesis_holds_out_433_of_2870():
    labels = ["a"] * 826 + ["b"] * 822 + ["c"] * 395 + ["d"] * 827
    held = held_out(labels, range(2870))
    assert Counter(np.array(labels)[held]) == {"a": 124, "b": 124, "c": 60, "d": 125}
    assert (held != held_out(labels, range(2870), seed=1)).any()


@given(st.lists(st.integers(1, 120), min_size=1, max_size=4), st.integers(1, 99))
def test_single_images_give_each_class_its_share_rounded_up(sizes, percent):
    labels = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    counts = Counter(np.array(labels)[held_out(labels, range(len(labels)), percent / 100)])
    for label, size in enumerate(sizes):
        assert counts[str(label)] == min(-(-size * percent // 100), size - 1)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 15)), min_size=1, max_size=80))
def test_units_stay_whole_and_classes_stay_trainable_in_any_order(rows):
    labels, units = map(list, zip(*rows, strict=True))
    held = held_out(labels, units)
    assert not set(np.array(units)[held]) & set(np.array(units)[~held])
    assert set(np.array(labels)[~held]) == set(labels)
    ids = [f"{row}.png" for row in range(len(rows))]
    assert (hold_out(ids[::-1], labels[::-1], units[::-1], 0.15, 0)[::-1] == held).all()


def test_patients_larger_than_the_share_still_give_a_validation_split():
    held = held_out(["a"] * 60 + ["b"] * 60, np.arange(120) // 20)
    assert (held[:60].sum(), held[60:].sum()) == (20, 20)


@pytest.mark.parametrize("split", [None, "all", "Training"])
def test_only_the_training_split_is_trained_on(split):
    splits = ("train", "val", "test")
    items = [Item(f"{s}/{label}", None, label=label, split=s) for s in splits for label in "ab"]
    assert choose_images(items, split) == (items[:2], items[2:4])
    with pytest.raises(UsageError, match="never trained on"):
        choose_images(items, "Testing")
    with pytest.raises(UsageError, match="no training split"):
        choose_images(items[2:], None)


@pytest.mark.parametrize("name", ["holdout", "Held-Out", "hold_out_set", "eval", "val_test"])
def test_a_held_out_name_is_never_trained_on(name):
    items = [
        Item(f"{s}/{label}", None, label=label, split=s) for s in (None, name) for label in "ab"
    ]
    assert choose_images(items, None)[0] == items[:2]
    with pytest.raises(UsageError, match="never trained on"):
        choose_images(items, name)
