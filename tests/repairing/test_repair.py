"""Repair on a network that learns a planted letter in seconds, and its proof on hand-built ones."""

import re
import shlex
import shutil

import pytest
import torch
from planted_scans import CLASSES, QUIET, SIDE, Reader, draw, reader, true_effect, write
from safetensors.torch import load_file
from torch import nn

import heatproof as hp
from heatproof.analyses.shortcuts.cues.cue import Graft
from heatproof.api.reporting import first_screen
from heatproof.cli.main import main
from heatproof.errors import UsageError
from heatproof.models.tuning import TrainableCopy
from heatproof.repairing.choosing import choose_cues, picked
from heatproof.store.folder import RunFolder
from heatproof.training import loop

pytestmark = pytest.mark.usefixtures("without_content")

NETWORK = """
from torch import nn

def build():
    return nn.Sequential(
        nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(),
        nn.Conv2d(8, 12, 3, 2, 1), nn.BatchNorm2d(12), nn.ReLU(),
        nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(12, 2), nn.Softmax(1),
    )
"""
READING = {"classes": CLASSES, "size": SIDE, "mean": 0, "std": 1}
SHORT = {"epochs": 8, "learning_rate": 0.02, "batch_size": 16, "device": "cpu", "progress": False}


def splits(root, cues, shares=(0.05, 0.95), held_out=40, trained=60):
    write(root / "train", cues, shares, count=trained, seed=1)
    write(root / "val", cues, shares, count=held_out, seed=2)
    return root


def found(root, model):
    return hp.audit(root / "data", model, only="bias", target="lesion", out=root / "run", **QUIET)


@pytest.fixture(scope="module")
def fooled(tmp_path_factory, without_content):
    """A network that was taught the letter alone, and the run that confirms it."""
    root = tmp_path_factory.mktemp("fooled")
    splits(root / "data", ["mark"])
    (root / "net.py").write_text(NETWORK)
    model = hp.load_model(f"{root}/net.py:build", **READING)
    x = model.prepare([draw(n, n // 2 % 2, ["mark"] * (n % 2)) for n in range(32)])
    optimiser = torch.optim.Adam(model.module.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.nll_loss(model.module.train()(x).log(), torch.arange(32) % 2).backward()
        optimiser.step()
    torch.save(model.module.eval().state_dict(), root / "best.pt")
    return root, model, found(root, model)


@pytest.fixture(scope="module")
def mended(fooled):
    root, model, run = fooled
    return hp.repair(root / "data", model, cues=run, out=root / "mended", **SHORT)


def test_the_letter_is_trained_out_of_a_copy(fooled, mended):
    root, model, _ = fooled
    assert true_effect(model, "mark") > 0.8
    for name, weight in torch.load(root / "best.pt").items():
        assert torch.equal(weight, model.module.state_dict()[name])
    again = hp.load_model(f"{root}/net.py:build", **READING)
    again.module.load_state_dict(load_file(mended.path / "weights.safetensors"))
    repair = mended.summary["repair"]
    assert repair["repaired"] is True and abs(true_effect(again, "mark")) < 0.1
    assert repair["cues"][0]["before"]["wrong_class"]["accuracy"] < 0.1
    assert repair["cues"][0]["after"]["wrong_class"]["accuracy"] > 0.8
    assert first_screen(RunFolder(mended.path))[0].text.startswith("Repaired.")
    assert {"cue-1-before", "cue-1-after"} <= set(mended.figures)
    assert str(root) not in mended.write_report(root / "shared.html", no_images=True).read_text()


def test_an_interrupted_repair_ends_as_an_unbroken_one(
    fooled, mended, tmp_path, monkeypatch, capsys, without_a_new_search
):
    root, _, run = fooled
    words = f"""repair {root}/data --model {root}/net.py:build --weights {root}/best.pt
        --size {SIDE} --classes healthy,lesion --mean 0 --std 1 --cues {run.path} --out {tmp_path}
        --epochs 8 --learning-rate 0.02 --batch-size 16 --device cpu
        --fail-if repair.repaired!=1""".split()
    save = loop._Training.save

    def save_and_stop(training):
        save(training)
        if len(training.progress.history) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop._Training, "save", save_and_stop)
        assert main(words) == 130
    assert main(words) == 0
    printed = capsys.readouterr()
    assert "Resuming after epoch 3" in printed.err
    weights = [(path / "weights.safetensors").read_bytes() for path in (tmp_path, mended.path)]
    assert weights[0] == weights[1]
    command = shlex.split(printed.out.split("Audit the new weights: ")[1].splitlines()[0])
    checked = f"--only bias --out {tmp_path}/audit --fail-if shortcuts.confirmed==1".split()
    assert main([*command[1:], *checked]) == 0


class Switch(Reader):
    """Reads `before` until training changes its gain, and from then on `after`."""

    def __init__(self, before, after):
        super().__init__(before)
        self.choices = before, after

    def forward(self, x):
        self.readings = self.choices[bool(self.gain != 3)].split()
        return super().forward(x)

    def seamless(self, x):
        """The letter, unless it comes with the seam that this test gives to a pasted one."""
        around = (x[:, 0, 12, 2:10] > 0.5).any(1)
        return torch.where(around, -1, self.mark(x))

    def no_mark(self, x):
        return -self.mark(x)

    def nothing(self, x):
        return 0 * x.mean((1, 2, 3)) - 1


def verdict(root, run, cue, after, shares=(0.05, 0.95), held_out=30, cues=None):
    """Of a model that reads the `cue` of that `run`, and once it is trained reads `after`."""
    splits(root / "data", cues or [cue], shares, held_out, trained=16)
    model = hp.Classifier(Switch(cue, after), **READING)
    options = SHORT | {"epochs": 1, "out": root / "mended", "report": False}
    mended = hp.repair(root / "data", model, cues=run, **options)
    return mended.summary["repair"], first_screen(RunFolder(mended.path))[0]


@pytest.mark.usefixtures("without_a_new_search")
@pytest.mark.parametrize(
    ("after", "failure"), [("mark", "effect"), ("no_mark", "effect"), ("nothing", "accuracy")]
)
def test_a_model_that_keeps_its_cue_or_knows_nothing_else_is_not_repaired(
    fooled, tmp_path, after, failure
):
    repair, answer = verdict(tmp_path, fooled[2], "mark", after)
    assert repair["repaired"] is False and failure in repair["cues"][0]["failed"]
    assert (answer.status, answer.text[:13]) == ("serious", "Not repaired.")


def test_a_model_that_takes_up_another_shortcut_is_not_repaired(fooled, tmp_path):
    repair, _ = verdict(tmp_path, fooled[2], "mark", "tone", cues=["mark", "tone"])
    assert (repair["cues"][0]["repaired"], repair["repaired"]) == (True, False)
    assert [finding["kind"] for finding in repair["fresh"]] == ["tone"]


@pytest.mark.usefixtures("without_a_new_search")
def test_a_tone_is_verified_only_by_real_images_that_break_the_link(tmp_path):
    splits(tmp_path / "data", ["tone"], held_out=30, trained=2)
    run = found(tmp_path, reader("tone"))
    repair, _ = verdict(tmp_path / "few", run, "tone", "lesion")
    answers = first_screen(RunFolder(tmp_path / "few/mended"))
    assert repair["repaired"] is None
    assert any("healthy images with it" in answer.text for answer in answers)
    repair, _ = verdict(tmp_path / "many", run, "tone", "lesion", (0.2, 0.8), held_out=90)
    assert repair["repaired"] is True


@pytest.mark.usefixtures("without_a_new_search")
def test_a_model_that_sees_through_the_test_is_not_repaired(fooled, tmp_path, monkeypatch):
    paste = Graft.__call__

    def paste_with_a_seam(graft, image):
        pasted = paste(graft, image)
        pasted[:, 12, 2:10] = 1
        return pasted

    monkeypatch.setattr(Graft, "__call__", paste_with_a_seam)
    repair, _ = verdict(tmp_path, fooled[2], "mark", "seamless lesion")
    (cue,) = repair["cues"]
    assert cue["after"]["high"] < 0.1
    assert (repair["repaired"], cue["failed"]) == (False, ["evidence", "accuracy"])


def test_the_other_outputs_are_held_to_what_they_said():
    module = nn.Sequential(nn.Flatten(), nn.Linear(12, 3), nn.Sigmoid())
    trainable = TrainableCopy(hp.Classifier(module, size=2, output=1), torch.device("cpu"))
    trainable.module[1].bias.data += torch.tensor([1.0, 2, 3])
    x, truths = torch.linspace(-1, 1, 24).reshape(2, 3, 2, 2), torch.tensor([0, 1])
    wanted = module(x).detach().index_copy(1, torch.tensor([1]), truths[:, None].float())
    expected = nn.functional.binary_cross_entropy(trainable.module(x), wanted, reduction="sum") / 2
    torch.testing.assert_close(trainable.loss(x, truths)[0], expected)


def test_what_cannot_be_repaired_gets_the_reason(fooled, tmp_path):
    root, model, run = fooled
    frozen, pets = reader("mark"), splits(tmp_path / "pets", ())
    del frozen.module.gain
    frozen.module.gain = 3
    for folder in list(pets.glob("*/*")):
        folder.rename(folder.with_name({"healthy": "cat", "lesion": "dog"}[folder.name]))
    sound = hp.audit(
        root / "data", reader("lesion"), only="bias", cues=run, out=tmp_path / "s", **QUIET
    )
    cases = [
        (root / "data", model, {"cues": sound}, "no confirmed shortcut"),
        (root / "data", model, {"expected": "mark"}, "no confirmed shortcut of another kind"),
        (root / "data", model, {"finding": 9}, "finding 9"),
        (root / "data", model, {"method": "lrp"}, "no option method"),
        (root / "data", [model, model], {}, "one --model"),
        (root / "data/val", model, {}, "needs a training split"),
        (root / "data", frozen, {}, "cannot be trained: it has no weights"),
        (root / "data", reader("lesion"), {}, "does not rely on it"),
        (pets, reader("mark", classes=["cat", "dog"]), {}, "of other classes"),
    ]
    for number, (data, one, options, reason) in enumerate(cases):
        with pytest.raises(UsageError, match=reason):
            hp.repair(data, one, out=tmp_path / str(number), **({"cues": run} | SHORT | options))


@pytest.mark.parametrize("change", ["z-score", "other images"])
def test_finished_weights_are_never_made_anew(fooled, mended, tmp_path, change):
    root, model, run = fooled
    data, out = (shutil.copytree(root / name, tmp_path / name) for name in ("data", "mended"))
    if change == "z-score":
        model = hp.Classifier(model.module, classes=CLASSES, size=SIDE, z_score=True)
    else:
        next((data / "train").rglob("*.png")).unlink()
    with pytest.raises(UsageError, match=change):
        hp.repair(data, model, cues=run, out=out, **SHORT)
    weights = [(folder / "weights.safetensors").read_bytes() for folder in (out, mended.path)]
    assert weights[0] == weights[1]


def test_a_repair_for_sharing_names_no_class_split_or_layer(mended, tmp_path):
    copy = shutil.copytree(mended.path, tmp_path / "run", ignore=shutil.ignore_patterns("parts"))
    text = (copy / "summary.json").read_text()
    for name in (*CLASSES, "val"):
        text = re.sub(rf"\b{name}\b", f"zqx{name}", text)
    (copy / "summary.json").write_text(text.replace('"layer": "', '"layer": "zqx'))
    assert "zqx" in hp.open_run(copy).write_report().read_text()
    page = hp.open_run(copy).write_report(no_images=True).read_text()
    assert "zqx" not in page + (copy / "summary.md").read_text()


def test_edited_weights_stay(fooled, mended, tmp_path):
    root, model, run = fooled
    copy = shutil.copytree(mended.path, tmp_path / "run")
    (copy / "weights.safetensors").write_bytes(b"mine")
    with pytest.raises(hp.HeatproofError, match="changed"):
        hp.repair(root / "data", model, cues=run, out=copy, **SHORT)
    assert (copy / "weights.safetensors").read_bytes() == b"mine"


@pytest.mark.usefixtures("without_a_new_search")
def test_an_attribute_that_outlasts_its_cue_is_not_repaired(by_device, tmp_path):
    labels, run = by_device
    model = hp.Classifier(Switch("mark", "tone"), **READING)
    options = SHORT | {"epochs": 1, "out": tmp_path, "report": False}
    repair = hp.repair(labels, model, cues=run, **options).summary["repair"]
    assert [(cue["kind"], cue["repaired"]) for cue in repair["cues"]] == [("mark", True)]
    assert [one["failed"] for one in repair["attributes"]] == [["pull"]]
    assert repair["repaired"] is False


@pytest.fixture(scope="module")
def by_device(tmp_path_factory, without_content):
    """One device writes the letter, and has a tone of its own."""
    root, rows = tmp_path_factory.mktemp("device"), ["image,label,split,device"]
    for at in range(112):
        ill, split = at % 2, "val" if at < 80 else "train"
        is_old = at // 2 % 8 < (7 if ill else 1)
        draw(at, ill, ["mark", "tone"] * is_old).save(root / f"{at}.png")
        rows.append(f"{at}.png,{CLASSES[ill]},{split},{'old' if is_old else 'new'}")
    (root / "labels.csv").write_text("\n".join(rows))
    run = hp.audit(root / "labels.csv", reader("mark"), only="bias", out=root / "run", **QUIET)
    return root / "labels.csv", run


def test_a_cue_that_is_not_wanted_is_not_swapped(by_device):
    wanted = picked(by_device[1].path, None, "mark")
    assert [row.attribute for row in wanted.attributes] == ["device"] and wanted.stored
    assert choose_cues(wanted, held_out=None, training=None) == []
