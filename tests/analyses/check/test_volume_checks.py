"""Copies and telling metadata among volumes."""

import numpy as np
import pandas as pd
import pytest
import torch
from sample_volumes import LESION, ORDERS, reordered, scan
from scipy.ndimage import gaussian_filter, zoom

from heatproof.analyses.check.work import check_data
from heatproof.data.copies.related import relate
from heatproof.data.facts import describe
from heatproof.data.geometry.space import Space
from heatproof.data.images import Decoded, pixel_hash, read_volume

CHANGES = {
    "another axis order": lambda values, _: values.transpose(2, 0, 1)[::-1],
    "enlarged by half": lambda values, _: zoom(
        values, 1.5, order=1, grid_mode=True, mode="nearest"
    ),
    "shrunk to 70%": lambda values, _: zoom(values, 0.7, order=1, grid_mode=True, mode="nearest"),
    "corners kept, 130%": lambda values, _: zoom(values, 1.3, order=1),
    "rounded to bytes": lambda values, _: np.rint(values * 255),
    "1% noise": lambda values, random: values + random.normal(0, 0.01, values.shape),
}


def row(name, values, label=None, space=None):
    unit = torch.tensor((values - values.min()) / np.ptp(values), dtype=torch.float32)
    facts = describe(Decoded(unit.reshape(-1, *unit.shape[-3:]).numpy(), "NIfTI", "F", space=space))
    return {"id": name, "label": label, "split": None, "group": None, **facts}


def smooth(seed, shape=(30, 36, 24)):
    return gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)


def sets(rows):
    return relate(pd.DataFrame(rows))["copy_set"].to_numpy()


def test_all_axis_orders_are_copies_and_other_scans_are_not():
    rows = [row(order, reordered(scan(), order)[0]) for order in ORDERS]
    others = [scan(1), scan(0, np.roll(LESION, 5, axis=1)), scan(0, LESION & False)]
    found = sets(rows + [row(f"other {n}", values) for n, values in enumerate(others)])
    assert len(set(found[:48])) == 1
    assert len(set(found)) == 4


@pytest.mark.parametrize("change", [name for name in CHANGES if "corners" not in name])
def test_changed_copies_are_near_copies(change):
    rows = [row(f"{seed}", smooth(seed)) for seed in range(10)]
    unit = (smooth(3) - smooth(3).min()) / np.ptp(smooth(3))
    found = sets([*rows, row("copy", CHANGES[change](unit, np.random.default_rng(0)))])
    assert (found[10], len(set(found))) == (found[3], 10)


def test_facts_of_any_number_of_channels():
    pixels = torch.rand(5, 6, 8, 10, generator=torch.Generator().manual_seed(0))
    facts = describe(Decoded(pixels.numpy(), "NIfTI", "F", space=Space.spaced((3, 1, 2))))
    assert [facts[side] for side in ("depth", "height", "width")] == [6, 8, 10]
    assert [facts[f"spacing_{side}"] for side in ("depth", "height", "width")] == [3, 1, 2]
    assert facts["brightness"] == pytest.approx(float(pixels.mean()))
    assert facts["pixel_hash"] == pixel_hash(pixels)
    assert facts["space"] != describe(Decoded(pixels.numpy(), "NIfTI", "F"))["space"]
    flat = describe(Decoded(pixels[:, 0].numpy(), "NumPy", "float32"))
    assert flat["brightness"] == pytest.approx(float(pixels[:, 0].mean()))
    assert not {"depth", "space"} & flat.keys()


@pytest.mark.parametrize("feature", ["depth", "spacing"])
def test_depth_or_spacing_tells_the_class(feature):
    rows = []
    for seed in range(60):
        ill = seed % 2
        values = smooth(seed, (8 + ill * (feature == "depth"), 8, 8))
        space = Space.spaced((1 + ill, 1, 1)) if feature == "spacing" else None
        rows.append(row(f"{seed}", values, f"c{ill}", space))
    check, _, _ = check_data(pd.DataFrame(rows), seed=0)
    assert [record.feature for record in check.metadata if record.level] == [feature]
    assert feature in check.findings[0].text


def test_real_volumes(real_data):
    files = sorted((real_data / "hippocampus/images").glob("*.nii.gz"))
    volumes = [read_volume(file).pixels[0].numpy() for file in files]
    rows = [row(file.name, values) for file, values in zip(files, volumes, strict=True)]
    assert len(set(sets(rows))) == len(files) == 260
    random, counts = np.random.default_rng(0), {}
    for name, change in CHANGES.items():
        found = sets(rows + [row(f"{n}", change(volumes[n], random)) for n in range(50)])
        counts[name] = int((found[:50] == found[260:]).sum())
        assert len(set(found[:260])) == 260
    print(counts)
    assert min(counts.values()) >= 45
