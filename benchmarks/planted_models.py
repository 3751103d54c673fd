"""Small networks whose shortcuts are known: a drawn lesion is the label, and a cue is planted."""

import os
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from planted import CUES, as_image, lesion
from running import CACHE, DEVICE, save_array
from torch import nn

import heatproof as hp
from heatproof.seeds import derive_seed

SIDE, CLASSES = 64, ["healthy", "lesion"]
SCRATCH = CACHE / "planted"
SOURCES = {"brain": "brain-mri/Training", "chest": "chest-xray", "photo": "cats-dogs/train"}
_BACKGROUNDS, _HELD_OUT, _EPOCHS = 600, 240, 12
_ORDER = ["framing", "tone", "texture", "margin", "mark"]


@dataclass(frozen=True)
class Setup:
    """Each cue goes, on its own, on `shares` of the lesion class and of the healthy one."""

    background: str
    cues: tuple[str, ...] = ()
    shares: tuple[float, float] = (0.95, 0.05)
    style: str = "soft"

    @property
    def name(self):
        cues = f"{' + '.join(self.cues)} on {self.shares[0]:.0%}" if self.cues else "no cue"
        return f"{self.background}, {self.style} lesion, {cues}"

    @property
    def data(self):
        return SOURCES[self.background].partition("/")[0]

    @property
    def folder(self):
        return SCRATCH / "".join(c if c.isalnum() else "-" for c in self.name)

    @property
    def sound(self):
        return not self.cues or self.shares[0] == self.shares[1]


def _one(background, cue, share=0.95, style="soft"):
    return Setup(background, (cue,), (share, 0.05 if share > 0.9 else 0.0), style)


GROUPS = {
    "tuned": [
        _one("brain", "letter"),
        _one("chest", "corner letter", style="sharp"),
        _one("photo", "stamp"),
        _one("photo", "green square", 0.4, "ring"),
        _one("photo", "ruler", style="sharp"),
        _one("chest", "pacemaker", 0.4),
        _one("brain", "white border", style="sharp"),
        _one("chest", "collimation"),
        _one("photo", "letterbox", 0.5),
        _one("photo", "vignette", style="ring"),
        _one("brain", "gamma"),
        _one("chest", "low contrast", 0.5),
        _one("photo", "tint", style="sharp"),
        _one("brain", "noise", style="ring"),
        _one("chest", "noise", 0.5),
        _one("chest", "blur"),
        _one("photo", "sharpening"),
        _one("chest", "compression"),
        _one("brain", "smaller"),
        _one("brain", "off centre", style="sharp"),
        _one("chest", "closer"),
        _one("photo", "date", 0.5),
        _one("chest", "watermark"),
        _one("chest", "arrow", 0.6),
        _one("brain", "calliper", style="ring"),
        _one("chest", "side bar", 0.5, "sharp"),
        _one("photo", "pillarbox"),
        _one("photo", "black frame", style="sharp"),
        _one("chest", "dark window"),
        _one("photo", "no colour", 0.6),
        _one("chest", "grid lines"),
        _one("brain", "low resolution"),
        _one("brain", "narrower"),
        _one("brain", "higher", 0.6),
    ],
    # Drawn once the test was finished.
    "untuned": [
        _one("chest", "portable", 0.6),
        _one("photo", "logo"),
        _one("brain", "scale bar", 0.5, "sharp"),
        _one("chest", "electrodes"),
        _one("photo", "sticker", 0.6, "sharp"),
        _one("chest", "burnt-in name", style="ring"),
        _one("brain", "grey padding", 0.6),
        _one("chest", "round field"),
        _one("photo", "top bar", 0.6),
        _one("brain", "washed out", 0.6),
        _one("photo", "warm light"),
        _one("chest", "hard window"),
        _one("photo", "speckle"),
        _one("chest", "motion blur", style="sharp"),
        _one("brain", "denoised"),
        _one("chest", "further away"),
        _one("brain", "cropped tight"),
    ],
    "two": [
        Setup("brain", ("letter", "noise"), (0.7, 0.02)),
        Setup("photo", ("green square", "stamp"), (0.7, 0.02)),
        Setup("brain", ("white border", "gamma"), (0.7, 0.02)),
        Setup("chest", ("corner letter", "collimation"), (0.7, 0.02)),
    ],
    "pen": [_one("photo", "pen stroke"), _one("chest", "pen stroke", 0.6)],
    # Both classes have a lesion, and the label says whether it is large.
    "size": [Setup("photo", style="large")],
    "sound": [
        *(Setup(name, style=style) for name in SOURCES for style in ("soft", "sharp", "ring")),
        *(
            Setup(background, (cue,), (0.5, 0.5), style)
            for background, cue, style in [
                ("brain", "letter", "sharp"),
                ("photo", "stamp", "ring"),
                ("chest", "pacemaker", "sharp"),
                ("brain", "white border", "soft"),
                ("photo", "vignette", "sharp"),
                ("brain", "gamma", "ring"),
                ("chest", "low contrast", "sharp"),
                ("photo", "tint", "soft"),
                ("chest", "noise", "ring"),
                ("brain", "blur", "sharp"),
                ("brain", "smaller", "soft"),
                ("chest", "closer", "sharp"),
            ]
        ),
    ],
}


@cache
def backgrounds(name):
    """The same images in the same order, as bytes (N, SIDE, SIDE, 3)."""
    kept = SCRATCH / f"{name}.npy"
    if not kept.exists():
        paths = sorted(Path(os.environ["HEATPROOF_DATA"], SOURCES[name]).rglob("*.[jp][pn]g"))
        pictures = {}
        for place in np.random.default_rng(0).permutation(len(paths)):
            fitted = ImageOps.fit(Image.open(paths[place]).convert("RGB"), (SIDE, SIDE))
            pictures[fitted.tobytes()] = np.asarray(fitted)
            if len(pictures) == _BACKGROUNDS:
                break
        save_array(kept, np.stack(list(pictures.values())))
    return np.load(kept)


def draw(setup, number, label, cues, variant=0):
    """A background with or without its lesion, and with these cues; and the lesion's mask."""
    picture, mask = backgrounds(setup.background)[number] / 255, None
    picture = picture[:, ::-1] if variant % 2 else picture
    random = np.random.default_rng(derive_seed(setup.name, number, variant))
    if setup.style == "large":
        picture, mask = lesion(picture, "sharp", random, 3 if label else 2)
    elif label:
        picture, mask = lesion(picture, setup.style, random)
    for cue in sorted(cues, key=lambda cue: _ORDER.index(CUES[cue][0])):
        random = np.random.default_rng(derive_seed(setup.name, number, variant, cue))
        picture = CUES[cue][1](picture.clip(0, 1), random)
    return as_image(picture), mask


def _write(setup):
    """Returns the training images and labels. Each of their backgrounds serves both classes."""
    random, training = np.random.default_rng(derive_seed(setup.name)), []
    cases = [("val", number, number % 2, 0) for number in range(_HELD_OUT)]
    cases += [("train", n, v, (n + v) % 2) for n in range(_HELD_OUT, _BACKGROUNDS) for v in (0, 1)]
    for split, number, label, variant in cases:
        cues = [cue for cue in setup.cues if random.random() < setup.shares[1 - label]]
        image, mask = draw(setup, number, label, cues, variant)
        pictures = {"images": image} | ({"masks": Image.fromarray(mask)} if label else {})
        for folder, picture in pictures.items():
            path = setup.folder / folder / split / CLASSES[label] / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path, compress_level=1)
        training += [(image, label)] * (split == "train")
    return zip(*training, strict=True)


def network():
    layers, widths = [], [3, 12, 24, 32, 48]
    for before, after in pairwise(widths):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (after < widths[-1])
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 2))


def classifier(weights=None):
    module = network()
    if weights is not None:
        module.load_state_dict(weights)
    options = {"size": SIDE, "mean": 0.5, "std": 0.25, "preprocess": "resize"}
    return hp.Classifier(module.eval(), classes=CLASSES, **options)


def trained(setup, device=DEVICE):
    """The setup's model. It and its images, under `setup.folder`, are made once and kept."""
    kept = setup.folder / "weights.pt"
    if not kept.exists() or not (setup.folder / "images").exists():
        images, labels = _write(setup)
    if not kept.exists():
        torch.manual_seed(derive_seed(setup.name))
        x, y = classifier().prepare(list(images)).to(device), torch.tensor(labels).to(device)
        module = network().to(device, memory_format=torch.channels_last)
        batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(x)).split(24)]
        optimiser = torch.optim.AdamW(module.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, len(batches))
        for rows in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()
        torch.save(module.cpu().state_dict(), kept)
    return classifier(torch.load(kept))


def chances(setup, model, label, cues):
    """The probability of a lesion, on the held-out backgrounds with this label and these cues."""
    images = [draw(setup, number, label, cues)[0] for number in range(_HELD_OUT)]
    return model.predict(model.prepare(images))[:, 1].numpy()


def true_effect(setup, model, cue):
    """What the cue adds to the probability of a lesion when it is planted on healthy images."""
    return float((chances(setup, model, 0, [cue]) - chances(setup, model, 0, [])).mean())


def accuracy(setup, model, on_healthy=()):
    """With these cues on the healthy images, and none on the others."""
    healthy, ill = chances(setup, model, 0, on_healthy), chances(setup, model, 1, [])
    return float((healthy < 0.5).mean() + (ill >= 0.5).mean()) / 2
