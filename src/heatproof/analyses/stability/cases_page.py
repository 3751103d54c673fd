"""The case browser of an audit."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from heatproof.analyses.stability.answer_page import best_score, flips
from heatproof.analyses.stability.case_list import CaseList
from heatproof.analyses.stability.case_views import VIEWS, Case
from heatproof.analyses.stability.cases import by_need
from heatproof.analyses.stability.scores import DOUBT
from heatproof.analyses.stability.wording import shown_entry, variation
from heatproof.models.run.outputs import Decision
from heatproof.report.blocks import Browser, Section, Text
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES
from heatproof.report.words import sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLED = ["id", "configuration", "flag", "flipped", "conforms", *list(DOUBT)[1:]]


def section(source: Source) -> Section | None:
    if not source.summary.get("uncertainty"):
        return None
    entry = shown_entry(source.summary)
    text = sentences(
        "Every predicted image is here: the errors first, surest on top, then the doubtful ones.",
        flips(entry),
        len(source.summary["uncertainty"]) > 1 and f"The passes are those of {entry['method']}.",
        source.of_volumes and PLANES,
        _threshold(source)
        and f"The class turns at a probability of {_threshold(source):g}. The bars show the "
        "model's own probabilities; confidence is rescaled so that 0.5 is that threshold.",
    )
    browser = Browser(
        lambda budget: _list(source).contents(budget),
        lambda: _list(source).pages(),
        partial(_figures, source),
    )
    found = source.summary["uncertainty"][0]["errors_found"]
    ranking = [Text(best_score(found))] if found else []
    return Section("cases", "Cases", [Text(text), *ranking, browser])


def _case(source: Source, picture: str) -> Case:
    arrays, classes = source.pictures(f"uncertainty/{picture}"), source.summary["model"]["classes"]
    positive = source.manifest["settings"]["model"].get("threshold_for", 1)
    return Case(arrays, classes, Decision(threshold=_threshold(source), positive=positive))


def _threshold(source: Source) -> float | None:
    return source.manifest["settings"]["model"]["threshold"]


def _figures(source: Source) -> dict[str, Callable[[], "Figure"]]:
    def draw(picture: str, view: str) -> "Figure":
        return _case(source, picture).figure(view)

    return {
        f"{picture}-{view}": partial(draw, picture, view)
        for picture in source.table("cases")["picture"]
        for view in VIEWS
    }


def _rows(source: Source) -> pd.DataFrame:
    """Every predicted image: the errors, then the cases with stored passes, then the rest."""
    sampled = source.table("uncertainty", _SAMPLED)
    sampled = sampled[sampled["configuration"] == shown_entry(source.summary)["configuration"]]
    odds = source.table("predictions").columns.intersection(["log_odds"])
    rows = source.predictions(["id", "label", "predicted", "confidence", "split", *odds])
    rows = rows.merge(sampled.assign(sampled=True), on="id", how="left")
    rows = rows.merge(source.table("cases"), on="id", how="left")
    wrong = rows["label"].notna() & (rows["label"] != rows["predicted"])
    rows = by_need(rows.assign(later=~wrong, rule_error=rows["conforms"] == 0), wrong)
    rows["plain"] = rows["later"] & rows["picture"].isna() & rows["flipped"].ne(True)
    return rows.sort_values(["later", "plain"], kind="stable")


def _list(source: Source) -> CaseList:
    def stored(picture: str) -> dict[str, Any]:
        passes = _case(source, picture).for_browser() | {"name": picture}
        return {"image": passes["image"], "methods": {}, "passes": passes}

    entry, verdict = shown_entry(source.summary), source.summary.get("verdict") or {}
    settings = {"method": entry["method"], "variation": variation(entry)}
    return CaseList(source, _rows(source), stored, settings | {"trusted": verdict.get("trusted")})
