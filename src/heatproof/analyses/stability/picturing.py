"""For the case browser: each rated method's map of the images that most need a look."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
from torch import Tensor

from heatproof.analyses.stability.cases import by_need
from heatproof.analyses.stability.drawing import Drawn
from heatproof.analyses.stability.stages import thumbnails
from heatproof.errors import MethodError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.maps import MapStage, Question, questions
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.runner.runner import Stored
from heatproof.store.albums import SCAN_MAPS
from heatproof.store.parts import Record

# What each method may spend, in forwards. The quickest and the page's own get one for each error.
_FORWARDS = {"quick": 60, "full": 600}
_MOST_ERRORS = 300


@dataclass(frozen=True)
class _PictureStage(MapStage):
    name = "picture"

    def measure(
        self, network: Network, question: Question, loaded: tuple[Tensor, Any], raw: Tensor | None
    ) -> Record:
        assert raw is not None
        return thumbnails(self.loader, question.image, loaded[0], raw)


def picture_maps(
    shown: Drawn, rated: Sequence[Method], target: int | None, findings: Findings
) -> None:
    """The sampled images have a map of the method that is `shown` already."""
    bench, own = shown.sampling.benches[0], shown.sampling.method
    # By id and method: a record, and what that method's results in it begin with.
    found: dict[str, dict[str, tuple[Stored, str]]] = defaultdict(dict)
    for name, stored in shown.firsts.items():
        found[name][own.name] = stored, ""
    others = None if bench.scope.only else bench.other_splits
    images = pd.concat([one.predictions for one in (bench, others) if one], ignore_index=True)
    wrong = (images["truth"] >= 0) & (images["truth"] != images["predicted"])
    images, budget = by_need(images, wrong), _FORWARDS[bench.scope.preset]
    families = in_families(list(dict.fromkeys([own, *rated])))
    quickest = min(families, key=lambda method: method.forwards)
    for method in families:
        errors = min(wrong.sum(), _MOST_ERRORS) * (method is quickest or own in method.members)
        rows = images.head(max(1, int(max(budget, errors) / method.forwards)))
        rows = rows[~rows["id"].isin(found)] if method is own else rows
        targets = rows["predicted"] if target is None else [target] * len(rows)
        asked = questions(bench.indexed(rows["id"]), targets)
        stage = _PictureStage(bench.loader, method, bench.scope.seed)
        with suppress(MethodError):  # The rating has listed it.
            for place, stored in bench.run(stage, asked, f"Cases, {method.name}").stored().items():
                for member in method.members:
                    found[asked[place].name].setdefault(
                        member.name, (stored, method.prefix(member))
                    )
    ids, kinds = list(found), {"map": "thumbnail_map"}
    if bench.loader.preprocessing.volumes:
        kinds["image"] = "thumbnail"  # Each map has its own three planes.

    def entry(place: int) -> Record:
        return {
            f"{kind}/{method}": stored.read()[prefix + key]
            for method, (stored, prefix) in found[ids[place]].items()
            for kind, key in kinds.items()
        }

    findings.add_album(SCAN_MAPS, "uncertainty", ids, entry)
