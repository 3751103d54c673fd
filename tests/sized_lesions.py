"""Images of a red lesion and a blue dressing, and networks that give their area or its grade."""

import numpy as np
import torch
from PIL import Image
from torch import nn

import heatproof as hp

SIZE = 32
CUTS = (26, 50, 82)
OPTIONS = {"size": SIZE, "mean": 0, "std": 1, "preprocess": "resize", "channel_order": "rgb"}


def build(grades=False):
    """The red area less the blue one, in pixels; or the cumulative logits of that over CUTS."""
    colours, head = nn.Conv2d(3, 2, 2, 2), nn.Linear(2, len(CUTS) if grades else 1)
    with torch.no_grad():
        colours.weight.copy_(torch.tensor([[1, -1, 0], [0, -1, 1]])[..., None, None] / 2)
        colours.bias.fill_(-0.2)
        head.weight.copy_(torch.tensor([1, -1]) * SIZE**2 / (8 if grades else 1))
        head.bias.copy_(-torch.tensor(CUTS) / 8 if grades else 0)
    return nn.Sequential(colours, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head).eval()


def classifier(task, **options):
    return hp.Classifier(build(task != "regression"), task=task, **OPTIONS | options)


def draw(random, side):
    """A picture, and the masks of its lesion in the top half and its dressing in the bottom."""
    picture, (lesion, dressing) = np.full((SIZE, SIZE, 3), 0.2), np.zeros((2, SIZE, SIZE), bool)
    top, left, other = 2 * random.integers([4, 10, 14])
    lesion[top : top + side, left : left + side] = dressing[26:28, other : other + 2] = True
    picture[lesion, 0] = picture[dressing, 2] = 0.8
    picture += random.uniform(0, 0.01, picture.shape)
    return (picture * 255).round().astype(np.uint8), lesion, dressing


def write(folder, count=16):
    """labels.csv has each image's `area` and `grade`; masks/ has its lesion."""
    random, lines = np.random.default_rng(0), ["image,area,grade"]
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        picture, lesion, _ = draw(random, 4 + 2 * (number % 4))
        Image.fromarray(picture).save(folder / f"images/{number}.png")
        Image.fromarray(lesion).save(folder / f"masks/{number}.png")
        area = lesion.sum() - 4 + random.normal()
        lines.append(f"images/{number}.png,{area:.1f},{number % 4}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"
