"""The photos of the Focus talk's experiment: outdoor dogs and indoor cats, and a random draw."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from real_cases import data_folder
from running import save_array

DATA = "cats-dogs"
# Not the model that audits, which would then find what it had itself put there.
RANKER = "google/siglip2-base-patch16-224"
_PHRASES = ["a photo taken outdoors.", "a photo taken indoors."]
# Nearly all cats are indoors, so fewer need ranking.
_RANKED = {"cat": 150, "dog": 300}
_TRAINING = 100
_HELD_OUT = 150
# Model-labelled, before any training. All are of held-out dogs, so that only the place differs.
_EMPTY_CORNERS = {
    "outdoors": {
        "top left": (2000, 2039, 2100),
        "top right": (2056, 2081),
        "bottom left": (2017, 2035, 2061, 2149),
        "bottom right": (2080, 2107),
    },
    "indoors": {
        "top left": (2024, 2118, 2134, 2006),
        "top right": (2016, 2095, 2114),
        "bottom left": (2023, 2046),
        "bottom right": (2111, 2138),
    },
}
# Model-labelled too. No held-out cat is on grass, so these come from photos that were not ranked.
_CATS_BY_PLANTS = 61, 757, 376, 853, 676, 43, 564, 308


def _first(split, counts):
    folder = data_folder(DATA)
    return pd.DataFrame(
        {"image": file.relative_to(folder).as_posix(), "label": label}
        for label, count in counts.items()
        for file in sorted((folder / split / label).iterdir())[:count]
    )


@torch.no_grad()
def _outdoors(images, embeddings: Path):
    """Each photo's similarity to the first of `_PHRASES`, less that to the second."""
    from transformers import AutoModel, AutoProcessor

    model, processor = AutoModel.from_pretrained(RANKER), AutoProcessor.from_pretrained(RANKER)
    files = [embeddings / "siglip2" / DATA / f"{image}.npy" for image in images]
    for image, file in zip(images, files, strict=True):
        if not file.exists():
            photo = Image.open(data_folder(DATA) / image).convert("RGB")
            pixels = processor(images=photo, return_tensors="pt")
            save_array(file, model.vision_model(**pixels).pooler_output[0].numpy())
    tokens = processor(text=_PHRASES, padding="max_length", max_length=64, return_tensors="pt")
    phrases = torch.nn.functional.normalize(model.text_model(**tokens).pooler_output)
    photos = torch.nn.functional.normalize(torch.from_numpy(np.stack([*map(np.load, files)])))
    return (photos @ (phrases[0] - phrases[1])).numpy()


def label_files(folder, embeddings):
    """One for each draw. They share their held-out photos, which are taken as they come."""
    files = {name: folder / f"{name}.csv" for name in ("outdoor-dogs", "random-draw")}
    if all(file.exists() for file in files.values()):
        return files
    pool = _first("train", _RANKED)
    ranked = pool.iloc[np.argsort(_outdoors(list(pool["image"]), embeddings))]
    cats, dogs = (ranked[ranked["label"] == label] for label in ("cat", "dog"))
    draws = {
        "outdoor-dogs": pd.concat([cats.head(_TRAINING), dogs.tail(_TRAINING)]),
        "random-draw": pool.groupby("label").sample(_TRAINING, random_state=0),
    }
    # As a test split, so that training does not choose its epoch on them.
    held_out = _first("val", dict.fromkeys(_RANKED, _HELD_OUT)).assign(split="test")
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in draws.items():
        rows = pd.concat([rows.sort_index().assign(split="train"), held_out])
        rows.to_csv(files[name], index=False)
    return files


def _corner(number, corner):
    photo = Image.open(data_folder(DATA) / f"val/dog/dog.{number}.jpg").convert("RGB")
    side = min(photo.size) // 3
    left = 0 if corner.endswith("left") else photo.width - side
    top = 0 if corner.startswith("top") else photo.height - side
    return photo.crop((left, top, left + side, top + side))


def backgrounds():
    """For each place, pictures with no animal in them."""
    return {
        place: [_corner(number, at) for at, numbers in corners.items() for number in numbers]
        for place, corners in _EMPTY_CORNERS.items()
    }


def outdoor_cats():
    return [data_folder(DATA) / f"train/cat/cat.{number}.jpg" for number in _CATS_BY_PLANTS]
