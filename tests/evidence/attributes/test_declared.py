"""Columns and file facts, from a label file to a run's summary."""

import numpy as np
import pandas as pd
import pytest
import toy
from sample_files import write_dicom
from scipy.special import expit
from time_savers import no_charts, no_guesses  # noqa: F401

import heatproof as hp
from heatproof.analyses.shortcuts.expected import settled
from heatproof.cli.conditions import Condition
from heatproof.data.facts import describe
from heatproof.data.images import decode
from heatproof.errors import UsageError
from heatproof.evidence.attributes.files import file_attributes

COUNT = 400


@pytest.fixture
def labels():
    """The model's `score` follows the site."""
    random = np.random.default_rng(0)
    ill = random.random(COUNT) < 0.5
    north = ill ^ (random.random(COUNT) < 0.15)
    columns = {
        "image": [f"{at}.png" for at in range(COUNT)],
        "label": np.where(ill, "tumour", "healthy"),
        "site": np.where(north, "North Wing", "South"),
        "score": expit(ill + 1.5 * north + random.normal(size=COUNT) - 1.25),
    }
    return pd.DataFrame(columns)


def evaluated(folder, labels, scores=None, **options):
    labels.drop(columns="score").to_csv(folder / "labels.csv", index=False)
    labels[["image"]].assign(**scores or {"tumour": labels["score"]}).to_csv(
        folder / "p.csv", index=False
    )
    options = {"only": "evaluate", "report": False, "progress": False} | options
    return hp.audit(
        folder / "labels.csv", predictions=folder / "p.csv", out=folder / "run", **options
    )


def test_only_circumstances_are_tested_and_nothing_private_is_stored(tmp_path, labels):
    random, ill = np.random.default_rng(1), labels["label"] == "tumour"
    north, draw = labels["site"] != "South", random.integers(3, size=COUNT).astype(str)
    opinion, numbers = labels["score"] > 0.5, pd.Series(range(COUNT))
    left_out = {
        "PatientName": ("identifier", np.where(north, "Secret^A", "Secret^B")),
        "nom": ("identifier", "Secret" + numbers.astype(str)),
        "nr": ("identifier", numbers + 7_770_000 + 1000 * ill),
        "taken": ("date", np.where(north, "2020-03-01", "2019-11-05")),
        "day": ("date", np.where(north, 43905, 43794)),
        "other": ("text", "Secret/" + labels["image"]),
        "fold": ("fold", draw),
        "second": ("label", np.where(opinion, "Tumour", "Healthy")),
        "radiologist": ("label", opinion.astype(int)),
        "hospital_mortality": ("label", opinion),
        "y": ("refines", ill.astype(int)),
        "variant": ("refines", np.where(ill, "x", "y") + draw),
        "TNM": ("refines", np.where(ill & opinion, "T" + draw, "")),
        "ml": ("refines", ill + random.random(COUNT)),
        "scanner": ("constant", "one"),
    }
    labels["operator"] = np.where(north, "Dr Secret", "Dr Secreter")
    labels["age"] = random.integers(20, 90, COUNT).astype(str)
    labels.loc[:9, "age"] = ["90+", ""] * 5
    labels.loc[::3, "site"] = labels["site"].str.upper().str.replace(" ", "_")
    run = evaluated(tmp_path, labels.assign(**{name: own[1] for name, own in left_out.items()}))
    search, (row,) = run.summary["attribute_search"], run.summary["shortcuts"]
    reasons = {one["attribute"]: one["reason"] for one in search["not_tested"]}
    assert reasons == {name: own[0] for name, own in left_out.items()}
    assert [one["attribute"] for one in search["tested"]] == ["site", "operator", "age"]
    assert (row["value"], row["together_with"]) == ("North Wing", ["operator"])
    assert len(row["cells"]) == 4
    performance = run.summary["performance"]["all"]
    assert row["auroc"] == pytest.approx(performance["auroc"]["estimate"])
    assert "by_column" not in performance
    assert "holds" in Condition.parse("shortcuts.confirmed==1").failure(run.summary)
    for file in filter(lambda path: path.is_file(), run.path.rglob("*")):
        assert not any(text in file.read_bytes() for text in (b"Secret", b"2020-03")), file


def test_sites_that_each_give_one_class_are_no_subtypes(tmp_path, labels):
    codes = 10 * (labels["label"] == "tumour") + np.arange(COUNT) % 5
    labels = labels.assign(site=codes, Ort=codes.astype(str) + "a")
    (row,) = evaluated(tmp_path, labels, columns=["Ort"]).summary["shortcuts"]
    assert (row["verdict"], row["together_with"]) == ("untestable", ["Ort"])


def test_each_finding_is_tested_and_no_finding_is_an_attribute(tmp_path, labels):
    random, ill = np.random.default_rng(2), labels.pop("label") == "tumour"
    labels = labels.assign(Edema=ill * 1, Hernia=random.integers(2, size=COUNT))
    labels["Effusion"] = (labels["score"] > 0.5) * 1
    labels["Hernia"] = labels["Hernia"].mask(labels.index < 20, -1)
    scores = dict.fromkeys(("Edema", "Hernia"), labels["score"])
    run = evaluated(tmp_path, labels, scores, output="all", expected="Site")
    (row,) = run.summary["shortcuts"]
    assert (row["target"], row["attribute"], row["verdict"]) == ("Edema", "site", "followed")
    assert row["expected"] and not Condition.parse("shortcuts.confirmed==1").failure(run.summary)


def test_expected_names_a_kind_or_an_attribute():
    known = ["Patient Age", "tone", "a,b"]
    assert settled(["Mark, patient_age", "a,b", "kind:tone"], known) == (
        *("attribute:a,b", "attribute:patientage", "mark", "tone"),
    )
    with pytest.raises(UsageError, match="kind:tone or attribute:tone"):
        settled(["Tone"], known)
    with pytest.raises(UsageError, match=r"'sex' is no kind of cue \(mark.*Patient Age"):
        settled(["sex"], known)


def test_a_dicoms_device_is_a_fact_of_the_file(tmp_path):
    pixels, rows = np.arange(64, dtype="u1").reshape(8, 8), []
    for fields in ({"Manufacturer": "Acme", "InstitutionName": "Secret"}, {}):
        rows += [describe(decode(write_dicom(tmp_path / "a.dcm", pixels, **fields)))] * 5
    assert "Secret" not in str(rows)
    (device,) = file_attributes(pd.DataFrame(rows).assign(id=range(10), unit=range(10)))
    assert (device.name, list(device.groups)) == ("Manufacturer", ["Acme"] * 5 + ["(blank)"] * 5)


def test_results_go_when_a_column_changes(tmp_path):
    toy.write(tmp_path / "images", per_class=12)
    files = sorted((tmp_path / "images").rglob("*.png"))
    labels = pd.DataFrame({"image": files, "label": [file.parent.name for file in files]})

    def audit(site, only, *model):
        labels.assign(site=site).to_csv(tmp_path / "labels.csv", index=False)
        quiet = {"out": tmp_path / "run", "report": False, "progress": False}
        return hp.audit(tmp_path / "labels.csv", *model, only=only, **quiet).summary

    tied = "in " + labels["label"]
    first = audit(tied, "evaluate", toy.classifier())
    assert first["shortcuts"][0]["verdict"] == "untestable"
    assert audit(tied, "check")["shortcuts"] == first["shortcuts"]
    changed = audit(np.arange(len(files)) % 2, "check")
    assert changed["shortcuts"] is changed["attribute_search"] is changed["evaluate"] is None


def test_what_only_the_test_split_shows_is_a_finding(tmp_path, monkeypatch):
    for search in ("_search_kinds", "content.propose"):
        monkeypatch.setattr(f"heatproof.analyses.shortcuts.work.{search}", lambda *_: None)
    toy.write(tmp_path / "images", per_class=24)
    files = sorted((tmp_path / "images").rglob("*.png"))
    labels = pd.DataFrame({"image": files, "label": [file.parent.name for file in files]})
    labels["split"] = np.resize(["val", "test"], len(files))
    # Of one value among the validation images, so that nothing is tested there.
    labels["site"] = ("in " + labels["label"]).where(labels["split"] == "test", "home")
    labels.to_csv(tmp_path / "labels.csv", index=False)
    options = {"only": ["evaluate", "bias"], "out": tmp_path / "run", "progress": False}
    run = hp.audit(tmp_path / "labels.csv", toy.classifier(), **options)
    (row,) = [row for row in run.summary["shortcuts"] if row.get("attribute") == "site"]
    assert (run.summary["data"]["split"], row["verdict"]) == ("val", "untestable")
    assert "“site” are of the test images" in (run.path / "summary.md").read_text()


def test_sound_attributes_do_not_hide_the_cue_of_one_output():
    outputs = {"Edema": {"shortcuts": [{"confirmed": True}]}}
    summary = {"shortcuts": [{"confirmed": False}], "outputs": outputs}
    assert "holds" in Condition.parse("shortcuts.confirmed==1").failure(summary)
