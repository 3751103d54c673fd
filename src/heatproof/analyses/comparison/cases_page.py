"""Both models' predictions of each image, for the case browser."""

from heatproof.report.cases import CaseFacts
from heatproof.report.source import Source
from heatproof.report.words import significant


def facts(source: Source) -> CaseFacts | None:
    """A case's prediction is the second model's."""
    name = next(filter(source.has, ("changes", "moved")), None)
    if name is None:
        return None
    rows = source.table(name).rename(columns=lambda column: column.removesuffix("_second"))
    before = rows["predicted_first"]
    if before.dtype.kind == "f":
        before = before.map(significant)
    notes = {
        image: [f"That is the second model's prediction. The first's was {first}."]
        for image, first in zip(rows["id"], before, strict=True)
    }
    scores = {"confidence": ("confidence", -1)} if "confidence" in rows else {}
    return CaseFacts(rows, scores, notes)
