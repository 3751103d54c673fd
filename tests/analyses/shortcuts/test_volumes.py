"""Shortcuts and repair on volumes, on several channels, and with a second input."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from planted_scans import CLASSES, QUIET
from planted_volumes import (
    AS_STORED,
    MARKS,
    READING,
    SIZE,
    Net,
    Reader,
    draw,
    taught,
    true_effect,
    write,
)
from safetensors.torch import load_file
from scipy import ndimage
from torch import nn

import heatproof as hp
from heatproof.analyses.shortcuts.cues import framing
from heatproof.analyses.shortcuts.cues.cue import Scan, Side
from heatproof.analyses.shortcuts.cues.mark_search import find_marks
from heatproof.analyses.shortcuts.cues.marks import Erase
from heatproof.errors import UsageError
from heatproof.spatial import warp
from heatproof.store.folder import RunFolder


def bias(data, module, out, **options):
    return hp.audit(
        data, hp.Classifier(module, **READING), only="bias", out=out, **QUIET | AS_STORED | options
    )


def confirmed(run):
    return [finding for finding in run.summary["shortcuts"] if finding["confirmed"]]


def transfer_alone():
    """The search for content would double the time."""
    return mock.patch("heatproof.analyses.shortcuts.content.search.propose", lambda *_: None)


@pytest.fixture(scope="module")
def fooled(tmp_path_factory):
    """A network that was taught the cube alone, and the run that confirms it."""
    root = tmp_path_factory.mktemp("fooled")
    write(root / "data/train", ["cube"], seed=1)
    write(root / "data/val", ["cube"], seed=2, count=36)
    net = taught(lambda n: n // 2 % 2, lambda n: ["cube"] * (n % 2))
    with transfer_alone():
        return root, net, bias(root / "data", net, root / "run", target="lesion")


@pytest.mark.parametrize(("mark", "channels"), [("rod", 1), ("slice", 4), ("slices", 1), (None, 2)])
def test_a_mark_of_any_shape_is_found_whole_and_a_lesion_is_none(mark, channels):
    targets, sources = (
        [
            Scan.of(str(n), torch.from_numpy(draw([ill, n], ill, [mark] * ill, channels)))
            for n in range(30)
        ]
        for ill in (1, 0)
    )
    maps = {scan.name: torch.ones(1, 4, 4, 4) for scan in targets[:12]}
    found = find_marks(Side(targets[:12], sources[:12]), Side(targets[12:], sources[12:]), maps)
    assert len(found) == bool(mark)
    for one in found:
        region = one.region(targets[20])
        assert region[MARKS[mark]].all() and region.float().mean() < 0.1


def test_erasing_in_a_box_equals_erasing_in_the_whole_volume():
    volume, where = draw(0, True, channels=2), MARKS["cube"] | np.roll(MARKS["slice"], 3, 2)
    nearest = ndimage.distance_transform_edt(where, return_distances=False, return_indices=True)
    filled = ndimage.gaussian_filter(
        volume[(slice(None), *nearest)], (0, 1.5, 1.5, 1.5), mode="nearest"
    )
    erased = Erase(where)(torch.from_numpy(volume)).numpy()
    assert erased == pytest.approx(np.where(where, filled, volume), abs=1e-6)


def test_posing_a_volume_axis_by_axis_equals_warping_it():
    template, ground = torch.from_numpy(draw(0, True))[:, 4:9, 8:14, 8:15], torch.tensor(0.2)
    scales, shifts = framing._poses(3)[:50].chunk(2, 1)
    warped = warp(template.expand(50, *template.shape), scales.exp(), shifts, ground)
    torch.testing.assert_close(framing._posed(template, ground)[:50], warped)


def test_a_planted_mark_is_found_and_pictured_where_it_lies(fooled):
    _, net, run = fooled
    (finding,) = confirmed(run)
    assert (finding["kind"], finding["target"]) == ("mark", "lesion")
    assert finding["effect"] == pytest.approx(true_effect(net, "cube"), abs=0.1)
    arrays = RunFolder(run.path).arrays(f"pictures/bias/{finding['picture']}")
    plain, marked, control = (arrays["case"][..., 0] == 255).sum((1, 2))
    # The cube is 4 voxels wide in each of three planes, and a voxel takes about 5 pixels.
    assert marked > 3 * 14**2 and plain == control == 0
    for picture, outline in zip(arrays["carriers"], arrays["outlines"], strict=True):
        assert (picture[ndimage.binary_fill_holes(outline), 0] == 255).sum() > 3 * 14**2
    assert "shortcut-1-case" in run.figures


def test_a_sound_model_raises_no_alarm_and_its_content_is_the_lesion(tmp_path):
    data = write(tmp_path / "data")
    for path in sorted(data.glob("healthy/*.npy"))[:12]:  # look-alikes, for the content search
        np.save(path, (np.load(path) + draw(int(path.stem), True)[0]) / 2)
    run = bias(data, taught(lambda n: n % 2, lambda n: ()), tmp_path / "run", target="lesion")
    assert not confirmed(run)
    assert run.summary["bias"][0]["effect"] > 0
    boxes = run.table("bias_patches").query("finding == 1")
    starts, sides = (
        boxes[names].to_numpy(float)
        for names in (["front", "top", "left"], ["depth", "height", "width"])
    )
    assert np.median((starts + sides / 2) / SIZE, axis=0) == pytest.approx([0.5] * 3, abs=0.2)
    assert "shortcut-1-patches" in run.figures


@pytest.mark.parametrize(
    ("kind", "channels"), [("margin", 1), ("tone", 4), ("texture", 2), ("framing", 1)]
)
@transfer_alone()
def test_a_cue_is_one_finding_of_its_own_kind(tmp_path, monkeypatch, kind, channels):
    # As with large volumes, only a few swaps are held at a time.
    monkeypatch.setattr("heatproof.analyses.shortcuts.swaps.PILE_BYTES", 2**20)
    data = write(tmp_path / "data", [kind], channels=channels)
    run = bias(data, Reader(kind, channels), tmp_path / "run", target="lesion")
    (finding,) = confirmed(run)
    assert finding["kind"] == kind
    assert finding["effect"] == pytest.approx(true_effect(Reader(kind), kind), abs=0.3)


def test_the_mark_is_trained_out(fooled, tmp_path, without_a_new_search):
    root, net, run = fooled
    options = {"epochs": 17, "learning_rate": 0.03, "device": "cpu", "progress": False} | AS_STORED
    mended = hp.repair(
        root / "data", hp.Classifier(net, **READING), cues=run, out=tmp_path, **options
    )
    again = Net().eval()
    again.load_state_dict(load_file(mended.path / "weights.safetensors"))
    assert abs(true_effect(again, "cube")) < 0.1 < 0.8 < true_effect(net, "cube")
    assert mended.summary["repair"]["repaired"] is True
    assert "cue-1-after" in mended.figures


def test_a_users_patch_is_a_box_of_a_volume(fooled, tmp_path):
    root, net, _ = fooled
    (tmp_path / "box").mkdir()
    np.save(tmp_path / "box/cube.npy", draw(0, False, ["cube"])[0, 2:8, :6, :6])
    options = {"patches": tmp_path / "box", "target": "lesion"}
    (finding,) = confirmed(bias(root / "data", net, tmp_path / "run", **options))
    assert finding["placement"] == "found"
    assert finding["effect"] == pytest.approx(true_effect(net, "cube"), abs=0.1)
    np.save(tmp_path / "box/cube.npy", np.eye(6))
    with pytest.raises(UsageError, match="volume"):
        bias(root / "data", net, tmp_path / "flat", **options)


class Gated(nn.Module):
    """It reads the mark as strongly as its second input says, and notes those of its training."""

    def __init__(self):
        super().__init__()
        self.reader = Reader("mark")

    def forward(self, x, gate):
        if self.reader.gain.requires_grad and len(x) > 3:
            SEEN.append(gate.flatten())
        return self.reader(x) * gate


SEEN = []


@transfer_alone()
def test_a_receiver_keeps_its_own_second_input(fooled, tmp_path, without_a_new_search):
    files = sorted((fooled[0] / "data").glob("*/*/*.npy"))
    rows = pd.DataFrame({"image": files, "label": [file.parent.name for file in files]})
    rows["split"] = [file.parts[-3] for file in files]
    rows["gate"] = np.where(rows["label"] == CLASSES[1], 0.01, np.linspace(0.5, 1, len(rows)))
    rows.to_csv(tmp_path / "labels.csv", index=False)
    run = bias(
        tmp_path / "labels.csv", Gated(), tmp_path / "run", inputs="gate", target="lesion", limit=40
    )
    assert [(one["finding"], one["kind"]) for one in confirmed(run)] == [(1, "mark")]
    swaps = run.table("shortcut_swaps").query("finding == 1")
    gates = {
        "/".join(file.parts[-3:]): gate for file, gate in zip(files, rows["gate"], strict=True)
    }
    own = torch.tensor([gates["/".join(name.split("/")[-3:])] for name in swaps["id"]])
    logit = Reader("mark")(torch.from_numpy(draw(0, False, ["cube"]))[None])[0, 1].detach()
    assert swaps["with_cue"].to_numpy() == pytest.approx((logit * own).sigmoid().numpy(), abs=1e-4)

    model, options = (
        hp.Classifier(Gated(), **READING),
        {"inputs": "gate", "epochs": 1, "limit": 24} | QUIET | AS_STORED,
    )
    del options["preset"]
    mended = hp.repair(tmp_path / "labels.csv", model, cues=run, out=tmp_path / "mended", **options)
    assert mended.summary["repair"]["repaired"] is False
    seen, trained = torch.cat(SEEN).unique(), rows["gate"][rows["split"] == "train"]
    # One value for all with a lesion, and one for each of the others.
    assert len(seen) == 1 + 12 and np.isin(seen, trained.to_numpy(np.float32)).all()
