"""What shortcuts has the model learnt?"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.flags import option, path_flag
from heatproof.pipeline.analysis import Analysis
from heatproof.pipeline.options import METHOD, TARGET

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method

_PATCHES = path_flag("patches", "A folder of patches that you suspect; needs --target.", "DIR")


@dataclass(frozen=True)
class ShortcutOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    target: str | int | None = option(TARGET)
    patches: str | Path | None = option(_PATCHES)


SHORTCUTS = Analysis(
    "bias",
    "Search for shortcuts",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    more_keys=("bias_search",),
    help="Search for cues that the model relies on, and test them.",
    options=ShortcutOptions,
    models="several",
)
