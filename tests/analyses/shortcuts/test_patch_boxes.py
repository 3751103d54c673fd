import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from heatproof.analyses.shortcuts.boxes import Box, boxes_around, peak_box, random_box

sides = st.integers(1, 40)


def fits(box, size):
    return min(box.start) >= 0 and box.cut(torch.zeros(size)).shape == box.size


def test_a_small_peak_is_centred_and_negative_relevance_ignored():
    heatmap = torch.zeros(64, 32)
    heatmap[29:33, 17:19], heatmap[20:28] = 1, -50
    assert peak_box(heatmap) == Box((31 - 12, 18 - 6), (24, 12))


def test_a_map_without_positive_relevance_has_no_peak():
    assert peak_box(-torch.ones(8, 8)) is None


@given(st.lists(sides, min_size=2, max_size=3), st.data())
def test_one_hot_pixel_lies_in_its_box_and_every_box_in_the_image(size, data):
    heatmap = torch.zeros(size)
    heatmap[tuple(data.draw(st.integers(0, side - 1)) for side in size)] = 1
    box = peak_box(heatmap)
    assert box.cut(heatmap).sum() == 1
    assert all(fits(moved, heatmap.shape) for moved in boxes_around(box, heatmap.shape))
    assert fits(random_box(box.size, heatmap.shape, np.random.default_rng(0)), heatmap.shape)
    assert Box.around(box.region(heatmap.shape)) == box


def test_pasting_changes_the_box_of_a_copy_only():
    x, box = torch.zeros(3, 6, 8), Box((1, 4), (2, 3))
    expected = torch.zeros(3, 6, 8)
    expected[:, 1:3, 4:7] = 1
    assert torch.equal(box.paste(torch.ones(3, 2, 3), x), expected) and not x.any()
