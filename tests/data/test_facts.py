import numpy as np
import pytest
from PIL import Image
from sample_index import record, texture


def test_a_record_is_small_and_holds_the_right_means():
    framed = np.pad(np.full((46, 92), 255, "u1"), ((2, 2), (4, 4)), constant_values=51)
    facts = record("a", Image.fromarray(framed))
    assert (facts["width"], facts["height"], facts["colour"]) == (100, 50, False)
    assert facts["brightness"] == pytest.approx(framed.mean() / 255)
    assert facts["border"] == pytest.approx(0.2)
    assert sum(len(v) if isinstance(v, str | bytes) else 8 for v in facts.values()) < 2048


def test_grey_saved_as_rgb_differs_only_in_mode():
    assert record("a", texture(0).convert("RGB")) == record("a", texture(0)) | {"mode": "RGB"}
