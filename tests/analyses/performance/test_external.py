"""An audit says how an external split differs from the internal one."""

import numpy as np
import pandas as pd
import torch
from PIL import Image
from time_savers import no_charts, no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp


def test_a_brighter_external_split_is_told_from_a_second_internal_one(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"split": np.repeat(["external_val", "val", "test"], 40)})
    external = rows["split"] == "external_val"
    rows = rows.assign(
        image=[f"{at}.png" for at in rows.index],
        label=np.resize(["ill", "well"], len(rows)),
        site=np.where(external, "Linz", "Graz"),
    )
    for name, bright in zip(rows["image"], external, strict=True):
        pixels = random.integers(0, 120, (16, 16), np.uint8) + np.uint8(100 if bright else 0)
        Image.fromarray(pixels).save(tmp_path / name)
    rows.to_csv(tmp_path / "labels.csv", index=False)
    torch.manual_seed(0)
    pool = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), *pool, torch.nn.Linear(4, 2))
    model = hp.Classifier(module, classes=["ill", "well"], size=16)
    options = QUIET | {"out": tmp_path / "run", "report": True}
    run = hp.audit(tmp_path / "labels.csv", model, only="evaluate", **options)

    found = {tuple(one["splits"]): one["shift"] for one in run.summary["evaluate"]["shifts"]}
    assert found["val", "test"]["verdict"] == "alike"
    shift = found["val", "external_val"]
    assert shift["verdict"] == "shifted" and shift["probe"]["mean"] == 1
    assert [shift["contrasts"][0][key] for key in ("attribute", "values")] == ["site", ["Linz"]]
    with np.load(run.path / "pictures/evaluate/shift-1.npz") as pictures:
        assert [pictures[str(at)].mean() > 110 for at in range(10)] == [False] * 5 + [True] * 5
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "site: Linz" in page and "The most typical external_val images" in page
