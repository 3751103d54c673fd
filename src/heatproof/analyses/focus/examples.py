"""Every rated method's map of a few typical scans, for the report to set side by side."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from heatproof.data.masks.sources import Masks
from heatproof.errors import MethodError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import MapStage, Question, pictured, questions
from heatproof.evidence.typical_maps import explained, typical
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.pictures import encode
from heatproof.store.parts import Record


@dataclass(frozen=True)
class _ExampleStage(MapStage):
    name = "examples"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        assert raw is not None
        scan, heatmap, mask = pictured(self.loader, question.image, loaded, raw, network)
        if not self.loader.preprocessing.volumes:
            scan = self.loader.input_and_scan(question.image)[1]
        return {"image": encode(scan, "JPEG", quality=90), "map": heatmap, "mask": mask}


def run(
    bench: Bench,
    methods: Sequence[Method],
    masks: Masks | None,
    first: str | None,
    findings: Findings,
) -> None:
    """Most are of the class `first`, or else of a finding."""
    rows = typical(_candidates(bench, methods, findings), bench.model.task, first)
    asked = questions(bench.masked(rows, masks, rows["output"]), rows["output"])
    arrays: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for family in in_families(methods):
        stage = _ExampleStage(bench.loader, family, bench.scope.seed)
        with suppress(MethodError):  # The rating has listed it.
            for place, record in bench.run(stage, asked, f"Examples, {family.name}"):
                arrays[place] |= {
                    f"{kind}/{method.name}": value
                    for method in family.members
                    for kind in ("image", "map", "mask")
                    if (value := record.get(family.prefix(method) + kind)) is not None
                }
    findings.pictures |= {f"example-{place}": own for place, own in arrays.items()}
    rows["picture"] = [f"example-{place}" for place in rows.index]
    findings.tables["examples"] = rows.loc[sorted(arrays), ["id", "target", "picture"]]


def _candidates(bench: Bench, methods: Sequence[Method], findings: Findings) -> pd.DataFrame:
    """Ranked by how well the first method's map lies on their mask, or else by confidence."""
    rows = bench.predictions
    if (scores := findings.tables.get("localisation")) is None:
        rows = rows.assign(output=rows["predicted"], rank=rows.get("confidence", 0))
    else:
        method = next(one.name for one in methods if scores["method"].eq(one.name).any())
        rows = rows.merge(scores.loc[scores["method"] == method, ["id", "auprc"]], on="id")
        output = rows["truth"].where(rows["truth"] >= 0, rows["predicted"])
        rows = rows.assign(output=output, rank=rows["auprc"])
    return rows.assign(target=np.take(explained(bench.model.task), rows["output"]))
