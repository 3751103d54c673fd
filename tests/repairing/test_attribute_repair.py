"""Repair of attributes, on images whose bands show the disease, the site and the scanner."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from torch import nn

import heatproof as hp
from heatproof.errors import UsageError

SIDE, CLASSES = 8, ["healthy", "ill", "worse"]
QUIET = {"device": "cpu", "progress": False, "report": False}
# A row of weights for the bands: the disease, the site, the scanner, and the third class.
FOOLED, SOUND = [1.0, 1.5, 0, 0], [1.0, 0, 0, 0]


class Bands(nn.Module):
    def __init__(self, *rows):
        super().__init__()
        self.head, self.seen = nn.Linear(4, len(rows)), 0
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
    assert again["attributes"][0]["pull"] == pytest.approx(site["pull"], abs=1e-3)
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
