"""How each further held-out split, such as an external test, differs from the internal one."""

import pandas as pd

from heatproof.analyses.performance.attribute_cases import Declared
from heatproof.analyses.performance.results import SplitShift
from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.data.splits import internal_first
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import PredictStage
from heatproof.evidence.shift.page import Pictures, pictures_of
from heatproof.evidence.shift.sides import Side
from heatproof.evidence.shift.testing import find_shift


def compare_splits(
    bench: Bench, scores: Scores | Values, declared: Declared, with_decisions: bool
) -> tuple[list[SplitShift], dict[str, Pictures]]:
    """Several findings have no one decision, so only their embeddings are compared."""
    rows = scores.rows[~scores.rows["trained"]]
    splits = internal_first(rows["split"])
    if len(splits) < 2:
        return [], {}
    internal, *others = (
        _side(bench, rows["id"][rows["split"] == name], with_decisions) for name in splits
    )
    known = declared.attributes(declared.cases(scores))
    attributes = [one for one in known if isinstance(one, Attribute)]
    shifts, pictures = [], {}
    for place, (name, other) in enumerate(zip(splits[1:], others, strict=True)):
        shift = find_shift(internal, other, attributes)
        shifts.append(SplitShift([splits[0], name], shift))
        if typical := bench.indexed([*shift.typical_reference, *shift.typical_new]):
            records = dict(bench.run(PredictStage(bench.loader), typical, "Predicting"))
            pictures[f"shift-{place}"] = pictures_of(records[at]["scan"] for at in sorted(records))
    return shifts, pictures


def _side(bench: Bench, ids: pd.Series, with_decisions: bool) -> Side:
    rows = Side(bench.everything[bench.everything["id"].isin(ids)]).sample().rows
    if with_decisions and bench.model.task.has_classes:
        rows = bench.predict(rows)
        rows = rows.assign(predicted=bench.model.class_names(rows["predicted"]))
    return Side(rows, bench.embeddings(rows))
