import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from answers import answer
from PIL import Image
from time_savers import no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.analyses.review.page import MISSED
from heatproof.analyses.stability import cases
from heatproof.store.folder import RunFolder


def scored(data, out, model=None, **options):
    options = {"only": "uncertainty", "passes": 2, **options, **QUIET}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cases, "_CASES", 1)  # A review takes none of their pictures.
        return hp.audit(data, model or toy.classifier(), out=out, **options)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("review")
    scored(toy.write(root / "labelled", 40, hard=12), root / "calibration")
    flat = root / "flat"
    flat.mkdir()
    for path in toy.write(root / "new", 12, seed=1, hard=4).glob("*/*.png"):
        shutil.copy(path, flat / f"{path.parent.name}-{path.name}")
    Image.new("RGB", (32, 32), "red").save(flat / "strange.png")
    scored(flat, root / "unlabelled")
    return root


def test_the_threshold_sends_the_hard_unlabelled_cases_to_review(root):
    run = hp.review(root / "unlabelled", root / "calibration", out=root / "a", report=False)
    result, table = run.summary["review"], run.table("review")
    strange, rest = table.iloc[: result["strange"]].set_index("id"), table.iloc[result["strange"] :]
    assert strange.loc["strange.png", "confidence"] > result["threshold"]
    assert (strange["review"] & strange["reason"].str.contains("unlike every")).all()
    assert len(strange) <= 3
    assert not result["shifted"]
    assert rest["confidence"].is_monotonic_increasing
    assert (rest["review"] == (rest["confidence"] < result["threshold"])).all()
    accepted = table[~table["review"]]
    assert (accepted["predicted"] == accepted["id"].str.partition("-")[0]).all()
    assert 1 < result["to_review"] == table["picture"].count() <= 13
    assert "only for data like" in result["text"]


def test_files_that_the_label_file_does_not_list_are_no_cases(root, tmp_path):
    folder = shutil.copytree(root / "flat", tmp_path / "flat")
    names = sorted(path.name for path in folder.iterdir())
    (folder / "labels.csv").write_text("\n".join(["image", *names[:4], "lost.png"]))
    run = scored(folder / "labels.csv", tmp_path / "run")
    review = hp.review(run, root / "calibration", out=tmp_path / "out", report=False)
    assert sorted(review.table("review")["id"]) == sorted([*names[:4], "lost.png"])
    assert review.summary["review"]["unlisted"] == len(names) - 4


def test_images_of_another_scanner_in_the_calibrations_own_run_get_no_promise(root, tmp_path):
    data = shutil.copytree(root / "labelled", tmp_path / "data/val").parent
    for path in shutil.copytree(root / "new", data / "test").glob("*/*.png"):
        Image.open(path).point(lambda value: value // 2 + 60).save(path)
    run = scored(data, tmp_path / "run", only=["check", "uncertainty"])
    review = hp.review(run, out=tmp_path / "out", report=False)
    result = review.summary["review"]
    assert (result["shifted"], result["split"], result["threshold"]) == (True, "test", None)
    assert review.table("review")["review"].all()
    assert "at most" not in result["text"]


@pytest.mark.parametrize("given", [{"RED": 0.02}, "Red = 0.02"])
def test_too_few_cases_of_a_class_are_counted(root, given):
    run = hp.review(root / "calibration", max_missed=given, out=root / "few", report=False)
    result = run.summary["review"]
    assert 0.98**183 < 0.05 / 2 < 0.98**182
    assert result["threshold"] is None
    assert "cases of red" in result["text"]
    assert "takes 183" in result["text"]


@pytest.mark.parametrize(
    "given", ["red=2%", "red=2", "red=0", "red=nan", "0.02", "pink=0.1", ["red=0.1", "RED=0.2"]]
)
def test_a_faulty_bound_on_missed_cases_is_refused(root, given):
    with pytest.raises(hp.HeatproofError, match="--max-missed"):
        hp.review(root / "calibration", max_missed=given, out=root / "never")


def test_images_that_choose_the_score_do_not_set_the_threshold(root):
    run = hp.review(root / "calibration", score="auto", max_error=0.1, out=root / "b", report=False)
    result = run.summary["review"]
    assert 0 < result["left_out"]["chose_score"] == 120 - result["calibration_images"]


def test_copies_do_not_make_a_small_run_large_enough(tmp_path):
    data = toy.write(tmp_path / "data", 7)
    for path in list(data.glob("*/*.png")):
        for copy in "ab":
            shutil.copy(path, path.with_stem(path.stem + copy))
    run = hp.review(scored(data, tmp_path / "run"), out=tmp_path / "out", report=False)
    result = run.summary["review"]
    assert (result["calibration_images"], result["to_review"]) == (21, 63)
    assert result["threshold"] is None
    assert "too small" in result["text"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dropout": 0.01}, "--dropout"),
        ({"model": toy.classifier(std=0.5)}, "differ in std"),
        ({"intensity_range": (0, 100)}, "intensity-range"),
    ],
)
def test_a_calibration_made_otherwise_is_refused(root, tmp_path, options, cause):
    other = scored(root / "new/red", tmp_path / "run", limit=2, **options)
    with pytest.raises(hp.HeatproofError, match=cause):
        hp.review(other, root / "calibration", out=tmp_path / "out")


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("section", "name", "value"),
    [("model", "z_score", True), ("data", "inputs", ["age"]), ("model", "transform", "mine")],
)
def test_a_setting_that_only_one_run_has_is_refused(root, tmp_path, side, section, name, value):
    runs = [root / "unlabelled", root / "calibration"]
    runs[side] = shutil.copytree(runs[side], tmp_path / "run")
    folder = RunFolder(runs[side])
    settings = folder.manifest["settings"]
    folder.note(settings=settings | {section: settings[section] | {name: value}})
    with pytest.raises(hp.HeatproofError, match=name.replace("_", "-")):
        hp.review(*runs, out=tmp_path / "out")


def test_another_positive_class_is_refused(root, tmp_path):
    module = toy.build()
    module.append(torch.nn.Linear(3, 2))
    model = toy.classifier(module, classes=["red", "green"])
    data = toy.write(tmp_path / "data", 1)
    shutil.rmtree(data / "blue")
    runs = [scored(data, tmp_path / name, model, positive_class=name) for name in ("red", "green")]
    with pytest.raises(hp.HeatproofError, match=r"positive-class \(red, green\)"):
        hp.review(*runs, out=tmp_path / "out")


@pytest.fixture(scope="module")
def screening(tmp_path_factory):
    """A quick audit of 100 of 200 images. 90% are red, and surely called so. The 10% that are
    labelled green are unsure, and the model misses half of them."""
    root, random = tmp_path_factory.mktemp("screening"), np.random.default_rng(0)
    for number in range(200):
        name, rival = ("green", random.uniform(0.9, 1.1)) if number < 20 else ("red", 0)
        (root / "data" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(toy.draw(random, 0, rival)[0]).save(root / "data" / name / f"{number}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.evidence.corpus.QUICK_IMAGES", 100)
        patch.setattr("heatproof.analyses.stability.work._QUICK_IMAGES", 20)
        return scored(root / "data", root / "run", preset="quick")


def test_a_quick_audit_keeps_the_prevalence_and_its_review_keeps_the_bound(screening, tmp_path):
    for name, size in (("predictions", 100), ("uncertainty", 20)):
        labels = screening.table(name)["label"]
        assert (len(labels), (labels == "green").sum()) == (size, size // 10)
    review = hp.review(screening, out=tmp_path / "out", report=False)
    accepted = review.table("review").query("not review")
    assert len(accepted) >= 85
    assert (accepted["label"] != accepted["predicted"]).mean() <= 0.05
    rows = screening.table("uncertainty")
    risk = review.table("risk_coverage").query("coverage == 1")["risk"]
    assert risk.tolist() == pytest.approx([(rows["label"] != rows["predicted"]).mean()] * 6)


def test_a_bound_that_is_met_by_missing_a_rare_class_is_warned_of(screening, root, tmp_path):
    def on_missed_cases(run):
        review = hp.review(run, max_error=0.15, out=tmp_path / Path(run).name, report=False)
        return review, answer(review, MISSED)

    review, said = on_missed_cases(screening.path)
    green = review.table("review").query("label == 'green'")
    share = (~green["review"] & (green["predicted"] != "green")).mean()
    worst = review.summary["review"]["missed"][0]
    assert (worst["class"], worst["cases"], worst["share"]) == ("green", 10, pytest.approx(share))
    assert (said.status, "--max-missed green=" in said.actions[0].detail) == ("warning", True)
    assert on_missed_cases(root / "calibration")[1].status == "info"


def test_cases_that_were_never_predicted_are_left_to_review(screening, root, tmp_path):
    limited = scored(root / "new/red", tmp_path / "limited", limit=4)
    for runs, listed, left_out in (
        ([screening], 200, 100),
        ([limited, root / "calibration"], 12, 8),
    ):
        review = hp.review(*runs, out=tmp_path / str(listed), report=False)
        table = review.table("review")
        unknown = table[table["predicted"].isna()]
        assert (table["id"].nunique(), len(unknown)) == (listed, left_out)
        assert unknown["review"].all()
        assert review.summary["review"]["not_predicted"] == left_out


@pytest.mark.parametrize(
    ("images_at_random", "passes_at_random", "score", "promised"),
    [
        (True, True, "entropy", True),
        (False, False, "confidence", False),
        (True, False, "confidence", True),
        (True, False, "entropy", False),
    ],
)
def test_a_sample_that_is_even_over_the_classes_promises_nothing(
    root, tmp_path, images_at_random, passes_at_random, score, promised
):
    folder = RunFolder(shutil.copytree(root / "calibration", tmp_path / "run"))
    summary = folder.summary()
    summary["classification"]["at_random"] = images_at_random
    summary["uncertainty"][0]["at_random"] = passes_at_random
    folder.write_summary(summary)
    review = hp.review(folder.path, score=score, out=tmp_path / "out", report=False)
    result = review.summary["review"]
    assert (result["threshold"] is not None, result["even_sample"]) == (promised, not promised)
    assert ("risk_coverage" in review.tables) == passes_at_random


@pytest.mark.parametrize(("name", "even"), [("format-1", False), ("format-2", True)])
def test_an_old_run_is_an_even_sample_unless_it_took_its_whole_split(tmp_path, name, even):
    old = Path(__file__).parents[1] / "fixtures" / name / "audit"
    review = hp.review(old, out=tmp_path / "out", report=False)
    assert review.summary["review"]["even_sample"] == even
    assert set(RunFolder(review.path).arrays("pictures/review/case-0")) == {"image", "map"}


def test_no_bound_is_promised_where_the_labels_show_it_broken(root, tmp_path):
    shutil.copytree(root / "new/red", tmp_path / "data/green")
    shutil.copytree(root / "new/blue", tmp_path / "data/blue")
    other = scored(tmp_path / "data", tmp_path / "run")
    review = hp.review(other, root / "calibration", out=tmp_path / "out", report=False)
    assert review.summary["review"]["threshold"] is None
    assert review.summary["review"]["broken"]["errors"] >= 5
    assert review.table("review")["review"].all()


def test_leaks_that_a_later_check_finds_are_left_out(tmp_path):
    toy.write(tmp_path / "data/train", 2)
    toy.write(tmp_path / "data/test", 3, seed=1)
    shutil.copy(tmp_path / "data/train/red/0-000.png", tmp_path / "data/test/red/copy.png")
    scored(tmp_path / "data", tmp_path / "run")
    hp.audit(tmp_path / "data", out=tmp_path / "run", **QUIET)
    result = hp.review(tmp_path / "run", out=tmp_path / "out", report=False).summary["review"]
    assert (result["calibration_images"], result["left_out"]["leaked"]) == (9, 1)


def test_of_all_that_was_skipped_only_the_splits_own_images_are_to_review(tmp_path):
    for split in ("train", "test"):
        toy.write(tmp_path / "data" / split, 3, seed=len(split))
        (tmp_path / "data" / split / "red/broken.png").write_bytes(b"no picture")
    masks = shutil.copytree(tmp_path / "data/test", tmp_path / "masks/test").parent
    shutil.copy(next(masks.glob("*/red/[0-9]*")), masks / "stray.png")
    run = hp.audit(
        tmp_path / "data",
        toy.classifier(),
        out=tmp_path / "run",
        masks=masks,
        only=["check", "uncertainty", "focus"],
        method="gradcam",
        mosaics_per_class=1,
        **QUIET,
    )
    assert {"train/red/broken.png", "masks"} <= {one["path"] for one in run.summary["skipped"]}
    table = hp.review(run, out=tmp_path / "out", report=False).table("review")
    assert (len(table), list(table["id"][table["skipped"].notna()])) == (
        10,
        ["test/red/broken.png"],
    )
