import shutil

import pandas as pd
import pytest
import torch
import toy
from time_savers import no_charts, no_curves, no_guesses, no_near_copies  # noqa: F401
from toy import QUIET

import heatproof as hp
from heatproof.cli.main import main


def localised(tmp_path, labels):
    """Each red image has a box of 8 x 8 under the first label, and of 16 x 16 under the others."""
    data = toy.write(tmp_path / "data", 3)
    rows = [
        (f"red/0-00{number}.png", label, 0, 0, *[16 if place else 8] * 2)
        for number in range(3)
        for place, label in enumerate(labels)
    ]
    columns = ["image", "label", "x", "y", "width", "height"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "boxes.csv", index=False)
    options = {"only": "focus", "masks": tmp_path / "boxes.csv", "mosaics_per_class": 1, **QUIET}
    summary = hp.audit(data, toy.classifier(), out=tmp_path / "run", **options).summary
    share = summary["localisation"] and summary["localisation"][0]["mask_share"]
    return share, [entry["path"] for entry in summary["skipped"]]


@pytest.mark.parametrize(
    ("labels", "share", "listed"),
    [
        (["Red", "green"], 1 / 16, []),
        (["red", "mauve"], 1 / 16, ["boxes labelled mauve"]),
        (["lesion"], 1 / 16, []),
        (["1"], 1 / 16, []),
        (["green"], None, []),
    ],
)
def test_only_the_boxes_of_the_class_explained_count(tmp_path, labels, share, listed):
    assert localised(tmp_path, labels) == (share, listed)


def test_outputs_that_share_a_name_are_three_classes(tmp_path):
    data = toy.write(tmp_path / "data", 2)
    for index, name in enumerate(toy.CLASSES):
        (data / name).rename(data / str(index))
    model = toy.classifier(classes=["crane", "dog", "crane"])
    run = hp.audit(data, model, out=tmp_path / "run", only="explain", **QUIET)
    assert run.table("classes")["class"].tolist() == ["crane (0)", "dog", "crane (2)"]
    assert run.summary["classification"]["accuracy"] == 1
    with pytest.raises(hp.HeatproofError, match=r"\(0, 2\)"):
        hp.audit(data, model, out=tmp_path / "other", only="explain", target="crane", **QUIET)


def fourteen_outputs():
    layers = [torch.nn.Conv2d(3, 4, 16, 16), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1)]
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(4, 14))


def test_the_chest_x_rays_boxes_are_read_as_shipped(real_data, tmp_path):
    folder = real_data / "chest-xray"
    names = [name[5:] for name in pd.read_csv(folder / "chexnet_preds.csv", nrows=0).columns[1:]]
    labels = pd.read_csv(folder / "Data_Entry_2017_v2020.csv")
    boxes = pd.read_csv(folder / "BBox_List_2017.csv")
    some = labels[labels["Image Index"].isin(boxes["Image Index"]) | (labels.index < 20)]
    (images := tmp_path / "images").mkdir()
    for name in some["Image Index"]:
        shutil.copy(folder / "images" / name, images)
    some.to_csv(tmp_path / "some.csv", index=False)
    words = ["focus", tmp_path / "some.csv", "--images", images]
    words += ["--model", f"{__file__}:fourteen_outputs", "--classes", ",".join(names)]
    words += ["--size", 64, "--output", "Cardiomegaly", "--mosaics-per-class", 1]
    words += ["--masks", folder / "BBox_List_2017.csv", "--out", tmp_path / "run"]
    assert main(list(map(str, words))) == 2
    assert main([*map(str, words), "--box-size", "1024"]) == 0
    run = hp.open_run(tmp_path / "run")
    boxes = boxes.query("`Finding Label` == 'Cardiomegaly'")
    shares = run.table("localisation").query("method == 'gradcam'").set_index("id")["mask_share"]
    expected = (boxes["w"] * boxes["h]"] / 1024**2).set_axis(boxes["Image Index"])
    assert shares.to_dict() == pytest.approx(expected.to_dict(), abs=0.015)
    assert [entry["path"] for entry in run.summary["skipped"]] == ["boxes labelled Infiltrate"]
