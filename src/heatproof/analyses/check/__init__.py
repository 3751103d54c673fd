"""Is the data sound?"""

from dataclasses import dataclass

from heatproof.evidence.analysis import Analysis
from heatproof.flags import option
from heatproof.models.options import TASK


@dataclass(frozen=True)
class CheckOptions:
    task: str | None = option(TASK)


CHECK = Analysis(
    "check",
    "Checks of the data",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    help="Find copies, leaks between splits, and metadata that gives the class away.",
    options=CheckOptions,
    models="none",
    reads="everything",
    joint=True,
)
