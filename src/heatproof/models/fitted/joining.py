"""Putting a fitted head on its backbone, on the features that it is likeliest to be of."""

from dataclasses import replace

from torch import nn

from heatproof.data.labels.classes import find_classes
from heatproof.errors import UsageError, some
from heatproof.models.class_names import ClassNames
from heatproof.models.fitted.linear import FittedHead
from heatproof.models.options import FEATURES, UNIT
from heatproof.models.origin import Origin
from heatproof.models.run.with_head import WithHead, feature_widths


def join(
    backbone: nn.Module, origin: Origin, head: FittedHead, named: str | None, shape: tuple[int, ...]
) -> tuple[WithHead, Origin]:
    """`named` are the features that the user chose, and `shape` is an input's."""
    widths, width = feature_widths(backbone, shape), head.weights.shape[1]
    fitting = [name for name in widths if widths[name] == width]
    given = some((f"{name} ({count:,})" for name, count in widths.items()), len(widths))
    if not fitting:
        raise UsageError(
            f"the head takes {width:,} features, and the backbone gives {given}. Give as --model "
            "the backbone that it was fitted on, or a file.py:factory of a module that returns "
            "exactly its features."
        )
    if named is not None and named.removeprefix(UNIT) not in fitting:
        raise UsageError(
            f"the head takes {width:,} features, and the backbone gives {given}; "
            f"give --features {' or '.join(fitting)}."
        )
    features = named or fitting[0]
    if head.unit:
        features = UNIT + features.removeprefix(UNIT)
    notes = [*head.notes] if named else [*head.notes, _assumption(features, fitting)]
    network = WithHead(backbone, features, head.layer(), head.task)
    network.head.to(next((weight.device for weight in backbone.parameters()), "cpu"))
    return network, replace(
        origin,
        class_names=ClassNames(head.classes) if head.classes else None,
        notes=[*origin.notes, *notes],
        task=None,
    )


def require_own_order(head: FittedHead, names: ClassNames) -> None:
    """--classes may rename a head's classes, but not move them."""
    places = find_classes(head.classes or (), names.names)
    if any(places.get(name, at) != at for at, name in enumerate(head.classes or ())):
        raise UsageError(
            f"the head's classes are {some(head.classes or ())}, in that order, and --classes "
            "has another. Leave it out."
        )


def _assumption(features: str, fitting: list[str]) -> str:
    plain = features.removeprefix(UNIT)
    others = [name for name in fitting if name != plain]
    others += [UNIT + plain] if plain == features else []
    scaled = "" if plain == features else ", scaled to length 1"
    note = f"The head is given {FEATURES[plain]}{scaled} (--features {features})."
    return f"{note} If it was fitted on others, name them: {some(others)}." if others else note
