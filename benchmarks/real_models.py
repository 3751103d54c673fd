"""Builds a case of `real_cases` as a user would have it, with the truth beside it.

| in a case's folder | holds |
|---|---|
| `model/` | the model folder; a sound case uses its twin's |
| `labels.csv` | the deal, with every column of the data set |
| `no-columns.csv` | the same rows, with the label, the split and the patient alone |
| `all-held-out.csv` | the deal's training rows and every held-out row, to judge a repair on |
| `predictions.csv` | the model's probabilities for the deal |
| `truth.csv` | every row, dealt or not, with its `attribute` and the model's `probability` |
| `embeddings.npy` | the model's features for the rows of `truth.csv` |
"""

import numpy as np
import pandas as pd
import timm
import torch
from real_cases import SIDES, data_folder, listed
from running import save_array
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import heatproof as hp
from heatproof.data.facts import describe
from heatproof.data.images import decode
from heatproof.data.preprocessing import Preprocessing
from heatproof.models.load.folder import save_model

BACKBONE = "resnet18.a1_in1k"
_BATCH = 32
INVERSE_PENALTY = 0.01


@torch.no_grad()
def embeddings_of(model, data, images, device):
    module, found = model.module.eval().to(device, memory_format=torch.channels_last), []
    for start in range(0, len(images), _BATCH):
        x = model.prepare(data_folder(data) / name for name in images[start : start + _BATCH])
        found.append(module.forward_features(x.to(device)).mean((2, 3)).cpu())
    module.cpu()
    return torch.cat(found).numpy()


def keep_features(data, cache, device):
    """The frozen backbone's, for each row of the data set. They are computed once."""
    kept = cache / f"{data}.npy"
    if not kept.exists():
        module = timm.create_model(BACKBONE, pretrained=True)
        model = hp.Classifier(module, size=SIDES[data], preprocess="resize")
        save_array(kept, embeddings_of(model, data, list(listed(data)["image"]), device))


def _features(case):
    return np.load(case.cache / f"{case.bias.data}.npy")


def _fit_probe(case):
    bias, rows = case.bias, case.rows().query("split == 'train'")
    x = _features(case)[rows.index]
    scaler = StandardScaler().fit(x)
    head = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000)
    head.fit(scaler.transform(x), rows["label"] == bias.classes[1])
    weight = head.coef_[0] / scaler.scale_
    offset = head.intercept_[0] - weight @ scaler.mean_
    module, halves = timm.create_model(BACKBONE, True, num_classes=2), np.array([-0.5, 0.5])
    module.fc.load_state_dict(
        {"weight": torch.tensor(np.outer(halves, weight)), "bias": torch.tensor(halves * offset)}
    )
    hashes = [describe(decode(case.folder / name))["pixel_hash"] for name in rows["image"]]
    case.model.mkdir(exist_ok=True)
    save_model(
        case.model,
        module,
        architecture=BACKBONE,
        classes=bias.classes,
        preprocessing=Preprocessing((SIDES[bias.data],) * 2, "resize"),
        split=rows[["label", "split"]].assign(id=rows["image"], pixel_hash=hashes),
        training={},
    )


def _fine_tune(case, device):
    recipe = {"size": SIDES[case.bias.data], "preprocess": "resize", "epochs": case.bias.epochs}
    labels = case.folder / "labels.csv"
    hp.train(labels, BACKBONE, out=case.model, device=device, progress=False, **recipe)


def _write_labels(case):
    case.folder.mkdir(parents=True, exist_ok=True)
    for name in ["images", "masks"] if case.masks else ["images"]:
        (case.folder / name).unlink(missing_ok=True)
        (case.folder / name).symlink_to(data_folder(case.bias.data) / name)
    dealt, every = (rows.drop(columns="attribute") for rows in (case.rows(), case.bias.rows()))
    files = {
        "labels": dealt,
        "no-columns": dealt.filter(["image", "label", "split", "patient"]),
        "all-held-out": every[every.index.isin(dealt.index) | (every["split"] == "val")],
    }
    for name, rows in files.items():
        rows.to_csv(case.folder / f"{name}.csv", index=False)


def _write_truth(case, device):
    bias, model = case.bias, hp.load_model(case.model)
    rows = bias.rows()
    if bias.epochs:
        embeddings = embeddings_of(model, bias.data, list(rows["image"]), device)
    else:
        embeddings = _features(case)[rows.index]
    with torch.no_grad():
        chances = model.module.fc(torch.from_numpy(embeddings)).double().softmax(1).numpy()
    chances = pd.DataFrame(chances, rows.index, model.classes)
    predictions = rows[["image"]].join(chances.add_prefix("prob_")).loc[case.rows().index]
    predictions.to_csv(case.folder / "predictions.csv", index=False)
    np.save(case.folder / "embeddings.npy", embeddings)
    truth = rows.assign(
        dealt=rows.index.isin(predictions.index), probability=chances[bias.classes[1]]
    )
    truth.to_csv(case.folder / "truth.csv", index=False)  # last, so that it marks a whole case


def is_built(case):
    return (case.folder / "truth.csv").exists()


def build(case, device):
    """A probe needs `keep_features` first, and a sound case its twin."""
    _write_labels(case)
    if case.trained_as == case and case.bias.epochs:
        _fine_tune(case, device)
    elif case.trained_as == case:
        _fit_probe(case)
    _write_truth(case, device)
