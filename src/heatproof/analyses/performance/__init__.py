"""How well does the model do, and for whom?"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import EXPECTED
from heatproof.flags import Flag, option


def _operating_point(given: Any) -> str | float | None:
    text = "".join(str(given).lower().split())
    if given is None or text == "youden":
        return given and text
    with suppress(ValueError):
        if text.startswith("sensitivity=") and 0 < float(text.partition("=")[2]) <= 1:
            return float(text.partition("=")[2])
    raise UsageError(f"--operating-point is {given!r}; give youden, or as sensitivity=0.9.")


_OPERATING_POINT = Flag(
    "operating_point",
    str,
    "Choose the threshold on the validation split, and apply it to the others.",
    "youden|sensitivity=S",
    check=_operating_point,
    binds=False,
    shareable=True,
)


@dataclass(frozen=True)
class EvaluateOptions:
    operating_point: str | float | None = option(_OPERATING_POINT)
    expected: tuple[str, ...] = option(EXPECTED)


EVALUATE = Analysis(
    "evaluate",
    "Performance",
    work=f"{__name__}.from_model",
    page=f"{__name__}.evaluation_page",
    more_keys=("performance",),
    help="AUROC, calibration, sensitivity and more, from a model or from --predictions alone.",
    options=EvaluateOptions,
    reads="everything",
    joint=True,
    uses_task=True,
)
# Every command with a model runs this: it tells early whether the model is run as it was trained.
CLASSIFICATION = Analysis(
    "classification",
    "Accuracy",
    work=f"{__name__}.classification",
    page=f"{__name__}.classification_page",
    more_keys=("reliance", "task"),
    reads="nothing",
)
