"""Where is each heatmap stable, and which predictions need a second look?"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import BOX_SIZE, EXPORT, MASKS, METHOD, NPZ, TARGET
from heatproof.flags import Flag, distinct, option
from heatproof.limits import MAX_PASSES

if TYPE_CHECKING:
    from heatproof.methods.protocol import Method

SOURCES = ("dropout", "input", "weights")
RULES = ("rep", "otp", "rep-a", "otp-a")


def check_rate(rate: float) -> float:
    if not (isinstance(rate, Real) and 0 <= rate < 1):
        raise UsageError(
            f"dropout rate {rate!r} is not in [0, 1); use a small rate such as 0.001, "
            "or 'own' for the model's own dropout."
        )
    if rate == 0:
        raise UsageError(
            "dropout rate 0 makes all passes identical, which would look like certainty; "
            "use a small rate such as 0.001."
        )
    return float(rate)


def _rate(rate: Any) -> float | str:
    if (word := str(rate).lower()) in ("auto", "own"):
        return word
    try:
        number = float(rate)
    except (TypeError, ValueError):
        raise UsageError(f"dropout {rate!r} is not a rate such as 0.001, auto or own.") from None
    return check_rate(number)


def check_passes(passes: int) -> int:
    if not (isinstance(passes, Integral) and 1 <= passes <= MAX_PASSES):
        raise UsageError(
            f"cannot draw {passes!r} passes; use a whole number from 1 to {MAX_PASSES:,}."
        )
    return passes


def check_rule(rule: str) -> str:
    if str(rule).lower() not in RULES:
        raise UsageError(f"unknown rule {rule!r}. Use one of: {', '.join(RULES)}.")
    return rule.lower()


def _sources(given: Any) -> tuple[str, ...]:
    words = [word.strip().lower() for text in distinct(given, str) for word in text.split(",")]
    if unknown := [word for word in words if word not in SOURCES]:
        raise UsageError(f"--vary is {unknown[0]!r}; use some of {', '.join(SOURCES)}.")
    return tuple(source for source in SOURCES if source in words)


def _some(each: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    def check(given: Any) -> tuple[Any, ...]:
        if not (values := distinct(given, each)):
            raise UsageError("dropout and rule each need at least one value.")
        return values

    return check


_VARY = Flag(
    "vary",
    list[str],
    "What the samples differ in: dropout, input, or several --weights. Repeatable.",
    "SOURCE",
    check=_sources,
    binds=False,
    shareable=True,
)
_DROPOUT = Flag(
    "dropout",
    list[str],
    "A rate (default 0.001), `auto` or `own`. Repeatable.",
    "RATE",
    default=0.001,
    check=_some(_rate),
    shareable=True,
)
_PASSES = Flag(
    "passes",
    int,
    "Passes for each image (default 10).",
    "N",
    default=10,
    check=check_passes,
    shareable=True,
)
# These two only combine the samples, so a folder takes other values and keeps its samples.
_RULE = Flag(
    "rule",
    list[str],
    "rep (default), otp, rep-a or otp-a. Repeatable.",
    "RULE",
    default="rep",
    check=_some(check_rule),
    binds=False,
    shareable=True,
)
_DISCARD = Flag(
    "discard_dissent",
    bool,
    "Leave dissenting samples out of the consensus.",
    default=False,
    binds=False,
)


@dataclass(frozen=True)
class StabilityOptions:
    method: "tuple[Method, ...]" = option(METHOD)
    vary: tuple[str, ...] = option(_VARY)
    dropout: tuple[float | str, ...] = option(_DROPOUT)
    passes: int = option(_PASSES)
    rule: tuple[str, ...] = option(_RULE)
    target: str | int | None = option(TARGET)
    discard_dissent: bool = option(_DISCARD)
    npz: bool = option(NPZ)
    export: bool = option(EXPORT)
    masks: str | Path | None = option(MASKS)
    box_size: float | tuple[float, float] | None = option(BOX_SIZE)


STABILITY = Analysis(
    "uncertainty",
    "Stability and cases",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    more_keys=("stability", "study", "second_look"),
    help="See which heatmaps and predictions move under dropout, shifts or another training.",
    options=StabilityOptions,
)
