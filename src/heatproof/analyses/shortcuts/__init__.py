"""What shortcuts has the model learnt?"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, EXPECTED, MASKS, METHOD, TARGET
from heatproof.flags import Flag, distinct, option, path_flag, text_or_none
from heatproof.terminal import printable

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method


_PATCHES = path_flag("patches", "A folder of patches that you suspect; needs --target.", "DIR")
CUES = replace(
    path_flag("cues", "An earlier run, whose shortcuts this model is tested for.", "RUN"),
    check=lambda run: getattr(run, "path", run),
)

AUTO = "auto"
DEFAULT_WORDS_MODEL = "google/siglip-base-patch16-224"


def _phrase(given: Any) -> str:
    if not isinstance(given, str) or not any(map(str.isalnum, given)):
        raise UsageError(f'--words {given!r} has no word. Give a phrase, such as "a ruler".')
    phrase = printable(" ".join(given.split()))
    return AUTO if phrase.casefold() == AUTO else phrase


_WORDS = Flag(
    "words",
    list[str],
    "A shortcut that you suspect, in words, or `auto` for a built-in vocabulary. Downloads a "
    "model of 800 MB once. Repeatable.",
    "PHRASE",
    default=(),
    check=lambda given: distinct(given, _phrase),
    binds=False,
)
WORDS_MODEL = Flag(
    "words_model",
    str,
    f"The model of images and text: an id or a folder (default {DEFAULT_WORDS_MODEL}).",
    "ID",
    check=text_or_none,
    binds=False,
)
_EXAMPLES = replace(
    path_flag("examples", "A few whole images that share what you suspect. Repeatable.", "DIR"),
    kind=list[str],
    default=(),
    check=lambda given: distinct(given, str),
    record=len,
    binds=False,
)


@dataclass(frozen=True)
class ShortcutOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    target: str | int | None = option(TARGET)
    patches: str | Path | None = option(_PATCHES)
    cues: str | Path | None = option(CUES)
    words: tuple[str, ...] = option(_WORDS)
    words_model: str | None = option(WORDS_MODEL)
    examples: tuple[str, ...] = option(_EXAMPLES)
    expected: tuple[str, ...] = option(EXPECTED)
    masks: str | Path | None = option(MASKS)
    box_size: float | tuple[float, float] | None = option(BOX_SIZE)

    @property
    def suspects(self) -> bool:
        """Whether the user names something to look for, in words or by examples."""
        return bool(self.words or self.examples)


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
