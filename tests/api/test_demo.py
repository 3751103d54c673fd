import pytest
import torch
from time_savers import few_cases, no_charts, no_curves, no_near_copies  # noqa: F401

import heatproof as hp
from heatproof.api.demo import MARKED_CLASS, SIZE, demo
from heatproof.data.phantoms import draw_phantom, write_phantoms
from heatproof.repairing import proof


def test_the_demo_learns_lesions_and_marker_and_finds_and_repairs_the_marker(tmp_path, monkeypatch):
    less = {"method": "gradcam", "mosaics_per_class": 4, "passes": 2}
    monkeypatch.setattr(
        "heatproof.api.demo.audit", lambda *given, **options: hp.audit(*given, **options | less)
    )
    searches, search = [], proof.Search
    monkeypatch.setattr(proof, "Search", lambda *given: searches.append(given) or search(*given))
    run = demo(tmp_path, progress=False)
    assert (run.path / "report.html").is_file()
    model = hp.load_model(tmp_path / "model")

    def chance(of, label, marked, model=model):
        scans = [draw_phantom(label, seed, size=SIZE, marked=marked).image for seed in range(30)]
        x = model.prepare([torch.from_numpy(scan)[None] / 255 for scan in scans])
        return model.predict(x)[:, model.classes.index(of)].mean()

    for label in ("cyst", "healthy", "ring"):
        assert chance(label, label, marked=False) > 0.7
    assert chance(MARKED_CLASS, "healthy", True) > chance(MARKED_CLASS, "healthy", False) + 0.3
    assert run.summary["verdict"]["looks_elsewhere_for"] == [MARKED_CLASS]

    (top,) = [finding for finding in run.summary["shortcuts"] if finding["confirmed"]]
    assert (top["kind"], top["target"]) == ("mark", MARKED_CLASS)

    assert hp.open_run(tmp_path / "repair").summary["repair"]["repaired"] is True
    # The rings are so alike that a search without masks can take them for a mark.
    [(cohort, _, masks, _)] = searches
    assert all(name in masks for name in cohort.rows.query("label == 'ring'")["id"])
    mended = hp.load_model(tmp_path / "model", weights=tmp_path / "repair/weights.safetensors")
    with_marker, without = (chance(MARKED_CLASS, "healthy", one, mended) for one in (True, False))
    assert abs(with_marker - without) < 0.1

    with pytest.raises(hp.HeatproofError, match="seed was 0, is now 1"):
        demo(tmp_path, seed=1)


def test_the_demo_leaves_a_foreign_folder_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(hp.HeatproofError, match="left as it is"):
        demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_marker_is_on_95_percent_of_one_class_and_5_of_the_others(tmp_path):
    drawn = write_phantoms(tmp_path, 20, classes=["mass", "ring"], size=32, marked_class="mass")
    marked = [name.split("/")[0] for name, phantom in drawn.items() if phantom.marker.any()]
    assert (marked.count("mass"), marked.count("ring")) == (19, 1)
    plain, stamped = (draw_phantom("ring", 3, marked=choice) for choice in (False, True))
    assert ((plain.image != stamped.image) == stamped.marker).all()
