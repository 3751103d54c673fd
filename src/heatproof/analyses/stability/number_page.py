"""The case browser of a model that predicts a number."""

from functools import partial

import numpy as np

from heatproof.analyses.stability.results import Configuration
from heatproof.evidence.case_list import CaseList, case_browser
from heatproof.report.blocks import Section, Text
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES, SIGNS
from heatproof.report.words import sentences

_SCORES = {
    "error": ("absolute error", 1),
    "value_spread": ("prediction's SD", 1),
    "map_correlation": ("map correlation", -1),
    "spread": ("map spread", 1),
}


def cases(source: Source, entry: Configuration) -> Section:
    text = sentences(
        "Every predicted image is here. Of those with a label, the largest errors come first.",
        source.of_volumes and PLANES,
    )
    return Section(
        "cases", "Cases", [Text(text), case_browser(partial(_list, source, entry), dict)]
    )


def _rounded(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _list(source: Source, entry: Configuration) -> CaseList:
    sampled = source.table("uncertainty", ["id", "configuration", *list(_SCORES)[1:]])
    sampled = sampled[sampled["configuration"] == entry.configuration].assign(sampled=True)
    rows = source.predictions(["id", "label", "predicted", "split"])
    rows = rows.merge(sampled, on="id", how="left")
    rows["error"] = (rows["predicted"] - rows["label"]).abs()
    rows = rows.sort_values(["error", "value_spread"], ascending=False, kind="stable")
    # An exact age or weight could tell who a case is.
    spell = partial(_rounded, digits=2 if source.no_images else 5)
    for name in ("label", "predicted"):
        rows[name] = rows[name].map(spell, na_action="ignore").astype(object)
    settings = {"method": entry.method, "variation": entry.variation}
    # No case of a number has stored passes.
    return CaseList(
        source, rows, lambda _: {}, settings | {"number": True, "signs": SIGNS}, _SCORES
    )
