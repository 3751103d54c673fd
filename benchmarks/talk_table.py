"""The Focus talk's table: its six methods on VGG16 and ResNet-18, on Imagenette.

    HEATPROOF_DATA=data python benchmarks/talk_table.py --results talk.jsonl

Both models get the same mosaics, and a dear method gets the first of them. Unlike `heatproof
focus`, it draws no maps of random weights and no faithfulness curves.
"""

import time
from itertools import product

import pandas as pd
import torch
from real_cases import data_folder
from running import keep, parser_for, print_table, read_results

import heatproof as hp
from heatproof.data.labels.classes import match_classes
from heatproof.evidence.mosaics.dealing import build_mosaics
from heatproof.evidence.mosaics.focus import TILES, UNITS, mosaic_mean
from heatproof.models.classifier import details
from heatproof.spatial import tile

MODELS = "vgg16.tv_in1k", "resnet18.a1_in1k"
# About an hour of one core, with tiles of 112 pixels.
MOSAICS = {
    "gradcam": 300,
    "gradcam++": 300,
    "lrp": 100,
    "smoothgrad": 30,
    "intgrad": 20,
    "lime": 4,
}
_PER_CLASS = 100


def rate(model, data, method, count, device):
    files = sorted(data_folder(data).glob("*/*"))
    labels = [file.parent.name for file in files]
    index = match_classes(labels, model.classes, details(model).aliases)
    mosaics, start = build_mosaics(labels, _PER_CLASS, 0, most=count), time.process_time()
    x = torch.stack([tile(model.prepare(files[at] for at in one.tiles)) for one in mosaics])
    maps = hp.explain(model, x, method, [index[one.target] for one in mosaics], device=device)
    scores = [hp.focus_score(own, one.is_target) for own, one in zip(maps, mosaics, strict=True)]
    rows = pd.DataFrame([mosaic.tiles * 2 for mosaic in mosaics], columns=TILES + UNITS)
    return mosaic_mean(rows.assign(focus=scores)).within(0, 1).fields("focus") | {
        "mosaics": len(mosaics),
        "undefined": int(pd.isna(scores).sum()),
        "seconds": round(time.process_time() - start),
    }


def measured(options):
    for name, data in product(options.model, options.data):
        model = hp.load_model(name, size=options.size, preprocess="resize")
        for method in options.only or MOSAICS:
            found = rate(model, data, method, options.mosaics or MOSAICS[method], options.device)
            yield {"model": name, "method": method, "size": options.size} | found


def _cell(row):
    if row is None:
        return "not measured"
    interval = "" if pd.isna(row["low"]) else f" ({row['low']:.2f} to {row['high']:.2f})"
    empty = f", {row['undefined']} undefined" if row["undefined"] else ""
    return f"{row['focus']:.2f}{interval} on {row['mosaics']}{empty}"


def main():
    parser = parser_for(__doc__, list(MOSAICS), ["imagenette"])
    parser.add_argument("--model", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--size", type=int, default=112, help="a tile's side")
    parser.add_argument("--mosaics", type=int, help="for each method")
    options = parser.parse_args()
    key = "size", "method", "model"
    rows = (
        read_results(options.show, *key)
        if options.show
        else keep(measured(options), options.results)
    )
    found = {tuple(row[name] for name in key): row for row in rows}
    for size in sorted({row["size"] for row in rows}):
        print_table(
            [f"tiles of {size}", *MODELS],
            (
                [method, *(_cell(found.get((size, method, name))) for name in MODELS)]
                for method in MOSAICS
            ),
        )


if __name__ == "__main__":
    main()
