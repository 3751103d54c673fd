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
    help="Find copies, leaks and metadata that gives the class away; with a model, wrong labels.",
    options=CheckOptions,
    models="none",
    reads="everything",
    joint=True,
)
# Apart from `CHECK`, since these results rest on the model and the others do not.
LABELS = Analysis(
    "labels",
    "Doubted labels",
    work=f"{__name__}.doubted",
    page=f"{__name__}.doubted_page",
    part_of=CHECK.name,
    reads="everything",
    joint=True,
)
