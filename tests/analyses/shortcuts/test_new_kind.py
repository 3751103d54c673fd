"""A new kind of cue is one file, tests/shading_cue.py, and one entry that lists it."""

import sys

import numpy as np
import pytest
from PIL import Image
from planted_scans import CLASSES, QUIET, SIDE, Reader, write

import heatproof as hp
from heatproof.analyses.shortcuts import cues
from heatproof.analyses.shortcuts.cues.kinds import KINDS, Kind
from heatproof.errors import UsageError


class Lopsided(Reader):
    def shading(self, x):
        return 10 * (x[..., 14:34, 34:40].mean((1, 2, 3)) - x[..., 14:34, 8:14].mean((1, 2, 3))) - 1


def test_it_is_found_drawn_stored_retested_and_cured(
    tmp_path, monkeypatch, without_content, without_a_new_search
):
    for seed, split in enumerate(("train", "val")):
        for path in write(tmp_path / "data" / split, count=24, seed=seed).glob("lesion/*"):
            shaded = np.array(Image.open(path)) * (1 + 0.5 * np.linspace(-1, 1, SIDE))
            Image.fromarray(shaded.clip(0, 255).astype(np.uint8)).save(path)
    model = hp.Classifier(Lopsided("shading"), classes=CLASSES, size=SIDE, mean=0, std=1)

    def bias(out, **options):
        return hp.audit(
            tmp_path / "data", model, only="bias", out=tmp_path / out, **QUIET | options
        )

    cues.registered()
    with monkeypatch.context() as patch:
        patch.setattr(cues, "_REGISTERED", dict(cues._REGISTERED))
        patch.delitem(sys.modules, "shading_cue", raising=False)
        words = "Correct the bias field, and train again.", "One side can truly be darker"
        patch.setitem(KINDS, "shading", Kind("shading_cue", *words))  # the one entry

        run = bias("run", target="lesion")
        (found,) = (one for one in run.summary["shortcuts"] if one["confirmed"])
        assert found["kind"] == "shading" and found["effect"] > 0.7
        page = run.write_report().read_text()
        assert "light that falls off to one side" in page and "One side can truly be darker" in page
        assert {"shortcut-1-patients", "shortcut-1-others", "shortcut-1-case"} <= set(run.figures)
        assert np.load(run.path / f"cues/{found['cue']}.npz")["operation"] == "shading-1"

        (again,) = bias("again", cues=run, expected="shading").summary["shortcuts"]
        assert again["effect"] == pytest.approx(found["effect"], abs=0.2)
        assert (again["cue"], again["expected"], again["confirmed"]) == (found["cue"], True, False)

        options = {"epochs": 1, "device": "cpu", "progress": False, "report": False}
        mended = hp.repair(tmp_path / "data", model, cues=run, out=tmp_path / "mended", **options)
        assert mended.summary["repair"]["cues"][0]["cure"].startswith("Every image got the shading")

    # Where the kind is unknown, the run still draws, and its cue is refused.
    assert "light that falls off to one side" in run.write_report().read_text()
    with pytest.raises(UsageError, match="kind of cue that this version"):
        bias("unknown", cues=run)
