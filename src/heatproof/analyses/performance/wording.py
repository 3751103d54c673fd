"""A metric and its figure, as they stand in a sentence or a cell."""

from heatproof.analyses.performance.results import BY_NAME
from heatproof.report.words import Entry, estimate, number, significant

# These are in the label's units, and so of any size.
IN_UNITS = {"mae", "rmse", "bias", "lower_limit", "upper_limit", "mae_of_mean", "rmse_of_mean"}


def spelt(figure: Entry, metric: str, shares: str = "tenths") -> str:
    style = shares if BY_NAME[metric].at_decision else "fine"
    return estimate(figure, "estimate", style="significant" if metric in IN_UNITS else style)


def plainly(value: float, metric: str) -> str:
    return significant(value) if metric in IN_UNITS else number(value, 3)


def title(metric: str) -> str:
    """For the middle of a sentence."""
    name = BY_NAME[metric].title
    return name if name.split()[0].isupper() or metric == "brier" else name.lower()
