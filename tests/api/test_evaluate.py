import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from answers import reply, said
from PIL import Image
from scipy.special import expit, logit, softmax
from sklearn import metrics
from time_savers import no_charts, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.api.reporting import first_screen, verdict_of
from heatproof.cli.main import main
from heatproof.report.questions import PERFORMANCE, SET_UP
from heatproof.store.folder import RunFolder


def figure(run, metric, name=None, **where):
    table = run.table("performance").fillna({"class": "", "column": "", "value": ""})
    wanted = {"metric": metric, "class": name or "", "level": "image", "column": "", **where}
    [row] = table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)].to_dict("records")
    return row


@pytest.fixture
def study():
    """300 patients with two images each. Site B's ill look healthy to the model."""
    random = np.random.default_rng(0)
    patient = np.arange(300).repeat(2)
    ill, site = (random.random(300) < 0.3)[patient], np.where(patient % 3, "A", "B")
    signal = 2.5 * ill * (site == "A") + random.normal(size=600) - 1.5
    return pd.DataFrame(
        {
            "image": [f"{number}.png" for number in range(600)],
            "label": np.where(ill, "ill", "not ill"),
            "patient": patient,
            "split": np.where(patient % 2, "val", "test"),
            "site": site,
            "age": random.integers(20, 90, 300)[patient],
            "prob_ill": expit(signal),
        }
    )


def evaluate(folder, study, predictions=None, name="run", **options):
    study.drop(columns="prob_ill", errors="ignore").to_csv(folder / "labels.csv", index=False)
    predictions = study[["image", "prob_ill"]] if predictions is None else predictions
    predictions.to_csv(folder / f"{name}.csv", index=False)
    options = {"predictions": folder / f"{name}.csv", "out": folder / name, **QUIET, **options}
    return hp.audit(folder / "labels.csv", only="evaluate", **options)


def test_figures_by_split_patient_and_subgroup_equal_scikit_learn_s(study, tmp_path):
    run = evaluate(tmp_path, study, columns=["site", "age"])
    test = study[study["split"] == "test"].assign(ill=study["label"] == "ill")
    young = run.table("performance").query("column == 'age'")["value"].iloc[0]
    parts = [
        ({}, test),
        ({"level": "patient"}, test.groupby("patient")[["ill", "prob_ill"]].mean()),
        ({"column": "site", "value": "B"}, test[test["site"] == "B"]),
        ({"column": "age", "value": young}, test[test["age"] <= study["age"].quantile(0.25)]),
    ]
    for where, rows in parts:
        found = figure(run, "auroc", "ill", split="test", **where)
        assert found["estimate"] == pytest.approx(
            metrics.roc_auc_score(rows["ill"], rows["prob_ill"])
        )
        assert (found["cases"], found["positives"]) == (len(rows), rows["ill"].sum())
    nested = run.summary["performance"]["test"]["by_column"]["site"]["B"]["ill"]["auroc"]
    assert nested["low"] == figure(run, "auroc", "ill", split="test", **parts[2][0])["low"]
    # The gap that was planted is named, and no other.
    gaps = run.summary["evaluate"]["gaps"]
    assert {(gap["column"], gap["metric"]) for gap in gaps} == {
        ("site", "auroc"),
        ("site", "sensitivity"),
    }
    assert "less well where site is “B” (AUROC 0." in said(run, PERFORMANCE)


def test_no_gap_is_named_where_there_is_none_or_too_few_to_tell(study, tmp_path):
    sound = evaluate(tmp_path, study[study["site"] == "A"], name="sound", columns=["age"])
    assert "No gap by age is clear" in said(sound, PERFORMANCE)
    few = evaluate(tmp_path, study.head(30), name="few", columns=["age"])
    assert "too small to compare" in said(few, PERFORMANCE)


@pytest.mark.parametrize(
    ("distort", "words"),
    [
        (lambda z: z, None),
        (lambda z: 4 * z, "are too extreme"),
        (lambda z: z - 4, "are too low"),
    ],
)
def test_a_calibrated_model_raises_no_concern_and_a_distorted_one_does(tmp_path, distort, words):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 1000)
    label = (random.random(1000) < expit(logits)).astype(int)
    study = pd.DataFrame({"image": np.arange(1000), "label": label})
    run = evaluate(tmp_path, study, study[["image"]].assign(score=expit(distort(logits))))
    found = [
        one.sentence for one in reply(run, PERFORMANCE).actions if one.picture == "calibration"
    ]
    assert found == ([f"The model's probabilities for 1 {words}."] if words else [])


def test_a_model_with_no_skill_is_called_so(study, tmp_path):
    shares = np.random.default_rng(0).permutation(study["prob_ill"])
    run = evaluate(tmp_path, study.assign(prob_ill=shares))
    [lack, *_] = (one for one in reply(run, PERFORMANCE).actions if "chance" in one.sentence)
    assert lack.status == "warning"
    assert lack.sentence == "The model is not clearly better than chance on test images."


def test_a_model_that_is_clearly_worse_than_no_skill_is_serious(study, tmp_path):
    run = evaluate(tmp_path, study.assign(prob_ill=1 - study["prob_ill"]))
    first = reply(run, PERFORMANCE).actions[0]
    assert (first.status, "is worse than chance" in first.sentence) == ("serious", True)


@pytest.mark.parametrize("rule", ["youden", "sensitivity=0.9"])
def test_a_threshold_is_chosen_on_validation_and_applied_to_test(study, tmp_path, rule):
    run = evaluate(tmp_path, study, operating_point=rule)
    val, test = (study[study["split"] == name] for name in ("val", "test"))
    alarms, hits, cuts = metrics.roc_curve(
        val["label"] == "ill", val["prob_ill"], drop_intermediate=False
    )
    cut = cuts[np.argmax(hits - alarms if rule == "youden" else hits >= 0.9)]
    found = figure(run, "sensitivity", "ill", split="test")
    assert found["estimate"] == pytest.approx(
        (test["prob_ill"][test["label"] == "ill"] >= cut).mean()
    )
    assert not found["chose_threshold"]
    assert figure(run, "sensitivity", "ill", split="val")["chose_threshold"]
    with pytest.raises(hp.HeatproofError, match="validation split"):
        evaluate(tmp_path, test, name="alone", operating_point=rule)


def test_several_classes_with_one_absent_and_a_shared_prefix(tmp_path):
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 90)
    shares = softmax(2 * np.eye(4)[truth] + random.normal(size=(90, 4)), axis=1)
    names = np.array(["a&b", "=c", "d_1", "e"])
    study = pd.DataFrame({"image": [f"x/{n}.png" for n in range(90)], "label": names[truth]})
    table = (
        pd.DataFrame(shares, columns=names).add_prefix("net_").assign(file=study["image"], fold=1)
    )
    run = evaluate(tmp_path, study, table, report=True)
    areas = [metrics.roc_auc_score(truth == at, shares[:, at]) for at in range(3)]
    assert figure(run, "auroc")["estimate"] == pytest.approx(np.mean(areas))
    assert figure(run, "accuracy")["estimate"] == pytest.approx((shares.argmax(1) == truth).mean())
    assert figure(run, "auroc", "e")["reason"] == "no image is of the class"
    assert "is of e, so it is not known" in said(run, PERFORMANCE)
    cell = "{estimate:.3f} ({low:.3f} to {high:.3f})".format(**figure(run, "auroc", "a&b"))
    files = {
        end: (run.path / f"paper/performance.{end}").read_text() for end in ("csv", "md", "tex")
    }
    assert all(cell in text for text in files.values())
    assert ",'=c," in files["csv"]
    assert r"a\&b &" in files["tex"]
    assert r"d\_1 &" in files["tex"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(prob_ill=logit(t["prob_ill"])), "look like logits"),
        (lambda t: t.assign(prob_ill=100 * t["prob_ill"]), "percentages"),
        (
            lambda t: t.assign(prob_ill=t["prob_ill"].mask(t.index == 4, 1.2)),
            r"line 6: 1\.2 .*outside",
        ),
        (lambda t: t.assign(prob_ill=t["prob_ill"].mask(t.index == 4)), "line 6: .*not a number"),
        (lambda t: t.assign(image="other-" + t["image"]), "no row names one of the images"),
        (lambda t: t.assign(**{"prob_not ill": 0.9}), "do not sum to 1"),
        (
            lambda t: pd.concat([t, t.head(1).assign(prob_ill=0.5)]).iloc[:, ::-1],
            "a second, different row",
        ),
    ],
)
def test_what_is_no_probability_of_these_images_is_named(study, tmp_path, change, words):
    with pytest.raises(hp.HeatproofError, match=words):
        evaluate(tmp_path, study, change(study[["image", "prob_ill"]]))


def test_rows_that_do_not_match_are_listed_and_order_and_commas_do_not_matter(study, tmp_path):
    clean = evaluate(tmp_path, study.iloc[2:], name="clean")
    table = study[["image", "prob_ill"]].iloc[:1:-1].assign(image=lambda t: "scans\\" + t["image"])
    table.loc[1000] = ["stranger.png", 0.5]
    study.drop(columns="prob_ill").to_csv(tmp_path / "labels.csv", index=False)
    table.to_csv(tmp_path / "p.csv", sep=";", decimal=",", index=False)
    options = {"predictions": tmp_path / "p.csv", "out": tmp_path / "run", **QUIET}
    run = hp.audit(tmp_path / "labels.csv", only="evaluate", **options)
    pd.testing.assert_frame_equal(run.table("performance"), clean.table("performance"))
    reasons = " ".join(entry["reason"] for entry in run.summary["skipped"])
    assert "stranger.png" in reasons
    assert "2 labelled images have no row in it" in reasons


def test_conditions_reach_every_figure_and_a_shared_report_names_no_group(study, tmp_path):
    evaluate(tmp_path, study.assign(site="zqsecret-" + study["site"]), name="p")
    words = [
        "evaluate",
        tmp_path / "labels.csv",
        "--predictions",
        tmp_path / "p.csv",
        "--no-images",
    ]
    words = [*map(str, words), "--columns", "site", "--out", str(tmp_path / "cli")]
    held = "performance.test.by_column.site.zqsecret-B.ill.auroc<0.7"
    assert main([*words, "--fail-if", held]) == 3
    assert main([*words, "--fail-if", "performance.val.by_patient.ill.auroc.low<0.5"]) == 0
    page = (tmp_path / "cli/report.html").read_text()
    assert "zqsecret" not in page
    assert "where site is “value 2”" in page


def test_two_predictions_files_are_compared_in_words_that_follow_the_interval(study, tmp_path):
    ill, test = study["label"] == "ill", study["split"] == "test"
    better = study.assign(prob_ill=expit(logit(study["prob_ill"]) + 1.5 * ill))
    runs = evaluate(tmp_path, study, name="a"), evaluate(tmp_path, better, name="b")
    areas = [metrics.roc_auc_score(ill[test], t["prob_ill"][test]) for t in (study, better)]
    for first, second, status in ((0, 0, "info"), (0, 1, "good"), (1, 0, "serious")):
        run = hp.compare(runs[first], runs[second], out=tmp_path / status, report=status == "good")
        change = run.summary["performance"]["test"]["ill"]["auroc"]
        assert change["difference"] == pytest.approx(areas[second] - areas[first])
        assert change["low"] < change["high"]
        assert first_screen(RunFolder(run.path))[0].status == status


def test_the_chest_x_rays_give_the_published_aurocs(real_data, tmp_path):
    folder = real_data / "chest-xray/test-set"
    options = {"predictions": folder / "chexnet_preds.csv", "output": "all", **QUIET}
    options |= {"only": "evaluate", "columns": ["View Position"], "out": tmp_path}
    summary = hp.audit(folder / "Data_Entry_2017_v2020.csv", **options).summary
    for name, published in pd.read_csv(folder / "chexnet_aucs.csv").to_numpy():
        found = summary["performance"]["all"][name]["auroc"]["estimate"]
        assert found == pytest.approx(published, abs=1e-6)
    gaps = {(gap["class"], gap["metric"]): gap for gap in summary["evaluate"]["gaps"]}
    effusion = gaps["Effusion", "auroc"]
    assert (effusion["estimate"], effusion["rest"]) == pytest.approx((0.83, 0.91), abs=0.006)


@pytest.fixture
def findings(tmp_path):
    """Images with one blob or two; each colour is a finding."""
    random, rows = np.random.default_rng(0), []
    for number in range(36):
        colour, both = number % 3, number % 2
        picture, _ = toy.draw(random, colour, both * random.uniform(0.1, 1))
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
        found = [toy.CLASSES[(colour + more) % 3] for more in range(1 + both)]
        rows.append((f"{number}.png", "|".join(found), number // 2, f"f{9 + number % 2}"))
    table = pd.DataFrame(rows, columns=["image", "labels", "patient", "fold"])
    table.to_csv(tmp_path / "labels.csv", index=False)
    return table


def own_probabilities(folder, table, module=None):
    x = toy.classifier().prepare([folder / name for name in table["image"]])
    return (module or toy.build())(x).detach().double().sigmoid().numpy()


def test_all_outputs_give_one_table_and_a_run_for_some(findings, tmp_path):
    options = {"output": "all", "method": "gradcam", "passes": 2, "mosaics_per_class": 2}
    options, out = options | {"dropout": 0.1}, tmp_path / "run"
    run = hp.audit(tmp_path / "labels.csv", toy.classifier(), out=out, progress=False, **options)
    shares = own_probabilities(tmp_path, findings)
    for place, name in enumerate(toy.CLASSES):
        truth = findings["labels"].str.contains(name)
        expected = metrics.brier_score_loss(truth, shares[:, place])
        assert figure(run, "brier", name)["estimate"] == pytest.approx(expected, abs=1e-6)
        highest = (
            pd.DataFrame({"y": truth, "p": shares[:, place]}).groupby(findings["patient"]).max()
        )
        expected = metrics.brier_score_loss(highest["y"], highest["p"])
        assert figure(run, "brier", name, level="patient")["estimate"] == pytest.approx(
            expected, abs=1e-6
        )
    assert list(run.summary["outputs"]) == ["red", "green"]
    assert "blue: left out" in json.dumps(run.summary["not_run"])
    assert hp.open_run(out / "outputs/green").summary["model"]["classes"] == ["not green", "green"]
    page = (out / "report.html").read_text()
    ids = re.findall(r'<(?:section|figure)[^>]* id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert {"performance", "heatmaps", "stability"} <= set(ids)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))
    assert run.figure("green-focus").axes


def test_one_output_s_wrong_set_up_leads_the_report_of_several(findings, tmp_path):
    module = toy.build()
    module[-1].weight.data[2] = 0
    options = {
        "only": "explain",
        "method": "gradcam",
        "limit": 12,
        "output": ["red", "blue"],
        "threshold": 0.7,
        **toy.OPTIONS,
        **QUIET,
    }
    run = hp.audit(tmp_path / "labels.csv", module, out=tmp_path / "run", **options)
    assert said(run, SET_UP).startswith("blue:")
    assert verdict_of(RunFolder(run.path)).actions[0] in reply(run, SET_UP).actions
    assert "red:" not in said(run, SET_UP)


def test_a_threshold_moves_the_decision_and_no_other_figure(findings, tmp_path):
    options = {"only": "evaluate", "output": "red", "threshold": 0.9, **toy.OPTIONS, **QUIET}
    run = hp.audit(tmp_path / "labels.csv", toy.build(), out=tmp_path / "run", **options)
    truth, shares = (
        findings["labels"].str.contains("red"),
        own_probabilities(tmp_path, findings)[:, 0],
    )
    expected = metrics.brier_score_loss(truth, shares)
    assert figure(run, "brier", "red")["estimate"] == pytest.approx(expected, abs=1e-6)
    assert figure(run, "sensitivity", "red")["estimate"] == (shares[truth] >= 0.9).mean()
    assert not (run.path / "outputs").exists()


@pytest.mark.parametrize("folded", [True, False])
def test_several_weights_give_each_their_ensemble_or_out_of_fold_figures(
    findings, tmp_path, folded
):
    modules, files = [toy.build(), toy.build()], [tmp_path / "a.pt", tmp_path / "b.pt"]
    modules[1][-1].bias.data -= 3
    for module, file in zip(modules, files, strict=True):
        torch.save(module.state_dict(), file)
    findings.drop(columns=[] if folded else "fold").to_csv(tmp_path / "labels.csv", index=False)
    options = {"only": "evaluate", "output": ["red", "blue"], "weights": files, **toy.OPTIONS}
    run = hp.audit(
        tmp_path / "labels.csv", toy.MODEL, out=tmp_path / "run", **options, progress=False
    )
    first, second = (own_probabilities(tmp_path, findings, module)[:, 2] for module in modules)

    def brier(shares):
        truth = findings["labels"].str.contains("blue")
        return pytest.approx(metrics.brier_score_loss(truth, shares), abs=1e-6)

    own = np.where(findings["fold"] == "f9", first, second) if folded else first
    assert figure(run, "brier", "blue")["estimate"] == brier(own)
    assert [entry["fold"] for entry in run.summary["evaluate"]["folds"]] == (
        ["f9", "f10"] if folded else []
    )
    if not folded:
        together = figure(run, "brier", "blue", column="training", value="ensemble")
        assert together["estimate"] == brier((first + second) / 2)
    assert "Trainings" in (run.path / "report.html").read_text()


def test_the_first_screen_leads_with_unseen_test_images(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        toy.write(tmp_path / "data" / split, 6, seed=seed)
    for path in (tmp_path / "data/train/red").iterdir():
        (tmp_path / "data/test/red" / f"copy-{path.name}").write_bytes(path.read_bytes())
    run = hp.audit(
        tmp_path / "data", toy.classifier(), out=tmp_path / "run", only="evaluate", **QUIET
    )
    unseen = r"Accuracy is 100.0% .* on 18 test images that it never saw.* on 18 validation images"
    assert re.match(unseen, said(run, PERFORMANCE))
    assert run.summary["data"]["split"] == "val"


def test_a_predictions_file_never_replaces_an_audit_of_the_images(tmp_path):
    data, options = toy.write(tmp_path / "data", 2), {"only": "evaluate", **QUIET}
    paths, model = sorted(data.glob("*/*")), toy.classifier()
    table = pd.DataFrame(model.predict(model.prepare(paths)).numpy(), columns=toy.CLASSES)
    table.assign(image=paths).to_csv(tmp_path / "p.csv", index=False)
    alone = hp.audit(data, predictions=tmp_path / "p.csv", out=tmp_path / "file", **options)
    run = hp.audit(data, model, out=tmp_path / "run", **options)
    assert (
        run.summary["performance"]["all"]["auroc"] == alone.summary["performance"]["all"]["auroc"]
    )
    with pytest.raises(hp.HeatproofError, match="holds an audit of the images"):
        hp.audit(data, predictions=tmp_path / "p.csv", out=tmp_path / "run", **options)
    assert hp.open_run(tmp_path / "run").summary == run.summary
