"""A user's own suspicion, as a phrase or as examples."""

import shutil
import socket

import numpy as np
import pandas as pd
import pytest
import torch
from planted_scans import CLASSES, QUIET, draw, reader
from skimage.filters import threshold_otsu
from tiny_words import plant_meanings, save_tiny

import heatproof as hp
from heatproof.analyses.shortcuts import DEFAULT_WORDS_MODEL
from heatproof.analyses.shortcuts.attributes.examples import shared_direction
from heatproof.analyses.shortcuts.attributes.phrases import classes_named
from heatproof.analyses.shortcuts.attributes.scorers import natural_cut
from heatproof.analyses.shortcuts.cues.cue import Scan
from heatproof.analyses.shortcuts.cues.thin_marks import ThinMarks
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.image_text import pictures_of, unit
from heatproof.evidence.shift.sides import Side
from heatproof.evidence.shift.testing import find_shift
from heatproof.models.load.image_text import open_image_text
from heatproof.store.folder import RunFolder
from heatproof.terminal import Terminal

CPU = torch.device("cpu")


def opened(name, may_download=False):
    return open_image_text(str(name), CPU, Terminal(False), may_download=may_download)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="module")
def bias(tmp_path_factory, without_content):
    """A border goes with the lesion, and a letter with neither class. Nothing is swapped."""
    root, rows = tmp_path_factory.mktemp("suspected"), []
    for ill, name in enumerate(CLASSES):
        for at in range(40):
            cued = at < (9, 32)[ill]
            cues = ["margin"] * cued + ["mark"] * (at % 2)
            draw([ill, at], ill, cues).save(root / f"{name}{at}.png")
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
            found = hp.audit(
                root / file, reader(reading), out=root / out, only="bias", **QUIET | options
            )
        return found, {row["attribute"]: row for row in found.summary["shortcuts"]}

    def folder(name, *files):
        (root / name).mkdir()
        for file in files:
            shutil.copy(root / f"{file}.png", root / name)
        return root / name

    run.folder = folder
    return run


def test_each_phrase_is_answered_and_a_later_one_embeds_no_image(bias, tiny, monkeypatch):
    seen, border = plant_meanings(monkeypatch), "a <b>border</b>/../=1"
    words = [border, "a letter", "a tumour", "a giraffe", "边框边框"]
    _, rows = bias("words", words=words[:1], words_model=tiny)
    assert len(seen) == 80 and rows[border]["confirmed"]
    run, rows = bias("words", words=words, words_model=tiny)
    assert len(seen) == 80
    assert [word for word in words if rows[word]["confirmed"]] == [border]
    assert rows[border]["target"] == "lesion" and "edge" in rows[border]["together_with"]
    assert rows[border]["link"] == pytest.approx((1 + 32 / 40 - 9 / 40) / 2)
    assert rows["a letter"]["verdict"] == "unlinked"
    assert [rows[word]["caveats"] for word in words[2:]] == [["label"], ["absent"], ["unread"]]

    # The test for new data names a phrase too.
    folder, ids = RunFolder(run.path), run.table("predictions")["id"]
    cued = run.table("attributes").query("attribute == @border and value > 0")["id"]
    shift = find_shift(Side.of_run(folder, ids[~ids.isin(cued)]), Side.of_run(folder, cued))
    assert {one.attribute for one in shift.contrasts} & {border, "a letter"} == {border}

    # The next model is tested with no model of images and text.
    monkeypatch.setattr("heatproof.analyses.shortcuts.attributes.restoring.open_image_text", None)
    _, again = bias("sound", reading="lesion", cues=run)
    assert again[border]["pull"] < 0.65 and not again[border]["confirmed"]


def test_a_phrase_that_matches_a_column_joins_it(bias, tiny, monkeypatch):
    plant_meanings(monkeypatch)
    _, rows = bias("column", "labels.csv", words="a border", words_model=tiny)
    assert list(rows) == ["device"] and "a border" in rows["device"]["together_with"]


def test_examples_need_no_download_and_their_copies_are_not_judged(bias, monkeypatch):
    monkeypatch.setattr("heatproof.analyses.shortcuts.attributes.asked.open_image_text", None)
    files = ["healthy0", "healthy1", "lesion2", "lesion3", "lesion4"]
    run, rows = bias("examples", examples=bias.folder("framed", *files))
    assert rows["framed"]["confirmed"] and rows["framed"]["origin"] == "examples"
    scored = set(run.table("attributes").query("attribute == 'framed'")["id"])
    assert len(scored) <= 75 and scored.isdisjoint(f"{name}.png" for name in files)


def test_a_bad_folder_of_examples_is_refused_with_its_cause(bias):
    damaged = bias.folder("damaged", "lesion0", "lesion1")
    (damaged / "cut.png").write_bytes(b"no picture")
    causes = {
        damaged: "cut.png cannot be used",
        damaged / "none": "is not a folder",
        bias.folder("empty"): "no images",
        bias.folder("one", "lesion0"): "one distinct image",
    }
    for folder, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            bias("refused", examples=folder)


@pytest.mark.parametrize("seed", range(3))
def test_examples_are_believed_only_if_they_share_more_than_their_class(seed):
    random, truth = np.random.default_rng(seed), np.arange(400) % 2
    marked = random.random(400) < np.where(truth, 0.75, 0.15)
    vectors = random.normal(size=(400, 30)) + np.outer(truth, 3 * np.eye(30)[0])
    vectors[:, 1] += 9 * marked

    def caveats(*picks):
        own = np.concatenate([np.flatnonzero(which)[:count] for which, count in picks])
        return shared_direction(vectors[own], truth[own], vectors, truth, [30])[1]

    ill = truth == 1
    assert caveats((ill & marked, 5)) == caveats((ill & marked, 3), (~ill & marked, 2)) == ()
    assert caveats((ill & marked, 3), (ill & ~marked, 2)) == ("one_class",)
    vectors[:, 1] -= 9 * marked
    assert caveats((ill, 5)) == ("one_class",)
    apart = 5 * np.outer([1, 1, -1, -1], np.eye(30)[2]) + np.outer(truth[:4], 3 * np.eye(30)[0])
    assert shared_direction(apart, truth[:4], vectors, truth, [30])[1] == ("unlike",)


def test_a_class_is_found_in_a_phrase():
    assert classes_named("Dogs are outdoors", ["cat", "dog"]) == (["dog"], True)
    assert classes_named("a pleural effusion", ["Pleural_Effusion"]) == (
        ["pleural effusion"],
        False,
    )
    assert classes_named("a catheter", ["cat", "dog"]) == ([], True)


def test_the_cut_is_otsus():
    scores = np.random.default_rng(0).normal(np.arange(500) < 100, 0.2)
    assert natural_cut(scores) == pytest.approx(threshold_otsu(scores, 4096), abs=0.05)


@pytest.mark.parametrize("ink", [0.4, -0.4])
def test_thin_marks_are_handed_on_without_what_lies_under_them(ink):
    plain = torch.full((1, 64, 64), 0.5)
    donor, cross = plain.clone(), torch.zeros_like(plain)
    donor[:, 20:40, 20:40], cross[:, 28, 26:31], cross[:, 26:31, 28] = 0.55, ink, ink
    donors = [Scan.of("marked", donor + cross)] * 2
    cue = ThinMarks(donors, [Scan.of("plain", plain)] * 2)
    torch.testing.assert_close(cue.transfer(cue.usual, donors, 0)(plain), plain + cross)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_each_half_alone_gives_what_the_whole_model_does(family, tmp_path):
    transformers = pytest.importorskip("transformers")
    model, picture = opened(save_tiny(tmp_path, family)), np.array(draw(0, True).convert("RGB"))
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    tokens = tokenizer(["a ruler"], padding="max_length", max_length=64, return_tensors="pt")
    pixels = transformers.AutoImageProcessor.from_pretrained(tmp_path)(picture, return_tensors="pt")
    whole = transformers.AutoModel.from_pretrained(tmp_path)(tokens["input_ids"], **pixels)
    found = unit(model.of_texts(["A Ruler"])), unit(model.of_pictures([picture]))
    for ours, theirs in zip(found, (whole.text_embeds, whole.image_embeds), strict=True):
        assert ours == pytest.approx(theirs.detach().numpy(), abs=1e-5)
    assert model.is_too_long("long " * 20) and not model.is_too_long("short")


def test_a_model_that_is_not_whole_or_not_here_is_refused(tiny, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(UsageError, match="not on this machine"):
        opened("nobody/nothing")
    with pytest.raises(HeatproofError, match=r"cannot fetch nobody/nothing.*no route"):
        opened("nobody/nothing", may_download=True)
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UsageError, match=r"has no model\*\.safetensors"):
        opened(tmp_path)


def test_a_volume_is_shown_by_its_middle_slices():
    volume = torch.zeros(2, 5, 7, 9)
    volume[0, 2, 3, 4] = 1
    pictures = pictures_of(volume)
    assert [one.shape for one in pictures] == [(7, 9, 3), (5, 9, 3), (5, 7, 3)]
    assert [int(one.sum()) for one in pictures] == [3 * 255] * 3


def test_the_default_model_works_offline_once_it_is_here(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a host was contacted"))
    try:
        opened(DEFAULT_WORDS_MODEL)
    except UsageError as error:
        pytest.skip(str(error))
    model = opened(DEFAULT_WORDS_MODEL, may_download=True)
    red, scarlet, ruler = unit(model.of_texts(["a red square", "a scarlet square", "a ruler"]))
    assert red @ scarlet > red @ ruler
    assert model.can_read("Messmarker für Größe") and not model.can_read("测量卡尺")
