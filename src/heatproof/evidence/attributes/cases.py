"""The cases of a model's bench, and the attributes that its data declares."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled, learnt_from
from heatproof.evidence.attributes.columns import column_attributes
from heatproof.evidence.attributes.files import file_attributes
from heatproof.evidence.attributes.ordered import GradedCases, NumberCases
from heatproof.evidence.attributes.results import NotTried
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


def declared_attributes(bench: Bench, cases: Cases) -> list[Attribute | NotTried]:
    """The label file's columns and the files' facts. A column keeps a name that both have."""
    known = bench.model.details
    outputs = known.outputs if known.output is not None else ()
    columns = column_attributes(bench.corpus.data, cases, outputs)
    taken = {one.name for one in columns if isinstance(one, Attribute)}
    facts = file_attributes(bench.corpus.index)
    return [*columns, *(replace(a, name=f"file {a.name}") if a.name in taken else a for a in facts)]


def cases_of(bench: Bench) -> Cases:
    """Those of the headline figure: the chosen images, less any that training has seen."""
    rows = bench.predictions[bench.predictions["truth"] >= 0]
    rows = rows[rows["leak"].isna()] if rows["leak"].isna().any() else rows
    listed, task = listed_images(bench).query("truth >= 0"), bench.model.task
    if not task.has_classes:
        listed = listed.assign(truth=listed["label"].map(bench.model.true_values))
        return NumberCases.of(rows.assign(truth=rows["true_value"]), listed, rows["value"])
    if task.kind == "grades":
        return GradedCases.of(rows, listed, task.classes, rows["value"], rows["predicted"])
    places = np.arange(len(task.classes))
    odds = bench.stacked(rows, "log_odds") if len(rows) else np.empty((0, len(places)))
    return Cases(
        Labelled.of(rows, rows[["truth"]].to_numpy() == places),
        bench.network.decision.own_log_odds(odds).astype(float),
        rows[["predicted"]].to_numpy() == places,
        task.classes,
        True,
        task.positive,
        *learnt_from(listed, listed[["truth"]].to_numpy() == places),
    )
