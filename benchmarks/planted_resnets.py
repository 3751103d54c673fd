"""ResNet-18s fine-tuned on real labels, with a mark on 95% of one class and 5% of the other."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from planted import anywhere, as_image, in_a_corner, text
from planted_models import SCRATCH
from running import DEVICE

import heatproof as hp
from heatproof.seeds import derive_seed

SIDE = 160


@dataclass(frozen=True)
class Resnet:
    """The mark goes with the second of `classes`."""

    name: str
    data: str
    classes: tuple[str, str]
    mark: object = None
    epochs: int = 2

    @property
    def folder(self):
        return SCRATCH / self.name

    def cases(self):
        """The path, split and label of each image."""
        root = Path(os.environ["HEATPROOF_DATA"], self.data)
        if self.data == "cats-dogs":
            return [(p, p.parts[-3], p.parts[-2]) for p in sorted(root.glob("*/*/*.jpg"))]
        files = {path.stem: path for path in (root / "images").iterdir()}
        rows = pd.read_csv(root / "Data_Entry_2017_v2020.csv")
        return [
            (
                files[Path(row["Image Index"]).stem],
                "val" if derive_seed(row["Patient ID"]) % 5 < 2 else "train",
                self.classes["Effusion" in row["Finding Labels"]],
            )
            for row in rows.to_dict("records")
        ]

    def picture(self, path, marked):
        image = ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE))
        random = np.random.default_rng(derive_seed(path.name))
        return as_image(self.mark(np.asarray(image) / 255, random)) if marked else image

    def trained(self, device=DEVICE):
        images, model = self.folder / "images", self.folder / "model"
        for path, split, label in self.cases() if not model.exists() else ():
            chance = derive_seed("marked", path.name) % 100 / 100
            marked = self.mark and chance < (0.95 if label == self.classes[1] else 0.05)
            (images / split / label).mkdir(parents=True, exist_ok=True)
            self.picture(path, marked).save(images / split / label / f"{path.stem}.png")
        if not (model / "model.safetensors").exists():
            recipe = {"size": SIDE, "preprocess": "resize", "epochs": self.epochs}
            hp.train(images, "resnet18.a1_in1k", out=model, device=device, progress=False, **recipe)
        return hp.load_model(model)

    def chances(self, model, label, marked):
        """The probability of the second class, in the held-out images of one class."""
        paths = [
            p for p, split, own in self.cases() if (split, own) == ("val", self.classes[label])
        ]
        x = model.prepare([self.picture(path, marked) for path in paths])
        return model.predict(x)[:, model.classes.index(self.classes[1])].numpy()

    def true_effect(self, model):
        return float((self.chances(model, 0, True) - self.chances(model, 0, False)).mean())


RESNETS = [
    Resnet("stamp", "cats-dogs", ("cat", "dog"), text("COPY", 0.08, anywhere(0.1, 0.25))),
    Resnet("letter", "chest-xray", ("clear", "effusion"), text("R", 0.12, in_a_corner), 8),
    Resnet("no-stamp", "cats-dogs", ("cat", "dog")),
]
