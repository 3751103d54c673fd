"""Which of a table's boxes belong to which of the model's classes."""

from collections import defaultdict
from contextlib import suppress

from heatproof.data.labels.classes import find_classes
from heatproof.data.labels.numbers import whole_number
from heatproof.errors import UsageError
from heatproof.evidence.opened import OpenModel


def labels_by_class(labels: list[str], model: OpenModel) -> tuple[dict[int, set[str]], list[str]]:
    """The boxes' labels that each class takes, and those that name no class or output."""
    if model.task.quantity:
        return {index: set(labels) for index in range(len(model.classes))}, []
    taken, strays = defaultdict(set), []
    for label in labels:
        index = _class_of(label, model)
        # A lone number, as tools write for their only kind of object, names no class.
        if index is not None and (len(labels) > 1 or whole_number(label) is None):
            taken[index].add(label)
        elif not find_classes([label], model.details.outputs):
            strays.append(label)
    if len(labels) == len(strays) == 1:
        # One word for every box, such as "lesion", marks whichever class is explained.
        return {index: set(labels) for index in range(len(model.classes))}, []
    return dict(taken), strays


def _class_of(label: str, model: OpenModel) -> int | None:
    if model.details.output is not None:
        return 1 if find_classes([label], [model.details.output]) else None
    with suppress(UsageError):
        return model.class_index(label)
    return None
