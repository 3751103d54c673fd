import numpy as np

from heatproof.store.parts import MADE_FROM, Parts
from heatproof.store.writer import write_run


def test_arrays_come_back_as_they_were_stored_and_may_be_changed(tmp_path):
    grid = np.arange(24).reshape(2, 3, 4)
    arrays = [grid, grid.T, grid[:, ::2], grid[:0], grid > 5, grid.astype(">f2"), np.array(0.5)]
    with write_run(tmp_path, "audit", {}) as writer:
        parts = Parts(writer.folder, "stage")
        parts.add({str(at): {"values": one, MADE_FROM: []} for at, one in enumerate(arrays)})
        for at, stored in enumerate(arrays):
            parts.record(str(at))["values"][...] = 0
            np.testing.assert_array_equal(parts.record(str(at))["values"], stored, strict=True)
