"""Doubted labels in an audit, held to labels that were changed on purpose."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import toy

import heatproof as hp
from heatproof.analyses.check.answer_page import answer
from heatproof.analyses.check.doubted import level_of
from heatproof.cli.main import main
from heatproof.evidence.predicting import PredictStage
from heatproof.evidence.wrong_labels import doubt_labels
from heatproof.store.albums import DOUBTED_SCANS, Album
from heatproof.store.folder import RunFolder


def check(labels, out, model=None, **options):
    return hp.audit(
        labels, model or toy.classifier(), out=out, only="check", **options, **toy.QUIET
    )


def verdict(summary):
    """But for the toy's other finding: brightness tells its green images."""
    return answer(
        summary | {"check": summary["check"] | {"metadata": summary["check"]["metadata"][-1:]}}
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("doubted")
    toy.write_with_wrong_labels(root)
    return root


@pytest.fixture(scope="module")
def run(data):
    return check(data / "planted.csv", data / "run")


def test_planted_labels_are_doubted_in_every_split_and_fail_the_data(run, data):
    table = run.table("doubted_labels")
    assert list(table) == ["id", "label", "suggested", "score", "doubted"]
    given = pd.read_csv(data / "planted.csv")
    assert table.set_index("id")["label"].to_dict() == given.set_index("image")["label"].to_dict()
    doubted = table[table["doubted"]]
    assert set(doubted["id"]) == set(toy.WRONG_LABELS)
    assert list(doubted["suggested"]) == [name.split("/")[0] for name in doubted["id"]]
    assert doubted["score"].min() > table["score"][~table["doubted"]].max()
    assert run.summary["check"]["doubted_labels"] == 4
    assert run.summary["labels"]["doubted_in_training"] == 3
    said = verdict(run.summary)
    assert said.status == "serious" and said.line == "4 doubted labels"
    assert said.actions[0].sentence == "4 of 60 labels look wrong."


def test_few_doubts_pass_the_labels_only_where_the_probes_are_strong(run):
    check = run.summary["check"] | {"leaked": {"exact": 0, "near": 0, "group": 0}, "findings": []}

    def said(balanced_accuracy):
        labels = {"level": None, "doubted": 1, "balanced_accuracy": balanced_accuracy}
        return verdict(run.summary | {"check": check, "labels": run.summary["labels"] | labels})

    assert said(0.96).status == "good" and "not verified" not in said(0.96).text
    assert (said(0.8).status, said(0.8).line) == (
        "info",
        "No train-test matches; labels not verified",
    )
    assert "Most wrong labels could go unnoticed" in said(0.8).text


def test_held_out_figures_come_with_and_without_the_doubted(run):
    (test,) = run.summary["labels"]["held_out"]
    assert test["given"]["accuracy"] == run.summary["classification"]["accuracy"] == 14 / 15
    assert test["undoubted"] == {"images": 14, "accuracy": 1, "balanced_accuracy": 1}


def test_neighbours_are_of_the_true_class_and_have_pictures(run):
    pairs = run.table("doubted_neighbours")
    assert len(pairs) == 4 * 4 and (pairs["id"] != pairs["neighbour"]).all()
    assert pairs["id"].str.split("/").str[0].equals(pairs["neighbour"].str.split("/").str[0])
    album = Album(RunFolder(run.path), DOUBTED_SCANS)
    assert set(album.table["id"]) == {*pairs["id"], *pairs["neighbour"]}


def test_corrected_labels_pass_with_no_new_forward_and_their_pictures_go(
    data, tmp_path, monkeypatch
):
    labels = data / "changing.csv"
    labels.write_bytes((data / "planted.csv").read_bytes())
    check(labels, tmp_path)
    without_model = hp.audit(labels, out=tmp_path, **toy.QUIET)
    assert without_model.summary["check"]["doubted_labels"] == 4
    labels.write_bytes((data / "clean.csv").read_bytes())
    without_model = hp.audit(labels, out=tmp_path, **toy.QUIET)
    assert without_model.summary["check"]["doubted_labels"] is None
    assert "Labels were not checked" in verdict(without_model.summary).text
    assert not list(tmp_path.rglob("doubted_*"))
    monkeypatch.setattr(PredictStage, "compute", None)
    summary = check(labels, tmp_path).summary
    assert summary["check"]["doubted_labels"] == 0 and summary["labels"]["level"] is None
    assert "Of 60 labels, not one is doubted" in verdict(summary).text
    assert verdict(summary).status not in ("serious", "warning")


def test_a_model_that_sees_nothing_doubts_nothing_and_says_why(data, tmp_path):
    blind = toy.build()
    torch.nn.init.zeros_(blind[0].weight)
    summary = check(data / "planted.csv", tmp_path, toy.classifier(blind)).summary
    assert summary["check"]["doubted_labels"] == 0
    assert verdict(summary).status == "info" and "could not be judged" in verdict(summary).text


class ByHeart(torch.nn.Module):
    """Its last features are the given label of the nearest image that it has met."""

    def __init__(self, images, labels):
        super().__init__()
        self.body, self.head = toy.build()[:-1], torch.nn.Linear(3, 3, bias=False)
        self.head.weight.data = 8 * torch.eye(3)
        self.images = images.flatten(1)
        self.labels = torch.eye(3)[[toy.CLASSES.index(label) for label in labels]]

    def forward(self, x):
        nearest = (x.flatten(1)[:, None] - self.images).abs().sum(2).argmin(1)
        return self.head(self.labels[nearest] + 1e-4 * self.body(x)[:, :3])


def test_training_labels_that_were_learnt_by_heart_are_found_half_way(data, tmp_path):
    given = pd.read_csv(data / "planted.csv").query("split == 'train'")
    given.to_csv(data / "train.csv", index=False)
    images = toy.classifier().prepare([data / name for name in given["image"]])
    run = check(data / "train.csv", tmp_path, toy.classifier(ByHeart(images, given["label"])))
    assert run.summary["classification"]["accuracy"] == 1
    doubted = run.table("doubted_labels").query("doubted")
    assert set(doubted["id"]) == set(toy.WRONG_LABELS) & set(given["image"])


def test_the_command_takes_a_model_and_says_how_many_it_covered(data, tmp_path, capsys):
    command = ["check", str(data / "planted.csv"), *toy.FLAGS, "--limit", "15", "--json"]
    assert main([*command, "--no-images", "--out", str(tmp_path)]) == 0
    labels = json.loads(capsys.readouterr().out)["labels"]
    assert (labels["images"], labels["labelled"]) == (30, 60)
    page = (tmp_path / "report.html").read_text()
    assert "This covers 30 of 60 labelled images" in page and "0-0" not in page.split("<main")[1]


@pytest.mark.parametrize(
    ("gap", "wrong", "level"), [(1, 0, None), (2.5, 0, None), (6, 15, "serious")]
)
def test_classes_that_overlap_are_not_taken_for_wrong_labels(gap, wrong, level):
    truth, units = np.arange(300) % 3, np.arange(300)
    embeddings = np.random.default_rng(0).normal(size=(300, 8))
    embeddings[units, truth] += gap / 2**0.5
    truth[:wrong] = (truth[:wrong] + 1) % 3
    assert level_of(doubt_labels(embeddings, truth, units), truth, units) == level
