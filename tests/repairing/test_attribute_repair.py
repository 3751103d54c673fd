"""Repair of attributes, on images whose bands show the disease, the site and the scanner."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from torch import nn

import heatproof as hp
from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.errors import UsageError
from heatproof.evidence.attributes import testing
from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled
from heatproof.evidence.attributes.measures import Comparison
from heatproof.repairing import cures
from heatproof.repairing.attribute_proof import judge_attribute
from heatproof.repairing.attributes import Followed, sides
from heatproof.repairing.choosing import picked
from heatproof.repairing.results import TriedCure

SIDE, CLASSES = 8, ["healthy", "ill", "worse"]
QUIET = {"device": "cpu", "progress": False, "report": False}
# A row of weights for the bands: the disease, the site, the scanner, and the third class.
FOOLED, SOUND = [1.0, 1.5, 0, 0], [1.0, 0, 0, 0]


class Bands(nn.Module):
    def __init__(self, *rows):
        super().__init__()
        self.head = nn.Linear(4, len(rows))
        self.head.weight.data, self.head.bias.data = torch.tensor(rows), torch.zeros(len(rows))

    def features(self, x):
        return (x.mean(1).reshape(len(x), 4, -1).mean(2) - 0.5) * 16

    def forward(self, x):
        return self.head(self.features(x))


class Bent(Bands):
    """No plain linear head."""

    def forward(self, x):
        scores = super().forward(x)
        return scores + torch.tanh(scores)


class WithAge(Bands):
    def forward(self, x, age):
        return self.head(self.features(x) + 0.1 * age)


def classifier(module, **options):
    reading = {"classes": CLASSES[: max(2, module.head.out_features)], "size": SIDE}
    return hp.Classifier(module, **({"mean": 0, "std": 1} | reading | options))


def draw(count, seed, classes=2, link=0.75):
    """The table, and each image's bands."""
    random, truth = np.random.default_rng(seed), np.arange(count) % classes
    site, scanner = ((truth == 1) == (random.random(count) < link) for _ in range(2))
    means = np.column_stack([truth == 1, site, scanner, truth == 2]) * 2.0 - 1
    bands = means + random.normal(size=means.shape) * [1, 0.3, 0.3, 1]
    table = {"label": np.take(CLASSES, truth), "site": np.where(site, "north", "south")}
    return pd.DataFrame(table | {"scanner": np.where(scanner, "old", "new")}), bands


def write(root, trained=160, held_out=480, volumes=False, **options):
    table, bands = draw(trained + held_out, 0, **options)
    grain, names = np.random.default_rng(1), []
    for at, own in enumerate(bands):
        shape = (SIDE,) * (3 if volumes else 2)
        levels = np.repeat(own * 16 + 128, np.prod(shape) // 4).reshape(shape)
        pixels = (levels + grain.normal(0, 4, shape)).clip(0, 255).astype(np.uint8)
        names.append(f"{at}.npy" if volumes else f"{at}.png")
        np.save(root / names[-1], pixels) if volumes else Image.fromarray(pixels).save(
            root / names[-1]
        )
    table = table.assign(image=names, split=["train"] * trained + ["val"] * held_out)
    table.to_csv(root / "labels.csv", index=False)
    return root / "labels.csv"


def evaluated(labels, row, out, **options):
    """A run of a predictions file, made by that row of weights."""
    table = pd.read_csv(labels)
    scores = draw(len(table), 0, **options)[1] @ row
    table = table.assign(ill=1 / (1 + np.exp(-scores))).query("split == 'val'")
    table[["image", "ill"]].to_csv(file := out.with_suffix(".csv"), index=False)
    return hp.audit(labels, predictions=file, only="evaluate", out=out, **QUIET)


def true_pull(run, band=1, output=0, classes=2):
    """Of the new head, on many new cases in which nothing goes with the class."""
    table, bands = draw(4000, 5, classes, link=0.5)
    weight = load_file(run.path / "weights.safetensors")["head.weight"].numpy()
    scores = bands @ (weight[output] - (weight[0] if classes > 2 else 0))
    has = table[["site", "scanner"][band - 1]].isin(["north", "old"])
    own = table["label"] == "ill"
    return roc_auc_score(has[own], scores[own])


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    labels = write(root)
    return labels, evaluated(labels, FOOLED, root / "run")


def test_a_new_head_loses_the_site_for_one_forward_of_each_image(sites, tmp_path, monkeypatch):
    (labels, run), model, seen = sites, classifier(Bands(FOOLED)), []
    features = Bands.features
    monkeypatch.setattr(Bands, "features", lambda own, x: seen.append(len(x)) or features(own, x))
    mended = hp.repair(labels, model, cues=run, out=tmp_path, **QUIET)
    repair = mended.summary["repair"]
    [site] = repair["attributes"]
    assert repair["repaired"] is True and repair["training"]["epochs"] == 0
    assert site["before"]["pull"] > 0.9 and abs(true_pull(mended) - 0.5) < 0.08
    assert site["after"]["worst_group"] > site["before"]["worst_group"] + 0.2
    assert 640 <= sum(seen) < 720
    assert model.module.head.weight.tolist() == [FOOLED]

    weights = (tmp_path / "weights.safetensors").read_bytes()
    again = hp.repair(labels, model, cues=run, out=tmp_path, **QUIET).summary["repair"]
    # This time the figures come from the written module.
    assert again["attributes"][0]["after"]["pull"] == pytest.approx(site["after"]["pull"], abs=1e-3)
    table = pd.read_csv(labels)
    table.loc[:20, "site"] = "south"
    table.to_csv(changed := labels.with_name("changed.csv"), index=False)
    with pytest.raises(UsageError, match="other images, labels or attributes"):
        hp.repair(changed, model, cues=run, out=tmp_path, **QUIET)
    assert (tmp_path / "weights.safetensors").read_bytes() == weights


def test_a_model_that_does_not_follow_it_gets_no_weights(sites, tmp_path):
    labels, run = sites
    mended = hp.repair(labels, classifier(Bands(SOUND)), cues=run, out=tmp_path, **QUIET)
    repair = mended.summary["repair"]
    assert (repair["repaired"], repair["cure"], repair["audit_command"]) == (None, None, "")
    assert [one["reason"] for one in repair["left_alone"]] == ["this model does not follow it."]
    assert not (tmp_path / "weights.safetensors").exists()


def test_without_a_plain_head_the_whole_network_is_tuned(sites, tmp_path):
    labels, run = sites
    options = QUIET | {"epochs": 10, "learning_rate": 0.15}
    mended = hp.repair(labels, classifier(Bent(FOOLED)), cues=run, out=tmp_path, **options)
    assert mended.summary["repair"]["cure"] == "network" and abs(true_pull(mended) - 0.5) < 0.12


def test_empty_cells_get_counts_of_what_to_collect(sites, tmp_path):
    labels, run = sites
    table = pd.read_csv(labels)
    crossed = table[(table["label"] == "ill") != (table["site"] == "north")]
    kept = crossed.query("split == 'val' and label == 'ill'").index[:3]
    table.drop(crossed.index.difference(kept)).to_csv(
        few := labels.with_name("few.csv"), index=False
    )
    mended = hp.repair(few, classifier(Bands(FOOLED)), cues=run, out=tmp_path, **QUIET)
    repair = mended.summary["repair"]
    [site] = repair["attributes"]
    assert (repair["repaired"], repair["cure"], site["doubt"]) == (None, None, "untrained")
    assert {tuple(cell.values()) for cell in site["collect"]} == {
        ("repair", "healthy", True, 0, 30),
        ("repair", "ill", False, 0, 30),
        ("prove", "healthy", True, 0, 50),
        ("prove", "ill", False, 3, 47),
    }


def test_two_attributes_go_at_once_or_as_the_user_names_them(sites, tmp_path):
    labels, row = sites[0], [1.0, 1.5, 1.5, 0]
    run = evaluated(labels, row, tmp_path / "run")
    numbers = {one["attribute"]: one["finding"] for one in run.summary["shortcuts"]}
    for finding, expected, names in [
        ("Site", None, ["site"]),
        (numbers["scanner"], None, ["scanner"]),
        (None, "scanner", ["site"]),
    ]:
        assert [one.attribute for one in picked(run.path, finding, expected).attributes] == names
    mended = hp.repair(labels, classifier(Bands(row)), cues=run, out=tmp_path / "both", **QUIET)
    assert len(mended.summary["repair"]["attributes"]) == 2
    assert all(abs(true_pull(mended, band) - 0.5) < 0.08 for band in (1, 2))


@pytest.mark.usefixtures("without_content")
def test_a_suspected_attribute_is_repaired_only_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("heatproof.analyses.shortcuts.work._search_kinds", lambda *_: None)
    labels, model = write(tmp_path, held_out=160, link=0.85), classifier(Bands(FOOLED))
    pd.read_csv(labels)[["image", "label", "split"]].to_csv(labels, index=False)
    run = hp.audit(labels, model, only="bias", out=tmp_path / "run", **QUIET)
    with pytest.raises(UsageError, match=r"only suspects.*--finding 1"):
        hp.repair(labels, model, cues=run, out=tmp_path / "refused", **QUIET)
    mended = hp.repair(labels, model, cues=run, finding=1, out=tmp_path / "named", **QUIET)
    [inferred] = mended.summary["repair"]["attributes"]
    assert sum(cell["link_images"] for cell in inferred["before"]["cells"]) == 160
    assert inferred["before"]["origin"] != "column" and abs(true_pull(mended) - 0.5) < 0.2


@pytest.mark.parametrize("kind", ["three classes", "one finding", "second input", "volumes"])
def test_a_head_serves_every_kind_of_model(sites, tmp_path, kind):
    classes, output, options = 2 + (kind == "three classes"), 0, {}
    labels = write(tmp_path, 150, 90, volumes=kind == "volumes", classes=classes)
    if kind == "three classes":
        model, output = classifier(Bands([0.0] * 4, FOOLED, [0, 0, 0, 1.0])), 1
    elif kind == "one finding":
        module, output = Bands([0, 1.0, 1, 0], FOOLED), 1
        model = classifier(module, classes=["old", "ill"], output="ill")
        table = pd.read_csv(labels)
        table["ill"] = (table.pop("label") == "ill").astype(int)
        table.to_csv(labels, index=False)
    elif kind == "second input":
        model, options = classifier(WithAge(FOOLED)), {"inputs": "age"}
        pd.read_csv(labels).assign(age=np.arange(240) % 7 / 7).to_csv(labels, index=False)
    else:
        model = classifier(Bands(FOOLED), size=(SIDE,) * 3)
    mended = hp.repair(labels, model, cues=sites[1], out=tmp_path / "out", **QUIET, **options)
    [site] = mended.summary["repair"]["attributes"]
    assert mended.summary["repair"]["training"]["epochs"] == 0 and site["before"]["pull"] > 0.8
    assert abs(true_pull(mended, 1, output, classes) - 0.5) < 0.1
    if kind == "one finding":
        new = load_file(mended.path / "weights.safetensors")
        assert new["head.weight"][0].tolist() == [0, 1, 1, 0] and new["head.bias"][0] == 0


def verdict(row, count=1200, noise=0, blur=None, ill_site=None):
    """On a model that was `FOOLED`, and now has that row of weights. With `blur`, the site is
    known only by a score with so much noise."""
    table, bands = draw(count, 2)
    if ill_site:
        table.loc[table["label"] == "ill", "site"] = ill_site
    random, ids = np.random.default_rng(3), pd.Index(map(str, range(count)))
    truth = (table[["label"]].to_numpy() == CLASSES[:2]).astype(float)
    labelled = Labelled(ids, np.arange(count), truth)

    def cases(scores):
        odds = np.outer(scores, [-1, 1])
        return Cases(labelled, odds, odds > 0, tuple(CLASSES[:2]), True, 1, labelled, True)

    site = Attribute("site", "column", table["site"].set_axis(ids), stated=("ill", ("north",)))
    if blur is not None:
        scores = pd.Series(bands[:, 1] + random.normal(0, blur, count), ids)
        site = replace(Inferred.of(None, "found", scores, "look"), stated=("ill", ("high",)))
    before = testing.tested_as_stated(site, cases(bands @ FOOLED))
    own = sides(before, ids)
    training = pd.DataFrame({"truth": truth[:, 1].astype(int), "unit": ids})
    scores = row(bands, truth[:, 1]) if callable(row) else bands @ row
    after = cases(scores + random.normal(0, noise, count))
    one = Followed(before, own, own, True, False)
    judged = judge_attribute(one, training, cases(bands @ FOOLED), after)
    return judged.repaired, judged.failed or judged.doubt


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"row": SOUND}, (True, None)),
        ({"row": SOUND, "ill_site": "north"}, (None, "few")),
        ({"row": SOUND, "count": 60}, (None, "few")),
        ({"row": [1, 0.4, 0, 0]}, (False, ["pull"])),
        ({"row": [1, -0.4, 0, 0]}, (False, ["turned"])),
        ({"row": SOUND, "noise": 2}, (False, ["auroc"])),
        ({"row": [0, 0, 0, 0], "noise": 1}, (False, ["auroc", "chance"])),
        ({"row": lambda b, ill: b[:, 0] + b[:, 1] * (ill - 0.5)}, (False, ["pull", "turned"])),
        ({"row": SOUND, "blur": 0.1}, (True, None)),
        ({"row": [1, 0.3, 0, 0], "blur": 3}, (None, "proxy")),
    ],
)
def test_the_verdict(options, expected):
    assert verdict(**options) == expected


def test_the_change_of_auroc_has_the_spread_of_fresh_draws():
    changes = []
    for seed in range(60):
        table, bands = draw(200, seed)
        ill, site = (table["label"] == "ill").to_numpy(), (table["site"] == "north").to_numpy()
        within = Comparison.of(ill, site.astype(int), np.arange(200))
        changes.append(within.auroc_change(bands[:, 0], bands[:, 0] + bands[:, 3]))
    reach = np.mean([one.high - one.mean for one in changes])
    assert reach == pytest.approx(1.96 * np.std([one.mean for one in changes]), rel=0.2)


@pytest.mark.parametrize(
    ("passed", "memorised", "chosen", "tried"),
    [
        ((True, True), False, "head", 1),
        ((False, True), False, "network", 2),
        ((False, False), False, "head", 2),
        ((False, False), True, "network", 2),
    ],
)
def test_a_costlier_cure_must_earn_its_place(monkeypatch, passed, memorised, chosen, tried):
    def cure(name, passes):
        rating = TriedCure(name=name, words="", passed=passes)
        return lambda _: cures.Cured({}, None, rating, [rating], memorised=memorised)

    monkeypatch.setattr(cures, "CURES", list(map(cure, ("head", "network"), passed)))
    cured = cures.cheapest_cure(SimpleNamespace(cues=[]))
    assert (cured.chosen.name, len(cured.tried)) == (chosen, tried)
