"""Scores that follow an attribute, and scores that do not."""

import numpy as np
import pandas as pd

import heatproof as hp
from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled

COUNT = 400
COLUMN, OURS, THEIRS = "zq site <b>&", r"zqone $\x$ <i>", "zqtwo_*|"
RANDOM = np.random.default_rng(0)
IDS = [f"{number}.png" for number in range(COUNT)]
ILL = np.arange(COUNT) % 2 == 1
# In 85% of the ill, and in 15% of the well.
LINKED = ILL ^ (np.arange(COUNT) // 2 % 20 < 3)
SOUND = 1.5 * (ILL - 0.5) + RANDOM.normal(size=COUNT)
BIASED = SOUND + 3 * (LINKED - 0.5)


def evaluate(root, columns, chances, labels=None, **options):
    labels = np.where(ILL, "ill", "healthy") if labels is None else labels
    pd.DataFrame({"image": IDS, "label": labels, **columns}).to_csv(root / "l.csv", index=False)
    pd.DataFrame({"image": IDS, **chances}).to_csv(root / "p.csv", index=False)
    options |= {"out": root / "run", "report": False, "progress": False}
    return hp.audit(root / "l.csv", only="evaluate", predictions=root / "p.csv", **options)


def cases(odds):
    rows = Labelled(pd.Index(IDS), np.arange(COUNT), np.c_[~ILL, ILL].astype(float))
    both = np.c_[-odds, odds]
    return Cases(rows, both, both > 0, ("healthy", "ill"), True, 1, rows, False)


def attribute(name, values, origin="column"):
    return Attribute(name, origin, pd.Series(np.where(values, "a", "b"), IDS))
