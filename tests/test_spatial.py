"""Each operation against its formula, on planes and on volumes."""

from itertools import product

import numpy as np
import pytest
import torch

from heatproof.spatial import Geometry, blur, centred, crop, resample, resize, tile

GRIDS = [((6, 10), (9, 4)), ((4, 6, 10), (7, 9, 4)), ((8, 3, 5), (3, 3, 5))]


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def linear(values, size, antialias=False):
    """Along each axis, a tent around each new cell's centre; antialiasing widens it."""
    values = np.asarray(values, float)
    for axis, new in enumerate(size, values.ndim - len(size)):
        old = values.shape[axis]
        distances = (np.arange(new)[:, None] + 0.5) * old / new - (np.arange(old) + 0.5)
        tent = (1 - abs(distances) / (max(old / new, 1) if antialias else 1)).clip(0)
        values = np.moveaxis(np.tensordot(tent / tent.sum(1)[:, None], values, (1, axis)), 0, axis)
    return values


@pytest.mark.parametrize(("grid", "size"), GRIDS)
def test_resizing_is_linear_between_the_centres_of_cells(grid, size):
    maps = noise(2, 3, *grid)
    np.testing.assert_allclose(resize(maps, size), linear(maps, size), atol=1e-6)
    np.testing.assert_allclose(resize(maps[0, 0], size), linear(maps[0, 0], size), atol=1e-6)


@pytest.mark.parametrize(("grid", "size"), GRIDS)
def test_resampling_averages_what_it_shrinks(grid, size):
    levels = (noise(3, *grid) * 255).byte()
    expected = linear(levels, size, antialias=True)
    np.testing.assert_allclose(resample(levels.float(), size), expected, atol=1e-3)
    # Bytes are rounded once for each axis.
    np.testing.assert_allclose(resample(levels, size), expected, atol=0.51 * len(size))


@pytest.mark.parametrize(("start", "size"), [((-2, 3), (5, 9)), ((1, -1, 2), (4, 3, 2))])
def test_a_crop_is_a_window_on_an_endless_field_of_zeros(start, size):
    values = noise(*(4, 6, 10)[-len(size) :])
    window = tuple(slice(9 + at, 9 + at + side) for at, side in zip(start, size, strict=True))
    np.testing.assert_array_equal(crop(values, start, size), np.pad(values, 9)[window])


def test_an_odd_margin_goes_where_each_library_puts_it():
    assert centred((7, 9, 1), (4, 4, 4)) == (2, 2, -1)
    assert centred((7, 9, 1), (4, 4, 4), floor_margin=True) == (1, 2, -1)


@pytest.mark.parametrize("grid", [(2, 3), (4, 2, 3)])
def test_tiles_lie_row_by_row_in_the_last_two_axes(grid):
    a, b, c, d = noise(4, 3, *grid).numpy()
    tiles = [torch.from_numpy(one) for one in (a, b, c, d)]
    np.testing.assert_array_equal(tile(tiles), np.block([[a, b], [c, d]]))


@pytest.mark.parametrize("grid", [(6, 10), (4, 6, 10)])
def test_blurring_spreads_the_means_of_cells(grid):
    image, cells = noise(3, *grid), (2,) * len(grid)
    means = np.empty((3, *cells))
    for cell in product((0, 1), repeat=len(grid)):
        block = [slice(i * n // 2, (i + 1) * n // 2) for i, n in zip(cell, grid, strict=True)]
        means[(..., *cell)] = image[(..., *block)].flatten(1).mean(1)
    np.testing.assert_allclose(blur(image, cells), linear(means, grid), atol=1e-6)
    np.testing.assert_allclose(blur(image[None], cells)[0], linear(means, grid), atol=1e-6)


@pytest.mark.parametrize("rank", [2, 3])
def test_a_geometry_is_undone_without_fading_at_the_crop(rank):
    geometry = Geometry((16,) * rank).resized((8,) * rank).centred((4,) * rank)
    image = noise(1, *geometry.source)
    expected = linear(image, (8,) * rank, antialias=True)[(..., *[slice(2, 6)] * rank)]
    np.testing.assert_allclose(geometry.apply(image), expected, atol=1e-6)
    seen = noise(*geometry.size)
    np.testing.assert_allclose(geometry.undo(seen), np.pad(linear(seen, (8,) * rank), 4), atol=1e-6)
