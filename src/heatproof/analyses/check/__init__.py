"""Is the data sound?"""

from heatproof.evidence.analysis import Analysis

CHECK = Analysis(
    "check",
    "Checks of the data",
    work=f"{__name__}.work",
    page=f"{__name__}.page",
    help="Find copies, leaks between splits, and metadata that gives the class away.",
    models="none",
    reads="everything",
    joint=True,
)
