"""What the labels tell of a model that predicts a grade or a number."""

from heatproof.data.labels.numbers import numbers_of, whole_number
from heatproof.data.labels.quantities import grades_in_order, label_column
from heatproof.data.sources import ImageSet
from heatproof.models.classifier import Classifier, all_outputs, details
from heatproof.models.variants import with_classes


def named_by_labels(classifier: Classifier, data: ImageSet) -> Classifier:
    """A number that has no name takes its column's. Such grades are the labels, by size."""
    known = details(classifier)
    labels = sorted({item.label for item in data.items if item.label is not None})
    if known.named or known.kind == "classes" or not labels:
        return classifier
    if known.kind == "number":
        name = label_column(data.sheets)
        return with_classes(classifier, [name]) if name else classifier
    ordered = grades_in_order(labels)
    # `0` and `-0.0` are one grade.
    sizes = numbers_of(ordered)
    grades = list({sizes[label]: label for label in ordered}.values())
    whole = [size for size in map(whole_number, grades) if size is not None]
    # A grade between the ends may be missing from the data.
    has_gap = len(whole) == len(grades) and whole[-1] - whole[0] >= len(grades)
    if has_gap and whole[-1] - whole[0] == len(all_outputs(classifier)):
        grades = [str(grade) for grade in range(whole[0], whole[-1] + 1)]
    return with_classes(classifier, grades)
