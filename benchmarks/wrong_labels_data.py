"""Public data with some labels changed, and resnet18's embeddings of it, frozen or tuned."""

from functools import cache

import numpy as np
import pandas as pd
import timm
import torch
from real_cases import data_folder
from running import save_array

import heatproof as hp

BACKBONE = "resnet18.a1_in1k"
CHANGED_SHARE = 0.05
SIDES = {"breast-ultrasound": 192}
TUNED_SIDE, TUNED_IMAGES, EPOCHS, BATCH = 64, 1200, 10, 32


@cache
def listed(data):
    """Each image, and its label as a number."""
    folder = data_folder(data)
    if (folder / "labels.csv").exists():
        rows = pd.read_csv(folder / "labels.csv")
    else:
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower().startswith(".jp"))
        rows = pd.DataFrame({"image": paths, "label": [path.parent.name for path in paths]})
    return rows.assign(label=pd.factorize(rows["label"], sort=True)[0])


def changed(labels, seed, towards=None):
    """`towards` gives each class's wrong label. Without it, that is drawn for each image."""
    random, classes = np.random.default_rng(seed), labels.max() + 1
    rows = random.choice(len(labels), round(CHANGED_SHARE * len(labels)), replace=False)
    given = labels.copy()
    if towards is None:
        given[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
    else:
        given[rows] = towards[labels[rows]]
    return given


def _inputs(module, data, images, side):
    model = hp.Classifier(module, size=side, preprocess="resize")
    return model.prepare(data_folder(data) / name for name in images)


@torch.no_grad()
def _stages(module, batches):
    """The mean of each of the four stages' outputs, side by side: 64, 128, 256 and 512 wide."""
    module.eval()
    found = []
    for x in batches:
        outputs = module.forward_intermediates(x, indices=4, intermediates_only=True)
        found.append(torch.cat([output.mean((2, 3)) for output in outputs], 1))
    return torch.cat(found).numpy()


def frozen_embeddings(data, folder):
    kept = folder / f"{data}.npy"
    if not kept.exists():
        module = timm.create_model(BACKBONE, pretrained=True).to(memory_format=torch.channels_last)
        images, side = listed(data)["image"], SIDES.get(data, 112)
        batches = (
            _inputs(module, data, images[start : start + BATCH], side)
            for start in range(0, len(images), BATCH)
        )
        save_array(kept, _stages(module, batches)[:, -512:])
    return np.load(kept)


def tuned_embeddings(data, seed, folder):
    """Some images' true and changed labels, and the stages of a network that has learnt the
    changed ones by heart."""
    rows = listed(data).sample(TUNED_IMAGES, random_state=seed)
    labels = rows["label"].to_numpy()
    given, kept = changed(labels, seed), folder / f"{data}-tuned-{seed}.npy"
    if not kept.exists():
        torch.manual_seed(seed)
        module = timm.create_model(BACKBONE, pretrained=True, num_classes=labels.max() + 1)
        x = _inputs(module.to(memory_format=torch.channels_last), data, rows["image"], TUNED_SIDE)
        _tune(module, x, torch.from_numpy(given))
        save_array(kept, _stages(module, x.split(BATCH)))
    return labels, given, np.load(kept)


def _tune(module, x, given):
    module.train()
    optimiser = torch.optim.AdamW(module.parameters(), fused=True)
    steps = EPOCHS * len(x.split(BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    for epoch in range(EPOCHS):
        right = 0
        for batch in torch.randperm(len(x)).split(BATCH):
            logits = module(x[batch])
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, given[batch]).backward()
            optimiser.step()
            schedule.step()
            right += int((logits.argmax(1) == given[batch]).sum())
        print(f"epoch {epoch + 1}: {right / len(x):.1%} of the given labels", flush=True)
