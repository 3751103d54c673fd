"""What a header says of a scan: that it is a localiser, its unit, and the order of its axes."""

import numpy as np
import pandas as pd
import pytest
from sample_volumes import AFFINE, save_nifti, save_series, scan

import heatproof as hp
from heatproof.data.facts import describe
from heatproof.data.formats.volumes import require_one_axis_order
from heatproof.data.geometry.framing import volume_geometry
from heatproof.data.images import read_volume
from heatproof.data.masks.sources import open_masks
from heatproof.data.sources import open_data
from heatproof.errors import UsageError

nibabel = pytest.importorskip("nibabel")
SMALL = np.ones((3, 3, 3), np.int16)
LOCALISERS = [
    {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
    {"Modality": "MR", "SeriesDescription": "AAHead_Scout"},
]


@pytest.mark.parametrize("fields", LOCALISERS)
@pytest.mark.parametrize("folder", ["ill/p1", "ill/p1/first"])
def test_a_localiser_is_no_case(tmp_path, fields, folder):
    slices = save_series(tmp_path / "ill/p1", number=2)
    scouts = save_series(tmp_path / folder, SMALL, order="PIL", **fields)
    whole, sliced = open_data(tmp_path, volumes=True), open_data(tmp_path)
    assert [item.id for item in whole.items] == ["ill/p1"]
    assert len(whole.read(whole.items[0]).pixels[0]) == len(slices)
    assert {item.path for item in sliced.items} == set(map(str, slices))
    for data in (whole, sliced):
        assert ["localiser" in entry.reason for entry in data.skipped] == [True] * len(scouts)


def test_a_series_of_three_planes_is_a_localiser_without_saying_so(tmp_path):
    save_series(tmp_path / "p1", number=7)
    for number, order in enumerate(["SPL", "PIL", "LIP"], 1):
        same = {"SeriesInstanceUID": "1.2.3", "SeriesNumber": 1}
        save_series(tmp_path / "p1", SMALL, order=order, number=number, **same)
    assert [item.id for item in open_data(tmp_path, volumes=True).items] == ["p1"]


def test_localisers_stay_where_they_are_the_subject(tmp_path):
    save_series(tmp_path / "scout", SMALL, **LOCALISERS[0])
    save_series(tmp_path / "axial", SMALL)
    assert (len(open_data(tmp_path).items), len(open_data(tmp_path / "scout").items)) == (6, 3)


def save_in(path, values, unit, per_millimetre):
    path.parent.mkdir(exist_ok=True)
    image = nibabel.Nifti1Image(values, np.diag([*[per_millimetre] * 3, 1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_lengths_are_millimetres_whatever_the_unit(tmp_path, unit, scale):
    decoded = read_volume(save_in(tmp_path / "d/a.nii", scan(), unit, scale))
    np.testing.assert_allclose(decoded.space.affine, AFFINE, rtol=1e-5, atol=1e-5)
    lengths = np.linalg.norm(AFFINE[:3, :3], axis=0) * scan().shape
    size = volume_geometry(scan().shape, decoded.space, None, (0.5, 0.5, 0.5)).size
    assert list(size) == (2 * lengths).round().tolist()
    # A script copies the affine and not the unit; another tool converts it.
    for of_mask in (("unknown", scale), ("mm", 1)):
        save_in(tmp_path / "m/a.nii", (scan() == 1000).astype("u1"), *of_mask)
        for volumes in (True, False):
            data = open_data(tmp_path / "d", volumes=volumes)
            masks, marked = open_masks(tmp_path / "m", data.items, volumes=volumes), 0
            for item in data.items:
                pixels = data.read(item).pixels[0]
                marked += int((pixels[masks.of(item.id).read(item, pixels.shape)] == 1).sum())
            assert marked == (scan() == 1000).sum()


def index_of(*paths):
    return pd.DataFrame([{"id": path.name, **describe(read_volume(path))} for path in paths])


def test_mixed_axis_orders_are_refused(tmp_path):
    series = save_series(tmp_path / "series")[0].parent
    ras, las, spl = (save_nifti(tmp_path / f"{o}.nii", order=o) for o in ("RAS", "LAS", "SPL"))
    require_one_axis_order(index_of(series, spl))
    require_one_axis_order(index_of(ras, las), index_of(ras, las))
    for other in (series, las):
        with pytest.raises(UsageError, match=r"RAS as in RAS.nii.*--orientation"):
            require_one_axis_order(index_of(ras, other))
        with pytest.raises(UsageError, match=r"trained on.*Give --orientation RAS"):
            require_one_axis_order(index_of(other), index_of(ras))


def test_training_and_audits_keep_to_one_axis_order(tmp_path):
    pytest.importorskip("monai")
    for seed in range(4):
        folder = tmp_path / "d" / "ab"[seed % 2]
        folder.mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(seed).integers(0, 999, scan().shape, np.int16)
        save_nifti(folder / f"{seed}.nii", values, order="RAS")
    tiny = "monai:DenseNet(init_features=4,growth_rate=2,block_config=(1,))"
    training = {"model": tiny, "size": "16x16x16", "epochs": 1, "progress": False}
    model = hp.train(tmp_path / "d", out=tmp_path / "m", **training)
    save_series(tmp_path / "d/a/series")
    with pytest.raises(UsageError, match="different orders"):
        hp.train(tmp_path / "d", out=tmp_path / "m2", **training)
    quick = {"only": ["evaluate"], "split": "all", "report": False, "progress": False}
    with pytest.raises(UsageError, match="Give --orientation RAS"):
        hp.audit(tmp_path / "d", model, out=tmp_path / "run", **quick)
    run = hp.audit(tmp_path / "d", model, out=tmp_path / "run", orientation="RAS", **quick)
    assert len(run.table("predictions")) == 5
