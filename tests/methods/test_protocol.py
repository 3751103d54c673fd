import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from heatproof.methods.protocol import scale_maps


@given(arrays(np.float32, (3, 4), elements=st.integers(-50, 50)))
def test_scaling_is_the_positive_part_over_its_own_range(values):
    positive = values.clip(0)
    expected = (positive - positive.min()) / (np.ptp(positive) or np.inf)
    maps = torch.tensor(values)
    np.testing.assert_allclose(scale_maps(maps), expected, atol=1e-6)
    np.testing.assert_array_equal(maps, values)


def test_rounding_error_is_not_scaled_into_a_map():
    maps = torch.tensor([[[1.0, 1.0000005]], [[1e-20, 2e-20]]])
    assert scale_maps(maps).tolist() == [[[0, 0]], [[0, 1]]]
