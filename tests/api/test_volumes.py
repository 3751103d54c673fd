"""Audits of volumes, and of a model with a second input, against a planted lesion."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from sample_volumes import AFFINE, LESION, LESION_MM, ORDERS, SHAPE, save_nifti, save_series, scan
from scipy import ndimage
from time_savers import no_charts, no_guesses  # noqa: F401
from volume_models import PLAIN, Finder

import heatproof as hp
from heatproof.pictures import LINE_COLOUR

nibabel = pytest.importorskip("nibabel")


def centre_in_mm(path):
    volume = nibabel.load(path)
    values = volume.get_fdata()
    return (volume.affine @ [*np.argwhere(values > 0.5).mean(0), 1])[:3]


@pytest.mark.parametrize("framing", [{}, {"spacing": (1.5, 1.2, 2), "size": (18, 24, 20)}])
def test_every_way_to_store_a_scan_gives_one_prediction_and_an_export_on_the_lesion(
    tmp_path, framing
):
    for order in ORDERS:
        save_nifti(tmp_path / "scans" / f"{order}.nii.gz", order=order)
    save_series(tmp_path / "scans" / "series")
    model = hp.Classifier(Finder(), **PLAIN | framing)
    run = hp.audit(
        tmp_path / "scans",
        model,
        only="explain",
        export=True,
        target="lesion",
        label_column="none",
        out=tmp_path / "run",
        **toy.QUIET,
    )
    confidence = run.table("predictions")["confidence"]
    assert len(confidence) == 49 and 0.55 < confidence[0] < 0.999
    assert np.ptp(confidence) < 1e-5
    exports = sorted((run.path / "exports/gradcam").iterdir())
    assert len(exports) == 49
    for path in exports:
        assert centre_in_mm(path) == pytest.approx(LESION_MM, abs=0.6), path.name
        if not path.name.startswith("series"):
            source, export = nibabel.load(tmp_path / "scans" / path.name), nibabel.load(path)
            assert export.shape == source.shape
            np.testing.assert_allclose(export.affine, source.affine, atol=1e-5)
    # The crop keeps 18 of 20 voxels from left to right.
    assert run.summary["explain"][0]["exports"]["unseen"] == pytest.approx(0.1 if framing else 0)


def test_an_overlay_says_its_method_and_class_and_shows_the_masks_outline(tmp_path):
    # Far from the lesion, so that no plane through the map's peak would cut it.
    mask = np.zeros(SHAPE, bool)
    mask[3:7, 14:20, 2:4] = True
    for name in ("masked", "bare"):
        save_nifti(tmp_path / f"scans/{name}.nii.gz", scan(len(name)))
    save_nifti(tmp_path / "masks/masked.nii.gz", mask)
    options = {"masks": tmp_path / "masks", "target": "lesion", "label_column": "none", **toy.QUIET}
    model = hp.Classifier(Finder(), **PLAIN | {"size": SHAPE})
    run = hp.audit(tmp_path / "scans", model, only="explain", out=tmp_path / "run", **options)
    bare, masked = (Image.open(run.path / file) for file in run.table("overlays")["file"])
    assert masked.info["Title"] == "Grad-CAM for lesion"
    lines = [(np.asarray(one) == LINE_COLOUR).all(-1) for one in (bare, masked)]
    assert not lines[0].any()
    # The mask is 6 mm along each side, so each plane has a square of one size.
    sides = [np.shape(lines[1][box]) for box in ndimage.find_objects(ndimage.label(lines[1])[0])]
    assert len(sides) == 3 and np.ptp(sides) <= 3


def test_without_an_orientation_the_axes_are_taken_as_stored(tmp_path):
    files = [save_nifti(tmp_path / f"{order}.nii", order=order) for order in ("RAS", "LPI")]
    model = hp.Classifier(Finder(), size=SHAPE)
    first, second = model.prepare(files)
    torch.testing.assert_close(first[0], torch.from_numpy(scan() / 1000).float())
    torch.testing.assert_close(second, first.flip(1, 2, 3))


@pytest.mark.parametrize("keyed", [False, True])
def test_a_monai_pipeline_prepares_the_volume_and_its_export_lies_on_the_lesion(tmp_path, keyed):
    steps = pytest.importorskip("monai.transforms")

    def step(name, **options):
        return getattr(steps, f"{name}d" if keyed else name)(
            **options, **{"keys": "scan"} if keyed else {}
        )

    pipeline = steps.Compose(
        [
            step("LoadImage", ensure_channel_first=True),
            step("Orientation", axcodes="SPL"),
            step("Spacing", pixdim=(2, 1, 1)),
            step("ScaleIntensity"),
            step("ResizeWithPadOrCrop", spatial_size=(20, 20, 28)),
        ]
    )
    file = save_nifti(tmp_path / "scans/one.nii.gz", order="PIR")
    model = hp.Classifier(Finder(), size=(20, 20, 28), transform=pipeline)
    run = hp.audit(
        file, model, only="explain", export=True, target=1, out=tmp_path / "run", **toy.QUIET
    )
    assert centre_in_mm(run.path / "exports/gradcam/one.nii.gz") == pytest.approx(
        LESION_MM, abs=0.6
    )


@pytest.mark.parametrize("affine", [None, AFFINE])
def test_a_transform_that_hides_where_it_moved_the_voxels_gets_no_export(tmp_path, affine):
    def mirrored(path):
        x = torch.from_numpy(nibabel.load(path).get_fdata() / 1000).flip(0)
        x.affine = affine
        return x

    model = hp.Classifier(Finder(), size=SHAPE, transform=mirrored)
    with pytest.raises(hp.HeatproofError, match=r"no map can be exported.*transform"):
        hp.audit(
            save_nifti(tmp_path / "one.nii"),
            model,
            only="explain",
            export=True,
            out=tmp_path / "run",
            **toy.QUIET,
        )


def test_an_export_of_a_picture_has_its_size_and_is_0_where_the_model_did_not_look(tmp_path):
    picture = np.full((60, 120, 3), 77, np.uint8)
    picture[10:26, 40:56, 0] = 255
    Image.fromarray(picture).save(tmp_path / "wide.png")
    model = toy.classifier(preprocess="crop")
    run = hp.audit(
        tmp_path / "wide.png",
        model,
        only="uncertainty",
        export=True,
        dropout=0.05,
        out=tmp_path / "run",
        **toy.QUIET,
    )
    for kind in ("gradcam", "gradcam-consensus"):
        levels = np.asarray(Image.open(run.path / f"exports/{kind}/wide.png.png"))
        assert levels.shape == (60, 120) and not levels[:, :30].any() and not levels[:, 90:].any()
        assert np.argwhere(levels > 128).mean(0) == pytest.approx((17.5, 47.5), abs=3)
    regions = np.asarray(Image.open(run.path / "exports/gradcam-uncertainty/wide.png.png"))
    assert set(np.unique(regions)) == {0, 1} and regions[5:31, 35:61].sum() > 0.9 * regions.sum()
    assert run.summary["explain"][0]["exports"]["unseen"] == pytest.approx(
        1 - 53**2 / 7200, abs=0.02
    )


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Every other scan has a lesion, somewhere. `age` tells the label; `noise` does not."""
    root, random, rows = tmp_path_factory.mktemp("cohort"), np.random.default_rng(0), []
    for number in range(48):
        lesion = np.roll(LESION, random.integers([-9, 0, -5], [1, 10, 1]), (0, 1, 2)) & bool(
            number % 2
        )
        save_nifti(root / f"scans/{number}.nii.gz", scan(number, lesion), ORDERS[number])
        save_nifti(root / f"masks/{number}.nii.gz", lesion, ORDERS[-number])
        rows.append(
            (
                f"scans/{number}.nii.gz",
                PLAIN["classes"][number % 2],
                40 + 30 * (number % 2),
                random.normal(),
            )
        )
    pd.DataFrame(rows, columns=["image", "label", "age", "noise"]).to_csv(
        root / "labels.csv", index=False
    )
    return root


@pytest.mark.usefixtures("reading_threads")
def test_the_analyses_find_a_lesion_in_volumes(cohort, tmp_path):
    options = {
        "masks": cohort / "masks",
        "mosaics_per_class": 6,
        "negative_class": "clear",
        "passes": 3,
    }
    run = hp.audit(
        cohort / "labels.csv",
        hp.Classifier(Finder(), **PLAIN),
        out=tmp_path,
        intensity_range=(0, 1000),
        only=["check", "evaluate", "focus", "uncertainty"],
        dropout=0.05,
        progress=False,
        **options,
    )
    summary = run.summary
    assert summary["classification"]["accuracy"] == 1 and not summary["skipped"]
    assert summary["focus"][0]["mean"] > 0.99
    control, gradcam = summary["localisation"]
    assert gradcam["pointing"]["mean"] == 1 > control["pointing"]["mean"]
    assert summary["uncertainty"][0]["on_masks"]["consensus"] > 0.8
    assert "three planes" in (tmp_path / "report.html").read_text()
    assert hp.review(run, out=tmp_path / "review").table("review")["picture"].notna().all()


class WithValues(Finder):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, x, values):
        push = self.weight * (values[:, :1] - 55) / 15
        return super().forward(x) + torch.cat([-push, push], 1)


@pytest.mark.parametrize(("weight", "status"), [(0.1, "info"), (8, "warning")])
def test_a_model_that_leans_on_its_values_is_told_from_one_that_reads_the_image(
    cohort, tmp_path, weight, status
):
    from heatproof.api.reporting import first_screen
    from heatproof.store.folder import RunFolder

    model = hp.Classifier(WithValues(weight), **PLAIN)
    run = hp.audit(
        cohort / "labels.csv",
        model,
        inputs=["age", "noise"],
        intensity_range=(0, 1000),
        out=tmp_path,
        only=["focus", "uncertainty"],
        mosaics_per_class=4,
        dropout=0.05,
        passes=2,
        limit=24,
        **toy.QUIET,
    )
    answer = next(a for a in first_screen(RunFolder(tmp_path)) if "Another case's image" in a.text)
    assert answer.status == status
    needless = "inputs" if status == "info" else "image"
    assert run.summary["reliance"][needless]["accuracy"] == 1
    assert (
        run.summary["reliance"][{"inputs": "image", "image": "inputs"}[needless]]["accuracy"] < 0.7
    )
    # Each case was predicted with its own values.
    rows = run.table("predictions").query("label == 'clear'")
    expected = torch.tensor([1.0 + weight, -1 - weight]).softmax(0)[0].item()
    assert rows["confidence"].tolist() == pytest.approx([expected] * len(rows), abs=1e-5)


def test_a_monai_network_is_trained_and_its_folder_keeps_how_it_was_fed(cohort, tmp_path):
    pytest.importorskip("monai")
    name = "monai:DenseNet(init_features=8,growth_rate=4,block_config=(1,))"
    feeding = {"orientation": "RAS", "intensity_range": (0, 1000), "size": "16x20x12"}
    folder = hp.train(
        cohort / "labels.csv",
        name,
        epochs=12,
        learning_rate=0.02,
        out=tmp_path / "model",
        progress=False,
        **feeding,
    )
    description = json.loads((folder / "model.json").read_text())
    assert (description["version"], description["arguments"]["growth_rate"]) == (3, 4)
    run = hp.audit(
        cohort / "labels.csv",
        folder,
        only="evaluate",
        split="all",
        out=tmp_path / "run",
        **toy.QUIET,
    )
    assert run.summary["classification"]["accuracy"] > 0.9
    # Without the window, a scan with no lesion would be stretched to 1.
    assert hp.load_model(folder).prepare([cohort / "scans/0.nii.gz"]).max() <= 0.4
