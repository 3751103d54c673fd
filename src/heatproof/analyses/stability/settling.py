"""Ending the dropout sample early, where shifts have already given the answers."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from heatproof.analyses.stability.measuring import Measured, Sampling
from heatproof.analyses.stability.results import STABLE_CORRELATION
from heatproof.evidence import rounds
from heatproof.limits import MANY_CHANGES
from heatproof.stats import share_interval


def until_settled(
    sampling: Sampling, measure: Callable[[Sampling], Measured], shifts: Measured | None
) -> Measured:
    most = sampling.most
    if sampling.first_round and shifts:
        for count in list(rounds.sizes(sampling.first_round, most))[:-1]:
            measured = measure(replace(sampling, cap=count))
            if adds_nothing(measured.rows, shifts.rows):
                return replace(measured, stopped_early=True)
    return measure(sampling)


def adds_nothing(rows: pd.DataFrame, shifts: pd.DataFrame) -> bool:
    """Whether `rows` raise no warning beyond those of `shifts`, and their intervals rule out
    `MANY_CHANGES` more than would. So a warning never rests on a round that ended early."""
    lines = _changes(shifts).mean().clip(lower=MANY_CHANGES)
    for name, changed in _changes(rows).items():
        share = share_interval(changed, rows["unit"])
        if not (share.mean <= lines[name] and share.high < lines[name] + MANY_CHANGES):
            return False
    return True


def _changes(rows: pd.DataFrame) -> pd.DataFrame:
    """A number has no class to flip."""
    return rows.filter(["flipped"]).assign(moved=~(rows["map_correlation"] >= STABLE_CORRELATION))
