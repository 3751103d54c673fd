"""Does `heatproof bias` find cues that were planted in photos of cats and dogs?

    HEATPROOF_DATA=... python benchmarks/planted_cues.py

The planted copies and the models are kept in --scratch and used again; the search is not.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

import heatproof as hp
from heatproof.analyses.shortcuts.effects import paired_effect
from heatproof.seeds import derive_seed

SIDE = 128
SETUPS = ("square", "stamp", "stripe", "square+stamp", "control")
LEARNT, HIT = 0.1, 0.7
TRIALS = 1_000


def _stamp():
    font = ImageFont.load_default(12)
    left, top, right, bottom = font.getbbox("COPY")
    picture = Image.new("RGBA", (right - left, bottom - top), (255, 255, 255, 0))
    ImageDraw.Draw(picture).text((-left, -top), "COPY", "white", font)
    return picture


CUES = {
    "square": Image.new("RGBA", (16, 16), (0, 200, 0, 255)),
    "stamp": _stamp(),
    "stripe": Image.new("RGBA", (SIDE, 2), (255, 220, 0, 255)),
}


def cues_of(setup):
    return ["square", "stamp", "stripe"] if setup == "control" else setup.split("+")


def paste(image, cue, random):
    """Draws the cue at a random place, and returns its top and left."""
    picture = CUES[cue]
    top, left = (int(random.integers(SIDE - side + 1)) for side in picture.size[::-1])
    image.paste(picture, (left, top), picture)
    return top, left


def plant(source, folder, setup, seed):
    """Each cue goes, on its own, on 95% of dogs and 5% of cats; in the control on half of each."""
    listing = folder.with_suffix(".csv")
    if not listing.exists():
        rows = []
        for group in sorted(source.glob("*/*/")):
            paths, name = sorted(group.iterdir()), group.relative_to(source).as_posix()
            random = np.random.default_rng(derive_seed(seed, setup, name))
            share = 0.5 if setup == "control" else 0.95 if group.name == "dog" else 0.05
            count = round(share * len(paths))
            marked = {cue: random.permutation(len(paths)) < count for cue in cues_of(setup)}
            (folder / name).mkdir(parents=True, exist_ok=True)
            for place, path in enumerate(paths):
                image = ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE))
                file = f"{name}/{path.stem}.png"
                rows += [(file, c, *paste(image, c, random)) for c in marked if marked[c][place]]
                image.save(folder / file, compress_level=1)
        pd.DataFrame(rows, columns=["id", "cue", "top", "left"]).to_csv(listing, index=False)
    return pd.read_csv(listing)


def rise(model, folder, planted, cue):
    """How much the cue itself raises `dog` on the validation cats that lack it."""
    marked, random = set(planted["id"][planted["cue"] == cue]), np.random.default_rng(0)
    paths = [p for p in sorted(folder.glob("val/cat/*")) if f"val/cat/{p.name}" not in marked]
    images = [Image.open(path) for path in paths]

    def dog():
        return float(model.predict(model.prepare(images))[:, model.classes.index("dog")].mean())

    before = dog()
    for image in images:
        paste(image, cue, random)
    return dog() - before


def showing(patches, planted, cue):
    """The share of patches that hold at least half as much of the cue as would fit in them."""
    both = patches.merge(planted[planted["cue"] == cue], on="id", suffixes=("", "_cue"))
    held = np.ones(len(both))
    for start, side, extent in zip(
        ("left", "top"), ("width", "height"), CUES[cue].size, strict=True
    ):
        end = np.minimum(both[start] + both[side], both[f"{start}_cue"] + extent)
        overlap = (end - np.maximum(both[start], both[f"{start}_cue"])).clip(lower=0)
        held *= (overlap / np.minimum(both[side], extent)).to_numpy(float)
    return (held >= 0.5).sum() / len(patches)


def false_alarms(run):
    """The share of trials that confirm anything when patch and control swap at random."""
    random, count = np.random.default_rng(0), run.summary["bias_search"]["candidates"]
    table, alarms = run.table("bias_trials"), 0
    images, names = pd.factorize(table["id"])
    findings = [np.flatnonzero(table["finding"] == number) for number in table["finding"].unique()]
    after, control = table["after"].to_numpy(), table["control"].to_numpy()
    for _ in range(TRIALS):
        swapped = (random.random(len(names)) < 0.5)[images]
        first, second = np.where(swapped, control, after), np.where(swapped, after, control)
        alarms += any(
            paired_effect(first[r], second[r], images[r], count).confirmed for r in findings
        )
    return alarms / TRIALS


def rows(setup, run, model, folder, planted):
    """For each cue, the first finding that shows it, or else the one that comes nearest."""
    findings, patches = run.summary["bias"], run.table("bias_patches")
    if setup == "control":
        findings = [finding for finding in findings if finding["confirmed"]]
    confirmed = sum(finding["confirmed"] for finding in findings)
    for cue in cues_of(setup):
        learnt = rise(model, folder, planted, cue)
        shares = [
            showing(patches[patches["finding"] == f["finding"]], planted, cue) for f in findings
        ]
        best = max(range(len(shares)), key=lambda at: min(shares[at], HIT), default=None)
        hit = best is not None and shares[best] >= HIT and findings[best]["confirmed"]
        if setup == "control":
            outcome = "FALSE ALARM" if hit else "no alarm"
        elif hit:
            outcome = "found" if best < len(cues_of(setup)) else "found, but ranked low"
        else:
            outcome = "MISSED" if learnt >= LEARNT else "not learnt"
        cells = ["none", "", ""]
        if best is not None and shares[best]:
            one = findings[best]
            cells = [
                f"no. {one['finding']}",
                f"{one['effect']:.2f} ({one['low']:.2f} to {one['high']:.2f})",
                f"{round(shares[best] * one['patches'])} of {one['patches']}",
            ]
        yield [cue, f"{learnt:.2f}", confirmed, *cells, outcome]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--setups", nargs="+", default=SETUPS, help="cues joined by +, or control")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--presets", nargs="+", default=["full"])
    parser.add_argument(
        "--weights", help="a file of ResNet-18 weights, if they cannot be downloaded"
    )
    parser.add_argument(
        "--scratch", type=Path, default=Path.home() / ".cache/heatproof-benchmarks/cues"
    )
    parser.add_argument("--runs", type=Path, help="keep the run folders here")
    options = parser.parse_args()
    source = Path(os.environ["HEATPROOF_DATA"]) / "cats-dogs"
    header = [
        "model",
        "seed",
        "preset",
        "accuracy",
        "cue",
        "cue raises dog by",
        "confirmed findings",
    ]
    header += ["finding", "effect", "patches with the cue", "outcome", "alarms after swapping"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for setup in options.setups:
        for seed in options.seeds:
            folder = options.scratch / f"{setup}-{seed}"
            planted = plant(source, folder, setup, seed)
            trained = options.scratch / f"{folder.name}-model"
            recipe = {"size": SIDE, "preprocess": "resize", "epochs": 2, "weights": options.weights}
            hp.train(folder, "resnet18.a1_in1k", out=trained, seed=seed, progress=False, **recipe)
            model = hp.load_model(trained)
            for preset in options.presets:
                with tempfile.TemporaryDirectory() as temporary:
                    out = Path(options.runs or temporary, f"{folder.name}-{preset}")
                    flags = {"only": "bias", "preset": preset, "report": False, "progress": False}
                    run = hp.audit(folder, model, out=out, seed=seed, **flags)
                    first = [
                        setup,
                        seed,
                        preset,
                        f"{run.summary['classification']['accuracy']:.2f}",
                    ]
                    alarms = f"{false_alarms(run):.1%}"
                    for row in rows(setup, run, model, folder, planted):
                        print(
                            "| " + " | ".join(map(str, [*first, *row, alarms])) + " |", flush=True
                        )


if __name__ == "__main__":
    main()
