"""For a journal reviewer: the four usual tests of a heatmap, and performance within groups."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from heatproof.analyses.comparison.maps_page import map_likeness
from heatproof.analyses.focus.quantities import focus, lead, likeness, scores
from heatproof.analyses.focus.results import FocusResults
from heatproof.analyses.stability import judging
from heatproof.analyses.stability.results import StabilityResults
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.wording import by_harm, figure, named, on_other_split, standing
from heatproof.evidence.variations import change
from heatproof.files import typed
from heatproof.report.blocks import Block, Fold, Section, Text, table
from heatproof.report.page import why_not
from heatproof.report.questions import PAPER
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    known,
    listed,
    number,
    sentences,
    whole,
)

LOCALISATION = "localisation"
WEIGHTS = "dependence on the weights"
STABILITY = "stability"
AGREEMENT = "agreement between models"

_Result = tuple[str, str, Any, str]


def reviewer_table(summary: Entry) -> pd.DataFrame:
    """A row for each criterion and method. Where `tested` is False, `result` says why."""
    found: dict[tuple[str, str], tuple[float, str]] = {}
    for criterion, method, value, text in _results(summary):
        if known(value):
            found.setdefault((criterion, method), (value, text))
    named = (summary.get(key) or [] for key in ("focus", "uncertainty", "explain"))
    methods = dict.fromkeys(entry["method"] for entries in named for entry in entries)
    methods |= dict.fromkeys(method for _, method in found)
    rows = []
    for criterion, reason in _reasons(summary).items():
        for method in methods or ["any"]:
            value, text = found.get((criterion, method), (float("nan"), f"Not tested: {reason}"))
            rows.append((criterion, method, known(value), value, text))
    return pd.DataFrame(rows, columns=["criterion", "method", "tested", "value", "result"])


def _reasons(summary: Entry) -> dict[str, str]:
    def reason(analysis: str, for_this_method: str) -> str:
        if summary["kind"] != "audit":
            return "see the report of the audit itself."
        return for_this_method if summary.get(analysis) else why_not(summary, analysis)

    second = "audit a second model on the same data, then run `heatproof compare` on both."
    return {
        LOCALISATION: reason("localisation", "this method has no result on the masks."),
        WEIGHTS: reason("focus", "this method has no maps with random weights."),
        STABILITY: reason("uncertainty", "run `heatproof uncertainty` with this --method."),
        AGREEMENT: why_not(summary, "maps") if summary.get("models") else second,
    }


def _results(summary: Entry) -> Iterator[_Result]:
    if maps := (summary.get("models") or {}).get("maps"):
        yield AGREEMENT, maps["method"], maps["correlation"], map_likeness(maps)
    found = typed(FocusResults, summary)
    overlaps = scores(found, "localisation")
    for masks in (found.localisation or [])[1:]:
        overlap = overlaps[masks.method, None]
        text = sentences(
            f"By pixel AUPRC, {overlap:full}; lead {lead(masks.auprc):interval}.",
            *(
                f"For {lag.class_} alone: {overlaps[masks.method, lag.class_]}; "
                f"lead {lead(lag.auprc):interval}."
                for lag in masks.lagging
            ),
        )
        yield LOCALISATION, masks.method, overlap.estimate.mean, text
    for rating in found.focus or []:
        alike = likeness(rating.randomised)
        text = (
            f"By rank correlation, {alike:full}. "
            f"Focus goes from {focus(rating)} to {focus(rating.randomised)}."
        )
        yield WEIGHTS, rating.method, alike.estimate.mean, text
    entries = stable.stability if (stable := StabilityResults.of(summary)) else []
    # The first result of a method is the one that is kept, so its weakest goes first.
    for one in sorted(entries, key=lambda one: one.map_correlation or 0):
        text = capital(f"{judging.likeness(one):full}, when {change(one.source)}.")
        criterion = AGREEMENT if one.source == "weights" else STABILITY
        yield criterion, one.method, one.map_correlation, text


def for_reviewers(source: Source) -> Section | None:
    blocks = [*_heatmap_tests(source.summary), *_attribute_tests(source.summary)]
    return Section(PAPER, [Fold("For reviewers", blocks)]) if blocks else None


def _attribute_tests(summary: Entry) -> list[Block]:
    """Those that the model follows, or may."""
    rows = [row for row in by_harm(attribute_rows(summary)) if row.verdict != "not_followed"]
    cells = (
        [
            named(row),
            row.target,
            standing(row),
            whole(row.images),
            number(row.auroc, 3),
            figure(row, "auroc_within"),
            figure(row, "auroc_alone"),
        ]
        for row in rows
    )
    columns = ["Attribute", "For", "Result", "Images", "AUROC", "Within groups", "Attribute alone"]
    text = "Does performance hold between images of one site, device or other group?"
    note = (
        "Within groups, AUROC counts only pairs of images that share the attribute's value. Alone, "
        "the attribute takes the model's place."
    )
    note = sentences(on_other_split(summary), note)
    return [Text(text), table(columns, cells, note, words=3)] if rows else []


def _heatmap_tests(summary: Entry) -> list[Block]:
    tests = reviewer_table(summary)
    if not tests["tested"].any():
        return []
    # Methods that went untested for one reason share a row.
    rows = (
        [capital(criterion), listed(map(method_name, same["method"]), 20), result]
        for (criterion, result), same in tests.groupby(["criterion", "result"], sort=False)
    )
    text = "The four tests that are commonly asked of a heatmap in a paper."
    results = table(["Test", "Method", "Result"], rows, words=3, most=100)
    return [Text(text), results]
