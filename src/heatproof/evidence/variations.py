"""What was varied for each case, for the pages of an audit and of a review."""

import pandas as pd

from heatproof.report.source import Source

_CHANGES = {
    "dropout": "random noise is added inside the model",
    "input": "the image is shifted slightly",
    "weights": "the model is trained again",
}


def change(source: str) -> str:
    """A source of variation in words, for after "when"."""
    return _CHANGES[source]


def case_stability(source: Source) -> pd.DataFrame:
    """A row for each image that has passes and each `variation`, of the method that is shown."""
    if source.has("case_stability"):
        return source.table("case_stability")
    entries = source.summary["uncertainty"]
    shown = next((entry for entry in entries if entry.get("shown")), entries[0])
    rows = source.table("stability" if source.has("stability") else "uncertainty")
    of_rule = rows["configuration"].str.endswith(f" {shown['rule']}")
    rows = rows[(rows["method"] == shown["method"]) & of_rule]
    variations = rows["configuration"].str.split(" ").str[-2]
    sources = variations.where(variations.isin(_CHANGES), "dropout")
    return rows.assign(variation=variations, source=sources, at_random=True)
