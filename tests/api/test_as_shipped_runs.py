"""What a run adds to the readers of tests/data/test_as_shipped.py."""

import numpy as np
import pandas as pd
import toy
from time_savers import no_guesses  # noqa: F401
from toy import QUIET

import heatproof as hp


def test_other_columns_redo_only_what_rests_on_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = sorted(path.relative_to(tmp_path) for path in toy.write(tmp_path, 2).glob("*/*.png"))
    labels = [name.parent.name for name in names]
    pd.DataFrame({"image": names, "label": labels, "site": list("AAAABB")}).to_csv("l.csv")
    options = {"only": ["check", "explain"], **QUIET}
    first = hp.audit("l.csv", toy.classifier(), **options)
    records = {path: path.stat().st_mtime_ns for path in first.path.glob("parts/*/*")}
    again = hp.audit("l.csv", toy.classifier(), columns=["site"], **options)
    assert again.path == first.path and records
    slices = again.summary["classification"]["slices"]
    assert {own["value"]: own["images"] for own in slices} == {"A": 4, "B": 2}
    without = hp.audit("l.csv", only="check", out=first.path, **QUIET).summary
    assert without["explain"] and without["classification"]
    assert records == {path: path.stat().st_mtime_ns for path in first.path.glob("parts/*/*")}


def test_an_archives_volumes_need_no_size_and_its_findings_take_the_models_names(tmp_path):
    random = np.random.default_rng(0)
    np.savez(tmp_path / "v.npz", test_images=random.random((2, 17, 18, 19)), test_labels=[0, 1])
    index = hp.audit(tmp_path / "v.npz", out=tmp_path / "volumes", **QUIET).table("index")
    assert list(index["depth"]) == [17, 17]
    colours = [0, 1, 2, 1]
    images = [toy.draw(random, colour)[0] for colour in colours]
    np.savez(tmp_path / "f.npz", test_images=images, test_labels=np.eye(3)[colours])
    options = {"only": "explain", "out": tmp_path / "findings", **QUIET}
    run = hp.audit(tmp_path / "f.npz", toy.classifier(output="green"), **options)
    assert list(run.table("index")["label"]) == ["not green", "green"] * 2
