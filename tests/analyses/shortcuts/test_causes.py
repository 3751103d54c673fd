"""What follows the test of an attribute: swaps, one row for a cause, --cues and compare."""

import numpy as np
import pandas as pd
import pytest
from planted_scans import CLASSES, QUIET, draw, reader, true_effect
from scipy.special import expit

import heatproof as hp
from heatproof.analyses.shortcuts.stored import read_cues
from heatproof.api.reporting import first_screen
from heatproof.cli.conditions import Condition
from heatproof.errors import UsageError
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("without_content")
ATTRIBUTES = "heatproof.analyses.shortcuts.attributes.testing"


def write(root, cue, shares=(0.25, 0.75), count=40):
    """The images of the device `Xeno` have the cue."""
    rows = []
    for ill, name in enumerate(CLASSES):
        for at in range(count):
            cued = at < shares[ill] * count
            draw([ill, at], ill, [cue] * cued).save(root / f"{name}{at}.png")
            rows.append([f"{name}{at}.png", name, "Xeno" if cued else "Yara"])
    table = pd.DataFrame(rows, columns=["image", "label", "device"])
    table.to_csv(root / "labels.csv", index=False)
    table.drop(columns="device").to_csv(root / "bare.csv", index=False)
    return table.set_index("image")["device"] == "Xeno"


def bias(data, model, out, **options):
    return hp.audit(data, model, out=out, only="bias", **QUIET | options)


def found(run):
    return [row for row in run.summary["shortcuts"] if row["confirmed"] or row.get("suspected")]


@pytest.fixture
def without_a_search(monkeypatch):
    monkeypatch.setattr("heatproof.analyses.shortcuts.work._search_kinds", lambda *_: None)


@pytest.fixture(scope="module")
def toned(tmp_path_factory, without_content):
    root = tmp_path_factory.mktemp("toned")
    write(root, "tone")
    return root, bias(root / "labels.csv", reader("tone"), root / "run", target="lesion")


def test_a_column_and_its_cue_are_one_finding_that_keeps_the_cue(toned):
    run = toned[1]
    (row,) = found(run)
    assert (row["attribute"], row["through"]["kind"]) == ("device", "tone")
    assert row["through"]["low"] > 0.1 and "brighter" in row["through"]["description"]
    (cue,) = read_cues(run.path)
    assert (cue.finding.kind, cue.number, cue.finding.confirmed) == ("tone", row["finding"], True)
    assert "device" in set(run.table("shortcuts")["attribute"])


def guessed(monkeypatch, has):
    guess = Attribute("edge", "frame", has, "a guess")
    monkeypatch.setattr(f"{ATTRIBUTES}.declared_attributes", lambda *_: [guess])
    monkeypatch.setattr(f"{ATTRIBUTES}.with_pictures", lambda bench, cases, tested, _: tested)


def test_a_guess_that_restates_a_cue_has_no_row(tmp_path, monkeypatch):
    guessed(monkeypatch, write(tmp_path, "margin", (0.1, 0.9)))
    (row,) = found(bias(tmp_path / "bare.csv", reader("margin"), tmp_path / "run", target="lesion"))
    assert row["kind"] == "margin" and "edge" in row["restated_by"]
    # The model sees nothing else, and the margin is in nine of ten images of one class.
    assert (row["auroc"], row["auroc_within"]) == pytest.approx((0.9, 0.5), abs=0.1)


@pytest.mark.parametrize(("cue", "confirmed"), [("mark", True), ("tone", False)])
def test_only_what_cannot_be_the_disease_confirms_a_guess(
    tmp_path, monkeypatch, without_a_search, cue, confirmed
):
    guessed(monkeypatch, write(tmp_path, cue, (0.3, 0.7), 50))
    (row,) = found(bias(tmp_path / "bare.csv", reader(cue), tmp_path / "run"))
    assert (row["through"]["kind"], row["confirmed"]) == (cue, confirmed)
    assert row["through"]["effect"] == pytest.approx(true_effect(reader(cue), cue), abs=0.25)


def test_another_model_is_tested_for_it_where_the_link_is_gone(toned, tmp_path):
    write(tmp_path, "tone", (0.5, 0.5))
    for reading, verdict in (("tone", "followed"), ("lesion", "not_followed")):
        run = bias(tmp_path / "labels.csv", reader(reading), tmp_path / reading, cues=toned[1])
        (row,) = (row for row in run.summary["shortcuts"] if row["kind"] == "attribute")
        assert (row["link"], row["value"], row["verdict"]) == (0.5, "Xeno", verdict)
        assert len(found(run)) == (reading == "tone")


def evaluated(root, name, pull, count=400):
    """A run of a predictions file, whose scores rise by `pull` deviations at one site."""
    random = np.random.default_rng(0)
    ill = np.arange(count) % 2
    far = random.random(count) < 0.2 + 0.6 * ill
    # So rare a finding's probabilities hardly move.
    chance = expit(ill + pull * far + random.normal(size=count) - 8)
    rows = pd.DataFrame({"image": [f"{at}.png" for at in range(count)]})
    labels = rows.assign(label=np.take(CLASSES, ill), site=np.where(far, "Farley", "Nearby"))
    labels.to_csv(root / "sites.csv", index=False)
    rows.assign(healthy=1 - chance, lesion=chance).to_csv(root / f"{name}.csv", index=False)
    given = {"predictions": root / f"{name}.csv", "report": False, "progress": False}
    return hp.audit(root / "sites.csv", only="evaluate", out=root / name, **given)


@pytest.fixture(scope="module")
def by_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    pulls = {"strong": 2, "stronger": 3, "none": 0, "faint": 0.36, "slight": 0.55}
    return {name: evaluated(root, name, pull) for name, pull in pulls.items()}


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("strong", "none", "gone"),
        ("none", "strong", "new"),
        ("strong", "stronger", "stays"),
        ("slight", "faint", "unclear"),
        ("faint", "slight", "unclear"),
    ],
)
def test_compare_judges_by_the_pull(by_site, tmp_path, first, second, status):
    run = hp.compare(by_site[first], by_site[second], out=tmp_path, report=False)
    (change,) = run.summary["shortcut_changes"]
    assert (change["attribute"], change["status"]) == ("site", status)
    assert change["second"]["pull"] == by_site[second].summary["shortcuts"][0]["pull"]
    failure = Condition.parse("shortcut_changes.new==1").failure(run.summary)
    assert bool(failure) == (status == "new")
    answer = next(
        one for one in first_screen(RunFolder(run.path)) if "hortcut" in one.question.text
    )
    assert "“site” for lesion" in answer.text and (answer.status == "good") == (status == "gone")


def test_a_missing_column_is_named(by_site, toned, tmp_path):
    bare = toned[0] / "bare.csv"
    with pytest.raises(UsageError, match=r"'site'.* no such column"):
        bias(bare, reader("tone"), tmp_path / "refused", cues=by_site["strong"])
    run = bias(bare, reader("tone"), tmp_path / "run", cues=toned[1])
    assert [row["kind"] for row in found(run)] == ["tone"]
    assert any("no such column" in one["reason"] for one in run.summary["not_run"])
