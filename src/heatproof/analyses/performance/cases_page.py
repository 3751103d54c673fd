"""Each image's prediction, for the case browser."""

import numpy as np
import pandas as pd

from heatproof.evidence.doubt import by_need
from heatproof.report.cases import CaseFacts
from heatproof.report.source import Source
from heatproof.report.words import sentences
from heatproof.task import Task

_CONFIDENCE = {"confidence": ("confidence", -1)}
_ORDER = "The surest errors come first, and then the least sure predictions."


def facts(source: Source) -> CaseFacts | None:
    """The errors come first. A model's predictions are read, or else those of a file."""
    if source.has("predictions"):
        rows = source.predictions()
    elif source.has("values"):
        rows = source.table("values")
    elif source.has("probabilities"):
        return _of_probabilities(source, Task.of_summary(source.summary))
    else:
        return None
    if not Task.of_summary(source.summary).has_classes:
        rows = rows.assign(error=(rows["predicted"] - rows["label"]).abs())
        rows = rows.sort_values("error", ascending=False, kind="stable")
        text = "The largest errors come first."
        return CaseFacts(rows, {"error": ("absolute error", 1)}, text=text)
    wrong = rows["label"].notna() & (rows["label"] != rows["predicted"])
    cut = source.manifest["settings"]["model"].get("threshold")
    rescaled = cut and f"Confidence is rescaled so that 0.5 is the threshold of {cut:g}."
    return CaseFacts(by_need(rows, wrong), _CONFIDENCE, text=sentences(_ORDER, rescaled))


def _of_probabilities(source: Source, task: Task) -> CaseFacts:
    table = source.table("probabilities")
    truth, called, chances, log_odds = (
        table.filter(regex=f"^{kind}:").to_numpy(float)
        for kind in ("label", "called", "probability", "log_odds")
    )
    stored = [name.removeprefix("label:") for name in table if name.startswith("label:")]
    names = np.array(source.class_names(stored), object)

    def said(chosen: np.ndarray) -> list[str]:
        return [", ".join(names[row]) or "none" for row in chosen]

    is_known = ~np.isnan(truth)
    rows = table[["id", "split"]].assign(label=said(truth == 1), predicted=said(called == 1))
    rows["label"] = rows["label"].where(is_known.any(1))
    wrong = pd.Series((is_known & (truth != called)).any(1))
    rows["wrong"] = wrong.where(is_known.any(1))
    if not (task.exclusive and source.summary["evaluate"].get("has_probabilities", True)):
        return CaseFacts(rows.iloc[np.argsort(~wrong, kind="stable")])
    chosen = np.arange(len(rows)), called.argmax(1)
    rows = rows.assign(confidence=chances[chosen], log_odds=log_odds[chosen])
    return CaseFacts(by_need(rows, wrong), _CONFIDENCE, text=_ORDER)
