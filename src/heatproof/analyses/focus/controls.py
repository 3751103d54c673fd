"""Measuring each method's maps beside a control, on the same images: what faithfulness and
localisation share. A method of None stands for the control."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from heatproof.analyses.focus import by_class
from heatproof.analyses.focus.results import Lag, PairedLead
from heatproof.errors import MethodError
from heatproof.evidence import rounds
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.methods.protocol import Method
from heatproof.stats import mean_interval

# A method whose map costs more forwards than this is slow, and gets a balanced subset.
_SLOW_FORWARDS = 3
# The forwards that a slow method's maps may take.
_SLOW_BUDGET = {"quick": 600, "full": 4_000}
_FEWEST_IMAGES = 8


def is_slow(method: Method) -> bool:
    return method.forwards > _SLOW_FORWARDS


def most_images(bench: Bench, method: Method | None, cap: int | None) -> int | None:
    if method is None or not is_slow(method):
        return cap
    affordable = max(_FEWEST_IMAGES, int(_SLOW_BUDGET[bench.scope.preset] / method.forwards))
    return min(affordable, cap or affordable)


def forwards(bench: Bench, methods: Sequence[Method], cap: int | None, extra: int) -> float:
    """The cost of up to `cap` images, each with `extra` forwards besides its map."""
    return sum(
        min(len(bench.images), most_images(bench, method, cap) or math.inf)
        * (extra + (method.forwards if method else 0))
        for method in (None, *methods)
    )


def _theirs(rows: pd.DataFrame, control: pd.DataFrame, measure: str) -> pd.Series:
    return rows["id"].map(control.set_index("id")[measure])


def lagging(rows: pd.DataFrame, control: pd.DataFrame, measure: str) -> list[Lag]:
    return by_class.lagging_on_images(rows, rows[measure] - _theirs(rows, control, measure))


def lead(
    rows: pd.DataFrame, control: pd.DataFrame, measure: str, stopped_early: bool = False
) -> PairedLead:
    theirs = _theirs(rows, control, measure)
    gap = rounds.reported(mean_interval(rows[measure] - theirs, rows["unit"]), stopped_early)
    return PairedLead(rows[measure].mean(), theirs.mean(), gap.mean, gap.low, gap.high)


def with_control(
    analysis: str,
    methods: Sequence[Method],
    measure: Callable[[Method | None], dict[str, pd.DataFrame]],
    findings: Findings,
) -> dict[str, pd.DataFrame]:
    """The control's rows, then those of each method that works; or none, if none does."""
    tables = {}
    for method in methods:
        try:
            found = measure(method)
        except MethodError as error:
            findings.omit(analysis, f"{method.name}: {error}")
            continue
        for name, rows in found.items():
            if len(rows):
                tables[name] = rows
            else:
                findings.omit(analysis, f"{name}: no image could be measured.")
    if tables:
        tables = measure(None) | tables
        every = pd.concat(tables.values())
        working = ["unit", "class", "fall", "lead", "curves"]
        findings.tables[analysis] = every.drop(columns=working, errors="ignore")
    return tables
