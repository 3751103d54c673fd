"""Write a run folder of each kind from made-up images, as the fixtures of a format.

    python tests/write_stored_runs.py tests/fixtures/format-N

It uses documented names only, so it also runs with an earlier release's source on PYTHONPATH.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cued_images import gullible, write_images
from PIL import Image

import heatproof as hp

QUIET = {"device": "cpu", "progress": False, "report": False}
SMALL = {"preset": "quick", "method": "gradcam", "mosaics_per_class": 1, "passes": 2, **QUIET}


def fooled():
    return gullible(red=150, blue=100)


def write_data():
    """In the working folder. A red mark goes with `light`, and blue squares roam over `dark`."""
    for seed, split in enumerate(("train", "val")):
        write_images(Path("images", split), 36, cues=("blue",), seed=seed)
    rows = []
    for number, path in enumerate(sorted(Path("images").glob("*/*/*.png"))):
        split, label = path.parts[1:3]
        if (label == "light") != (number % 9 == 4):
            pixels = np.array(Image.open(path))
            pixels[2:8, 2:8] = 255, 0, 0
            Image.fromarray(pixels).save(path)
        rows.append([path.as_posix(), split, label, f"p{number // 2}", "AB"[number // 2 % 2]])
    table = pd.DataFrame(rows, columns=["image", "split", "label", "patient", "site"])
    table.to_csv("labels.csv", index=False)
    val = table[table["split"] == "val"]
    light = (val["label"] == "light").astype(int)
    val[["image"]].assign(dark=1 - light, light=light)[::6].to_csv("findings.csv", index=False)
    own = 0.35 * light + np.random.default_rng(0).uniform(0, 0.65, len(val))
    val[["image"]].assign(prob_dark=1 - own, prob_light=own).to_csv("own.csv", index=False)


def write_runs():
    data = {"data": "labels.csv", "columns": ["site"]}
    hp.audit(**data, model=fooled(), out="runs/audit", rule=["rep", "otp"], **SMALL)
    # A sample, by a model that is not fooled.
    only = ["evaluate", "uncertainty"]
    hp.audit(**data, model=gullible(), out="runs/second", only=only, limit=4, **SMALL)
    hp.audit(**data, predictions="own.csv", out="runs/predictions", only="evaluate", **QUIET)
    several = {"output": ["dark", "light"], "only": ["evaluate", "explain"], "limit": 4}
    hp.audit("findings.csv", fooled(), out="runs/outputs", **several, **QUIET)
    hp.compare("runs/audit", out="runs/compare", report=False)
    hp.compare("runs/audit", "runs/second", out="runs/compare-models", report=False)
    hp.review("runs/second", "runs/second", max_error=0.4, out="runs/review", report=False)
    hp.repair("labels.csv", fooled(), cues="runs/audit", epochs=1, out="runs/repair", **QUIET)


def main(target):
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        write_data()
        write_runs()
        # Records are large, and only the sampled ones are read again.
        for part in list(Path("runs").glob("**/parts/*")):
            if part.is_dir() and part.name != "sample":
                shutil.rmtree(part)
        shutil.copytree("runs", target, ignore=shutil.ignore_patterns(".lock"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
