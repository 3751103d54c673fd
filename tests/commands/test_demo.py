import numpy as np
import pytest
import torch

import heatproof as hp
from heatproof.commands.demo import MARKED_CLASS, SIZE, demo
from heatproof.data.phantoms import draw_phantom, write_phantoms


def test_the_demo_learns_lesions_and_marker_and_finds_the_marker(tmp_path):
    run = demo(tmp_path, progress=False)
    assert (run.path / "report.html").is_file()
    model = hp.load_model(tmp_path / "model")

    def chance(of, label, marked):
        scans = [draw_phantom(label, seed, size=SIZE, marked=marked).image for seed in range(30)]
        x = model.prepare([torch.from_numpy(scan)[None] / 255 for scan in scans])
        return model.predict(x)[:, model.classes.index(of)].mean()

    for label in ("cyst", "healthy", "ring"):
        assert chance(label, label, marked=False) > 0.7
    assert chance(MARKED_CLASS, "healthy", True) > chance(MARKED_CLASS, "healthy", False) + 0.3
    assert run.summary["localisation"]

    top = run.summary["bias"][0]
    assert top["confirmed"]
    assert top["target"] == MARKED_CLASS
    patches = run.table("bias_patches").query("finding == 1")
    on_marker = []
    for patch in patches.itertuples():
        # The marker is the only pure white that lies in a corner.
        scan = hp.read_image(tmp_path / "phantoms" / patch.id)[0].numpy()
        corners = np.abs(np.arange(SIZE) - SIZE / 2) > 0.3 * SIZE
        marker = (scan == 1) & np.outer(corners, corners)
        box = marker[patch.top : patch.top + patch.height, patch.left : patch.left + patch.width]
        on_marker.append(box.sum() > marker.sum() / 2)
    assert np.mean(on_marker) >= 0.7

    assert demo(tmp_path, progress=False).summary["bias"] == run.summary["bias"]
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
