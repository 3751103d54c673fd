"""Holds a repair against its case's hidden truth, and prints the tables of many."""

from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd
from real_models import INVERSE_PENALTY, embeddings_of
from real_scores import within_classes
from running import print_table
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import heatproof as hp
from heatproof.repairing.results import NETWORK

GONE, STILL_PULLS, ENOUGH = 0.08, 0.62, 50
FIGURES = "worst", "pull", "auroc"


def _truth(case):
    return pd.read_csv(case.folder / "truth.csv")


def _figures(case, rows, log_odds):
    """On the held-out rows: the worst cell's accuracy, the pull, and the AUROC within groups."""
    rows = rows.assign(score=log_odds, ill=rows["label"] == case.bias.classes[1])
    rows = rows.query("split == 'val'")
    right = ((rows["score"] > 0) == rows["ill"]).groupby([rows["ill"], rows["attribute"]])
    turned = rows.assign(label=rows["attribute"], attribute=rows["ill"])
    return {
        "worst": float(right.mean().min()),
        "pull": within_classes(rows, rows["score"]),
        "auroc": within_classes(turned, rows["score"]),
        "smallest cell": int(right.size().min()) if right.ngroups == 4 else 0,
    }


def _reweighted(rows, embeddings, positive):
    """Plain feature reweighting: the probes' own recipe, with every true cell weighed equally."""
    train = rows.query("dealt and split == 'train'")
    weights = 1 / train.groupby(["label", "attribute"])["image"].transform("size")
    x = StandardScaler().fit(embeddings[train.index]).transform(embeddings)
    head = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000)
    head.fit(x[train.index], train["label"] == positive, weights / weights.mean())
    return head.decision_function(x)


def yardsticks(case):
    rows, embeddings = _truth(case), np.load(case.folder / "embeddings.npy")
    scores = {
        "before": rows["probability"] - 0.5,
        "reweighted": _reweighted(rows, embeddings, case.bias.classes[1]),
    }
    twin = replace(case, bias_name=case.bias_name.removesuffix("-reversed"), role="twin")
    if (twin.folder / "truth.csv").exists():
        scores["twin"] = _truth(twin)["probability"] - 0.5
    return {name: _figures(case, rows, own) for name, own in scores.items()}


def judged(case, is_inferred, repair, device):
    """From the weights that it wrote. The stored embeddings serve if only the head differs."""
    rows, model = _truth(case), hp.load_model(case.model)
    embeddings, old = np.load(case.folder / "embeddings.npy"), model.module.state_dict()
    new = load_file(repair["weights"]) if repair["weights"] else old
    if not all(new[key].equal(old[key]) for key in old if not key.startswith("fc.")):
        model.module.load_state_dict(new)
        embeddings = embeddings_of(model, case.bias.data, list(rows["image"]), device)
    logits = embeddings @ new["fc.weight"].numpy().T + new["fc.bias"].numpy()
    side = model.classes.index(case.bias.classes[1])
    attributes = {one["before"]["attribute"]: one for one in repair["attributes"]}
    own = [one for name, one in attributes.items() if is_inferred or name == case.bias.column]
    return {
        "after": _figures(case, rows, logits[:, side] - logits[:, 1 - side]),
        "cure": repair["cure"],
        "repaired": repair["repaired"],
        "own verdict": own[0]["repaired"] if own else None,
        "verdicts": {
            name: [one["repaired"], *one["failed"], *filter(None, [one["doubt"]])]
            for name, one in attributes.items()
        },
    }


def _is_gone(figures):
    return abs(figures["pull"] - 0.5) <= GONE


def _line(row):
    def three(name):
        return " / ".join(f"{row[name][key]:.2f}" for key in FIGURES) if name in row else ""

    verdicts = [" ".join(map(str, [name, *one])) for name, one in row.get("verdicts", {}).items()]
    cure = row.get("cure") or ("refused" if "refused" in row else "left alone")
    cure += " (network kept out)" if row.get("network kept out") else ""
    figures = map(three, ("before", "after", "reweighted", "twin"))
    return [row["case"] + " *" * row["aside"], *figures, cure, ", ".join(verdicts)]


def _means(title, rows):
    for name in ("after", "reweighted", "twin"):
        if own := [row for row in rows if name in row]:
            gain, change = (
                np.mean([row[name][key] - row["before"][key] for row in own])
                for key in ("worst", "auroc")
            )
            gone = sum(_is_gone(row[name]) for row in own)
            label = "repair" if name == "after" else name
            yield [title, label, len(own), f"{gain:+.3f}", gone, f"{change:+.3f}"]


def _print_biased(rows, column):
    """`column` has the cases whose column the audit confirmed."""
    named = [row for row in rows if row["case"] in column]
    groups = {
        "column confirmed": named,
        "of these, tuned on": [row for row in named if not row["aside"]],
        "of these, set aside": [row for row in named if row["aside"]],
        "not confirmed": [row for row in rows if row not in named],
        "all": rows,
    }
    header = ["biased models", "by", "count", "worst cell", f"pull within {GONE}", "AUROC within"]
    print_table(header, (line for group in groups.items() for line in _means(*group)))


def _print_verdicts(rows):
    cured = [row for row in rows if row.get("cure")]
    pulling = [row for row in cured if row["after"]["pull"] > STILL_PULLS]
    gone = [r for r in cured if _is_gone(r["after"]) and r["after"]["smallest cell"] >= ENOUGH]
    groups = {f"pull over {STILL_PULLS}": pulling, f"pull gone, {ENOUGH} cases a cell": gone}
    print_table(
        ["new weights", "count", "called repaired", "its own attribute called repaired"],
        (
            [
                name,
                len(own),
                *(sum(r[key] is True for r in own) for key in ("repaired", "own verdict")),
            ]
            for name, own in groups.items()
        ),
    )


def print_repairs(rows):
    print("Figures are: worst cell / pull / AUROC within groups. A star marks a case set aside.\n")
    column = {row["case"] for row in rows if row["way"] == "column" and row["confirmed"]}
    for way in dict.fromkeys(row["way"] for row in rows):
        own = sorted((r for r in rows if r["way"] == way), key=lambda r: (r["role"], r["case"]))
        print(f"The attribute from: {way}\n")
        header = ["case", "before", "after", "reweighted", "even twin", "cure", "repaired"]
        print_table(header, map(_line, own))
        _print_biased([row for row in own if row["role"] == "biased"], column)
        _print_verdicts(own)
    heads = [row for row in rows if row.get("cure") not in (None, NETWORK)]
    most = {
        "forwards an image": [row["forwards"] / row["images"] for row in heads],
        "CPU seconds for the head": [row["head seconds"] for row in heads],
        "CPU seconds in all": [row["seconds"] for row in heads],
    }
    print_table(["a head's repair", "at most"], ([k, max(v, default=nan)] for k, v in most.items()))
