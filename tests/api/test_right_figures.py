"""Each figure is for the class that is meant, from the rows that it claims."""

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from answers import said
from scipy.special import expit, softmax
from sklearn import metrics
from time_savers import no_charts, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.api.reporting import first_screen
from heatproof.data.labels.bins import parts_of_column
from heatproof.report.questions import PERFORMANCE
from heatproof.store.folder import RunFolder


def first_answer(run):
    return first_screen(RunFolder(run.path))[0]


def left_out(run):
    return [one for one in first_screen(RunFolder(run.path)) if "have a blank split" in one.text]


def evaluate(folder, table, name="run", **options):
    """The columns `prob_*` are the predictions; a row with none is left out of their file."""
    table = table.assign(image=table.get("image", [f"{n}.png" for n in range(len(table))]))
    predicted = table.filter(regex="^prob_|^image$")
    table.drop(columns=predicted.columns.drop("image")).to_csv(folder / "labels.csv", index=False)
    predicted.dropna().to_csv(folder / f"{name}.csv", index=False)
    options = {"predictions": folder / f"{name}.csv", "out": folder / name, **QUIET, **options}
    return hp.audit(folder / "labels.csv", only="evaluate", **options)


def cohort(ill, well, count=400, seed=0):
    """The model finds about 58% of the ill, and clears about 90% of the rest."""
    random = np.random.default_rng(seed)
    sick = random.random(count) < 0.3
    share = expit(random.normal(np.where(sick, 0.2, -1.3)))
    table = {"label": np.where(sick, ill, well), f"prob_{ill}": share, f"prob_{well}": 1 - share}
    return pd.DataFrame(table).assign(split=np.resize(["val", "test"], count))


def found(run, name, metric="sensitivity", split="test"):
    return run.summary["performance"][split][name][metric]["estimate"]


def share_called(table, name, threshold, split="test"):
    rows = table[(table["label"] == name) & (table["split"] == split)]
    return (rows[f"prob_{name}"] >= threshold).mean()


class Bright(torch.nn.Module):
    """The first class's log odds are `gain` times the image's mean less a half."""

    def __init__(self, logits, gain=8):
        super().__init__()
        self.logits, self.gain, self.same = logits, gain, torch.nn.Conv2d(3, 3, 1)
        self.same.weight.data, self.same.bias.data = torch.eye(3)[..., None, None], torch.zeros(3)

    def forward(self, x):
        z = self.gain * (self.same(x).mean((1, 2, 3))[:, None] - 0.5)
        return -z if self.logits == 1 else torch.cat([z, 0 * z], 1)


def pictures(folder, levels, labels):
    """Noise with the given means. Returns the means as saved."""
    random, means = np.random.default_rng(0), []
    for number, level in enumerate(levels):
        pixels = (255 * level + random.uniform(-20, 20, (8, 8, 3))).clip(0, 255).astype(np.uint8)
        toy.Image.fromarray(pixels).save(folder / f"{number:02}.png")
        means.append(pixels.mean() / 255)
    table = {"image": [f"{number:02}.png" for number in range(len(levels))], "label": labels}
    pd.DataFrame(table).assign(split="val").to_csv(folder / "labels.csv", index=False)
    return np.array(means)


def audit(folder, module, name="run", **options):
    options = {"only": "evaluate", "size": 8, "mean": 0, "std": 1, **QUIET, **options}
    return hp.audit(folder / "labels.csv", module, out=folder / name, **options)


SICK = np.arange(40) < 20
LEVELS = np.where(SICK, 0.6, 0.4) + np.random.default_rng(1).normal(0, 0.1, 40)


@pytest.mark.parametrize(
    ("ill", "well", "told"),
    [
        ("cancer", "healthy", {}),
        ("adenoma", "polyp", {"negative_class": "polyp"}),
    ],
)
def test_a_file_s_threshold_is_for_the_positive_class(tmp_path, ill, well, told):
    table = cohort(ill, well)
    run = evaluate(tmp_path, table, operating_point="sensitivity=0.9", **told)
    threshold, _ = run.summary["evaluate"]["thresholds"]
    assert 0.9 <= share_called(table, ill, threshold, "val") < 0.92
    assert found(run, ill) == share_called(table, ill, threshold)
    alone = table.drop(columns=f"prob_{well}")
    for name, own in (("both", table), ("alone", alone)):
        run = evaluate(tmp_path, own, name, threshold=0.2, **told)
        assert found(run, ill) == share_called(table, ill, 0.2)


@pytest.mark.parametrize("logits", [1, 2])
def test_a_model_s_threshold_is_for_the_positive_class(tmp_path, logits):
    cancer = expit(8 * (pictures(tmp_path, LEVELS, np.where(SICK, "cancer", "healthy")) - 0.5))
    run = audit(tmp_path, Bright(logits), classes="cancer,healthy", threshold=0.3)
    assert found(run, "cancer", split="val") == (cancer[SICK] >= 0.3).mean()
    assert list(run.table("predictions")["predicted"] == "cancer") == list(cancer >= 0.3)
    assert run.table("probabilities")["probability:cancer"].to_numpy() == pytest.approx(
        cancer, abs=1e-5
    )
    chosen = {"classes": "cancer,healthy", "operating_point": "sensitivity=0.9"}
    assert found(audit(tmp_path, Bright(logits), "b", **chosen), "cancer", split="val") == 0.9


@pytest.mark.parametrize("option", [{"threshold": 0.2}, {"operating_point": "youden"}])
def test_where_the_names_do_not_tell_a_threshold_asks(tmp_path, option):
    pictures(tmp_path, LEVELS, np.where(SICK, "melanoma", "nevus"))
    with pytest.raises(hp.HeatproofError, match="--positive-class"):
        audit(tmp_path, Bright(2), classes="melanoma,nevus", **option)
    with pytest.raises(hp.HeatproofError, match="--positive-class"):
        evaluate(tmp_path, cohort("melanoma", "nevus"), "file", **option)


def test_with_no_positive_class_both_get_their_figures(tmp_path):
    table = cohort("melanoma", "nevus")
    run = evaluate(tmp_path, table)
    for name in ("melanoma", "nevus"):
        assert f"{share_called(table, name, 0.5):.1%}" in said(run, PERFORMANCE)
    assert {*pd.read_csv(run.path / "paper/performance.csv")["Class"]} == {"melanoma", "nevus"}


def test_yes_is_the_positive_class(tmp_path):
    bright = pictures(tmp_path, LEVELS, np.where(SICK, "yes", "no")) > 0.5
    with pytest.raises(hp.HeatproofError, match="--positive-class"):
        audit(tmp_path, Bright(2), classes="melanoma,nevus")
    run = audit(tmp_path, Bright(2), classes="melanoma,nevus", positive_class="melanoma")
    assert found(run, "melanoma", split="val") == bright[SICK].mean()
    table = cohort("cancer", "healthy")
    worded = table.assign(label=np.where(table["label"] == "cancer", "TRUE", "FALSE"))
    run = evaluate(tmp_path, worded, "file", classes="cancer,healthy")
    assert found(run, "cancer") == share_called(table, "cancer", 0.5)


def test_every_figure_and_curve_is_for_the_positive_class_and_names_it(tmp_path):
    table, told = cohort("melanoma", "nevus"), {"positive_class": "melanoma"}
    run, sensitivity = evaluate(tmp_path, table, **told), share_called(table, "melanoma", 0.5)
    assert f"finds {sensitivity:.1%}" in said(run, PERFORMANCE)
    paper = pd.read_csv(run.path / "paper/performance.csv")
    assert {*paper["Class"]} == {"melanoma"}
    assert paper["Sensitivity"][0].startswith(f"{sensitivity:.3f}")
    [axes] = run.figure("precision-recall").axes
    assert "melanoma" in axes.get_ylabel()
    test = table.query("split == 'test'")
    assert axes.lines[0].get_ydata()[-1] == pytest.approx((test["label"] == "melanoma").mean(), 0.1)
    shy = table.assign(prob_melanoma=table["prob_melanoma"] ** 2).drop(columns="prob_nevus")
    both = hp.compare(
        run, evaluate(tmp_path, shy, "b", negative_class="nevus"), out=tmp_path / "c", report=False
    )
    verdict, after = first_answer(both), share_called(shy, "melanoma", 0.5)
    sentence = f"B finds only {after:.1%} of melanoma cases; A found {sensitivity:.1%}."
    assert (verdict.actions[0].sentence, verdict.status) == (sentence, "serious")


@pytest.mark.parametrize("classes", [("tumour", "healthy"), ("glioma", "no_tumor", "cyst")])
def test_a_patient_has_a_class_if_any_image_does(tmp_path, classes):
    """Of 50 patients, 30 have one ill slice among ten, and the model finds 10 of those."""
    patient, first = np.arange(50).repeat(10), np.arange(500) % 10 == 0
    ill, called = first & (patient < 30), first & (patient < 10)
    table = pd.DataFrame(
        softmax(3 * np.eye(len(classes))[np.where(called, 0, 1)], 1), None, classes
    ).add_prefix("prob_")
    run = evaluate(tmp_path, table.assign(label=np.where(ill, *classes[:2]), patient=patient))
    figures = run.summary["performance"]["all"]["by_patient"]
    assert figures[classes[0]]["sensitivity"]["estimate"] == pytest.approx(10 / 30)
    assert figures[classes[0]]["specificity"]["estimate"] == 1
    assert figures[classes[1]]["ppv"]["estimate"] == 20 / 40
    assert figures["accuracy"]["estimate"] == 30 / 50


def test_a_sample_of_a_patient_s_images_gives_no_figure_by_patient(tmp_path):
    run = evaluate(
        tmp_path, cohort("ill", "healthy").assign(patient=np.arange(400) // 20), limit=50
    )
    assert "by_patient" not in run.summary["performance"]["test"]
    assert "no figures by patient" in run.summary["not_run"][0]["reason"]
    assert "random sample of 200 test images" in said(run, PERFORMANCE)


def test_a_class_that_is_never_predicted_raises_no_mean(tmp_path):
    truth, names = np.arange(300) % 4, np.array([*"abcd"])
    logits = np.eye(4)[truth] * [0.3, 3, 3, 3]
    logits += np.random.default_rng(0).normal(size=logits.shape)
    runs = [
        evaluate(
            tmp_path,
            pd.DataFrame(softmax(own, 1), None, names)
            .add_prefix("prob_")
            .assign(label=names[truth]),
            name,
        )
        for name, own in (("first", logits), ("second", logits - 20 * np.eye(4)[0]))
    ]
    both = hp.compare(*runs, out=tmp_path / "both", report=False)
    change = both.summary["performance"]["all"]["ppv"]
    expected = metrics.precision_score(truth, logits.argmax(1), average="macro")
    assert change["first"] == pytest.approx(expected)
    assert (change["second"], change["difference"]) == (None, None)
    assert "B never predicts a." in first_answer(both).text


@pytest.mark.parametrize(("patients", "most_low"), [(1, 0.3), (2, 0.4), (100, 0.76)])
def test_many_slices_of_few_patients_get_a_wide_interval(tmp_path, patients, most_low):
    ill, hit = np.arange(300) < 100, np.arange(300) < 84
    patient = np.where(ill, np.arange(300) % patients, np.arange(300))
    table = pd.DataFrame({"label": np.where(ill, "ill", "healthy"), "patient": patient})
    figures = evaluate(tmp_path, table.assign(prob_ill=0.1 + 0.8 * hit)).summary["performance"]
    own, width = figures["all"]["ill"], 0.84 - most_low
    assert own["sensitivity"]["estimate"] == 0.84
    assert most_low - 0.25 < own["sensitivity"]["low"] < most_low
    for figure in (own["auroc"], own["balanced_accuracy"], figures["all"]["balanced_accuracy"]):
        assert figure["estimate"] - figure["low"] > width / 2


def test_every_row_that_is_left_out_is_counted_on_the_first_screen(tmp_path):
    table = cohort("ill", "healthy", 283).drop(columns="prob_healthy").assign(split="test")
    table.loc[20:199, "prob_ill"], table.loc[200:272, "split"] = np.nan, ""
    table.loc[273:, "label"] = ""
    [lost] = left_out(evaluate(tmp_path, table))
    assert lost.status == "warning"
    for words in ("180 labelled images have no prediction", "73 images have a blank split"):
        assert words in lost.text
    assert "10 images have no label" in lost.text
    whole = evaluate(tmp_path, cohort("ill", "healthy"), "whole")
    assert not left_out(whole)


@pytest.mark.parametrize("only", ["evaluate", "check"])
def test_so_is_every_row_that_a_model_s_figures_leave_out(tmp_path, only):
    pictures(tmp_path, LEVELS, np.where(SICK, "ill", "healthy"))
    table = pd.read_csv(tmp_path / "labels.csv")
    table.loc[:2, "split"], table.loc[3:4, "label"] = None, None
    table.to_csv(tmp_path / "labels.csv", index=False)
    (tmp_path / "09.png").write_bytes(b"no picture")
    [lost] = left_out(audit(tmp_path, Bright(2), classes="ill,healthy", only=only))
    assert lost.text.startswith(
        "3 images have a blank split, 2 images have no label and 1 item could"
    )


RANDOM = np.random.default_rng(0)
LAST_FIFTH = np.arange(600) >= 480
DAYS = pd.date_range("2024-03-01", periods=20).repeat(30)


@pytest.mark.parametrize(
    "cells",
    [
        np.where(LAST_FIFTH, RANDOM.integers(1, 60, 600), 0),
        np.where(LAST_FIFTH, RANDOM.integers(60, 100, 600), 100),
        DAYS.strftime("%Y%m%d"),
        DAYS.strftime("%Y-%m-%d"),
        1 + np.arange(600) * 1e-9,
        np.where(LAST_FIFTH, "90+", RANDOM.integers(18, 90, 600)),
    ],
    ids=["zeros", "ceiling", "digits", "dates", "close", "ninety"],
)
def test_bins_tell_apart_the_last_fifth_of_the_rows(cells):
    parts, _ = parts_of_column(pd.Series(cells).astype("str"))
    assert parts.nunique() in (4, 5)
    assert parts.notna().all()
    assert pd.Series(LAST_FIFTH).groupby(parts).mean().max() >= 0.8


def test_odd_cells_and_a_blank_one_are_named(tmp_path):
    table = cohort("ill", "healthy").assign(age=["90+", "<1", "", *RANDOM.integers(18, 90, 397)])
    text = said(evaluate(tmp_path, table, columns=["age"]), PERFORMANCE)
    assert "No gap by age" in text
    assert "“90+” and “<1”" in text
    assert "1 image with no age" in text


def test_a_class_may_be_named_like_a_figure(tmp_path):
    names, truth = ("f1", "auroc", "accuracy", "by_patient"), np.arange(90) % 4
    shares = softmax(np.eye(4)[truth] + np.random.default_rng(0).normal(size=(90, 4)), 1)
    table = pd.DataFrame(shares, None, names).add_prefix("prob_")
    table = table.assign(label=np.array(names)[truth], patient=range(90), site=np.arange(90) % 2)
    run = evaluate(tmp_path, table, columns=["site"], report=True, no_images=True)
    figures, called = run.summary["performance"]["all"], shares.argmax(1)
    for part in (figures, figures["by_patient"]):
        assert part["f1"]["estimate"] == pytest.approx(
            metrics.f1_score(truth, called, average="macro")
        )
        assert part[names[1]]["auroc"]["estimate"] == pytest.approx(
            metrics.roc_auc_score(truth == 1, shares[:, 1])
        )
    assert f"Accuracy is {(truth == called).mean():.1%}" in said(run, PERFORMANCE)
    both = hp.compare(run, run, out=tmp_path / "both", no_images=True)
    assert both.summary["performance"]["all"][names[0]]["f1"]["difference"] == 0


@pytest.mark.parametrize(("logits", "gain"), [(2, 200), (1, 2000)])
def test_ranks_come_from_the_logits_where_probabilities_round_to_1(tmp_path, logits, gain):
    means = pictures(tmp_path, 0.75 + (LEVELS - 0.5) / 3, np.where(SICK, "ill", "healthy"))
    options = {"classes": "ill,healthy", "operating_point": "sensitivity=0.5"}
    run = audit(tmp_path, Bright(logits, gain), **options)
    assert (run.table("predictions")["confidence"] == 1).all()
    for name in ("ill", "healthy"):
        area = found(run, name, "auroc", "val")
        assert area == pytest.approx(metrics.roc_auc_score(SICK, means))
    assert found(run, "ill", split="val") == 0.5


@pytest.mark.parametrize(
    ("spoil", "flagged"),
    [(lambda p: p, False), (lambda p: expit(np.float32(80 * p)), True), (np.round, True)],
)
def test_a_file_of_many_exact_0s_and_1s_is_flagged(tmp_path, spoil, flagged):
    table = cohort("ill", "healthy").drop(columns="prob_healthy")
    run = evaluate(tmp_path, table.assign(prob_ill=spoil(table["prob_ill"])))
    assert ("exactly 0 or 1" in said(run, PERFORMANCE)) == flagged


def test_a_limit_gives_one_sample_and_one_accuracy(tmp_path):
    pictures(tmp_path, LEVELS, np.where(np.arange(40) < 10, "ill", "healthy"))
    table = pd.read_csv(tmp_path / "labels.csv").assign(split=np.resize(["val", "test"], 40))
    table.to_csv(tmp_path / "labels.csv", index=False)
    run = audit(tmp_path, Bright(2), classes="ill,healthy", limit=12)
    evaluated = run.table("probabilities")
    assert {*evaluated.query("split == 'val'")["id"]} == {*run.table("predictions")["id"]}
    accuracy = run.summary["performance"]["val"]["accuracy"]
    own = run.summary["classification"]
    assert [own[key] for key in ("accuracy", "low", "high")] == pytest.approx([*accuracy.values()])
    table["prob_ill"] = 0.4
    assert {*evaluate(tmp_path, table, "file", limit=12).table("probabilities")["id"]} == {
        *evaluated["id"]
    }


def test_leaked_images_do_not_choose_the_threshold(tmp_path):
    table = cohort("ill", "healthy").drop(columns="prob_healthy").assign(patient=range(400))
    seen = table.query("label == 'ill'").assign(prob_ill=0.99, patient=999)
    leaky = pd.concat([table, seen.assign(split="val"), seen.head(1).assign(split="train")])
    runs = [
        evaluate(tmp_path, own, name, operating_point="sensitivity=0.9")
        for name, own in (("clean", table), ("leaky", leaky))
    ]
    assert found(runs[0], "ill") == found(runs[1], "ill")


def test_folds_need_their_own_weights_and_their_own_patients(tmp_path):
    toy.write(tmp_path, 4)
    paths = sorted(tmp_path.glob("*/*.png"))
    table = pd.DataFrame({"image": paths, "label": [path.parent.name for path in paths]})
    table = table.assign(fold=[2, 10] * 6, patient=[0, *range(11)])
    table.to_csv(tmp_path / "labels.csv", index=False)
    files = [tmp_path / "fold2.pt", tmp_path / "fold10.pt"]
    for file in files:
        torch.save(toy.build().state_dict(), file)
    with pytest.raises(hp.HeatproofError, match="in the folds' order"):
        audit(tmp_path, toy.MODEL, weights=sorted(files), **toy.OPTIONS)
    run = audit(tmp_path, toy.MODEL, weights=files, **toy.OPTIONS)
    assert run.summary["evaluate"]["splits"][0]["leaked"] == 2


def test_an_external_split_stands_apart_and_its_failure_is_named(tmp_path):
    names = ["external_test", "internal_test", "val_a", "val_b"]
    table = cohort("ill", "healthy", 800).drop(columns="prob_healthy")
    table["split"] = np.resize(names, 800)
    table.loc[table["split"] == names[0], "prob_ill"] = RANDOM.random(200) / 3
    run = evaluate(tmp_path, table, operating_point="youden")
    assert list(run.summary["performance"]) == [names[1], names[0], *names[2:]]
    assert {*run.table("performance").query("chose_threshold")["split"]} == {*names[2:]}
    assert "not clearly better than chance on external_test images" in said(run, PERFORMANCE)
    assert "ill cases among the external_test images" in said(run, PERFORMANCE)
