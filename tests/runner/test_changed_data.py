"""When a file that results rest on changes, they go; when an image goes, so do its pictures."""

import io
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import toy
from PIL import Image
from time_savers import no_charts, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.store.parts import MADE_FROM, Parts

GONE = "red/0-001.png"
SMALL = {"passes": 2, "dropout": 0.05, "mosaics_per_class": 4, **QUIET}


@pytest.fixture
def data(tmp_path):
    return toy.write(tmp_path / "images", 5, masks=tmp_path / "masks")


@pytest.fixture
def table(data):
    names = sorted(path.relative_to(data).as_posix() for path in data.glob("*/*.png"))
    labels = [name.partition("/")[0] for name in names]
    return pd.DataFrame({"image": names, "label": labels, "age": 50, "fold": np.arange(15) % 2})


def audit(data, only, model=None, **options):
    out = (data if data.is_dir() else data.parent).parent / "run"
    return hp.audit(data, model or toy.classifier(), out=out, only=only, **SMALL | options)


def saved(table, data):
    table.to_csv(data / "labels.csv", index=False)
    return data / "labels.csv"


class WithAge(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = toy.build()

    def forward(self, x, age):
        return self.inner(x) + (age[:, :1] - 50) * torch.tensor([9.0, 0, 0])


def test_edited_inputs_end_the_evaluation_that_had_the_old_ones(data, table):
    options = {"model": toy.classifier(WithAge()), "inputs": ["age"]}
    audit(saved(table, data), "evaluate", **options)
    assert audit(saved(table, data), "explain", **options).summary["evaluate"]
    run = audit(saved(table.assign(age=90), data), "explain", **options)
    assert run.summary["classification"]["accuracy"] == pytest.approx(1 / 3)
    assert run.summary["evaluate"] is None
    assert not list(run.path.glob("paper/performance*"))


def test_edited_folds_end_the_evaluation_and_the_copy_of_the_labels(data, table, tmp_path):
    torch.save(toy.build().state_dict(), weights := tmp_path / "a.pt")
    options = {"model": toy.MODEL, **toy.OPTIONS}
    audit(saved(table, data), ["check", "evaluate"], weights=[weights, weights], **options)
    run = audit(
        saved(table.assign(fold=1 - table["fold"]), data), "explain", weights=weights, **options
    )
    assert (run.summary["evaluate"], run.summary["check"]) == (None, None)


def test_an_edited_label_of_the_second_finding_ends_the_evaluation(data, table):
    table = table[["image"]].assign(**{c: (table["label"] == c).astype(int) for c in toy.CLASSES})
    options = {"output": ["red", "blue"]}
    audit(saved(table, data), "evaluate", **options)
    assert audit(saved(table, data), "explain", **options).summary["evaluate"]
    table.loc[0, "blue"] ^= 1
    assert audit(saved(table, data), "explain", **options).summary["evaluate"] is None


def test_masks_count_by_their_content_even_if_they_are_not_given_again(data, tmp_path):
    audit(data, "focus", masks=tmp_path / "masks")
    shutil.copytree(tmp_path / "masks", tmp_path / "copy")
    assert audit(data, "explain", masks=tmp_path / "copy").summary["localisation"]
    shutil.copy(tmp_path / "masks/red/0-000.png", tmp_path / "masks" / GONE)
    assert audit(data, "explain").summary["localisation"] is None


def test_another_spacing_in_a_header_ends_what_rested_on_it(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    volumes = np.random.default_rng(0).random((4, 8, 8, 8), np.float32)

    def write(number, spacing):
        path = tmp_path / f"scans/{'ab'[number % 2]}/{number}.nii"
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(volumes[number], np.diag([1, 1, spacing, 1])), path)

    for number in range(4):
        write(number, 1)
    layers = (
        torch.nn.Conv3d(1, 2, 3, padding=1),
        torch.nn.AdaptiveAvgPool3d(1),
        torch.nn.Flatten(),
    )
    net = torch.nn.Sequential(*layers, torch.nn.Linear(2, 2))
    model = hp.Classifier(net, classes=["a", "b"], size=(8, 8, 8), mean=0, std=1)
    audit(tmp_path / "scans", "check", model)
    write(0, 1)
    assert audit(tmp_path / "scans", "evaluate", model).summary["check"]
    write(0, 3)
    assert audit(tmp_path / "scans", "evaluate", model).summary["check"] is None


def stored_pictures(folder):
    """Every array and run of bytes in the folder's records and albums, and every other file."""
    found = set()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".parquet":
            cells = (cell for row in pq.read_table(path).to_pylist() for cell in row.items())
            for name, cell in ((name, cell) for name, cell in cells if isinstance(cell, bytes)):
                found.add(
                    np.load(io.BytesIO(cell)).tobytes() if name.startswith("array:") else cell
                )
        elif path.suffix == ".npz":
            with np.load(path) as arrays:
                found |= {array.tobytes() for array in arrays.values()}
        elif path.suffix == ".png":
            found.add(path.read_bytes())
    return found


def jpegs(row):
    arrays = (cell for name, cell in row.items() if name.startswith("array:") and cell)
    return {np.load(io.BytesIO(cell)).tobytes() for cell in arrays}


def sources(folder):
    parts = folder.rglob("parts/*/*.parquet")
    rows = (row for path in parts for row in pq.read_table(path)[MADE_FROM].to_pylist())
    return Counter(name for row in rows for _, name in row)


@pytest.mark.parametrize("change", ["removed", "blacked out"])
def test_no_picture_of_an_image_outlasts_it_and_the_rest_is_reused(
    data, tmp_path, monkeypatch, change
):
    only = ["check", "explain", "focus", "uncertainty"]
    options = {"export": True, "save_mosaics": True, "npz": True}
    first = audit(data, only, **options)
    for more in ({"pages": True}, {"no_images": True}, {"path": first.path / "sent/all.html"}):
        first.write_report(**more)
    shutil.copy(first.path / "report.html", first.path / "mine.html")
    before = stored_pictures(first.path)
    Image.new("RGB", (32, 32)).save(data / GONE) if change != "removed" else (data / GONE).unlink()

    computed, add = Counter(), Parts.add
    with monkeypatch.context() as patch:
        patch.setattr(
            Parts, "add", lambda p, new: computed.update({p._name: len(new)}) or add(p, new)
        )
        hp.audit(data, out=first.path, **QUIET)
        left = stored_pictures(first.path)
        run = audit(data, only, **options)
    new = int(change != "removed")
    assert [computed[f"parts/{s}"] for s in ("index", "predict", "explain", "sample")] == [new] * 4
    fresh = hp.audit(data, toy.classifier(), out=tmp_path / "fresh", only=only, **SMALL | options)
    # Mosaics of other images are dealt afresh, so their records may stay; they hold no pixels.
    of_it = {one for one in before - stored_pictures(fresh.path) if one[:2] == b"\xff\xd8"}
    # Other images may have become the typical ones, and the earlier ones' pictures may stay.
    others = pq.read_table(sorted(run.path.glob("parts/examples/*.parquet"))).to_pylist()
    of_it -= {cell for row in others if GONE not in str(row[MADE_FROM]) for cell in jpegs(row)}
    assert of_it
    assert not of_it & (left | stored_pictures(run.path))
    assert sources(run.path)[GONE] == sources(fresh.path)[GONE]
    assert [path.name for path in run.path.rglob("*.html")] == ["mine.html"]
    assert bool(list(run.path.rglob(f"{GONE}*"))) == bool(new)


def test_runs_of_single_outputs_stay_until_an_image_goes(data, table):
    table = table[["image"]].assign(**{c: (table["label"] == c).astype(int) for c in toy.CLASSES})
    options = {"output": ["red", "blue"]}
    first = audit(saved(table, data), "explain", **options)
    run = audit(saved(table, data), "evaluate", **options)
    assert run.summary["outputs"] == first.summary["outputs"] != {}
    assert sources(run.path / "outputs")[GONE]
    run = audit(saved(table[table["image"] != GONE], data), "evaluate", **options)
    assert run.summary["outputs"] == {}
    assert not sources(run.path)[GONE]
    assert sources(run.path / "outputs")["red/0-000.png"]
    assert not [path for path in run.path.glob("outputs/**/*") if path.suffix in (".png", ".npz")]


def test_records_of_an_earlier_release_go_with_the_results_that_cite_them(tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2/audit", tmp_path / "run")
    theirs = set(old.glob("parts/*/*.parquet"))
    assert theirs
    images = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/images", tmp_path / "i")
    next(images.rglob("*.png")).unlink()
    hp.audit(images, out=old, limit=6, **QUIET)
    assert not theirs & set(old.glob("parts/*/*.parquet"))
