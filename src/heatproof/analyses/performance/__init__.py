"""How well does the model do, and for whom?"""

from heatproof.pipeline.analysis import Analysis

PERFORMANCE = Analysis(
    "classification", "Accuracy", work=f"{__name__}.work", page=f"{__name__}.page", reads="nothing"
)
