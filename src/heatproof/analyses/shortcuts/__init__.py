"""What shortcuts has the model learnt?"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.analyses.shortcuts.cues import by_kind
from heatproof.errors import UsageError, some
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, EXPECTED, MASKS, METHOD, TARGET
from heatproof.flags import distinct, option, path_flag

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method


def kinds(given: Any) -> tuple[str, ...]:
    words = [word.strip().lower() for text in distinct(given, str) for word in text.split(",")]
    known = list(by_kind()) if words else []
    if unknown := [word for word in words if word not in known]:
        raise UsageError(f"{unknown[0]!r} is no kind of cue; use some of {some(known, 12)}.")
    return tuple(kind for kind in known if kind in words)


_PATCHES = path_flag("patches", "A folder of patches that you suspect; needs --target.", "DIR")
CUES = replace(
    path_flag("cues", "An earlier run, whose shortcuts this model is tested for.", "RUN"),
    check=lambda run: getattr(run, "path", run),
)


@dataclass(frozen=True)
class ShortcutOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    target: str | int | None = option(TARGET)
    patches: str | Path | None = option(_PATCHES)
    cues: str | Path | None = option(CUES)
    expected: tuple[str, ...] = option(EXPECTED)
    masks: str | Path | None = option(MASKS)
    box_size: float | tuple[float, float] | None = option(BOX_SIZE)


SHORTCUTS = Analysis(
    "bias",
    "Search for shortcuts",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    more_keys=(
        "bias_search",
        "shortcuts",
        "shortcut_search",
        "attribute_search",
        "without_finding",
    ),
    help="Search for cues that the model relies on, and test them.",
    options=ShortcutOptions,
    models="several",
)
