"""Whether a model with a second input uses the image at all."""

from dataclasses import replace

from heatproof.analyses.performance.results import ClassificationResults, Shuffled
from heatproof.files import typed
from heatproof.report.blocks import Fold, Section, Text, table
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import PERFORMANCE
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, counted, percent
from heatproof.task import Task

# Below this share of the two changes together, the image hardly counts.
_LITTLE = 0.25


def _change(shuffled: Shuffled, summary: Entry, of: str) -> Quantity:
    style = "number" if Task.of_summary(summary).has_classes else "significant"
    return Quantity.of(f"change from another case's {of}", vars(shuffled), "", style, key="change")


def _answer(summary: Entry) -> Answer | None:
    if not (found := typed(ClassificationResults, summary).reliance):
        return None
    image, inputs = found.image, found.inputs
    what = "probability" if Task.of_summary(summary).has_classes else "answer"
    by_image, by_inputs = _change(image, summary, "image"), _change(inputs, summary, "--inputs")
    text = (
        f"Another case's image moves the {what} by {by_image:interval}, and another case's "
        f"--inputs move it by {by_inputs:interval}. The heatmaps explain only the image's part."
    )
    if image.change >= _LITTLE * (image.change + inputs.change):
        return Answer(PERFORMANCE, "info", "", text)
    action = Action(
        Harm.HEATMAPS,
        "warning",
        "The prediction rests mostly on the other inputs, not on the image.",
        "Do not present heatmaps as its reasons.",
        replace(by_image, sample=counted(found.images, "case"), baseline=by_inputs),
    )
    return Answer(PERFORMANCE, "warning", "", text, [action])


def _section(source: Source) -> Section | None:
    if not (found := typed(ClassificationResults, source.summary).reliance):
        return None
    rows = [["Nothing", MISSING, percent(found.accuracy)]] + [
        [name, _change(own, source.summary, name), percent(own.accuracy)]
        for name, own in (("The image", found.image), ("The values of --inputs", found.inputs))
    ]
    columns = ["Shuffled", "Mean change", "Accuracy"]
    what = "the probability of the class that it had"
    if not Task.of_summary(source.summary).has_classes:
        columns, rows, what = columns[:2], [row[:2] for row in rows[1:]], "the model's answer"
    text = (
        f"Each of {counted(found.images, 'case')} was given the image of other cases, and then "
        f"their values. The change is in {what}."
    )
    shuffled = table(columns, rows)
    return Section(PERFORMANCE, [Fold("Does it rest on the image?", [Text(text), shuffled])])


PAGE = Page(
    answers=[_answer],
    sections=[_section],
    procedures={
        "reliance": "The model's other inputs were held fixed while an image was explained, and "
        "their part in the prediction was measured by shuffling them between cases."
    },
)
