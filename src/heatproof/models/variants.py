"""The same classifier with one thing changed. The first one stays as it is."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torch import nn

from heatproof.flags import stated
from heatproof.models.class_names import read_class_names
from heatproof.models.classifier import Classifier
from heatproof.models.guesses import Guesses
from heatproof.models.run.engine import module_signature


def with_output(classifier: Classifier, index: int) -> Classifier:
    """The same module, audited for one of its independent outputs."""
    chosen, origin = copy.copy(classifier), classifier._origin
    chosen._decision = replace(classifier._decision, output=index)
    if origin.recipe is not None:
        chosen._origin = replace(origin, recipe=partial(origin.recipe, output=index))
    return chosen


def with_classes(classifier: Classifier, names: Sequence[str]) -> Classifier:
    """The same model, as if it had been given these `classes`."""
    other, origin = copy.copy(classifier), classifier._origin
    other._options, other._names = replace(other._options, classes=names), read_class_names(names)
    if origin.recipe is not None:
        other._origin = replace(origin, recipe=partial(origin.recipe, classes=names))
    return other


def with_guesses(classifier: Classifier, guesses: Guesses) -> Classifier:
    """The same model, with the `options` that its `guesses` found."""
    other, origin = copy.copy(classifier), classifier._origin
    other._guesses = guesses
    if options := guesses.options:
        given = stated(replace(other._options, head=None, features=None))  # It has its head.
        found = Classifier(other.module, **given | options, _origin=origin)
        other._preprocessing, other._names = found._preprocessing, found._names
        if origin.recipe is not None:
            other._origin = replace(origin, recipe=partial(origin.recipe, **options))
    return other


def with_recipe(classifier: Classifier, recipe: Callable[..., Classifier]) -> Classifier:
    """The same model, knowing how to build its module again as it is now."""
    other, signature = copy.copy(classifier), module_signature(classifier.module)
    other._origin = replace(classifier._origin, recipe=recipe, signature=signature)
    return other


def with_module(classifier: Classifier, module: nn.Module) -> Classifier:
    """Another module of the same kind, fed and read alike."""
    other = copy.copy(classifier)
    other.module, other._origin = module, replace(classifier._origin, recipe=None)
    return other
