"""Small real runs for the report's tests: coloured discs, and a model built by hand to see them."""

import json
import shutil

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

import heatproof as hp
from heatproof.files import write_file
from heatproof.store.folder import RunFolder, npz

CLASSES = ["<b>x</b>", r"$\nosuch{a}$ *b*", "_green 猫"]
# In every file name, folder, patient id and column value, and in no class name.
SECRET = "zqsecret"
SIDE = 32


class Discs(nn.Module):
    """Class k is the disc whose channel k is brightest. `bias` favours the first class."""

    def __init__(self, bias=0.0):
        super().__init__()
        self.colours = nn.Conv2d(3, 3, 2, stride=2)
        self.features = nn.Sequential(nn.ReLU(), nn.Conv2d(3, 3, 2, stride=2), nn.ReLU())
        self.head = nn.Linear(3, 3)
        contrast = 1.5 * torch.eye(3) - 0.5
        with torch.no_grad():
            self.colours.weight[:] = contrast[..., None, None] / 4
            self.colours.bias[:] = -0.1
            self.features[1].weight[:] = torch.eye(3)[..., None, None] / 4
            self.features[1].bias[:] = 0
            self.head.weight[:] = 60 * contrast
            self.head.bias[:] = torch.tensor([bias, 0, 0])

    def forward(self, x):
        return self.head(self.features(self.colours(x)).mean((2, 3)))


def classifier(bias=0.0):
    return hp.Classifier(Discs(bias), classes=CLASSES, size=SIDE, mean=0.5, std=0.25)


def write_data(root):
    """A label file with 9 training and 54 test images: 6 leaked, 1 broken, and one class larger."""
    rng, rows = np.random.default_rng(0), []
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    y, x = np.mgrid[:SIDE, :SIDE]
    pictures = []
    for number in range(63):
        kind = number % 3
        pixels = rng.normal(100, 12, (SIDE, SIDE, 3))
        discs = [(y - r) ** 2 + (x - c) ** 2 < 36 for r, c in rng.integers(7, SIDE - 7, (2, 2))]
        pixels[discs[0], kind] += 90
        pixels[discs[1], (kind + 1) % 3] += rng.uniform(0, 110)
        pair = [pixels.clip(0, 255).astype(np.uint8), discs[0].astype(np.uint8) * 255]
        pictures.append(pictures[number - 9] if 9 <= number < 15 else pair)
        name, size = f"{SECRET}-{number}.png", (SIDE * (2 if kind == 2 else 1),) * 2
        for folder, picture in zip(("images", "masks"), pictures[-1], strict=True):
            Image.fromarray(picture).resize(size, Image.Resampling.NEAREST).save(
                root / folder / name
            )
        split = "train" if number < 9 else "test"
        site = f"{SECRET}-site-{number % 2}"
        rows.append((f"images/{name}", CLASSES[kind], split, f"{SECRET}-patient-{number}", site))
    (root / "images" / f"{SECRET}-broken.png").write_bytes(b"no picture")
    rows.append((f"images/{SECRET}-broken.png", CLASSES[0], "test", f"{SECRET}-p", f"{SECRET}-s"))
    labels = root / f"{SECRET}-labels.csv"
    columns = ["image", "label", "split", "patient", "site"]
    pd.DataFrame(rows, columns=columns).to_csv(labels, index=False)
    return labels


def plant_bias(folder):
    """One confirmed finding and one not, so that the section does not hang on a search's luck."""
    rng = np.random.default_rng(0)
    picture = rng.integers(0, 255, (SIDE, SIDE, 3), np.uint8)
    arrays = dict.fromkeys(("mosaic", "alone", "before", "after"), picture) | {
        "patches": np.stack([picture[:8, :8]] * 5),
        "mosaic_map": picture[..., 0],
        "probabilities": np.array([0.97, 0.12, 0.81]),
    }
    write_file(folder.path / "pictures/bias/finding-0.npz", npz(arrays))
    found = {"target": CLASSES[0], "source": CLASSES[1], "effect": 0.42, "low": 0.31, "high": 0.53}
    found |= {"confirmed": True, "p": 1e-5, "images": 20, "patches": 5, "alone": 0.97, "own": False}
    found |= {"shared_with": [f"{SECRET}-other"], "picture": "finding-0"}
    weak = {
        "source": None,
        "effect": 0.01,
        "low": -0.02,
        "high": 0.04,
        "confirmed": False,
        "p": 0.6,
    }
    search = {"method": "gradcam", "pairs": [{"target": CLASSES[0], "source": CLASSES[1]}]}
    search |= {"candidates": 2, "search_images": 30, "test_images": 20, "warning": None}
    summary = folder.summary()
    summary["bias"] = [found, found | weak | {"shared_with": None, "picture": None}]
    summary["bias_search"] = search | {"models": [f"{SECRET}-model", f"{SECRET}-other"]}
    patients = np.stack([picture] * 3)
    arrays = dict.fromkeys(("case", "carriers", "others"), patients)
    arrays["probabilities"] = np.array([0.12, 0.81, 0.1])
    write_file(folder.path / "pictures/bias/shortcut-1.npz", npz(arrays))
    cue = found | {"finding": 1, "kind": "tone", "description": "a tint", "picture": "shortcut-1"}
    cue |= {"prevalence": {"target": 0.9, "source": 0.1}, "accuracy_cost": 0.3, "cue": None}
    cue |= {"expected": False, "origin": "search", "check_feature": "brightness"}
    summary["shortcuts"] = [cue, cue | weak | {"finding": 2, "picture": None}]
    summary["shortcut_search"] = {"kinds": ["mark", "tone"], "classes": CLASSES, "screened": 9}
    summary["shortcut_search"] |= {"classes_left_out": 0, "left_out": 0, "smallest_effect": 0.3}
    summary["not_run"] = [entry for entry in summary["not_run"] if entry["analysis"] != "bias"]
    folder.write_summary(summary)


def make_runs(root):
    """A run folder of each kind, by name."""
    data = root / f"{SECRET}-data"
    labels, quiet = write_data(data), {"report": False, "progress": False, "device": "cpu"}

    def out(name):
        return root / f"{SECRET}-{name}"

    common = {"group": "patient", "columns": ["site"], "mosaics_per_class": 12, **quiet}
    common |= {"only": ["check", "focus", "uncertainty"], "dropout": 0.05}
    methods = {"method": ["gradcam", "layercam"], "rule": ["rep", "otp"], "masks": data / "masks"}
    runs = {"audit": hp.audit(labels, classifier(), out=out("audit"), **common, **methods)}
    other = hp.audit(labels, classifier(bias=4.0), out=out("other"), **common)
    runs["check"] = hp.audit(labels, out=out("check"), **quiet)
    only = ["explain", "uncertainty"]
    runs["unlabelled"] = hp.audit(
        data / "images", classifier(), out=out("unlabelled"), only=only, limit=6, **quiet
    )
    runs["models"] = hp.compare(runs["audit"], other, out=out("models"), report=False)
    runs["settings"] = hp.compare(runs["audit"], out=out("settings"), report=False)
    runs["review"] = hp.review(runs["audit"], max_error=0.15, out=out("review"), report=False)
    folders = {name: RunFolder(run.path) for name, run in runs.items()}
    plant_bias(folders["audit"])
    shutil.rmtree(data)
    return folders


def copy_of(folder, where, **summary):
    """A copy of a run that a test may change, with `summary`'s keys replaced."""
    shutil.copytree(folder.path, where, ignore=shutil.ignore_patterns("parts"))
    (where / "summary.json").write_text(json.dumps(folder.summary() | summary))
    return RunFolder(where)
