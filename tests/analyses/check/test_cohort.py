"""The table of the cases and the flow of images, against counts that were planted."""

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import heatproof as hp
from heatproof.analyses.check.cohort import case_cells
from heatproof.analyses.check.flow import flow_cells, flow_of

REASONS = ["training", "no_split", "other_split", "no_label", "not_sampled", "no_prediction"]


def read(run, name):
    return pd.read_csv(run.path / f"paper/{name}.csv", keep_default_na=False)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.fixed_dictionaries(dict.fromkeys([*REASONS, "leaked", "lost"], st.integers(0, 4))))
def test_the_flow_adds_up_and_gives_back_each_reason(n):
    analysed = n["leaked"] + 1
    drawn_from = analysed + n["not_sampled"]
    rows = [("train", False)] * n["training"] + [(None, True)] * n["no_split"]
    rows += [("val", True)] * n["other_split"] + [("test", False)] * n["no_label"]
    rows += [("test", True)] * (drawn_from + n["no_prediction"])
    split = {"split": "test", "images": analysed, "leaked": n["leaked"]}
    split["sampled_from"] = drawn_from if n["not_sampled"] else 0
    usable = pd.DataFrame(rows, columns=["split", "labelled"])
    flow = flow_of(usable, {"unreadable": n["lost"]}, {"evaluate": {"splits": [split]}})
    assert [flow.left[reason] for reason in REASONS] == [n[reason] for reason in REASONS]
    remaining = len(rows) + n["lost"]
    for step, _, images in flow_cells(flow).to_numpy():
        if step == "Left out":
            remaining -= int(images)
        else:
            assert int(images) == remaining
    assert remaining == 1


def test_the_cases_have_patients_quartiles_shares_and_missing_values():
    ages = [str(age) for age in (30, 41, 52, 63, 74, 85, 20)]
    rows = pd.DataFrame(
        {
            "label": ["ill"] * 6 + ["All"] * 3 + [None],
            "split": ["test"] * 9 + ["train"],
            "group": [*"aabbcdeef", None],
            "column:age": [*ages, "90+", "NA", None],
            "column:sex": [*"FFFMMMFF", "", "M"],
        }
    )
    cells = case_cells(rows, is_number=False)
    assert list(cells)[3:] == ["All", "All (class)", "ill", "No label"]
    assert cells["Split"].unique().tolist() == ["train", "test"]
    test = cells[cells["Split"] == "test"].set_index(["Characteristic", "Value"])
    assert test.loc["Images", "n"].tolist()[1:] == ["9", "3", "6", "0"]
    assert test.loc["Patients", "n"].tolist()[1:] == ["6", "2", "4", "0"]
    low, middle, high = np.percentile([30, 41, 52, 63, 74, 85], [25, 50, 75])
    assert test.at[("age", "median (quartiles)"), "ill"] == f"{middle} ({low} to {high})"
    assert test.at[("age", "not a number"), "All"] == test.at[("age", "missing"), "All"]
    assert test["All"]["sex"].to_dict() == {
        "F": "5 (55.6%)",
        "M": "3 (33.3%)",
        "missing": "1 (11.1%)",
    }
    of_number = case_cells(rows.assign(label=[*"123456789", None]), is_number=True)
    assert list(of_number)[3:] == ["All"] and "5 (3 to 7)" in of_number["All"].tolist()


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    toy.write(root, 6)
    names = sorted(path.relative_to(root).as_posix() for path in root.glob("*/*.png"))
    splits = ["train", "train", "test", "test", "test", "test"] * 3
    table = pd.DataFrame({"image": names, "label": [n.split("/")[0] for n in names]})
    table = table.assign(split=splits, patient=range(18))
    table.loc[2, "patient"], table.loc[3, "label"], table.loc[4, "split"] = 0, "", ""
    (root / names[5]).write_bytes(b"no picture")
    table.to_csv(root / "labels.csv", index=False)
    return root / "labels.csv"


def test_an_audit_accounts_for_every_row_and_a_check_alone_keeps_that(labels, tmp_path):
    run = hp.audit(labels, toy.classifier(), out=tmp_path, only="evaluate", **toy.QUIET)
    counts = [18, 1, 17, 6, 1, 1, 9, 1, 8]
    assert read(run, "flow")["Images"].tolist() == counts
    assert run.summary["evaluate"]["splits"][0]["images"] == 9
    assert "Without a label: 1" in (tmp_path / "paper/flow.svg").read_text()
    images = read(run, "cases").query("Characteristic == 'Images'")
    assert dict(images[["Split", "All"]].to_numpy()) == {"train": 6, "test": 10, "no split": 1}
    again = hp.audit(labels, out=tmp_path, **toy.QUIET)
    assert again.summary["flow"] == run.summary["flow"]
    assert read(again, "flow")["Images"].tolist() == counts


def test_a_predictions_file_has_them_too(labels, tmp_path):
    table = pd.read_csv(labels).iloc[:-2]
    scores = pd.DataFrame({"image": table["image"], **dict.fromkeys(toy.CLASSES, 1 / 3)})
    scores.to_csv(tmp_path / "scores.csv", index=False)
    options = {"only": "evaluate", "predictions": tmp_path / "scores.csv", **toy.QUIET}
    run = hp.audit(labels, out=tmp_path / "run", **options)
    assert read(run, "flow")["Images"].tolist() == [18, 18, 6, 1, 1, 2, 8, 1, 7]
    assert run.summary["flow"]["left"]["no_prediction"] == 2
