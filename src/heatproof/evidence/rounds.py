"""Sampling in rounds that double, until a test is settled. Only the scores decide when."""

from collections.abc import Iterator

from heatproof.stats import Estimate

# A round ends the sampling only if its interval, this much wider, still excludes the line. That
# is about three standard errors, so that looking often hardly adds false passes (Haybittle, Peto).
STRICTNESS = 1.6
# Stopping favours lucky rounds, which an interval this much wider makes up for.
_ALLOWANCE = 1.15


def sizes(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first *= 2
    yield last


def is_settled(estimate: Estimate, line: float) -> bool:
    wide = estimate.widened(STRICTNESS)
    return bool(wide.low > line or wide.high < line)


def reported(estimate: Estimate, stopped_early: bool) -> Estimate:
    return estimate.widened(_ALLOWANCE) if stopped_early else estimate
