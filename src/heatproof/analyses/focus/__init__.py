"""Which heatmap method works for this model?"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, MASKS, METHOD
from heatproof.flags import Flag, count_flag, option

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method

_QUICK = ("gradcam", "gradcam++", "layercam", "lrp", "smoothgrad")
# What a whole audit rates. The others take up to minutes a mosaic, so they must be named.
RATED = {"quick": _QUICK, "full": (*_QUICK, "hirescam", "finercam", "intgrad", "scorecam-fast")}

_PER_CLASS = count_flag("mosaics_per_class", "Mosaics for each target class (default 100).")
_SLOW = count_flag("slow_mosaics", "How many of the mosaics a slow method is rated on.")


def _removal(given: object) -> str:
    if (word := str(given).strip().lower()) not in ("auto", "blur", "road"):
        raise UsageError(f"--removal is {given!r}; give auto, blur or road.")
    return word


_REMOVAL = Flag(
    "removal",
    str,
    "How faithfulness removes pixels: by a blur, or by ROAD, which is slower. By default a blur, "
    "unless any blur destroys the prediction.",
    "auto|blur|road",
    default="auto",
    check=_removal,
    binds=False,
    shareable=True,
)
_SAVE = Flag("save_mosaics", bool, "Write the mosaics as pictures.", default=False, record=None)


@dataclass(frozen=True)
class FocusOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    mosaics_per_class: int | None = option(_PER_CLASS)
    slow_mosaics: int | None = option(_SLOW)
    masks: str | Path | None = option(MASKS)
    box_size: float | tuple[float, float] | None = option(BOX_SIZE)
    removal: str = option(_REMOVAL)
    save_mosaics: bool = option(_SAVE)


FOCUS = Analysis(
    "focus",
    "Rating of methods (Focus)",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    more_keys=("verdict", "faithfulness", "localisation"),
    help="Rate heatmap methods on mosaics of the labelled images.",
    options=FocusOptions,
    uses_task=True,
    presets={preset: {"method": methods} for preset, methods in RATED.items()},
)
