import numpy as np
import pytest
import sized_lesions as lesions
import torch
from scipy.special import expit
from torch import nn

import heatproof as hp
from heatproof.data.labels.numbers import numbers_of
from heatproof.errors import HeatproofError, MethodError, UsageError
from heatproof.models.run.grades import from_conditional, from_cumulative
from heatproof.models.run.outputs import Decision
from heatproof.pictures import decode

PICTURE, LESION, DRESSING = lesions.draw(np.random.default_rng(1), 8)
X = torch.from_numpy(PICTURE).permute(2, 0, 1)[None] / 255
Z = 3 * torch.randn(50, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
SIGNED = ["gradcam", "hirescam", "layercam", "lrp", "intgrad", "occlusion:window=2,stride=2"]
QUIET = {"report": False, "progress": False}


def between(above):
    return -np.diff(np.pad(above, ((0, 0), (1, 1)), constant_values=(1, 0)))


def test_cumulative_logits_give_differences_of_sigmoids_even_where_they_cross():
    found = from_cumulative(Z).exp().numpy()
    assert np.allclose(found, between(-np.sort(-expit(Z.numpy()))))
    assert np.allclose(found @ np.arange(5), expit(Z.numpy()).sum(1))
    assert from_cumulative(torch.tensor([[200.0, 200, -200]])).isfinite().all()


def test_conditional_logits_give_differences_of_products():
    assert np.allclose(from_conditional(Z).exp(), between(expit(Z.numpy()).cumprod(1)))


def test_a_sure_models_expected_grade_keeps_its_gradient():
    scores = torch.tensor([[0.0, 0, 30]])
    slopes = Decision(task="ordinal", score_per_grade=True).slopes(scores)
    assert np.allclose(slopes / np.exp(-30), [-2, -1, 3], rtol=1e-4)


def test_a_number_is_the_modules_own_output():
    assert lesions.classifier("regression").predict(X).item() == pytest.approx(60, abs=1)
    share = nn.Sequential(lesions.build(), nn.Linear(1, 1), nn.Sigmoid())
    share[1].weight.data.fill_(0.01)
    found = hp.Classifier(share, task="regression", **lesions.OPTIONS).predict(X)
    torch.testing.assert_close(found, share(X))


@pytest.mark.parametrize("method", SIGNED)
def test_a_numbers_map_is_raised_by_the_lesion_and_lowered_by_the_dressing(method):
    heatmap = hp.explain(lesions.classifier("regression"), X, method)[0].numpy()
    assert heatmap[LESION].sum() > 0.7 * heatmap.clip(0).sum() > 0
    assert DRESSING.flat[heatmap.argmin()] and heatmap.min() < 0


@pytest.mark.parametrize("task", ["ordinal", "ordinal-conditional"])
@pytest.mark.parametrize("method", [*SIGNED, "gradcam++", "scorecam"])
def test_a_middle_grades_map_is_on_the_lesion(task, method):
    model = lesions.classifier(task)
    assert model.predict(X).argmax() == 2
    heatmap = hp.explain(model, X, method)[0].clamp_min(0).numpy()
    assert heatmap[LESION].sum() > 0.7 * heatmap.sum() > 0


@pytest.mark.parametrize("task", ["ordinal", "regression"])
def test_grad_cam_is_its_formula(task):
    module = lesions.build(task == "ordinal")
    channels = module[:2](X).detach().requires_grad_()
    outputs = module[2:](channels)
    (outputs.sigmoid() if task == "ordinal" else outputs).sum().backward()
    cam = (channels.grad.mean((2, 3), keepdim=True) * channels).sum(1, keepdim=True).detach()
    cam = cam.relu() if task == "ordinal" else cam
    expected = nn.functional.interpolate(cam, scale_factor=2, mode="bilinear")[0]
    torch.testing.assert_close(hp.explain(lesions.classifier(task), X), expected)


def test_integrated_gradients_add_up_to_the_rise_of_the_expected_grade():
    with torch.no_grad():
        ends = lesions.build(True)(torch.cat([X, 0 * X])).sigmoid().sum(1)
    total = hp.explain(lesions.classifier("ordinal"), X, "intgrad:steps=200").sum()
    assert total.item() == pytest.approx(float(ends[0] - ends[1]), rel=0.02)


@pytest.mark.parametrize("method", ["gradcam++", "finercam", "scorecam", "smoothgrad"])
def test_a_method_that_would_misread_a_number_refuses(method):
    with pytest.raises(MethodError, match="use gradcam"):
        hp.explain(lesions.classifier("regression"), X, method)


def test_samples_and_figures_carry_the_number():
    model = lesions.classifier("regression", classes=["area"])
    samples = hp.sample(model, X, dropout=0.05, passes=3)
    assert samples.values[0, 0] == pytest.approx(model.predict(X).item())
    assert samples.heatmaps.min() < 0 < samples.values.std()
    assert f"area {samples.values[0, 0]:.1f}" in hp.show(model, X[0]).axes[0].get_title()


def test_labels_are_read_with_one_decimal_mark():
    assert numbers_of(["1,5", "1,250", "-3"]) == {"1,5": 1.5, "1,250": 1.25, "-3": -3}
    for labels, message in ((["1,250", "7"], "comma"), (["90+", "7"], "not numbers")):
        with pytest.raises(UsageError, match=message):
            numbers_of(labels)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return lesions.write(tmp_path_factory.mktemp("lesions"))


@pytest.mark.parametrize(
    ("column", "classes", "advice"),
    [
        ("area", None, "--task regression"),
        ("grade", None, "--task ordinal "),
        ("grade", "0,1,2,3", "--task ordinal "),
    ],
)
def test_a_refusal_names_the_task(table, tmp_path, column, classes, advice):
    model = hp.Classifier(lesions.build(column == "grade"), classes=classes, **lesions.OPTIONS)
    with pytest.raises(UsageError, match=advice):
        hp.audit(table, model, label_column=column, out=tmp_path, **QUIET)


def test_cumulative_logits_are_no_softmax_where_the_top_grade_is_missing(table, tmp_path):
    fewer = table.with_name("fewer.csv")
    fewer.write_text("\n".join(row for row in table.read_text().split() if row[-1] != "3"))
    with pytest.raises(UsageError, match="cumulative logits of 4 grades"):
        hp.audit(fewer, lesions.classifier("ordinal"), label_column="grade", out=tmp_path, **QUIET)


def test_the_users_own_numbers_are_checked(table, tmp_path):
    own = tmp_path / "own.csv"
    own.write_text("image,prediction\nimages/0.png,12.1\nimages/3.png,80.3")
    # The number's name chooses among the table's columns.
    model = lesions.classifier("regression", classes=["area"])
    with pytest.raises(HeatproofError, match=r"numbers differ .* on 1 of 2 images"):
        hp.audit(table, model, only="explain", predictions=own, out=tmp_path / "run", **QUIET)


def test_an_audit_of_a_number(table, tmp_path):
    # The labels must tell the normalisation, which is not given.
    model = hp.Classifier(lesions.build(), task="regression", size=32)
    options = {"masks": table.with_name("masks"), "dropout": 0.02, "passes": 3, "npz": True}
    only = ["explain", "focus", "uncertainty"]
    run = hp.audit(table, model, label_column="area", only=only, out=tmp_path, **options, **QUIET)
    summary, rows = run.summary, run.table("uncertainty").set_index("id")
    assert summary["model"]["classes"] == ["area"] and summary["model"]["guesses"]["fits"]
    assert (rows["label"] - rows["predicted"]).abs().max() < 4
    samples = np.load(next(tmp_path.glob("samples/*/images/3.png.npz")))
    pairs = np.corrcoef(samples["heatmaps"].reshape(4, -1))[np.triu_indices(4, 1)]
    assert rows["map_correlation"]["images/3.png"] == pytest.approx(pairs.mean())
    assert rows["value_spread"]["images/3.png"] == pytest.approx(samples["values"].std(ddof=1))
    assert summary["localisation"][1]["pointing"]["mean"] == 1
    assert {"focus", "faithfulness", "consensus"} <= {one["analysis"] for one in summary["not_run"]}
    overlay = decode(np.fromfile(tmp_path / "overlays/gradcam/images/3.png.png", np.uint8))
    red, _, blue = overlay.astype(int).transpose(2, 0, 1)
    assert (red - blue)[:16].max() > 100 and (blue - red)[16:].max() > 100
    with pytest.raises(UsageError, match="predicts a number"):
        hp.review(run)


def test_an_audit_of_grades(table, tmp_path):
    model, only = lesions.classifier("ordinal"), ["explain", "uncertainty"]
    run = hp.audit(table, model, label_column="grade", only=only, out=tmp_path, **QUIET)
    assert run.summary["task"]["kind"] == "grades"
    assert run.summary["classification"]["accuracy"] == 1
    assert set(run.table("overlays")["target"]) == {"expected grade"}
    assert 0 < run.summary["uncertainty"][0]["value_spread"] < 0.1


@pytest.mark.parametrize(
    ("task", "column", "explained"),
    [("regression", "area", "area"), ("ordinal", "grade", "expected grade")],
)
def test_the_report_shows_a_heatmap_though_no_method_was_rated(
    table, tmp_path, task, column, explained
):
    options = {"label_column": column, "only": ["evaluate", "uncertainty"], "passes": 2}
    run = hp.audit(table, lesions.classifier(task), out=tmp_path, **options, **QUIET)
    assert f"Grad-CAM for {explained}" in run.write_report().read_text("utf-8")
