"""A token stands wherever a user can put text, and none reaches a page for sharing."""

import re
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from toy import QUIET

import heatproof as hp

TOKEN = "zqx"
CLASSES = [f"{TOKEN}class{letter}" for letter in "abc"]
SPLITS = [f"train_{TOKEN}", f"val_{TOKEN}split", f"{TOKEN} Doe", f"test_{TOKEN}site"]
NET = """
from collections import OrderedDict
import torch, toy

class ZqxNet(torch.nn.Sequential):
    pass

def zqxbuild():
    return ZqxNet(OrderedDict((f"zqxlayer{n}", part) for n, part in enumerate(toy.build())))
"""


def zqxmethod(network, x, target):
    return x[:, int(target)]


def zqxbroken(network, x, target):
    raise ValueError("zqxerror for Mark Long")


def zqxtransform(path):
    return (hp.read_image(path) - 0.3) / 0.3


def write_data(root):
    random, rows = np.random.default_rng(0), []
    for home in ("zqximages", "zqxmasks"):
        (root / home).mkdir()
    for number in range(60):
        name, colour = f"zqxfile{number}.png", number % 3
        drawn = toy.draw(random, colour, random.uniform(0, 1.3))
        for home, array in zip(("zqximages", "zqxmasks"), drawn, strict=True):
            Image.fromarray(array).save(root / home / name)
        rows.append(
            {
                "zqximage": name,
                "zqxlabel": CLASSES[colour],
                "zqxpart": SPLITS[(0, 1, 1, 1, 1, 1, 1, 2, 2, 3)[number // 6]],
                "zqxpatient": f"zqxid{number % 57}",
                "zqxcolumn": f"zqxvalue{number % 2}",
                "fold": f"zqxfold{number % 2}",
            }
        )
    (root / "zqximages/zqxbad.png").write_text("no picture")
    table = pd.DataFrame([*rows, rows[7] | {"zqximage": "zqxbad.png"}])
    table.to_csv(root / "zqxlabels.csv", index=False)
    shares = random.dirichlet([1, 1, 1], len(table))
    for name in ("zqxfirst", "zqxsecond"):
        guesses = pd.DataFrame(shares := shares[::-1], columns=[f"prob_{c}" for c in CLASSES])
        guesses.assign(image=table["zqximage"]).to_csv(root / f"{name}.csv", index=False)
    (root / "zqxnet.py").write_text(NET)
    for name, push in (("zqxweights", 0), ("zqxother", 3)):
        parts = OrderedDict((f"zqxlayer{n}", part) for n, part in enumerate(toy.build()))
        parts["zqxlayer6"].bias.data[0] += push
        torch.save(torch.nn.Sequential(parts).state_dict(), root / f"{name}.pt")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    root = tmp_path_factory.mktemp(TOKEN)
    write_data(root)
    data = {"images": root / "zqximages", "image_column": "zqximage", "label_column": "zqxlabel"}
    data |= {"split_column": "zqxpart", "group": "zqxpatient", "columns": ["zqxcolumn"]}
    data |= {"split_role": [f"{SPLITS[2]}=test"], **QUIET}
    first, second = root / "zqxweights.pt", root / "zqxother.pt"
    model = {"model": f"{root}/zqxnet.py:zqxbuild", **toy.OPTIONS, "classes": CLASSES}
    model |= {"weights": first, "passes": 2, "dropout": 0.05, "mosaics_per_class": 2}

    def audit(name, **options):
        return hp.audit(root / "zqxlabels.csv", out=root / f"zqx{name}", **data, **options)

    whole = {"only": ["check", "evaluate", "explain", "focus", "uncertainty", "bias"]}
    whole |= {"method": ["gradcam", zqxmethod, zqxbroken], "masks": root / "zqxmasks"}
    whole |= {"layer": "zqxlayer3", "negative_class": CLASSES[2], "rule": ["rep", "otp"]}
    transformed = {"mean": None, "std": None, "transform": zqxtransform, "weights": second}
    runs = {
        "audit": audit("audit", **model, **whole),
        "transform": audit("b", **model | transformed, only=["evaluate", "uncertainty"]),
        "folds": audit(
            "c", **model | {"weights": [first, second]}, only="evaluate", split=SPLITS[1]
        ),
        "findings": audit("d", **model, output=CLASSES[:2], only=["evaluate", "explain"], limit=6),
        "finding": audit("e", **model, output=CLASSES[1], only="evaluate"),
        "check": audit("f"),
        "predictions": audit("g", only="evaluate", predictions=root / "zqxfirst.csv"),
        "other file": audit("h", only="evaluate", predictions=root / "zqxsecond.csv"),
    }
    for name, pair in {
        "models": ("audit", "transform"),
        "files": ("predictions", "other file"),
        "study": ("audit",),
    }.items():
        runs[name] = hp.compare([runs[one] for one in pair], out=root / f"zqx{name}", report=False)
    runs["review"] = hp.review(runs["audit"], max_error=0.4, out=root / "zqxreview", report=False)
    return runs


def shared(run, **options):
    page = run.write_report(no_images=True, **options).read_text("utf-8")
    return page + (run.path / "summary.md").read_text("utf-8")


@pytest.mark.parametrize(
    "kind",
    [
        *("audit", "transform", "folds", "findings", "finding", "check", "predictions"),
        *("models", "files", "study", "review"),
    ],
)
def test_no_token_is_on_the_page_or_in_its_summary(planted, kind):
    assert TOKEN in str(planted[kind].summary)
    page = shared(planted[kind])
    assert re.findall(rf".{{,60}}(?:{TOKEN}|Doe\b|Mark Long).{{,30}}", page, re.IGNORECASE) == []
    assert "withheld" not in page.partition("<nav")[0].replace("[withheld]", "")


@pytest.mark.parametrize("kind", ["findings", "predictions"])
def test_keeping_the_classes_keeps_nothing_else(planted, kind):
    page = shared(planted[kind], keep_class_names=True)
    assert CLASSES[0] in page
    assert TOKEN not in re.sub("|".join(CLASSES), "", page, flags=re.IGNORECASE).lower()


def test_folders_named_after_people_are_hidden_though_the_names_are_plain_words(tmp_path):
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


def test_what_was_guessed_is_told_without_names(tmp_path):
    data = toy.write(tmp_path / "images", 12)
    for old, new in zip(toy.CLASSES, CLASSES, strict=True):
        (data / old).rename(data / new)
    run = hp.audit(data, toy.build(), size=toy.SIZE, only="evaluate", out=tmp_path / "run", **QUIET)
    assert run.summary["model"]["guesses"]
    page = shared(run)
    assert TOKEN not in page.lower()
    assert not re.search(r"withheld|NAME\d", page.partition("<nav")[0])
