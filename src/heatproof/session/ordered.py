"""What the labels tell of a model that predicts a grade or a number."""

from heatproof.data.labels.numbers import numbers_of
from heatproof.data.labels.ordered_predictions import label_heading
from heatproof.data.sources import ImageSet
from heatproof.errors import UsageError, some
from heatproof.models.classifier import Classifier, all_outputs, details, with_classes


def named_by_labels(classifier: Classifier, data: ImageSet) -> Classifier:
    """A number that has no name takes its column's. Such grades are the labels, by size."""
    known = details(classifier)
    labels = sorted({item.label for item in data.items if item.label is not None})
    if known.named or known.kind == "classes" or not labels:
        return classifier
    if known.kind == "number":
        heading = label_heading(data)
        return with_classes(classifier, [heading]) if heading else classifier
    try:
        sizes = numbers_of(labels)
    except UsageError:
        raise UsageError(
            f"in which order are the grades {some(labels)}? Give --classes with all of them, "
            "the lowest first."
        ) from None
    grades = sorted(labels, key=sizes.__getitem__)
    low, high = sizes[grades[0]], sizes[grades[-1]]
    # A grade between the ends may be missing from the data.
    has_gap = all(size.is_integer() for size in sizes.values()) and high - low >= len(grades)
    if has_gap and high - low == len(all_outputs(classifier)):
        grades = [str(grade) for grade in range(int(low), int(high) + 1)]
    return with_classes(classifier, grades)
