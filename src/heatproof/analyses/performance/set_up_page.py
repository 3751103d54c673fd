"""The answer of a model that is not run as it was trained."""

from functools import partial

from heatproof.analyses.performance.results import CONSTANT, ClassificationResults
from heatproof.files import typed
from heatproof.report.guesses import faulty_set_up
from heatproof.report.page import Answer
from heatproof.report.quantity import Quantity
from heatproof.report.words import Entry, counted
from heatproof.stats import Estimate


def set_up(summary: Entry) -> Answer | None:
    found = typed(ClassificationResults, summary).classification
    if not found or not (warning := found.warning):
        return None
    fault = partial(faulty_set_up, "serious", detail="Every other result rests on this.")
    if warning.startswith(CONSTANT):
        sentence = "The model gives every image the same answer."
        todo = "Check the weights, --mean and --std."
        return fault("Its output is constant", warning, sentence, todo)
    if found.fitting_order:
        sentence = "The classes are probably given in the wrong order."
        todo = "Audit again with the right --classes."
        return fault("Class order looks wrong", warning, sentence, todo)
    sample = counted(found.images, "labelled image")
    chance = Quantity("chance", Estimate(found.chance), sample, "percent")
    got = Quantity(
        "balanced accuracy", Estimate(found.balanced_accuracy), sample, "percent", chance
    )
    return fault(
        "Hardly better than chance",
        warning,
        f"The model does hardly better than chance: {got} balanced accuracy.",
        "Train it further, or on data like this."
        if found.weak
        else "Check that images are prepared as in training.",
        got,
    )
