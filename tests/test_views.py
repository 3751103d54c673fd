import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sample_volumes import LESION, ORDERS, reordered, scan

from heatproof.data.geometry.space import Space
from heatproof.shapes import Turn
from heatproof.spatial import Geometry
from heatproof.views import SHOWN_AXES, View


def shown(order):
    (values, affine), (lesion, _) = reordered(scan(), order), reordered(LESION, order)
    space, lesion = Space.of(affine), lesion.copy()
    view = View.plain(values.shape, lesion, space.spacing, space.turn_to(SHOWN_AXES))
    levels = np.repeat((values / 1000 * 255).astype(np.uint8)[..., None], 3, -1)
    return view.picture(levels), view.map(lesion) > 0.5


def test_the_planes_go_through_the_lesion_in_true_proportions_with_the_right_on_the_right():
    from scipy.ndimage import find_objects, label

    picture, lesion = shown("RAS")
    assert picture[lesion].mean() > 230
    # The scan is 30 mm wide, 24 deep and 36 high; the lesion 6, 5 and 9.
    scale = (picture.shape[0] - 45) / (36 + 24)
    coronal, sagittal, axial = (
        np.array([[side.start, side.stop] for side in box])
        for box in find_objects(label(lesion)[0])
    )
    assert (coronal - 15) / scale == pytest.approx(np.array([[6, 15], [19.5, 25.5]]), abs=0.4)
    assert np.diff(sagittal).ravel() / scale == pytest.approx([9, 5], abs=0.4)
    # It lies towards the back, and the front is up.
    assert (axial[0] - 30) / scale - 36 == pytest.approx([15, 20], abs=0.4)


@pytest.mark.parametrize("order", ORDERS[1::5])
def test_the_lesion_is_shown_in_one_place_however_the_scan_is_stored(order):
    np.testing.assert_array_equal(shown(order)[1], shown("RAS")[1])


@given(st.permutations([0, 1, 2]), st.sets(st.sampled_from([0, 1, 2])), st.integers(-2, 2))
def test_a_geometry_moves_voxels_where_its_matrix_says(order, flipped, start):
    indices = torch.from_numpy(np.indices((4, 6, 8))).float()
    turned = Geometry((4, 6, 8), turn=Turn(tuple(order), tuple(flipped)))
    torch.testing.assert_close(turned.undo(turned.apply(indices)[0]), indices[0])
    geometry = turned.resized([3 * side for side in turned.size]).cropped([start, 1, 2], (9, 9, 9))
    assert geometry.apply(indices)[:, 5, 4, 3].tolist() == pytest.approx(
        (geometry.to_source @ [5, 4, 3, 1])[:3].tolist(), abs=1e-5
    )
