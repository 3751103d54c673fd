"""A token stands wherever a user can put text, and none reaches a page for sharing."""

import re
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from time_savers import no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp

# A surname, and a word of our own source. So is each word that it is joined to.
TOKEN = "white"
CLASSES = [f"{TOKEN}_class_{letter}" for letter in "abc"]
SPLITS = [f"train_{TOKEN}", f"val_{TOKEN}_split", f"{TOKEN} Page", f"test_{TOKEN}_site"]
NET = """
from collections import OrderedDict
import torch, toy

class White_Net(torch.nn.Sequential):
    pass

def white_build():
    return White_Net(OrderedDict((f"white_layer{n}", part) for n, part in enumerate(toy.build())))
"""


def white_method(network, x, target):
    return x[:, int(target)]


def white_broken(network, x, target):
    raise ValueError("white_error for Mark Long")


def white_transform(path):
    return (hp.read_image(path) - 0.3) / 0.3


def write_data(root):
    random, rows = np.random.default_rng(0), []
    for home in ("white_images", "white_masks"):
        (root / home).mkdir()
    for number in range(60):
        name, colour = f"white_file{number}.png", number % 3
        drawn = toy.draw(random, colour, random.uniform(0, 1.3))
        for home, array in zip(("white_images", "white_masks"), drawn, strict=True):
            Image.fromarray(array).save(root / home / name)
        rows.append(
            {
                "white_image": name,
                "white_label": CLASSES[colour],
                "white_part": SPLITS[(0, 1, 1, 1, 1, 1, 1, 2, 2, 3)[number // 6]],
                "white_patient": f"white_id{number % 57}",
                "white_column": f"white_value{number % 2}",
                "fold": f"white_fold{number % 2}",
            }
        )
    (root / "white_images/white_bad.png").write_text("no picture")
    table = pd.DataFrame([*rows, rows[7] | {"white_image": "white_bad.png"}])
    table.to_csv(root / "white_labels.csv", index=False)
    shares = random.dirichlet([1, 1, 1], len(table))
    for name in ("white_first", "white_second"):
        guesses = pd.DataFrame(shares := shares[::-1], columns=[f"prob_{c}" for c in CLASSES])
        guesses.assign(image=table["white_image"]).to_csv(root / f"{name}.csv", index=False)
    (root / "white_net.py").write_text(NET)
    for name, push in (("white_weights", 0), ("white_other", 3)):
        parts = OrderedDict((f"white_layer{n}", part) for n, part in enumerate(toy.build()))
        parts["white_layer6"].bias.data[0] += push
        torch.save(torch.nn.Sequential(parts).state_dict(), root / f"{name}.pt")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    root = tmp_path_factory.mktemp(TOKEN)
    write_data(root)
    data = {
        "images": root / "white_images",
        "image_column": "white_image",
        "label_column": "white_label",
    }
    data |= {"split_column": "white_part", "group": "white_patient", "columns": ["white_column"]}
    data |= {"split_role": [f"{SPLITS[2]}=test"], **QUIET}
    first, second = root / "white_weights.pt", root / "white_other.pt"
    model = {"model": f"{root}/white_net.py:white_build", **toy.OPTIONS, "classes": CLASSES}
    model |= {"weights": first, "passes": 2, "dropout": 0.05, "mosaics_per_class": 2}

    def audit(name, **options):
        return hp.audit(root / "white_labels.csv", out=root / f"white_{name}", **data, **options)

    whole = {
        "only": ["check", "evaluate", "explain", "focus", "uncertainty", "bias"],
        "preset": "quick",
    }
    whole |= {"method": ["gradcam", white_method, white_broken], "masks": root / "white_masks"}
    whole |= {"layer": "white_layer3", "negative_class": CLASSES[2], "rule": ["rep", "otp"]}
    transformed = {"mean": None, "std": None, "transform": white_transform, "weights": second}
    runs = {
        "audit": audit("audit", **model, **whole),
        "transform": audit("b", **model | transformed, only=["evaluate", "uncertainty"]),
        "folds": audit(
            "c", **model | {"weights": [first, second]}, only="evaluate", split=SPLITS[1]
        ),
        "findings": audit("d", **model, output=CLASSES[:2], only=["evaluate", "explain"], limit=6),
        "finding": audit("e", **model, output=CLASSES[1], only="evaluate"),
        "check": audit("f"),
        "predictions": audit("g", only="evaluate", predictions=root / "white_first.csv"),
        "other file": audit("h", only="evaluate", predictions=root / "white_second.csv"),
    }
    for name, pair in {
        "models": ("audit", "transform"),
        "files": ("predictions", "other file"),
        "study": ("audit",),
    }.items():
        runs[name] = hp.compare(
            [runs[one] for one in pair], out=root / f"white_{name}", report=False
        )
    runs["review"] = hp.review(
        runs["audit"], max_error=0.4, out=root / "white_review", report=False
    )
    return runs


def shared(run, **options):
    page = run.write_report(no_images=True, **options).read_text("utf-8")
    page = re.sub(r"<style>.*?</style>|<script>.*?</script>", "", page, flags=re.DOTALL)
    return page + (run.path / "summary.md").read_text("utf-8")


@pytest.mark.parametrize(
    "kind",
    [
        *("audit", "transform", "folds", "findings", "finding", "check", "predictions"),
        *("models", "files", "study", "review"),
    ],
)
def test_no_token_is_on_the_page_or_in_its_summary(planted, request, kind):
    if kind not in ("predictions", "review"):
        request.getfixturevalue("no_charts")
    assert TOKEN in str(planted[kind].summary)
    page = shared(planted[kind])
    assert re.findall(rf".{{,60}}(?:(?i:{TOKEN})|Page\b|Mark Long).{{,30}}", page) == []
    assert "withheld" not in page.partition("<main")[0].replace("[withheld]", "")


@pytest.mark.parametrize("kind", ["findings", "predictions"])
def test_keeping_the_classes_keeps_nothing_else(planted, no_charts, kind):
    page = shared(planted[kind], keep_class_names=True)
    assert CLASSES[0] in page
    assert TOKEN not in re.sub("|".join(CLASSES), "", page, flags=re.IGNORECASE).lower()


def test_folders_named_after_people_are_hidden_though_the_names_are_plain_words(
    tmp_path, no_charts
):
    for seed, split in enumerate(("train", "test", "Violet", "Bright Long")):
        toy.write(tmp_path / "images" / split, 2, seed)
        (tmp_path / "images" / split / "red").rename(tmp_path / "images" / split / "Rich")
    model = toy.classifier(classes=["Rich", "green", "blue"])
    options = {"only": ["check", "evaluate"], "split_role": ["Violet=val", "Bright Long=test"]}
    run = hp.audit(tmp_path / "images", model, out=tmp_path / "run", **options, **QUIET)
    assert "Bright Long" in run.write_report().read_text("utf-8")
    page = shared(run)
    assert not re.search(r"Violet|Bright Long|\bRich\b", page, re.IGNORECASE)
    assert [name for name in ("test_1", "Class 1") if name not in page] == []
