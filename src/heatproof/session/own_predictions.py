"""`--predictions`: is the model run here as its user runs it?"""

import numpy as np
import pandas as pd

from heatproof.data.labels.probabilities import ProbabilityFile
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import PredictStage

_CHECKED = 256
_TOLERANCE = 0.02


def check_predictions(bench: Bench, path: str) -> str:
    """Stop unless the user's own probabilities come out here too; else say how closely."""
    known, items = bench.model.details, list(bench.corpus.selection.items.values())
    theirs = ProbabilityFile(path).by_image(items, bench.model.classes, known.aliases)
    shared = [name for name in bench.images["id"] if name in theirs][:_CHECKED]
    if not shared:
        raise UsageError(f"{path} names none of the images in use. Give --split the one it is for.")
    differences = {}
    for place, record in bench.run(PredictStage(bench.loader), bench.indexed(shared), "Checking"):
        ours = bench.network.decision.own(record["probabilities"])
        differences[shared[place]] = np.abs(ours - theirs[shared[place]]).max()
    gaps = pd.Series(differences, dtype=float)
    if gaps.empty or not gaps.max() <= _TOLERANCE:
        detail = f", by up to {gaps.max():.3f} on {gaps.idxmax()}" if gaps.notna().any() else ""
        raise HeatproofError(
            f"heatproof's probabilities differ from those in {path} on "
            f"{len(shared) - int((gaps <= _TOLERANCE).sum())} of {len(shared)} images{detail}. "
            f"It used: {known.preprocessing.describe()}. Correct --classes and the preprocessing, "
            "or give --transform."
        )
    return f"Probabilities match your own on {len(gaps)} images, to within {gaps.max():.1g}."
