"""The cases of a model's bench, and the attributes that its data declares."""

import numpy as np
import pandas as pd

from heatproof.data.splits import TRAIN
from heatproof.evidence.attributes.attribute import Cases, Labelled
from heatproof.evidence.bench import Bench


def listed_images(bench: Bench) -> pd.DataFrame:
    """Every image that the data lists, read or not: its id, split, unit and truth (or -1)."""
    items = bench.corpus.selection.items.values()
    names = ("id", "label", "split", "group")
    rows = pd.DataFrame({name: [getattr(item, name) for item in items] for name in names})
    units = rows["id"].map(bench.everything.set_index("id")["unit"])
    return rows.assign(
        unit=units.astype(object).fillna(rows["group"]).fillna(rows["id"]),
        truth=rows["label"].map(bench.model.truths).fillna(-1).astype(int),
    )


def cases_of(bench: Bench) -> Cases:
    """Those of the headline figure: the chosen images, less any that training has seen."""
    rows = bench.predictions[bench.predictions["truth"] >= 0]
    rows = rows[rows["leak"].isna()] if rows["leak"].isna().any() else rows
    listed = listed_images(bench).query("truth >= 0")
    trained = listed[listed["split"] == TRAIN]
    learnt, task = trained if len(trained) else listed, bench.model.task
    places = np.arange(len(task.classes))
    odds = bench.stacked(rows, "log_odds") if len(rows) else np.empty((0, len(places)))
    return Cases(
        Labelled.of(rows, rows[["truth"]].to_numpy() == places),
        bench.network.decision.own_log_odds(odds).astype(float),
        rows[["predicted"]].to_numpy() == places,
        task.classes,
        True,
        task.positive,
        Labelled.of(learnt, learnt[["truth"]].to_numpy() == places),
        len(trained) > 0,
    )
