"""`evaluate` for a number and for grades, from a predictions file and from a model."""

import numpy as np
import pandas as pd
import pytest
import torch
from answers import reply, said
from PIL import Image
from scipy.special import expit
from sklearn import metrics
from time_savers import no_charts, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.api.reporting import first_screen
from heatproof.errors import UsageError
from heatproof.report.questions import PERFORMANCE
from heatproof.store.folder import RunFolder

COUNT = 240
RANDOM = np.random.default_rng(0)
PATIENT = np.arange(COUNT) // 2
SITE = np.where(PATIENT % 2, "north", "south")
AGE = RANDOM.normal(60, 12, COUNT).round(1)
NOISE = RANDOM.normal(size=COUNT)
GRADE = RANDOM.integers(0, 5, COUNT)
NAMES = ["none", "mild", "moderate", "severe", "very severe"]
ABOVE = expit(4 * ((GRADE + 0.4 * NOISE)[:, None] - np.arange(4) - 0.5))
CHANCES = -np.diff(ABOVE, prepend=1, append=0)
CALLED = CHANCES.argmax(1)


def evaluate(root, labels, predictions, task, more=(), csv=(), name="run", **options):
    images = {"image": [f"{at}.png" for at in range(len(labels))]}
    table = pd.DataFrame(images | {"label": labels, **dict(more)})
    table.to_csv(root / "labels.csv", index=False, **dict(csv))
    pd.DataFrame(images | predictions).to_csv(root / f"{name}.csv", index=False, **dict(csv))
    options = QUIET | {"predictions": root / f"{name}.csv", "out": root / name} | options
    return hp.audit(root / "labels.csv", only="evaluate", task=task, **options)


def first_answer(run):
    return first_screen(RunFolder(run.path))[0]


def estimates(figures, *names):
    return pytest.approx([figures[name]["estimate"] for name in names])


def kappa(truth, called):
    return metrics.cohen_kappa_score(truth, called, weights="quadratic", labels=range(5))


def columns(values, heading, names=range(5)):
    return {heading.format(name): column for name, column in zip(names, values.T, strict=False)}


def test_a_sound_number_with_decimal_commas_and_gaps_passes_and_equals_scikit_learn(tmp_path):
    rows = pd.DataFrame({"age": np.where(np.arange(COUNT) % 30, AGE, np.nan), "patient": PATIENT})
    rows = rows.assign(site=SITE, predicted=AGE + 3 * NOISE)
    predictions = {"age": rows["age"], "predicted_age": rows["predicted"]}
    more, csv = rows[["patient", "site"]], {"sep": ";", "decimal": ","}
    run = evaluate(tmp_path, rows["age"], predictions, "regression", more, csv, columns=["site"])
    figures, rows = run.summary["performance"]["all"], rows.dropna()
    for own, part in (
        (figures, rows),
        (figures["by_patient"], rows.groupby("patient")[["age", "predicted"]].mean()),
        (figures["by_column"]["site"]["north"], rows[rows["site"] == "north"]),
    ):
        sides = part["age"], part["predicted"]
        wanted = [metrics.mean_absolute_error(*sides), metrics.r2_score(*sides)]
        assert [*wanted, (sides[1] - sides[0]).mean()] == estimates(own, "mae", "r2", "bias")
    assert run.summary["evaluate"]["left_out"] == {"no_label": 8}
    assert reply(run, PERFORMANCE).status == "info"
    paper = pd.read_csv(run.path / "paper/performance.csv")
    assert paper["Mean absolute error"][0].startswith(f"{figures['mae']['estimate']:.2f} (")
    assert "R$^2$" in (run.path / "paper/performance.tex").read_text()
    dots = run.figure("bland-altman").axes[0].collections[0].get_offsets()
    assert sorted(dots[:, 1]) == pytest.approx(sorted(rows["predicted"] - rows["age"]))
    page = run.write_report(no_images=True).read_text()
    assert "limits of agreement (Bland and Altman)" in page
    assert "north" not in page


@pytest.mark.parametrize(
    ("predicted", "status", "words"),
    [
        (np.full(COUNT, np.median(AGE)), "serious", "the same number every time"),
        (60 + NOISE / 10, "warning", "not clearly better than always answering the mean"),
        ((AGE - 60) / 12, "serious", "on another scale"),
        (AGE + 4 + NOISE, "warning", "too high"),
        (30 + AGE / 2 + NOISE, "warning", "too near to their mean"),
        (AGE, "info", "error is 0 on 240 images"),
    ],
)
def test_the_verdict_on_a_number(tmp_path, predicted, status, words):
    run = evaluate(tmp_path, AGE, {"y_pred": predicted}, "regression")
    assert (reply(run, PERFORMANCE).status, words in said(run, PERFORMANCE)) == (status, True)


def test_larger_errors_in_a_subgroup_are_named_and_a_comparison_prefers_the_smaller(tmp_path):
    errors = NOISE * np.where(SITE == "south", 6, 2)
    first, second = (
        evaluate(
            tmp_path,
            AGE,
            {"x": AGE + own},
            "regression",
            {"site": SITE},
            name=name,
            columns=["site"],
        )
        for name, own in (("a", errors), ("b", NOISE))
    )
    south = np.abs(errors[SITE == "south"]).mean()
    assert f"errs more where site is “south”: by {south:.2f}" in said(first, PERFORMANCE)
    both = hp.compare([first, second], out=tmp_path / "both", report=False)
    change = both.summary["performance"]["all"]["mae"]["difference"]
    assert change == pytest.approx(np.abs(NOISE).mean() - np.abs(errors).mean())
    assert first_answer(both).status == "good"
    assert "Lower limit of agreement" in both.write_report().read_text()


CONDITIONAL = ABOVE / np.c_[np.ones(COUNT), ABOVE[:, :-1]]


@pytest.mark.parametrize(
    ("predictions", "options"),
    [
        ({"label": GRADE, "pred": CALLED}, {}),
        ({"grade": CALLED + NOISE.clip(-0.45, 0.45)}, {"csv": {"sep": ";", "decimal": ","}}),
        ({"grade": np.array(NAMES)[CALLED]}, {"classes": NAMES}),
        (columns(CHANCES - 2, "logit{}") | columns(CHANCES, "p{}") | {"pred": CALLED}, {}),
        (dict(sorted(columns(CHANCES, "prob_{}", NAMES).items())), {"classes": NAMES}),
        (columns(ABOVE, "P(y>{})"), {}),
        (columns(1 - ABOVE, "at_most_{}"), {}),
        (columns(ABOVE, "at least {}", NAMES[1:]), {"classes": NAMES}),
        (columns(CONDITIONAL, "task_{}"), {"task": "ordinal-conditional"}),
    ],
)
def test_every_form_of_grades_gives_scikit_learn_s_kappa(tmp_path, predictions, options):
    run = evaluate(tmp_path, GRADE, predictions, **{"task": "ordinal"} | options)
    figures = run.summary["performance"]["all"]
    wanted = [kappa(GRADE, CALLED), np.abs(CALLED - GRADE).mean()]
    assert wanted == estimates(figures, "kappa", "grade_error")
    assert ("auroc" in figures) == (len(predictions) > 2)
    assert "than chance" not in said(run, PERFORMANCE)


def test_a_grade_that_no_image_has_still_lies_between_the_others(tmp_path):
    truth, called = (np.where(side == 2, 1, side) for side in (GRADE, CALLED))
    more = {"patient": PATIENT, "site": SITE}
    run = evaluate(tmp_path, truth, {"pred": called}, "ordinal", more, columns=["site"])
    figures = run.summary["performance"]["all"]
    assert [kappa(truth, called)] == estimates(figures, "kappa")
    highest = (side.reshape(-1, 2).max(1) for side in (truth, called))
    assert [kappa(*highest)] == estimates(figures["by_patient"], "kappa")


def test_grades_without_skill_fail_and_lose_a_comparison_and_share_no_name(tmp_path):
    more, options = {"site": SITE}, {"classes": NAMES, "columns": ["site"]}
    sound = evaluate(tmp_path, GRADE, columns(CHANCES, "p{}"), "ordinal", more, name="a", **options)
    constant = evaluate(
        tmp_path, GRADE, {"pred": [2] * COUNT}, "ordinal", more, name="b", **options
    )
    assert "not clearly better than chance" in said(constant, PERFORMANCE)
    both = hp.compare([sound, constant], out=tmp_path / "both", report=False)
    assert first_answer(both).status == "serious"
    for run in (sound, constant, both):
        page = run.write_report(no_images=True).read_text()
        assert "Quadratic kappa" in page
        assert "very severe" not in page


def test_a_gap_in_grades_is_named_unless_it_is_only_that_of_harder_grades(tmp_path):
    south = np.arange(1000) % 2 == 0
    truth = np.where(np.arange(1000) % 10 < 2, ~south, south) * 2
    slips = np.arange(1000) // 10 % 2
    for name, wrong in (("mix", truth == 2), ("site", south)):
        predictions, more = {"pred": truth - slips * wrong * (truth - 1)}, {"south": south}
        run = evaluate(tmp_path, truth, predictions, "ordinal", more, name=name, columns=["south"])
        gaps = [gap["metric"] for gap in run.summary["evaluate"]["gaps"]]
        assert gaps[:1] == (["grade_error"] if name == "site" else [])


@pytest.mark.parametrize(
    ("labels", "predictions", "task", "said"),
    [
        (GRADE + 1, {"pred": CALLED}, "ordinal", "run from 0 to 4, and the labels from 1 to 5"),
        (
            GRADE.clip(0, 3),
            columns(ABOVE, "p{}"),
            "ordinal",
            "for 5 grades, and not for 0, 1, 2, 3",
        ),
        (np.array(NAMES)[GRADE], {"pred": CALLED}, "ordinal", "in which order"),
        (GRADE, columns(ABOVE[:, [0, 2, 1, 3]], "p{}"), "ordinal", "not cumulative"),
        (GRADE, columns(9 * ABOVE - 4, "z{}"), "ordinal", "logits"),
        (AGE, {"a": AGE, "b": AGE}, "regression", "'a', 'b' could hold the predictions"),
        (AGE, {"pred": np.r_[np.nan, AGE[1:]]}, "regression", "line 2: '' in column 'pred'"),
        (GRADE, columns(ABOVE, "p_{}"), None, "cumulative ones of grades, --task ordinal"),
        (AGE, {"pred": AGE}, None, "for a number --task regression"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, labels, predictions, task, said):
    with pytest.raises(UsageError, match=said):
        evaluate(tmp_path, labels, predictions, task)


class Brightness(torch.nn.Module):
    def __init__(self, weight, bias):
        super().__init__()
        self.features = torch.nn.Conv2d(1, 1, 1, bias=False)
        self.head = torch.nn.Linear(1, len(bias))
        self.features.weight.data.fill_(1)
        self.head.weight.data.fill_(weight)
        self.head.bias.data = torch.tensor(bias)

    def forward(self, x):
        return self.head(self.features(x).mean((2, 3)))


@pytest.mark.parametrize("task", ["regression", "ordinal"])
def test_a_model_s_figures_are_those_of_its_outputs(tmp_path, task):
    shades = np.arange(5, 250, 8)
    sizes, names = shades / 50 - 0.5, [f"{shade}.png" for shade in shades]
    labels = (sizes + 0.4 * NOISE[: len(sizes)]).round().clip(0, 4).astype(int)
    for name, shade in zip(names, shades, strict=True):
        Image.new("L", (8, 8), int(shade)).save(tmp_path / name)
    pd.DataFrame({"image": names, "label": labels}).to_csv(tmp_path / "l.csv", index=False)
    module = (
        Brightness(5.1, [-0.5]) if task == "regression" else Brightness(51, [-10.0, -20, -30, -40])
    )
    options = {"size": 8, "mean": 0, "std": 1, "task": task, "out": tmp_path / "run", **QUIET}
    run = hp.audit(tmp_path / "l.csv", module, only="evaluate", **options)
    figures = run.summary["performance"]["all"]
    if task == "regression":
        mae = run.summary["classification"]["mae"]["mean"]
        assert mae == figures["mae"]["estimate"] == pytest.approx(np.abs(sizes - labels).mean())
        assert list(run.table("predictions").set_index("id")["predicted"][names]) == pytest.approx(
            sizes, abs=1e-5
        )
    else:
        assert [kappa(labels, sizes.round().clip(0, 4))] == estimates(figures, "kappa")
    assert "Performance" in run.write_report().read_text()
