"""Attributes from a predictions file alone: CheXNet's 14 findings in 22,433 X-rays."""

import shutil
import time

import numpy as np
import pandas as pd
from real_cases import data_folder
from real_scores import names_of
from running import print_table

import heatproof as hp

DATA = "chest-xray"
_RANDOM_COLUMNS = 20


def _confirmed(labels, out):
    """The pairs of a finding and a column."""
    options = {"only": "evaluate", "output": "all", "report": False, "progress": False}
    predictions = data_folder(DATA) / "test-set/chexnet_preds.csv"
    run = hp.audit(labels, predictions=predictions, out=out, **options)
    confirmed = [row for row in run.summary["shortcuts"] or () if row["confirmed"]]
    return {(row["target"], name) for row in confirmed for name in names_of(row)}


def _with_random_columns(labels):
    """Numbers, and two to six values. Every other column is the same throughout a patient."""
    random, patients = np.random.default_rng(0), pd.factorize(labels["Patient ID"])[0]
    columns = {}
    for number in range(_RANDOM_COLUMNS):
        values = random.choice(list("abcdef")[: 2 + number % 5], len(labels))
        values = random.normal(size=len(labels)).round(2) if number % 4 < 2 else values
        columns[f"random {number}"] = values[patients] if number % 2 else values
    return labels.assign(**columns)


def chexnet(runs):
    folder, labels = runs / "chexnet", data_folder(DATA) / "test-set/Data_Entry_2017_v2020.csv"
    shutil.rmtree(folder, ignore_errors=True)
    start = time.perf_counter()
    found = _confirmed(labels, folder / "run")
    seconds = time.perf_counter() - start
    _with_random_columns(pd.read_csv(labels)).to_csv(folder / "random.csv", index=False)
    by_chance = _confirmed(folder / "random.csv", folder / "random")
    return {
        "Edema and view": ("Edema", "View Position") in found,
        "Hernia and sex": ("Hernia", "Patient Gender") in found,
        "random columns confirmed": sum(name.startswith("random") for _, name in by_chance),
        "seconds": round(seconds),
    }


def print_chexnet(row):
    figures = {name: value for name, value in row.items() if name not in ("case", "settings")}
    print_table(["CheXNet", *figures], [["14 findings", *figures.values()]])
