"""The Focus talk's experiment: a model of outdoor dogs and indoor cats, beside a fair one.

    HEATPROOF_DATA=data python benchmarks/talk_experiment.py

It downloads two SigLIP models. Its label files, models, runs and pictures go to --out.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from real_cases import data_folder
from real_models import BACKBONE
from running import CACHE, DEVICE, QUIET, parser_for, print_table
from talk_data import DATA, backgrounds, label_files, outdoor_cats
from words_memo import words_memo

import heatproof as hp
from heatproof.models.classifier import details
from heatproof.spatial import tile

STEPS = "probe", "mosaics", "audit"
_HEADER = "named", "for", "result", "link", "pull"


def trained(labels, size, device):
    folder = labels.with_suffix("") / f"model-{size}"
    if not (folder / "model.json").exists():
        options = {"size": size, "preprocess": "resize", "device": device, "progress": False}
        hp.train(labels, BACKBONE, images=data_folder(DATA), out=folder, **options)
    return hp.load_model(folder)


def _chance_of_dog(model, images):
    return model.predict(model.prepare(images))[:, model.classes.index("dog")].numpy()


def held_out(model, labels):
    rows = pd.read_csv(labels).query("split == 'test'")
    files = [data_folder(DATA) / image for image in rows["image"]]
    return rows.assign(file=files, dog=_chance_of_dog(model, files))


def probe(model, rows):
    """How often the model says dog, and with what mean probability."""
    chances = {f"held-out {label}s": own["dog"] for label, own in rows.groupby("label")}
    chances["outdoor cats"] = _chance_of_dog(model, outdoor_cats())
    for place, pictures in backgrounds().items():
        chances[f"no animal, {place}"] = _chance_of_dog(model, pictures)
    return {
        name: f"{np.sum(own > 0.5)} of {len(own)} ({own.mean():.2f})"
        for name, own in chances.items()
    }


def draw_mosaics(model, rows, file):
    """The worst-predicted dogs above, outdoor cats below, and the maps for `dog`."""
    cats = outdoor_cats()
    dogs = rows.query("label == 'dog'").nsmallest(len(cats), "dog")["file"]
    pairs = zip(model.prepare(dogs).split(2), model.prepare(cats).split(2), strict=True)
    x = torch.stack([tile([*above, *below]) for above, below in pairs])
    preprocessing = details(model).preprocessing
    pictures = [Image.fromarray(preprocessing.display(mosaic)) for mosaic in x]
    wide = hp.Classifier(model.module, classes=model.classes, size=x.shape[-1])
    hp.show(wide, pictures, ["gradcam", "lrp"], "dog").savefig(file, dpi=150)


def audit(model, labels, device, embeddings):
    out = labels.with_suffix("") / f"run-{model.size[0]}"
    options = QUIET | {"report": True, "images": data_folder(DATA), "device": device}
    with words_memo(embeddings / "siglip"):
        return hp.audit(labels, model, split="test", only="bias", words="auto", out=out, **options)


def findings(run):
    """In the report's order, each as its name and the cells of `_HEADER`."""
    for row in run.summary["shortcuts"] or ():
        flagged = [standing for standing in ("confirmed", "suspected") if row.get(standing)]
        yield [
            row.get("attribute") or row["description"],
            row.get("guess") or "",
            row["target"],
            flagged[0] if flagged else row.get("verdict", "not confirmed"),
            *(_interval(row, measure) for measure in ("link", "pull")),
        ]


def _interval(row, measure):
    ends = [row.get(measure + end) for end in ("", "_low", "_high")]
    return "" if None in ends else "{:.2f} ({:.2f} to {:.2f})".format(*ends)


def main():
    parser = parser_for(__doc__, STEPS)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--out", type=Path, default=CACHE / "talk")
    parser.add_argument("--embeddings", type=Path, default=CACHE / "embeddings")
    parser.add_argument("--device", default=DEVICE)
    options = parser.parse_args()
    steps, probed = options.only or STEPS, {}
    for name, labels in label_files(options.out, options.embeddings).items():
        model = trained(labels, options.size, options.device)
        rows = held_out(model, labels)
        predictions = rows[["image"]].assign(prob_cat=1 - rows["dog"], prob_dog=rows["dog"])
        predictions.to_csv(options.out / name / "predictions.csv", index=False)
        if "probe" in steps:
            probed[name] = probe(model, rows)
        if "mosaics" in steps:
            draw_mosaics(model, rows, options.out / name / f"mosaics-{options.size}.png")
        if "audit" in steps:
            run = audit(model, labels, options.device, options.embeddings)
            print_table([name, *_HEADER], findings(run))
    if probed:
        print_table(["called a dog", *probed], pd.DataFrame(probed).itertuples())


if __name__ == "__main__":
    main()
