"""Networks trained as users train them, each under a preprocessing that it does not record.

Images reach them through Pillow and torchvision alone, so nothing here shares heatproof's code.
"""

import os
import random
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
LEVELS = {"unit": ((0,), (1,)), "half": ((0.5,), (0.5,)), "bytes": ((0,), (1 / 255,))}
TRAINING_IMAGES, HELD_OUT_IMAGES = 360, 200
EPOCHS, BATCH = 40, 24


@dataclass(frozen=True)
class Setup:
    """`levels` is unit, half, bytes, imagenet, own (the data's) or z (each image's)."""

    data: str
    network: str
    size: int
    levels: str
    framing: str = "resize"
    colours: str = "rgb"
    # Random crops and flips in training, so that it never saw the framing that it is tested with.
    augmented: bool = False

    @property
    def name(self):
        words = [self.data, self.network, self.size, self.levels, self.framing, self.colours]
        return "-".join(map(str, words + ["augmented"] * self.augmented))

    @property
    def channels(self):
        return 1 if self.colours == "grey" else 3


def drawn(count, seed):
    """Setups that nobody chose."""
    draw = random.Random(seed)
    networks = ["norm", "plain", "frozen", "norm", "flatten", "group", "norm", "frozen"]
    setups = []
    for number in range(count):
        network = networks[number % len(networks)]
        data = draw.choice(["chest-sources", "skin", "brain-mri", "breast-ultrasound"])
        colours = draw.choice(["rgb", "rgb", "bgr"] if data == "skin" else ["rgb", "grey"])
        setups.append(
            Setup(
                data,
                network,
                draw.choice([64, 96, 112, 128] if network == "frozen" else [32, 48, 64, 96, 128]),
                draw.choice(["unit", "unit", "imagenet", "imagenet", "half", "bytes", "own", "z"]),
                draw.choice(["resize", "resize", "crop"]),
                "rgb" if network == "frozen" and colours == "grey" else colours,
                network != "frozen" and draw.random() < 0.25,
            )
        )
    return setups


# The check was tuned on these.
TUNING = [
    Setup("chest-sources", "norm", 64, "unit", colours="grey"),
    Setup("chest-sources", "plain", 64, "half", colours="grey"),
    Setup("chest-sources", "norm", 96, "imagenet", "crop"),
    Setup("chest-sources", "flatten", 28, "own", colours="grey"),
    Setup("chest-sources", "frozen", 96, "unit"),
    Setup("skin", "norm", 64, "imagenet"),
    Setup("skin", "norm", 48, "bytes", colours="bgr"),
    Setup("skin", "plain", 64, "unit"),
    Setup("skin", "plain", 32, "imagenet", colours="bgr"),
    Setup("skin", "frozen", 64, "imagenet", "crop"),
    Setup("skin", "norm", 96, "half", "crop", augmented=True),
    Setup("brain-mri", "norm", 64, "z", colours="grey"),
    Setup("brain-mri", "group", 64, "own"),
    Setup("brain-mri", "flatten", 64, "unit"),
    Setup("brain-mri", "frozen", 112, "half"),
    Setup("brain-mri", "norm", 128, "own", colours="grey"),
]
# Drawn, and first trained, when the tuning was over.
FRESH = drawn(8, seed=1)
RESNET = Setup("chest-sources", "resnet18", 128, "half")


def root():
    return Path(os.environ["HEATPROOF_DATA"])


@cache
def rows(data):
    """A table of image, label and split, with the labels as they come."""
    if data == "brain-mri":
        splits = {"Training": "train", "Testing": "val"}
        files = sorted((root() / data).glob("*/*/*.jpg"))
        table = pd.DataFrame(
            [(str(f), f.parent.name, splits[f.parent.parent.name]) for f in files],
            columns=["image", "label", "split"],
        )
    else:
        table = pd.read_csv(root() / data / "labels.csv")[["image", "label", "split"]]
        table["image"] = [str(root() / data / name) for name in table["image"]]
        table.loc[table["split"] != "train", "split"] = "val"
    table = table.sample(frac=1, random_state=0)
    counts = {"train": TRAINING_IMAGES, "val": HELD_OUT_IMAGES}
    return pd.concat([table[table["split"] == name].head(n) for name, n in counts.items()])


def classes(data):
    return sorted(set(rows(data)["label"]))


def pixels(setup, split):
    """(N, C, size, size) in [0, 1], and the class indices."""
    side, table = setup.size, rows(setup.data).query("split == @split")
    frame = {
        "resize": transforms.Resize((side, side)),
        "crop": transforms.Compose(
            [transforms.Resize(int(side / 0.875)), transforms.CenterCrop(side)]
        ),
    }[setup.framing]
    mode = "L" if setup.colours == "grey" else "RGB"
    pictures = (frame(Image.open(file).convert(mode)) for file in table["image"])
    x = torch.stack([transforms.functional.to_tensor(picture) for picture in pictures])
    y = torch.tensor([classes(setup.data).index(label) for label in table["label"]])
    return x.flip(1) if setup.colours == "bgr" else x, y


def levels(setup, training):
    """The mean and deviation, or None where each image has its own."""
    if setup.levels == "own":
        std, mean = torch.std_mean(training, (0, 2, 3))
        return tuple(mean.tolist()), tuple(std.tolist())
    if setup.levels == "imagenet":
        return IMAGENET if setup.channels == 3 else ((0.449,), (0.226,))
    return LEVELS.get(setup.levels)


def normalised(x, levels):
    if levels is None:
        std, mean = torch.std_mean(x, (2, 3), correction=0, keepdim=True)
        return (x - mean) / std
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in levels)
    return (x - mean) / std


def build(setup, pretrained=False):
    count = len(classes(setup.data))
    pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    if setup.network in ("frozen", "resnet18"):
        import timm

        net = timm.create_model("resnet18.a1_in1k", pretrained=pretrained, num_classes=count)
        if setup.network == "resnet18":
            return net
        body = [net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2]
        return nn.Sequential(*body, *pool, nn.Linear(128, count))
    norm = {"norm": nn.BatchNorm2d, "group": lambda width: nn.GroupNorm(4, width)}
    layers, widths = [], [setup.channels, 12, 24, 32, 48]
    for before, width in pairwise(widths):
        layers += [nn.Conv2d(before, width, 3, 2, 1), norm.get(setup.network, nn.Identity)(width)]
        layers.append(nn.ReLU())
    if setup.network == "flatten":
        cells = (-(-setup.size // 16)) ** 2
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * cells, count))
    return nn.Sequential(*layers, *pool, nn.Linear(widths[-1], count))


def _fit_head(module, x, y):
    from sklearn.linear_model import LogisticRegression

    with torch.no_grad():
        features = torch.cat([module[:-1].eval()(part) for part in x.split(32)])
        scale = features.std(0) + 1e-3
        fitted = LogisticRegression(C=0.1, max_iter=500).fit((features / scale).numpy(), y.numpy())
        weight, bias = torch.tensor(fitted.coef_) / scale, torch.tensor(fitted.intercept_)
        if len(weight) == 1:
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        module[-1].weight.copy_(weight)
        module[-1].bias.copy_(bias)


def _fit(module, setup, x, y):
    epochs, rate = (3, 1e-3) if setup.network == "resnet18" else (EPOCHS, 5e-3)
    optimiser = torch.optim.AdamW(module.parameters())
    steps = epochs * -(-len(x) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    augment = transforms.Compose(
        [transforms.RandomResizedCrop(setup.size, (0.6, 1)), transforms.RandomHorizontalFlip()]
    )
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(BATCH):
            seen = torch.stack([augment(one) for one in x[batch]]) if setup.augmented else x[batch]
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(seen), y[batch]).backward()
            optimiser.step()
            schedule.step()


def trained(setup, folder):
    """The module, its mean and deviation, and its probabilities on the held-out images."""
    file = folder / f"{setup.name}.pt"
    if not file.is_file():
        torch.manual_seed(0)
        module, (x, y) = build(setup, pretrained=True), pixels(setup, "train")
        own = levels(setup, x)
        if setup.network == "frozen":
            _fit_head(module, normalised(x, own), y)
        else:
            _fit(module.train(), setup, normalised(x, own), y)
        with torch.no_grad():
            held_out = normalised(pixels(setup, "val")[0], own).split(32)
            answers = torch.cat([module.eval()(part) for part in held_out]).softmax(1)
        torch.save({"weights": module.state_dict(), "levels": own, "answers": answers}, file)
    kept, module = torch.load(file), build(setup)
    module.load_state_dict(kept["weights"])
    return module.eval(), kept["levels"], kept["answers"]
