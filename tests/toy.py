"""A data set and a classifier whose right answers are known: the class is a blob's colour."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import heatproof as hp

CLASSES = ["red", "green", "blue"]
SIZE = 32
MODEL = f"{Path(__file__)}:build"
OPTIONS = {"classes": CLASSES, "size": SIZE, "mean": 0.3, "std": 0.3}
FLAGS = ["--model", MODEL, "--classes", ",".join(CLASSES), "--size", "32"]
FLAGS += ["--mean", "0.3", "--std", "0.3"]
QUIET = {"report": False, "progress": False}
WRONG_LABELS = {
    "red/0-000.png": "green",
    "red/0-001.png": "blue",
    "green/0-002.png": "blue",
    "blue/0-003.png": "red",
}


def build():
    """Each class's logit is how much of its colour stands out."""
    colour, mix, head = nn.Conv2d(3, 6, 4, 4), nn.Conv2d(6, 6, 3, padding=1), nn.Linear(6, 3)
    twice = torch.eye(3).repeat(2, 1)
    noise = torch.Generator().manual_seed(0)
    with torch.no_grad():
        colour.weight.copy_((twice - 1 / 3)[..., None, None].expand(6, 3, 4, 4) / 16)
        colour.bias.fill_(-0.1)
        mix.weight.copy_(torch.eye(6)[..., None, None] * torch.rand(6, 6, 3, 3, generator=noise))
        mix.bias.zero_()
        head.weight.copy_(twice.T * 8)
        head.bias.zero_()
    pool = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(colour, nn.ReLU(), mix, nn.ReLU(), *pool, head).eval()


def classifier(module=None, **options):
    return hp.Classifier(module or build(), **{**OPTIONS, **options})


def draw(random, colour, rival=0.0):
    """A picture and the blob's mask. `rival` is the strength of a blob of the next colour."""
    picture = random.uniform(0.25, 0.35, (SIZE, SIZE, 3))
    masks = []
    for channel, strength in ((colour, 0.6), ((colour + 1) % 3, 0.6 * rival)):
        top, left = random.integers(2, SIZE - 12, 2)
        masks.append(np.zeros((SIZE, SIZE), bool))
        masks[-1][top : top + 10, left : left + 10] = True
        picture[masks[-1], channel] += strength
    return (picture.clip(0, 1) * 255).astype(np.uint8), masks[0]


def write(folder, per_class=16, seed=0, hard=0, masks=None):
    """Class folders. The first `hard` images of a class have a rival blob about as strong."""
    random = np.random.default_rng(seed)
    for colour, name in enumerate(CLASSES):
        for number in range(per_class):
            rival = random.uniform(0.9, 1.1) if number < hard else 0
            for root, array in zip((folder, masks), draw(random, colour, rival), strict=True):
                if root is not None:
                    (root / name).mkdir(parents=True, exist_ok=True)
                    Image.fromarray(array).save(root / name / f"{seed}-{number:03}.png")
    return folder


def write_with_wrong_labels(folder):
    """60 images, with clean.csv, and planted.csv that has the `WRONG_LABELS`."""
    files = sorted(write(folder, 20).glob("*/*.png"))
    for name, changed in (("clean", {}), ("planted", WRONG_LABELS)):
        lines = ["image,label,split"]
        for place, file in enumerate(files):
            image, split = f"{file.parent.name}/{file.name}", "train" if place % 4 else "test"
            lines.append(f"{image},{changed.get(image, file.parent.name)},{split}")
        (folder / f"{name}.csv").write_text("\n".join(lines))
    return folder / "planted.csv"


def tables(folder):
    run = hp.open_run(folder)
    return {name: run.table(name) for name in run.tables}


def assert_same_tables(first, second, but=(), **tolerance):
    from pandas.testing import assert_frame_equal

    first, second = tables(first), tables(second)
    assert first.keys() == second.keys()
    for name in first:
        both = (table[name].drop(columns=but or [], errors="ignore") for table in (first, second))
        assert_frame_equal(*both, obj=name, **tolerance or {"check_exact": True})


def audit_with_a_death(root, name, **options):
    """An audit of root/images, with a method that kills the first worker to call it."""
    flag, driver = root / f"{name}.died", os.getpid()

    def brightness(network, x, target):
        if os.getpid() != driver and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x[:, int(target)]

    options |= {"method": ["gradcam", brightness], "mosaics_per_class": 8, "passes": 3}
    return hp.audit(root / "images", MODEL, out=root / name, **options, **OPTIONS, **QUIET)
