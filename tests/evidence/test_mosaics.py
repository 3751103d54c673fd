from collections import Counter

import torch
from hypothesis import given
from hypothesis import strategies as st

from heatproof.evidence.mosaics.dealing import LAYOUTS, build_mosaics, target_classes
from heatproof.spatial import tile


def spread(counts, everyone):
    return max(counts[one] for one in everyone) - min(counts[one] for one in everyone)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=7), st.integers(1, 14), st.integers(0, 99))
def test_mosaics_are_well_formed_and_balanced(sizes, per_class, seed):
    labels = [f"class {number}" for number, size in enumerate(sizes) for _ in range(size)]
    mosaics, targets = build_mosaics(labels, per_class, seed), target_classes(labels)
    assert mosaics == build_mosaics(labels, per_class, seed)
    assert Counter(mosaic.target for mosaic in mosaics) == dict.fromkeys(targets, per_class)
    assert {mosaic.target for mosaic in mosaics[: len(targets)]} == set(targets)
    uses = Counter()
    for mosaic in mosaics:
        assert len(set(mosaic.tiles)) == 4
        assert [labels[tile] == mosaic.target for tile in mosaic.tiles] == mosaic.is_target
        uses.update(tile for tile in mosaic.tiles if labels[tile] == mosaic.target)
    assert spread(Counter(mosaic.layout for mosaic in mosaics), LAYOUTS) <= 1
    for target in targets:
        assert spread(uses, [at for at, label in enumerate(labels) if label == target]) <= 1
        assert spread(Counter(m.layout for m in mosaics if m.target == target), LAYOUTS) <= 1


def test_a_negative_class_gives_tiles_and_is_never_a_target():
    labels = ["tumour"] * 4 + ["none"] * 4
    mosaics = build_mosaics(labels, 6, 0, negatives=["none"])
    assert {mosaic.target for mosaic in mosaics} == {"tumour"}
    assert mosaics != build_mosaics(labels, 6, 1, negatives=["none"])


def test_tiles_go_row_by_row():
    tiles = [torch.full((1, 1, 2), float(place)) for place in range(4)]
    assert tile(tiles).tolist() == [[[0, 0, 1, 1], [2, 2, 3, 3]]]
