"""Attributes that no column names: what is proposed, suspected, confirmed and carried over."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from planted_scans import CLASSES, QUIET, SIDE, draw, reader
from sklearn.metrics import roc_auc_score

import heatproof as hp
from heatproof.analyses.shortcuts.attributes.blind import proposals
from heatproof.analyses.shortcuts.attributes.inferred import is_suspicious
from heatproof.analyses.shortcuts.attributes.looks import looks
from heatproof.analyses.shortcuts.attributes.scorers import out_of_fold, probe
from heatproof.evidence.attributes.attribute import Cases, Labelled
from heatproof.evidence.attributes.testing import put_to_test

pytestmark = pytest.mark.usefixtures("without_content")


def suspected(view, values, truth, odds):
    """With no training split. `odds` are the model's, of class 1."""
    places = np.arange(len(truth))
    rows = pd.DataFrame({"id": places.astype(str), "truth": truth, "unit": places})
    classes = np.eye(truth.max() + 1)
    labelled = Labelled.of(rows, classes[truth])
    odds = np.outer(odds, 2 * classes[1] - 1)
    names = tuple("abc"[: len(classes)])
    cases = Cases(labelled, odds, odds > 0, names, True, 1, labelled, False)
    found = proposals({view: values}, labelled.ids, rows, cases)
    return list(filter(is_suspicious, put_to_test(found, cases)[0]))


def dealt(share, classes=2, seed=0):
    """Labels, a device on `share` of class 1 and the rest of the others, and six noisy features."""
    random, truth = np.random.default_rng(seed), np.arange(360) % classes
    device = random.random(len(truth)) < np.where(truth == 1, share, 1 - share)
    return truth, device, random.normal(size=(len(truth), 6)), random.normal(size=len(truth))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_device_makes_groups_that_are_suspected_only_if_it_goes_with_the_label(classes):
    for share, count in ((0.85, 1), (0.5, 0)):
        truth, device, values, noise = dealt(share, classes)
        values += np.outer(device, [4, 4, -4, 0, 0, 0]) + np.outer(truth == 1, [0, 0, 0, 2, 2, 0])
        found = suspected("look", values, truth, (truth == 1) + 2 * device + noise)
        assert len(found) == count
        for one in found:
            assert (one.row.origin, one.row.target) == ("found", "b")
            assert (one.has_value.to_numpy() == device).mean() > 0.98


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [2, 3])
def test_neither_severity_nor_another_class_is_a_group(classes, seed):
    truth, _, values, noise = dealt(0.5, classes, seed)
    severity = 2.5 * (truth == 1) + noise
    values += np.outer(severity, [2, 2, 2, 0, 0, 0]) + np.outer(truth == 2, [0, 0, 0, 6, 6, 0])
    assert not suspected("look", values, truth, severity)


def test_an_edge_that_tells_the_class_is_suspected_only_of_a_model_that_follows_it():
    truth, device, values, noise = dealt(0.92)
    values += np.outer(device, [2, 2, 0, 0, 0, 0])
    [one] = suspected("edge", values, truth, truth + 2 * device + noise)
    assert roc_auc_score(device, one.attribute.scores) > 0.95
    assert not suspected("edge", values, truth, 2 * truth + noise)


def test_an_edge_is_suspected_where_only_training_links_it_to_the_class():
    truth, linked, values, noise = dealt(0.92)
    places = np.arange(len(truth))
    trained = places < 200
    device = np.where(trained, linked, places % 4 < 2)
    values += np.outer(device, [3, 3, 0, 0, 0, 0])
    rows = pd.DataFrame({"id": places.astype(str), "truth": truth, "unit": places})
    held_out, learnt = (
        Labelled.of(rows[own], np.eye(2)[truth[own]]) for own in (~trained, trained)
    )
    odds = np.outer((2 * device + noise)[~trained], [-1, 1])
    cases = Cases(held_out, odds, odds > 0, ("a", "b"), True, 1, learnt, True)
    found = proposals({"edge": values}, pd.Index(rows["id"]), rows[trained], cases)
    [one], _ = put_to_test(found, cases)
    assert one.row.auroc_low < 0.5 and is_suspicious(one)


def test_a_patient_is_not_scored_by_a_fit_to_their_own_images():
    random, patient = np.random.default_rng(0), np.arange(300) // 5
    values, truth = random.normal(size=(60, 80))[patient], patient % 2
    apart, leaky = (
        roc_auc_score(truth, out_of_fold(probe, "edge", values, truth, 1, unit))
        for unit in (patient, np.arange(300))
    )
    assert apart < 0.7 < 0.95 < leaky


@pytest.mark.parametrize("shape", [(1, 65, 90), (3, 400, 64), (1, 48, 48, 48), (4, 48, 48, 48)])
def test_the_edge_and_the_masked_looks_do_not_see_the_subject(shape):
    plain = torch.rand(shape, generator=torch.Generator().manual_seed(0)) / 2
    middle = torch.zeros(shape[1:], dtype=torch.bool)
    middle[tuple(slice(side // 2 - 3, side // 2 + 3) for side in shape[1:])] = True
    ill = torch.where(middle, 4 * plain, plain)
    assert looks(ill)["edge"] == pytest.approx(looks(plain)["edge"], abs=1e-4)
    assert looks(ill)["fine-marks"].max() > looks(plain)["fine-marks"].max()
    for view, values in looks(ill, middle).items():
        assert values == pytest.approx(looks(plain, middle)[view], abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 500), (1, 1, 9, 9)])
def test_a_blank_image_of_any_size_has_looks(shape):
    assert all(np.isfinite(values).all() for values in looks(torch.zeros(shape)).values())


@pytest.fixture(scope="module")
def bias(tmp_path_factory, without_content):
    """Scans of which the device `Xeno` has a bright border. No cue is searched for or swapped."""
    root, rows = tmp_path_factory.mktemp("bordered"), []
    (root / "masks").mkdir()
    mask = Image.fromarray(np.pad(np.ones((SIDE - 32,) * 2, bool), 16))
    for ill, name in enumerate(CLASSES):
        for at in range(40):
            cued = at < (6, 34)[ill]
            draw([ill, at], ill and at % 3 > 0, ["margin"] * cued).save(root / f"{name}{at}.png")
            mask.save(root / "masks" / f"{name}{at}.png")
            rows.append([f"{name}{at}.png", name, "Xeno" if cued else "Yara"])
    table = pd.DataFrame(rows, columns=["image", "label", "device"])
    table.to_csv(root / "labels.csv", index=False)
    table.drop(columns="device").to_csv(root / "bare.csv", index=False)

    def run(out, file="bare.csv", reading="margin", **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("heatproof.analyses.shortcuts.work._search_kinds", lambda *_: None)
            patch.setattr(
                "heatproof.analyses.shortcuts.attributes.causes.acts_through", lambda *_: None
            )
            return hp.audit(
                root / file, reader(reading), out=root / out, only="bias", **QUIET | options
            )

    run.root, run.devices = root, table.set_index("image")["device"] == "Xeno"
    return run


def test_a_hidden_device_is_one_suspicion_that_another_model_is_tested_for(bias):
    run = bias("bare")
    [row] = run.summary["shortcuts"]
    assert row["suspected"] and not row["confirmed"]
    scores = run.table("attributes").query(f"attribute == '{row['attribute']}'")
    assert len(scores) == 80
    assert list(scores["value"] > 0) == list(bias.devices[scores["id"]])
    [again] = bias("sound", reading="lesion", cues=run).summary["shortcuts"]
    assert again["attribute"] == row["attribute"] and not again["suspected"]
    assert again["pull"] < 0.6 < 0.95 < row["pull"]


def test_a_matching_column_is_the_one_finding(bias):
    [row] = bias("named", "labels.csv").summary["shortcuts"]
    assert row["attribute"] == "device" and row["confirmed"] and "edge" in row["together_with"]


def test_masks_confirm_what_lies_off_them(bias):
    [row] = bias("masked", masks=bias.root / "masks").summary["shortcuts"]
    assert row["confirmed"] and row["confirmed_by"] == "masks"


def test_masks_do_not_confirm_what_lies_under_them(bias):
    (bias.root / "wide").mkdir()
    for mask in (bias.root / "masks").iterdir():
        Image.fromarray(np.pad(np.ones((SIDE - 2,) * 2, bool), 1)).save(
            bias.root / "wide" / mask.name
        )
    [row] = bias("covered", masks=bias.root / "wide").summary["shortcuts"]
    assert row["suspected"] and not row["confirmed"]
