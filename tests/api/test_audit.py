import shutil

import architectures
import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from time_savers import few_cases, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.stability import stages as stability


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("toy")
    return toy.write(root / "images", hard=3, masks=root / "masks")


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("few"), 4, hard=3)


def noise(network, x, target):
    return torch.rand(len(x), *x.shape[-2:])


def edges(network, x, target):
    return (x - x.roll(1, -1)).abs().sum(1) + (x - x.roll(1, -2)).abs().sum(1)


@pytest.fixture(scope="module")
def rated(data):
    options = {"only": "focus", "mosaics_per_class": 18, "masks": data.parent / "masks"}
    methods = ["gradcam", noise, edges]
    out = data.parent / "rated"
    return hp.audit(data, toy.classifier(), out=out, method=methods, **options, **QUIET)


def test_the_verdict_calls_out_noise_and_edges(rated):
    verdict = rated.summary["verdict"]
    judged = {entry["method"]: entry for entry in verdict["methods"]}
    assert verdict["winner"] == "gradcam"
    for name in ("noise", "edges"):
        assert judged[name]["status"] == "ignores_weights"
        assert "chance" in judged[name]["text"]


def test_a_mosaic_s_score_is_the_focus_of_its_map(rated, data):
    model, recipe = toy.classifier(), rated.table("mosaics").iloc[4]
    names = [recipe[f"tile_{place}"] for place in range(4)]
    a, b, c, d = model.prepare([data / name for name in names])
    x = torch.cat([torch.cat([a, b], 2), torch.cat([c, d], 2)], 1)[None]
    heatmap = hp.explain(model, x, target=toy.CLASSES.index(recipe["target"]))[0]
    expected = hp.focus_score(heatmap, [name.startswith(recipe["target"]) for name in names])
    scores = rated.table("focus").set_index(["method", "number"])["focus"]
    assert scores["gradcam", 4] == pytest.approx(expected, abs=1e-5)
    assert rated.summary["focus"][0]["mean"] == pytest.approx(scores["gradcam"].mean())


@pytest.mark.parametrize(
    ("analysis", "measure"), [("faithfulness", "gap"), ("localisation", "auprc")]
)
def test_the_true_method_beats_the_control_and_noise_does_not(rated, analysis, measure):
    results = {entry["method"]: entry[measure] for entry in rated.summary[analysis]}
    assert results["gradcam"]["low"] > 0
    assert results["noise"]["lead"] < results["gradcam"]["lead"] / 3


def test_the_mask_control_is_the_average_of_the_other_images(rated, data):
    table = rated.table("localisation").query("method == 'average mask'").set_index("id")
    masks = {name: np.array(Image.open(data.parent / "masks" / name)) for name in table.index}
    own = masks.pop("red/0-005.png")
    others = np.mean(list(masks.values()), 0)
    assert table["inside"]["red/0-005.png"] == pytest.approx(others[own].sum() / others.sum())


def test_exported_samples_give_the_table_s_consensus(few, tmp_path):
    options = {"only": "uncertainty", "dropout": 0.05, "rule": ["rep", "otp-a"], "npz": True}
    run = hp.audit(few, toy.classifier(), out=tmp_path, **options, **QUIET)
    table = run.table("uncertainty")
    for row in table.itertuples():
        stored = np.load(tmp_path / f"samples/gradcam-0.05/{row.id}.npz")
        label = toy.CLASSES.index(row.label)
        result = hp.consensus(stored["heatmaps"], stored["probabilities"], label, row.rule)
        assert row.applies == (result is not None)
        if result:
            assert row.margin == pytest.approx(result.margin)
            assert (row.total_overlap, row.flag) == (result.areas["total_overlap"], result.flag)
    assert 0 < run.summary["uncertainty"][0]["flipped"] == table["flipped"].sum() / 2


def test_results_ignore_batch_size_and_neighbours_but_not_the_seed(few, tmp_path):
    def spreads(name, **options):
        options |= {"only": "uncertainty", "passes": 3, "dropout": 0.05, **QUIET}
        run = hp.audit(few, toy.classifier(), out=tmp_path / name, **options)
        return run.table("uncertainty").set_index("id")["spread"]

    whole, some = spreads("whole"), spreads("some", batch_size=3, limit=9)
    assert some.index.str.split("/").str[0].value_counts().tolist() == [3, 3, 3]
    np.testing.assert_allclose(some, whole[some.index], atol=1e-6)
    assert not np.allclose(spreads("other", seed=1), whole, atol=1e-6)


def test_automatic_dropout_is_the_largest_rate_that_keeps_the_classes(tmp_path):
    def rate(name, hard):
        images = toy.write(tmp_path / name, per_class=6, hard=hard)
        options = {"only": "uncertainty", "dropout": "auto", **QUIET}
        run = hp.audit(images, toy.classifier(), out=tmp_path / f"{name}-run", **options)
        return run.summary["uncertainty"][0]["dropout"]

    assert rate("hard", 6) < rate("easy", 0) == 0.05


def test_explain_writes_an_overlay_and_the_raw_map(data, tmp_path):
    image, model = data / "green/0-009.png", toy.classifier()
    hp.audit(image, model, out=tmp_path, only="explain", npz=True, **QUIET)
    expected = hp.explain(model, model.prepare([image]))[0]
    np.testing.assert_allclose(np.load(tmp_path / "maps/gradcam/0-009.png.npz")["map"], expected)
    picture = np.array(Image.open(tmp_path / "overlays/gradcam/0-009.png.png")).sum(-1)
    assert np.array(Image.open(data.parent / "masks/green/0-009.png")).flat[picture.argmax()]


def test_without_labels_what_needs_them_is_listed_as_not_run(data, tmp_path):
    run = hp.audit(data / "red", toy.classifier(), out=tmp_path / "a", passes=2, **QUIET)
    assert {"images": 16, "accuracy": None}.items() <= run.summary["classification"].items()
    assert run.summary["focus"] is None
    assert "focus" in [entry["analysis"] for entry in run.summary["not_run"]]
    assert run.summary["uncertainty"][0]["images"] == 16


def test_a_wrong_class_order_is_named_with_the_one_that_fits(data, tmp_path):
    model = toy.classifier(classes=["blue", "red", "green"])
    run = hp.audit(data, model, out=tmp_path, only="focus", mosaics_per_class=4, **QUIET)
    assert "--classes red,green,blue" in run.summary["classification"]["warning"]
    assert run.summary["verdict"]["weak_model"]


def test_the_user_s_own_probabilities_are_checked_first(few, tmp_path):
    paths = sorted(few.glob("*/*-00[0-2].png"))
    model = toy.classifier()
    table = pd.DataFrame(model.predict(model.prepare(paths)).numpy(), columns=toy.CLASSES)
    table.assign(image=[path.relative_to(few) for path in paths]).to_csv(
        tmp_path / "p.csv", index=False
    )
    options = {
        "out": tmp_path / "run",
        "only": "explain",
        "predictions": tmp_path / "p.csv",
        **QUIET,
    }
    with pytest.raises(hp.HeatproofError, match="differ from those"):
        hp.audit(few, toy.classifier(std=2), **options)
    assert "match your own on 9 images" in hp.audit(few, model, **options).summary["notes"][-1]


def test_accuracy_is_given_apart_for_leaked_images_and_by_column(tmp_path):
    toy.write(tmp_path / "train", 4)
    toy.write(tmp_path / "test", 4, seed=1)
    shutil.copy(tmp_path / "train/red/0-000.png", tmp_path / "test/blue/copy.png")
    rows = [(p.relative_to(tmp_path), *p.parts[-3:-1]) for p in sorted(tmp_path.glob("*/*/*.png"))]
    table = pd.DataFrame(rows, columns=["image", "split", "label"])
    table.assign(site=np.where(table["label"] == "blue", "B", "A")).to_csv(
        tmp_path / "l.csv", index=False
    )
    options = {"only": ["check", "explain"], "columns": ["site"], **QUIET}
    run = hp.audit(tmp_path / "l.csv", toy.classifier(), out=tmp_path / "run", **options)
    slices = {
        s["value"]: (s["images"], s["accuracy"]) for s in run.summary["classification"]["slices"]
    }
    assert slices == {"leaked": (1, 0), "unseen": (12, 1), "A": (8, 1), "B": (5, 0.8)}
    clean = hp.audit(
        tmp_path / "run/labels-without-leaks.csv", images=tmp_path, out=tmp_path / "again", **QUIET
    )
    assert (clean.summary["check"]["images"], clean.summary["check"]["leaked"]["exact"]) == (24, 0)


def test_a_method_that_fails_is_listed_and_the_others_go_on(data, tmp_path):
    def broken(network, x, target):
        raise RuntimeError("no such layer")

    options = {"only": "focus", "mosaics_per_class": 2, "limit": 9, **QUIET}
    run = hp.audit(data, toy.classifier(), out=tmp_path, method=[broken, "gradcam"], **options)
    assert [entry["method"] for entry in run.summary["focus"]] == ["gradcam"]
    assert "no such layer" in str([e for e in run.summary["not_run"] if e["analysis"] == "focus"])


def test_only_added_images_are_computed_anew_and_analyses_add_up(few, tmp_path, monkeypatch):
    images, drawn, draw = shutil.copytree(few, tmp_path / "images"), [], stability.draw_samples
    options = {"out": tmp_path / "run", **QUIET}
    hp.audit(images, toy.classifier(), only="uncertainty", **options)
    assert hp.audit(images, only="check", **options).summary["uncertainty"][0]["images"] == 12
    toy.write(images, 1, seed=7)
    assert hp.audit(images, only="check", **options).summary["uncertainty"] is None
    monkeypatch.setattr(stability, "draw_samples", lambda *a: drawn.extend(a[3]) or draw(*a))
    run = hp.audit(images, toy.classifier(), only="uncertainty", **options)
    assert (len(drawn), run.summary["uncertainty"][0]["images"]) == (3, 15)


def test_a_dataset_and_a_bare_module_work(tmp_path):
    random = np.random.default_rng(0)
    pictures = torch.tensor(np.stack([toy.draw(random, n % 3)[0] for n in range(9)]))
    dataset = torch.utils.data.TensorDataset(
        pictures.permute(0, 3, 1, 2) / 255, torch.arange(9) % 3
    )
    run = hp.audit(dataset, toy.build(), out=tmp_path, only="uncertainty", **toy.OPTIONS, **QUIET)
    assert run.summary["classification"]["accuracy"] == 1


@pytest.mark.parametrize("name", ["torchvision_squeezenet", "timm_swin", "hf_deit_distilled"])
def test_each_library_s_models_go_through_the_three_analyses(name, tmp_path):
    images = toy.write(tmp_path / "images", 2)
    size = architectures.ARCHITECTURES[name].size
    model = hp.load_model(f"{architectures.__file__}:{name}", size=size, mean=0.5, std=0.5)
    for index, colour in enumerate(toy.CLASSES):
        (images / colour).rename(images / str(index))
    options = {"only": ["explain", "uncertainty", "focus"], "limit": 4, "passes": 2, **QUIET}
    run = hp.audit(images, model, out=tmp_path / "run", mosaics_per_class=1, **options)
    assert run.summary["explain"][0]["images"] == run.summary["uncertainty"][0]["images"] == 4
    assert (run.summary["focus"][0]["mosaics"], run.summary["skipped"]) == (1, [])


def test_a_quick_audit_names_the_methods_that_it_did_not_rate(few, tmp_path):
    options = {"limit": 6, "mosaics_per_class": 1, "passes": 2, **QUIET}
    summary = hp.audit(few, toy.classifier(), out=tmp_path, **options).summary
    [reason] = [entry["reason"] for entry in summary["not_run"] if entry["analysis"] == "focus"]
    left_out = reason.partition(":")[0].split(", ")
    assert left_out == [
        "hirescam",
        "finercam",
        "scorecam",
        "scorecam-fast",
        "intgrad",
        "lime",
        "occlusion",
    ]
    assert len({entry["method"] for entry in summary["focus"]} - set(left_out)) == 5


@pytest.mark.parametrize(
    ("preprocess", "dpi", "shape"),
    [
        ("resize", (100, 50), (32, 32)),
        ("resize", (50, 100), (8, 32)),
        ("crop", (100, 50), (32, 16)),
    ],
)
def test_pixels_that_are_not_square_are_drawn_in_true_proportions(tmp_path, preprocess, dpi, shape):
    wide = np.hstack([toy.draw(np.random.default_rng(0), colour)[0] for colour in (0, 1)])
    Image.fromarray(wide).save(tmp_path / "scan.tif", dpi=dpi)
    model, only = toy.classifier(preprocess=preprocess), ["explain", "uncertainty"]
    hp.audit(tmp_path / "scan.tif", model, out=tmp_path / "run", only=only, **QUIET)
    assert Image.open(tmp_path / "run/overlays/gradcam/scan.tif.png").size[::-1] == shape
    case = np.load(tmp_path / "run/pictures/uncertainty/case-0.npz")
    assert case["image"].shape[:2] == case["region/total_overlap"].shape == shape


@pytest.mark.parametrize(("gain", "advised"), [(3, True), (1.1, False)])
def test_half_precision_is_suggested_only_where_it_is_faster(
    few, tmp_path, monkeypatch, capsys, gain, advised
):
    monkeypatch.setattr("heatproof.api.estimates.has_bfloat16", lambda device: True)
    timed = iter([10 * gain, 10])
    monkeypatch.setattr("heatproof.api.estimates.seconds_per_forward", lambda network: next(timed))
    hp.audit(few, toy.classifier(), only="explain", out=tmp_path, report=False)
    assert ("bfloat16 runs this model 3.0 times as fast" in capsys.readouterr().err) == advised
    assert next(timed, None) is None
