"""The viewer of a volume, in headless Chromium."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from time_savers import no_guesses  # noqa: F401

import heatproof as hp


def test_the_slices_of_a_volume_open_at_the_lesion_and_can_be_moved_through(visit, tmp_path):
    from sample_volumes import save_nifti
    from volume_models import PLAIN, Finder

    scan, model = save_nifti(tmp_path / "scan.nii", order="PIR"), hp.Classifier(Finder(), **PLAIN)
    options = {"only": "uncertainty", "dropout": 0.05, "target": 1, "progress": False}
    page = visit(hp.audit(scan, model, out=tmp_path / "run", **options).path / "report.html")
    page.locator("#slices output").first.filter(has_text="of 12").wait_for()
    page.select_option("#slices [name=map]", "")
    axial = page.locator("#slices .plane").first

    def bright():
        url = axial.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        return np.asarray(picture.convert("L")) > 200

    # The lesion lies to the patient's right, and towards the back.
    assert axial.locator(".side").all_inner_texts() == ["A", "P", "L", "R"]
    assert np.argwhere(bright()).mean(0) / bright().shape == pytest.approx([0.73, 0.75], abs=0.03)
    axial.locator("input").fill("10")
    assert not bright().any()
