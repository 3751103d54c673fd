"""What does each image's heatmap look like?"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, EXPORT, MASKS, METHOD, NPZ, TARGET
from heatproof.flags import option

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method


@dataclass(frozen=True)
class ExplainOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    target: str | int | None = option(TARGET)
    # They only add an outline to the overlays, so a folder takes others, or none.
    masks: str | Path | None = option(replace(MASKS, record=None))
    box_size: float | tuple[float, float] | None = option(replace(BOX_SIZE, record=None))
    npz: bool = option(NPZ)
    export: bool = option(EXPORT)


EXPLAIN = Analysis(
    "explain",
    "Heatmaps",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    help="Write each image's heatmap as a picture.",
    options=ExplainOptions,
    in_whole_audit=False,
    implied_by="export",
    reads="nothing",
)
