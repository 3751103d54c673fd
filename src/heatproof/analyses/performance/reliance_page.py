"""Whether a model with a second input uses the image at all."""

from heatproof.analyses.performance.results import ClassificationResults, Shuffled
from heatproof.files import typed
from heatproof.report.blocks import Section, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import MISSING, Entry, counted, estimate, percent
from heatproof.task import Task

# Below this share of the two changes together, the image hardly counts.
_LITTLE = 0.25


def _change(shuffled: Shuffled, summary: Entry) -> str:
    style = "number" if Task.of_summary(summary).has_classes else "significant"
    return estimate(vars(shuffled), "change", style=style)


def _answer(summary: Entry) -> Answer | None:
    if not (found := typed(ClassificationResults, summary).reliance):
        return None
    image, inputs = found.image, found.inputs
    what = "probability" if Task.of_summary(summary).has_classes else "answer"
    text = (
        f"Another case's image moves the {what} by {_change(image, summary)}, and "
        f"another case's --inputs move it by {_change(inputs, summary)}."
    )
    little = image.change < _LITTLE * (image.change + inputs.change)
    advice = (
        "The prediction rests mostly on those values, and no heatmap shows that part."
        if little
        else "The heatmaps explain only the image's part."
    )
    topic = "Does the prediction rest on the image?"
    return Answer(topic, "warning" if little else "info", text, advice, "reliance")


def _section(source: Source) -> Section | None:
    if not (found := typed(ClassificationResults, source.summary).reliance):
        return None
    rows = [["Nothing", MISSING, percent(found.accuracy)]] + [
        [name, _change(own, source.summary), percent(own.accuracy)]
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
    return Section("reliance", "Image or values", [Text(text), shuffled])


PAGE = Page(
    answers=[_answer],
    sections=[_section],
    procedures={
        "reliance": "The model's other inputs were held fixed while an image was explained, and "
        "their part in the prediction was measured by shuffling them between cases."
    },
)
