"""Each network here is trained under a preprocessing or a class order that only the test knows."""

import json
import shlex
from functools import cache

import numpy as np
import pytest
import torch
import toy
from answers import reply
from PIL import Image
from torch import nn
from torchvision import datasets, transforms
from toy import QUIET

import heatproof as hp
from heatproof.cli.main import main
from heatproof.models.classifier import details
from heatproof.models.variants import with_guesses
from heatproof.report.guesses import caveat, guesses_of
from heatproof.report.questions import SET_UP
from heatproof.session import with_models

# The guesses are tested before any analysis, so the quickest will do.
CHECK = {"only": "check"}
UNIT_64 = "--size 64 --preprocess resize --mean 0 --std 1"


def told(run):
    """All that the report says of the set-up."""
    found = reply(run, SET_UP)
    return " ".join(found.texts) if found else ""


def audit(data, model, out, **options):
    return hp.audit(data, model, out=out, **{"only": "evaluate", **QUIET, **options})


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Stripes of three periods on a reddish ground, so that size, levels and colours all matter."""
    root, random = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for number in range(96):
        period, split = (8, 12, 18)[number % 3], "train" if number < 72 else "val"
        stripes = np.sin(2 * np.pi * (np.arange(96) / period + random.random()))[:, None, None]
        picture = np.array([0.7, 0.4, 0.2]) + 0.15 * stripes + random.normal(0, 0.04, (96, 96, 3))
        file = root / split / "abc"[number % 3] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((picture.clip(0, 1) * 255).astype(np.uint8)).save(file)
    return root


def build():
    blocks = [
        layer
        for before, width in ((3, 6), (6, 8))
        for layer in (nn.Conv2d(before, width, 5, 2, 2), nn.BatchNorm2d(width), nn.ReLU())
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))


def tensors(folder, side, scale=1, blue_first=False):
    steps = transforms.Compose([transforms.Resize((side, side)), transforms.ToTensor()])
    x, y = zip(*datasets.ImageFolder(folder, steps), strict=True)
    x = scale * torch.stack(x)
    return x.flip(1) if blue_first else x, torch.tensor(y)


def fit(module, x, y, steps=60, rate=0.03):
    optimiser = torch.optim.Adam(module.parameters(), rate)
    for batch in torch.randint(len(x), (steps, 24)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x[batch]), y[batch]).backward()
        optimiser.step()
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        torch.optim.swa_utils.update_bn([x], module)
    return module.eval()


@cache
def trained(scans, *preparation):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return fit(build(), *tensors(scans / "train", *preparation))


@pytest.fixture
def forwards(monkeypatch):
    """The images that each check sends through its model."""
    counts, check = [], with_models.check_guesses

    def counted(classifier, *arguments):
        counts.append(0)

        def count(_, given):
            counts[-1] += len(given[0])

        with classifier.module.register_forward_pre_hook(count):
            return check(classifier, *arguments)

    monkeypatch.setattr(with_models, "check_guesses", counted)
    return counts


def assert_prepared_as_in_training(run, scans, *preparation):
    x, y = tensors(scans / "val", *preparation)
    own = trained(scans, *preparation)(x).softmax(1)[range(len(y)), y].detach()
    ours = run.table("predictions").query("split == 'val'")["label_probability"]
    np.testing.assert_allclose(sorted(ours), sorted(own), atol=1e-3)
    assert "not stated, but chosen as the best fit" in caveat(run.summary)


def test_the_preprocessing_is_found_and_named(scans, tmp_path, forwards):
    run = audit(scans, trained(scans, 48, 255, True), tmp_path)
    flags = "--size 48 --preprocess resize --mean 0 --std 0.003921569 --channel-order bgr"
    assert flags in told(run)
    assert 0 < forwards[0] <= 600
    assert_prepared_as_in_training(run, scans, 48, 255, True)


def test_it_serves_further_trainings_and_workers_and_its_flags_give_the_same_run(
    scans, tmp_path, forwards
):
    model, weights = f"{__file__}:build", [tmp_path / "one.pt", tmp_path / "two.pt"]
    for file in weights:
        torch.save(trained(scans, 64).state_dict(), file)
    run = audit(scans, model, tmp_path / "run", weights=weights)
    assert UNIT_64 in told(run)
    assert_prepared_as_in_training(run, scans, 64)
    settings = json.loads((run.path / "manifest.json").read_text())["settings"]
    assert (settings["other1-model"], len(forwards)) == (settings["model"], 1)
    assert 0 < forwards[0] <= 600
    loaded = hp.load_model(model, weights=weights[0])
    in_a_worker = details(with_guesses(loaded, guesses_of(run.summary))).recipe()
    assert details(in_a_worker).preprocessing.describe() == run.summary["model"]["preprocessing"]

    words = ["evaluate", scans, "--model", model, "--out", run.path, *shlex.split(UNIT_64)]
    assert main([*map(str, words), *(f"--weights={file}" for file in weights)]) == 0
    assert "You did not give" not in told(hp.open_run(run.path))


def test_what_was_stated_is_obeyed_and_contradicted(scans, tmp_path, forwards):
    run = audit(scans, trained(scans, 64), tmp_path, size=32, mean=0, std=1, **CHECK)
    assert "resize to 32 x 32" in run.summary["model"]["preprocessing"]
    answer = reply(run, SET_UP)
    assert (answer.status, f"but {UNIT_64} fits" in told(run)) == ("serious", True)
    assert forwards[0] <= 600


def test_without_labels_batch_norms_tell(scans, tmp_path):
    for file in (scans / "val").rglob("*.png"):
        (tmp_path / "new").mkdir(exist_ok=True)
        (tmp_path / "new" / file.name).write_bytes(file.read_bytes())
    run = audit(tmp_path / "new", trained(scans, 64), tmp_path / "run", **CHECK)
    assert run.summary["model"]["guesses"]["flags"] == UNIT_64
    assert reply(run, SET_UP).status == "warning"


def test_without_labels_or_batch_norms_it_asks_and_the_answer_works(tmp_path):
    data = toy.write(tmp_path / "data", 3) / "red"
    with pytest.raises(hp.HeatproofError, match="how were images prepared") as asked:
        audit(data, toy.build(), tmp_path / "run", **CHECK)
    flags = shlex.split(str(asked.value).split("`")[1])
    assert (
        main(["explain", str(data), "--model", toy.MODEL, *flags, "--out", str(tmp_path / "run")])
        == 0
    )


def test_a_folder_keeps_what_was_found_until_the_model_changes(scans, tmp_path, forwards):
    module = nn.Sequential(nn.Identity(), trained(scans, 64))
    first = audit(scans, module, tmp_path, size=64).summary["model"]
    assert audit(scans, module, tmp_path, size=64, **CHECK).summary["model"] == first
    assert forwards[1] < 10
    module[0] = transforms.Normalize(-1, 2)  # It now takes pixels from -1 to 1.
    with pytest.raises(hp.HeatproofError, match=r"mean was \[0.0\], is now \[0.5\]"):
        audit(scans, module, tmp_path, size=64)


def test_a_network_that_flattens_is_run_at_the_size_that_it_takes(tmp_path):
    head = nn.Linear(6 * 8 * 8, 3, bias=False)
    head.weight.data = toy.build()[-1].weight.data.repeat_interleave(64, 1) / 64
    module = nn.Sequential(*toy.build()[:4], nn.Flatten(), head)
    data = toy.write(tmp_path / "data", 4)
    run = audit(data, module, tmp_path / "run", classes=toy.CLASSES, mean=0.3, std=0.3, **CHECK)
    assert run.summary["model"]["guesses"]["flags"].startswith("--size 32 ")


def test_an_architecture_s_published_crop_is_a_guess_for_other_weights(tmp_path):
    """The class is the colour of a rim, which the crop would cut off."""
    from heatproof.models.load.libraries import build_architecture

    random = np.random.default_rng(0)
    for number in range(32):
        picture = random.integers(100, 140, (32, 32, 3), dtype=np.uint8)
        picture[[0, -1]] = picture[:, [0, -1]] = 255 * (number % 2)
        (tmp_path / f"data/train/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / f"data/train/{number % 2}/{number}.png")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module, _ = build_architecture("test_resnet", pretrained=False, classes=2)
        x, y = tensors(tmp_path / "data/train", 32)
        fit(module, (x - 0.5) / 0.25, y, steps=25, rate=1e-2)
    torch.save(module.state_dict(), tmp_path / "best.pt")
    given = {"weights": tmp_path / "best.pt", "size": 32, "mean": 0.5, "std": 0.25}
    run = audit(tmp_path / "data", "test_resnet", tmp_path / "run", **given)
    assert "--preprocess resize" in told(run)
    assert run.summary["classification"]["accuracy"] == 1
    assert run.summary["model"]["preprocessing"].startswith("resize to 32 x 32")


class Level(nn.Module):
    """Output k is the likeliest for a flat image of brightness `levels[k]`."""

    def __init__(self, levels):
        super().__init__()
        self.levels, self.layer = torch.tensor(levels), nn.Conv2d(3, 3, 1)

    def forward(self, x):
        return -2000 * (x.mean((1, 2, 3))[:, None] + 0 * self.layer(x).mean() - self.levels) ** 2


def flat_images(root, names, per_class=4):
    """Returns each name's brightness."""
    for place, name in enumerate(names):
        (root / name).mkdir(parents=True)
        for number in range(per_class):
            Image.new("RGB", (8, 8), (15 * place + number,) * 3).save(root / name / f"{number}.png")
    return {name: (15 * place + 1.5) / 255 for place, name in enumerate(names)}


PLAIN = {"size": 8, "mean": 0, "std": 1, "preprocess": "resize"}


@pytest.mark.parametrize(("first", "key"), [(0, str), (0, int), (1, str), (1, int)])
def test_numbered_folders_get_the_order_of_training(tmp_path, first, key):
    names = [str(number) for number in range(first, first + 12)]
    levels, order = flat_images(tmp_path / "data", names), sorted(names, key=key)
    run = audit(tmp_path / "data", Level([levels[n] for n in order]), tmp_path / "run", **PLAIN)
    assert run.summary["model"]["classes"] == order
    assert run.summary["classification"]["accuracy"] == 1


@pytest.mark.parametrize(("place", "classes"), [("", None), ("train", "a,b,c")])
def test_another_order_is_asked_about_and_the_answer_works(tmp_path, place, classes):
    levels = flat_images(tmp_path / "data" / place, "abc")
    module = Level([levels[name] for name in "cab"])
    with pytest.raises(hp.HeatproofError, match="--classes c,a,b on 100%"):
        audit(tmp_path / "data", module, tmp_path / "run", classes=classes, **PLAIN)
    run = audit(tmp_path / "data", module, tmp_path / "run", classes="c,a,b", **PLAIN)
    assert run.summary["classification"]["accuracy"] == 1


@pytest.mark.parametrize("independent", [False, True])
def test_one_class_of_a_softmax_is_not_an_independent_output(tmp_path, independent):
    module = toy.build()
    # A softmax ignores what all logits share, and a sigmoid does not.
    module[-1].bias.data += -2 if independent else 6
    model = toy.classifier(module, output="red")
    run = audit(toy.write(tmp_path / "data", 8), model, tmp_path / "run", **CHECK)
    assert ("one softmax" in told(run)) != independent


def test_a_model_from_train_costs_no_forward_and_is_called_weak(tmp_path, forwards):
    random = np.random.default_rng(0)
    for number in range(60):
        file = tmp_path / "data" / ("train" if number < 12 else "val") / "ab"[number % 2]
        file.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 255, (32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(file / f"{number}.png")
    words = f"train {tmp_path}/data --model test_resnet --no-pretrained --size 32 --epochs 1"
    assert main([*words.split(), "--out", str(tmp_path / "model")]) == 0
    run = audit(tmp_path / "data", tmp_path / "model", tmp_path / "run")
    assert "the model is weak" in told(run)
    assert forwards == [0]
    other = audit(tmp_path / "data", tmp_path / "model", tmp_path / "other", mean=0.1)
    assert "your options override" in told(other)
    assert not other.summary["classification"]["weak"]


def test_a_model_that_fits_its_training_images_and_no_others_is_called_weak(tmp_path):
    levels = flat_images(tmp_path / "data/train", "abc")
    for name in "abc":
        (tmp_path / "data/val" / name).mkdir(parents=True)
        for number, level in enumerate((4, 5, 19, 20, 34, 35)):
            Image.new("RGB", (8, 8), (level, level, level + ord(name) % 3)).save(
                tmp_path / f"data/val/{name}/{number}.png"
            )
    run = audit(tmp_path / "data", Level(list(levels.values())), tmp_path / "run", **PLAIN)
    assert "the model is weak on these images" in run.summary["classification"]["warning"]


class TopLeft(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 1, 1)
        self.layer.weight.data.fill_(10 / 3)
        self.layer.bias.data.fill_(-5)

    def forward(self, x):
        return self.layer(x)[:, 0, :4, :4].mean((1, 2))[:, None]


@pytest.mark.parametrize("kind", ["exif", "alpha", "corner"])
def test_files_that_a_loader_reads_otherwise_are_named_if_that_matters(tmp_path, kind):
    (tmp_path / "data").mkdir()
    for number in range(3):
        pixels, exif = np.zeros((8, 8, 4), np.uint8), Image.Exif()
        pixels[:4, :4, :3], pixels[..., 3] = 250 - number, 255
        pixels[:4, :4] = number if kind == "alpha" else pixels[:4, :4]
        pixels[7, 7, 3] = 0 if kind == "corner" else 255
        exif[0x0112] = 3 if kind == "exif" else 1
        Image.fromarray(pixels).save(tmp_path / f"data/{number}.png", exif=exif)
    for as_stored in (False, True):
        out = tmp_path / f"run-{as_stored}"
        run = audit(tmp_path / "data", TopLeft(), out, as_stored=as_stored, **CHECK, **PLAIN)
        warned = "EXIF rotation" in told(run)
        assert warned == (kind != "corner" and not as_stored)
        assert not warned or "changes 3 of 3 predictions" in str(reply(run, SET_UP).actions)


def with_a_new_head():
    return nn.Sequential(toy.build(), nn.Linear(3, 3))


@pytest.mark.parametrize("factory", ["build", "with_a_new_head", None])
def test_forgotten_weights_are_on_the_first_screen(tmp_path, factory):
    model = f"{__file__}:{factory}" if factory else toy.MODEL
    data = toy.write(tmp_path / "data", 1)
    run = audit(data, model, tmp_path / "run", **CHECK, **toy.OPTIONS)
    assert ("draws weights at random" in told(run)) == bool(factory)


def test_a_candidate_undoes_torchvision_s_transform_input():
    from types import SimpleNamespace

    from torchvision.models import GoogLeNet

    from heatproof.session.guesses.candidates import _WITHOUT_RESCALING

    x, (levels, *_) = torch.rand(1, 3, 2, 2), _WITHOUT_RESCALING
    ours = transforms.Normalize(levels.mean, levels.std)(x)
    fed = GoogLeNet._transform_input(SimpleNamespace(transform_input=True), ours)
    plain = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(x)
    torch.testing.assert_close(fed, plain, atol=1e-3, rtol=0)
