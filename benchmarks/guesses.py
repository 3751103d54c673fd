"""Is a model audited with the preprocessing that it was trained with, when nobody says which?

    HEATPROOF_DATA=folder python benchmarks/guesses.py [--cache FOLDER] [tuning] [fresh] [resnet]

Each network is audited twice: with no preprocessing given, and with the right one. Its own AUROC
comes from the code that trained it. Forwards are counted by a hook, until the check returns.
"""

import argparse
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from guesses_models import FRESH, RESNET, TUNING, classes, rows, trained
from sklearn.metrics import roc_auc_score

import heatproof as hp
from heatproof.api.reporting import page_of
from heatproof.session import with_models

GROUPS = {"tuning": TUNING, "fresh": FRESH, "resnet": [RESNET]}
HARM = 0.02
# A data set's own mean and deviation are estimated, so they count as found within this.
NEAR = 0.03


def audited(module, labels, **options):
    """The run, or None where it asked, and the images that the check sent through the module."""
    seen, check = [], with_models.check_guesses

    def counted(*arguments):
        with module.register_forward_pre_hook(lambda _, given: seen.append(len(given[0]))):
            return check(*arguments)

    out = tempfile.mkdtemp(dir=labels.parent)
    quiet = {"report": False, "progress": False}
    try:
        with patch.object(with_models, "check_guesses", counted):
            run = hp.audit(
                labels, module, only="evaluate", split="val", out=out, **quiet, **options
            )
    except hp.HeatproofError as error:
        if "?" not in str(error):
            raise
        run = None
    return run, sum(seen)


def right_options(setup, levels):
    options = {"size": setup.size, "preprocess": setup.framing}
    options |= {"mean": levels[0], "std": levels[1]} if levels else {"z_score": True}
    return options | ({"channel_order": "bgr"} if setup.colours == "bgr" else {})


def is_own(run, setup, levels):
    used = run.summary["model"]["guesses"]["flags"]
    settings = json.loads((run.path / "manifest.json").read_text())["settings"]["model"]
    framed = (settings["size"], settings["mode"]) == ([setup.size] * 2, setup.framing)
    if not framed or ("bgr" in used) != (setup.colours == "bgr"):
        return False
    if not levels or "--z-score" in used:
        return not levels and "--z-score" in used
    mean, std = (np.array(settings[name]) for name in ("mean", "std"))
    tolerance = NEAR if setup.levels == "own" else 1e-4
    return np.allclose(mean, levels[0], 0, tolerance) and np.allclose(std, levels[1], tolerance * 4)


def own_auroc(setup, answers):
    truth = rows(setup.data).query("split == 'val'")["label"]
    names = classes(setup.data)
    return np.mean([roc_auc_score(truth == name, answers[:, at]) for at, name in enumerate(names)])


def audited_auroc(run):
    figures = run.table("performance").query("split == 'val' and metric == 'auroc'")
    figures = figures[figures["column"].isna()]
    return figures.loc[figures["class"].isin(run.summary["model"]["classes"]), "estimate"].mean()


def status(run):
    """Of the first screen's answer on the preprocessing."""
    answers = page_of(run.summary).first_screen(run.summary)
    return next((one.status for one in answers if "prepared" in one.topic), None)


def measure(setup, cache):
    module, levels, answers = trained(setup, cache)
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.csv")
        rows(setup.data).to_csv(labels, index=False)
        run, forwards = audited(module, labels)
        told, more = audited(module, labels, limit=8, **right_options(setup, levels))
        row = {"network": setup.name, "forwards": max(forwards, more), "asked": run is None}
        row["complaint"] = told is None or status(told) in ("warning", "serious")
        if run is None:
            return row | {"own": False, "silent_harm": False}
        gap = audited_auroc(run) - own_auroc(setup, answers.numpy())
        warned = status(run) in ("warning", "serious")
        row |= {"own": is_own(run, setup, levels), "auroc_gap": round(gap, 3), "warned": warned}
        row["silent_harm"] = abs(gap) > HARM and not warned
        return row | {"used": "" if row["own"] else run.summary["model"]["guesses"]["flags"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "guesses"))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for group in arguments.groups:
        measured = []
        for setup in GROUPS[group]:
            measured.append(measure(setup, arguments.cache))
            print(*(f"{key}={value}" for key, value in measured[-1].items()), flush=True)
        table = pd.DataFrame(measured)
        print(
            f"{group}: {table['own'].sum()} of {len(table)} audited with their own; "
            f"{table['asked'].sum()} asked; {table['silent_harm'].sum()} off by over {HARM} in "
            f"AUROC with no warning; {table['complaint'].sum()} complaints of the right one; "
            f"at most {table['forwards'].max()} forwards",
            flush=True,
        )


if __name__ == "__main__":
    main()
