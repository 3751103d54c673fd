"""The figures of the rating that a page quotes: each test's, for a method or for one class."""

from heatproof.analyses.focus.results import (
    FocusResults,
    Lag,
    MeanFocus,
    PairedLead,
    Randomised,
)
from heatproof.analyses.focus.verdict import IGNORES_WEIGHTS
from heatproof.evidence.mosaics.focus import CHANCE
from heatproof.report.quantity import Quantity
from heatproof.report.references import method_name
from heatproof.report.words import counted, known
from heatproof.stats import Estimate

# A method, and a class or None for all of them.
Subject = tuple[str, str | None]

BY_CHANCE = Quantity("chance", Estimate(CHANCE), "")
_MOST_ALIKE = Quantity("limit", Estimate(IGNORES_WEIGHTS), "")
_RANDOM_MAP = Quantity("random map", Estimate(0), "", "signed")


def named(subject: Subject) -> str:
    method, of = subject
    return method_name(method) if of is None else f"{method_name(method)} for {of}"


def focus(entry: MeanFocus) -> Quantity:
    return Quantity.of("Focus", vars(entry), counted(entry.mosaics, "mosaic"), baseline=BY_CHANCE)


def likeness(entry: Randomised) -> Quantity:
    values = {"mean": entry.rank_correlation, "low": entry.rank_low, "high": entry.rank_high}
    measure = "likeness under random weights"
    return Quantity.of(measure, values, counted(entry.mosaics, "mosaic"), baseline=_MOST_ALIKE)


def lead(entry: PairedLead | Lag, measure: str = "", sample: str = "") -> Quantity:
    return Quantity.of(measure, vars(entry), sample, "signed", _RANDOM_MAP, key="lead")


def _focus_of_class(lag: Lag) -> Quantity:
    ends = {"mean": lag.lead, "low": lag.low, "high": lag.high}
    values = {key: end + CHANCE for key, end in ends.items() if known(end)}
    return Quantity.of("Focus", values, f"the mosaics of {lag.class_}", baseline=BY_CHANCE)


def _overlap(auprc: PairedLead, sample: str) -> Quantity:
    control = Quantity.of("average mask", {"mean": auprc.control}, sample)
    measure = "overlap with the finding"
    return Quantity.of(measure, {"mean": auprc.mean}, sample, baseline=control)


def scores(found: FocusResults, test: str) -> dict[Subject, Quantity]:
    """Of each method in one of `TESTS`, followed by its classes that lag."""
    rows: dict[Subject, Quantity] = {}
    if test == "localisation":
        for masked in (found.localisation or [])[1:]:
            rows[masked.method, None] = _overlap(masked.auprc, counted(masked.images, "image"))
            for own in masked.lagging:
                rows[masked.method, own.class_] = _overlap(own.auprc, f"the images of {own.class_}")
    elif test == "faithfulness":
        measure = "lead in faithfulness"
        for curves in (found.faithfulness or [])[1:]:
            rows[curves.method, None] = lead(curves.gap, measure, counted(curves.images, "image"))
            for lag in curves.lagging:
                rows[curves.method, lag.class_] = lead(lag, measure, f"the images of {lag.class_}")
    elif test == "weights":
        rows = {(rating.method, None): likeness(rating.randomised) for rating in found.ranked}
    else:
        for rating in found.ranked:
            rows[rating.method, None] = focus(rating)
            rows |= {(rating.method, lag.class_): _focus_of_class(lag) for lag in rating.lagging}
    return rows
